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
            // An empty label is a value, and so is that of an argument or an environment variable.
            let is_entry = fields.contains_key("name");
            let is_text = |key: &str| {
                ["labels", "annotations"].contains(&key) || (is_entry && key == "value")
            };
            for (key, value) in fields.iter_mut().filter(|(key, _)| !is_text(key)) {
                fill(value, &live[key], &before[key]);
            }
        }
        Value::Array(items) => {
            // Without names, only a list that has kept its length can be paired by position.
            let fits = |list: &Value| list.items("").len() == items.len();
            let is_in_step = fits(live) && (before.is_null() || fits(before));
            for (index, item) in items.iter_mut().enumerate() {
                let [live, before] = [live, before].map(|list| match item["name"].as_str() {
                    Some(name) => list.items("").iter().find(|other| other["name"] == name),
                    None => list.get(index).filter(|_| is_in_step),
                });
                if let Some(live) = live.filter(|_| item.is_object()) {
                    fill(item, live, before.unwrap_or(&Value::Null));
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::object;

    #[test]
    fn list_items_are_paired_by_name_or_else_by_position() {
        let filled = |wanted: &str, live: &str, before: &str| {
            let [mut wanted, live, before] =
                [wanted, live, before].map(|list| object(&format!("spec: {{list: {list}}}")));
            keep_filled(&mut wanted, &live, Some(&before));
            wanted.at("/spec/list").to_string().contains("filled")
        };
        let (named, live) = (
            "[{name: b, id: ''}]",
            "[{name: a, id: x}, {name: b, id: filled}]",
        );
        assert!(filled(named, live, named));
        assert!(!filled(named, live, live));
        assert!(filled("[{id: ''}]", "[{id: filled}]", "[{id: ''}]"));
        assert!(!filled(
            "[{id: ''}]",
            "[{id: filled}, {id: x}]",
            "[{id: ''}]"
        ));
        assert!(!filled(
            "[{name: a, value: ''}]",
            "[{name: a, value: filled}]",
            "[]"
        ));
        assert!(!filled("['']", "[filled]", "['']"));
    }
}
