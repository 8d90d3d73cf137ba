//! The plans of a class that has clusters.

use super::*;

#[test]
fn a_class_edit_awaits_only_the_clusters_that_can_take_it() {
    let mut paused = cluster("paused", "v1.33.1");
    paused.set(&["spec", "paused"], true);
    let mut misfit = cluster("misfit", "v1.33.1");
    misfit.set(
        &["spec", "topology", "variables"],
        json!([{"name": "unknown", "value": 1}]),
    );
    let related = || Related {
        families: vec![
            family(cluster("well", "v1.33.1"), true),
            family(cluster("ill", "v1.33.1"), false),
            family(paused.clone(), true),
            family(misfit.clone(), true),
        ],
        ..Related::default()
    };
    let plan = World::after(&class(1)).update(&class(2), related());
    assert_eq!(
        outline(&plan),
        [
            "TakeFields",
            "Apply DevMachineTemplate",
            "ApplyRoot",
            "Apply Secret",
            "AwaitClass",
            "Await ns/well",
            "Prune DevMachineTemplate",
            "Finish"
        ]
    );
    let [Event::NotAwaited(skipped, false)] = &plan.warnings[..] else {
        panic!("{plan:?}")
    };
    assert!(matches!(
        skipped.values().collect::<Vec<_>>()[..],
        [Skip::Unavailable, Skip::Misfit(_), Skip::Paused]
    ));
}

#[test]
fn a_class_keeps_a_worker_class_in_use_and_the_secret_that_it_may_need() {
    let empty = spec_of(
        Role::Class,
        vec![object(V2, "ClusterClass", "a", json!({}))],
    );
    let related = Related {
        clusters: vec![cluster("one", "v1.33.1")],
        ..Related::default()
    };
    let plan = World::after(&class(1)).update(&empty, related);
    assert_eq!(
        plan.root.text("/spec/workers/machineDeployments/0/class"),
        "w"
    );
    assert_eq!(Vec::from_iter(&plan.record.kept), ["worker class w"]);
    assert!(!outline(&plan).concat().contains("Secret"));
    let unused = World::after(&class(1)).update(&empty, Related::default());
    assert!(outline(&unused).contains(&"PruneOnceSettled Secret".to_owned()));
}
