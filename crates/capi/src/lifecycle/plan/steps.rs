//! The plan as a value: what is written, in which order, and what is awaited.

use std::collections::BTreeSet;

use apiserver::Write;
use manifest::{Id, Object, Token, order};
use serde_json::Value;

use super::{
    state::State,
    waves::{self, Action},
};
use crate::{
    api::{bundle::is_running, readiness::Goal, sizes::Size},
    lifecycle::{
        error::{Error, Event, Positions},
        observe::Observed,
        record::Record,
    },
};

#[derive(Debug)]
pub struct Plan {
    pub state: State,
    /// The root as it will be written, less its record.
    pub root: Object,
    /// What the root says from its first write until [`Step::Finish`].
    pub record: Record,
    /// The token that the root is left with.
    pub token: Option<Token>,
    pub steps: Vec<Step>,
    /// The clusters that each wave awaits.
    pub waves: Vec<Vec<Id>>,
    /// Faults that something earlier in the same apply may still cure. They stop only an apply.
    pub objections: Vec<Error>,
    pub warnings: Vec<Event>,
    /// Whether a dry run of the root would be judged as its write will be.
    pub can_dry_run_root: bool,
}

impl Plan {
    /// Where the clusters are after so many steps, if a rollout in waves is then under way.
    pub fn positions(&self, done: usize) -> Option<Positions> {
        let [done, left] = [&self.steps[..done], &self.steps[done..]].map(|steps| {
            let actions = steps.iter().filter_map(|step| match step {
                Step::Wave(action) => Some(action),
                _ => None,
            });
            actions.collect::<Vec<_>>()
        });
        (!done.is_empty() && !left.is_empty()).then(|| waves::positions(&done, &left))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Puts the Lease in the record, so that a later create can tell whether this one was killed.
    NoteLease,
    /// Patches a Cluster's whole list of variables, since no apply can remove one that it does not own.
    SetVariables(Value),
    /// Takes all that another tool wrote on the root, so that this version is the whole truth from now on.
    TakeFields(Object),
    /// Applies what arguments can describe of a live Cluster, to become an owner of it.
    ApplyAsItIs,
    /// Becomes the sole owner of what we apply, so that leaving an argument out removes it.
    /// What we have never applied, such as a health check that no argument sets, stays with the tool that wrote it.
    UnshareFields,
    /// Leaves these sizes on their groups, for anyone to change. One that cannot be left there stays in the topology.
    KeepSizes(Vec<Size>),
    ApplyParts(Vec<Vec<Write>>),
    ApplyRoot,
    AwaitClass,
    /// Takes these variables off the class's clusters, which hold them only as defaults, and then off the class.
    DropDefaults(BTreeSet<String>, Vec<Object>),
    /// Waits until the class's edit with this revision has rolled through the clusters.
    AwaitRollout(String, Vec<Id>),
    Wave(Action),
    /// Lifts the hold of this class, which the tenant has just left.
    Unhold(Id),
    AwaitTenant(Goal),
    Prune(Prune),
    /// The last write: it says that these documents are applied.
    Finish,
}

/// Parts that are no longer wanted. A template stays all the same while something names it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prune {
    pub now: Vec<Object>,
    /// These go only if none of `clusters` has a Machine left that may have been made with them.
    pub once_settled: Vec<Object>,
    pub clusters: Vec<Id>,
    /// The class's edit, which must have reached those clusters.
    pub revision: Option<String>,
}

/// The writes of the parts and the root.
///
/// A new root comes last, since Cluster API looks only now and then for a part that it once
/// missed. An existing one comes right after the templates, so that it says "pending" before
/// anything that runs is changed.
pub(super) fn writes(observed: &Observed) -> [Step; 3] {
    let is_template = |part: &Object| observed.wanted.template(&part.key()).is_some();
    let write = |part: &Object| {
        // A template never loses a field, and its installer's may be defaults that it cannot do without.
        let live = (observed.live.get(&part.reference())).filter(|_| !is_template(part));
        Write::new(part.clone(), live.cloned())
    };
    let staged = |parts: Vec<Write>| {
        let (running, rest): (Vec<_>, Vec<_>) = parts
            .into_iter()
            .partition(|write| is_running(&write.object));
        let mut stages = order::stages(rest, |write| write.object.kind());
        stages.extend(Some(running).filter(|running| !running.is_empty()));
        Step::ApplyParts(stages)
    };
    let is_early = |write: &Write| observed.root().is_none() || is_template(&write.object);
    let (early, late) = observed.wanted.others.iter().map(write).partition(is_early);
    [staged(early), Step::ApplyRoot, staged(late)]
}
