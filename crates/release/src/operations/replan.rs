//! Running a plan whose hooks may change what it has observed.

use apiserver::Session;

use super::prepare::stamp;
use crate::{
    check,
    context::Context,
    error::Error,
    execute::{Executed, Executor, Progress},
    objects::place,
    observe::{KIND_PATIENCE, Observed},
    plan::{Plan, Planner},
    spec::Spec,
};

/// Runs the plan. Where its first hooks have run, it reads the objects again and plans the rest anew.
pub async fn execute(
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

pub async fn check_updates(
    session: &Session,
    plan: &Plan,
    is_after_hooks: bool,
) -> Result<(), Error> {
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
