//! Create and update, which are one procedure: plan, check, take the Lease, execute.

use apiserver::Session;
use helm::record::{Record, Status};
use manifest::{Ownership, Token};
use tokio::time::Instant;

use super::prepare::{prepare, stamp};
use crate::{
    chart::Chart,
    check,
    context::Context,
    error::Error,
    event::Event,
    execute::{Executed, Executor, make_namespace},
    history::History,
    observe::observe,
    plan::{Claim, Plan, Planner},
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
    let (mut plan, mut history) = checked_plan(cx, &cached, spec, ownership, chart).await?;
    drop(cached);
    make_namespace(cx, session, &plan).await?;
    let work = |session: Session| async move {
        if !Storage::new(&session, cx.id)
            .index()
            .await?
            .is_same(&history)
        {
            (plan, history) = checked_plan(cx, &session, spec, ownership, chart).await?;
        }
        run(cx, &session, spec, plan, &history).await
    };
    Storage::new(session, cx.id).with_lease(None, work).await?
}

/// Everything that can refuse the apply, before anything is written.
async fn checked_plan(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    ownership: &Ownership,
    chart: &mut Chart<'_>,
) -> Result<(Plan, History), Error> {
    let (plan, history) = prepare(cx, session, spec, ownership, chart, Purpose::Apply).await?;
    if let Some(conflict) = plan.conflicts.first() {
        return Err(Error::Conflict(conflict.clone()));
    }
    check::kinds(session, spec, &plan.revision).await?;
    check::updates(session, &plan).await?;
    check_size(&plan.revision.record)?;
    Ok((plan, history))
}

async fn run(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    plan: Plan,
    history: &History,
) -> Outcome {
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
    let executor = Executor {
        cx,
        session,
        options: &spec.options,
        history,
    };
    let Executed { record, result } = executor.execute(&plan).await;
    let mut reached = Reached {
        is_taken: matches!(plan.claim, Claim::Adopt | Claim::TakeOver)
            || record.annotation(ADOPTED).is_some(),
        is_rolled_back: false,
        token: plan.token,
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
        history.last_deployed().is_some() && reached.record.info.status == Status::Failed;
    if spec.options.atomic && is_failed_upgrade && !has_stopped {
        let session = session.until(Instant::now() + spec.options.timeout);
        match roll_back(cx, &session, spec, reached.token.clone()).await {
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

/// Goes back to the last deployed revision, if there is one, and returns the record of that.
async fn roll_back(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    token: Option<Token>,
) -> Result<Option<Record>, Error> {
    let observed = observe(cx, session).await?;
    let history = &observed.history;
    let Some((deployed, token)) = history.last_deployed_record().zip(token) else {
        return Ok(None);
    };
    let wanted = render::stored(cx, deployed.clone(), Some(&*session.discover().await?))?;
    let planner = Planner {
        id: cx.id,
        spec,
        observed: &observed,
        stamp: stamp(),
    };
    let executor = Executor {
        cx,
        session,
        options: &spec.options,
        history,
    };
    let Executed { record, result } = executor.execute(&planner.rollback(token, wanted)).await;
    result?;
    cx.report(Event::RolledBack {
        to: deployed.revision,
        revision: record.revision,
    });
    Ok(Some(record))
}
