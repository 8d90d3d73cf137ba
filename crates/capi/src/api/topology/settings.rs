//! Where each argument stands in a Cluster, in both API versions. One table serves both directions.

use manifest::{Json, Object};
use serde::Deserialize;
use serde_json::{Value, json};

use self::Form::{Amount, Conditions, Duration, Plain, Taints};
use super::scalars::Seconds;
use crate::api::{ApiVersion, merge::is_empty};

/// JSON pointers to the argument, to its field in v1beta2 and to its field in v1beta1.
pub struct Setting(&'static str, &'static str, &'static str, Form);

#[derive(Clone, Copy)]
enum Form {
    Plain,
    /// Seconds in v1beta2, and text such as `5m` in v1beta1.
    Duration,
    /// A number, or text such as `25%`.
    Amount,
    Conditions,
    Taints,
}

const fn same(argument: &'static str, field: &'static str) -> Setting {
    Setting(argument, field, field, Plain)
}

/// Of a Cluster's `spec`.
#[rustfmt::skip]
pub const CLUSTER: &[Setting] = &[
    Setting("/class", "/topology/classRef/name", "/topology/class", Plain),
    Setting("/class_namespace", "/topology/classRef/namespace", "/topology/classNamespace", Plain),
    same("/kubernetes_version", "/topology/version"),
    same("/control_plane_replicas", "/topology/controlPlane/replicas"),
    same("/pod_cidrs", "/clusterNetwork/pods/cidrBlocks"),
    same("/service_cidrs", "/clusterNetwork/services/cidrBlocks"),
    same("/service_domain", "/clusterNetwork/serviceDomain"),
    same("/api_server_port", "/clusterNetwork/apiServerPort"),
    same("/paused", "/paused"),
];

/// Of a pool, besides [`GROUP`].
#[rustfmt::skip]
pub const POOL: &[Setting] = &[
    same("/class", "/class"),
    same("/replicas", "/replicas"),
    same("/failure_domain", "/failureDomain"),
    same("/failure_domains", "/failureDomains"),
    same("/min_ready_seconds", "/minReadySeconds"),
    Setting("/rollout/strategy", "/rollout/strategy/type", "/strategy/type", Plain),
    Setting("/rollout/max_surge", "/rollout/strategy/rollingUpdate/maxSurge", "/strategy/rollingUpdate/maxSurge", Amount),
    Setting("/rollout/max_unavailable", "/rollout/strategy/rollingUpdate/maxUnavailable", "/strategy/rollingUpdate/maxUnavailable", Amount),
    Setting("/deletion/order", "/deletion/order", "/strategy/rollingUpdate/deletePolicy", Plain),
];

/// Of the control plane and of a pool.
#[rustfmt::skip]
pub const GROUP: &[Setting] = &[
    same("/labels", "/metadata/labels"),
    same("/annotations", "/metadata/annotations"),
    same("/replace_machines_after", "/rollout/after"),
    Setting("/taints", "/taints", "/taints", Taints),
    Setting("/deletion/node_drain_timeout", "/deletion/nodeDrainTimeoutSeconds", "/nodeDrainTimeout", Duration),
    Setting("/deletion/node_volume_detach_timeout", "/deletion/nodeVolumeDetachTimeoutSeconds", "/nodeVolumeDetachTimeout", Duration),
    Setting("/deletion/node_deletion_timeout", "/deletion/nodeDeletionTimeoutSeconds", "/nodeDeletionTimeout", Duration),
    Setting("/health_check/enabled", "/healthCheck/enabled", "/machineHealthCheck/enable", Plain),
    Setting("/health_check/node_startup_timeout", "/healthCheck/checks/nodeStartupTimeoutSeconds", "/machineHealthCheck/nodeStartupTimeout", Duration),
    Setting("/health_check/unhealthy_node_conditions", "/healthCheck/checks/unhealthyNodeConditions", "/machineHealthCheck/unhealthyConditions", Conditions),
    Setting("/health_check/unhealthy_machine_conditions", "/healthCheck/checks/unhealthyMachineConditions", "/machineHealthCheck/unhealthyMachineConditions", Conditions),
    Setting("/health_check/max_unhealthy", "/healthCheck/remediation/triggerIf/unhealthyLessThanOrEqualTo", "/machineHealthCheck/maxUnhealthy", Amount),
    Setting("/health_check/unhealthy_range", "/healthCheck/remediation/triggerIf/unhealthyInRange", "/machineHealthCheck/unhealthyRange", Plain),
];

const CONDITION: &[Setting] = &[
    same("/type", "/type"),
    same("/status", "/status"),
    Setting("/timeout", "/timeoutSeconds", "/timeout", Duration),
];

/// The fields that these arguments give.
pub fn write(tables: &[&[Setting]], arguments: &Value, version: ApiVersion) -> Value {
    let mut fields = json!({});
    for setting @ Setting(argument, .., form) in tables.iter().copied().flatten() {
        let value = form.write(arguments.at(argument), version);
        put(&mut fields, setting.field(version), value);
    }
    fields
}

/// The arguments that give these fields, as far as any can.
pub fn read(tables: &[&[Setting]], fields: &Value, version: ApiVersion) -> Value {
    let mut arguments = json!({});
    for setting @ Setting(argument, .., form) in tables.iter().copied().flatten() {
        let value = form.read(fields.at(setting.field(version)), version);
        put(&mut arguments, argument, value);
    }
    arguments
}

/// Sets the value at a JSON pointer, unless it is empty.
pub fn put(target: &mut Value, pointer: &str, value: Value) {
    if !is_empty(&value) {
        let mut object = Object::from(target.take());
        object.set(&pointer.split('/').skip(1).collect::<Vec<_>>(), value);
        *target = object.into_json();
    }
}

impl Setting {
    fn field(&self, version: ApiVersion) -> &'static str {
        match version {
            ApiVersion::V1Beta2 => self.1,
            ApiVersion::V1Beta1 => self.2,
        }
    }
}

impl Form {
    fn write(self, argument: &Value, version: ApiVersion) -> Value {
        let items = argument.items("").iter();
        match self {
            Duration if version == ApiVersion::V1Beta2 => {
                json!(Seconds::deserialize(argument).ok().map(|time| time.0))
            }
            Plain | Duration => argument.clone(),
            Amount => (argument.text("").parse::<i32>()).map_or(argument.clone(), Value::from),
            Conditions => items.map(|one| write(&[CONDITION], one, version)).collect(),
            Taints => items
                .map(|one| {
                    let mut taint = json!({"propagation": "Always"});
                    for key in ["/key", "/value", "/effect", "/propagation"] {
                        put(&mut taint, key, one.at(key).clone());
                    }
                    taint
                })
                .collect(),
        }
    }

    fn read(self, field: &Value, version: ApiVersion) -> Value {
        match (self, field.as_u64()) {
            (Duration, Some(seconds)) => json!(seconds.try_into().ok().map(Seconds)),
            (Duration, None) => json!(Seconds::deserialize(field).ok()),
            (Amount, Some(number)) => number.to_string().into(),
            (Conditions, _) => {
                let items = field.items("").iter();
                let all: Vec<_> = items.map(|one| read(&[CONDITION], one, version)).collect();
                let is_whole = all.iter().all(|one| one["timeout"].is_string());
                json!(is_whole.then_some(all))
            }
            (Plain | Amount | Taints, _) => field.clone(),
        }
    }
}
