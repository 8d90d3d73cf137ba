//! The gate between values that may be unknown and plain Rust structs.

use std::{borrow::Cow, fmt};

use schemars::JsonSchema;
use serde::{
    Deserializer, Serialize,
    de::{self, DeserializeOwned, Visitor},
};

use super::{
    Diagnostic, Step,
    decode::{Reason, Refusal, decode, decode_fields},
    derive::{self, Role},
    shape::{Attribute, Block, OnChange, Presence, Shape},
    value::{Fields, Type, Value},
};

/// A struct that holds a group of top-level attributes.
pub trait Part: DeserializeOwned + JsonSchema {}

impl<T: DeserializeOwned + JsonSchema> Part for T {}

/// The top-level attributes of a block, with their defaults. Some may be unknown until apply.
#[derive(Clone, Default, PartialEq)]
pub struct Attributes(pub(super) Fields);

impl Attributes {
    pub fn empty() -> Self {
        Self::default()
    }

    /// Sets one attribute.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.0.insert(name.to_owned(), Value::of(value));
        self
    }

    /// Makes one attribute unknown, as it is in a plan that depends on another resource.
    #[cfg(test)]
    #[must_use]
    pub fn with_unknown(mut self, name: &str) -> Self {
        self.0.insert(name.to_owned(), Value::Unknown);
        self
    }

    /// Whether an attribute is certain to have a value, even if parts of it are unknown.
    pub fn is_set(&self, name: &str) -> bool {
        !matches!(self.value(name).bare(), Value::Null | Value::Unknown)
    }

    /// Whether an attribute is certain to be null.
    pub fn is_null(&self, name: &str) -> bool {
        self.value(name).is_null()
    }

    /// The attributes that are not wholly known.
    pub fn unknown(&self) -> Vec<&str> {
        let unknown = self.0.iter().filter(|(_, value)| !value.is_known());
        unknown.map(|(name, _)| name.as_str()).collect()
    }

    /// Adds `text` to a dynamic attribute: as a line, as an item, or under `key`. Returns whether its type has room for that.
    ///
    /// What is there keeps its path, since the CLI remembers by path which parts are sensitive.
    pub fn append(&mut self, name: &str, key: &str, text: &str) -> bool {
        let added = Value::String(text.to_owned());
        match self.0.entry(name.to_owned()).or_insert(Value::Null) {
            value if value.is_null() => *value = added,
            Value::Typed(kind, value) => match (kind, &mut **value) {
                (Type::String, Value::String(lines)) => *lines = format!("{lines}\n{text}"),
                (Type::List(element), Value::List(items)) if **element == Type::String => {
                    items.push(added);
                }
                (Type::Tuple(elements), Value::List(items)) => {
                    elements.push(Type::String);
                    items.push(added);
                }
                (Type::Object(types), Value::Map(fields)) => {
                    types.insert(key.to_owned(), Type::String);
                    fields.insert(key.to_owned(), added);
                }
                _ => return false,
            },
            _ => return false,
        }
        true
    }

    /// Sets a field of one entry of a list, if there is such an entry.
    pub fn set_in_entry(&mut self, name: &str, index: usize, field: &str, value: impl Serialize) {
        if let Some(Value::List(entries)) = self.0.get_mut(name)
            && let Some(Value::Map(entry)) = entries.get_mut(index)
        {
            entry.insert(field.to_owned(), Value::of(value));
        }
    }

    /// Decodes a part, unless some of it is unknown.
    pub fn known<T: Part>(&self) -> Result<Option<T>, Diagnostic> {
        let names = names_of::<T>();
        let known = names.iter().all(|name| self.value(name).is_known());
        known.then(|| self.decode(&names)).transpose()
    }

    /// Decodes a part that must be known, as arguments are in state and during apply.
    pub fn get<T: Part>(&self) -> Result<T, Diagnostic> {
        self.decode(&names_of::<T>())
    }

    /// Whether a part is known and is the same in `other`, write-only attributes aside.
    pub fn same<T: Part>(&self, other: &Self) -> bool {
        let mut changed = names_of::<T>();
        changed
            .retain(|name| !(self.value(name).bare()).is_unchanged_from(other.value(name).bare()));
        changed.is_empty() || {
            let block = block_of::<T>();
            let is_write_only = |one: &Attribute| one.on_change == OnChange::WriteOnly;
            (changed.iter()).all(|name| block.get(&**name).is_none_or(is_write_only))
        }
    }

    pub(super) fn value(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }

    fn decode<T: Part>(&self, names: &[Name]) -> Result<T, Diagnostic> {
        decode_fields(names.iter().map(|name| (&**name, self.value(name))))
            .map_err(|refusal| refusal.into_diagnostic(&block_of::<T>()))
    }
}

