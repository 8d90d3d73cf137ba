//! What a class edit drops but its clusters still use.
//!
//! Terraform updates a class before its tenants. Cluster API refuses to drop a worker class that is
//! in use, and accepts dropping a variable but then refuses every update of the clusters that hold it.

use std::collections::{BTreeMap, BTreeSet};

use manifest::{Json, Object};
use serde_json::{Value, json};

use super::{
    class,
    cluster::{self, PoolKind},
    owners,
};

/// Marks the patches that stay only for the sake of a kept worker class.
const KEPT_PATCH: &str = "kaas-kept-";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Kept {
    /// As in `worker class gpu`, with the ids of the clusters that use it.
    pub in_use: BTreeMap<String, BTreeSet<String>>,
    /// Variables that some clusters hold only as a default. Once the class has no default for them
    /// they can be taken off those clusters, and nothing puts them back.
    pub stale_defaults: BTreeSet<String>,
}

/// Copies into `class` what `live` has, `class` lacks and `clusters` use.
pub fn keep(class: &mut Object, live: &Object, clusters: &[Object]) -> Kept {
    let mut kept = Kept::default();
    let id = |cluster: &Object| format!("{}/{}", cluster.namespace(), cluster.name());
    let mut workers = Vec::new();
    let mut pool_users = BTreeSet::new();
    for kind in PoolKind::ALL {
        for worker in class::worker_classes(live, kind) {
            let name = worker.text("/class");
            let has_pool = |cluster: &&Object| {
                cluster::pools(cluster).any(|(k, pool)| k == kind && pool["class"] == name)
            };
            let users: BTreeSet<_> = clusters.iter().filter(has_pool).map(id).collect();
            if class::worker_class(class, kind, name).is_none() && !users.is_empty() {
                push(class, &["spec", "workers", kind.field()], worker.clone());
                pool_users.extend(users.iter().cloned());
                kept.in_use.insert(format!("worker class {name}"), users);
                workers.push((kind, name));
            }
        }
    }
    let patches = keep_patches(class, live, &workers);
    for variable in live.items("/spec/variables") {
        let name = variable.text("/name");
        if class
            .items("/spec/variables")
            .iter()
            .any(|wanted| wanted["name"] == name)
        {
            continue;
        }
        let mut definition = Object::from(variable.clone());
        definition.set(&["required"], false);
        let mut users = BTreeSet::new();
        if patches.iter().any(|patch| reads(patch, name)) {
            users.clone_from(&pool_users);
        } else {
            definition.remove(&["schema", "openAPIV3Schema", "default"]);
            for cluster in clusters {
                let is_named = |held: &Value| held["name"] == name;
                if owners::written_variables(cluster)
                    .chain(cluster::overrides(cluster))
                    .any(is_named)
                {
                    users.insert(id(cluster));
                } else if cluster::variables(cluster).iter().any(is_named) {
                    kept.stale_defaults.insert(name.to_owned());
                }
            }
        }
        if !users.is_empty() || kept.stale_defaults.contains(name) {
            push(class, &["spec", "variables"], definition.into_json());
        }
        if !users.is_empty() {
            kept.in_use.insert(format!("variable {name}"), users);
        }
    }
    kept
}

/// Keeps the patches of kept worker classes, narrowed to them. Without these their pools would be
/// rolled onto unpatched templates just before they are removed.
fn keep_patches(class: &mut Object, live: &Object, workers: &[(PoolKind, &str)]) -> Vec<Value> {
    let selects = |definition: &Value, kind, name| {
        class::selected_names(definition.at("/selector/matchResources"), kind)
            .any(|pattern| class::matches(pattern, name))
    };
    let mut kept = Vec::<Value>::new();
    for patch in live.items("/spec/patches") {
        let name = patch.text("/name").trim_start_matches(KEPT_PATCH);
        let successor = class
            .items("/spec/patches")
            .iter()
            .find(|wanted| wanted["name"] == name);
        let mut definitions = Vec::new();
        for definition in patch.items("/definitions") {
            for &(kind, worker) in workers
                .iter()
                .filter(|(kind, worker)| selects(definition, *kind, worker))
            {
                if !successor.is_some_and(|patch| {
                    patch
                        .items("/definitions")
                        .iter()
                        .any(|d| selects(d, kind, worker))
                }) {
                    let mut narrowed = Object::from(definition.clone());
                    narrowed.set(
                        &["selector", "matchResources"],
                        json!({class::selector_key(kind): {"names": [worker]}}),
                    );
                    definitions.push(narrowed.into_json());
                }
            }
        }
        let name = format!("{KEPT_PATCH}{name}");
        if let Some(Value::Array(earlier)) = kept
            .iter_mut()
            .find(|k| k["name"] == name)
            .map(|k| &mut k["definitions"])
        {
            earlier.extend(definitions);
        } else if !definitions.is_empty() {
            let mut patch = Object::from(patch.clone());
            patch.set(&["name"], name);
            patch.set(&["definitions"], definitions);
            kept.push(patch.into_json());
        }
    }
    for patch in &kept {
        push(class, &["spec", "patches"], patch.clone());
    }
    kept
}

