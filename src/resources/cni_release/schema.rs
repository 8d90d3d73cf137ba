//! The attributes of `kaas_cni_release`, besides the chart and values arguments.

use std::time::Duration;

use manifest::{DnsLabel, FieldPattern, Id, NameError, PatternError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::review::Entry;
use crate::{
    resources::{
        arguments::{Operation, Timing},
        charts::SetEntry,
        connection::Connection,
    },
    terraform::{Attributes, Diagnostic, Dynamic},
};

#[derive(Deserialize, JsonSchema)]
pub struct Placement {
    /// Namespace to put it in. An empty one means `default`.
    #[serde(default)]
    #[schemars(extend("x-replace" = true))]
    pub namespace: Namespace,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
pub struct Namespace(pub DnsLabel);

impl Default for Namespace {
    fn default() -> Self {
        Self(DnsLabel::default_namespace())
    }
}

impl TryFrom<String> for Namespace {
    type Error = NameError;

    fn try_from(text: String) -> Result<Self, NameError> {
        if text.is_empty() {
            Ok(Self::default())
        } else {
            text.parse().map(Self)
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct TargetArguments {
    /// Install in this tenant cluster: the `id` of a `kaas_tenant_cluster`. Its kubeconfig is read
    /// through the provider's cluster each time, and never stored.
    pub tenant: Option<Id>,
    /// Reach the `tenant` at this URL, in place of the one in its kubeconfig. Its certificate is still
    /// checked against the kubeconfig's own host name.
    pub tenant_host: Option<String>,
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
    /// Seconds that a create, an update or a destroy may take, unless `timeouts` says otherwise. 0 stands for the default.
    #[serde(default = "five_minutes")]
    pub timeout: u32,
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

/// Changing one of these calls for a look at the release, although chart and values are as before.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Revising {
    /// Upgrade the CRDs of the chart's `crds/` folder before anything else. Without this, one that
    /// differs from the cluster's is only a warning.
    #[serde(default)]
    pub upgrade_crds: bool,
    /// The text that `helm history` shows for the deployed revision.
    pub description: Option<String>,
    /// Keep the deployed revision's values, and let those that are set here override them. Unlike in
    /// `helm_release`, a new version of the chart still brings its own defaults.
    pub reuse_values: Option<bool>,
    /// Use only the values that are set here, even with `reuse_values`. That is the default.
    pub reset_values: Option<bool>,
}

/// The rest of `helm_release`'s switches. They are null unless set, which keeps them out of plans.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Switches {
    /// Delete an object and make it anew when an immutable field changes. The plan lists it among the
    /// deletes. A claim, a volume, a CRD or a Namespace is never replaced.
    pub force_update: Option<bool>,
    /// When an upgrade fails, delete the objects that it was the first to make.
    pub cleanup_on_fail: Option<bool>,
    /// Take over a release of this name if there is one, as `helm upgrade --install` does.
    pub upgrade_install: Option<bool>,
    /// Take over a release of this name whose newest revision has failed, whatever its chart.
    pub replace: Option<bool>,
    /// Restart the pods of every workload at each upgrade, by the workload's own update strategy.
    pub recreate_pods: Option<bool>,
    /// Whether the notes of a new revision include those of subcharts. They do unless this is false.
    pub render_subchart_notes: Option<bool>,
    /// Changes nothing, because every plan already renders the chart, checks the values against its
    /// schema and asks the server about each object.
    #[expect(dead_code, reason = "what it asks for is always done")]
    pub lint: Option<bool>,
    /// Changes nothing, as in `helm_release`. To leave out CRDs, use `skip_crds`.
    #[expect(dead_code, reason = "helm_release does not read it either")]
    pub disable_crd_hooks: Option<bool>,
    /// Changes nothing, because only the server validates objects here. An unknown field in a chart is a warning.
    #[expect(dead_code, reason = "there is no such validation to turn off")]
    pub disable_openapi_validation: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct DriftArguments {
    /// With `repair`, the next apply undoes what others change. With `report`, refresh lists it in
    /// `drift` and no apply mends it. A release that is absent is installed either way.
    #[serde(default)]
    pub on_drift: OnDrift,
    /// Fields that are written when their object is made, and from then on left to others.
    #[serde(default)]
    pub ignore_fields: Vec<IgnoreFields>,
    /// Do not set this. Refresh sets it when there is drift or a local chart has changed, so that `ignore_changes = all` can hold the update back.
    pub drifted: Option<bool>,
}

impl DriftArguments {
    pub fn is_left_alone(&self) -> bool {
        self.on_drift == OnDrift::Report || self.drifted.is_some()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnDrift {
    #[default]
    Repair,
    Report,
}

#[derive(Deserialize, JsonSchema)]
pub struct IgnoreFields {
    /// The kind, such as `Deployment`.
    pub kind: String,
    /// The object's name. Without it, every object of the kind.
    pub name: Option<String>,
    /// Paths as `drift` prints them, in which `[*]` is any item and `*` any key.
    pub paths: Vec<Pattern>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", description = "")]
pub struct Pattern(pub FieldPattern);

impl TryFrom<String> for Pattern {
    type Error = PatternError;

    fn try_from(text: String) -> Result<Self, PatternError> {
        text.parse().map(Self)
    }
}

fn yes() -> bool {
    true
}

/// How long an operation may take. Settings that are still unknown count as unset.
pub fn allowed(arguments: &Attributes, operation: Operation) -> Result<Duration, Diagnostic> {
    let given = (arguments.known::<Behaviour>()?).map(|behaviour| behaviour.timeout);
    let timeout = given
        .filter(|seconds| *seconds > 0)
        .unwrap_or_else(five_minutes);
    let timing: Timing = arguments.known()?.unwrap_or_default();
    Ok(timing.allowed(operation, Duration::from_secs(timeout.into())))
}

fn five_minutes() -> u32 {
    300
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
    /// The objects that the last refresh found missing, another's, or marked `keep` by hand. An apply refuses to delete one that has been restored since.
    pub set_aside: Option<Vec<String>>,
    /// The UID of the cluster's `kube-system` namespace, which tells it from any other.
    pub cluster_uid: Option<String>,
    /// The URL at which that cluster was last seen. Another cluster at this URL is taken to have been rebuilt.
    pub cluster_address: Option<String>,
    /// With `tenant`, the UID of the management cluster's `kube-system` namespace. Only that cluster can say that the tenant is gone. Null if the identity may not read it.
    pub management_uid: Option<String>,
    /// Marks this state as the release's manager. A state with an older token never writes or deletes.
    pub owner_token: Option<String>,
    /// Whether the create failed part of the way. The next apply resumes it and deletes nothing.
    #[serde(default)]
    pub unfinished: bool,
    /// With `review`, what the plan does to each object. It is null without `review`, and stays as it is until the next update.
    pub changes: Option<Vec<Entry>>,
    /// What a destroy or a replacement does to each object, as of the last refresh. A plan with `-replace` prints it.
    #[schemars(extend("x-stable" = true))]
    pub on_destroy: Option<Vec<String>>,
    /// The newest revision, as `helm_release` describes it.
    pub metadata: Option<Metadata>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Metadata {
    /// The release's name.
    pub name: String,
    /// The release's namespace.
    pub namespace: String,
    /// The revision's number.
    pub revision: u32,
    /// The chart's name.
    pub chart: String,
    /// The chart's version.
    pub version: String,
    /// The version of the application in the chart.
    pub app_version: String,
    /// When the release was installed, in Unix seconds.
    pub first_deployed: i64,
    /// When this revision was begun, in Unix seconds.
    pub last_deployed: i64,
    /// With `review.show_values`, the values that were applied as JSON, less those of `set_sensitive` and `set_wo`. Otherwise empty.
    pub values: String,
    /// With `review.show_values`, the chart's notes with secrets hidden. Otherwise empty.
    pub notes: String,
}

/// The chart that a plan has promised.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Pin {
    pub chart_version: Option<String>,
    pub chart_digest: Option<String>,
}

/// What a plan has promised that the apply will do.
#[derive(Deserialize, JsonSchema)]
pub struct Promise {
    pub changes: Option<Vec<Entry>>,
}

/// The value that an update keeps. It is unknown in a create.
#[derive(Deserialize, JsonSchema)]
pub struct Outlook {
    pub on_destroy: Option<Vec<String>>,
}
