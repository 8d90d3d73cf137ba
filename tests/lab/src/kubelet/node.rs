//! What a node looks like, and the taints that follow from its health.
//!
//! The lab sets those taints in place of the node lifecycle controller, so nodes need no
//! heartbeats and a test never waits out a grace period.

use serde_json::{Value, json};

use crate::api::{self, items, text};

pub(super) const NO_NETWORK: &str = "container runtime network not ready: NetworkReady=false \
    reason:NetworkPluginNotReady message:Network plugin returns error: cni plugin not initialized";
const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// A node to add to a cluster. It joins not Ready, and turns Ready once a CNI agent has started on it:
/// a host-network pod that mounts the host's `/etc/cni/net.d`.
#[derive(Clone)]
pub struct Node {
    name: String,
    health: Health,
    labels: Value,
    taints: Vec<Value>,
    version: String,
}

impl Node {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            health: Health::NoNetwork,
            labels: json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}),
            taints: Vec::new(),
            version: "v1.34.3".to_owned(),
        }
    }

    /// Ready from the start, as if a CNI were installed.
    #[must_use]
    pub fn networked(mut self) -> Self {
        self.health = Health::Ready;
        self
    }

    /// With kubeadm's label and taint.
    #[must_use]
    pub fn control_plane(self) -> Self {
        let role = "node-role.kubernetes.io/control-plane";
        self.label(role, "").taint(role, "")
    }

    /// Waiting for an external cloud controller.
    #[must_use]
    pub fn uninitialized(self) -> Self {
        self.taint("node.cloudprovider.kubernetes.io/uninitialized", "true")
    }

    #[must_use]
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels[key] = value.into();
        self
    }

    /// With a `NoSchedule` taint.
    #[must_use]
    pub fn taint(mut self, key: &str, value: &str) -> Self {
        self.taints
            .push(json!({"key": key, "value": value, "effect": "NoSchedule"}));
        self
    }

    #[must_use]
    pub fn version(mut self, version: &str) -> Self {
        version.clone_into(&mut self.version);
        self
    }

    pub(crate) fn object(&self) -> Value {
        let room =
            json!({"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "250"});
        let address = format!("198.18.{}.{}", fastrand::u8(..), fastrand::u8(1..255));
        json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": self.name, "labels": self.labels},
            "spec": {"taints": self.taints},
            "status": {
                "capacity": room, "allocatable": room,
                "addresses": [
                    {"type": "InternalIP", "address": address},
                    {"type": "Hostname", "address": self.name},
                ],
                "nodeInfo": {"kubeletVersion": self.version, "operatingSystem": "linux"},
                "conditions": self.health.status()["conditions"],
            },
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    NoNetwork,
    Ready,
    Unreachable,
}

impl Health {
    pub fn of(node: &Value) -> Self {
        match api::condition(node, "Ready") {
            "True" => Self::Ready,
            "False" => Self::NoNetwork,
            _ => Self::Unreachable,
        }
    }

    pub fn status(self) -> Value {
        let (status, reason, message) = match self {
            Self::NoNetwork => ("False", "KubeletNotReady", NO_NETWORK),
            Self::Ready => ("True", "KubeletReady", "kubelet is posting ready status"),
            Self::Unreachable => (
                "Unknown",
                "NodeStatusUnknown",
                "Kubelet stopped posting node status.",
            ),
        };
        let now = api::now();
        json!({"conditions": [{
            "type": "Ready", "status": status, "reason": reason, "message": message,
            "lastHeartbeatTime": now, "lastTransitionTime": now,
        }]})
    }

    /// The node's own taints, followed by those for this health.
    pub fn taints(self, node: &Value) -> Vec<Value> {
        let ours: &[_] = match self {
            Self::NoNetwork => &[(NOT_READY, "NoSchedule")],
            Self::Ready => &[],
            Self::Unreachable => &[(UNREACHABLE, "NoSchedule"), (UNREACHABLE, "NoExecute")],
        };
        items(&node["spec"]["taints"])
            .iter()
            .filter(|taint| ![NOT_READY, UNREACHABLE].contains(&text(&taint["key"])))
            .cloned()
            .chain(
                ours.iter()
                    .map(|(key, effect)| json!({"key": key, "effect": effect})),
            )
            .collect()
    }

    pub fn has_tainted(self, node: &Value) -> bool {
        items(&node["spec"]["taints"]) == self.taints(node)
    }
}
