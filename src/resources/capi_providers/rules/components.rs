//! From the text of a components file to the objects that are installed.

use manifest::{Json, Object, ShapeError, health::is_crd};
use serde_json::{Value, json};

use super::{
    inventory,
    name::{Name, Role},
    version::Version,
};

pub const INJECTS_CA: [&str; 2] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
];

/// The engine asks the server about any other kind, but a preview may have no server.
const CLUSTER_SCOPED: [&str; 9] = [
    "APIService",
    "ClusterIssuer",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "MutatingWebhookConfiguration",
    "Namespace",
    "PriorityClass",
    "ValidatingWebhookConfiguration",
];

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    Yaml(yaml::Error),
    Document {
        line: usize,
        cause: ShapeError,
    },
    /// It must have exactly one.
    Namespaces(usize),
}

/// The provider's namespace, and its objects with its entry in the inventory.
pub fn objects(text: &str, name: &Name, version: &Version) -> Result<(String, Vec<Object>), Error> {
    let mut objects = Vec::new();
    for yaml::Document { line, value, .. } in yaml::documents(text).map_err(Error::Yaml)? {
        objects.extend(Object::all_in(value).map_err(|cause| Error::Document { line, cause })?);
    }
    let namespaces = objects.iter().filter(|object| object.is("", "Namespace"));
    let namespace = match namespaces.collect::<Vec<_>>()[..] {
        [only] => only.name().to_owned(),
        ref others => return Err(Error::Namespaces(others.len())),
    };
    for object in &mut objects {
        inventory::label(object, name);
        if object.namespace().is_empty() && !CLUSTER_SCOPED.contains(&object.kind()) {
            object.set_namespace(&namespace);
        }
        leave_to_controllers(object);
        // An upgrade may scale it to zero, and only a count that is written comes back.
        if object.is("apps", "Deployment") && object.at("/spec/replicas").is_null() {
            object.set(&["spec", "replicas"], 1);
        }
    }
    objects.extend((name.role == Role::Core).then(inventory::crd));
    for object in objects
        .iter_mut()
        .filter(|object| is_lasting(object.kind(), object.name()))
    {
        object.set_annotation("helm.sh/resource-policy", "keep");
    }
    objects.push(inventory::entry(name, &namespace, version));
    Ok((namespace, objects))
}

/// What outlasts a provider, as it does under `clusterctl delete`. Users keep credentials in its namespace.
pub fn is_lasting(kind: &str, name: &str) -> bool {
    kind == "Namespace" || name == inventory::CRD
}

/// The `clientConfig` of each webhook that an object declares, as pointers.
pub fn client_configs(object: &Object) -> Vec<String> {
    if is_crd(object) && object.text("/spec/conversion/strategy") == "Webhook" {
        return vec!["/spec/conversion/webhook/clientConfig".into()];
    }
    let is_admission = object.group() == "admissionregistration.k8s.io";
    let count = if is_admission {
        object.items("/webhooks").len()
    } else {
        0
    };
    (0..count)
        .map(|index| format!("/webhooks/{index}/clientConfig"))
        .collect()
}

/// Drops the placeholders that a controller fills in, which an apply would empty again.
fn leave_to_controllers(object: &mut Object) {
    if !object.at("/aggregationRule").is_null() && object.at("/rules") == &json!([]) {
        object.remove(&["rules"]);
    }
    if INJECTS_CA
        .iter()
        .any(|key| object.annotation(key).is_some())
    {
        for pointer in client_configs(object) {
            if let Some(Value::Object(config)) = object.json_mut().pointer_mut(&pointer) {
                config.remove("caBundle");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: home}}\n---\n";

    fn read(label: &str, text: &str) -> Result<Vec<Object>, Error> {
        let version = "v1.2.3".to_owned().try_into().unwrap();
        objects(text, &Name::from_label(label), &version).map(|(_, objects)| objects)
    }

    #[test]
    fn objects_get_clusterctls_labels_and_pods_do_not() {
        let deployment = "{apiVersion: apps/v1, kind: Deployment, spec: {template: {metadata: {}}},
            metadata: {name: m, labels: {cluster.x-k8s.io/provider: published}}}";
        let found = read("ipam-x", &format!("{NAMESPACE}{deployment}")).unwrap();
        let [_, deployment, entry] = &found[..] else {
            panic!("{found:?}")
        };
        for object in &found {
            assert_eq!(object.label(inventory::MANAGED), Some(""));
            assert_eq!(object.label(inventory::PROVIDER), Some("ipam-x"));
        }
        assert_eq!(deployment.namespace(), "home");
        assert_eq!(
            deployment.at("/spec"),
            &json!({"replicas": 1, "template": {"metadata": {}}})
        );
        assert_eq!(entry.text("/type"), "IPAMProvider");
        let entry = inventory::Entry::read(entry).unwrap();
        assert_eq!(
            (entry.name.to_string(), &*entry.namespace),
            ("ipam-x".into(), "home")
        );
    }

    #[test]
    fn placeholders_for_controllers_are_not_written() {
        let text = format!(
            "{NAMESPACE}{{apiVersion: a/v1, kind: ClusterRole, metadata: {{name: r}}, aggregationRule: {{}}, rules: []}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{name: w, annotations: {{cert-manager.io/inject-ca-from: home/c}}}}
webhooks: [{{clientConfig: {{caBundle: Cg==, url: u}}}}]"
        );
        let found = read("cluster-api", &text).unwrap();
        assert!(found[1].at("/rules").is_null());
        assert_eq!(
            found[2].at("/webhooks/0/clientConfig"),
            &json!({"url": "u"})
        );
        assert_eq!(found[3].name(), inventory::CRD);
    }

    #[test]
    fn a_file_that_is_not_components_is_refused() {
        assert_eq!(read("cluster-api", ""), Err(Error::Namespaces(0)));
        assert_eq!(
            read("cluster-api", &NAMESPACE.repeat(2)),
            Err(Error::Namespaces(2))
        );
        let cause = ShapeError::NotAMapping;
        assert_eq!(
            read("cluster-api", "Not Found"),
            Err(Error::Document { line: 1, cause })
        );
    }
}
