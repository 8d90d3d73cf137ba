//! Create and update, which are one procedure: plan, check, take the Lease, execute.

use std::collections::BTreeSet;

use apiserver::Session;
use futures::future::try_join;
use helm::record::{Record, Status};
use manifest::{Ownership, Token};
use tokio::time::Instant;

use super::{
    prepare::prepare,
    recover::{self, unreleased_install},
    replan::{check_updates, execute},
    strays,
    undo::{clean_up, roll_back},
};
use crate::{
    chart::Chart,
    check,
    context::Context,
    error::Error,
    event::Event,
    execute::{Executed, make_namespace, preflight},
    observe::Observed,
    plan::{
        Claim, ObjectChange, Plan, Step, Verb,
        rollback::{self, Undo},
    },
    render::Purpose,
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
    let undo = Undo::after(&error, &reached.record, &observed.history, &spec.options);
    if undo.rolls_back {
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
    if undo.cleans_up && reached.rolled_back_to.is_none() {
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
