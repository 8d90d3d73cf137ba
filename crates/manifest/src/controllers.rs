//! Telling a controller that fills in a field from a person who edits it.
//!
//! `managedFields` has only the writer's name to go by. So a field is a controller's only if it is
//! also of a sort that charts leave to one.

use serde_json::Value;

use super::{FieldPath, Segment};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Editor {
    Controller,
    /// One that may act by itself or for a person, such as a client that gives no name of its own.
    Program,
    /// Or a tool that applies what a person wrote.
    Person,
}

impl Editor {
    pub fn of(manager: &str) -> Self {
        const PROGRAMS: [&str; 5] = [
            "argocd-server",
            "go-http-client",
            "openapi-generator",
            "python",
            "unknown",
        ];
        const TOOLS: [&str; 13] = [
            "kubectl",
            "k9s",
            "dashboard",
            "headlamp",
            "mozilla",
            "node-fetch",
            "curl",
            "helm",
            "terraform",
            "pulumi",
            "argocd",
            "kustomize-controller",
            "before-first-apply",
        ];
        let manager = manager.to_ascii_lowercase();
        let is_among = |names: &[&str]| names.iter().any(|name| manager.starts_with(name));
        if is_among(&PROGRAMS) {
            Self::Program
        } else if manager == "oc" || is_among(&TOOLS) {
            Self::Person
        } else {
            Self::Controller
        }
    }

    /// Whether a chart that writes this expects such an editor to overwrite it.
    pub fn may_fill(self, path: &FieldPath, written: &Value) -> bool {
        // A webhook's server tightens these once it runs, and managed clusters exempt their own namespaces.
        const OF_WEBHOOKS: [&str; 5] = [
            "failurePolicy",
            "namespaceSelector",
            "objectSelector",
            "matchConditions",
            "rules",
        ];
        match (self, path.segments()) {
            (Self::Person, _) => false,
            _ if is_blank(written) => true,
            (_, [.., Segment::Field(key)]) if key == "caBundle" => true,
            (Self::Controller, [Segment::Field(list), _, Segment::Field(key)]) => {
                list == "webhooks" && OF_WEBHOOKS.contains(&key.as_str())
            }
            _ => false,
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
