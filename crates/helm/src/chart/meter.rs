//! Bounds the work of listing the ways in which values break a schema.
//!
//! The validator remembers a reference's verdict, but lists its errors anew for each path that leads
//! to it: 22 nested `anyOf` give millions. It has no limit and cannot be interrupted. So each subschema
//! gets a keyword of ours, which adds up what its errors might weigh and unwinds past the limit.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use jsonschema::{Keyword, ValidationError, ValidationOptions, Validator};
use serde_json::Value;

use crate::values::{Values, weight_of};

pub const MAX_VIOLATION_BYTES: usize = 256 << 20;
const KEYWORD: &str = "x-meter";
/// An error with its paths.
const ERROR_WEIGHT: usize = 1024;
/// A verdict takes only time.
const VERDICT_WEIGHT: usize = 64;

/// The bytes counted so far. Clones share them.
#[derive(Clone, Default)]
pub struct Meter {
    spent: Arc<AtomicUsize>,
}

impl Meter {
    /// Whether the total is still within the limit.
    pub fn spend(&self, bytes: usize) -> bool {
        let bytes = bytes.min(MAX_VIOLATION_BYTES);
        self.spent.fetch_add(bytes, Ordering::Relaxed) + bytes < MAX_VIOLATION_BYTES
    }

    pub fn mark(&self, subschema: &mut Values) {
        // Data cannot be marked, yet a reference may lead into it and on from there.
        let mut data = ["const", "enum", "default", "examples"]
            .iter()
            .filter_map(|key| subschema.get(*key));
        if data.any(holds_reference) {
            self.spend(MAX_VIOLATION_BYTES);
        }
        subschema.insert(KEYWORD.into(), true.into());
    }

    /// `way` is the most that an error may take to spell out how it was reached.
    pub fn attach<'a>(&self, options: ValidationOptions<'a>, way: usize) -> ValidationOptions<'a> {
        let meter = self.clone();
        options.with_keyword(KEYWORD, move |subschema, _, _| {
            let own = |keys: &'static [&str]| keys.iter().filter_map(|key| subschema.get(*key));
            let branches =
                own(&["allOf", "anyOf", "oneOf", "required"]).filter_map(Value::as_array);
            Ok(Box::new(Toll {
                meter: meter.clone(),
                errors: 1 + branches.map(Vec::len).sum::<usize>(),
                quoted: own(&["const", "enum", "not", "pattern"])
                    .map(weight_of)
                    .sum::<usize>()
                    + way,
            }))
        })
    }

    /// Whether a validator that this is attached to lists its errors within the limit.
    pub fn allows(&self, validator: &Validator, instance: &Value) -> bool {
        self.spend(0)
            && catch_unwind(AssertUnwindSafe(|| validator.iter_errors(instance).count())).is_ok()
    }
}

/// A keyword is not told the way to it, so each visit pays for the longest that there can be. At each
/// level of the instance, that way takes one reference down and at most `in_place` that stay there.
pub fn longest_way(schema: &Value, in_place: usize, instance: &Value) -> usize {
    let hops = (in_place + 1).saturating_mul(longest(instance, &|_| 1) + 1);
    let pointer = |value| longest(value, &|key| 1 + key.len());
    let way = hops
        .saturating_mul(pointer(schema))
        .saturating_add(pointer(instance));
    way.min(MAX_VIOLATION_BYTES)
}

/// The most that the keys on one path into `value` measure together.
fn longest(value: &Value, measure: &impl Fn(&str) -> usize) -> usize {
    let through = |key, inner| measure(key) + longest(inner, measure);
    match value {
        Value::Object(map) => map.iter().map(|(key, inner)| through(key, inner)).max(),
        Value::Array(items) => items.iter().map(|item| through("0", item)).max(),
        _ => None,
    }
    .unwrap_or(0)
}

struct Toll {
    meter: Meter,
    /// How many errors one visit may give, each with a copy of the value.
    errors: usize,
    /// What those copy of the subschema, and of the way to it.
    quoted: usize,
}

impl Toll {
    fn take(&self, bytes: usize) {
        if !self.meter.spend(bytes) {
            resume_unwind(Box::new(()));
        }
    }
}

impl<'i> Keyword<'i> for Toll {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        self.take(self.quoted + self.errors * (ERROR_WEIGHT + weight_of(instance)));
        Ok(())
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        self.take(VERDICT_WEIGHT);
        true
    }
}

pub const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

pub fn holds_reference(value: &Value) -> bool {
    match value {
        Value::Object(map) => {
            (map.iter()).any(|(key, inner)| REFERENCES.contains(&&**key) || holds_reference(inner))
        }
        Value::Array(items) => items.iter().any(holds_reference),
        _ => false,
    }
}

/// Whether a subschema may follow a reference without going down into the instance.
pub fn refers_in_place(subschema: &Value) -> bool {
    match subschema {
        Value::Object(map) => map.iter().any(|(key, inner)| match &**key {
            "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => refers_in_place(inner),
            "dependencies" | "dependentSchemas" => holds_reference(inner),
            key => REFERENCES.contains(&key),
        }),
        Value::Array(items) => items.iter().any(refers_in_place),
        _ => false,
    }
}
