//! Server-side apply and merge patches, with their `managedFields`. Every list is atomic.

use std::collections::BTreeSet;

use manifest::{Json, Object};
use serde_json::{Map, Value, json};

type Path = Vec<String>;

struct Entry {
    manager: String,
    operation: String,
    paths: BTreeSet<Path>,
}

/// A forced apply: the manager's fields become these, and it takes those that it changes from others.
pub fn apply(live: Option<&Object>, object: &Object, manager: &str) -> Object {
    let mut next = live.cloned().unwrap_or_else(|| json!({}).into());
    let (paths, mut entries) = (owned_paths(object), entries_of(&next));
    let earlier = take(&mut entries, manager, "Apply");
    for path in earlier.difference(&paths) {
        let is_filled = at(&next, path)
            .as_object()
            .is_some_and(|map| !map.is_empty());
        if !is_filled && !entries.iter().any(|other| other.paths.contains(path)) {
            next.remove(&path.iter().map(String::as_str).collect::<Vec<_>>());
        }
    }
    merge(next.json_mut(), object.json());
    record(live, next, entries, (manager, "Apply"), paths)
}

/// A merge patch, or without `live` a create. The manager gains the fields that it changes.
pub fn patch(live: Option<&Object>, patch: &Value, manager: &str) -> Object {
    let mut next = live.cloned().unwrap_or_else(|| json!({}).into());
    merge(next.json_mut(), patch);
    // Nothing reads who owns the fields of these, and they are most of all writes.
    if next.kind() == "Lease" || next.text("/type") == "helm.sh/release.v1" {
        return next;
    }
    let mut entries = entries_of(&next);
    let mut paths = take(&mut entries, manager, "Update");
    let is_changed = |path: &Path| live.is_none_or(|live| at(live, path) != at(&next, path));
    paths.extend(owned_paths(&next).into_iter().filter(is_changed));
    paths.retain(|path| !at(&next, path).is_null());
    record(live, next, entries, (manager, "Update"), paths)
}

fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(fields) = patch else {
        return target.clone_from(patch);
    };
    if !target.is_object() {
        *target = Map::new().into();
    }
    for (key, value) in fields {
        match (value, target.as_object_mut()) {
            (Value::Null, Some(target)) => drop(target.remove(key)),
            _ => merge(&mut target[key], value),
        }
    }
}

fn record(
    live: Option<&Object>,
    mut next: Object,
    mut entries: Vec<Entry>,
    (manager, operation): (&str, &str),
    paths: BTreeSet<Path>,
) -> Object {
    for other in &mut entries {
        let is_unchanged = |path: &Path| live.is_some_and(|live| at(live, path) == at(&next, path));
        other.paths.retain(is_unchanged);
    }
    entries.push(Entry {
        manager: manager.into(),
        operation: operation.into(),
        paths,
    });
    entries.retain(|entry| !entry.paths.is_empty());
    entries.sort_by(|one, other| one.manager.cmp(&other.manager));
    let stored = entries.iter().map(|entry| {
        let mut stored = json!({"manager": entry.manager, "operation": entry.operation, "apiVersion": next.api_version()});
        for path in &entry.paths {
            let place = &mut stored["fieldsV1"];
            let leaf = path.iter().fold(place, |place, key| &mut place[format!("f:{key}")]);
            *leaf = Map::new().into();
        }
        stored
    });
    let stored: Value = stored.collect();
    next.set(&["metadata", "managedFields"], stored);
    next
}

fn take(entries: &mut Vec<Entry>, manager: &str, operation: &str) -> BTreeSet<Path> {
    let is_it = |entry: &mut Entry| entry.manager == manager && entry.operation == operation;
    let found = entries.extract_if(.., is_it);
    found.flat_map(|entry| entry.paths).collect()
}

fn entries_of(object: &Object) -> Vec<Entry> {
    let entry = |stored: &Value| {
        let mut paths = BTreeSet::new();
        leaves(&stored["fieldsV1"], "f:".len(), &mut Vec::new(), &mut paths);
        Entry {
            manager: stored.text("/manager").into(),
            operation: stored.text("/operation").into(),
            paths,
        }
    };
    object
        .items("/metadata/managedFields")
        .iter()
        .map(entry)
        .collect()
}

fn owned_paths(object: &Object) -> BTreeSet<Path> {
    let mut paths = BTreeSet::new();
    let roots: [&[&str]; 5] = [
        &["metadata", "labels"],
        &["metadata", "annotations"],
        &["spec"],
        &["data"],
        &["rules"],
    ];
    for root in roots {
        let mut path: Path = root.iter().map(ToString::to_string).collect();
        leaves(at(object, &path), 0, &mut path, &mut paths);
    }
    paths
}

/// `prefix` is the length of what comes before the name in each key.
fn leaves(value: &Value, prefix: usize, path: &mut Path, found: &mut BTreeSet<Path>) {
    match value {
        Value::Null => {}
        Value::Object(fields) if !fields.is_empty() => {
            for (key, below) in fields {
                path.push(key[prefix..].to_owned());
                leaves(below, prefix, path, found);
                path.pop();
            }
        }
        _ => drop(found.insert(path.clone())),
    }
}

fn at<'a>(object: &'a Object, path: &[String]) -> &'a Value {
    path.iter().fold(object.json(), |value, key| &value[key])
}
