//! A DaemonSet is ready when each reachable node that it targets has a ready, updated pod.
//!
//! Helm settles for all but `maxUnavailable`, which on a small cluster can be none at all.

use super::{
    Workloads,
    placement::untolerated,
    pods::{is_ready, node_of},
};
use crate::{Json, Object, Readiness};

pub(super) fn check(set: &Object, workloads: &mut Workloads) -> Readiness {
    let wanted = set.count("/status/desiredNumberScheduled");
    let (ready, updated) = (
        set.count("/status/numberReady"),
        set.count("/status/updatedNumberScheduled"),
    );
    let is_manual = set.text("/spec/updateStrategy/type") == "OnDelete";
    if ready >= wanted && (updated >= wanted || is_manual) {
        if updated < wanted {
            workloads.warnings.push(format!(
                "{set} is updated OnDelete: its pods keep the old version until they are deleted"
            ));
        }
        return Readiness::Ready;
    }
    // The counters include unreachable nodes, so with any of those the pods have to be counted.
    workloads.counts_daemons |= workloads.nodes.has_unreachable();
    let (mut reachable, mut excused) = (Vec::new(), std::collections::BTreeSet::new());
    for pod in workloads.pods.of_owner(set) {
        match node_of(pod).and_then(|name| workloads.nodes.unreachable(name)) {
            // The controller no longer counts a node whose taints the pod does not tolerate.
            Some(node) => excused.extend(
                untolerated(pod, node)
                    .next()
                    .is_none()
                    .then_some(node.name()),
            ),
            None => reachable.push(pod),
        }
    }
    let is_right = |pod: &&Object| {
        is_ready(pod) && (is_manual || updated >= wanted || is_updated(pod, set, &reachable))
    };
    let accounted = i64::try_from(reachable.len() + excused.len()).unwrap_or(i64::MAX);
    if !excused.is_empty()
        && !reachable.is_empty()
        && accounted >= wanted
        && reachable.iter().all(is_right)
    {
        return Readiness::Ready;
    }
    Readiness::pending(workloads.pods.explain(
        set,
        &format!("has {ready} of {wanted} pods ready and {updated} updated"),
        reachable,
    ))
}

/// A pod that a rollback found already right has an old generation, but the current hash.
fn is_updated(pod: &Object, set: &Object, siblings: &[&Object]) -> bool {
    const HASH: &str = "controller-revision-hash";
    let is_current = |pod: &Object| {
        pod.label("pod-template-generation")
            == set.annotation("deprecated.daemonset.template.generation")
    };
    is_current(pod)
        || siblings
            .iter()
            .any(|sibling| is_current(sibling) && sibling.label(HASH) == pod.label(HASH))
}
