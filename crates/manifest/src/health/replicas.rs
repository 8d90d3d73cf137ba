//! A Deployment or StatefulSet is ready when it has its replicas, or all that it can ever have.

use super::{
    counters::{available, count, hundredths},
    explain::progress,
    placement::{awaits_cloud, is_crowded_out},
    pods::{Phase, Pod},
    view::View,
};
use crate::{Json, Object, Readiness, readiness::listed};

pub(super) fn check(workload: &Object, view: &View, warnings: &mut Vec<String>) -> Readiness {
    let wanted = workload.integer("/spec/replicas").unwrap_or(1);
    let (ready, updated) = (
        workload.count("/status/readyReplicas"),
        workload.count("/status/updatedReplicas"),
    );
    let available = available(workload, "/status/availableReplicas", ready);
    let outdated = outdated(workload, wanted);
    if workload.flag("/spec/paused") || (available >= wanted && outdated == 0) {
        return Readiness::Ready;
    }
    let mut pods = view.pods_of(workload);
    pods.retain(|pod| !pod.has_ended());
    if available >= ready
        && is_settled(workload, wanted, &pods, view)
        && let Some(excuses) = excuses(&pods, view)
    {
        warnings.extend(listed(&excuses, Clone::clone));
        if outdated > 0 && ready > 0 {
            warnings.push(format!(
                "{workload} still runs its old version, because its new pods have nowhere to go. Lower its replicas to what the nodes can hold"
            ));
        }
        return Readiness::Ready;
    }
    let state = progress(workload, wanted, ready, updated, outdated);
    pods.retain(|pod| !pod.is_ready);
    Readiness::pending(view.explain(workload, &state, pods))
}

/// How many pods the rollout has yet to replace.
fn outdated(workload: &Object, wanted: i64) -> i64 {
    let (all, updated) = (
        workload.count("/status/replicas"),
        workload.count("/status/updatedReplicas"),
    );
    let exempt = match workload.text("/spec/updateStrategy/type") {
        "OnDelete" => wanted,
        _ => workload.count("/spec/updateStrategy/rollingUpdate/partition"),
    };
    (all - updated - exempt).max(0)
}

/// Whether the pods that we see agree with the counters, and the controller has no move left.
fn is_settled(workload: &Object, wanted: i64, pods: &[&Pod], view: &View) -> bool {
    let alive = count(pods.iter().filter(|pod| !pod.is_terminating));
    let ready = count(pods.iter().filter(|pod| pod.is_ready));
    let is_current = alive > 0
        && alive == workload.count("/status/replicas")
        && ready == workload.count("/status/readyReplicas")
        && !(pods.iter()).any(|pod| pod.is_terminating && view.unreachable_node(pod).is_none());
    if workload.kind() == "StatefulSet" {
        // It makes its pods in order, and stops at the first that is not ready.
        return is_current && ready < alive;
    }
    let must_stay = wanted
        - hundredths(
            workload.at("/spec/strategy/rollingUpdate/maxUnavailable"),
            wanted,
        ) / 100;
    let is_blocked = workload.text("/spec/strategy/type") != "Recreate"
        && ready <= must_stay
        && workload.count("/status/updatedReplicas") > 0;
    is_current && alive >= wanted && (outdated(workload, wanted) == 0 || is_blocked)
}

/// Why each pod that is not ready is not worth waiting for, or `None` if some pod is.
fn excuses(pods: &[&Pod], view: &View) -> Option<Vec<String>> {
    let (running, rest): (Vec<&Pod>, Vec<&Pod>) = pods.iter().partition(|pod| pod.is_ready);
    let excuse = |pod: &&Pod| {
        let name = pod.reference();
        if let Some(node) = view.unreachable_node(pod) {
            return (!running.is_empty())
                .then(|| format!("{name} is on {node}, which is unreachable"));
        }
        let spec = (pod.phase == Phase::Unschedulable).then(|| pod.spec())?;
        if is_crowded_out(&spec, &running, &view.nodes) {
            return Some(format!(
                "{name} cannot be placed: each node that it may use already runs another replica"
            ));
        }
        awaits_cloud(&spec, &view.nodes)
            .then(|| format!("{name} will start once a cloud controller has removed the nodes' uninitialized taint"))
    };
    rest.iter().map(excuse).collect()
}
