//! The writes that bring one revision about, under the Lease.
//!
//! The record is written first and marked `deployed` last, and every step between is safe to
//! repeat. So wherever a rollout stops, the cluster says what was begun, and another can finish it.

use apiserver::{Deletion, Error, Patch, Session};
use futures::future::{join_all, try_join_all};
use helm::record::{Record, Status};
use manifest::{Object, field_owners::handed_over, order::stages};
use serde_json::{Map, Value, json};

use super::{
    change::{Action, Change},
    hooks,
    job::{Fault, Job, MANAGER},
    model::Behaviour,
    objects::{self, is_helm},
    store::Store,
    target::Link,
    waiting::{self, Watch},
};
use crate::resources::ownership::Token;

pub struct Rollout<'a> {
    pub job: &'a Job<'a>,
    pub link: &'a Link,
    /// Holds the Lease.
    pub session: &'a Session,
    pub behaviour: &'a Behaviour,
    pub token: &'a Token,
}

impl Rollout<'_> {
    /// Brings about a change that has [`begin`] behind it. Its record then says how far it got.
    pub async fn run(&self, change: &mut Change) -> Result<(), Fault> {
        if change.action == Action::Keep {
            self.converge(change).await?;
            let is_signed = change
                .history
                .newest_record()
                .is_some_and(|stored| stored.chart == change.record.chart);
            if !is_signed || change.history.token().as_ref() != Some(self.token) {
                self.store()
                    .update(&change.record, Some(self.token))
                    .await?;
            }
        } else if let Err(fault) = self.revise(change).await {
            if !matches!(fault, Fault::Overtaken(_)) {
                self.mark_failed(&mut change.record).await;
            }
            return Err(fault);
        }
        self.store()
            .tidy(
                &change.history,
                change.record.revision,
                self.behaviour.max_history,
            )
            .await
    }

    async fn revise(&self, change: &mut Change) -> Result<(), Fault> {
        let (verb, _, done) = course(change);
        match change.action {
            Action::Resume => {
                self.store()
                    .update(&change.record, Some(self.token))
                    .await?;
            }
            Action::Add | Action::RollBack | Action::Keep => {
                self.store().create(&change.record, self.token).await?;
            }
        }
        self.create_crds(change).await?;
        let before = format!("pre-{verb}");
        if hooks::are_due(&change.record.hooks, &before) {
            hooks::run(self.job, self.session, &mut change.record.hooks, &before).await?;
            self.store().update(&change.record, None).await?;
        }
        let packer = &self.job.packer;
        packer.expect(marked(&change.record, Status::Deployed, &done));
        if let Some(base) = change.history.base_record() {
            packer.expect(marked(base, Status::Superseded, &base.info.description));
        }
        self.converge(change).await?;
        hooks::run(
            self.job,
            self.session,
            &mut change.record.hooks,
            &format!("post-{verb}"),
        )
        .await?;
        (change.record.info.status, change.record.info.description) = (Status::Deployed, done);
        self.store().update(&change.record, None).await
    }

    /// Helm refuses to touch a release that is pending, so one that we give up on is marked failed if it can be.
    async fn mark_failed(&self, record: &mut Record) {
        record.info.status = Status::Failed;
        "Did not finish. The next apply resumes it.".clone_into(&mut record.info.description);
        let session = waiting::grace(self.session);
        self.job.store(&session).update(record, None).await.ok();
    }

    /// Those that exist are left as they are, as Helm leaves them.
    async fn create_crds(&self, change: &Change) -> Result<(), Error> {
        let missing = change
            .crds
            .iter()
            .filter(|definition| change.live(definition).is_none());
        try_join_all(
            missing
                .map(|definition| self.session.apply(definition, MANAGER))
                .collect::<Vec<_>>(),
        )
        .await?;
        waiting::established(self.session, &change.crds.iter().collect::<Vec<_>>()).await
    }

    async fn converge(&self, change: &Change) -> Result<(), Error> {
        let mut watch = Watch::new(&change.objects, self.behaviour);
        let steps = async {
            for stage in stages(change.unsettled(), |object| object.kind()) {
                all(stage
                    .iter()
                    .map(|object| self.write(change, object))
                    .collect())
                .await?;
                waiting::established(self.session, &stage).await?;
            }
            for stage in stages(change.stale(), |object| object.kind())
                .into_iter()
                .rev()
            {
                all(stage.iter().map(|live| self.delete(live)).collect()).await?;
            }
            if self.behaviour.wait || self.behaviour.atomic {
                watch.until_ready(self.job, self.session, self.link).await?;
            }
            Ok(())
        };
        match steps.await {
            Ok(()) => Ok(()),
            Err(error) => Err(watch.explain(self.session, error).await),
        }
    }

    async fn write(&self, change: &Change, object: &Object) -> Result<(), Error> {
        let session = self.session;
        let mut sent = change.to_send(object);
        session
            .await_kind(object.api_version(), object.kind())
            .await?;
        objects::place(&mut sent, &change.id, Some(&*session.discover().await?));
        match change.live(object) {
            // It would take the write, and then vanish.
            Some(live) if live.is_terminating() => session.wait_gone(&[live]).await?,
            Some(live) => {
                if let Some(owners) = handed_over(live, object, MANAGER, &is_helm) {
                    session
                        .patch(
                            &live.reference(),
                            &Patch::Merge(json!({"metadata": {"managedFields": owners}})),
                            MANAGER,
                        )
                        .await?;
                }
            }
            None => {}
        }
        let stored = session.apply(&sent, MANAGER).await?;
        let stale: Map<String, Value> = change
            .stale_keys(object, &stored)
            .into_iter()
            .map(|key| (key.clone(), Value::Null))
            .collect();
        if !stale.is_empty() {
            session
                .patch(
                    &stored.reference(),
                    &Patch::Merge(json!({"data": stale})),
                    MANAGER,
                )
                .await?;
        }
        Ok(())
    }

    async fn delete(&self, live: &Object) -> Result<(), Error> {
        self.session
            .delete(&live.reference(), Deletion::of(live))
            .await
            .map(drop)
    }

    fn store(&self) -> Store<'_> {
        self.job.store(self.session)
    }
}

