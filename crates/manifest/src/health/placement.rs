//! Whether a pod that the scheduler has turned down can ever be placed on the nodes that there are.

use serde_json::Value;

use super::{nodes::Nodes, pods::node_of};
use crate::{Json, Object};

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const HOSTNAME: &str = "kubernetes.io/hostname";

pub(super) fn is_unschedulable(pod: &Object) -> bool {
    pod.condition("PodScheduled")
        .is_some_and(|scheduled| scheduled.status == "False" && scheduled.reason == "Unschedulable")
}

/// Whether some node would take the pod but for the taint that a cloud controller removes.
pub(super) fn awaits_cloud(pod: &Object, nodes: &Nodes) -> bool {
    nodes
        .reachable()
        .any(|node| selects(pod, node) && untolerated(pod, node).eq([UNINITIALIZED]))
}

/// Whether the pod may not share a place with its `running` siblings, and they hold every place that it could have.
pub(super) fn is_crowded_out(pod: &Object, running: &[&Object], nodes: &Nodes) -> bool {
    let terms =
        pod.items("/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution");
    let mut ports = pod
        .items("/spec/containers")
        .iter()
        .flat_map(|container| container.items("/ports"));
    let has_host_port = ports.any(|port| port.count("/hostPort") > 0);
    let domains: Vec<&str> = terms
        .iter()
        .map(|term| term.text("/topologyKey"))
        .chain(has_host_port.then_some(HOSTNAME))
        .collect();
    let taken: Vec<&Object> = running
        .iter()
        .filter_map(|sibling| nodes.get(node_of(sibling)?))
        .collect();
    let shares = |node: &Object, other: &Object, domain: &str| match domain {
        HOSTNAME => node.name() == other.name(),
        _ => node.label(domain).is_some() && node.label(domain) == other.label(domain),
    };
    let is_closed = |node: &Object| {
        !selects(pod, node)
            || untolerated(pod, node).any(is_lasting)
            || domains
                .iter()
                .any(|domain| taken.iter().any(|other| shares(node, other, domain)))
    };
    !domains.is_empty() && !taken.is_empty() && nodes.reachable().all(is_closed)
}

/// Taints that say what a node is for, as opposed to how it is just now.
fn is_lasting(taint: &str) -> bool {
    let passes = taint.starts_with("node.kubernetes.io/")
        || taint.contains("not-ready")
        || taint.ends_with("/uninitialized");
    !passes || taint == "node.kubernetes.io/unschedulable"
}

/// The keys of the node's taints that keep the pod off it.
pub(super) fn untolerated<'a>(pod: &'a Object, node: &'a Object) -> impl Iterator<Item = &'a str> {
    let tolerates = |toleration: &Value, taint: &Value| {
        let agrees = |field: &str| ["", taint.text(field)].contains(&toleration.text(field));
        agrees("/key")
            && agrees("/effect")
            && (toleration["operator"] == "Exists"
                || toleration.text("/value") == taint.text("/value"))
    };
    (node.items("/spec/taints").iter())
        .filter(|taint| taint["effect"] != "PreferNoSchedule")
        .filter(move |taint| {
            !pod.items("/spec/tolerations")
                .iter()
                .any(|toleration| tolerates(toleration, taint))
        })
        .map(|taint| taint.text("/key"))
}

/// Whether the pod's node selector and required affinity allow the node. What cannot be judged allows it.
fn selects(pod: &Object, node: &Object) -> bool {
    let holds = |rule: &Value| {
        let label = node.label(rule.text("/key"));
        let listed =
            label.is_some_and(|label| rule.items("/values").iter().any(|value| value == label));
        match rule.text("/operator") {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => label.is_some(),
            "DoesNotExist" => label.is_none(),
            _ => true,
        }
    };
    let terms = pod.items("/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms");
    let mut selector = pod
        .at("/spec/nodeSelector")
        .as_object()
        .into_iter()
        .flatten();
    selector.all(|(key, value)| node.label(key) == value.as_str())
        && (terms.is_empty()
            || terms
                .iter()
                .any(|term| term.items("/matchExpressions").iter().all(holds)))
}
