//! The one planner: what changes, what is replaced, and which computed values are promised.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Attributes, Diagnostic, Schema,
    shape::{OnChange, Presence},
    value::{Fields, Value},
};

/// A plan in the making, which a resource may refine.
///
/// Left alone, it keeps every computed attribute when no argument changes, and otherwise makes them
/// all unknown but the `x-stable` ones.
pub struct Plan {
    prior: Option<Attributes>,
    changed: bool,
    replacing: Vec<String>,
    refined: BTreeMap<String, Value>,
    /// Added to the private data. The delete half of a replacement sees the notes of its create's plan.
    pub notes: BTreeMap<String, String>,
}

impl Plan {
    pub(super) fn new(schema: &Schema, config: &Attributes, prior: Option<Attributes>) -> Self {
        let mut changed = prior.is_none();
        let mut replacing = Vec::new();
        for (name, attribute) in &schema.attributes {
            let Some(before) = prior.as_ref().map(|prior| prior.value(name)) else {
                break;
            };
            if attribute.presence == Presence::Computed
                || attribute.on_change == OnChange::WriteOnly
                || config.value(name).is_unchanged_from(before)
            {
                continue;
            }
            changed = true;
            // Only an import leaves a required argument null, and filling it in renames nothing.
            let imported = attribute.presence == Presence::Required && before.is_null();
            if attribute.on_change == OnChange::Replace && !imported {
                replacing.push(name.clone());
            }
        }
        Self {
            prior,
            changed,
            replacing,
            refined: BTreeMap::new(),
            notes: BTreeMap::new(),
        }
    }

    /// Whether, as things stand, apply will create, update or replace.
    pub fn is_change(&self) -> bool {
        self.changed
    }

    /// Whether an `x-replace` argument changes or is unknown.
    pub fn replaces(&self) -> bool {
        !self.replacing.is_empty()
    }

    /// Says that this `x-replace` argument is only spelled differently, so that it replaces nothing.
    pub fn respelled(&mut self, name: &str) {
        self.replacing.retain(|replacing| replacing != name);
    }

    /// Plans an update even if no argument changes.
    pub fn update(&mut self) {
        self.changed = true;
    }

    /// Promises the value of a computed attribute. A new value is a change.
    ///
    /// The CLI plans again during apply, and fails if the promise is then another.
    pub fn set(&mut self, name: &str, value: impl Serialize) {
        self.refine(name, Value::of(value));
    }

    /// Promises that a computed attribute stays as it is. In a create it remains unknown.
    pub fn keep(&mut self, name: &str) {
        self.refine(name, self.before(name).clone());
    }

    /// Leaves a computed attribute open until apply, even a stable one. That is a change.
    pub fn after_apply(&mut self, name: &str) {
        self.refine(name, Value::Unknown);
    }

    fn refine(&mut self, name: &str, value: Value) {
        self.changed |= !value.is_unchanged_from(self.before(name).bare())
            && !value.is_unchanged_from(self.before(name));
        self.refined.insert(name.to_owned(), value);
    }

    fn before(&self, name: &str) -> &Value {
        let prior = self.prior.as_ref();
        prior.map_or(&Value::Unknown, |prior| prior.value(name))
    }

    /// The planned attributes, and the names of those that force a replacement.
    pub(super) fn finish(
        mut self,
        schema: &Schema,
        config: Attributes,
    ) -> Result<(Fields, Vec<String>), Diagnostic> {
        let mut planned = config.0;
        for (name, attribute) in &schema.attributes {
            if attribute.presence != Presence::Computed {
                continue;
            }
            let value = self.refined.remove(name).unwrap_or_else(|| {
                let before = self.before(name);
                let stable = attribute.on_change == OnChange::Stable && !before.is_null();
                if !self.changed || (stable && !self.replaces()) {
                    before.clone()
                } else {
                    Value::Unknown
                }
            });
            planned.insert(name.clone(), value);
        }
        if let Some(name) = self.refined.keys().next() {
            return Err(Diagnostic::bug(format!("`{name}` is not computed.")));
        }
        Ok((schema.recorded(planned)?, self.replacing))
    }
}
