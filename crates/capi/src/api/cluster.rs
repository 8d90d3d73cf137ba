//! Reading a Cluster in either API version.

use manifest::{Id, Json, Object, ObjectKey};
use serde_json::Value;

use super::{ApiVersion, GROUP, refs};

pub const AUTOSCALER_MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub const AUTOSCALER_MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";
pub(super) const DEFER_UPGRADE: &str = "topology.cluster.x-k8s.io/defer-upgrade";
pub(super) const CONCURRENCY: &str = "topology.cluster.x-k8s.io/upgrade-concurrency";
const HOLD_SEQUENCE: &str = "topology.cluster.x-k8s.io/hold-upgrade-sequence";
/// With this annotation Cluster API takes any change of version, even to a lower one.
pub const ANY_VERSION: &str = "unsafe.topology.cluster.x-k8s.io/disable-update-version-check";

/// The two ways to run workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolKind {
    Deployment,
    Pool,
}

impl PoolKind {
    pub const ALL: [Self; 2] = [Self::Deployment, Self::Pool];

    pub fn kind(self) -> &'static str {
        match self {
            Self::Deployment => "MachineDeployment",
            Self::Pool => "MachinePool",
        }
    }

    /// Its list under `workers`, in a topology and in a class.
    pub fn field(self) -> &'static str {
        match self {
            Self::Deployment => "machineDeployments",
            Self::Pool => "machinePools",
        }
    }

    /// The label that holds a pool's name in the topology.
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Deployment => "topology.cluster.x-k8s.io/deployment-name",
            Self::Pool => "topology.cluster.x-k8s.io/pool-name",
        }
    }
}

pub fn id(cluster: &Object) -> Option<Id> {
    let id = format!("{}/{}", cluster.namespace(), cluster.name());
    id.parse().ok()
}

/// The class that the cluster is made from, if it has a topology.
pub fn class_of(cluster: &Object) -> Option<ObjectKey> {
    let (name, namespace) = match ApiVersion::of(cluster) {
        ApiVersion::V1Beta1 => ("/spec/topology/class", "/spec/topology/classNamespace"),
        ApiVersion::V1Beta2 => (
            "/spec/topology/classRef/name",
            "/spec/topology/classRef/namespace",
        ),
    };
    let namespace = Some(cluster.text(namespace))
        .filter(|own| !own.is_empty())
        .unwrap_or(cluster.namespace());
    Some(ObjectKey {
        group: GROUP.to_owned(),
        kind: "ClusterClass".to_owned(),
        namespace: namespace.to_owned(),
        name: cluster.at(name).as_str()?.to_owned(),
    })
}

/// The worker pools of its topology.
pub fn pools(cluster: &Object) -> impl Iterator<Item = (PoolKind, &Value)> {
    let workers = cluster.at("/spec/topology/workers");
    PoolKind::ALL.into_iter().flat_map(|kind| {
        workers[kind.field()]
            .items("")
            .iter()
            .map(move |pool| (kind, pool))
    })
}

/// Whether the topology keeps this pool from upgrading. A hold also stops every pool after it.
pub(super) fn is_deferred(cluster: &Object, kind: PoolKind, name: &str) -> bool {
    let has = |pool: &Value, key: &str| pool["metadata"]["annotations"][key].is_string();
    let pools = cluster.at("/spec/topology/workers")[kind.field()].items("");
    let position = pools.iter().position(|pool| pool["name"] == name);
    position.is_some_and(|at| {
        has(&pools[at], DEFER_UPGRADE) || pools[..=at].iter().any(|pool| has(pool, HOLD_SEQUENCE))
    })
}

/// Of a group's spec, or of its entry in a class or a topology: in v1beta2, in v1beta1 and for Talos.
pub(super) fn is_on_delete(settings: &Value) -> bool {
    let places = ["/rollout/strategy", "/strategy", "/rolloutStrategy"];
    places
        .iter()
        .any(|at| settings.at(at)["type"] == "OnDelete")
}

/// The time after which a control plane or a MachineDeployment replaces its older machines, or `""`.
pub(super) fn replace_after(group: &Object) -> &str {
    replace_after_in(group.at("/spec"))
}

pub(super) fn replace_after_in(spec: &Value) -> &str {
    (spec["rolloutAfter"].as_str()).unwrap_or(spec.text("/rollout/after"))
}

pub fn variables(cluster: &Object) -> &[Value] {
    cluster.items("/spec/topology/variables")
}

/// The variables that its control plane and pools override.
pub(super) fn overrides(cluster: &Object) -> impl Iterator<Item = &Value> {
    let holders = pools(cluster)
        .map(|(_, pool)| pool)
        .chain([cluster.at("/spec/topology/controlPlane")]);
    holders.flat_map(|holder| holder.items("/variables/overrides"))
}

pub fn control_plane(cluster: &Object) -> Option<refs::Ref> {
    refs::at(cluster, "/spec/controlPlaneRef")
}

pub fn infrastructure(cluster: &Object) -> Option<refs::Ref> {
    refs::at(cluster, "/spec/infrastructureRef")
}

pub fn is_paused(cluster: &Object) -> bool {
    cluster.flag("/spec/paused") || cluster.annotation(PAUSED).is_some()
}

pub fn is_initialized(cluster: &Object) -> bool {
    match ApiVersion::of(cluster) {
        // Not `status.controlPlaneReady`, which before v1.11 needs a Ready Node and so a CNI.
        ApiVersion::V1Beta1 => cluster.holds("ControlPlaneInitialized"),
        ApiVersion::V1Beta2 => cluster.flag("/status/initialization/controlPlaneInitialized"),
    }
}

/// The URL of its API server.
pub fn endpoint(cluster: &Object) -> Option<String> {
    let port = cluster
        .integer("/spec/controlPlaneEndpoint/port")
        .filter(|port| *port > 0)?;
    match cluster.text("/spec/controlPlaneEndpoint/host") {
        "" => None,
        host if host.contains(':') && !host.starts_with('[') => {
            Some(format!("https://[{host}]:{port}"))
        }
        host => Some(format!("https://{host}:{port}")),
    }
}

pub fn has_autoscaler_bounds(metadata: &Value) -> bool {
    [AUTOSCALER_MIN, AUTOSCALER_MAX]
        .iter()
        .any(|bound| !metadata["annotations"][bound].is_null())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::object;

    #[test]
    fn the_endpoint_is_a_url_once_it_is_set() {
        let of = |endpoint: &str| {
            super::endpoint(&object(&format!(
                "spec: {{controlPlaneEndpoint: {endpoint}}}"
            )))
        };
        assert_eq!(
            of("{host: '2001:db8::1', port: 6443}").unwrap(),
            "https://[2001:db8::1]:6443"
        );
        assert_eq!(of("{host: '', port: 0}"), None);
    }

    #[test]
    fn a_class_is_in_the_clusters_namespace_unless_another_is_named() {
        let old = object(
            "{apiVersion: cluster.x-k8s.io/v1beta1, metadata: {namespace: a}, spec: {topology: {class: c}}}",
        );
        let new = object(
            "{metadata: {namespace: a}, spec: {topology: {classRef: {name: c, namespace: b}}}}",
        );
        assert_eq!(
            [old, new].map(|cluster| class_of(&cluster).unwrap().namespace),
            ["a", "b"]
        );
    }
}
