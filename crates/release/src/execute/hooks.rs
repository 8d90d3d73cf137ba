//! Running a chart's hooks for one event, one at a time.

use apiserver::{Deletion, Session};
use helm::record::{Hook, HookRun};
use manifest::{Json, Object, health::is_crd};

use super::wait;
use crate::{
    context::Context,
    error::Error,
    objects::{self, MANAGER},
};

fn has_policy(hook: &Hook, policy: &str) -> bool {
    hook.delete_policies.iter().any(|listed| listed == policy)
        || (hook.delete_policies.is_empty() && policy == "before-hook-creation")
}

/// Runs the hooks of `event`, and notes in each how it went.
pub async fn run(
    cx: &Context<'_>,
    session: &Session,
    hooks: &mut [Hook],
    event: &str,
) -> Result<(), Error> {
    let mut due: Vec<&mut Hook> = hooks
        .iter_mut()
        .filter(|hook| hook.fires_on(event))
        .collect();
    due.sort_by(|one, other| (one.weight, &one.name).cmp(&(other.weight, &other.name)));
    let mut to_remove = Vec::new();
    let mut outcome = Ok(());
    for hook in due {
        let started_at = Some(jiff::Timestamp::now().to_string());
        let objects = objects_of(cx, session, hook).await?;
        outcome = run_one(session, hook, &objects).await;
        let (phase, policy) = if outcome.is_ok() {
            ("Succeeded", "hook-succeeded")
        } else {
            ("Failed", "hook-failed")
        };
        hook.last_run = HookRun {
            started_at,
            completed_at: Some(jiff::Timestamp::now().to_string()),
            phase: phase.to_owned(),
        };
        if has_policy(hook, policy) {
            to_remove.extend(objects);
        }
        if outcome.is_err() {
            break;
        }
    }
    let cleaner = if outcome.is_ok() {
        session.clone()
    } else {
        wait::grace(session)
    };
    let mut removal = Ok(());
    for object in to_remove.iter().rev() {
        removal = removal.and(remove(&cleaner, object).await);
    }
    Ok(outcome.and(removal)?)
}

async fn objects_of(
    cx: &Context<'_>,
    session: &Session,
    hook: &Hook,
) -> Result<Vec<Object>, Error> {
    let mut objects = objects::parse(&hook.manifest)?;
    cx.learn_secrets(&objects);
    for object in &mut objects {
        let endpoint = session
            .await_kind(object.api_version(), object.kind())
            .await?;
        endpoint.place(object, &cx.id.namespace);
        if object.name().is_empty() {
            // Naming it here, not on the server, makes a repeated request harmless.
            let name = format!(
                "{}{:05x}",
                object.text("/metadata/generateName"),
                fastrand::u32(..1 << 20)
            );
            object.set(&["metadata", "name"], name);
        }
    }
    Ok(objects)
}

async fn run_one(
    session: &Session,
    hook: &Hook,
    objects: &[Object],
) -> Result<(), apiserver::Error> {
    for object in objects {
        // A Job or Pod that an interrupted run left behind would never run again, whatever its policy.
        if has_policy(hook, "before-hook-creation")
            || object.is("batch", "Job")
            || object.is("", "Pod")
        {
            remove(session, object).await?;
        }
        session.apply(object, MANAGER.name).await?;
    }
    for object in objects {
        wait::hook(session, object).await?;
    }
    Ok(())
}

async fn remove(session: &Session, object: &Object) -> Result<(), apiserver::Error> {
    // Deleting a CRD would take all of its objects with it.
    if !is_crd(object)
        && let Some(live) = session.get(&object.reference()).await?
        && session
            .delete(&live.reference(), Deletion::of(&live))
            .await?
    {
        session.wait_gone(&[&live]).await?;
    }
    Ok(())
}
