//! Create and update, which are one procedure: plan, check, take the Lease, execute.

use std::collections::BTreeSet;

use apiserver::Session;
use helm::record::{Record, Status};
use manifest::{Object, ObjectKey, Ownership, Token};
use tokio::time::Instant;

use super::prepare::{prepare, stamp, unreleased_install};
use crate::{
    chart::Chart,
    check,
    context::Context,
    error::{Conflict, Error},
    event::Event,
    execute::{Executed, Executor, Progress, make_namespace},
    objects::{belongs, place},
    observe::{Observed, observe},
    plan::{Claim, Plan, Planner, Step},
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
    pub is_rolled_back: bool,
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
    let (mut plan, mut observed) =
        prepare(cx, &cached, spec, ownership, chart, Purpose::Apply).await?;
    let unreleased = unreleased_install(cx, &cached, &plan, &observed.history).await;
    if unreleased.is_some() {
        plan.conflicts.clear();
    }
    check_all(&cached, spec, &plan).await?;
    if let Some(lease) = unreleased {
        // An installer that is alive goes on to save its state.
        if !session.outlast(&lease).await? {
            return Err(Error::Conflict(Conflict::Exists).into());
        }
        cx.report(Event::Recovered);
    }
    drop(cached);
    make_namespace(cx, session, &plan).await?;
    let work = |session: Session| async move {
        if !Storage::new(&session, cx.id)
            .index()
            .await?
            .is_same(&observed.history)
        {
            (plan, observed) =
                prepare(cx, &session, spec, ownership, chart, Purpose::Apply).await?;
            check_all(&session, spec, &plan).await?;
        }
        run(cx, &session, spec, plan, observed).await
    };
    Storage::new(session, cx.id).with_lease(None, work).await?
}

/// Everything that can refuse the apply, before anything is written.
async fn check_all(session: &Session, spec: &Spec, plan: &Plan) -> Result<(), Error> {
    if let Some(conflict) = plan.conflicts.first() {
        return Err(Error::Conflict(conflict.clone()));
    }
    check::kinds(session, spec, &plan.revision).await?;
    // A hook may delete what cannot be updated, so then this check comes after it.
    if !plan.steps.contains(&Step::ObserveAgain) {
        check_updates(session, plan, false).await?;
    }
    check_size(&plan.revision.record)
}

async fn check_updates(session: &Session, plan: &Plan, is_after_hooks: bool) -> Result<(), Error> {
    match check::updates(session, plan).await? {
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
    // Of a claim that an earlier attempt left, no one can tell whether that made it.
    let is_adopted = |live: &&Object| !belongs(live, cx.id) || live.is("", "PersistentVolumeClaim");
    let adopted = observed
        .live
        .objects()
        .filter(is_adopted)
        .map(Object::key)
        .collect();
    let (claim, token) = (plan.claim, plan.token.clone());
    let early_token = plan.early_token().cloned();

    let Executed { record, result } = execute(cx, session, spec, plan, &mut observed).await;
    let mut reached = Reached {
        is_taken: claim.takes() || record.annotation(ADOPTED).is_some(),
        is_rolled_back: false,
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
    if spec.options.atomic && is_failed_upgrade && !has_stopped {
        let session = session.until(Instant::now() + spec.options.timeout);
        match roll_back(cx, &session, spec, early_token, &adopted).await {
            Ok(Some(record)) => (reached.record, reached.is_rolled_back) = (record, true),
            Ok(None) => {}
            Err(error) => cx.report(Event::RollbackFailed(error)),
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
        observed.live = observed.read_written(cx, session).await?;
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

/// Goes back to the last deployed revision, if there is one, and returns the record of that.
async fn roll_back(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    token: Option<Token>,
    adopted: &BTreeSet<ObjectKey>,
) -> Result<Option<Record>, Error> {
    let mut observed = observe(cx, session).await?;
    let Some(deployed) = observed.history.last_deployed_record().cloned() else {
        return Ok(None);
    };
    let (to, token) = (deployed.revision, token.or(observed.history.token()));
    let wanted = render::stored(cx, deployed, Some(&*session.discover().await?))?;
    let decide = |observed: &Observed| {
        Planner {
            id: cx.id,
            spec,
            observed,
            stamp: stamp(),
        }
        .rollback(token.clone(), wanted.clone(), adopted)
    };
    let mut plan = decide(&observed);
    if observed
        .read_occupants(session, cx.id, &spec.options, &plan.deletes())
        .await?
    {
        plan = decide(&observed);
    }
    let Executed { record, result } = execute(cx, session, spec, plan, &mut observed).await;
    result?;
    cx.report(Event::RolledBack {
        to,
        revision: record.revision,
    });
    Ok(Some(record))
}
