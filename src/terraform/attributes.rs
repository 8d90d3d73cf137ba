//! The gate between values that may be unknown and plain Rust structs.

use std::fmt;

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Diagnostic, Step,
    decode::{Reason, Refusal, decode},
    derive::{self, Role},
    shape::{Block, OnChange, Presence, Shape},
    value::{Fields, Value},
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

    /// Decodes a part, unless some of it is unknown.
    pub fn known<T: Part>(&self) -> Result<Option<T>, Diagnostic> {
        let block = block_of::<T>();
        let known = block.keys().all(|name| self.value(name).is_known());
        known.then(|| self.decode(&block)).transpose()
    }

    /// Decodes a part that must be known, as arguments are in state and during apply.
    pub fn get<T: Part>(&self) -> Result<T, Diagnostic> {
        self.decode(&block_of::<T>())
    }

    /// Whether a part is known and is the same in `other`, write-only attributes aside.
    pub fn same<T: Part>(&self, other: &Self) -> bool {
        block_of::<T>()
            .iter()
            .filter(|(_, attribute)| attribute.on_change != OnChange::WriteOnly)
            .all(|(name, _)| {
                self.value(name)
                    .bare()
                    .is_unchanged_from(other.value(name).bare())
            })
    }

    pub(super) fn value(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }

    fn decode<T: Part>(&self, block: &Block) -> Result<T, Diagnostic> {
        let own = block.keys().map(|n| (n.clone(), self.value(n).clone()));
        decode(&Value::Map(own.collect())).map_err(|refusal| refusal.into_diagnostic(block))
    }
}

/// Names only, since any value may be a secret.
impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

fn block_of<T: Part>() -> Block {
    derive::block::<T>(Role::Argument).0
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
