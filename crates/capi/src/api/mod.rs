//! Cluster API's shapes, in v1beta1 and v1beta2, and the meaning of their conditions. Nothing here does I/O.

pub mod blanks;
pub mod bundle;
pub mod checks;
pub mod class;
pub mod cluster;
pub mod export;
mod family;
pub mod forecast;
pub mod hold;
pub mod merge;
pub mod owners;
mod patches;
pub mod readiness;
pub mod refs;
pub mod relabel;
pub mod retention;
pub mod sizes;
pub mod topology;
pub mod traps;
pub mod tree;
mod variables;
mod version;

pub use family::Family;
use manifest::{Condition, Json, Object};
pub use version::{KubernetesVersion, has_reached, same as is_same_version};

pub const GROUP: &str = "cluster.x-k8s.io";
/// The label by which Cluster API finds the parts of a cluster.
pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiVersion {
    V1Beta1,
    V1Beta2,
}

impl ApiVersion {
    pub const NEWEST_FIRST: [Self; 2] = [Self::V1Beta2, Self::V1Beta1];

    pub fn of(object: &Object) -> Self {
        if object.api_version().ends_with("/v1beta1") {
            Self::V1Beta1
        } else {
            Self::V1Beta2
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::V1Beta1 => "cluster.x-k8s.io/v1beta1",
            Self::V1Beta2 => "cluster.x-k8s.io/v1beta2",
        }
    }
}

/// A condition in the newest style that the object has it in: only that style names its generation.
fn condition<'a>(object: &'a Object, kind: &str) -> Option<Condition<'a>> {
    object
        .condition_in("/status/v1beta2/conditions", kind)
        .or_else(|| object.condition(kind))
}

/// As in `Machine demo-x2g77`. The parts of a cluster all share its namespace.
fn title(object: &Object) -> String {
    format!("{} {}", object.kind(), object.name())
}

#[cfg(test)]
fn object(yaml: &str) -> Object {
    yaml::first(yaml).unwrap().into()
}
