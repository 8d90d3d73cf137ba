//! From arguments to a Cluster.

use manifest::{FieldPath, Json, Object};
use serde_json::{Value, json};

use super::{
    arguments::Topology,
    settings::{self, CLUSTER, GROUP, POOL, put},
};
use crate::api::{
    ApiVersion,
    cluster::{AUTOSCALER_MAX, AUTOSCALER_MIN, DEFER_UPGRADE, PoolKind},
    merge,
};

/// On a Cluster whose arguments give the order of its pools.
pub(super) const ORDERED: &str = "terraform-provider-kaas/ordered";

/// The argument that holds each kind of pool.
pub(super) const POOLS: [(PoolKind, &str); 2] = [
    (PoolKind::Deployment, "workers"),
    (PoolKind::Pool, "machine_pools"),
];

pub(super) const BOUNDS: [(&str, &str); 2] = [
    ("min_replicas", AUTOSCALER_MIN),
    ("max_replicas", AUTOSCALER_MAX),
];

pub(super) fn list_of(kind: PoolKind) -> String {
    format!("/spec/topology/workers/{}", kind.field())
}

/// The version that an overlay is written in, if it names one.
pub fn pinned_version(overlay: &Value) -> Option<ApiVersion> {
    let mut versions = ApiVersion::NEWEST_FIRST.into_iter();
    versions.find(|version| overlay["apiVersion"] == version.as_str())
}

impl Topology {
    /// `values` holds the arguments that take any value: the variables and `overlay`.
    pub fn cluster(&self, values: &Value, served: ApiVersion) -> Object {
        let version = pinned_version(&values["overlay"]).unwrap_or(served);
        let mut cluster = self.without_overlay(values, version);
        merge::over(cluster.json_mut(), &values["overlay"]);
        cluster
    }

    pub fn without_overlay(&self, values: &Value, version: ApiVersion) -> Object {
        let arguments = json!(self);
        let mut plane = settings::write(&[GROUP], &arguments["control_plane"], version);
        let overrides = variable_list(&values["control_plane_variables"]);
        put(&mut plane, "/variables/overrides", overrides);
        let mut cluster = json!({"apiVersion": version.as_str(), "kind": "Cluster"});
        put(&mut cluster, "/spec/topology/controlPlane", plane);
        let spec = settings::write(&[CLUSTER], &arguments, version);
        merge::over(&mut cluster["spec"], &spec);
        let variables = variable_list(&values["variables"]);
        put(&mut cluster, "/spec/topology/variables", variables);
        for (kind, argument) in POOLS {
            let pools = arguments[argument].as_object().into_iter().flatten();
            let mut pools: Vec<_> = pools.collect();
            pools.sort_by_key(|(name, pool)| (pool.integer("/order").unwrap_or(i64::MAX), *name));
            if pools.iter().any(|(_, pool)| !pool["order"].is_null()) {
                cluster["metadata"]["annotations"][ORDERED] = "true".into();
            }
            let entries = pools.into_iter().map(|(name, pool)| {
                let is_shadowed = kind == PoolKind::Pool && self.workers.contains_key(name);
                let overrides = Some(&values["worker_variables"][name]).filter(|_| !is_shadowed);
                entry(name, pool, overrides.unwrap_or(&Value::Null), version)
            });
            put(&mut cluster, &list_of(kind), entries.collect());
        }
        cluster.into()
    }
}

fn entry(name: &str, pool: &Value, overrides: &Value, version: ApiVersion) -> Value {
    let mut pool = pool.clone();
    for (argument, key) in BOUNDS {
        if let Some(bound) = pool[argument].as_u64() {
            pool["annotations"][key] = bound.to_string().into();
        }
    }
    if pool.flag("/hold_upgrade") {
        pool["annotations"][DEFER_UPGRADE] = "".into();
    }
    // v1beta2 takes no bounds without their strategy.
    let is_bounded = ["max_surge", "max_unavailable"].map(|key| pool["rollout"][key].is_string());
    if is_bounded.contains(&true) && pool["rollout"]["strategy"].is_null() {
        pool["rollout"]["strategy"] = "RollingUpdate".into();
    }
    let mut entry = settings::write(&[POOL, GROUP], &pool, version);
    entry["name"] = name.into();
    put(&mut entry, "/variables/overrides", variable_list(overrides));
    entry
}

fn variable_list(values: &Value) -> Value {
    let values = values.as_object().into_iter().flatten();
    values
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect()
}

pub(super) fn names(cluster: &Object, kind: PoolKind) -> Vec<&str> {
    let pools = cluster.items(&list_of(kind)).iter();
    pools.map(|pool| pool.text("/name")).collect()
}

/// Carries over what a running cluster must not lose just because no argument gives it.
///
/// Pools upgrade in the order of their list. So a list that someone has put in another order than
/// by name keeps it, and new pools go last.
pub fn keep_live(wanted: &mut Object, live: &Object) {
    let domain = "/spec/clusterNetwork/serviceDomain";
    if wanted.at(domain).is_null() {
        put(wanted.json_mut(), domain, live.at(domain).clone());
    }
    for kind in PoolKind::ALL {
        let order = names(live, kind);
        if wanted.annotation(ORDERED).is_none()
            && !order.is_sorted()
            && let Some(Value::Array(pools)) = wanted.json_mut().pointer_mut(&list_of(kind))
        {
            pools.sort_by_key(|pool| {
                let earlier = order.iter().take_while(|name| pool["name"] != **name);
                earlier.count()
            });
        }
    }
}

/// The lists of pools that `live` has in another order than the arguments ask for.
pub fn misordered(wanted: &Object, live: &Object) -> Vec<FieldPath> {
    let differs = |kind: &PoolKind| {
        let (asked, found) = (names(wanted, *kind), names(live, *kind));
        let common = asked.iter().filter(|name| found.contains(name));
        !common.eq(found.iter().filter(|name| asked.contains(name)))
    };
    let path = |kind: PoolKind| {
        let keys = ["spec", "topology", "workers", kind.field()];
        (keys.iter()).fold(FieldPath::default(), |path, key| path.field(key))
    };
    let kinds = PoolKind::ALL.into_iter();
    let kinds = kinds.filter(|_| wanted.annotation(ORDERED).is_some());
    kinds.filter(differs).map(path).collect()
}
