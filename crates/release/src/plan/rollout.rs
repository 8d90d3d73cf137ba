//! The steps from the main writes to the end of the wait.

#[cfg(test)]
mod tests;

use apiserver::Write;
use manifest::{Json, Object, health::is_cni_agent, order::stages};

use super::{state::Action, steps::Step};
use crate::{
    gates::{
        Gate,
        canary::{hold, is_held, release},
    },
    observe::Observed,
    revision::Revision,
    spec::Options,
};

pub struct Rollout<'a> {
    pub action: Action,
    pub options: &'a Options,
    pub wanted: &'a Revision,
    pub observed: &'a Observed,
    pub writes: Vec<Write>,
    /// Stale objects that can keep the wanted ones from becoming ready.
    pub obstacles: Vec<&'a Object>,
}

impl Rollout<'_> {
    pub fn steps(mut self) -> Vec<Step> {
        self.undo_holds();
        let (options, gates) = (self.options, &self.options.gates);
        let released: Vec<Write> = (self
            .writes
            .iter()
            .filter(|write| self.needs_canary(write))
            .cloned())
        .collect();
        let is_retried = |write: &&Write| {
            let is_put_back =
                self.action == Action::Rollback && write.live.as_ref().is_some_and(is_held);
            is_put_back || self.may_be_stuck(&write.object)
        };
        let retried = self.writes.iter().filter(is_retried);
        let retried: Vec<Object> = retried.filter_map(|write| write.live.clone()).collect();
        let (mut writes, mut obstacles) = (self.writes, self.obstacles);
        // An agent that ends takes the CNI's configuration with it, so its successor must start later.
        let is_successor = |write: &Write| write.live.is_none() && is_cni_agent(&write.object);
        let (mut successors, mut old_agents) = (Vec::new(), Vec::new());
        if writes.iter().any(is_successor) && obstacles.iter().any(|live| is_cni_agent(live)) {
            successors.extend(writes.extract_if(.., |write| is_successor(write)));
            old_agents.extend(obstacles.extract_if(.., |live| is_cni_agent(live)));
        }
        let mut steps = Vec::new();
        if !released.is_empty() {
            for write in writes.iter_mut().filter(|write| released.contains(write)) {
                hold(&mut write.object);
            }
            // A DaemonSet that goes would take its pods off every node.
            let others = obstacles
                .extract_if(.., |live| !live.is("apps", "DaemonSet"))
                .collect();
            steps.extend(apply(writes));
            steps.extend(Step::delete(others, false));
            steps.push(Step::Gate(Gate::Canary(
                released.iter().map(|write| write.object.clone()).collect(),
            )));
            writes = released;
        }
        steps.extend(apply(writes));
        steps.extend(Step::delete(old_agents, true));
        steps.extend(apply(successors));
        steps.extend(Step::delete(obstacles, false));
        steps.extend((!retried.is_empty()).then_some(Step::DeleteStuckPods(retried)));
        steps.extend((options.wait || options.atomic || gates.picks_nodes()).then_some(Step::Wait));
        // The gates belong to the configuration that has just failed.
        if self.action != Action::Rollback {
            steps.extend((!gates.ready_when.is_empty()).then_some(Step::Gate(Gate::ReadyWhen)));
            steps.extend((gates.network_check.is_some()).then_some(Step::Gate(Gate::Network)));
        }
        steps
    }

    /// Whether it is a StatefulSet to which a revision that did not finish gave other pods.
    fn may_be_stuck(&self, set: &Object) -> bool {
        let template = |set: &Object| set.at("/spec/template").clone();
        let is_failed = |old: &Object| {
            self.observed.deployed(set).map(template) != Some(template(old))
                && self
                    .wanted
                    .objects
                    .iter()
                    .any(|new| new.key() == set.key() && template(new) != template(old))
        };
        set.is("apps", "StatefulSet")
            && set.text("/spec/updateStrategy/type") != "OnDelete"
            && self.observed.versions(set).any(is_failed)
    }

    /// A write may keep live fields, as under `ignore_fields`. The hold of an interrupted canary must not be among them.
    fn undo_holds(&mut self) {
        for write in &mut self.writes {
            let is_it = |wanted: &&Object| wanted.key() == write.object.key();
            if write.live.as_ref().is_some_and(is_held)
                && let Some(wanted) = self.wanted.objects.iter().find(is_it)
            {
                release(&mut write.object, wanted);
            }
        }
    }

    /// Whether the write would replace the pods of a DaemonSet that a rollback can bring back.
    ///
    /// Only a new revision holds one back. Until that is deployed, its record makes every plan write the DaemonSet again.
    fn needs_canary(&self, write: &Write) -> bool {
        let set = &write.object;
        let is_edited = || {
            (self.observed.versions(set))
                .any(|old| old.at("/spec/template") != set.at("/spec/template"))
        };
        self.options.gates.canary.is_some()
            && matches!(self.action, Action::Upgrade | Action::Resume)
            && set.is("apps", "DaemonSet")
            && set.text("/spec/updateStrategy/type") != "OnDelete"
            && self.observed.deployed(set).is_some()
            && (write.live.as_ref())
                .is_some_and(|live| !live.is_terminating() && (is_held(live) || is_edited()))
    }
}

fn apply(writes: Vec<Write>) -> Option<Step> {
    (!writes.is_empty()).then(|| Step::Apply(stages(writes, |write| write.object.kind())))
}