/// Whether a patch may read `variable`, by name or in a Go template.
fn reads(patch: &Value, variable: &str) -> bool {
    let changes = patch
        .items("/definitions")
        .iter()
        .flat_map(|definition| definition.items("/jsonPatches"));
    let mut sources = changes
        .flat_map(|c| [c.text("/valueFrom/variable"), c.text("/valueFrom/template")])
        .chain([patch.text("/enabledIf")]);
    sources.any(|source| {
        source
            .split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
            .any(|word| word == variable)
    })
}

fn push(object: &mut Object, path: &[&str], item: Value) {
    let mut items = match object.remove(path) {
        Some(Value::Array(items)) => items,
        _ => Vec::new(),
    };
    items.push(item);
    object.set(path, items);
}

/// The cluster's variables without those that `is_stale` names, or `None` if it has none of them.
/// What someone wrote stays.
pub fn without_defaults(cluster: &Object, is_stale: impl Fn(&str) -> bool) -> Option<Value> {
    let stays = |variable: &&Value| {
        !is_stale(variable.text("/name"))
            || owners::written_variables(cluster).any(|w| w == *variable)
    };
    let rest: Vec<_> = cluster::variables(cluster).iter().filter(stays).collect();
    // v1beta2 refuses an empty list.
    (rest.len() < cluster::variables(cluster).len()).then(|| {
        if rest.is_empty() {
            Value::Null
        } else {
            json!(rest)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::object;

    const LIVE: &str = "spec:
      workers: {machineDeployments: [{class: small}, {class: gpu}, {class: idle}]}
      variables:
      - {name: site, required: true}
      - {name: motd, required: false, schema: {openAPIV3Schema: {default: hello}}}
      - {name: driver, required: true, schema: {openAPIV3Schema: {default: new}}}
      - {name: unused, required: false}
      patches:
      - name: setup
        definitions:
        - selector: {matchResources: {controlPlane: true, machineDeploymentClass: {names: [small, gpu]}}}
          jsonPatches: [{valueFrom: {template: '{{ .driver }}'}}]";
    const WANTED: &str = "spec: {workers: {machineDeployments: [{class: small}]}}";
    const CLUSTER: &str = r#"
      metadata: {namespace: a, name: one, managedFields: [{manager: us, fieldsV1: {"f:spec": {"f:topology": {"f:variables": {'k:{"name":"site"}': {}}}}}}]}
      spec: {topology: {variables: [{name: site}, {name: motd}], workers: {machineDeployments: [{name: p, class: gpu}]}}}"#;

    #[test]
    fn only_what_is_used_is_kept() {
        let mut class = object(WANTED);
        let kept = keep(&mut class, &object(LIVE), &[object(CLUSTER)]);
        assert_eq!(
            kept.in_use.keys().collect::<Vec<_>>(),
            ["variable driver", "variable site", "worker class gpu"]
        );
        assert_eq!(kept.stale_defaults, ["motd".to_owned()].into());
        let variables = json!([
            {"name": "site", "required": false},
            {"name": "motd", "required": false, "schema": {"openAPIV3Schema": {}}},
            {"name": "driver", "required": false, "schema": {"openAPIV3Schema": {"default": "new"}}},
        ]);
        assert_eq!(*class.at("/spec/variables"), variables);
        let selected = class.at("/spec/patches/0/definitions/0/selector/matchResources");
        assert_eq!(
            *selected,
            json!({"machineDeploymentClass": {"names": ["gpu"]}})
        );
    }

    #[test]
    fn keeping_again_changes_nothing() {
        let (mut first, mut second) = (object(WANTED), object(WANTED));
        keep(&mut first, &object(LIVE), &[object(CLUSTER)]);
        keep(&mut second, &first, &[object(CLUSTER)]);
        assert_eq!(first.json(), second.json());
    }

    #[test]
    fn a_class_without_clusters_keeps_nothing() {
        let mut class = object(WANTED);
        assert_eq!(keep(&mut class, &object(LIVE), &[]), Kept::default());
        assert_eq!(class.json(), object(WANTED).json());
    }

    #[test]
    fn a_written_variable_is_never_taken_off_a_cluster() {
        assert_eq!(
            without_defaults(&object(CLUSTER), |_| true),
            Some(json!([{"name": "site"}]))
        );
        assert_eq!(
            without_defaults(&object(CLUSTER), |name| name == "site"),
            None
        );
    }
}
