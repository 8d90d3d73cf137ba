//! Control planes and pools that no recording covers. Their status follows their CRDs.

use manifest::Snapshot;

use super::*;
use crate::api::object;

const CLUSTER: &str = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: c, namespace: n1, generation: 1},
    spec: {controlPlaneRef: {apiGroup: cp.io, kind: Plane, name: cp}},
    status: {initialization: {controlPlaneInitialized: true}, conditions: [
      {type: RemoteConnectionProbe, status: 'True'}, {type: Available, status: 'True', observedGeneration: 1}]}}";
const SECRET: &str =
    "{apiVersion: v1, kind: Secret, metadata: {name: c-kubeconfig, namespace: n1}}";
const MACHINE: &str = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, spec: {version: v1.34.0},
    metadata: {name: m, namespace: n1, labels: {cluster.x-k8s.io/cluster-name: c, cluster.x-k8s.io/control-plane: ''}},
    status: {nodeRef: {name: m}, conditions: [{type: Ready, status: 'True'}]}}";
const KAMAJI: &str = "spec: {version: v1.34.0, replicas: 2}, status: {ready: true, version: v1.34.0, replicas: 2,
    readyReplicas: 2, upToDateReplicas: 2, conditions: [{type: Available, status: 'True', observedGeneration: 2}]}";
const TALOS: &str = "spec: {version: v1.34.0, replicas: 1, infrastructureTemplate: {apiVersion: i.io/v1, kind: VmMachineTemplate, name: t}},
    status: {observedGeneration: 2, version: v1.34.0, replicas: 1, readyReplicas: 1, conditions: []}";

fn seen(plane: &str, others: &[&str]) -> Snapshot {
    let plane = format!(
        "{{apiVersion: cp.io/v1, kind: Plane, metadata: {{name: cp, namespace: n1, generation: 2}}, {plane}}}"
    );
    [CLUSTER, &plane]
        .iter()
        .chain(others)
        .map(|text| object(text))
        .collect()
}

fn reasons(plane: &str, others: &[&str], goal: Goal) -> Vec<String> {
    match check(
        &Family::of(&seen(plane, others), "n1", "c").unwrap(),
        goal,
        None,
    ) {
        Readiness::Ready => Vec::new(),
        Readiness::Pending(reasons) | Readiness::Failed(reasons) => {
            reasons.iter().map(ToString::to_string).collect()
        }
    }
}

#[test]
fn kamaji_is_done_without_machines_in_both_of_its_versions() {
    for plane in [
        KAMAJI.to_owned(),
        KAMAJI.replace("upToDateReplicas", "updatedReplicas"),
    ] {
        assert_eq!(reasons(&plane, &[SECRET], Goal::RolledOut), [""; 0]);
        let rolling = plane
            .replace("atedReplicas: 2", "atedReplicas: 1")
            .replace("DateReplicas: 2", "DateReplicas: 1");
        assert_eq!(
            reasons(&rolling, &[SECRET], Goal::ControlPlane),
            ["Plane cp has 1 up-to-date replicas and wants 2"]
        );
    }
}

#[test]
fn kamaji_is_not_done_while_it_upgrades_or_before_its_kubeconfig() {
    let upgrading = KAMAJI.replace("true, version: v1.34.0", "true, version: v1.33.1");
    assert_eq!(
        reasons(&upgrading, &[SECRET], Goal::ControlPlane),
        ["Plane cp does not run v1.34.0 yet"]
    );
    let stale = KAMAJI.replace("observedGeneration: 2", "observedGeneration: 1");
    assert_eq!(
        reasons(&stale, &[SECRET], Goal::ControlPlane),
        ["Plane cp has changes that its controller has not seen"]
    );
    assert_eq!(
        reasons(KAMAJI, &[], Goal::Answering),
        ["Cluster c has no Secret c-kubeconfig"]
    );
}

