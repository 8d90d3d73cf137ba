//! Create and update, which are one procedure: plan, check, take the Lease, execute.

use std::collections::BTreeSet;

use apiserver::Session;
use futures::future::try_join;
use helm::record::{Record, Status};
use manifest::{Object, ObjectKey, ObjectRef, Ownership, Token};
use tokio::time::Instant;

use super::{
    prepare::{prepare, stamp},
    recover::{self, unreleased_install},
    strays,
};
use crate::{
    chart::Chart,
    check,
    context::Context,
    error::Error,
    event::Event,
    execute::{Executed, Executor, Progress, make_namespace, preflight},
    objects::{belongs, is_home, is_kept, place},
    observe::{KIND_PATIENCE, Observed, observe},
    occupants,
    plan::{Claim, ObjectChange, Plan, Planner, Step, Verb, rollback},
    render::{self, Purpose},
    spec::{ADOPTED, Spec},
    storage::{Storage, check_size},
};

pub type Outcome = Result<Reached, Box<Stopped>>;

/// The newest revision, once an apply has ended.
pub struct Reached {
    pub record: Record,
    pub token: Option<Token>,
    /// Whether the apply took what ran before it. State for a half-taken release would let a destroy delete that.
    pub is_taken: bool,
    /// The revision that a failure has gone back to.
    pub rolled_back_to: Option<u32>,
    /// Whether a clean-up, or a rollback that has failed, may have undone some of its writes.
    pub is_partly_undone: bool,
    /// What its plan set out to do.
    pub changes: Vec<ObjectChange>,
}

pub struct Stopped {
    pub error: Error,
    /// `None` if nothing of the release is this apply's.
    pub reached: Option<Reached>,
}

impl<E: Into<Error>> From<E> for Box<Stopped> {
    fn from(error: E) -> Self {
        Self::new(Stopped {
            error: error.into(),
            reached: None,
        })
    }
}

/// `cached` is for the reads before the Lease, which the preview just before may have made already.
pub async fn apply(
    cx: &Context<'_>,
    session: &Session,
    cached: Session,
    spec: &Spec,
    ownership: &Ownership,
    chart: &mut Chart<'_>,
) -> Outcome {
    let prepared = Box::pin(prepare(cx, &cached, spec, ownership, chart, Purpose::Apply));
    let access = preflight::check_access(session, &spec.options);
    let ((mut plan, observed), ()) = try_join(prepared, access).await?;
    let unreleased = unreleased_install(cx, &cached, &plan, &observed.history).await;
    if unreleased.is_some() {
        plan.conflicts.clear();
    }
    check_all(cx, &cached, spec, &plan).await?;
    preflight::check_gates(cx, session, &spec.options, &plan).await?;
    strays::report_at_install(cx, &cached, ownership, &plan, &observed).await;
    drop(cached);
    let (Some(lease), Some(token)) = (unreleased, plan.token.clone()) else {
        let work = under_lease(cx, session, spec, ownership, chart, (plan, observed));
        return Box::pin(work).await;
    };
    let recovered = Reached {
        record: recover::claim(cx, session, &lease, &plan, &observed.history).await?,
        token: Some(token.clone()),
        is_taken: false,
        rolled_back_to: None,
        is_partly_undone: false,
        changes: Vec::new(),
    };
    let rest = async {
        session.evict(&lease).await?;
        let ownership = &Ownership::Owned(token);
        under_lease(cx, session, spec, ownership, chart, (plan, observed)).await
    };
    Box::pin(rest).await.map_err(|mut stopped: Box<Stopped>| {
        stopped.reached.get_or_insert(recovered);
        stopped
    })
}

/// Takes the Lease and runs the plan, or a new one if a record has been written since.
async fn under_lease(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    ownership: &Ownership,
    chart: &mut Chart<'_>,
    (mut plan, mut observed): (Plan, Observed),
) -> Outcome {
    make_namespace(cx, session, &plan).await?;
    let work = |session: Session| async move {
        let index = Storage::new(&session, cx.id).index().await?;
        if !index.is_same(&observed.history) {
            (plan, observed) =
                prepare(cx, &session, spec, ownership, chart, Purpose::Apply).await?;
            check_all(cx, &session, spec, &plan).await?;
        }
        run(cx, &session, spec, plan, observed).await
    };
    Storage::new(session, cx.id).with_lease(None, work).await?
}