/// Marks the record as pending, which [`Rollout::run`] then writes first.
pub fn begin(job: &Job<'_>, change: &mut Change) {
    if change.action == Action::Keep {
        return;
    }
    let ((verb, status, _), record) = (course(change), &mut change.record);
    let now = jiff::Timestamp::now().to_string();
    record
        .info
        .first_deployed
        .get_or_insert_with(|| now.clone());
    record.info.last_deployed = Some(now);
    record.info.status = status;
    record.info.description = format!("Preparing {verb}");
    "ssa".clone_into(&mut record.apply_method);
    job.packer.expect(record.clone());
}

/// Helm's words for a change: its verb, its status while under way, and its description once done.
fn course(change: &Change) -> (&'static str, Status, String) {
    match (change.action, change.history.base()) {
        (Action::RollBack, Some(base)) => (
            "rollback",
            Status::PendingRollback,
            format!("Rollback to {base}"),
        ),
        (_, Some(_)) => (
            "upgrade",
            Status::PendingUpgrade,
            "Upgrade complete".to_owned(),
        ),
        (_, None) => (
            "install",
            Status::PendingInstall,
            "Install complete".to_owned(),
        ),
    }
}

fn marked(record: &Record, status: Status, description: &str) -> Record {
    let mut record = record.clone();
    record.info.status = status;
    description.clone_into(&mut record.info.description);
    record
}

/// Lets every write end before it reports the first failure, so that none is still in flight afterwards.
async fn all(writes: Vec<impl Future<Output = Result<(), Error>>>) -> Result<(), Error> {
    join_all(writes).await.into_iter().collect()
}