#[test]
fn talos_joins_without_a_cni_and_shows_a_rollout_by_its_condition() {
    let (no_cni, not_ready) = (
        TALOS.replace("readyReplicas: 1,", ""),
        MACHINE.replace("'True'", "'False'"),
    );
    assert_eq!(
        reasons(&no_cni, &[SECRET, &not_ready], Goal::Joined),
        [""; 0]
    );
    assert_eq!(
        reasons(&no_cni, &[SECRET, &not_ready], Goal::RolledOut).len(),
        2
    );
    assert_eq!(reasons(TALOS, &[SECRET, MACHINE], Goal::RolledOut), [""; 0]);
    let rolling = TALOS.replace("[]", "[{type: MachinesSpecUpToDate, status: 'False'}]");
    assert_eq!(
        reasons(&rolling, &[SECRET, MACHINE], Goal::Joined),
        ["Plane cp is replacing its Machines"]
    );
}

#[test]
fn a_managed_control_plane_needs_only_what_the_contract_asks() {
    assert_eq!(
        reasons("spec: {}, status: {}", &[SECRET], Goal::RolledOut),
        [""; 0]
    );
    assert_eq!(
        reasons(
            "spec: {version: v1.34.0}, status: {version: v1.34.2-eks.1}",
            &[SECRET],
            Goal::RolledOut
        ),
        [""; 0]
    );
}

#[test]
fn a_machine_pool_without_machines_counts_its_nodes() {
    let pool = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachinePool, spec: {replicas: 2},
        metadata: {name: p, namespace: n1, generation: 1, labels: {cluster.x-k8s.io/cluster-name: c}},
        status: {observedGeneration: 1, replicas: 2, nodeRefs: [{name: a}]}}";
    assert_eq!(
        reasons(KAMAJI, &[SECRET, pool], Goal::Joined),
        ["MachinePool p has 1 Nodes and wants 2"]
    );
    assert_eq!(
        Family::of(&seen(KAMAJI, &[pool]), "n1", "c")
            .unwrap()
            .expected_nodes(),
        2
    );
    assert_eq!(
        Family::of(&seen(TALOS, &[pool]), "n1", "c")
            .unwrap()
            .expected_nodes(),
        3
    );
}

#[test]
fn an_update_awaits_ready_machines_only_where_a_cni_is_seen_to_run() {
    let broken = MACHINE
        .replace("'True'", "'False'")
        .replace("name: m,", "name: other,");
    let goal = |machines: &[&str], resumed| {
        attainable(
            &Family::of(&seen(TALOS, machines), "n1", "c").unwrap(),
            resumed,
        )
    };
    assert_eq!(goal(&[MACHINE], false), Goal::RolledOut);
    assert_eq!(goal(&[MACHINE, &broken], false), Goal::ControlPlane);
    assert_eq!(goal(&[MACHINE, &broken], true), Goal::RolledOut);
    assert_eq!(goal(&[&broken], true), Goal::ControlPlane);
    assert_eq!(goal(&[], false), Goal::Joined);
}

#[test]
fn a_managed_control_plane_may_leave_out_the_patch() {
    for (wanted, running, is_done) in [
        ("v1.33.0", "1.33", true),
        ("v1.33.2", "v1.33", true),
        ("1.33", "1.33.5", true),
        ("1.33", "v1.33.5-gke.100", true),
        ("v1.34.0", "1.33", false),
        ("1.34", "1.33.5", false),
        ("v1.33.6", "1.33.5", false),
        ("1.33", "", false),
        ("1.33", "1", false),
    ] {
        let plane = format!("spec: {{version: '{wanted}'}}, status: {{version: '{running}'}}");
        let reasons = reasons(&plane, &[SECRET], Goal::RolledOut);
        assert_eq!(
            reasons.is_empty(),
            is_done,
            "{wanted} {running}: {reasons:?}"
        );
    }
}

/// Whether the wait ends, and what it leaves. Pruning must not go ahead in either case.
fn unattended(seen: &Snapshot) -> (bool, Vec<String>) {
    let family = Family::of(seen, "n1", "c").unwrap();
    assert!(!check(&family, Goal::Joined, None).is_ready());
    let (readiness, postponed) = check_unattended(&family, Goal::Joined, None);
    (
        readiness.is_ready(),
        postponed.iter().map(ToString::to_string).collect(),
    )
}

