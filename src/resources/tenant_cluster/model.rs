//! The attributes of `kaas_tenant_cluster`.

use std::collections::BTreeMap;

use capi::api::{KubernetesVersion, readiness::Goal};
use manifest::{DnsLabel, DnsSubdomain, Id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    resources::{
        arguments::Placement,
        fleet::{Holding, Owner, Role},
    },
    terraform::{Attributes, Diagnostic, Dynamic, Secret},
};

#[derive(Deserialize, JsonSchema)]
pub struct Name {
    /// Name of the Cluster, in place of the one in `manifests`.
    #[schemars(extend("x-replace" = true))]
    pub name: DnsSubdomain<63>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Topology {
    /// Name of the ClusterClass to make the cluster from. Set either this or `manifests`.
    pub class: Option<DnsSubdomain>,
    /// Namespace of the class, if it is not the cluster's.
    pub class_namespace: Option<DnsLabel>,
    /// Kubernetes version, such as `v1.33.1`. Required with `class`. It can only go up, one minor version at a time.
    pub kubernetes_version: Option<KubernetesVersion>,
    /// Size of the control plane. Leave it out for a control plane that has no replicas, or to take its provider's default.
    pub control_plane_replicas: Option<u32>,
    /// Worker pools by name.
    #[serde(default)]
    pub workers: BTreeMap<String, Pool>,
    /// Address ranges for pods. They cannot change later.
    #[serde(default)]
    pub pod_cidrs: Vec<Cidr>,
    /// Address ranges for Services. They cannot change later.
    #[serde(default)]
    pub service_cidrs: Vec<Cidr>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Pool {
    /// Name of a worker class in the ClusterClass.
    pub class: String,
    /// Number of machines. Left out, a new pool gets one, and scaling from outside is kept.
    pub replicas: Option<u32>,
    /// Lower bound for the cluster autoscaler. Set it with `max_replicas`, and without `replicas`.
    pub min_replicas: Option<u32>,
    /// Upper bound for the cluster autoscaler.
    pub max_replicas: Option<u32>,
    /// Failure domain to put the machines in.
    pub failure_domain: Option<String>,
    /// Labels for the pool and its Machines.
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the pool and its Machines.
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
pub struct Cidr(String);

impl TryFrom<String> for Cidr {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse::<ipnet::IpNet>()
            .map(|_| Self(text))
            .map_err(|_| "expected a CIDR, such as 10.244.0.0/16 or fd00::/56")
    }
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Variables {
    /// Values for the variables of the class, as an object. A null, at any depth, leaves the class's default.
    pub variables: Option<Dynamic>,
    /// Overrides of `variables` for single pools, as an object by pool name.
    pub worker_variables: Option<Dynamic>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Documents {
    /// One Cluster with its control plane, pools, templates and credentials, as `clusterctl generate cluster` prints them: a list of YAML or JSON texts and of objects. All go into `namespace`. Set either this or `class`.
    pub manifests: Option<Dynamic>,
    /// Values for `${VAR}` and `${VAR:=default}` in `manifests`. Unless this is null, a variable without a value is an error, and `$${VAR}` stands for a shell's own.
    pub substitutions: Option<BTreeMap<String, Secret>>,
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

#[derive(Default, Deserialize, JsonSchema)]
pub struct Protection {
    /// Make every plan fail that would destroy or replace the cluster, from the end of its create on. To lift it, apply `false` first.
    #[serde(default)]
    pub deletion_protection: bool,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// `namespace/name`, as `tenant` takes it in `kaas_cni_release` and `kaas_kubeconfig`.
    #[schemars(extend("x-stable" = true))]
    pub id: Id,
    /// UID of the Cluster.
    #[schemars(extend("x-stable" = true))]
    pub uid: Option<String>,
    /// URL of the cluster's API server. With `wait_for = "none"` it is null until a refresh finds it.
    #[schemars(extend("x-stable" = true))]
    pub endpoint: Option<String>,
    /// PEM certificate of the cluster's authority. With `wait_for = "none"` it is null until a refresh finds it.
    #[schemars(extend("x-stable" = true))]
    pub cluster_ca_certificate: Option<String>,
    /// The live name of each template in `manifests` by its written name, or by `Kind/name` where two kinds share that.
    pub templates: BTreeMap<String, String>,
    /// What the last refresh found to differ from what was written, as `object: field path`. The next apply mends it.
    pub drift: Vec<String>,
    /// Ties the Cluster to this state. A state with an older token neither writes nor deletes.
    #[schemars(extend("x-stable" = true))]
    pub owner_token: String,
    /// Whether the create failed part-way. The next apply resumes it.
    pub unfinished: bool,
}

impl Status {
    pub(super) fn owner(&self) -> Owner {
        Owner {
            role: Role::Tenant,
            id: self.id.clone(),
        }
    }

    pub(super) fn holding(&self) -> Holding<'_> {
        Holding {
            token: &self.owner_token,
            uid: self.uid.as_deref().unwrap_or_default(),
        }
    }
}

/// `None` while the name or the namespace is unknown.
pub fn owner(arguments: &Attributes) -> Result<Option<Owner>, Diagnostic> {
    let parts = arguments
        .known::<Placement>()?
        .zip(arguments.known::<Name>()?);
    Ok(parts.map(|(placement, Name { name })| Owner {
        role: Role::Tenant,
        id: Id::new(&placement.namespace, &name),
    }))
}
