//! What a rollout must pass besides the readiness of its own objects. These decide, and `execute/gates` does the I/O.

pub mod canary;
pub mod network;
pub mod ready_when;

use manifest::{Object, ObjectRef, Reason};

use self::{
    canary::Canary,
    network::{Finding, NetworkCheck, Skipped},
    ready_when::ReadyWhen,
};

/// Each means what the argument of its name does.
#[derive(Clone, Default)]
pub struct Gates {
    pub ready_when: Vec<ReadyWhen>,
    pub network_check: Option<NetworkCheck>,
    pub canary: Option<Canary>,
    pub show_logs: bool,
}

impl Gates {
    /// Whether a gate picks nodes, and so needs the rollout to be awaited.
    pub fn picks_nodes(&self) -> bool {
        self.network_check.is_some() || self.canary.is_some()
    }
}

/// A step of a plan.
#[derive(Debug, PartialEq)]
pub enum Gate {
    /// Replaces the pods of these DaemonSets on the canary nodes, and sees that they work.
    Canary(Vec<Object>),
    ReadyWhen,
    Network,
}

#[derive(Debug)]
pub enum Failure {
    /// Nothing has been written.
    NodesDenied(apiserver::Error),
    /// These pods get no network although the CNI is in place.
    NoPodNetwork(Vec<Reason>),
    /// A `ready_when` names a kind that all of these API versions have.
    AmbiguousKind {
        kind: String,
        api_versions: Vec<String>,
    },
    Network(Vec<Finding>),
    /// The server refused what the network check needs.
    NetworkCheckRefused(apiserver::Error),
    /// The network check's namespace does not exist. Nothing has been written.
    NoCheckNamespace(String),
    /// This CNI agent would leave every node, and no other would run. Nothing has been written.
    NoAgentLeft(ObjectRef),
    /// Of the reachable nodes that the selector matches, none runs a DaemonSet that changes. Nothing has been written.
    NoCanary {
        matched: usize,
    },
    /// It failed while the other nodes were held back.
    Canary(Box<Failure>),
    /// What a canary failed on, where that is a write or a wait.
    Cluster(apiserver::Error),
}

impl Failure {
    pub fn is_canary(&self) -> bool {
        matches!(self, Self::Canary(_))
    }
}

#[derive(Debug)]
pub enum Notice {
    /// The pods of deleted workloads that cannot end, and so were not awaited.
    PodsLeft(Vec<String>),
    NetworkCheckSkipped(Skipped),
    /// This apply needs no canary, but the next upgrade would find none.
    NoCanaryYet,
    /// These DaemonSets change, and have either no pod on a canary or no other.
    Unstaged(Vec<ObjectRef>),
    /// The apply will refuse for this reason, unless the same run cures it.
    Foretold(Box<Failure>),
}

impl Failure {
    /// Whether it is the network that has failed, and no pod of the release.
    pub fn is_of_network(&self) -> bool {
        match self {
            Self::Canary(cause) => cause.is_of_network(),
            other => matches!(
                other,
                Self::Network(_) | Self::NetworkCheckRefused(_) | Self::NoPodNetwork(_)
            ),
        }
    }
}