fn pool(name: &str, spec: &str) -> Object {
    object(&format!(
        "{{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, metadata: {{name: {name}, namespace: n1, generation: 1,
          labels: {{cluster.x-k8s.io/cluster-name: c, topology.cluster.x-k8s.io/deployment-name: {name}}}}},
          spec: {{{spec}}}, status: {{observedGeneration: 1, replicas: 1, upToDateReplicas: 0}}}}"
    ))
}

#[test]
fn a_deferred_pool_and_those_behind_a_hold_are_not_awaited() {
    for (annotations, is_done, postponed) in [
        (["other", "other"], false, 0),
        (["defer-upgrade", "other"], false, 1),
        (["defer-upgrade", "defer-upgrade"], true, 2),
        (["hold-upgrade-sequence", "other"], true, 2),
        (["other", "hold-upgrade-sequence"], false, 1),
    ] {
        let [a, b] = annotations.map(|key| {
            format!("metadata: {{annotations: {{topology.cluster.x-k8s.io/{key}: ''}}}}")
        });
        let topology = format!(
            "topology: {{classRef: {{name: k}}, version: v1.34.0, workers: {{machineDeployments: [{{name: a, {a}}}, {{name: b, {b}}}]}}}}, controlPlaneRef"
        );
        let condition = "conditions: [{type: TopologyReconciled, status: 'False', reason: MachineDeploymentsUpgradeDeferred, observedGeneration: 1},";
        let mut seen = seen(KAMAJI, &[SECRET]);
        seen.insert(object(
            &CLUSTER
                .replace("controlPlaneRef", &topology)
                .replace("conditions: [", condition),
        ));
        seen.extend(["a", "b"].map(|name| pool(name, "template: {spec: {version: v1.33.1}}")));
        let (found, reasons) = unattended(&seen);
        assert_eq!(
            (found, reasons.len()),
            (is_done, postponed),
            "{annotations:?}"
        );
    }
}

#[test]
fn machines_that_roll_on_delete_are_not_awaited() {
    let set = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet, spec: {template: {spec: {version: v1.34.0}}},
        metadata: {name: s, namespace: n1, labels: {cluster.x-k8s.io/cluster-name: c, cluster.x-k8s.io/deployment-name: a}}}";
    let worker = MACHINE.replace("control-plane: ''", "set-name: s");
    for (strategy, is_done) in [
        ("replicas: 1, rollout: {strategy: {type: OnDelete}}", true),
        ("replicas: 1, strategy: {type: OnDelete}", true),
        ("replicas: 2, strategy: {type: OnDelete}", false),
        ("replicas: 1, strategy: {type: RollingUpdate}", false),
    ] {
        let mut seen = seen(KAMAJI, &[SECRET, set, &worker]);
        seen.insert(pool(
            "a",
            &format!("{strategy}, template: {{spec: {{version: v1.35.0}}}}"),
        ));
        assert_eq!(unattended(&seen).0, is_done, "{strategy}");
    }
    let talos = TALOS.replacen(
        "version: v1.34.0",
        "version: v1.35.0, rolloutStrategy: {type: OnDelete}",
        1,
    );
    let (is_done, postponed) = unattended(&seen(&talos, &[SECRET, MACHINE]));
    assert!(is_done);
    assert_eq!(
        postponed,
        [
            "Plane cp does not run v1.35.0 yet (OnDelete)",
            "Machine m is not up to date (OnDelete)"
        ]
    );
}

