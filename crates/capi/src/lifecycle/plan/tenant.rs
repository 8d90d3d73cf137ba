//! Checking and writing a tenant, and waiting for what that sets off.

use manifest::{Id, Json, Object, diff};
use serde_json::{Value, json};

use super::steps::{self, Plan, Prune, Step};
use crate::{
    api::{
        GROUP,
        checks::{self, Subject},
        class, cluster, hold, owners,
        readiness::{self, Goal},
        relabel, sizes, topology,
    },
    lifecycle::{
        error::{Error, Event},
        observe::{Class, Observed, Related},
        record::{MANAGER, Owner},
        spec::{Request, Spec},
        watch::family,
    },
};

pub(super) fn plan(
    plan: &mut Plan,
    spec: &Spec,
    observed: &Observed,
    related: &Related,
    retired: Vec<Object>,
) -> Result<(), Error> {
    let root = &observed.wanted.root;
    let (may_skip, mut misfits) = match (&related.class, cluster::class_of(root)) {
        (
            Class::Found {
                class,
                control_plane,
                ..
            },
            _,
        ) => (
            class::plans_upgrades(class),
            checks::against_class(root, class, control_plane.as_ref()),
        ),
        (Class::Hidden, _) => (true, Vec::new()),
        (Class::Absent, key) => (false, key.iter().map(checks::no_such_class).collect()),
    };
    let problems = checks::transition(&observed.wanted, &observed.live, may_skip);
    if !problems.is_empty() {
        return Err(Error::Transition(problems));
    }
    misfits.retain(|problem| spec.is_whole || problem.subject != Subject::Variables);
    plan.can_dry_run_root = spec.is_whole;
    if let Class::Found {
        class, is_planned, ..
    } = &related.class
    {
        let variables = observed
            .root()
            .and_then(|live| without_undefined_variables(live, root, class));
        plan.can_dry_run_root &= !is_planned && misfits.is_empty() && variables.is_none();
        plan.steps.extend(variables.map(Step::SetVariables));
    }
    if !misfits.is_empty() {
        plan.objections.push(Error::Misfit(misfits));
    }
    if !spec.is_from_class {
        plan.steps.push(Step::TakeFields(root.clone()));
    } else if let Some(live) = observed.root() {
        if !owners::is_manager(live, MANAGER) {
            plan.steps.push(Step::ApplyAsItIs);
            let left = topology::left_alone(live, &spec.bundle.root);
            let is_certain = spec.is_whole && !left.is_empty();
            plan.warnings
                .extend(is_certain.then_some(Event::LeftAlone(left)));
        }
        plan.steps.push(Step::UnshareFields);
        topology::keep_live(&mut plan.root, live);
    }
    if let Some(live) = observed.root() {
        let class = related.class.found();
        let dropped = sizes::dropped(live, root, class);
        plan.steps
            .extend((!dropped.is_empty()).then_some(Step::KeepSizes(dropped)));
        relabel::stamp(&mut plan.root, live, class, MANAGER);
    }
    plan.steps.extend(steps::writes(observed));
    let is_left = |holder: &Id| {
        cluster::class_of(root)
            .is_none_or(|class| format!("{}/{}", class.namespace, class.name) != holder.to_string())
    };
    let former = observed.root().and_then(hold::holder).filter(is_left);
    plan.steps.extend(former.map(Step::Unhold));
    // A pool goes as soon as it leaves the manifests. All else may still be needed by machines that are on their way out.
    let (now, rest) = retired.into_iter().partition(|part| part.group() == GROUP);
    plan.steps.push(Step::Prune(Prune {
        now,
        ..Prune::default()
    }));
    let goal = if plan.state.creates() {
        spec.goal
    } else {
        attainable(plan, related)
    };
    plan.steps.extend(goal.map(Step::AwaitTenant));
    plan.steps.push(Step::Prune(prune(&spec.owner, rest)));
    Ok(())
}

pub fn prune(owner: &Owner, retired: Vec<Object>) -> Prune {
    Prune {
        once_settled: retired,
        clusters: vec![owner.id.clone()],
        ..Prune::default()
    }
}

/// What an update waits for, judged by the cluster as it is before the write.
fn attainable(plan: &mut Plan, related: &Related) -> Option<Goal> {
    let (id, seen) = related.families.first()?;
    let goal = readiness::attainable(&family(seen, id)?, !plan.record.awaited.is_empty());
    match goal {
        Goal::RolledOut => plan.record.awaited = [id.to_string()].into(),
        Goal::ControlPlane => plan.warnings.push(Event::OnlyControlPlaneAwaited),
        Goal::Answering | Goal::Joined => {}
    }
    Some(goal)
}

/// The variables to give a live Cluster that holds some which its class no longer defines.
/// While those are there, every write is refused.
fn without_undefined_variables(live: &Object, wanted: &Object, class: &Object) -> Option<Value> {
    let (undefined, mut held): (Vec<_>, Vec<_>) = (cluster::variables(live).iter())
        .partition(|held| checks::is_undefined(class, held.text("/name")));
    let wanted = cluster::variables(wanted);
    held.retain(|held| !wanted.iter().any(|wanted| wanted["name"] == held["name"]));
    let variables: Vec<_> = wanted.iter().chain(held).collect();
    (!undefined.is_empty()).then(|| json!(Some(variables).filter(|list| !list.is_empty())))
}

/// What Terraform's own diff does not show.
pub(super) fn effects(Request { spec, prior, .. }: Request, observed: &Observed) -> Vec<Event> {
    let mut effects = Vec::new();
    // Terraform shows a create, so only this says what becomes of the cluster that is there.
    if prior.is_none()
        && spec.take_ownership
        && spec.is_from_class
        && let Some(live) = observed.root()
        && let Some(as_it_is) = topology::as_it_is(live, &spec.bundle.root)
    {
        let changes = diff::changed_fields(as_it_is.json(), spec.bundle.root.json());
        effects.extend((!changes.is_empty()).then_some(Event::TakesOver(changes)));
    }
    effects
}
