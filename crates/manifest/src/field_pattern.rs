//! Paths with wildcards, by which users name the fields that are not the release's to keep.

use std::str::FromStr;

use serde_json::Value;

use super::{FieldPath, Object, Segment, field_path::list_key};

/// A [`FieldPath`] as it is printed, in which `[*]` is any item and `*` any key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldPattern(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Exact(Segment),
    Any,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error(r#"expected a path such as webhooks[*].failurePolicy, containers[name=agent].image or data["tls.crt"]"#)]
    Syntax,
    #[error("it covers the object's name or kind. Name a field such as metadata.labels or spec")]
    Identity,
}

impl FromStr for FieldPattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        // A JSON Pointer, as Argo CD takes, would be one key that no object has.
        if text.starts_with('/') {
            return Err(PatternError::Syntax);
        }
        let (mut parts, mut rest) = (Vec::new(), text);
        while !rest.is_empty() || parts.is_empty() {
            let (part, after) = part(rest, parts.is_empty()).ok_or(PatternError::Syntax)?;
            parts.push(part);
            rest = after;
        }
        let key = |at: usize| match parts.get(at) {
            Some(Part::Exact(Segment::Field(key))) => Some(key.as_str()),
            _ => None,
        };
        match (key(0), key(1)) {
            (
                Some("metadata"),
                Some("labels" | "annotations" | "finalizers" | "ownerReferences"),
            ) => Ok(Self(parts)),
            (None | Some("apiVersion" | "kind" | "metadata"), _) => Err(PatternError::Identity),
            _ => Ok(Self(parts)),
        }
    }
}

/// The part that `text` begins with, and what follows it.
fn part(text: &str, is_first: bool) -> Option<(Part, &str)> {
    let field = |key: String| Part::Exact(Segment::Field(key));
    let Some(inside) = text.strip_prefix('[') else {
        let text = if is_first {
            text
        } else {
            text.strip_prefix('.')?
        };
        return match text.split_at(text.find(['.', '[', ']', ' ']).unwrap_or(text.len())) {
            ("", _) => None,
            ("*", rest) => Some((Part::Any, rest)),
            (key, rest) => Some((field(key.into()), rest)),
        };
    };
    if inside.starts_with('"') {
        let mut quoted = serde_json::Deserializer::from_str(inside).into_iter();
        let key = quoted.next()?.ok()?;
        return Some((
            field(key),
            inside[quoted.byte_offset()..].strip_prefix(']')?,
        ));
    }
    let (selector, rest) = inside.split_once(']')?;
    let part = match selector.strip_prefix("name=") {
        Some(name) => Part::Exact(Segment::Named(name.into())),
        None if selector == "*" => Part::Any,
        None => Part::Exact(Segment::Index(selector.parse().ok()?)),
    };
    Some((part, rest))
}

impl From<&FieldPath> for FieldPattern {
    fn from(path: &FieldPath) -> Self {
        Self(path.segments().iter().cloned().map(Part::Exact).collect())
    }
}

impl FieldPattern {
    /// Makes each field of `object` that matches what it is in `live`.
    pub fn copy(&self, live: &Object, object: &mut Object) {
        copy(&self.0, live.json(), object.json_mut());
    }
}

fn copy(parts: &[Part], live: &Value, into: &mut Value) {
    let Some((part, rest)) = parts.split_first() else {
        return into.clone_from(live);
    };
    match into {
        Value::Object(map) => {
            let keys = match part {
                Part::Any => map.keys().cloned().collect(),
                Part::Exact(Segment::Field(key)) => vec![key.clone()],
                Part::Exact(Segment::Index(_) | Segment::Named(_)) => Vec::new(),
            };
            for key in keys {
                match (&live[&key], rest) {
                    (Value::Null, []) => drop(map.remove(&key)),
                    (live, []) => drop(map.insert(key, live.clone())),
                    (live, _) => map
                        .get_mut(&key)
                        .into_iter()
                        .for_each(|inner| copy(rest, live, inner)),
                }
            }
        }
        Value::Array(items) => {
            let live = live.as_array().map_or(&[][..], Vec::as_slice);
            let (key, mut positions) = (list_key(items, live), 0..);
            items.retain_mut(|item| {
                let index = positions.next().unwrap_or_default();
                let is_chosen = match part {
                    Part::Any => true,
                    Part::Exact(Segment::Index(chosen)) => *chosen == index,
                    Part::Exact(Segment::Named(name)) => item["name"] == *name,
                    Part::Exact(Segment::Field(_)) => false,
                };
                let counterpart = match key {
                    Some(key) => live.iter().find(|candidate| candidate[key] == item[key]),
                    None => live.get(index),
                };
                match counterpart.filter(|_| is_chosen) {
                    Some(live) => copy(rest, live, item),
                    None => return !(is_chosen && rest.is_empty()),
                }
                true
            });
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn matching_fields_become_what_is_live() {
        let ours = json!({"hooks": [{"name": "a", "on": 1}, {"name": "new", "on": 1}], "data": {"x.y": "1", "z": "1"}});
        let live = json!({"hooks": [{"name": "other"}, {"name": "a", "on": 2}], "data": {"x.y": "2", "theirs": "2"}});
        for (pattern, pointer, expected) in [
            (
                "hooks[*].on",
                "/hooks",
                json!([{"name": "a", "on": 2}, {"name": "new", "on": 1}]),
            ),
            ("hooks[0].on", "/hooks/0/on", json!(2)),
            ("hooks[name=new]", "/hooks", json!([{"name": "a", "on": 1}])),
            (r#"data["x.y"]"#, "/data", json!({"x.y": "2", "z": "1"})),
            ("data.*", "/data", json!({"x.y": "2"})),
            ("data", "/data", live["data"].clone()),
            ("spec.absent[3].x", "", ours.clone()),
        ] {
            let mut object = Object::from(ours.clone());
            pattern
                .parse::<FieldPattern>()
                .unwrap()
                .copy(&live.clone().into(), &mut object);
            assert_eq!(object.json().pointer(pointer), Some(&expected), "{pattern}");
        }
    }

    #[test]
    fn what_is_no_path_or_covers_the_identity_is_refused() {
        for bad in [
            "",
            ".a",
            "a.",
            "a..b",
            "a[",
            "a[x]",
            "a[-1]",
            "a]",
            r#"a["b"c]"#,
            "a[0]b",
            "a b",
        ] {
            assert_eq!(
                bad.parse::<FieldPattern>(),
                Err(PatternError::Syntax),
                "{bad}"
            );
        }
        for bad in ["*", "kind", "metadata", "metadata.*", "metadata.name"] {
            assert_eq!(
                bad.parse::<FieldPattern>(),
                Err(PatternError::Identity),
                "{bad}"
            );
        }
    }
}
