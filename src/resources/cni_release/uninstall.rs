//! Destroy. The newest record goes last, so an interrupted destroy still knows what is left.

use apiserver::{Deletion, Error, Session};
use futures::future::try_join_all;
use helm::record::{HookRun, Status as RecordStatus};
use manifest::{Object, ObjectRef, Token, order::stages};
use tokio::time::Instant;

use super::{
    history::History,
    hooks,
    job::{Fault, Job},
    model::{self, Behaviour, Status, Target},
    objects::{belongs, is_home, is_kept},
    sight::inventories,
    target::{self, Reach},
};
use crate::{
    resources::{
        arguments::Operation,
        clusters::Clusters,
        ownership,
        report::{bullets, capped},
    },
    terraform::{Context, Diagnostic, State, Successor},
};

pub async fn delete(
    cx: &Context<Clusters>,
    prior: &State<Status>,
    successor: Successor,
) -> Result<(), Diagnostic> {
    let behaviour: Behaviour = prior.arguments.get()?;
    if behaviour.keep_on_destroy || ownership::is_resumed(prior.status.unfinished, successor) {
        return Ok(());
    }
    check_bound(prior)?;
    let target: Target = prior.arguments.get()?;
    let job = Job::new(cx, model::id(&prior.arguments)?, target.tenant.as_ref());
    let deadline = Instant::now() + model::allowed(&prior.arguments, Operation::Delete)?;
    let removal = async {
        match target::reach_patiently(&job, &target, deadline).await? {
            Reach::TenantGone => Ok(()),
            reach => {
                Uninstall {
                    job: &job,
                    prior,
                    wait: behaviour.wait,
                }
                .run(&reach.required(&target)?.session)
                .await
            }
        }
    };
    removal.await.map_err(|fault| job.word("uninstall", fault))
}

/// Refuses to delete by a state that does not know its cluster.
pub fn check_bound(prior: &State<Status>) -> Result<(), Diagnostic> {
    if prior.status.cluster_uid.is_some() {
        return Ok(());
    }
    Err(Diagnostic::error(
        format!(
            "Cannot tell which cluster release {} is in",
            prior.status.id
        ),
        "Its state came from a `moved` block, which brings no connection. Apply the move first, then destroy or rename it.",
    ))
}

struct Uninstall<'a> {
    job: &'a Job<'a>,
    prior: &'a State<Status>,
    wait: bool,
}

impl Uninstall<'_> {
    async fn run(&self, session: &Session) -> Result<(), Fault> {
        let job = self.job;
        if self.prior.status.cluster_uid != Some(session.cluster_uid().await?) {
            let detail = "Its target is now another cluster than it was installed in, so it was only removed from the state.";
            job.warn(format!("Deleted nothing of {}", job.subject), detail);
            return Ok(());
        }
        let store = job.store(session);
        let index = store.index().await?;
        if index.newest().is_none() || self.is_superseded(&index) {
            return Ok(());
        }
        let lease = match store.lease(index.newest()).await {
            Ok(lease) => lease,
            // The namespace is going and takes the records with it, but not what lies outside it.
            Err(error)
                if error
                    .status()
                    .is_some_and(|status| status.has_cause("NamespaceTerminating")) =>
            {
                return self.remove(session, false).await;
            }
            Err(error) => return Err(error.into()),
        };
        let outcome = self.remove(lease.session(), true).await;
        lease.release().await;
        match outcome {
            // The Lease goes with the last record, so it can vanish while that delete is being repeated.
            Err(Fault::Cluster(Error::LeaseLost { .. })) if store.index().await?.is_absent() => {
                Ok(())
            }
            other => other,
        }
    }

    fn is_superseded(&self, history: &History) -> bool {
        let is_superseded = history.token().is_some_and(|live| {
            live.supersedes(
                self.prior
                    .status
                    .owner_token
                    .as_deref()
                    .and_then(Token::parse)
                    .as_ref(),
            )
        });
        if is_superseded {
            self.job
                .cx
                .warn(ownership::left_to_successor(&self.job.subject));
        }
        is_superseded
    }

    async fn remove(&self, session: &Session, with_hooks: bool) -> Result<(), Fault> {
        let (job, store) = (self.job, self.job.store(session));
        let history = store.history().await?;
        if self.is_superseded(&history) {
            return Ok(());
        }
        let mut record = history.newest_record().filter(|_| with_hooks).cloned();
        if let Some(record) = &mut record {
            if record.info.status != RecordStatus::Uninstalling {
                record.info.status = RecordStatus::Uninstalling;
                "Deletion in progress".clone_into(&mut record.info.description);
                record
                    .hooks
                    .iter_mut()
                    .for_each(|hook| hook.last_run = HookRun::default());
                store.update(record, None).await?;
            }
            // Once they have run, what they need may be gone.
            if hooks::are_due(&record.hooks, "pre-delete") {
                hooks::run(job, session, &mut record.hooks, "pre-delete").await?;
                store.update(record, None).await?;
            }
        }
        let (home, others): (Vec<Object>, Vec<Object>) = self
            .doomed(session, &history)
            .await?
            .into_iter()
            .partition(|live| is_home(live, &job.id));
        for stage in stages(&others, |live| live.kind()).into_iter().rev() {
            self.delete_all(session, &stage).await?;
        }
        if let Some(record) = &mut record {
            hooks::run(job, session, &mut record.hooks, "post-delete").await?;
        }
        if !home.is_empty() {
            return Ok(self
                .delete_all(session, &home.iter().collect::<Vec<_>>())
                .await?);
        }
        let mut entries = history.entries.values();
        let newest = entries.next_back();
        try_join_all(entries.map(|entry| store.delete(entry)).collect::<Vec<_>>()).await?;
        match newest {
            Some(newest) => store.delete(newest).await,
            None => Ok(()),
        }
    }

    /// The release's live objects, less those that are to be kept.
    async fn doomed(&self, session: &Session, history: &History) -> Result<Vec<Object>, Fault> {
        let written: super::change::Inventory = inventories(self.job, session, history)
            .await?
            .into_iter()
            .flatten()
            .collect();
        let references: Vec<ObjectRef> = written.values().map(Object::reference).collect();
        let live = session.get_all(references).await?;
        let is_spared = |live: &&Object| {
            is_kept(live)
                || written.get(&live.key()).is_some_and(is_kept)
                || !belongs(live, &self.job.id)
        };
        let (spared, doomed): (Vec<&Object>, Vec<&Object>) = live.objects().partition(is_spared);
        if !spared.is_empty() {
            let list = bullets(capped(spared.iter().map(ToString::to_string).collect(), 25));
            let detail = format!(
                "They have `helm.sh/resource-policy: keep`, or are not marked as this release's:\n{list}"
            );
            self.job.warn(
                format!("Left some objects of {} in place", self.job.subject),
                &detail,
            );
        }
        Ok(doomed.into_iter().cloned().collect())
    }

    /// A stage is awaited before the next goes, since its finalizers may need an operator in the next.
    async fn delete_all(&self, session: &Session, stage: &[&Object]) -> Result<(), Error> {
        let deletions = stage.iter().map(|live| async move {
            Ok(session
                .delete(&live.reference(), Deletion::of(live))
                .await?
                .then_some(*live))
        });
        let lingering: Result<Vec<Option<&Object>>, Error> =
            try_join_all(deletions.collect::<Vec<_>>()).await;
        let lingering: Vec<&Object> = lingering?.into_iter().flatten().collect();
        if self.wait {
            session.wait_gone(&lingering).await
        } else {
            Ok(())
        }
    }
}
