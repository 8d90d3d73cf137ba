//! A DaemonSet is ready when each reachable node that it targets has a ready, updated pod.
//!
//! Helm settles for all but `maxUnavailable`, which on a small cluster can be none at all.

use std::collections::BTreeSet;

use super::{
    counters::{available, pace},
    explain::progress,
    placement::untolerated,
    pods::has_current_template,
    view::View,
};
use crate::{Json, Object, Readiness, readiness::listed};

pub(super) fn check(set: &Object, view: &View, warnings: &mut Vec<String>) -> Readiness {
    let wanted = set.count("/status/desiredNumberScheduled");
    let (ready, updated) = (
        set.count("/status/numberReady"),
        set.count("/status/updatedNumberScheduled"),
    );
    let available = available(set, "/status/numberAvailable", ready);
    let is_manual = set.text("/spec/updateStrategy/type") == "OnDelete";
    if available >= wanted && (updated >= wanted || is_manual) {
        if updated < wanted {
            warnings.push(format!(
                "{set} is updated OnDelete: its pods keep the old version until they are deleted"
            ));
        }
        return Readiness::Ready;
    }
    // The counters include unreachable nodes, so with any of those the pods have to be counted.
    let (pods, mut cut_off, mut excused) = (view.owned_by(set), BTreeSet::new(), BTreeSet::new());
    for pod in pods.cut_off() {
        let Some(node) = view.unreachable_node(pod) else {
            continue;
        };
        cut_off.insert(&node.name);
        // The controller no longer counts a node whose taints the pod does not tolerate. Its rolling update still does.
        excused.extend(
            untolerated(&pod.spec(), node)
                .next()
                .is_none()
                .then_some(&node.name),
        );
    }
    let reachable = pods.all().len() - pods.cut_off().len();
    let is_idle = !cut_off.is_empty()
        && reachable > 0
        && usize::try_from(wanted).is_ok_and(|wanted| reachable + excused.len() >= wanted)
        && pods.unready().len() == 0;
    let are_updated = is_idle && (is_manual || updated >= wanted || are_current(set, view));
    if are_updated && !excused.is_empty() && available >= ready {
        return Readiness::Ready;
    }
    let outdated = if is_manual { 0 } else { wanted - updated };
    let state = progress(set, wanted, ready, updated, outdated);
    let mut reason = view.explain(set, &state, pods.unready());
    if is_manual && updated < wanted {
        reason.causes.push(
            "It is updated OnDelete, so a pod of the old version stays until you delete it.".into(),
        );
    }
    if is_idle && !are_updated && cut_off.len() >= pace(set) {
        let names = listed(&cut_off, ToString::to_string).join(", ");
        reason.causes.push(format!(
            "The rollout has stopped, because pods on unreachable nodes use up all that may be unavailable ({}): {names}. \
             Bring those nodes back, delete their Node objects, or raise the DaemonSet's maxUnavailable.",
            pace(set)
        ));
    }
    Readiness::pending(reason)
}

fn are_current(set: &Object, view: &View) -> bool {
    let pods = view.reachable_pods_of(set);
    pods.iter().copied().all(has_current_template(set, &pods))
}
