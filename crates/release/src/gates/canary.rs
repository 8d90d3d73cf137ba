//! Trying a DaemonSet's new pods on a few nodes, while its strategy `OnDelete` holds the others back.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use manifest::{
    Json, Object, Readiness, Reason,
    health::{Pod, Uptimes, View, has_current_template, pace, targets},
};

/// Marks a DaemonSet whose `OnDelete` is ours. The next write of the chart's version removes both.
const HELD: &str = "terraform-provider-kaas/canary";
/// A new pod that is down after this many restarts is not waited for any longer.
const MOST_RESTARTS: i64 = 3;

#[derive(Clone, Debug, Default)]
pub struct Canary {
    pub node_selector: BTreeMap<String, String>,
    pub soak: Duration,
}

pub fn hold(set: &mut Object) {
    set.set(&["spec", "updateStrategy", "type"], "OnDelete");
    set.set_annotation(HELD, "true");
}

/// Gives a DaemonSet the type of strategy that the chart's version has, and no mark.
pub fn release(set: &mut Object, charts: &Object) {
    const TYPE: [&str; 3] = ["spec", "updateStrategy", "type"];
    set.remove(&["metadata", "annotations", HELD]);
    match charts.text("/spec/updateStrategy/type") {
        "" => drop(set.remove(&TYPE)),
        strategy => set.set(&TYPE, strategy),
    }
}

pub fn is_held(set: &Object) -> bool {
    set.annotation(HELD).is_some()
}

/// The replacement of the canaries' pods, as a wait looks at it again and again.
pub struct Trial<'a> {
    sets: &'a [Object],
    selector: &'a BTreeMap<String, String>,
    /// For each set, its canary nodes. One stays in even if the new pod cuts it off.
    nodes: Vec<BTreeSet<String>>,
    /// The UIDs of the pods that have been handed out to be deleted.
    doomed: BTreeSet<String>,
    uptimes: Uptimes,
    /// By the UID of each new pod that has come up, its restarts until then.
    restarts: BTreeMap<String, i64>,
    /// Whether a canary node must have a pod network.
    needs_network: bool,
}

impl<'a> Trial<'a> {
    pub fn new(sets: &'a [Object], canary: &'a Canary, needs_network: bool) -> Self {
        Self {
            sets,
            selector: &canary.node_selector,
            nodes: vec![BTreeSet::new(); sets.len()],
            doomed: BTreeSet::new(),
            uptimes: Uptimes::default(),
            restarts: BTreeMap::new(),
            needs_network,
        }
    }

    pub fn nodes(&self) -> BTreeSet<&str> {
        self.nodes.iter().flatten().map(String::as_str).collect()
    }

    /// Whether every canary runs its new pods, and the old pods to delete now.
    pub fn advance<'v>(&mut self, view: &'v View, now: Timestamp) -> (Readiness, Vec<&'v Pod>) {
        let (mut readiness, mut due) = (Readiness::Ready, Vec::new());
        self.restarts.clear();
        for (index, set) in self.sets.iter().enumerate() {
            let own = match view.get(&set.reference()) {
                None => Readiness::failed(Reason::about(set, format!("{set} was deleted"))),
                // Until then the controller would make the old pod again.
                Some(live) if !live.is_observed() => Readiness::pending(Reason::about(
                    set,
                    format!("{set} has not been seen by its controller"),
                )),
                Some(live) => self.advance_set(index, live, view, now, &mut due),
            };
            readiness = readiness.and(own);
        }
        if readiness.is_ready() && self.nodes().is_empty() {
            readiness =
                Readiness::pending("a canary node that runs a pod of the release's DaemonSets");
        }
        let nodes = self
            .nodes()
            .into_iter()
            .filter(|_| self.needs_network)
            .filter_map(|name| view.nodes.get(name)?.lacks_network());
        (readiness.and(Readiness::unless(nodes.collect())), due)
    }

    fn advance_set<'v>(
        &mut self,
        index: usize,
        live: &Object,
        view: &'v View,
        now: Timestamp,
        due: &mut Vec<&'v Pod>,
    ) -> Readiness {
        let all = view.pods_of(live);
        let is_current = has_current_template(live, &all);
        let nodes = &mut self.nodes[index];
        let selected = (all
            .iter()
            .filter_map(|pod| view.nodes.get(pod.node.as_deref()?)))
        .filter(|node| !node.is_unreachable && node.has_labels(self.selector));
        nodes.extend(selected.map(|node| node.name.clone()));
        // The new version may leave a node out, and a node may be removed.
        nodes.retain(|name| {
            (view.nodes.get(name)).is_some_and(|node| targets(&self.sets[index], node))
        });
        let pods: Vec<&Pod> = (all.iter().copied())
            .filter(|pod| pod.node.as_ref().is_some_and(|node| nodes.contains(node)))
            .filter(|pod| !pod.is_terminating && !self.doomed.contains(&pod.uid))
            .collect();
        let (new, old): (Vec<&Pod>, Vec<&Pod>) = pods.iter().partition(|pod| is_current(pod));
        let unproven = self.uptimes.unproven(&self.sets[index], &new, now);
        let done = new.iter().filter(|pod| pod.is_ready).count() - unproven.len();

        let (up, down): (Vec<&Pod>, Vec<&Pod>) = old.iter().partition(|pod| pod.is_ready);
        let room = pace(live).saturating_sub(nodes.len().saturating_sub(done + up.len()));
        for pod in down.into_iter().chain(up.into_iter().take(room)) {
            self.doomed.insert(pod.uid.clone());
            due.push(pod);
        }
        self.restarts
            .extend(new.iter().map(|pod| (pod.uid.clone(), pod.restarts)));
        if done >= nodes.len() {
            return Readiness::Ready;
        }
        let unready = new.iter().filter(|pod| !pod.is_ready);
        let causes = (unready.clone().map(|pod| view.trouble(pod))).chain(
            unproven
                .iter()
                .map(|(pod, needed)| view.unproven(pod, *needed)),
        );
        let reason = Reason {
            causes: causes.take(5).collect(),
            ..Reason::about(
                live,
                format!("{live} is up on {done} of {} canary nodes", nodes.len()),
            )
        };
        if unready.clone().any(|pod| pod.restarts >= MOST_RESTARTS) {
            Readiness::failed(reason)
        } else {
            Readiness::pending(reason)
        }
    }

    /// What has gone wrong on the canaries since [`Self::advance`] found them ready.
    pub fn relapses(&self, view: &View) -> Vec<Reason> {
        let mut reasons = Vec::new();
        for (set, nodes) in self.sets.iter().zip(&self.nodes) {
            let pods = view.pods_of(set);
            for node in nodes.iter().filter_map(|name| view.nodes.get(name)) {
                let mut there = pods
                    .iter()
                    .filter(|pod| pod.node.as_ref() == Some(&node.name));
                let cause = match there.find_map(|pod| Some((pod, *self.restarts.get(&pod.uid)?))) {
                    _ if node.is_unreachable => format!("{node} has become unreachable"),
                    None => format!("its pod on {} was deleted", node.name),
                    Some((pod, restarts)) if !pod.is_ready || pod.restarts > restarts => {
                        view.trouble(pod)
                    }
                    Some(_) => match node.lacks_network().filter(|_| self.needs_network) {
                        Some(reason) => reason.text,
                        None => continue,
                    },
                };
                reasons.push(Reason {
                    causes: vec![cause],
                    ..Reason::about(set, format!("{set} did not stay up on {}", node.name))
                });
            }
        }
        reasons
    }
}
