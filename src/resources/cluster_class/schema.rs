//! The attributes of `kaas_cluster_class`.

use std::collections::BTreeMap;

use capi::api::topology::Seconds;
use manifest::DnsSubdomain;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::terraform::{Dynamic, Secret};

#[derive(Deserialize, JsonSchema)]
pub struct Name {
    /// Name of the ClusterClass, in place of the one in `manifests`.
    #[schemars(extend("x-replace" = true))]
    #[expect(dead_code, reason = "the fleet reads it for both resources")]
    name: DnsSubdomain<63>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Documents {
    /// One ClusterClass, its templates and any other objects that it needs, as a list of YAML or JSON texts and of objects. All go into `namespace`. A sample Cluster among them is skipped with a warning.
    pub manifests: Dynamic,
    /// Values for `${VAR}`, `${VAR:=default}` and clusterctl's functions, such as `${VAR%.*}`, in `manifests`. Unless this is null, a variable without a value is an error and `$$` gives `$`, so `$${VAR}` stands for a shell's own.
    pub substitutions: Option<BTreeMap<String, Secret>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Waiting {
    /// Wait until an edit has rolled through every cluster of the class. Clusters that were paused or unavailable, or that need a new variable, are skipped with a warning.
    #[serde(default = "yes")]
    pub wait_for_rollout: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Staging {
    /// Roll an edit through the clusters in waves. All are held back first, and a wave that fails leaves the rest on the old revision. An update may then take 24 hours unless `timeouts` says otherwise.
    pub rollout: Option<Rollout>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Rollout {
    /// The waves, in order. A cluster belongs to the first that selects it. Clusters that none selects go last, together.
    pub waves: Vec<Wave>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Wave {
    /// The labels that a Cluster must have. Left out, the wave takes all the rest.
    pub selector: Option<BTreeMap<String, String>>,
    /// How many of its clusters roll at a time. Left out, all do.
    pub max_concurrent: Option<usize>,
    /// How long its clusters must stay available once they have all rolled, such as `"10m"`.
    pub soak: Option<Seconds>,
    /// How long each of its clusters is awaited before the rollout halts: one hour unless set.
    pub timeout: Option<Seconds>,
}

fn yes() -> bool {
    true
}
