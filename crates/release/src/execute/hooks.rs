//! Running a chart's hooks for one event, one at a time.

use apiserver::{Query, Session};
use helm::record::{Hook, HookRun};
use manifest::{
    Json, Object, Snapshot,
    health::{View, check_hook, is_crd},
};

use super::{
    diagnose::{self, Diagnosis, grace},
    queries,
};
use crate::{
    context::Context,
    error::{Conflict, Error},
    event::Event,
    objects::{self, MANAGER},
    occupants,
    plan::{Action, hook_order},
    spec::Options,
};

fn has_policy(hook: &Hook, policy: &str) -> bool {
    hook.delete_policies.iter().any(|listed| listed == policy)
        || (hook.delete_policies.is_empty() && policy == "before-hook-creation")
}

/// Runs the hooks of `event`, and notes in each how it went.
pub async fn run(
    cx: &Context<'_>,
    session: &Session,
    options: &Options,
    hooks: &mut [Hook],
    (action, event): (Action, &str),
) -> Result<(), Error> {
    let mut to_remove = Vec::new();
    let mut outcome = Ok(());
    for at in hook_order(hooks, event) {
        let hook = &mut hooks[at];
        let started_at = Some(jiff::Timestamp::now().to_string());
        let mut objects = objects_of(cx, session, hook).await?;
        let live = session
            .get_all(objects.iter().map(Object::reference).collect::<Vec<_>>())
            .await?;
        check_owners(cx, options, &live)?;
        if action == Action::Rollback {
            spare_data(cx, &mut objects, &live);
        }
        outcome = run_one(cx, session, options, hook, &objects, &live).await;
        if let Some(reason) =
            (outcome.as_mut().err().and_then(diagnose::reasons)).and_then(|all| all.first_mut())
        {
            reason
                .causes
                .push(format!("It is a {event} hook of the chart"));
        }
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
        grace(session)
    };
    let mut removal = Ok(());
    for object in to_remove.iter().rev() {
        let removed = async {
            let live = cleaner.get(&object.reference()).await?;
            remove(cx, &cleaner, options, live.as_ref()).await
        };
        removal = removal.and(removed.await);
    }
    Ok(outcome.and(removal)?)
}

/// A hook deletes or overwrites what has its name. Helm lets it, even if that is another release's or holds data.
fn check_owners(cx: &Context<'_>, options: &Options, live: &Snapshot) -> Result<(), Error> {
    let is_foreign = |live: &&Object| {
        let is_claim = live.is("", "PersistentVolumeClaim") && !objects::is_hook(live);
        !(objects::belongs(live, cx.id) || occupants::is_container(live) || options.take_ownership)
            && (objects::release_of(live).is_some() || is_claim)
    };
    let foreign = live.objects().filter(is_foreign);
    match foreign
        .map(|live| (live.reference(), objects::release_of(live)))
        .collect::<Vec<_>>()
    {
        foreign if foreign.is_empty() => Ok(()),
        foreign => Err(Error::Conflict(Conflict::ForeignObjects(foreign))),
    }
}

/// No plan has shown a rollback's hooks, so those that would replace data are left out.
fn spare_data(cx: &Context<'_>, objects: &mut Vec<Object>, live: &Snapshot) {
    let is_spared = |hook: &mut Object| {
        (live.get(&hook.reference())).is_some_and(|live| objects::is_lost_to_hook(live, cx.id))
    };
    let spared = objects.extract_if(.., is_spared);
    let spared: Vec<_> = spared.map(|hook| hook.reference()).collect();
    if !spared.is_empty() {
        cx.report(Event::Spared(spared));
    }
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
    cx: &Context<'_>,
    session: &Session,
    options: &Options,
    hook: &Hook,
    objects: &[Object],
    live: &Snapshot,
) -> Result<(), apiserver::Error> {
    for object in objects {
        // A Job or Pod that an interrupted run left behind would never run again, whatever its policy.
        if has_policy(hook, "before-hook-creation")
            || object.is("batch", "Job")
            || object.is("", "Pod")
        {
            remove(cx, session, options, live.get(&object.reference())).await?;
        }
        session.apply_leniently(object, MANAGER.name).await?;
    }
    let session = session.redacting(cx.redactor.lock().clone());
    for object in objects {
        if object.is("batch", "Job") || object.is("", "Pod") || is_crd(object) {
            until_run(cx, &session, options, object).await?;
        }
    }
    Ok(())
}

/// A failure is explained here, since the hook's policy may delete it next.
async fn until_run(
    cx: &Context<'_>,
    session: &Session,
    options: &Options,
    hook: &Object,
) -> Result<(), apiserver::Error> {
    let (mut view, mut pods) = (View::default(), queries::pods(&[hook], &cx.id.name));
    let check = |view: &View| check_hook(hook, view);
    let mut waited = session
        .wait_in(&mut view, &[Query::one(&hook.reference())], &pods, check)
        .await;
    let Some(reasons) = waited.as_mut().err().and_then(diagnose::reasons) else {
        return waited;
    };
    let awaits_network = |view: &View| view.pods_of(hook).iter().any(|pod| pod.awaits_network);
    pods.extend(awaits_network(&view).then(queries::nodes));
    let session = &grace(session);
    diagnose::read(session, &mut view, &pods).await;
    let diagnosis = Diagnosis {
        cx,
        session,
        objects: &[hook],
        show_logs: options.gates.show_logs,
    };
    diagnosis.add_causes(&mut view, reasons, check).await;
    if awaits_network(&view) && view.nodes.await_a_cni() {
        let advice = "a CNI, which this hook needs and cannot come before. Install the CNI first, give the hook's pod `hostNetwork`, \
                      or skip the hooks with `disable_webhooks = true`";
        reasons.push(advice.into());
    }
    waited
}

async fn remove(
    cx: &Context<'_>,
    session: &Session,
    options: &Options,
    live: Option<&Object>,
) -> Result<(), apiserver::Error> {
    // Helm never deletes a hook's CRD either.
    let Some(live) = live.filter(|live| !is_crd(live)) else {
        return Ok(());
    };
    let is_home = objects::is_home(live, cx.id);
    if !options.delete_foreign_objects
        && let Some((_, occupants)) = occupants::of_containers(session, cx.id, &[live])
            .await?
            .pop_first()
    {
        cx.report(Event::Occupied(vec![(live.reference(), occupants)]));
    } else if !is_home {
        session.delete_stages(&[vec![live.clone()]], true).await?;
    }
    Ok(())
}
