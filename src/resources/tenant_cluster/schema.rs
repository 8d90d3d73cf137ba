//! The attributes of `kaas_tenant_cluster`.

use std::collections::BTreeMap;

use capi::api::readiness::Goal;
use manifest::DnsSubdomain;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    resources::fleet,
    terraform::{Dynamic, Secret},
};

#[derive(Deserialize, JsonSchema)]
pub struct Name {
    /// Name of the Cluster, in place of the one in `manifests`.
    #[schemars(extend("x-replace" = true))]
    #[expect(dead_code, reason = "the fleet reads it for both resources")]
    name: DnsSubdomain<63>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FreeForm {
    /// Values for the variables of the class, as an object. A null, at any depth, leaves the class's default.
    pub variables: Option<Dynamic>,
    /// Overrides of `variables` for single pools of `workers` and `machine_pools`, as an object by pool name.
    pub worker_variables: Option<Dynamic>,
    /// Overrides of `variables` for the control plane, as an object.
    pub control_plane_variables: Option<Dynamic>,
    /// An object that is merged into the Cluster, for fields that have no argument: `spec`, `metadata.labels` and `metadata.annotations`. Pools and variables merge by `name`. With `apiVersion`, the whole Cluster is written in that version.
    pub overlay: Option<Dynamic>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Documents {
    /// One Cluster with its control plane, pools, templates and credentials, as `clusterctl generate cluster` prints them: a list of YAML or JSON texts and of objects. All go into `namespace`. Set either this or `class`.
    pub manifests: Option<Dynamic>,
    /// Values for `${VAR}`, `${VAR:=default}` and clusterctl's functions, such as `${VAR%.*}`, in `manifests`. Unless this is null, a variable without a value is an error and `$$` gives `$`, so `$${VAR}` stands for a shell's own.
    pub substitutions: Option<BTreeMap<String, Secret>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Waiting {
    /// How far a new cluster must have come: `control_plane` until its API answers, `machines` until every Node has joined, `available` until every Node is Ready. The last needs a CNI, so no CNI can depend on it. Unless this is `none`, an update also waits for its rollout.
    #[serde(default)]
    pub wait_for: WaitFor,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitFor {
    None,
    #[default]
    ControlPlane,
    Machines,
    Available,
}

impl WaitFor {
    pub fn goal(self) -> Option<Goal> {
        match self {
            Self::None => None,
            Self::ControlPlane => Some(Goal::Answering),
            Self::Machines => Some(Goal::Joined),
            Self::Available => Some(Goal::RolledOut),
        }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    #[serde(flatten)]
    pub root: fleet::state::Status,
    /// URL of the cluster's API server. With `wait_for = "none"` it is null until a refresh finds it.
    #[schemars(extend("x-stable" = true))]
    pub endpoint: Option<String>,
    /// PEM certificate of the cluster's authority. With `wait_for = "none"` it is null until a refresh finds it.
    #[schemars(extend("x-stable" = true))]
    pub cluster_ca_certificate: Option<String>,
    /// Kubernetes version that the control plane reports. During an upgrade it is still the old one. Null until there is one.
    pub running_version: Option<String>,
}
