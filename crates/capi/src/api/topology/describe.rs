//! From a live Cluster back to arguments.

use manifest::{Json, Object};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    arguments::{Metadata, Topology},
    settings::{self, CLUSTER, GROUP, POOL, put},
    write::{BOUNDS, ORDERED, POOLS, list_of, names},
};
use crate::api::{
    ApiVersion, CLUSTER_NAME,
    bundle::Bundle,
    cluster::{self, DEFER_UPGRADE, PAUSED},
    merge, owners, relabel,
};

/// What an import leaves to the tool that wrote it, unless the configuration sets it too.
const OPTIONAL: [&str; 7] = [
    "api_server_port",
    "control_plane",
    "control_plane_variables",
    "machine_pools",
    "overlay",
    "paused",
    "service_domain",
];
const OPTIONAL_IN_A_POOL: [&str; 6] = [
    "deletion",
    "health_check",
    "min_ready_seconds",
    "replace_machines_after",
    "rollout",
    "taints",
];

/// The arguments that a refresh brings up to date, because people and autoscalers change them outside.
const FOLLOWED: [&str; 5] = [
    "control_plane_replicas",
    "kubernetes_version",
    "machine_pools",
    "paused",
    "workers",
];

/// The arguments that would make this cluster again. One without a class has none.
pub fn arguments(cluster: &Object) -> Map<String, Value> {
    if cluster::class_of(cluster).is_none() {
        return Map::new();
    }
    let cluster = &relabel::unstamped(cluster);
    let mut arguments = described(cluster);
    let overlay = overlay(cluster, &arguments).unwrap_or_default();
    put(&mut arguments, "/overlay", overlay);
    arguments.as_object().cloned().unwrap_or_default()
}

/// All but `overlay`.
fn described(cluster: &Object) -> Value {
    let (version, plane) = (
        ApiVersion::of(cluster),
        cluster.at("/spec/topology/controlPlane"),
    );
    let mut all = settings::read(&[CLUSTER], cluster.at("/spec"), version);
    if all["class_namespace"] == cluster.namespace() {
        take(&mut all, "class_namespace");
    }
    let overrides = |group: &Value| variable_object(group.items("/variables/overrides"));
    let mut worker_variables = Map::new();
    for (kind, argument) in POOLS {
        let is_ordered = !names(cluster, kind).is_sorted();
        for (entry, order) in cluster.items(&list_of(kind)).iter().zip(1..) {
            let name = entry.text("/name");
            all[argument][name] = pool(entry, is_ordered.then_some(order), version);
            worker_variables.entry(name).or_insert(overrides(entry));
        }
    }
    worker_variables.retain(|_, values| !merge::is_empty(values));
    for (pointer, value) in [
        ("/control_plane", settings::read(&[GROUP], plane, version)),
        ("/control_plane_variables", overrides(plane)),
        (
            "/variables",
            variable_object(owners::written_variables(cluster)),
        ),
        ("/worker_variables", worker_variables.into()),
        ("/labels", metadata(cluster, "labels", is_users_own)),
        (
            "/annotations",
            metadata(cluster, "annotations", is_users_own),
        ),
    ] {
        put(&mut all, pointer, value);
    }
    all
}

fn pool(entry: &Value, order: Option<i32>, version: ApiVersion) -> Value {
    let mut pool = settings::read(&[POOL, GROUP], entry, version);
    let mut annotations = take(&mut pool, "annotations").unwrap_or_default();
    for (argument, key) in BOUNDS {
        if let Ok(bound) = annotations[key].text("").parse::<u32>() {
            take(&mut annotations, key);
            pool[argument] = bound.into();
        }
    }
    if annotations
        .get(DEFER_UPGRADE)
        .is_some_and(|value| value == "")
    {
        take(&mut annotations, DEFER_UPGRADE);
        pool["hold_upgrade"] = true.into();
    }
    put(&mut pool, "/annotations", annotations);
    put(&mut pool, "/order", json!(order));
    pool
}

/// What people wrote on the cluster beyond what `arguments` give.
fn overlay(cluster: &Object, arguments: &Value) -> Option<Value> {
    let version = ApiVersion::of(cluster);
    let built = Topology::deserialize(arguments)
        .ok()?
        .cluster(arguments, version);
    let mut spec = Object::from(cluster.at("/spec").clone());
    for path in [
        &["controlPlaneRef"][..],
        &["infrastructureRef"],
        &["topology", "variables"],
        &["topology", "classNamespace"],
        &["topology", "classRef"],
    ] {
        spec.remove(path);
    }
    if spec.text("/controlPlaneEndpoint/host").is_empty()
        || !owners::is_written(cluster, &["spec", "controlPlaneEndpoint", "host"])
    {
        spec.remove(&["controlPlaneEndpoint"]);
    }
    let mut overlay = Value::Null;
    put(
        &mut overlay,
        "/spec",
        merge::without(spec.json(), built.at("/spec")),
    );
    for map in ["labels", "annotations"] {
        let is_asked =
            |key: &str| is_setting(key) && owners::is_written(cluster, &["metadata", map, key]);
        put(
            &mut overlay,
            &format!("/metadata/{map}"),
            metadata(cluster, map, is_asked),
        );
    }
    overlay
        .as_object_mut()?
        .insert("apiVersion".into(), version.as_str().into());
    Some(overlay)
}

