//! One patch: the objects that it is for, and what it does to each.

use std::fmt;

use json_patch::{PatchErrorKind, PatchOperation};
use manifest::Json;
use serde::Serialize;
use serde_json::Value;

use super::error::MAX_BYTES;
use crate::values::weight_of;

#[derive(Clone, Serialize)]
pub struct Patch {
    pub target: Target,
    pub change: Change,
}

/// A field that is `None` matches every object.
#[derive(Clone, Default, Serialize)]
pub struct Target {
    pub kind: String,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub api_version: Option<String>,
}

impl Target {
    pub(super) fn matches(&self, object: &Value, default_namespace: &str) -> bool {
        let namespace = match object.text("/metadata/namespace") {
            "" => default_namespace,
            own => own,
        };
        let fits = |wanted: &Option<String>, found: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        };
        self.kind == object.text("/kind")
            && fits(&self.name, object.text("/metadata/name"))
            && fits(&self.namespace, namespace)
            && fits(&self.api_version, object.text("/apiVersion"))
    }

    /// Whether the user may have meant this object.
    pub(super) fn resembles(&self, object: &Value) -> bool {
        self.kind.eq_ignore_ascii_case(object.text("/kind"))
            || self.name.as_deref() == Some(object.text("/metadata/name"))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        for (word, field) in [
            ("named", &self.name),
            ("in the namespace", &self.namespace),
            ("of", &self.api_version),
        ] {
            field
                .iter()
                .try_for_each(|text| write!(f, " {word} {text}"))?;
        }
        Ok(())
    }
}

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Change {
    /// RFC 7386.
    Merge(Value),
    /// RFC 6902.
    Operations(Vec<PatchOperation>),
}

impl Change {
    /// Reads an object, a list of operations, or the YAML text of either. No error quotes a value.
    pub fn read(given: &Value) -> Result<Self, String> {
        let parsed = match given {
            Value::String(text) => match &mut yaml::documents(text).map_err(|e| e.to_string())?[..]
            {
                [only] => only.value.take(),
                _ => return Err("the text must hold one YAML document".into()),
            },
            other => other.clone(),
        };
        match parsed {
            Value::Object(_) => match directive_in(&parsed) {
                Some(key) => Err(format!(
                    "{key} belongs to strategic merge patches, which are not supported. To change an item of a list, write a JSON Patch"
                )),
                None => Ok(Self::Merge(parsed)),
            },
            Value::Array(items) => (items.into_iter().enumerate())
                .map(|(index, item)| {
                    serde_json::from_value(item).map_err(|_| format!(
                        "operation {index} needs `op` (add, remove, replace, move, copy or test), a `path` that starts with /, and the `value` or `from` that its `op` takes"
                    ))
                })
                .collect::<Result<_, _>>()
                .map(Self::Operations),
            _ => Err("it must be an object (a merge patch), a list (a JSON Patch), or the YAML text of either".into()),
        }
    }

    /// After an error, the object may be partly changed.
    pub(super) fn apply(&self, object: &mut Value) -> Result<(), String> {
        match self {
            Self::Merge(patch) => json_patch::merge(object, patch),
            Self::Operations(operations) => {
                for (index, operation) in operations.iter().enumerate() {
                    perform(operation, object).map_err(|problem| {
                        format!("operation {index}, at {}, {problem}", operation.path())
                    })?;
                }
            }
        }
        match ["/apiVersion", "/kind"]
            .iter()
            .find(|field| object.text(field).is_empty())
        {
            Some(field) => Err(format!("it leaves the object with no {}", &field[1..])),
            None => Ok(()),
        }
    }
}

/// Each operation is bounded, because a `copy` can double the object.
fn perform(operation: &PatchOperation, object: &mut Value) -> Result<(), String> {
    json_patch::patch_unsafe(object, std::slice::from_ref(operation)).map_err(
        |error| match error.kind {
            PatchErrorKind::TestFailed => "finds another value than it tests for".into(),
            PatchErrorKind::InvalidFromPointer => "finds nothing at its `from`".into(),
            PatchErrorKind::InvalidPointer => "finds no such place in the object".into(),
            other => format!("fails: {other}"),
        },
    )?;
    if depth(object) > yaml::MAX_DEPTH {
        Err(format!(
            "nests the object more than {} deep",
            yaml::MAX_DEPTH
        ))
    } else if weight_of(object) > MAX_BYTES {
        Err(format!(
            "makes the object larger than {} MiB",
            MAX_BYTES >> 20
        ))
    } else {
        Ok(())
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// A merge patch would copy such a key into the object, where it does nothing.
fn directive_in(value: &Value) -> Option<&'static str> {
    const DIRECTIVES: [&str; 4] = [
        "$patch",
        "$retainKeys",
        "$setElementOrder",
        "$deleteFromPrimitiveList",
    ];
    match value {
        Value::Array(items) => items.iter().find_map(directive_in),
        Value::Object(map) => map.iter().find_map(|(key, inner)| {
            let own = DIRECTIVES
                .into_iter()
                .find(|name| key.split('/').next() == Some(name));
            own.or_else(|| directive_in(inner))
        }),
        _ => None,
    }
}
