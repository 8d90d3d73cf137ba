//! Fields that a document leaves empty for a provider to fill.
//!
//! Kamaji fills in OpenStack's `apiServerFixedIP: ""`, and AKS's webhook its `sshPublicKey: ""`.
//! Neither may change afterwards, so writing the blank again would have every update refused.

use manifest::{Json, Object};
use serde_json::Value;

/// Gives each empty string in `wanted`'s spec its live value, unless the user has just emptied it.
/// `before` is the document as it was last applied.
pub fn keep_filled(wanted: &mut Object, live: &Object, before: Option<&Object>) {
    if let Some(spec) = wanted.json_mut().get_mut("spec") {
        let before = before.map_or(&Value::Null, |before| before.at("/spec"));
        fill(spec, live.at("/spec"), before);
    }
}

fn fill(wanted: &mut Value, live: &Value, before: &Value) {
    match wanted {
        Value::String(text) if text.is_empty() && before.text("").is_empty() => {
            text.push_str(live.text(""));
        }
        Value::Object(fields) => {
            // An empty label is a value. Lists are left out, since their items cannot be paired safely.
            for (key, value) in fields
                .iter_mut()
                .filter(|(key, _)| !["labels", "annotations"].contains(&key.as_str()))
            {
                fill(value, &live[key], &before[key]);
            }
        }
        _ => {}
    }
}