/// Everything that can refuse the apply, before anything is written.
async fn check_all(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    plan: &Plan,
) -> Result<(), Error> {
    if let Some(conflict) = plan.conflicts.first() {
        return Err(Error::Conflict(conflict.clone()));
    }
    check_promise(cx, spec, plan)?;
    check::kinds(session, spec, &plan.revision).await?;
    // A hook may delete what cannot be updated, so then this check comes after it.
    if !plan.steps.contains(&Step::ObserveAgain) {
        check_updates(session, plan, false).await?;
    }
    check_size(&plan.revision.record)
}

/// A new object or a hook may have a random name, so only what happens to existing objects is compared.
fn check_promise(cx: &Context<'_>, spec: &Spec, plan: &Plan) -> Result<(), Error> {
    let Some(promised) = &spec.promised else {
        return Ok(());
    };
    let actions = (plan.changes.iter()).flat_map(|one| {
        one.change
            .verbs()
            .iter()
            .map(|verb| (*verb, one.object.clone()))
    });
    let unpromised: BTreeSet<_> = actions
        .filter(|(verb, object)| {
            let as_shown = cx.redactor.lock().clean(&object.to_string());
            ![Verb::Add, Verb::Hook].contains(verb) && !promised.contains(&(*verb, as_shown))
        })
        .collect();
    if unpromised.is_empty() {
        Ok(())
    } else {
        Err(Error::Unpromised(Vec::from_iter(unpromised)))
    }
}

async fn check_updates(session: &Session, plan: &Plan, is_after_hooks: bool) -> Result<(), Error> {
    match check::writes(session, plan, check::is_update)
        .await?
        .immutable
    {
        fields if fields.is_empty() => Ok(()),
        fields => Err(Error::Immutable {
            fields,
            is_after_hooks,
        }),
    }
}

async fn run(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    plan: Plan,
    mut observed: Observed,
) -> Outcome {
    let history = &observed.history;
    if plan.claim == Claim::Adopt {
        cx.report(Event::Adopted);
    } else if let Some(newest) = history
        .newest()
        .filter(|newest| newest.status != Status::Deployed && !history.is_absent())
    {
        cx.report(Event::Resuming {
            revision: newest.revision,
            status: newest.status,
        });
    }
    plan.occupied()
        .into_iter()
        .for_each(|event| cx.report(event));
    let spared = rollback::spared(cx.id, &observed, &plan);
    let (claim, token) = (plan.claim, plan.token.clone());
    let (early_token, changes, created) = (
        plan.early_token().cloned(),
        plan.changes.clone(),
        plan.creates(),
    );

    let Executed { record, result } = execute(cx, session, spec, plan, &mut observed).await;
    let mut reached = Reached {
        is_taken: claim.takes() || record.annotation(ADOPTED).is_some(),
        rolled_back_to: None,
        is_partly_undone: false,
        changes,
        token,
        record,
    };
    let error = match result {
        Ok(_) => return Ok(reached),
        Err(error @ Error::Overtaken(_)) => return Err(error.into()),
        Err(error) => error,
    };
    let has_stopped = matches!(
        error,
        Error::Cluster(apiserver::Error::Cancelled { .. } | apiserver::Error::LeaseLost { .. })
    );
    let is_failed_upgrade =
        observed.history.last_deployed().is_some() && reached.record.info.status == Status::Failed;
    let is_canary = matches!(&error, Error::Gate(failure) if failure.is_canary());
    if (spec.options.atomic || is_canary) && is_failed_upgrade && !has_stopped {
        let session = session.until(Instant::now() + spec.options.timeout);
        match roll_back(cx, &session, spec, early_token, &spared).await {
            Ok(Some((to, record))) => (reached.rolled_back_to, reached.record) = (Some(to), record),
            Ok(None) => {}
            Err(error) => {
                reached.is_partly_undone = true;
                cx.report(Event::RollbackFailed(error));
            }
        }
    }
    if spec.options.cleanup_on_fail
        && is_failed_upgrade
        && !has_stopped
        && reached.rolled_back_to.is_none()
    {
        let session = session.until(Instant::now() + spec.options.timeout);
        reached.is_partly_undone = true;
        if let Err(error) = clean_up(cx, &session, created).await {
            cx.report(Event::CleanupFailed(error));
        }
    }
    Err(Box::new(Stopped {
        error,
        reached: Some(reached),
    }))
}

