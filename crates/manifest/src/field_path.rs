//! Paths to fields, which is all that previews and drift ever show of a change.

use std::fmt;

use serde_json::Value;

/// As in `spec.containers[name=agent].args` or `data["tls.crt"]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(String);

impl FieldPath {
    #[must_use]
    pub fn field(&self, key: &str) -> Self {
        let plain = !key.is_empty()
            && key
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        match (plain, self.0.is_empty()) {
            (true, true) => Self(key.to_owned()),
            (true, false) => Self(format!("{}.{key}", self.0)),
            (false, _) => Self(format!("{}[{key:?}]", self.0)),
        }
    }

    /// A list item: by its name where that is its key, else by position, since other keys are values.
    #[must_use]
    pub fn item(&self, index: usize, key: Option<&str>, item: &Value) -> Self {
        match (key, &item["name"]) {
            (Some("name"), Value::String(name)) => Self(format!("{}[name={name}]", self.0)),
            _ => Self(format!("{}[{index}]", self.0)),
        }
    }

    /// Whether this is the field `parent`, or lies inside it.
    pub fn is_within(&self, parent: &str) -> bool {
        self.0
            .strip_prefix(parent)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The field that tells the items of both lists apart, if one of the usual ones does.
pub(super) fn list_key(one: &[Value], other: &[Value]) -> Option<&'static str> {
    let identifies = |key: &str, items: &[Value]| {
        let mut seen = std::collections::HashSet::new();
        items
            .iter()
            .all(|item| (item[key].is_string() || item[key].is_number()) && seen.insert(&item[key]))
    };
    [
        "name",
        "mountPath",
        "containerPort",
        "port",
        "class",
        "type",
    ]
    .into_iter()
    .find(|key| identifies(key, one) && identifies(key, other))
}
