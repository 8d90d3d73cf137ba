//! The arguments that describe a Cluster from a class.

use std::collections::BTreeMap;

use manifest::{DnsLabel, DnsSubdomain, Object};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalars::{Amount, Cidr, Moment, Seconds};
use crate::api::KubernetesVersion;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Topology {
    /// Name of the ClusterClass to make the cluster from. Set either this or `manifests`.
    pub class: Option<DnsSubdomain>,
    /// Namespace of the class, if it is not the cluster's.
    pub class_namespace: Option<DnsLabel>,
    /// Kubernetes version, such as `v1.33.1`. Required with `class`. It can only go up, one minor version at a time.
    pub kubernetes_version: Option<KubernetesVersion>,
    /// Size of the control plane. Left out, a new control plane gets its provider's default, and a running one keeps its size.
    pub control_plane_replicas: Option<u32>,
    /// Settings of the control plane, over those of the class.
    pub control_plane: Option<ControlPlane>,
    /// Worker pools by name. Each is a MachineDeployment.
    #[serde(default)]
    pub workers: BTreeMap<String, Pool>,
    /// MachinePools by name, whose machines a cloud's own scaling group runs.
    #[serde(default)]
    pub machine_pools: BTreeMap<String, MachinePool>,
    /// Address ranges for pods. They cannot change later.
    #[serde(default)]
    pub pod_cidrs: Vec<Cidr>,
    /// Address ranges for Services. They cannot change later.
    #[serde(default)]
    pub service_cidrs: Vec<Cidr>,
    /// DNS domain for Services, if not `cluster.local`. It cannot change later, and stays if it is left out.
    pub service_domain: Option<DnsSubdomain>,
    /// Port that the API server binds to, if not 6443.
    pub api_server_port: Option<u16>,
    /// Stop Cluster API from acting on the cluster. Edits are stored, and take effect when the pause ends. Left out, a pause that someone else sets is kept.
    pub paused: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ControlPlane {
    /// Labels for the control plane and its Machines.
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the control plane and its Machines.
    pub annotations: Option<BTreeMap<String, String>>,
    /// Once this time has passed, replace the machines that are older. In RFC 3339.
    pub replace_machines_after: Option<Moment>,
    /// When a machine counts as unhealthy, and is replaced.
    pub health_check: Option<HealthCheck>,
    /// How a machine is taken down.
    pub deletion: Option<Deletion>,
    /// Taints that Cluster API keeps on the control plane's Nodes. They need its feature gate `MachineTaintPropagation`.
    pub taints: Option<Vec<Taint>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Pool {
    /// Name of a worker class in the ClusterClass.
    pub class: String,
    /// Number of machines. Left out, a new pool gets one, a running pool keeps its size, and scaling from outside is kept.
    pub replicas: Option<u32>,
    /// Lower bound for the cluster autoscaler. Set it with `max_replicas`, and without `replicas`.
    pub min_replicas: Option<u32>,
    /// Upper bound for the cluster autoscaler.
    pub max_replicas: Option<u32>,
    /// Labels for the pool and its Machines.
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the pool and its Machines.
    pub annotations: Option<BTreeMap<String, String>>,
    /// Pools upgrade from the lowest `order` to the highest. Those without one go last, by name.
    pub order: Option<i32>,
    /// Keep the pool on its Kubernetes version while the rest is upgraded. While it is behind, it takes no other change either.
    pub hold_upgrade: Option<bool>,
    /// Taints that Cluster API keeps on the pool's Nodes. They need its feature gate `MachineTaintPropagation`.
    pub taints: Option<Vec<Taint>>,
    /// How long a new machine must be Ready before it counts as available.
    pub min_ready_seconds: Option<u32>,
    /// Failure domain to put the machines in.
    pub failure_domain: Option<String>,
    /// Once this time has passed, replace the machines that are older. In RFC 3339.
    pub replace_machines_after: Option<Moment>,
    /// When a machine counts as unhealthy, and is replaced.
    pub health_check: Option<HealthCheck>,
    /// How machines are replaced.
    pub rollout: Option<Rollout>,
    /// How a machine is taken down.
    pub deletion: Option<PoolDeletion>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MachinePool {
    /// Name of a MachinePool class in the ClusterClass.
    pub class: String,
    /// Number of machines. Left out, a new pool gets one, a running pool keeps its size, and scaling from outside is kept.
    pub replicas: Option<u32>,
    /// Lower bound for the cluster autoscaler. Set it with `max_replicas`, and without `replicas`.
    pub min_replicas: Option<u32>,
    /// Upper bound for the cluster autoscaler.
    pub max_replicas: Option<u32>,
    /// Labels for the pool and its Machines.
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the pool and its Machines.
    pub annotations: Option<BTreeMap<String, String>>,
    /// Pools upgrade from the lowest `order` to the highest. Those without one go last, by name.
    pub order: Option<i32>,
    /// Keep the pool on its Kubernetes version while the rest is upgraded. While it is behind, it takes no other change either.
    pub hold_upgrade: Option<bool>,
    /// Taints for the pool's Nodes. Cluster API v1.13 has the field but refuses it, so the plan warns.
    pub taints: Option<Vec<Taint>>,
    /// How long a new machine must be Ready before it counts as available.
    pub min_ready_seconds: Option<u32>,
    /// Failure domains to spread the machines over.
    pub failure_domains: Option<Vec<String>>,
    /// How a machine is taken down.
    pub deletion: Option<Deletion>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HealthCheck {
    /// `false` turns the class's health check off.
    pub enabled: Option<bool>,
    /// How long a machine may be without a Node, such as `"10m"`. `"0s"` is no limit.
    pub node_startup_timeout: Option<Seconds>,
    /// Conditions of a Node that make its machine unhealthy.
    pub unhealthy_node_conditions: Option<Vec<UnhealthyCondition>>,
    /// Conditions of a Machine that make it unhealthy.
    pub unhealthy_machine_conditions: Option<Vec<UnhealthyCondition>>,
    /// Replace nothing while more machines than this are unhealthy: a number, or a percentage such as `"40%"`.
    pub max_unhealthy: Option<Amount>,
    /// Replace machines only while the number of unhealthy ones is in this range, such as `"[1-3]"`.
    pub unhealthy_range: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct UnhealthyCondition {
    /// Type of the condition, such as `Ready`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Its status.
    pub status: ConditionStatus,
    /// How long it must last, such as `"5m"`.
    pub timeout: Seconds,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Rollout {
    /// `RollingUpdate` replaces machines by itself. With `OnDelete`, a machine is replaced when you delete it.
    pub strategy: Option<Strategy>,
    /// How many machines may be added during a `RollingUpdate`: a number, or a percentage such as `"25%"`.
    pub max_surge: Option<Amount>,
    /// How many machines may be missing during a `RollingUpdate`: a number or a percentage.
    pub max_unavailable: Option<Amount>,
}

#[derive(PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    RollingUpdate,
    OnDelete,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[expect(clippy::struct_field_names, reason = "Cluster API's own names")]
pub struct Deletion {
    /// How long a Node may take to drain, such as `"10m"`. `"0s"` is no limit.
    pub node_drain_timeout: Option<Seconds>,
    /// How long its volumes may take to detach. `"0s"` is no limit.
    pub node_volume_detach_timeout: Option<Seconds>,
    /// How long Cluster API tries to delete the Node object. `"0s"` is no limit.
    pub node_deletion_timeout: Option<Seconds>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PoolDeletion {
    /// How long a Node may take to drain, such as `"10m"`. `"0s"` is no limit.
    pub node_drain_timeout: Option<Seconds>,
    /// How long its volumes may take to detach. `"0s"` is no limit.
    pub node_volume_detach_timeout: Option<Seconds>,
    /// How long Cluster API tries to delete the Node object. `"0s"` is no limit.
    pub node_deletion_timeout: Option<Seconds>,
    /// Which machines go first when the pool shrinks.
    pub order: Option<DeletionOrder>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub enum DeletionOrder {
    Random,
    Newest,
    Oldest,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    /// Key of the taint.
    pub key: String,
    /// Its value.
    pub value: Option<String>,
    /// Its effect.
    pub effect: Effect,
    /// `Always`, the default, puts it back when someone removes it. `OnInitialization` sets it once.
    pub propagation: Option<Propagation>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub enum Propagation {
    Always,
    OnInitialization,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Metadata {
    /// Labels for the Cluster.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the Cluster.
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

impl Metadata {
    pub fn stamp(&self, cluster: &mut Object) {
        for (key, value) in &self.labels {
            cluster.set_label(key, value);
        }
        for (key, value) in &self.annotations {
            cluster.set_annotation(key, value);
        }
    }
}