#[test]
fn a_pool_that_is_queued_behind_one_that_rolls_on_delete_is_not_awaited() {
    let set = "{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet, spec: {template: {spec: {version: v1.33.1}}},
        metadata: {name: s, namespace: n1, labels: {cluster.x-k8s.io/cluster-name: c, cluster.x-k8s.io/deployment-name: a}}}";
    let worker =
        (MACHINE.replace("control-plane: ''", "set-name: s")).replace("v1.34.0", "v1.33.1");
    for (pools, concurrency, strategy, is_done, is_queued) in [
        (vec!["a"], "1", "OnDelete", true, false),
        (vec!["a", "b"], "1", "OnDelete", true, true),
        (vec!["a", "b"], "2", "OnDelete", false, false),
        (vec!["a", "b"], "1", "RollingUpdate", false, false),
    ] {
        let mut cluster = object(&CLUSTER.replace(
            "conditions: [",
            "conditions: [{type: TopologyReconciled, status: 'False', reason: ClusterUpgrading, observedGeneration: 1},",
        ));
        let entries: Vec<_> =
            (pools.iter().map(|name| serde_json::json!({"name": name}))).collect();
        cluster.set(
            &["spec", "topology"],
            serde_json::json!({"classRef": {"name": "k"}, "version": "v1.34.0", "workers": {"machineDeployments": entries}}),
        );
        cluster.set_annotation("topology.cluster.x-k8s.io/upgrade-concurrency", concurrency);
        let mut seen = seen(KAMAJI, &[SECRET, set, &worker]);
        let spec = format!(
            "replicas: 1, strategy: {{type: {strategy}}}, template: {{spec: {{version: v1.34.0}}}}"
        );
        seen.extend([cluster, pool("a", &spec)]);
        seen.extend((pools.get(1)).map(|name| pool(name, "template: {spec: {version: v1.33.1}}")));
        let (found, postponed) = unattended(&seen);
        let queued =
            "MachineDeployment b upgrades only after MachineDeployment a (OnDelete)".to_owned();
        assert_eq!(
            (found, postponed.contains(&queued)),
            (is_done, is_queued),
            "{pools:?} {concurrency} {strategy}"
        );
    }
}

#[test]
fn a_replacement_that_is_due_is_awaited_and_one_in_the_future_is_not() {
    let mut seen = seen(KAMAJI, &[SECRET]);
    seen.extend([pool("a", "rollout: {after: '2030-01-01T00:00:00Z'}")]);
    let family = Family::of(&seen, "n1", "c").unwrap();
    let is_ready = |now: &str| due_rollouts(&family, Goal::Joined, now.parse().unwrap()).is_ready();
    assert!(is_ready("2029-12-31T23:59:59Z") && !is_ready("2030-01-01T00:00:01Z"));
}

#[test]
fn a_control_plane_that_is_due_must_have_replaced_its_older_machines() {
    let plane = "spec: {rollout: {after: '2030-01-01T00:00:00Z'}}";
    for (born, now, expected) in [(2029, 2029, true), (2029, 2031, false), (2030, 2031, true)] {
        let born = format!("name: m, creationTimestamp: '{born}-06-01T00:00:00Z', namespace");
        let seen = seen(plane, &[&MACHINE.replace("name: m, namespace", &born)]);
        let family = Family::of(&seen, "n1", "c").unwrap();
        let now = format!("{now}-07-01T00:00:00Z").parse().unwrap();
        let verdict = due_rollouts(&family, Goal::ControlPlane, now);
        assert_eq!(verdict.is_ready(), expected, "{born} at {now}");
    }
}

#[test]
fn a_topology_that_still_reads_as_paused_has_not_been_reconciled() {
    for (reason, expected) in [("ReconcilePaused", false), ("ClusterUpgrading", true)] {
        let mut seen = seen(KAMAJI, &[SECRET]);
        let cluster = CLUSTER
            .replace("spec: {", "spec: {topology: {classRef: {name: k}}, ")
            .replace("conditions: [", &format!("conditions: [{{type: TopologyReconciled, status: 'False', reason: {reason}, observedGeneration: 1}},"));
        seen.insert(object(&cluster));
        let family = Family::of(&seen, "n1", "c").unwrap();
        let verdict = check(&family, Goal::ControlPlane, None);
        assert_eq!(verdict.is_ready(), expected, "{reason}");
    }
}