/// Names only, since any value may be a secret.
impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

type Name = Cow<'static, str>;

fn block_of<T: Part>() -> Block {
    derive::block::<T>(Role::Argument).0
}

/// The attributes of a part. Deriving its schema takes far longer than asking serde,
/// which knows them unless the part is flattened.
fn names_of<T: Part>() -> Vec<Name> {
    let mut names = None;
    T::deserialize(FieldNames(&mut names)).ok();
    names.unwrap_or_else(|| block_of::<T>().into_keys().map(Name::from).collect())
}

/// Notes the fields of the struct that it is asked for, and gives none.
struct FieldNames<'a>(&'a mut Option<Vec<Name>>);

impl<'de> Deserializer<'de> for FieldNames<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("it has no values"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = Some(fields.iter().copied().map(Name::from).collect());
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// Finds what is wrong with a part, as far as its values are known.
pub(super) fn check<T: Part>(config: &Attributes) -> Vec<Diagnostic> {
    let block = block_of::<T>();
    let mut refusals = Vec::new();
    for (name, attribute) in &block {
        let value = config.value(name);
        let mut path = vec![Step::Key(name.clone())];
        if attribute.presence == Presence::Required && value.is_null() {
            let reason = Reason::Null;
            refusals.push(Refusal { path, reason });
        } else {
            probe::<T>(&attribute.shape, value, &mut path, &mut refusals);
        }
    }
    if refusals.is_empty() {
        return config.known::<T>().err().into_iter().collect();
    }
    let refusals = refusals.into_iter();
    refusals.map(|r| r.into_diagnostic(&block)).collect()
}

/// Decodes each largest known piece of `value` as if nothing else had been configured.
///
/// serde reads the fields that are there before it misses the others, so an error at or below the
/// piece is the piece's own, and one above it only comes of its being alone.
fn probe<T: Part>(shape: &Shape, value: &Value, path: &mut Vec<Step>, found: &mut Vec<Refusal>) {
    if value.is_known() {
        let alone = path.iter().rfold(value.clone(), |inner, step| match step {
            Step::Index(_) => Value::List(vec![inner]),
            Step::Key(key) | Step::Attribute(key) => Value::Map([(key.clone(), inner)].into()),
        });
        if let Err(mut refusal) = decode::<T>(&alone)
            && let Some(below) = refusal.path.get(path.len()..)
        {
            refusal.path = [path, below].concat();
            found.push(refusal);
        }
        return;
    }
    let pieces: Vec<(Step, &Shape, &Value)> = match (shape, value) {
        (Shape::List(element), Value::List(items)) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (Step::Index(index), &**element, item))
            .collect(),
        (Shape::Map(element), Value::Map(fields)) => fields
            .iter()
            .map(|(key, item)| (Step::Key(key.clone()), &**element, item))
            .collect(),
        (Shape::Object(block), Value::Map(fields)) => block
            .iter()
            .filter_map(|(name, a)| Some((Step::Key(name.clone()), &a.shape, fields.get(name)?)))
            .collect(),
        _ => Vec::new(),
    };
    for (step, shape, piece) in pieces {
        path.push(step);
        probe::<T>(shape, piece, path, found);
        path.pop();
    }
}
