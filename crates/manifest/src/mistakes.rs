//! Finding the field at fault where the server's refusal names none.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{
    FieldPath, Object, Segment, field_path::list_key, is_built_in, plain::is_label,
    quantity::is_quantity,
};

/// Each as `path: problem`, with no value.
pub fn mistakes(object: &Object) -> Vec<String> {
    let mut found = Vec::new();
    search(object, &FieldPath::default(), object.json(), &mut found);
    found
}

fn search(object: &Object, path: &FieldPath, value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Object(map) => {
            for (key, inner) in map {
                search(object, &path.field(key), inner, found);
            }
        }
        Value::Array(items) => {
            let key = list_key(items, items);
            for (index, item) in items.iter().enumerate() {
                search(object, &path.item(index, key, item), item, found);
            }
        }
        Value::String(text) => {
            found.extend(problem(object, path, text).map(|problem| format!("{path}: {problem}")));
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn problem(object: &Object, path: &FieldPath, text: &str) -> Option<&'static str> {
    let [.., Segment::Field(parent), Segment::Field(key)] = path.segments() else {
        return None;
    };
    let is_built_in = is_built_in(object.group());
    let is_base64 = || {
        BASE64_STANDARD
            .decode(text.replace(['\r', '\n'], ""))
            .is_ok()
    };
    match (parent.as_str(), key.as_str()) {
        ("limits" | "requests" | "hard" | "capacity", _) | ("emptyDir", "sizeLimit")
            if is_built_in && !is_quantity(text) =>
        {
            Some("must be a quantity, such as 500m, 2, 512Mi or 1Gi")
        }
        ("data", _) if object.is("", "Secret") && !is_base64() => {
            Some("must be base64. Encode it, or put it under stringData")
        }
        ("binaryData", _) | (_, "caBundle") if is_built_in && !is_base64() => {
            Some("must be base64")
        }
        ("labels" | "matchLabels" | "nodeSelector", _)
            if (is_built_in || path.is_within(&["metadata"])) && !is_label(key, text) =>
        {
            Some("is not a valid label")
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_mistake_is_named_by_its_path() {
        let object = json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"labels": {"fine": "", "version": "1+build"}},
            "data": {"fine": "YQ==\n", "plain": "not base64!"},
            "containers": [{"name": "a", "limits": {"cpu": "1e3", "memory": "1GB"}}],
        });
        let found = mistakes(&object.into());
        let paths: Vec<_> = found
            .iter()
            .filter_map(|one| one.split(':').next())
            .collect();
        assert_eq!(
            paths,
            [
                "containers[name=a].limits.memory",
                "data.plain",
                "metadata.labels.version"
            ]
        );
    }
}
