//! Choosing the nodes to check, and telling whether DNS can be checked on them.

use std::collections::BTreeSet;

use manifest::{
    Json, Object,
    health::{Node, View, is_cni_agent, may_run_on, targets},
};

use super::Skipped;

/// At most `count` nodes, each of which is checked against the next. `canaries` alternate with the others.
pub fn choose(
    view: &View,
    release: &[Object],
    count: usize,
    canaries: &BTreeSet<&str>,
) -> Vec<String> {
    // An agent that runs nowhere is no reason to check nothing.
    let runs = |agent: &Object| view.nodes.reachable().any(|node| targets(agent, node));
    let agents: Vec<&Object> = (release.iter())
        .filter(|object| is_cni_agent(object) && runs(object))
        .collect();
    let is_fit = |node: &&Node| {
        node.is_ready
            && node.network_trouble.is_none()
            && node
                .label("kubernetes.io/os")
                .is_none_or(|os| os == "linux")
            && node.label("type") != Some("virtual-kubelet")
            && node.label("eks.amazonaws.com/compute-type") != Some("fargate")
            && (agents.is_empty() || agents.iter().any(|agent| targets(agent, node)))
    };
    let (first, others): (Vec<&Node>, Vec<&Node>) =
        (view.nodes.reachable().filter(is_fit)).partition(|node| canaries.contains(&*node.name));
    // With a canary there are two sides, and it takes a node of each.
    let count = if first.is_empty() {
        count
    } else {
        count.max(2)
    };
    let (mut first, mut others) = (
        spread(first, count).into_iter(),
        spread(others, count).into_iter(),
    );
    let pairs = (0..count).flat_map(|_| [first.next(), others.next()]);
    pairs.flatten().take(count).collect()
}

/// `count` names, from as many zones and roles as there are. A cordoned node may be about to go, so it comes last.
fn spread(nodes: Vec<&Node>, count: usize) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let mut ranked: Vec<_> = (nodes.into_iter())
        .map(|node| {
            let is_cordoned = node.has_taint("node.kubernetes.io/unschedulable");
            let place = [
                "topology.kubernetes.io/zone",
                "node-role.kubernetes.io/control-plane",
            ]
            .map(|key| node.label(key));
            (is_cordoned, !seen.insert((is_cordoned, place)), &node.name)
        })
        .collect();
    ranked.sort_unstable();
    ranked
        .into_iter()
        .take(count)
        .map(|(.., name)| name.clone())
        .collect()
}

/// Why DNS cannot be expected to answer, given its pods.
pub fn dns_obstacle(dns: &[Object], view: &View) -> Option<Skipped> {
    let can_run = |pod: &Object| match pod.text("/spec/nodeName") {
        "" => view
            .nodes
            .reachable()
            .any(|node| may_run_on(pod.at("/spec"), node)),
        _ => true,
    };
    match dns {
        [] => Some(Skipped::DnsAbsent),
        _ => (!dns.iter().any(can_run)).then_some(Skipped::DnsUnplaced),
    }
}
