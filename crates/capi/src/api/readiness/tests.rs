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
