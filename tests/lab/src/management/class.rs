//! Classes: their status, and what they demand of a cluster.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    report::{self, Condition},
    shape,
    world::World,
};
use crate::api::{items, text};

/// A class owns its templates, and is observed only while they all exist.
pub fn reconcile_all(world: &World, is_tended: impl Fn(&Value) -> bool) -> Result<()> {
    for class in world.all("ClusterClass", |class| {
        is_tended(class) && class["metadata"]["deletionTimestamp"].is_null()
    })? {
        let spec = &class["spec"];
        let control_plane = &spec["controlPlane"];
        let mut parts = vec![
            &spec["infrastructure"],
            control_plane,
            &control_plane["machineInfrastructure"],
        ];
        for worker in items(&spec["workers"]["machineDeployments"]) {
            let worker = worker.get("template").unwrap_or(worker);
            parts.extend([&worker["bootstrap"], &worker["infrastructure"]]);
        }
        let mut is_whole = true;
        for reference in parts
            .into_iter()
            .map(shape::template_of)
            .filter(|found| !found.is_null())
        {
            match world.require(&class, reference) {
                Ok(template) => {
                    world.add(&template, "ownerReferences", shape::owner(&class))?;
                }
                Err(_) => is_whole = false,
            }
        }
        if is_whole {
            world.report(&class, status(world, &class))?;
        }
    }
    Ok(())
}

fn status(world: &World, class: &Value) -> Value {
    let describe = |variable: &Value| {
        let required = variable["required"] == true;
        let definition =
            json!({"from": "inline", "required": required, "schema": variable["schema"]});
        json!({"name": variable["name"], "definitionsConflict": false, "definitions": [definition]})
    };
    let variables: Vec<_> = items(&class["spec"]["variables"])
        .iter()
        .map(describe)
        .collect();
    let conditions = ["RefVersionsUpToDate", "VariablesReady"]
        .map(|name| Condition::new(name, true, [name, ""]));
    let mut status = report::status(
        world.version,
        class,
        &conditions,
        &[("VariablesReconciled", true)],
    );
    status["variables"] = json!((!variables.is_empty()).then_some(variables));
    status
}

pub fn is_observed(class: &Value) -> bool {
    class["status"]["observedGeneration"] == class["metadata"]["generation"]
}

/// A cluster's variables with the class's defaults filled in, or why the class refuses it.
pub fn admit(class: &Value, cluster: &Value) -> Result<Vec<Value>> {
    for pool in shape::pools(cluster) {
        let name = &pool["class"];
        ensure!(
            shape::worker_class(class, name).is_some(),
            "MachineDeploymentClass with name {name} does not exist in ClusterClass"
        );
    }
    let definitions = items(&class["spec"]["variables"]);
    let mut variables = items(&cluster["spec"]["topology"]["variables"]).to_vec();
    for name in variables.iter().map(|variable| &variable["name"]) {
        ensure!(
            definitions.iter().any(|known| known["name"] == *name),
            "variable {name} is not defined"
        );
    }
    for definition in definitions {
        let (name, schema) = (
            &definition["name"],
            &definition["schema"]["openAPIV3Schema"],
        );
        if let Some(variable) = variables
            .iter_mut()
            .find(|variable| variable["name"] == *name)
        {
            fill(&mut variable["value"], schema);
        } else if let Some(default) = schema.get("default") {
            variables.push(json!({"name": name, "value": default}));
        } else if definition["required"] == true {
            bail!("required variable {name} must be set");
        }
    }
    Ok(variables)
}

fn fill(value: &mut Value, schema: &Value) {
    let (Some(fields), Some(properties)) =
        (value.as_object_mut(), schema["properties"].as_object())
    else {
        return;
    };
    for (name, property) in properties {
        if let Some(default) = property.get("default") {
            fields.entry(name).or_insert_with(|| default.clone());
        }
        if let Some(field) = fields.get_mut(name) {
            fill(field, property);
        }
    }
}

/// What the class's patches would feed into a template: those that select it, and the variables
/// that they mention. A change in these rolls machines.
pub fn patch_inputs(
    class: &Value,
    cluster: &Value,
    template: &Value,
    pool: Option<&Value>,
) -> Value {
    let selects = |definition: &&Value| {
        let selector = &definition["selector"];
        let places = &selector["matchResources"];
        selector["kind"] == template["kind"]
            && pool.map_or(places["controlPlane"] == true, |pool| {
                items(&places["machineDeploymentClass"]["names"]).contains(&pool["class"])
            })
    };
    let patches = items(&class["spec"]["patches"]).iter();
    let definitions: Vec<_> = patches
        .flat_map(|patch| items(&patch["definitions"]))
        .filter(selects)
        .collect();
    let source = json!(definitions).to_string();
    let overrides = pool.map_or(&[][..], |pool| items(&pool["variables"]["overrides"]));
    let variables = items(&cluster["spec"]["topology"]["variables"])
        .iter()
        .chain(overrides);
    let values: Value = variables
        .map(|variable| (text(&variable["name"]), variable["value"].clone()))
        .filter(|(name, _)| source.contains(name))
        .collect();
    json!([definitions, values])
}

/// Applies those of the [`patch_inputs`] that set a field of an existing mapping to a value, to a
/// variable, or to a template that only fills in text as `{{ .name }}`.
pub fn patch(copy: &mut Value, inputs: &Value) {
    let definitions = items(&inputs[0]).iter();
    for change in definitions.flat_map(|definition| items(&definition["jsonPatches"])) {
        let mut template = text(&change["valueFrom"]["template"]).to_owned();
        for (name, value) in inputs[1].as_object().into_iter().flatten() {
            template = template.replace(&format!("{{{{ .{name} }}}}"), text(value));
        }
        let variable = inputs[1].get(text(&change["valueFrom"]["variable"]));
        let rendered = || {
            yaml::first(&template)
                .ok()
                .filter(|_| !template.contains("{{"))
        };
        let value = change.get("value").or(variable).cloned().or_else(rendered);
        if let Some((parent, key)) = text(&change["path"]).rsplit_once('/')
            && let Some(Value::Object(fields)) = copy.pointer_mut(parent)
            && let Some(value) = value.filter(|value| !value.is_null())
        {
            fields.insert(key.to_owned(), value);
        }
    }
}
