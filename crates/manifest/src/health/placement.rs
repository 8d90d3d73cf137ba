//! Whether a pod can ever be placed on the nodes that there are. A pod is given by its `spec`.

use serde_json::Value;

use super::{
    nodes::{Node, Nodes, UNINITIALIZED},
    pods::Pod,
};
use crate::{Json, Object};

const HOSTNAME: &str = "kubernetes.io/hostname";

/// Whether the node takes the pod, now or once its own passing troubles are over.
pub fn may_run_on(pod: &Value, node: &Node) -> bool {
    selects(pod, node)
        && untolerated(pod, node).all(|taint| !is_lasting(taint) && taint != UNINITIALIZED)
}

/// Whether a DaemonSet has a pod for the node, with the tolerations that its controller adds.
///
/// A taint that only says how the node is just now, such as `not-ready`, does not count against it.
pub fn runs_on(daemon_set: &Object, node: &Object) -> bool {
    targets(daemon_set, &Node::of(node))
}

/// As [`runs_on`], for a node that a view holds.
pub fn targets(daemon_set: &Object, node: &Node) -> bool {
    let pod = daemon_set.at("/spec/template/spec");
    selects(pod, node)
        && untolerated(pod, node).all(|taint| taint.starts_with("node.kubernetes.io/"))
}

/// Whether some node would take the pod but for the taint that a cloud controller removes.
pub(super) fn awaits_cloud(pod: &Value, nodes: &Nodes) -> bool {
    nodes
        .reachable()
        .any(|node| selects(pod, node) && untolerated(pod, node).eq([UNINITIALIZED]))
}

/// Whether the pod may not share a place with its `running` siblings, and they hold every place that it could have.
pub(super) fn is_crowded_out(pod: &Value, running: &[&Pod], nodes: &Nodes) -> bool {
    let terms =
        pod.items("/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution");
    let mut ports = pod
        .items("/containers")
        .iter()
        .flat_map(|container| container.items("/ports"));
    let has_host_port = ports.any(|port| port.count("/hostPort") > 0);
    let domains: Vec<&str> = terms
        .iter()
        .map(|term| term.text("/topologyKey"))
        .chain(has_host_port.then_some(HOSTNAME))
        .collect();
    let taken: Vec<&Node> = running
        .iter()
        .filter_map(|sibling| nodes.get(sibling.node.as_deref()?))
        .collect();
    let shares = |node: &Node, other: &Node, domain: &str| match domain {
        HOSTNAME => node.name == other.name,
        _ => node.label(domain).is_some() && node.label(domain) == other.label(domain),
    };
    let is_closed = |node: &Node| {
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
pub(super) fn untolerated<'a>(pod: &'a Value, node: &'a Node) -> impl Iterator<Item = &'a str> {
    let tolerates = |toleration: &Value, taint: &Value| {
        let agrees = |field: &str| ["", taint.text(field)].contains(&toleration.text(field));
        agrees("/key")
            && agrees("/effect")
            && (toleration["operator"] == "Exists"
                || toleration.text("/value") == taint.text("/value"))
    };
    (node.taints().iter())
        .filter(|taint| taint["effect"] != "PreferNoSchedule")
        .filter(move |taint| {
            !pod.items("/tolerations")
                .iter()
                .any(|toleration| tolerates(toleration, taint))
        })
        .map(|taint| taint.text("/key"))
}

/// Whether the pod's node selector and required affinity allow the node. What cannot be judged allows it.
fn selects(pod: &Value, node: &Node) -> bool {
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
    let terms = pod.items(
        "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms",
    );
    let mut selector = pod.at("/nodeSelector").as_object().into_iter().flatten();
    selector.all(|(key, value)| node.label(key) == value.as_str())
        && (terms.is_empty()
            || terms
                .iter()
                .any(|term| term.items("/matchExpressions").iter().all(holds)))
}
