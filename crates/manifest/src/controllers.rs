//! Telling a controller that fills in a field from a person who edits it.
//!
//! `managedFields` has only the writer's name to go by. So a field is a controller's only if it is
//! also of a sort that charts leave to one.

use serde_json::Value;

use super::{FieldPath, Segment};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Editor {
    Controller,
    /// Or a tool that applies what a person wrote.
    Person,
}

impl Editor {
    pub fn of(manager: &str) -> Self {
        const TOOLS: [&str; 17] = [
            "kubectl",
            "k9s",
            "dashboard",
            "headlamp",
            "mozilla",
            "node-fetch",
            "curl",
            "python",
            "openapi-generator",
            "go-http-client",
            "unknown",
            "helm",
            "terraform",
            "pulumi",
            "argocd",
            "kustomize-controller",
            "before-first-apply",
        ];
        let manager = manager.to_ascii_lowercase();
        if manager == "oc" || TOOLS.iter().any(|tool| manager.starts_with(tool)) {
            Self::Person
        } else {
            Self::Controller
        }
    }
}

pub(super) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Whether a chart that writes this expects a controller to overwrite it.
pub(super) fn is_left_to_fill(path: &FieldPath, written: &Value) -> bool {
    // A webhook's server tightens these once it runs, and managed clusters exempt their own namespaces.
    const OF_WEBHOOKS: [&str; 5] = [
        "failurePolicy",
        "namespaceSelector",
        "objectSelector",
        "matchConditions",
        "rules",
    ];
    is_blank(written)
        || match path.segments() {
            [.., Segment::Field(key)] if key == "caBundle" => true,
            [Segment::Field(list), _, Segment::Field(key)] => {
                list == "webhooks" && OF_WEBHOOKS.contains(&key.as_str())
            }
            _ => false,
        }
}
