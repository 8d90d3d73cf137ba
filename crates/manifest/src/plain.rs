//! Objects that are valid on their face, so that no server need be asked.

use serde_json::Value;

use super::{DnsSubdomain, Json, Object};

/// Well below the limits on a ConfigMap and on its annotations.
const SMALL: usize = 200_000;

fn is_word(text: &str) -> bool {
    let is_inner = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_end = |c: char| c.is_ascii_alphanumeric();
    text.len() < 64
        && text.chars().all(is_inner)
        && text.starts_with(is_end)
        && text.ends_with(is_end)
}

fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => prefix.parse::<DnsSubdomain<253>>().is_ok() && is_word(name),
        None => is_word(key),
    }
}

pub(super) fn is_label(key: &str, value: &str) -> bool {
    is_key(key) && (value.is_empty() || is_word(value))
}

/// Whether it is a small ConfigMap with nothing unusual in it. Releases have these by the hundred.
pub fn is_plain_config_map(object: &Object) -> bool {
    let has = |pointer: &str, test: &dyn Fn(&str, &Value) -> bool| match object.at(pointer) {
        Value::Object(map) => map.iter().all(|(key, value)| test(key, value)),
        other => other.is_null(),
    };
    object.is("", "ConfigMap")
        && object.name().parse::<DnsSubdomain<253>>().is_ok()
        && has("", &|key, _| {
            ["apiVersion", "kind", "metadata", "data"].contains(&key)
        })
        && has("/metadata", &|key, _| {
            ["name", "namespace", "labels", "annotations"].contains(&key)
        })
        && has("/metadata/labels", &|key, value| {
            is_key(key) && is_word(value.text(""))
        })
        && has("/metadata/annotations", &|key, value| {
            is_key(key) && value.is_string()
        })
        && has("/data", &|key, value| is_word(key) && value.is_string())
        && object.json().to_string().len() < SMALL
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn anything_unusual_is_left_to_the_server() {
        let plain = Object::from(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "labels": {"a.io/b": "c"}}, "data": {"k": "v"}}),
        );
        assert!(is_plain_config_map(&plain));
        for (path, value) in [
            (&["data", "port"][..], json!(8080)),
            (&["data", "a b"], json!("v")),
            (&["data", "k"], json!("v".repeat(SMALL))),
            (&["metadata", "name"], json!("A")),
            (&["metadata", "labels", "a"], json!("1.0+build")),
            (&["metadata", "annotations", "a/b/c"], json!("v")),
            (&["immutible"], json!(true)),
        ] {
            let mut object = plain.clone();
            object.set(path, value);
            assert!(!is_plain_config_map(&object), "{path:?}");
        }
    }
}
