//! Holding a cluster back from an edit of its class.
//!
//! Cluster API's pause annotation stops the topology controller, and leaves the control plane and
//! the pools running on the cluster's own copies of the templates. Any value pauses. Ours names the
//! class, so that a hold can be told from someone else's pause, and found without any state.

use manifest::{Id, Json, Object};

use super::{
    cluster::{self, PAUSED},
    condition,
};

/// A stored format.
const PREFIX: &str = "held by terraform-provider-kaas for ClusterClass ";

/// The value of the annotation by which `class` holds a cluster.
pub fn value(class: &Id) -> String {
    format!("{PREFIX}{class}")
}

/// The class that holds this cluster.
pub fn holder(cluster: &Object) -> Option<Id> {
    cluster
        .annotation(PAUSED)?
        .strip_prefix(PREFIX)?
        .parse()
        .ok()
}

/// Whether it would still be paused without a hold of `class`.
pub fn is_paused_besides(cluster: &Object, class: Option<&Id>) -> bool {
    let is_held = class.is_some() && holder(cluster).as_ref() == class;
    cluster.flag("/spec/paused") || (cluster::is_paused(cluster) && !is_held)
}

/// Whether the controllers have yet to notice the pause, as far as they report that.
pub fn is_unnoticed(cluster: &Object) -> bool {
    cluster::is_paused(cluster) && condition(cluster, "Paused").is_some_and(|c| c.status != "True")
}

/// The cluster as it will be once `class` has released it.
pub fn released(cluster: &Object, class: &Id) -> Object {
    let mut cluster = cluster.clone();
    if holder(&cluster).as_ref() == Some(class) {
        cluster.remove(&["metadata", "annotations", PAUSED]);
    }
    cluster
}
