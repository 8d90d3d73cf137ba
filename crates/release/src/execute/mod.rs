//! Running a plan's steps, under the Lease.

mod clock;
mod diagnose;
mod gates;
mod hooks;
pub mod preflight;
mod queries;
mod stuck;
mod teardown;
mod unread;
mod wait;

use std::{collections::BTreeSet, slice};

use apiserver::Session;
use helm::record::{Record, Status};
use manifest::Object;

use self::{diagnose::grace, teardown::until_pods_are_gone, wait::Watch};
use crate::{
    context::Context,
    error::Error,
    event::Event,
    gates::{Failure, Gate, canary::is_held},
    history::History,
    objects::{self, MANAGER},
    occupants::{self, Occupants},
    plan::{Action, Namespace, Plan, Step},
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
        let result = self.run_all(plan, &mut record).await;
        if let Err(error) = &result {
            self.give_up(plan, &mut record, error).await;
        }
        Executed { record, result }
    }

    /// Helm refuses to touch a release that is pending, so one that we give up on is marked failed if it can be.
    pub async fn give_up(&self, plan: &Plan, record: &mut Record, error: &Error) {
        if record.info.status.is_pending() && !matches!(error, Error::Overtaken(_)) {
            record.info.status = Status::Failed;
            "Did not finish. Apply again.".clone_into(&mut record.info.description);
            let brief = grace(self.session);
            let storage = Storage::new(&brief, self.cx.id);
            if storage.update(record, None).await.is_ok() {
                storage.trim(self.history, &plan.spent).await.ok();
            }
        }
    }

    /// Its waits mask the secrets that are known by now.
    fn session(&self) -> Session {
        self.session.redacting(self.cx.redactor.lock().clone())
    }

    async fn run_all(&self, plan: &Plan, record: &mut Record) -> Result<Progress, Error> {
        let status = self.history.newest().map(|newest| newest.status);
        if plan.action == Action::Uninstall {
            self.take_up_uninstall(plan, status).await?;
        }
        let mut watch = Watch::new(
            self.cx,
            self.options,
            plan,
            status == Some(Status::Deployed),
        );
        let mut is_holding = false;
        for (index, step) in plan.steps.iter().enumerate() {
            is_holding |= matches!(step, Step::Apply(stages) if stages.iter().flatten().any(|write| is_held(&write.object)));
            match Box::pin(self.run(step, plan, record, &mut watch)).await {
                Ok(Progress::Done) => is_holding &= !matches!(step, Step::Gate(Gate::Canary(_))),
                Ok(progress) => return Ok(progress),
                Err(error) if is_holding => return Err(as_canary_failure(error)),
                Err(mut error) => {
                    if matches!(step, Step::Wait | Step::Gate(Gate::ReadyWhen)) {
                        name_later_hooks(&mut error, &plan.steps[index..], record);
                    }
                    return Err(error);
                }
            }
        }
        Ok(Progress::Done)
    }

    /// The plan looked into each CRD and Namespace, but a hook or a wait may have taken minutes since.
    async fn unoccupied(&self, stage: &[Object], plan: &Plan) -> Result<Vec<Object>, Error> {
        let (id, mut stage) = (self.cx.id, stage.to_vec());
        // The release's own namespace must go, since it holds the records.
        let is_asked = |one: &Object| occupants::is_container(one) && !objects::is_home(one, id);
        if self.options.delete_foreign_objects || !stage.iter().any(is_asked) {
            return Ok(stage);
        }
        let mut doomed = plan.deletes();
        doomed.retain(|one| !occupants::is_container(one));
        doomed.extend(stage.iter().filter(|one| is_asked(one)));
        let mut found = occupants::of_containers(&self.session(), id, &doomed).await?;
        // The first look saw every kind. One that fails now may be an API that this plan has taken down.
        found.retain(|_, occupants| *occupants != Occupants::Unknown);
        let kept = stage.extract_if(.., |one| found.contains_key(&one.key()));
        let kept: Vec<_> = kept
            .map(|one| (one.reference(), found[&one.key()].clone()))
            .collect();
        if !kept.is_empty() {
            self.cx.report(Event::Occupied(kept));
        }
        Ok(stage)
    }

    /// Deals with what an interrupted command has left, which no plan can see.
    async fn take_up_uninstall(&self, plan: &Plan, status: Option<Status>) -> Result<(), Error> {
        let (cx, session) = (self.cx, &self.session());
        if let Some(check) = &self.options.gates.network_check {
            gates::network::clean_up(session, cx.id, check).await.ok();
        }
        if self.options.wait && status == Some(Status::Uninstalling) {
            let discovery = session.discover().await?;
            let mut deleted =
                objects::written(&plan.revision.record.manifest, cx.id, Some(&discovery))?;
            let live: BTreeSet<_> = plan.changes.iter().map(|one| one.object.key()).collect();
            deleted.retain(|object| !live.contains(&object.key()));
            until_pods_are_gone(cx, session, &deleted).await?;
        }
        Ok(())
    }

    async fn run(
        &self,
        step: &Step,
        plan: &Plan,
        record: &mut Record,
        watch: &mut Watch<'_>,
    ) -> Result<Progress, Error> {
        let (cx, session) = (self.cx, &self.session());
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
                let due = (plan.action, event.as_str());
                hooks::run(cx, session, self.options, &mut record.hooks, due).await?;
            }
            Step::ObserveAgain => return Ok(Progress::ObserveAgain),
            Step::Apply(stages) => {
                if let Err(mut error) = session.apply_stages(stages, MANAGER, namespace).await {
                    watch.explain(session, &mut error, true).await;
                    return Err(error.into());
                }
            }
            Step::Delete { stages, wait } => {
                // Pods may need their account and their configuration until they have ended.
                for stage in stages {
                    let stage = &self.unoccupied(stage, plan).await?;
                    session.delete_stages(slice::from_ref(stage), *wait).await?;
                    if *wait {
                        until_pods_are_gone(cx, session, stage).await?;
                    }
                }
            }
            Step::DeleteUnread(written) => unread::delete(cx, session, written).await?,
            Step::DeleteStuckPods(sets) => {
                let has_run = self.history.last_deployed().is_some();
                let canary = self.options.gates.canary.as_ref();
                stuck::delete_pods(session, sets, canary, has_run).await?;
            }
            Step::Wait => watch.until_ready(session).await?,
            Step::Gate(gate) => gates::run(watch, session, gate).await?,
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

fn as_canary_failure(error: Error) -> Error {
    Error::Gate(Failure::Canary(Box::new(match error {
        error if error.forbids_undo() => return error,
        Error::Cluster(error) => Failure::Cluster(error),
        Error::Gate(failure) => failure,
        other => return other,
    })))
}

/// What a wait has timed out on may need a hook that comes after it.
fn name_later_hooks(error: &mut Error, later: &[Step], record: &Record) {
    let Error::Cluster(apiserver::Error::TimedOut { pending }) = error else {
        return;
    };
    for step in later {
        if let Step::RunHooks(event) = step {
            let hooks = record.hooks.iter().filter(|hook| hook.fires_on(event));
            let hooks: Vec<String> = hooks
                .map(|hook| format!("{} {}", hook.kind, hook.name))
                .collect();
            let text = format!(
                "perhaps the chart's {event} hooks, which run only after the wait: {}. If the pods need them, set `wait = false`",
                hooks.join(", ")
            );
            pending.push(text.into());
        }
    }
}
