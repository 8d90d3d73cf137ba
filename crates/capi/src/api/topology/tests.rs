use manifest::{Json, Object};
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::api::{ApiVersion, object};

/// The same Cluster in each version, with a field that no argument gives.
const WHOLE: [&str; 2] = [
    include_str!("../../../../../tests/fixtures/fleet/whole-topology-v1beta2.yaml"),
    include_str!("../../../../../tests/fixtures/fleet/whole-topology-v1beta1.yaml"),
];

fn build(arguments: &Value, version: ApiVersion) -> Object {
    let topology = Topology::deserialize(arguments).unwrap();
    topology.cluster(arguments, version)
}

fn pools(workers: &Value) -> Value {
    json!({"class": "k", "kubernetes_version": "v1.33.1", "workers": workers})
}

fn order(cluster: &Object) -> Vec<&str> {
    write::names(cluster, crate::api::cluster::PoolKind::Deployment)
}

#[test]
fn the_arguments_of_a_cluster_make_it_again_in_either_version() {
    let [new, old] = WHOLE.map(object);
    for (cluster, other) in [(&new, &old), (&old, &new)] {
        let mut described = Value::from(arguments(cluster));
        let again = build(&described, ApiVersion::of(other));
        assert_eq!(again.at("/spec"), cluster.at("/spec"));
        assert_eq!(
            described["overlay"]["spec"],
            json!({"topology": {"workers": {"machineDeployments": [{"name": "prod", "readinessGates": [{"conditionType": "Warm"}]}]}}})
        );
        described["overlay"]["apiVersion"].take();
        let converted = build(&described, ApiVersion::of(other));
        assert_eq!(converted.at("/spec"), other.at("/spec"));
    }
}

#[test]
fn pools_go_by_order_then_by_name_and_a_live_order_stays_unless_one_is_given() {
    let plain = build(
        &pools(&json!({"a": {"class": "w"}, "b": {"class": "w"}, "c": {"class": "w"}})),
        ApiVersion::V1Beta2,
    );
    let ordered = |first: &str| {
        let mut arguments = Value::from(arguments(&plain));
        arguments["workers"][first]["order"] = 5.into();
        build(&arguments, ApiVersion::V1Beta2)
    };
    let live = ordered("c");
    assert_eq!(order(&live), ["c", "a", "b"]);
    for (mut wanted, expected, drift) in [
        (plain.clone(), ["c", "a", "b"], 0),
        (ordered("a"), ["a", "b", "c"], 1),
    ] {
        assert_eq!(misordered(&wanted, &live).len(), drift);
        keep_live(&mut wanted, &live);
        assert_eq!(order(&wanted), expected);
    }
}

#[test]
fn a_state_follows_only_what_it_sets_and_keeps_its_own_spelling() {
    let state = pools(&json!({
        "a": {"class": "w", "replicas": 2, "order": 2, "deletion": {"node_drain_timeout": "300s"}},
        "b": {"class": "w", "order": 1},
        "gone": {"class": "w"},
    }));
    let mut outside = pools(&json!({
        "a": {"class": "w", "replicas": 3, "deletion": {"node_drain_timeout": "5m"}},
        "b": {"class": "w", "replicas": 9},
        "theirs": {"class": "w"},
    }));
    outside["kubernetes_version"] = "v1.34.0".into();
    outside["control_plane_replicas"] = 3.into();
    let [written, live] = [&state, &outside].map(|all| build(all, ApiVersion::V1Beta2));
    assert_eq!(
        Value::from(followed(&state, &written, &live)),
        json!({"kubernetes_version": "v1.34.0", "workers": {
            "a": {"class": "w", "replicas": 3, "order": 2, "deletion": {"node_drain_timeout": "300s"}},
            "b": {"class": "w", "order": 1},
        }})
    );
    assert!(followed(&state, &written, &written).is_empty());
}

#[test]
fn an_import_takes_over_only_the_settings_that_the_configuration_has() {
    let live = object(WHOLE[0]);
    let workers = json!({"prod": {"class": "small", "rollout": {"max_surge": "1"}}});
    let wanted = build(&pools(&workers), ApiVersion::V1Beta2);
    let left = left_alone(&live, &wanted);
    for name in [
        "machine_pools",
        "control_plane",
        r#"workers["prod"].health_check"#,
    ] {
        assert!(left.iter().any(|one| one == name), "{name} in {left:?}");
    }
    let taken = as_it_is(&live, &wanted).unwrap();
    assert_eq!(order(&taken), ["staging", "prod"]);
    let (workers, prod) = (taken.at("/spec/topology/workers"), "/machineDeployments/1");
    assert!(workers["machinePools"].is_null() && workers.at(prod)["healthCheck"].is_null());
    assert_eq!(
        workers
            .at(prod)
            .at("/rollout/strategy/rollingUpdate/maxSurge"),
        "25%"
    );
}
