//! Paths to fields, as previews and drift show them.

use std::fmt;

use serde_json::Value;

/// As in `spec.containers[name=agent].args` or `data["tls.crt"]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    Field(String),
    /// A list item, by its position.
    Index(usize),
    /// A list item, by its `name`.
    Named(String),
}

impl FieldPath {
    #[must_use]
    pub fn field(&self, key: &str) -> Self {
        self.join(Segment::Field(key.to_owned()))
    }

    /// A list item: by its name where that is its key, else by position, since other keys are values.
    #[must_use]
    pub fn item(&self, index: usize, key: Option<&str>, item: &Value) -> Self {
        self.join(match (key, &item["name"]) {
            (Some("name"), Value::String(name)) => Segment::Named(name.clone()),
            _ => Segment::Index(index),
        })
    }

    fn join(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    /// Whether it is among the fields that name and label an object.
    pub fn is_header(&self) -> bool {
        (["apiVersion", "kind", "metadata"].iter()).any(|key| self.is_within(&[key]))
    }

    /// Whether it ends in an item of a list.
    pub fn is_item(&self) -> bool {
        matches!(self.0.last(), Some(Segment::Index(_) | Segment::Named(_)))
    }

    /// Whether it leads through a position in a list, which another version of the list may not share.
    pub fn is_positional(&self) -> bool {
        (self.0.iter()).any(|segment| matches!(segment, Segment::Index(_)))
    }

    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// The value at this path, or null.
    pub fn find<'a>(&self, root: &'a Value) -> &'a Value {
        self.0.iter().fold(root, |value, segment| match segment {
            Segment::Field(key) => &value[key],
            Segment::Index(index) => &value[index],
            Segment::Named(name) => (value.as_array().into_iter().flatten())
                .find(|item| item["name"] == *name)
                .unwrap_or(&Value::Null),
        })
    }

    /// Whether this is `outer`, or lies inside it.
    pub fn starts_with(&self, outer: &Self) -> bool {
        self.0.starts_with(&outer.0)
    }

    /// Whether this is the field that `keys` lead to, or lies inside it.
    pub fn is_within(&self, keys: &[&str]) -> bool {
        let is_field = |(segment, key): (&Segment, &&str)| matches!(segment, Segment::Field(field) if field == key);
        self.0.len() >= keys.len() && self.0.iter().zip(keys).all(is_field)
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Field(key) if key.is_empty() || !key.chars().all(is_plain) => {
                    write!(f, "[{key:?}]")?;
                }
                Segment::Field(key) if position == 0 => f.write_str(key)?,
                Segment::Field(key) => write!(f, ".{key}")?,
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Named(name) => write!(f, "[name={name}]")?,
            }
        }
        Ok(())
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
