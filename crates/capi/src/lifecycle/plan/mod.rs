//! Every decision about a class or a tenant. Nothing here has a session, a clock or randomness.

pub(super) mod class;
pub mod destroy;
mod state;
mod steps;
pub(super) mod tenant;
#[cfg(test)]
mod tests;

use manifest::{Object, ObjectRef, Ownership};
pub use state::State;
pub use steps::{Plan, Prune, Step};

use super::{
    error::Error,
    observe::{Observed, Related},
    record::{Owner, Role},
    spec::{Phase, Request},
};

/// Plans a create or an update. `related` matters only in a state that writes, and `random` only for a create's token.
pub fn plan(
    request: Request,
    observed: &Observed,
    related: &Related,
    random: u64,
) -> Result<Plan, Error> {
    let Request { spec, prior, phase } = request;
    let state = State::of(request, observed);
    let mut plan = Plan {
        state,
        root: observed.wanted.root.clone(),
        record: observed.record.clone(),
        steps: Vec::new(),
        objections: Vec::new(),
        warnings: Vec::new(),
        can_dry_run_root: true,
    };
    let retired = observed.retired(if state.writes() {
        &related.parts
    } else {
        &observed.live
    });
    plan.record.inventory = Some(observed.inventory(&retired));
    match state {
        State::Superseded => return Err(Error::Superseded),
        State::Foreign => return Err(Error::Exists),
        State::Deleted => return Err(Error::Deleted),
        State::InSync if observed.record.protected != spec.protected => {
            plan.steps.push(Step::Finish);
        }
        State::InSync | State::Terminating | State::Undecided => {}
        State::Absent | State::Interrupted | State::OutOfSync | State::Untracked => {
            let foreign = foreign_objects(observed);
            if !foreign.is_empty() && !spec.take_ownership {
                plan.objections.push(Error::ForeignObjects(foreign));
            }
            let ownership = prior.map_or(&Ownership::New, |prior| &prior.ownership);
            plan.record.token = Some(ownership.token(observed.record.token.as_ref(), random));
            plan.record.applied = None;
            plan.record.unfinished = state.creates();
            match spec.owner.role {
                Role::Class => class::plan(&mut plan, phase, observed, related, retired),
                Role::Tenant => tenant::plan(&mut plan, spec, observed, related, retired)?,
            }
            plan.steps.push(Step::Finish);
        }
    }
    if phase == Phase::Plan && spec.owner.role == Role::Tenant {
        plan.warnings.extend(tenant::effects(request, observed));
    }
    Ok(plan)
}

/// The wanted parts that exist already as someone else's, each with its owner if it names one.
fn foreign_objects(observed: &Observed) -> Vec<(ObjectRef, Option<String>)> {
    // The parts of a root that we have never written come with it, as they would in an import.
    let comes_with_root = observed.root().is_some() && observed.record.token.is_none();
    let is_foreign = |part: &&Object| match Owner::of(part) {
        Some(_) => !observed.owner.owns(part),
        None => !comes_with_root && observed.record.entry(&part.key()).is_none(),
    };
    let parts = observed.wanted.others.iter();
    parts
        .filter_map(|part| observed.live.get(&part.reference()))
        .filter(is_foreign)
        .map(|part| (part.reference(), Owner::of(part).map(str::to_owned)))
        .collect()
}
