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
    /// Where the stack stood when the validator was called.
    base: Arc<AtomicUsize>,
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

    pub fn attach<'a>(&self, options: ValidationOptions<'a>) -> ValidationOptions<'a> {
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
                    .sum(),
            }))
        })
    }

    /// Whether a validator that this is attached to lists its errors within the limit.
    pub fn allows(&self, validator: &Validator, instance: &Value) -> bool {
        self.base.store(stack_position(), Ordering::Relaxed);
        self.spend(0)
            && catch_unwind(AssertUnwindSafe(|| validator.iter_errors(instance).count())).is_ok()
    }
}

fn stack_position() -> usize {
    let here = 0_u8;
    (&raw const here).addr()
}

struct Toll {
    meter: Meter,
    /// How many errors one visit may give, each with a copy of the value.
    errors: usize,
    /// What those copy of the subschema.
    quoted: usize,
}

impl Toll {
    fn take(&self, bytes: usize) {
        // An error spells out the way to it. A keyword is not told that way, but the stack grows with it.
        let base = self.meter.base.load(Ordering::Relaxed);
        if !self
            .meter
            .spend(bytes + base.abs_diff(stack_position()) / 16)
        {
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
