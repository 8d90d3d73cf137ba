//! What differs between two versions of an object that we would write.

use serde_json::Value;

use super::{FieldPath, field_path::list_key};

/// The fields that were added, changed or removed. A null counts as absent.
pub fn changed_fields(old: &Value, new: &Value) -> Vec<FieldPath> {
    let mut found = Vec::new();
    compare(old, new, &FieldPath::default(), &mut found);
    found
}

fn compare(old: &Value, new: &Value, path: &FieldPath, found: &mut Vec<FieldPath>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            let before = found.len();
            let keys = [old, new]
                .into_iter()
                .filter_map(Value::as_object)
                .flat_map(|map| map.keys());
            for key in keys.collect::<std::collections::BTreeSet<_>>() {
                compare(&old[key], &new[key], &path.field(key), found);
            }
            // An empty mapping can mean something: `emptyDir: {}`.
            if found.len() == before && old.is_null() != new.is_null() {
                found.push(path.clone());
            }
        }
        (Value::Array(old), Value::Array(new)) => compare_lists(old, new, path, found),
        _ => found.push(path.clone()),
    }
}

fn compare_lists(old: &[Value], new: &[Value], path: &FieldPath, found: &mut Vec<FieldPath>) {
    let Some(key) = list_key(old, new) else {
        if old.len() == new.len() && new.iter().all(Value::is_object) {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(old, new, &path.item(index, None, new), found);
            }
        } else {
            found.push(path.clone());
        }
        return;
    };
    let before = found.len();
    for (index, item) in new.iter().enumerate() {
        let path = path.item(index, Some(key), item);
        match old.iter().find(|candidate| candidate[key] == item[key]) {
            Some(counterpart) => compare(counterpart, item, &path, found),
            None => found.push(path),
        }
    }
    for (index, item) in old.iter().enumerate() {
        if !new.iter().any(|candidate| candidate[key] == item[key]) {
            found.push(path.item(index, Some(key), item));
        }
    }
    let reordered = old.iter().zip(new).any(|(old, new)| old[key] != new[key]);
    if found.len() == before && reordered {
        found.push(path.clone());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(old: &Value, new: &Value) -> Vec<String> {
        changed_fields(old, new)
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    #[test]
    fn items_are_followed_by_name_and_values_are_never_shown() {
        let old = json!({"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}], "data": {"tls.crt": "x"}});
        let new = json!({"env": [{"name": "C", "value": "3"}, {"name": "A", "value": "secret"}], "data": {}});
        assert_eq!(
            paths(&old, &new),
            [
                "data[\"tls.crt\"]",
                "env[name=C]",
                "env[name=A].value",
                "env[name=B]"
            ]
        );
    }

    #[test]
    fn order_and_empty_mappings_count_but_nulls_do_not() {
        let (a, b) = (json!({"name": "a"}), json!({"name": "b"}));
        assert_eq!(
            paths(&json!({"init": [a, b]}), &json!({"init": [b, a]})),
            ["init"]
        );
        assert_eq!(paths(&json!({}), &json!({"emptyDir": {}})), ["emptyDir"]);
        assert!(paths(&json!({"a": {"b": 1}}), &json!({"a": {"b": 1, "c": null}})).is_empty());
    }
}
