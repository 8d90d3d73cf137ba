//! Running a plan's steps, under the Lease.

mod hooks;
mod wait;

use std::slice;

use apiserver::Session;
use helm::record::{Record, Status};

use self::wait::Watch;
use crate::{
    context::Context,
    error::Error,
    history::History,
    objects::MANAGER,
    plan::{Namespace, Plan, Step},
    spec::Options,
    storage::Storage,
};

pub struct Executed {
    /// It says how far the plan got.
    pub record: Record,
    pub result: Result<Progress, Error>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Done,
    /// It stopped at [`Step::ObserveAgain`].
    ObserveAgain,
}

pub struct Executor<'a> {
    pub cx: &'a Context<'a>,
    pub session: &'a Session,
    pub options: &'a Options,
    /// As the plan observed it.
    pub history: &'a History,
}

/// This alone comes before the Lease, which lies in that namespace.
pub async fn make_namespace(
    cx: &Context<'_>,
    session: &Session,
    plan: &Plan,
) -> Result<(), apiserver::Error> {
    match &plan.namespace {
        None => Ok(()),
        Some(Namespace::Ensure) => {
            session
                .ensure_namespace(&cx.id.namespace, MANAGER.name)
                .await
        }
        Some(Namespace::Apply(write)) => {
            session
                .apply_stages(&[vec![write.clone()]], MANAGER, "")
                .await
        }
    }
}

impl Executor<'_> {
    pub async fn execute(&self, plan: &Plan) -> Executed {
        let mut record = plan.revision.record.clone();
        let mut watch = Watch::new(&plan.revision.objects, self.options);
        let mut result = Ok(Progress::Done);
        for step in &plan.steps {
            result = self.run(step, plan, &mut record, &mut watch).await;
            if !matches!(result, Ok(Progress::Done)) {
                break;
            }
        }
        if let Err(error) = &result {
            self.give_up(plan, &mut record, error).await;
        }
        Executed { record, result }
    }

    /// Helm refuses to touch a release that is pending, so one that we give up on is marked failed if it can be.
    pub async fn give_up(&self, plan: &Plan, record: &mut Record, error: &Error) {
        if record.info.status.is_pending() && !matches!(error, Error::Overtaken(_)) {
            record.info.status = Status::Failed;
            "Did not finish. The next apply resumes it.".clone_into(&mut record.info.description);
            let brief = wait::grace(self.session);
            let storage = Storage::new(&brief, self.cx.id);
            if storage.update(record, None).await.is_ok() {
                storage.trim(self.history, &plan.spent).await.ok();
            }
        }
    }

    async fn run(
        &self,
        step: &Step,
        plan: &Plan,
        record: &mut Record,
        watch: &mut Watch<'_>,
    ) -> Result<Progress, Error> {
        let (cx, session) = (self.cx, self.session);
        let (storage, namespace) = (Storage::new(session, cx.id), &cx.id.namespace);
        match step {
            Step::CreateRecord => storage.create(record, plan.early_token()).await?,
            Step::UpdateRecord => storage.update(record, plan.early_token()).await?,
            Step::Stamp => storage.update(record, plan.token.as_ref()).await?,
            Step::MarkDeployed(description) => {
                let mut deployed = record.clone();
                deployed.info.status = Status::Deployed;
                deployed.info.description.clone_from(description);
                storage.update(&deployed, plan.token.as_ref()).await?;
                *record = deployed;
            }
            Step::ApplyCrds {
                missing,
                unestablished,
            } => {
                session
                    .apply_stages(slice::from_ref(missing), MANAGER, namespace)
                    .await?;
                session.await_crds(unestablished.iter().collect()).await?;
            }
            Step::RunHooks(event) => {
                hooks::run(cx, session, self.options, &mut record.hooks, event).await?;
            }
            Step::ObserveAgain => return Ok(Progress::ObserveAgain),
            Step::Apply(stages) => {
                let applied = session.apply_stages(stages, MANAGER, namespace).await;
                watch.explain(session, applied).await?;
            }
            Step::Delete { stages, wait } => {
                session.delete_stages(stages, *wait).await?;
            }
            Step::Wait => {
                let ready = watch.until_ready(cx, session).await;
                watch.explain(session, ready).await?;
            }
            Step::Gate(gate) => match *gate {},
            Step::DeleteRecords(records) => {
                let (older, newest) = records.split_at(records.len().saturating_sub(1));
                storage.trim(self.history, older).await?;
                storage.trim(self.history, newest).await?;
            }
            Step::TrimHistory(trims) => storage.trim(self.history, trims).await?,
        }
        Ok(Progress::Done)
    }
}
