//! What a wait keeps of the objects that it watches.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::{Object, ObjectKey, Snapshot};

pub trait Store: Default {
    /// The fields of a kind that the store reads. The rest of a watch event is skipped unparsed.
    fn fields(_api_version: &str, _kind: &str) -> Fields<'static> {
        Fields::All
    }

    fn put(&mut self, object: Object);

    fn forget(&mut self, key: &ObjectKey);
}

impl Store for Snapshot {
    fn put(&mut self, object: Object) {
        self.insert(object);
    }

    fn forget(&mut self, key: &ObjectKey) {
        self.remove(key);
    }
}

/// A part of a JSON document, as a deserializer of just that part. On a list it applies to each item.
#[derive(Clone, Copy)]
pub enum Fields<'a> {
    All,
    /// These keys whole, and of those others what their own `Fields` say.
    Only(&'a [&'a str], &'a [(&'a str, Fields<'a>)]),
}

impl Fields<'_> {
    fn below(self, key: &str) -> Option<Self> {
        match self {
            Self::Only(whole, parts) if !whole.contains(&key) => {
                let (_, part) = parts.iter().find(|(name, _)| *name == key)?;
                Some(*part)
            }
            Self::Only(..) | Self::All => Some(Self::All),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Fields<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Value, D::Error> {
        match self {
            Self::All => serde::Deserialize::deserialize(source),
            Self::Only(..) => source.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping or a list")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if let Some(part) = self.below(&key) {
                kept.insert(key, entries.next_value_seed(part)?);
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(Value::Object(kept))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_named_fields_are_kept_in_mappings_and_in_their_lists() {
        const NAME: Fields = Fields::Only(&["name"], &[]);
        const FIELDS: Fields = Fields::Only(&["whole"], &[("items", NAME), ("none", NAME)]);
        let text = r#"{"whole": {"a": [1]}, "items": [{"name": "n", "env": [{}]}], "none": null, "bulk": [2]}"#;
        let kept = FIELDS.deserialize(&mut serde_json::Deserializer::from_str(text));
        assert_eq!(
            kept.unwrap(),
            json!({"whole": {"a": [1]}, "items": [{"name": "n"}], "none": null})
        );
    }
}