/// The part of a live cluster that `wanted` takes over, with whatever else the same arguments hold.
pub fn as_it_is(live: &Object, wanted: &Object) -> Option<Object> {
    let (arguments, _) = split(live, wanted);
    let topology = Topology::deserialize(&arguments).ok()?;
    topology.class.as_ref()?;
    let cluster = topology.cluster(&arguments, ApiVersion::of(live));
    let mut cluster = Bundle::new("Cluster", &cluster::id(live)?, vec![cluster])
        .ok()?
        .root;
    cluster.remove(&["metadata", "annotations", ORDERED]);
    Metadata::deserialize(&arguments).ok()?.stamp(&mut cluster);
    Some(cluster)
}

/// The arguments that a live cluster has, and that stay as they are because `wanted` lacks them.
pub fn left_alone(live: &Object, wanted: &Object) -> Vec<String> {
    split(live, wanted).1
}

fn split(live: &Object, wanted: &Object) -> (Value, Vec<String>) {
    let [mut found, asked] = [live, wanted].map(|cluster| Value::from(arguments(cluster)));
    let mut left = Vec::new();
    for key in OPTIONAL {
        // `annotations` can give an overlay's metadata too, and says nothing about its spec.
        let given = if key == "overlay" {
            &asked[key]["spec"]
        } else {
            &asked[key]
        };
        if given.is_null() && found[key] != asked[key] && take(&mut found, key).is_some() {
            left.push(key.to_owned());
        }
    }
    for (_, argument) in POOLS {
        let pools = found.get_mut(argument).and_then(Value::as_object_mut);
        for (name, pool) in pools.into_iter().flatten() {
            let asked = &asked[argument][name];
            for key in OPTIONAL_IN_A_POOL {
                if !asked.is_null() && asked[key].is_null() && take(pool, key).is_some() {
                    left.push(format!("{argument}[{name:?}].{key}"));
                }
            }
        }
    }
    (found, left)
}

/// Those of a state's arguments that have been changed outside, with their live values.
///
/// `written` is the Cluster that the arguments give. What they do not set is not followed.
pub fn followed(state: &Value, written: &Object, live: &Object) -> Map<String, Value> {
    fn follow(state: &mut Value, written: &Value, live: &Value) {
        match (state, written) {
            (state, _) if written.is_null() || written == live || state.is_null() => {}
            (Value::Object(fields), Value::Object(_)) => {
                fields.retain(|key, _| {
                    key == "order" || written[key].is_null() || !live[key].is_null()
                });
                for (key, field) in fields.iter_mut().filter(|(key, _)| *key != "order") {
                    follow(field, &written[key], &live[key]);
                }
            }
            (state, _) => state.clone_from(live),
        }
    }
    let (written, live) = (described(written), described(live));
    let changed = |key: &str| {
        let mut argument = state[key].clone();
        follow(&mut argument, &written[key], &live[key]);
        (argument != state[key]).then(|| (key.to_owned(), argument))
    };
    FOLLOWED.into_iter().filter_map(changed).collect()
}

fn take(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.remove(key)
}

fn variable_object<'a>(variables: impl IntoIterator<Item = &'a Value>) -> Value {
    variables
        .into_iter()
        .map(|variable| (variable.text("/name"), variable["value"].clone()))
        .collect()
}

/// Some of the cluster's labels or annotations.
fn metadata(cluster: &Object, map: &str, is_kept: impl Fn(&str) -> bool) -> Value {
    let all = cluster.at("/metadata")[map]
        .as_object()
        .into_iter()
        .flatten();
    let kept = all.filter(|(key, _)| is_kept(key));
    kept.map(|(key, value)| (key, value.clone())).collect()
}

fn prefix(key: &str) -> &str {
    key.split_once('/').map_or("", |(prefix, _)| prefix)
}

/// Whether no tool keeps this label or annotation for itself.
fn is_users_own(key: &str) -> bool {
    !prefix(key).ends_with("cluster.x-k8s.io")
        && !["kubectl.kubernetes.io", "terraform-provider-kaas"].contains(&prefix(key))
}

/// Whether it is one by which people steer Cluster API, rather than a controller's note or a pause.
fn is_setting(key: &str) -> bool {
    let notes = [
        CLUSTER_NAME,
        PAUSED,
        "cluster.x-k8s.io/conversion-data",
        "topology.cluster.x-k8s.io/owned",
    ];
    prefix(key).ends_with("cluster.x-k8s.io")
        && !notes.contains(&key)
        && !prefix(key).starts_with("runtime.")
        && !prefix(key).contains("internal.")
}
