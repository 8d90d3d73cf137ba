//! The labels and `Provider` objects by which clusterctl finds what is installed.

use manifest::{Json, Object};
use serde_json::json;

use super::{
    name::{Name, Role},
    version::Version,
};

pub const API_VERSION: &str = "clusterctl.cluster.x-k8s.io/v1alpha3";
pub const CRD: &str = "providers.clusterctl.cluster.x-k8s.io";
/// `clusterctl move` knows only the kinds whose CRDs have this label.
pub const MANAGED: &str = "clusterctl.cluster.x-k8s.io";
pub const PROVIDER: &str = "cluster.x-k8s.io/provider";
const INVENTORY: &str = "clusterctl.cluster.x-k8s.io/core";

/// A provider that the cluster's inventory lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: Name,
    pub namespace: String,
    pub version: Version,
    /// Whether it is part of a release, and so was not written by clusterctl.
    pub is_released: bool,
}

impl Entry {
    pub fn read(object: &Object) -> Option<Self> {
        let is_its = |role: &Role| role.inventory_type() == object.text("/type");
        Some(Self {
            name: Name::new(
                Role::ALL.into_iter().find(is_its)?,
                object.text("/providerName"),
            ),
            namespace: object.namespace().to_owned(),
            version: object.text("/version").to_owned().try_into().ok()?,
            is_released: object.annotation("meta.helm.sh/release-name").is_some(),
        })
    }
}

pub fn label(object: &mut Object, name: &Name) {
    object.set_label(MANAGED, "");
    object.set_label(PROVIDER, &name.to_string());
}

pub fn entry(name: &Name, namespace: &str, version: &Version) -> Object {
    let mut object = Object::from(json!({
        "apiVersion": API_VERSION, "kind": "Provider",
        "metadata": {"name": name.to_string(), "namespace": namespace, "labels": {INVENTORY: "inventory"}},
        "providerName": name.short, "type": name.role.inventory_type(), "version": version.to_string(),
    }));
    label(&mut object, name);
    object
}

pub fn crd() -> Object {
    let text = json!({"type": "string"});
    let column =
        |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    Object::from(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": CRD, "labels": {MANAGED: "", INVENTORY: "inventory"}},
        "spec": {
            "group": MANAGED, "scope": "Namespaced",
            "names": {"kind": "Provider", "plural": "providers", "categories": ["cluster-api"]},
            "versions": [{
                "name": "v1alpha3", "served": true, "storage": true,
                "additionalPrinterColumns": [
                    column("Age", "date", ".metadata.creationTimestamp"),
                    column("Type", "string", ".type"),
                    column("Provider", "string", ".providerName"),
                    column("Version", "string", ".version"),
                ],
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {
                    "providerName": text, "type": text, "version": text, "watchedNamespace": text,
                }}},
            }],
        },
    }))
}
