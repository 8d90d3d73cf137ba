//! Every decision about a class or a tenant. Nothing here has a session, a clock or randomness.

pub(super) mod class;
pub mod destroy;
mod state;
mod steps;
pub(super) mod tenant;
#[cfg(test)]
mod tests;
pub mod waves;

use manifest::{Json, ObjectRef, Ownership};
pub use state::State;
pub use steps::{Plan, Prune, Step};

use super::{
    error::Error,
    observe::{Observed, Related},
    record::{Owner, Role},
    spec::{Phase, Request},
};

/// Plans a create or an update. `related` matters only in a state that writes, and the time and chance only for a create's token.
pub fn plan(
    request: Request,
    observed: &Observed,
    related: &Related,
    (now, random): (i64, u64),
) -> Result<Plan, Error> {
    let Request { spec, prior, phase } = request;
    let state = State::of(request, observed);
    let mut plan = Plan {
        state,
        root: observed.wanted.root.clone(),
        record: observed.record.clone(),
        token: observed.record.token.clone(),
        steps: Vec::new(),
        waves: Vec::new(),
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
        State::Begun => return Err(Error::Begun),
        State::Elsewhere => return Err(Error::Elsewhere),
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
            plan.token = Some(ownership.token(observed.record.token.as_ref(), now, random));
            // A takeover that fails leaves no state, so the state that it was to supersede must stay in charge.
            if prior.is_some() || state.creates() {
                plan.record.token.clone_from(&plan.token);
            }
            plan.record.applied = None;
            if state.creates() {
                (plan.record.unfinished, plan.record.protected) = (true, false);
                plan.steps.push(Step::NoteLease);
            }
            match spec.owner.role {
                Role::Class => class::plan(&mut plan, request, observed, related, retired),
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
    let foreign = observed.wanted.others.iter().filter_map(|wanted| {
        let live = observed.live.get(&wanted.reference())?;
        let is_listed = observed.record.entry(&live.key()).is_some();
        let is_same =
            || wanted.at("/data") == live.at("/data") && observed.drift_of(wanted).is_empty();
        let may_write = match Owner::of(live) {
            Some(_) if observed.is_shared(live) => is_listed || is_same(),
            Some(_) => observed.owner.owns(live),
            None => comes_with_root || is_listed,
        };
        (!may_write).then(|| (live.reference(), Owner::of(live).map(str::to_owned)))
    });
    foreign.collect()
}