/// Runs the plan. Where its first hooks have run, it reads the objects again and plans the rest anew.
async fn execute(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    mut plan: Plan,
    observed: &mut Observed,
) -> Executed {
    let history = &observed.history.clone();
    let executor = Executor {
        cx,
        session,
        options: &spec.options,
        history,
    };
    let mut record = match executor.execute(&plan).await {
        Executed {
            record,
            result: Ok(Progress::ObserveAgain),
        } => record,
        ended => return ended,
    };
    let reading = async {
        // A kind that is served only now gets its namespace only now.
        let discovery = session.rediscover().await?;
        observed.written = Observed::new(cx.id, history.clone(), &discovery)?.written;
        for object in &mut plan.revision.objects {
            place(object, cx.id, Some(&discovery));
        }
        let impatient = &session.awaiting_kinds_for(KIND_PATIENCE);
        (observed.live, observed.unreadable) = observed.read_written(cx, impatient).await?;
        observed.read_wanted(cx, session, &plan.revision).await
    };
    let mut result = reading.await;
    let rest = Planner {
        id: cx.id,
        spec,
        observed,
        stamp: stamp(),
    }
    .rest(plan, record.clone());
    if result.is_ok() {
        result = check_updates(session, &rest, true).await;
    }
    match result {
        Ok(()) => executor.execute(&rest).await,
        Err(error) => {
            executor.give_up(&rest, &mut record, &error).await;
            Executed {
                record,
                result: Err(error),
            }
        }
    }
}

/// Deletes what a failed upgrade has made, unless others have begun to use it.
async fn clean_up(
    cx: &Context<'_>,
    session: &Session,
    created: BTreeSet<ObjectRef>,
) -> Result<(), Error> {
    let live = session.get_all(created).await?;
    let mut doomed: Vec<&Object> = (live.objects())
        .filter(|live| belongs(live, cx.id) && !is_kept(live) && !is_home(live, cx.id))
        .collect();
    let occupied = occupants::of_containers(session, cx.id, &doomed).await?;
    doomed.retain(|live| !occupied.contains_key(&live.key()));
    let deleted = doomed.iter().map(|live| live.reference()).collect();
    if let Some(Step::Delete { stages, wait }) = Step::delete(doomed, false) {
        session.delete_stages(&stages, wait).await?;
        cx.report(Event::CleanedUp(deleted));
    }
    Ok(())
}

/// Goes back to the last deployed revision, if any has been begun since, and returns its number and the new record.
async fn roll_back(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    token: Option<Token>,
    spared: &BTreeSet<ObjectKey>,
) -> Result<Option<(u32, Record)>, Error> {
    // Before the reads, which may find a kind down. Both sides must place its objects alike.
    let discovery = session.discover().await?;
    let mut observed = observe(cx, &session.awaiting_kinds_for(KIND_PATIENCE)).await?;
    let is_behind = |deployed: &&Record| deployed.revision + 1 < observed.history.next_revision();
    let deployed = observed.history.last_deployed_record().filter(is_behind);
    let Some(deployed) = deployed.cloned() else {
        return Ok(None);
    };
    let (to, token) = (deployed.revision, token.or(observed.history.token()));
    let wanted = render::stored(cx, deployed, Some(&discovery))?;
    let decide = |observed: &Observed| {
        Planner {
            id: cx.id,
            spec,
            observed,
            stamp: stamp(),
        }
        .rollback(token.clone(), wanted.clone(), spared)
    };
    let mut plan = decide(&observed);
    observed.immutable = check::to_replace(session, &spec.options, &plan).await?;
    if observed
        .read_occupants(session, cx.id, &spec.options, &plan.deletes())
        .await?
        || !observed.immutable.is_empty()
    {
        plan = decide(&observed);
    }
    let kept = plan.kept().map(Event::Spared);
    (kept.into_iter().chain(plan.occupied())).for_each(|event| cx.report(event));
    let Executed { record, result } = execute(cx, session, spec, plan, &mut observed).await;
    result?;
    cx.report(Event::RolledBack {
        to,
        revision: record.revision,
    });
    Ok(Some((to, record)))
}
