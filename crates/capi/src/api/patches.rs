//! A class's inline patches, applied to a template as the topology controller applies them.

use manifest::{Json, Object};
use serde_json::{Map, Value, json};

use super::{
    class,
    cluster::{self, PoolKind},
    merge,
};

/// A control plane or a pool, as a class and a topology describe it.
pub struct Target<'a> {
    pub class: &'a Object,
    pub cluster: &'a Object,
    /// `None` for the control plane.
    pub kind: Option<PoolKind>,
    /// Its entry in the topology.
    pub entry: &'a Value,
    /// Its entry in the class.
    pub definition: &'a Value,
    pub live: Option<&'a Object>,
}

impl Target<'_> {
    /// The `spec` of a template after the patches, or the name of a patch that cannot be evaluated.
    pub fn patched(&self, template: &Object) -> Result<Value, String> {
        let mut selected = Vec::new();
        for patch in self.class.items("/spec/patches") {
            let definitions = patch.items("/definitions").iter();
            let definitions =
                definitions.filter(|one| self.is_selected(&one["selector"], template));
            let changes: Vec<_> = definitions
                .flat_map(|one| one.items("/jsonPatches"))
                .collect();
            selected.extend((!changes.is_empty()).then_some((patch, changes)));
        }
        let texts = selected.iter().flat_map(|(patch, changes)| {
            let values = changes
                .iter()
                .map(|change| change.at("/valueFrom/template"));
            values
                .chain([&patch["enabledIf"]])
                .filter_map(Value::as_str)
        });
        let (texts, variables): (Vec<_>, _) = (texts.collect(), self.variables());
        let outputs = helm::snippets::render(&texts, &variables);
        let rendered = |text: &str| {
            let output = outputs[texts.iter().position(|other| *other == text)?].as_ref()?;
            Some(
                yaml::documents(output)
                    .ok()?
                    .into_iter()
                    .next()
                    .map_or(Value::Null, |d| d.value),
            )
        };
        let operation = |change: &&Value| {
            let value = match (
                change.get("value"),
                change.at("/valueFrom/variable").as_str(),
            ) {
                _ if change["op"] == "remove" => Value::Null,
                (Some(value), _) => value.clone(),
                (None, Some(path)) => variable(&variables, path)?.clone(),
                (None, None) => rendered(change.at("/valueFrom/template").as_str()?)?,
            };
            let operation = json!({"op": change["op"], "path": change["path"], "value": value});
            serde_json::from_value::<json_patch::PatchOperation>(operation).ok()
        };
        let mut document =
            json!({"spec": template.at("/spec"), "metadata": template.at("/metadata")});
        for (patch, changes) in &selected {
            let mut apply = || {
                let condition = patch.text("/enabledIf");
                if condition.is_empty() || rendered(condition)? == true {
                    let operations: Vec<_> =
                        changes.iter().map(operation).collect::<Option<_>>()?;
                    json_patch::patch(&mut document, &operations).ok()?;
                }
                Some(())
            };
            apply().ok_or_else(|| patch.text("/name"))?;
        }
        Ok(document
            .get_mut("spec")
            .map(Value::take)
            .unwrap_or_default())
    }

    fn is_selected(&self, selector: &Value, template: &Object) -> bool {
        let places = &selector["matchResources"];
        let is_here = self.kind.map_or(places.flag("/controlPlane"), |kind| {
            let mut patterns = class::selected_names(places, kind);
            patterns.any(|pattern| class::matches(pattern, self.entry.text("/class")))
        });
        is_here
            && selector["kind"] == template.kind()
            && selector["apiVersion"] == template.api_version()
    }

    /// The cluster's variables with the group's overrides, the class's defaults and `builtin`.
    fn variables(&self) -> Value {
        let mut all = Map::new();
        for definition in self.class.items("/spec/variables") {
            let (name, schema) = (
                definition.text("/name"),
                definition.at("/schema/openAPIV3Schema"),
            );
            let given = self.entry.items("/variables/overrides").iter();
            let mut given = given.chain(cluster::variables(self.cluster));
            let given = given
                .find(|one| one["name"] == name)
                .map(|one| &one["value"]);
            if let Some(mut value) = given.or(schema.get("default")).cloned() {
                fill_defaults(&mut value, schema);
                all.insert(name.to_owned(), value);
            }
        }
        all.insert("builtin".to_owned(), self.builtin());
        all.into()
    }

    fn builtin(&self) -> Value {
        let (cluster, network) = (self.cluster, self.cluster.at("/spec/clusterNetwork"));
        let version = cluster.at("/spec/topology/version");
        let class = json!({"name": self.class.name(), "namespace": self.class.namespace()});
        let live = |pointer: &str| self.live.map_or(&Value::Null, |live| live.at(pointer));
        let labels = live("/metadata/labels").as_object().into_iter().flatten();
        let labels = labels.filter(|(key, _)| key.contains("cluster.x-k8s.io/"));
        let labels: Value = labels.map(|(key, value)| (key, value.clone())).collect();
        let mut metadata = json!({"labels": labels});
        merge::over(
            &mut metadata,
            &class::worker_body(self.definition)["metadata"],
        );
        merge::over(&mut metadata, &self.entry["metadata"]);
        let mut group = json!({
            "name": live("/metadata/name"), "version": version, "metadata": metadata,
            "replicas": self.entry["replicas"],
        });
        let name = |pointer: &str| json!({"name": live(&format!("{pointer}/name"))});
        let (key, own) = match self.kind {
            None => {
                let mut reference = name("/spec/machineTemplate/infrastructureRef");
                merge::over(
                    &mut reference,
                    &name("/spec/machineTemplate/spec/infrastructureRef"),
                );
                (
                    "controlPlane",
                    json!({"machineTemplate": {"infrastructureRef": reference}}),
                )
            }
            Some(kind) => (
                if kind == PoolKind::Pool {
                    "machinePool"
                } else {
                    "machineDeployment"
                },
                json!({
                    "class": self.entry["class"], "topologyName": self.entry["name"],
                    "infrastructureRef": name("/spec/template/spec/infrastructureRef"),
                    "bootstrap": {"configRef": name("/spec/template/spec/bootstrap/configRef")},
                }),
            ),
        };
        merge::over(&mut group, &own);
        let all = json!({key: group, "cluster": {
            "name": cluster.name(), "namespace": cluster.namespace(), "uid": cluster.uid(),
            "metadata": {"labels": cluster.at("/metadata/labels"), "annotations": cluster.at("/metadata/annotations")},
            "topology": {"version": version, "class": class["name"], "classNamespace": class["namespace"], "classRef": class},
            "network": {
                "serviceDomain": network["serviceDomain"],
                "pods": network["pods"]["cidrBlocks"], "services": network["services"]["cidrBlocks"],
            },
        }});
        // Cluster API leaves out what is empty, and templates test for that.
        merge::without(&all, &Value::Null)
    }
}

/// As in `disks[0].size`.
fn variable<'a>(variables: &'a Value, path: &str) -> Option<&'a Value> {
    variables.pointer(&format!(
        "/{}",
        path.replace(['.', '['], "/").replace(']', "")
    ))
}

fn fill_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, field) in fields {
                let property = schema["properties"].get(name);
                fill_defaults(field, property.unwrap_or(&schema["additionalProperties"]));
            }
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| fill_defaults(item, &schema["items"])),
        _ => {}
    }
}
