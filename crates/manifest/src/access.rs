//! Reading untyped JSON without a check at every step: what is absent or mistyped reads as empty.

use serde_json::Value;

/// Look-ups by JSON pointer, such as `/spec/replicas`.
pub trait Json {
    /// The value at `pointer`, or null.
    fn at(&self, pointer: &str) -> &Value;

    /// The string at `pointer`, or `""`.
    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn integer(&self, pointer: &str) -> Option<i64> {
        self.at(pointer).as_i64()
    }

    /// The integer at `pointer`, or 0: the API server leaves out counters that are zero.
    fn count(&self, pointer: &str) -> i64 {
        self.integer(pointer).unwrap_or(0)
    }

    fn flag(&self, pointer: &str) -> bool {
        self.at(pointer).as_bool().unwrap_or(false)
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    /// The condition of type `kind` in the list at `pointer`.
    fn condition_in(&self, pointer: &str, kind: &str) -> Option<Condition<'_>> {
        let found = self.items(pointer).iter().find(|c| c["type"] == kind)?;
        Some(Condition {
            status: found.text("/status"),
            reason: found.text("/reason"),
            message: found.text("/message"),
            observed_generation: found.integer("/observedGeneration"),
        })
    }

    /// The condition of type `kind` in `status.conditions`.
    fn condition(&self, kind: &str) -> Option<Condition<'_>> {
        self.condition_in("/status/conditions", kind)
    }

    /// Whether `status.conditions` has `kind` as `True`.
    fn holds(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|c| c.status == "True")
    }
}

impl Json for Value {
    fn at(&self, pointer: &str) -> &Value {
        // `Value::pointer` allocates at every step, and a wait reads thousands of objects.
        let mut steps = pointer.split('/').skip(1);
        steps
            .try_fold(self, |value, step| match value {
                Value::Array(items) => items.get(step.parse::<usize>().ok()?),
                _ if step.contains('~') => value.get(step.replace("~1", "/").replace("~0", "~")),
                _ => value.get(step),
            })
            .unwrap_or(&Value::Null)
    }
}

/// One entry of a `conditions` list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition<'a> {
    /// `True`, `False` or `Unknown`.
    pub status: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
    pub observed_generation: Option<i64>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pointers_reach_items_and_escaped_keys_and_never_fail() {
        let value = json!({"a": [{"b/c": "x"}], "n": 3});
        assert_eq!(value.text("/a/0/b~1c"), "x");
        assert_eq!(value.at(""), &value);
        assert_eq!(value.text("/n"), "");
        assert_eq!(value.count("/a/7/n"), 0);
        assert!(value.items("/n/deeper").is_empty());
    }
}
