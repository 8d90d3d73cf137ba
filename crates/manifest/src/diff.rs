//! What differs between two versions of an object that we would write.

use serde_json::Value;

use super::{
    FieldPath, Segment,
    field_path::list_key,
    quantity::{QUANTITY_MAPS, same_amount},
};

/// One field's old and new value. Null stands for absent.
#[derive(Clone, PartialEq, Eq)]
pub struct FieldChange {
    pub path: FieldPath,
    pub before: Value,
    pub after: Value,
}

impl FieldChange {
    pub fn new(path: FieldPath, before: &Value, after: &Value) -> Self {
        Self {
            path,
            before: before.clone(),
            after: after.clone(),
        }
    }

    /// Whether it only writes a quantity in another way, as `1000m` for `1`.
    pub fn is_respelling(&self) -> bool {
        matches!(self.path.segments(), [.., Segment::Field(map), _] if QUANTITY_MAPS.contains(&map.as_str()))
            && same_amount(&self.before, &self.after)
    }
}

/// Only the path, since either value may be a secret.
impl std::fmt::Debug for FieldChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "FieldChange({})", self.path)
    }
}

/// The fields that were added, changed or removed. A null counts as absent.
pub fn changes(old: &Value, new: &Value) -> Vec<FieldChange> {
    changes_at(&FieldPath::default(), old, new)
}

/// The same for two versions of the field at `path`.
pub(super) fn changes_at(path: &FieldPath, old: &Value, new: &Value) -> Vec<FieldChange> {
    let mut found = Vec::new();
    compare(old, new, path, &mut found);
    found
}

/// The paths of [`changes`].
pub fn changed_fields(old: &Value, new: &Value) -> Vec<FieldPath> {
    changes(old, new)
        .into_iter()
        .map(|change| change.path)
        .collect()
}

fn compare(old: &Value, new: &Value, path: &FieldPath, found: &mut Vec<FieldChange>) {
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
                found.push(FieldChange::new(path.clone(), old, new));
            }
        }
        (Value::Array(old), Value::Array(new)) => compare_lists(old, new, path, found),
        _ => found.push(FieldChange::new(path.clone(), old, new)),
    }
}

fn compare_lists(old: &[Value], new: &[Value], path: &FieldPath, found: &mut Vec<FieldChange>) {
    let whole = || FieldChange {
        path: path.clone(),
        before: old.into(),
        after: new.into(),
    };
    let Some(key) = list_key(old, new) else {
        if old.len() == new.len() && new.iter().all(Value::is_object) {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(old, new, &path.item(index, None, new), found);
            }
        } else {
            found.push(whole());
        }
        return;
    };
    let before = found.len();
    let is_in = |list: &[Value], item: &Value| list.iter().any(|other| other[key] == item[key]);
    // Only a name is part of a path. So a new port in the place of an old one is an edit of that.
    let is_swapped = |index: usize| {
        let (gone, come) = (old.get(index), new.get(index));
        key != "name"
            && gone.is_some_and(|item| !is_in(new, item))
            && come.is_some_and(|item| !is_in(old, item))
    };
    for (index, item) in new.iter().enumerate() {
        let path = path.item(index, Some(key), item);
        let counterpart = old.iter().find(|candidate| candidate[key] == item[key]);
        match counterpart.or(old.get(index).filter(|_| is_swapped(index))) {
            Some(counterpart) => compare(counterpart, item, &path, found),
            None => found.push(FieldChange::new(path, &Value::Null, item)),
        }
    }
    for (index, item) in old.iter().enumerate() {
        if !is_in(new, item) && !is_swapped(index) {
            found.push(FieldChange::new(
                path.item(index, Some(key), item),
                item,
                &Value::Null,
            ));
        }
    }
    let reordered = old.iter().zip(new).any(|(old, new)| old[key] != new[key]);
    if found.len() == before && reordered {
        found.push(whole());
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
    fn no_two_changes_share_a_path() {
        let ports = |ports: &[u16]| ports.iter().map(|port| json!({"port": port})).collect();
        for (old, new, expected) in [
            (&[80][..], &[8080][..], "[0].port"),
            (&[80, 81], &[81, 82], "[1] [0]"),
            (&[80, 81, 82], &[80, 91], "[1].port [2]"),
        ] {
            assert_eq!(paths(&ports(old), &ports(new)).join(" "), expected);
        }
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
