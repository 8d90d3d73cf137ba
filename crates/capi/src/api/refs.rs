//! References from one object to another, wherever in `spec` they stand.
//!
//! They are found by shape and not by path, because each provider and API version has its own paths.

use manifest::{Json, Object, ObjectKey};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ref {
    /// Where it stands, with list items by name, so that it can be found in another version of its holder.
    pub slot: String,
    /// Absent where only the group is given, as in v1beta2.
    pub api_version: Option<String>,
    pub target: ObjectKey,
}

impl Ref {
    pub(super) fn read(slot: &str, value: &Value, namespace: &str) -> Option<Self> {
        let api_version = value["apiVersion"].as_str();
        let group = match api_version {
            Some(api_version) => api_version.split_once('/').map_or("", |(group, _)| group),
            None => value["apiGroup"].as_str()?,
        };
        let target = ObjectKey {
            group: group.to_owned(),
            kind: value["kind"].as_str()?.to_owned(),
            namespace: value["namespace"]
                .as_str()
                .filter(|own| !own.is_empty())
                .unwrap_or(namespace)
                .to_owned(),
            name: value["name"].as_str()?.to_owned(),
        };
        Some(Self {
            slot: slot.to_owned(),
            api_version: api_version.map(str::to_owned),
            target,
        })
    }

    /// Whether Cluster API needs the target. What a patch or a variable holds may never be used.
    pub fn is_required(&self) -> bool {
        let is_data = ["spec.patches", "spec.variables", "spec.topology"]
            .iter()
            .any(|data| self.slot.starts_with(data));
        let is_part = [".infrastructureRef", ".controlPlaneRef", ".configRef"]
            .iter()
            .any(|key| self.slot.ends_with(key));
        !is_data && (is_part || self.target.kind.ends_with("Template"))
    }
}

pub fn all(holder: &Object) -> Vec<Ref> {
    let mut found = Vec::new();
    visit(
        "spec",
        &mut holder.at("/spec").clone(),
        holder.namespace(),
        &mut |reference, _| found.push(reference),
    );
    found
}

/// The reference at a JSON pointer, such as `/spec/controlPlaneRef`.
pub fn at(holder: &Object, pointer: &str) -> Option<Ref> {
    let slot = pointer.trim_start_matches('/').replace('/', ".");
    Ref::read(&slot, holder.at(pointer), holder.namespace())
}

/// Lets `change` edit the JSON of each reference.
pub(super) fn edit(holder: &mut Object, mut change: impl FnMut(Ref, &mut Value)) {
    let namespace = holder.namespace().to_owned();
    if let Some(spec) = holder.json_mut().get_mut("spec") {
        visit("spec", spec, &namespace, &mut change);
    }
}

fn visit(slot: &str, value: &mut Value, namespace: &str, each: &mut dyn FnMut(Ref, &mut Value)) {
    if let Some(reference) = Ref::read(slot, value, namespace) {
        return each(reference, value);
    }
    match value {
        Value::Object(map) => {
            for (key, value) in map {
                visit(&format!("{slot}.{key}"), value, namespace, each);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let name = item["class"].as_str().or(item["name"].as_str());
                let slot = format!(
                    "{slot}[{}]",
                    name.map_or_else(|| index.to_string(), str::to_owned)
                );
                visit(&slot, item, namespace, each);
            }
        }
        _ => {}
    }
}
