//! How the objects in two clusters differ, apart from what each server or each render makes up.

use std::collections::BTreeSet;

use manifest::Json;
use serde_json::{Value, json};

use crate::site::Objects;

pub struct Side<'a> {
    pub live: Objects,
    pub rendered: &'a Objects,
}

/// Set by the server, and different in any two.
const BOOKKEEPING: [&str; 6] = [
    "/status",
    "/metadata/uid",
    "/metadata/resourceVersion",
    "/metadata/creationTimestamp",
    "/metadata/generation",
    "/metadata/managedFields",
];
/// The same, unless the chart gives them.
const ALLOCATED: [&str; 5] = [
    "clusterIP",
    "clusterIPs/0",
    "nodePort",
    "healthCheckNodePort",
    "controller-uid",
];

/// With `is_random`, a string may differ where the two renders differ, as a generated password does.
pub fn differences(theirs: &Side, ours: &Side, is_random: bool) -> Vec<String> {
    let mut found = Vec::new();
    for path in theirs
        .live
        .keys()
        .chain(ours.live.keys())
        .collect::<BTreeSet<_>>()
    {
        let (Some(their), Some(our)) = (theirs.live.get(path), ours.live.get(path)) else {
            let owner = if ours.live.contains_key(path) {
                "we have"
            } else {
                "Helm has"
            };
            found.push(format!("only {owner} {path}"));
            continue;
        };
        let written = [theirs, ours].map(|side| side.rendered.get(path).unwrap_or(&Value::Null));
        let their = &with_blank_keys(their, written[0]);
        for pointer in unequal(their, our, "") {
            let (their, our) = (their.at(&pointer), our.at(&pointer));
            let is_in_both = !their.is_null() && !our.is_null();
            let is_allocated = ALLOCATED.iter().any(|end| pointer.ends_with(end))
                && written[0]
                    .at(&pointer)
                    .as_i64()
                    .is_none_or(|port| port == 0);
            let differs_at = |pointer: &str| written[0].at(pointer) != written[1].at(pointer);
            let is_generated = is_random
                && our.is_string()
                && (differs_at(&pointer)
                    || differs_at(&pointer.replacen("/data/", "/stringData/", 1)));
            if !(is_in_both && (is_allocated || is_generated)) {
                found.push(format!(
                    "{path} {pointer}: Helm {:.80}, we {:.80}",
                    their.to_string(),
                    our.to_string()
                ));
            }
        }
    }
    found
}

/// Helm's install stores a key that has no value as empty. Its upgrade then removes the key, though nothing about it changed.
fn with_blank_keys(live: &Value, written: &Value) -> Value {
    let mut live = live.clone();
    for (key, value) in written["data"].as_object().into_iter().flatten() {
        if value.is_null() && written["kind"] == "Secret" && live["data"][key].is_null() {
            live["data"][key] = "".into();
        }
    }
    live
}

fn unequal(one: &Value, other: &Value, at: &str) -> Vec<String> {
    match (one, other) {
        _ if one == other || BOOKKEEPING.contains(&at) => Vec::new(),
        (Value::Object(a), Value::Object(b)) => {
            let keys: BTreeSet<_> = a.keys().chain(b.keys()).collect();
            let below = |key: &String| {
                let at = format!("{at}/{}", key.replace('~', "~0").replace('/', "~1"));
                unequal(&one[key], &other[key], &at)
            };
            keys.into_iter().flat_map(below).collect()
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => (0..a.len())
            .flat_map(|index| unequal(&a[index], &b[index], &format!("{at}/{index}")))
            .collect(),
        _ => vec![at.to_owned()],
    }
}

#[test]
fn only_what_a_server_or_chance_made_up_may_differ() {
    let count = |live: [Value; 2], rendered: [Value; 2], is_random| {
        let [live, rendered] =
            [live, rendered].map(|both| both.map(|one| Objects::from([("/a".to_owned(), one)])));
        let [theirs, ours] = [0, 1].map(|side| Side {
            live: live[side].clone(),
            rendered: &rendered[side],
        });
        differences(&theirs, &ours, is_random).len()
    };
    let nothing = || [json!({}), json!({})];
    let ports = || {
        [30_001, 30_002].map(|port| json!({"metadata": {"uid": port}, "spec": {"nodePort": port}}))
    };
    assert_eq!(count(ports(), nothing(), false), 0);
    assert_eq!(count(ports(), ports(), true), 1);
    let keys = || ["a", "b"].map(|key| json!({"data": {"key": key}}));
    assert_eq!(count(keys(), keys(), true), 0);
    assert_eq!(count(keys(), keys(), false), 1);
    assert_eq!(count(keys(), nothing(), true), 1);
    let lost = || [json!({"data": {"key": "a"}}), json!({"data": {}})];
    assert_eq!(count(lost(), lost(), true), 1);
    let valueless = || [(); 2].map(|()| json!({"kind": "Secret", "data": {"key": null}}));
    let ours = |value| [json!({}), json!({"data": {"key": value}})];
    assert_eq!(count(ours(""), valueless(), false), 0);
    assert_eq!(count(ours("a"), valueless(), false), 1);
    assert_eq!(count(ours(""), keys(), false), 1);
}
