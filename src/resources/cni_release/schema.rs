//! The attributes of `kaas_cni_release`, besides the chart and values arguments.

use std::num::NonZeroU32;

use manifest::Id;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    resources::{charts::SetEntry, connection::Connection},
    terraform::Dynamic,
};

#[derive(Deserialize, JsonSchema)]
pub struct TargetArguments {
    /// Install in this tenant cluster: the `id` of a `kaas_tenant_cluster`. Its kubeconfig is read
    /// through the provider's cluster each time, and never stored.
    pub tenant: Option<Id>,
    /// Install in the cluster behind this connection. It ignores the `KUBE_*` variables and is stored
    /// in state and saved plans, so credentials that expire belong in `exec` or a file.
    pub kubernetes: Option<Connection>,
}

#[derive(Deserialize, JsonSchema)]
pub struct WriteOnly {
    /// As `set`, applied last, with values that reach neither plan nor state. Helm's record in the
    /// cluster holds them. They join every render, but changing them alone changes nothing.
    #[serde(default)]
    #[schemars(extend("x-write-only" = true))]
    pub set_wo: Vec<SetEntry>,
    /// Change this number to apply new `set_wo` values.
    #[expect(dead_code, reason = "it is only compared with its prior value")]
    pub set_wo_revision: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Manifests {
    /// Objects to install beside the chart, or without one: a list of YAML or JSON texts and of
    /// objects. One whose kind is not served yet is applied as soon as it is.
    pub manifests: Option<Dynamic>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "they are independent switches"
)]
pub struct Behaviour {
    /// Wait until the release is ready, and on destroy until its objects are gone.
    #[serde(default = "yes")]
    pub wait: bool,
    /// With `wait`, also wait until the release's Jobs have completed.
    #[serde(default)]
    pub wait_for_jobs: bool,
    /// With `wait`, also wait until there are Nodes and none reports its network as not ready. Turn
    /// it off for a release that has to come before the CNI.
    #[serde(default = "yes")]
    pub wait_for_nodes: bool,
    /// Seconds that a create, an update or a destroy may take, unless `timeouts` says otherwise.
    #[serde(default = "five_minutes")]
    pub timeout: NonZeroU32,
    /// Roll a failed upgrade back, which implies `wait`. A failed install is never uninstalled: the next apply resumes it.
    #[serde(default)]
    pub atomic: bool,
    /// Do not create the CRDs in the chart's `crds/` folder.
    #[serde(default)]
    pub skip_crds: bool,
    /// How many revisions to keep, or 0 for all.
    #[serde(default = "ten")]
    pub max_history: usize,
    /// On destroy, leave the release in place for Helm or Flux to take over. That needs no reachable
    /// cluster. Apply this setting before the destroy.
    #[serde(default)]
    pub keep_on_destroy: bool,
    /// Let a CRD or a Namespace of the release be deleted although objects that are not the
    /// release's go with it. Without this it is kept, with a warning.
    #[serde(default)]
    pub delete_foreign_objects: bool,
    /// Run none of the chart's hooks. As in `helm_release`, this has nothing to do with admission webhooks.
    #[serde(default)]
    pub disable_webhooks: bool,
}

fn yes() -> bool {
    true
}

pub fn five_minutes() -> NonZeroU32 {
    const { NonZeroU32::new(300).unwrap() }
}

fn ten() -> usize {
    10
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[expect(clippy::struct_field_names, reason = "they are the attributes' names")]
pub struct Status {
    /// `namespace/name`.
    #[schemars(extend("x-stable" = true))]
    pub id: String,
    /// The number of the newest Helm revision.
    pub revision: u32,
    /// Helm's status of that revision, such as `deployed` or `failed`.
    pub status: String,
    /// The version of the chart.
    pub chart_version: Option<String>,
    /// The version of the application in the chart.
    pub app_version: Option<String>,
    /// SHA-256 of the chart's archive, or of its folder's files. A saved plan installs this chart or none.
    pub chart_digest: Option<String>,
    /// What differs in the cluster from what was written, as `object: field path`. Refresh fills it and apply empties it.
    #[serde(default)]
    pub drift: Vec<String>,
    /// The UID of the cluster's `kube-system` namespace, which tells it from any other.
    pub cluster_uid: Option<String>,
    /// The URL at which that cluster was last seen. Another cluster at this URL is taken to have been rebuilt.
    pub cluster_address: Option<String>,
    /// Marks this state as the release's manager. A state with an older token never writes or deletes.
    pub owner_token: Option<String>,
    /// Whether the create failed part of the way. The next apply resumes it and deletes nothing.
    #[serde(default)]
    pub unfinished: bool,
}

/// The chart that a plan has promised.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Pin {
    pub chart_version: Option<String>,
    pub chart_digest: Option<String>,
}
