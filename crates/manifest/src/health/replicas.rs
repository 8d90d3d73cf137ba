//! A Deployment or StatefulSet is ready when it has its replicas, or all that it can ever have.

use serde_json::Value;

use super::{
    Workloads,
    placement::{awaits_cloud, is_crowded_out, is_unschedulable},
    pods::{has_ended, is_ready, node_of},
};
use crate::{Json, Object, Readiness, readiness::listed};

pub(super) fn check(workload: &Object, workloads: &mut Workloads) -> Readiness {
    let wanted = workload.integer("/spec/replicas").unwrap_or(1);
    let (ready, updated) = (
        workload.count("/status/readyReplicas"),
        workload.count("/status/updatedReplicas"),
    );
    let outdated = outdated(workload, wanted);
    if workload.flag("/spec/paused") || (ready >= wanted && outdated == 0) {
        return Readiness::Ready;
    }
    let mut pods = workloads.pods.of_owner(workload);
    pods.retain(|pod| !has_ended(pod));
    if is_settled(workload, wanted, &pods, workloads)
        && let Some(excuses) = excuses(&pods, workloads)
    {
        workloads.warnings.extend(listed(&excuses, Clone::clone));
        if outdated > 0 && ready > 0 {
            workloads.warnings.push(format!(
                "{workload} still runs its old version, because its new pods have nowhere to go. Lower its replicas to what the nodes can hold"
            ));
        }
        return Readiness::Ready;
    }
    Readiness::pending(workloads.pods.explain(
        workload,
        &format!("has {ready} of {wanted} pods ready and {updated} updated"),
        pods,
    ))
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
fn is_settled(workload: &Object, wanted: i64, pods: &[&Object], workloads: &Workloads) -> bool {
    let count = |test: &dyn Fn(&Object) -> bool| {
        i64::try_from(pods.iter().filter(|pod| test(pod)).count()).unwrap_or(i64::MAX)
    };
    let is_cut_off =
        |pod: &Object| node_of(pod).is_some_and(|name| workloads.nodes.unreachable(name).is_some());
    let (alive, ready) = (count(&|pod| !pod.is_terminating()), count(&is_ready));
    let is_current = alive > 0
        && alive == workload.count("/status/replicas")
        && ready == workload.count("/status/readyReplicas")
        && count(&|pod| pod.is_terminating() && !is_cut_off(pod)) == 0;
    if workload.kind() == "StatefulSet" {
        // It makes its pods in order, and stops at the first that is not ready.
        return is_current && ready < alive;
    }
    let must_stay = wanted
        - share(
            workload.at("/spec/strategy/rollingUpdate/maxUnavailable"),
            wanted,
        );
    let is_blocked = workload.text("/spec/strategy/type") != "Recreate"
        && ready <= must_stay
        && workload.count("/status/updatedReplicas") > 0;
    is_current && alive >= wanted && (outdated(workload, wanted) == 0 || is_blocked)
}

/// A count, or a percentage of `total` rounded down.
fn share(amount: &Value, total: i64) -> i64 {
    let percent = || amount.as_str()?.strip_suffix('%')?.parse::<i64>().ok();
    amount
        .as_i64()
        .or_else(|| Some(percent()?.saturating_mul(total) / 100))
        .unwrap_or(0)
}

/// Why each pod that is not ready is not worth waiting for, or `None` if some pod is.
fn excuses(pods: &[&Object], workloads: &Workloads) -> Option<Vec<String>> {
    let (running, rest): (Vec<&Object>, Vec<&Object>) = pods.iter().partition(|pod| is_ready(pod));
    let excuse = |pod: &&Object| {
        match node_of(pod).and_then(|name| workloads.nodes.unreachable(name)) {
        Some(node) => (!running.is_empty()).then(|| format!("{pod} is on {node}, which is unreachable")),
        None if !is_unschedulable(pod) => None,
        None if is_crowded_out(pod, &running, &workloads.nodes) => {
            Some(format!("{pod} cannot be placed: each node that it may use already runs another replica"))
        }
        None => awaits_cloud(pod, &workloads.nodes)
            .then(|| format!("{pod} will start once a cloud controller has removed the nodes' uninitialized taint")),
    }
    };
    rest.iter().map(excuse).collect()
}
