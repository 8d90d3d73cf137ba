//! The arguments. Each is a part of its own, so that one which is unknown does not hide the others.

use std::collections::BTreeMap;

use manifest::DnsLabel;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::resources::arguments::Span;

#[derive(Deserialize, JsonSchema)]
pub struct Logs {
    /// When a pod or a hook fails, quote the last lines of its container's log. Known secrets are
    /// masked, but a log can hold others.
    pub show_logs: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Conditions {
    /// After the rollout, wait until each of these objects exists and has its condition or field.
    /// An object need not be the release's own, and its kind need not be served yet.
    pub ready_when: Option<Vec<Condition>>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(clippy::struct_field_names, reason = "they are the attributes' names")]
pub struct Condition {
    /// Needed only where several API groups have the kind.
    pub api_version: Option<String>,
    /// Such as `Certificate`.
    pub kind: String,
    /// Unless set, that of the release's object of this kind and name, or else the release's.
    pub namespace: Option<DnsLabel>,
    /// The object's name.
    pub name: String,
    /// The type of a condition in `status.conditions`. It must be `True` for the object's current generation.
    pub condition: Option<String>,
    /// A path such as `status.loadBalancer.ingress[0].ip`. The field must not be absent, empty, zero or false.
    pub field: Option<String>,
    /// What the field must equal, or the status that the condition must have.
    pub value: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Network {
    /// After the rollout, prove that a new pod starts and reaches a pod on another node, a Service
    /// and DNS. `{}` needs no new image. It implies `wait`.
    pub network_check: Option<NetworkCheck>,
}

#[derive(Deserialize, JsonSchema)]
pub struct NetworkCheck {
    /// A busybox image, which also finds a wrong MTU. Unless set, the check uses the image of the cluster's `CoreDNS`.
    pub image: Option<String>,
    /// Where the check's pods run: the release's namespace unless set.
    pub namespace: Option<DnsLabel>,
    /// How many nodes to check, from 1 to 20: 3 unless set.
    pub nodes: Option<usize>,
    /// How long the check may take before it fails: 2 minutes unless set. The apply's own timeout holds too.
    pub timeout: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Staging {
    /// Upgrade the release's DaemonSets on a few nodes first. If that fails, the upgrade is rolled
    /// back, and the other nodes keep their pods. It implies `wait`.
    pub canary: Option<Canary>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Canary {
    /// The labels of the nodes that go first.
    pub node_selector: BTreeMap<String, String>,
    /// How long their new pods must stay up before the other nodes follow, such as `"2m"`. It counts toward the apply's timeout.
    pub soak: Option<Span>,
}
