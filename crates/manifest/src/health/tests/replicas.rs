//! Replicas that no node can take.

use super::*;

#[test]
fn a_host_port_crowds_out_a_second_replica() {
    let check_with = |port| {
        let mut second = pod("b", OPERATOR, None, false);
        second.remove(&["spec", "affinity"]);
        second.set(
            &["spec", "containers"],
            json!([{"name": "c", "ports": [{"hostPort": port}]}]),
        );
        let workloads = [
            node("n1", "True", "", None),
            pod("a", OPERATOR, Some("n1"), true),
            second,
        ];
        verdict(&operator(2, 1, 2, "50%"), workloads).readiness
    };
    assert!(check_with(9963).is_ready() && !check_with(0).is_ready());
}

#[test]
fn a_second_replica_is_given_up_on_only_when_no_node_could_ever_take_it() {
    let check_with = |other: Option<Object>| {
        let workloads = [
            node("n1", "True", "", None),
            pod("a", OPERATOR, Some("n1"), true),
            pod("b", OPERATOR, None, false),
        ];
        verdict(
            &operator(2, 1, 2, "50%"),
            workloads.into_iter().chain(other),
        )
    };
    assert_eq!(check_with(None).readiness, Readiness::Ready);
    assert!(check_with(None).warnings[0].starts_with("Pod b cannot be placed"));
    assert!(
        check_with(Some(node(
            "n2",
            "True",
            "",
            Some("node-role.kubernetes.io/control-plane")
        )))
        .readiness
        .is_ready()
    );
    assert!(
        !check_with(Some(node(
            "n2",
            "False",
            "",
            Some("node.kubernetes.io/not-ready")
        )))
        .readiness
        .is_ready()
    );
    assert!(
        !check_with(Some(node("n2", "True", "", None)))
            .readiness
            .is_ready()
    );
}

#[test]
fn a_rollout_that_one_node_blocks_for_good_says_that_the_old_version_runs() {
    let workloads = || {
        [
            node("n1", "True", "", None),
            pod("old", OPERATOR, Some("n1"), true),
            pod("b", OPERATOR, None, false),
            pod("c", OPERATOR, None, false),
        ]
    };
    let blocked = verdict(&operator(3, 1, 2, "50%"), workloads());
    assert!(
        blocked.readiness.is_ready() && blocked.warnings[2].contains("still runs its old version"),
        "{blocked:?}"
    );
    assert!(
        !verdict(&operator(3, 1, 2, "100%"), workloads())
            .readiness
            .is_ready()
    );
}

#[test]
fn pods_held_back_only_by_the_cloud_taint_are_a_warning() {
    let check_with = |taint| {
        verdict(
            &operator(2, 0, 2, "50%"),
            [
                node("n1", "True", "", Some(taint)),
                pod("a", OPERATOR, None, false),
                pod("b", OPERATOR, None, false),
            ],
        )
    };
    let held = check_with("node.cloudprovider.kubernetes.io/uninitialized");
    assert!(
        held.readiness.is_ready() && held.warnings[0].contains("cloud controller"),
        "{held:?}"
    );
    assert!(!check_with("dedicated").readiness.is_ready());
}
