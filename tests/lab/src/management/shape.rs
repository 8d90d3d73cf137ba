//! Where things are in Cluster API's objects, in either API version.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::api::{self, items, text};

pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub const POOL_NAME: &str = "topology.cluster.x-k8s.io/deployment-name";

/// The version of Cluster API's own kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1beta1,
    V1beta2,
}

impl Version {
    pub const BOTH: [Self; 2] = [Self::V1beta2, Self::V1beta1];

    pub fn name(self) -> &'static str {
        match self {
            Self::V1beta1 => "v1beta1",
            Self::V1beta2 => "v1beta2",
        }
    }

    pub(super) fn api_version(self) -> String {
        format!("cluster.x-k8s.io/{}", self.name())
    }

    /// The contract that a control plane keeps.
    pub(super) fn of(control_plane: &Value) -> Self {
        match text(&control_plane["apiVersion"]).rsplit('/').next() {
            Some("v1beta2" | "v1alpha2") => Self::V1beta2,
            _ => Self::V1beta1,
        }
    }

    pub(super) fn reference(self, object: &Value) -> Value {
        let (kind, name) = (&object["kind"], api::name(object));
        match self {
            Self::V1beta1 => json!({
                "apiVersion": object["apiVersion"], "kind": kind,
                "name": name, "namespace": namespace(object),
            }),
            Self::V1beta2 => json!({"apiGroup": group(object), "kind": kind, "name": name}),
        }
    }
}

/// The API group of an object or a reference.
pub fn group(value: &Value) -> &str {
    let versioned = text(&value["apiVersion"]).split('/').next();
    value["apiGroup"].as_str().or(versioned).unwrap_or_default()
}

pub fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["labels"][key])
}

pub fn owner(object: &Value) -> Value {
    json!({
        "apiVersion": object["apiVersion"], "kind": object["kind"],
        "name": api::name(object), "uid": object["metadata"]["uid"],
    })
}

pub fn is_owned_by(object: &Value, owner: &Value) -> bool {
    let owners = items(&object["metadata"]["ownerReferences"]);
    owners
        .iter()
        .any(|reference| reference["uid"] == owner["metadata"]["uid"])
}

/// The first of the JSON pointers that leads somewhere, or null.
pub fn first<'a>(value: &'a Value, pointers: &[&str]) -> &'a Value {
    pointers
        .iter()
        .find_map(|pointer| value.pointer(pointer))
        .unwrap_or(&Value::Null)
}

/// The id of a cluster's class, if it has one.
pub fn class_id(cluster: &Value) -> Option<String> {
    let topology = &cluster["spec"]["topology"];
    let name = first(topology, &["/classRef/name", "/class"]).as_str()?;
    let home = first(topology, &["/classRef/namespace", "/classNamespace"]).as_str();
    Some(format!("{}/{name}", home.unwrap_or(namespace(cluster))))
}

pub fn pools(cluster: &Value) -> &[Value] {
    items(&cluster["spec"]["topology"]["workers"]["machineDeployments"])
}

/// A worker class's `metadata`, `bootstrap` and `infrastructure`.
pub fn worker_class<'a>(class: &'a Value, name: &Value) -> Option<&'a Value> {
    let workers = items(&class["spec"]["workers"]["machineDeployments"]);
    let worker = workers.iter().find(|worker| worker["class"] == *name)?;
    Some(worker.get("template").unwrap_or(worker))
}

/// The reference in a part of a class.
pub fn template_of(part: &Value) -> &Value {
    first(part, &["/templateRef", "/ref"])
}

/// The reference to the machine template of a control plane (null if it is hosted) or of a
/// `MachineDeployment`.
pub fn machine_template(group: &Value) -> &Value {
    first(
        &group["spec"],
        &[
            "/template/spec/infrastructureRef",
            "/machineTemplate/spec/infrastructureRef",
            "/machineTemplate/infrastructureRef",
            "/infrastructureTemplate",
        ],
    )
}

pub fn version_numbers(version: &Value) -> Vec<u64> {
    text(version)
        .split(['v', '.', '-', '+'])
        .filter_map(|part| part.parse().ok())
        .collect()
}

/// Five characters that stand for a value, where the real controllers choose them at random.
pub fn suffix(value: &Value) -> String {
    let mut hasher = DefaultHasher::new();
    value.to_string().hash(&mut hasher);
    format!("{:05x}", hasher.finish() >> 44)
}

/// The entries of several JSON objects, of which the later win. Nulls count as empty.
pub fn merged(maps: &[&Value]) -> Value {
    maps.iter()
        .filter_map(|map| map.as_object())
        .flatten()
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect()
}
