//! What the cluster's nodes say about themselves.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde_json::Value;

use crate::{Json, Object, ObjectRef, Readiness, Reason, readiness::listed};

/// The taint that a cloud controller removes.
pub(super) const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

pub struct Node {
    pub name: String,
    pub is_ready: bool,
    pub is_unreachable: bool,
    /// Why it has no pod network.
    pub network_trouble: Option<String>,
    labels: Value,
    taints: Value,
}

impl Node {
    pub fn of(node: &Object) -> Self {
        Self {
            name: node.name().to_owned(),
            is_ready: node.holds("Ready"),
            is_unreachable: (node.condition("Ready"))
                .is_some_and(|ready| ready.status == "Unknown"),
            network_trouble: network_trouble(node).map(str::to_owned),
            labels: node.at("/metadata/labels").clone(),
            taints: node.at("/spec/taints").clone(),
        }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels[key].as_str()
    }

    pub fn has_labels(&self, selector: &BTreeMap<String, String>) -> bool {
        selector
            .iter()
            .all(|(key, value)| self.label(key) == Some(value))
    }

    pub(super) fn taints(&self) -> &[Value] {
        self.taints.items("")
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints().iter().any(|taint| taint["key"] == key)
    }

    pub fn lacks_network(&self) -> Option<Reason> {
        let text = format!("{self} has no network: {}", self.network_trouble.as_ref()?);
        Some(Reason::at(
            &ObjectRef::new("v1", "Node", "", &self.name),
            text,
        ))
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Node {}", self.name)
    }
}

#[derive(Default)]
pub struct Nodes {
    all: BTreeMap<String, Node>,
    unreachable: BTreeSet<String>,
    /// Those of the others that have no pod network.
    unnetworked: BTreeSet<String>,
}

impl Nodes {
    /// One of the same name must have been removed.
    pub(super) fn insert(&mut self, node: Node) {
        if node.is_unreachable {
            self.unreachable.insert(node.name.clone());
        } else if node.network_trouble.is_some() {
            self.unnetworked.insert(node.name.clone());
        }
        self.all.insert(node.name.clone(), node);
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.unreachable.remove(name);
        self.unnetworked.remove(name);
        self.all.remove(name);
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.all.get(name)
    }

    pub fn reachable(&self) -> impl Iterator<Item = &Node> {
        self.all.values().filter(|node| !node.is_unreachable)
    }

    /// The node of this name, if its kubelet has stopped reporting.
    pub fn unreachable(&self, name: &str) -> Option<&Node> {
        self.get(self.unreachable.get(name)?)
    }

    pub(super) fn any_lacks_network(&self) -> bool {
        !self.unnetworked.is_empty()
    }

    /// Whether there are nodes, and none has a pod network.
    pub fn await_a_cni(&self) -> bool {
        self.any_lacks_network()
            && self.unnetworked.len() + self.unreachable.len() == self.all.len()
    }

    pub(super) fn readiness(
        &self,
        expected: Option<usize>,
        warnings: &mut Vec<String>,
    ) -> Readiness {
        let mut reasons = listed(&self.unnetworked, |name| {
            (self.get(name).and_then(Node::lacks_network)).unwrap_or_default()
        });
        let count = self.all.len();
        match expected {
            Some(0) => {}
            Some(_) | None if count == 0 => reasons.push(
                "no Node has joined the cluster. A kubelet joins without a CNI, so look at the machines and at their kubelets' logs".into(),
            ),
            Some(expected) if count < expected => {
                let joined = format!("{count} of the tenant's {expected} machines have joined as Nodes");
                // Cluster API adds no further control plane machine until the first Node has its provider ID.
                if self.all.values().all(|node| node.has_taint(UNINITIALIZED)) {
                    warnings.push(format!("{joined}. The rest were not awaited, because they may need a cloud controller first"));
                } else {
                    reasons.push(joined.into());
                }
            }
            Some(_) | None if self.unreachable.len() == count => reasons.push("no Node is reachable".into()),
            Some(_) | None => {}
        }
        Readiness::unless(reasons)
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        listed(&self.unreachable, |name| {
            format!("Node {name} is unreachable, so its pods were not awaited")
        })
    }
}

fn network_trouble(node: &Object) -> Option<&str> {
    let Some(ready) = node.condition("Ready") else {
        return Some("its kubelet has not reported yet");
    };
    // The kubelet gives one reason, KubeletNotReady, for every cause. Only the message names the network.
    let message = ready.message.to_ascii_lowercase();
    if ready.status != "True"
        && ["network", "cni", "may not have completed yet"]
            .iter()
            .any(|sign| message.contains(sign))
    {
        return Some(ready.message);
    }
    node.condition("NetworkUnavailable")
        .filter(|unavailable| unavailable.status == "True")
        .map(|c| c.message)
}
