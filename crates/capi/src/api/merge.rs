//! Adding one version of a Cluster to another and taking it away again, as server-side apply would.

use manifest::{FieldPath, Json};
use serde_json::Value;

/// The lists of a Cluster whose items merge by name. Any other list is one value.
const BY_NAME: [&str; 4] = [
    "machineDeployments",
    "machinePools",
    "overrides",
    "variables",
];

/// A variable's value may hold a list under one of these keys too, with any items.
fn is_by_name(key: &str, lists: [&[Value]; 2]) -> bool {
    BY_NAME.contains(&key)
        && lists
            .into_iter()
            .flatten()
            .all(|item| item["name"].is_string())
}

fn namesake(items: &[Value], item: &Value) -> Option<usize> {
    items.iter().position(|other| other["name"] == item["name"])
}

/// Writes `top` over `base`. A null changes nothing.
pub fn over(base: &mut Value, top: &Value) {
    over_at("", base, top);
}

fn over_at(key: &str, base: &mut Value, top: &Value) {
    match (base, top) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(top)) => {
            for (key, top) in top {
                over_at(key, base.entry(key).or_insert(Value::Null), top);
            }
        }
        (Value::Array(base), Value::Array(top)) if is_by_name(key, [base, top]) => {
            for item in top {
                match namesake(base, item) {
                    Some(at) => over_at("", &mut base[at], item),
                    None => base.push(item.clone()),
                }
            }
        }
        (base, top) => base.clone_from(top),
    }
}

/// The fields of `whole` that `part` does not have, or null if there are none.
pub fn without(whole: &Value, part: &Value) -> Value {
    without_at("", whole, part).unwrap_or_default()
}

fn without_at(key: &str, whole: &Value, part: &Value) -> Option<Value> {
    let rest: Value = match (whole, part) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            let rest = |(key, field): (&String, &Value)| {
                Some((key.clone(), without_at(key, field, &part[key])?))
            };
            fields.iter().filter_map(rest).collect()
        }
        (Value::Array(items), Value::Array(parts)) if is_by_name(key, [items, parts]) => {
            let rest = |item: &Value| {
                let Some(at) = namesake(parts, item) else {
                    return Some(item.clone());
                };
                let mut rest = without_at("", item, &parts[at])?;
                rest["name"] = item["name"].clone();
                Some(rest)
            };
            items.iter().filter_map(rest).collect()
        }
        (_, Value::Null) => whole.clone(),
        _ => return None,
    };
    (!is_empty(&rest)).then_some(rest)
}

/// Takes out of `whole` the named items that `last` has and `next` lacks. What was defaulted in such an item goes with it.
pub fn drop_items(whole: &mut Value, last: &Value, next: &Value) {
    for (key, field) in whole.as_object_mut().into_iter().flatten() {
        let (earlier, later) = (last[key].items(""), next[key].items(""));
        match field {
            Value::Array(items) if is_by_name(key, [items, earlier]) => {
                items.retain_mut(
                    |item| match [earlier, later].map(|list| namesake(list, item)) {
                        [Some(was), Some(is)] => {
                            drop_items(item, &earlier[was], &later[is]);
                            true
                        }
                        [was, _] => was.is_none(),
                    },
                );
            }
            other => drop_items(other, &last[key], &next[key]),
        }
    }
}

/// The fields to which both give a value, but not the same.
pub fn conflicts(one: &Value, other: &Value) -> Vec<FieldPath> {
    conflicts_at("", &FieldPath::default(), one, other)
}

fn conflicts_at(key: &str, path: &FieldPath, one: &Value, other: &Value) -> Vec<FieldPath> {
    match (one, other) {
        _ if one.is_null() || other.is_null() || one == other => Vec::new(),
        (Value::Object(fields), Value::Object(_)) => (fields.iter())
            .flat_map(|(key, field)| conflicts_at(key, &path.field(key), field, &other[key]))
            .collect(),
        (Value::Array(items), Value::Array(others)) if is_by_name(key, [items, others]) => (items
            .iter())
        .filter_map(|item| Some((item, &others[namesake(others, item)?])))
        .flat_map(|(item, other)| conflicts_at("", &path.item(0, Some("name"), item), item, other))
        .collect(),
        _ => vec![path.clone()],
    }
}

/// v1beta2 refuses an empty list or object, so these are all ways to spell an absence.
pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.is_empty(),
        Value::Array(_) => value.items("").is_empty(),
        _ => value.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pools_merge_by_name_and_other_lists_are_one_value() {
        let base =
            json!({"machinePools": [{"name": "a", "replicas": 1}, {"name": "b"}], "cidrs": [1]});
        let top =
            json!({"machinePools": [{"name": "a", "gates": [{"name": "g"}]}], "more": {"x": true}});
        let mut whole = base.clone();
        over(&mut whole, &top);
        assert_eq!(
            whole["machinePools"],
            json!([{"name": "a", "replicas": 1, "gates": [{"name": "g"}]}, {"name": "b"}])
        );
        assert_eq!(without(&whole, &base), top);
        assert_eq!(without(&base, &whole), Value::Null);
        assert_eq!(conflicts(&base, &top), []);

        let mut unnamed = json!({"overrides": ["a", "b"]});
        assert_eq!(
            without(&unnamed, &json!({"overrides": [null]})),
            Value::Null
        );
        over(&mut unnamed, &json!({"overrides": ["c"]}));
        assert_eq!(unnamed, json!({"overrides": ["c"]}));

        let rival = json!({"machinePools": [{"name": "a", "replicas": 2}], "cidrs": [1, 2]});
        let paths = conflicts(&base, &rival);
        assert_eq!(
            paths.iter().map(ToString::to_string).collect::<Vec<_>>(),
            ["cidrs", "machinePools[name=a].replicas"]
        );
    }
}
