//! Carrying out the actions of a rollout in waves.

use std::slice::from_ref;

use futures::future::join_all;
use manifest::Id;

use super::steps::{Writer, save};
use crate::{
    api::class,
    lifecycle::{
        error::{Error, Event},
        holds,
        plan::{Plan, waves::Action},
        watch,
    },
};

impl Writer<'_> {
    pub(super) async fn act(&mut self, action: &Action, plan: &Plan) -> Result<(), Error> {
        let (session, class) = (self.session, &self.spec.owner.id);
        let version = watch::api_version(session).await?;
        let hold = async |id: &Id| holds::set(session, &holds::reference(version, id), class).await;
        let lift =
            async |id: &Id| holds::lift(session, &holds::reference(version, id), class).await;
        match action {
            Action::Pass(ids) => {
                for id in ids {
                    self.record.awaited.remove(&id.to_string());
                }
                if let Some(root) = &self.root {
                    self.root = Some(save(session, root, &self.record).await?);
                }
            }
            Action::Hold(ids) => {
                join_all(ids.iter().map(hold))
                    .await
                    .into_iter()
                    .try_for_each(|held| held)?;
                holds::await_noticed(session, ids).await?;
            }
            Action::Lift(ids) => {
                let outcomes = join_all(ids.iter().map(lift)).await;
                outcomes
                    .into_iter()
                    .try_for_each(|lifted| lifted.map(drop))?;
            }
            Action::LetGo(ids) => {
                let mut refused = Vec::new();
                for (id, outcome) in ids.iter().zip(join_all(ids.iter().map(lift)).await) {
                    match outcome {
                        // It needs a new variable first, which Terraform gives it only after this.
                        Err(error) if error.is(422) => refused.push(id.clone()),
                        other => drop(other?),
                    }
                }
                self.is_still_holding |= !refused.is_empty();
                self.cx
                    .warn((!refused.is_empty()).then_some(Event::StillHeld(refused)));
            }
            Action::Await(id, timeout) => {
                let revision = class::stamped(&plan.root).unwrap_or_default();
                self.await_rollout(&session.within(*timeout), revision, from_ref(id))
                    .await?;
            }
            Action::Soak(ids, time) => match holds::soak(session, ids, *time).await {
                Err((cause, Some(id))) => return Err(self.stalled(&id, cause, &[]).await),
                other => other.map_err(|(cause, _)| cause)?,
            },
        }
        Ok(())
    }
}
