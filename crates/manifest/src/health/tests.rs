mod over_time;
mod replicas;

use serde_json::{Value, json};

use super::*;
use crate::{Object, Readiness};

fn object(api_version: &str, kind: &str, name: &str, fields: &Value) -> Object {
    let mut object = Object::from(fields.clone());
    object.set(&["apiVersion"], api_version);
    object.set(&["kind"], kind);
    object.set(&["metadata", "name"], name);
    object
}

fn node(name: &str, ready: &str, message: &str, taint: Option<&str>) -> Object {
    let taints: Vec<_> = taint
        .iter()
        .map(|key| json!({"key": key, "effect": "NoSchedule"}))
        .collect();
    let conditions = json!([{"type": "Ready", "status": ready, "message": message}]);
    object(
        "v1",
        "Node",
        name,
        &json!({"spec": {"taints": taints}, "status": {"conditions": conditions}}),
    )
}

/// A pod on `node`, or one that the scheduler has turned down.
fn pod(name: &str, (kind, owner): (&str, &str), node: Option<&str>, ready: bool) -> Object {
    let condition = match node {
        Some(_) => json!({"type": "Ready", "status": if ready { "True" } else { "False" }}),
        None => {
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"})
        }
    };
    let spread = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname"}]});
    object(
        "v1",
        "Pod",
        name,
        &json!({
            "metadata": {"labels": {"pod-template-hash": "h"}, "ownerReferences": [{"kind": kind, "name": owner, "controller": true}]},
            "spec": {"nodeName": node, "affinity": {"podAntiAffinity": spread}},
            "status": {"phase": "Pending", "conditions": [condition]},
        }),
    )
}

const AGENT: (&str, &str) = ("DaemonSet", "agent");
const OPERATOR: (&str, &str) = ("ReplicaSet", "operator-h");

fn agents(wanted: i64, ready: i64, updated: i64) -> Object {
    let status = json!({"desiredNumberScheduled": wanted, "numberReady": ready, "updatedNumberScheduled": updated});
    object("apps/v1", "DaemonSet", "agent", &json!({"status": status}))
}

fn operator(all: i64, ready: i64, updated: i64, max_unavailable: &str) -> Object {
    object(
        "apps/v1",
        "Deployment",
        "operator",
        &json!({
            "spec": {"replicas": 2, "strategy": {"rollingUpdate": {"maxUnavailable": max_unavailable}}},
            "status": {"replicas": all, "readyReplicas": ready, "updatedReplicas": updated},
        }),
    )
}

fn verdict(workload: &Object, others: impl IntoIterator<Item = Object>) -> Verdict {
    let seen = others.into_iter().chain([workload.clone()]);
    Rollout::new(&[workload], Expectations::default()).verdict(&view(seen), None)
}

/// Of each object it holds only what a watch would keep.
fn view(objects: impl IntoIterator<Item = Object>) -> View {
    let kept = |whole: Object| {
        let fields = View::fields(whole.api_version(), whole.kind());
        let kept = serde::de::DeserializeSeed::deserialize(fields, whole.json()).unwrap();
        object(whole.api_version(), whole.kind(), whole.name(), &kept)
    };
    objects.into_iter().map(kept).collect()
}

fn said(readiness: &Readiness) -> String {
    match readiness {
        Readiness::Ready => "ready".to_owned(),
        Readiness::Pending(reasons) | Readiness::Failed(reasons) => reasons
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join("\n"),
    }
}

fn with(mut object: Object, path: &[&str], value: Value) -> Object {
    object.set(path, value);
    object
}

fn nodes_verdict(nodes: impl IntoIterator<Item = Object>, expected: Option<usize>) -> Readiness {
    check(
        &[],
        &nodes.into_iter().collect(),
        Expectations {
            jobs: false,
            node_network: true,
            nodes: expected,
        },
    )
    .readiness
}

#[test]
fn an_agent_that_cannot_pull_is_named_with_its_image_reason_and_event() {
    let mut stuck = pod("agent-x", AGENT, Some("n1"), false);
    stuck.set(&["metadata", "uid"], "u");
    let waiting = json!({"waiting": {"reason": "ImagePullBackOff"}});
    stuck.set(
        &["status", "containerStatuses"],
        json!([{"name": "agent", "image": "cni:9", "state": waiting}]),
    );
    let event = object(
        "v1",
        "Event",
        "e",
        &json!({"involvedObject": {"uid": "u"}, "reason": "Failed", "message": "not found"}),
    );
    let Readiness::Pending(reasons) = verdict(&agents(1, 0, 1), [stuck, event]).readiness else {
        panic!("it is not pending");
    };
    assert_eq!(
        reasons.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["DaemonSet agent has 0 of 1 pods ready and 1 updated\n\
          Pod agent-x on n1: container agent (cni:9) is in ImagePullBackOff (latest event: Failed: not found)"]
    );
}

#[test]
fn ready_pods_of_the_old_version_are_not_enough() {
    assert!(!verdict(&agents(2, 2, 1), []).readiness.is_ready());
    assert!(verdict(&agents(2, 2, 2), []).readiness.is_ready());
}

#[test]
fn an_unreachable_node_is_excused_but_excuses_no_other() {
    let workloads = |ready| {
        [
            node("n1", "True", "", None),
            node("n2", "Unknown", "", None),
            pod("a", AGENT, Some("n1"), ready),
            pod("b", AGENT, Some("n2"), false),
        ]
    };
    let excused = verdict(&agents(2, 1, 2), workloads(true));
    assert_eq!(excused.readiness, Readiness::Ready);
    assert_eq!(
        excused.warnings,
        ["Node n2 is unreachable, so its pods were not awaited"]
    );
    assert!(
        !verdict(&agents(2, 0, 2), workloads(false))
            .readiness
            .is_ready()
    );
    assert!(
        !verdict(&agents(3, 1, 2), workloads(true))
            .readiness
            .is_ready()
    );
}

#[test]
fn a_verdict_depends_on_what_is_there_and_not_on_how_it_came() {
    let set = agents(3, 2, 3);
    let verdict = |view: &View| {
        Rollout::new(
            &[&set],
            Expectations {
                node_network: true,
                ..Expectations::default()
            },
        )
        .verdict(view, None)
    };
    let (mut random, mut ready) = (fastrand::Rng::with_seed(1), 0);
    let (mut live, mut there) = (view([set.clone()]), std::collections::BTreeMap::new());
    for _ in 0..5000 {
        let name = format!("n{}", random.u8(..3));
        let next = if random.bool() {
            pod(&name, AGENT, Some(&name), random.u8(..4) > 0)
        } else {
            node(
                &name,
                ["True", "True", "False", "Unknown"][random.usize(..4)],
                "no cni",
                None,
            )
        };
        if random.u8(..10) == 0 {
            there.remove(&next.key());
            live.forget(&next.key());
        } else {
            there.insert(next.key(), next.clone());
            live.put(next);
        }
        let anew = view(there.values().cloned().chain([set.clone()]));
        assert_eq!(verdict(&live), verdict(&anew));
        ready += usize::from(verdict(&live).readiness.is_ready());
    }
    assert!(ready > 50, "{ready}");
}

#[test]
fn an_unreachable_node_that_stops_the_rollout_is_named() {
    let said = |most: Value| {
        let set = with(
            agents(2, 1, 0),
            &["spec", "updateStrategy", "rollingUpdate", "maxUnavailable"],
            most,
        );
        let set = with(
            set,
            &["metadata", "annotations"],
            json!({"deprecated.daemonset.template.generation": "2"}),
        );
        let others = [
            node("n1", "True", "", None),
            node("n2", "Unknown", "", None),
            pod("a", AGENT, Some("n1"), true),
            pod("b", AGENT, Some("n2"), false),
        ];
        said(&verdict(&set, others).readiness)
    };
    assert!(said(json!(1)).contains("may be unavailable (1): n2. Bring"));
    assert!(said(json!("10%")).contains("(1): n2."));
    assert!(!said(json!(2)).contains("n2") && !said(json!("51%")).contains("n2"));
}

#[test]
fn the_counters_say_what_is_missing_and_min_ready_seconds_counts() {
    let slow = |workload| with(workload, &["spec", "minReadySeconds"], json!(30));
    let too_young = "has pods that have not yet been ready for its minReadySeconds, 30";
    for (workload, ending) in [
        (
            operator(3, 2, 2, "50%"),
            "has yet to replace 1 pod of the old version",
        ),
        (
            agents(3, 3, 1),
            "has yet to replace 2 pods of the old version",
        ),
        (slow(operator(2, 2, 2, "50%")), too_young),
        (slow(agents(2, 2, 2)), too_young),
        (
            with(
                slow(operator(2, 2, 2, "50%")),
                &["status", "availableReplicas"],
                json!(2),
            ),
            "ready",
        ),
        (
            with(
                slow(agents(2, 2, 2)),
                &["status", "numberAvailable"],
                json!(2),
            ),
            "ready",
        ),
    ] {
        let said = said(&verdict(&workload, []).readiness);
        assert!(said.ends_with(ending), "{said}");
    }
}

#[test]
fn a_container_gives_its_cause_and_the_command_for_its_log_if_it_has_one() {
    let backing_off = |last: Value| json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": last}});
    let log = "\nIts log: kubectl logs -n  p -c c";
    for (list, mut status, ending) in [
        (
            "containerStatuses",
            backing_off(
                json!({"exitCode": 128, "reason": "StartError", "message": "no such file"}),
            ),
            "could not start: no such file".to_owned(),
        ),
        (
            "containerStatuses",
            backing_off(json!({"exitCode": 0})),
            format!("keeps exiting with code 0, although it has to keep running{log}"),
        ),
        (
            "containerStatuses",
            json!({"state": {"terminated": {"exitCode": 0, "reason": "Completed"}}}),
            format!("exited with code 0 (Completed){log}"),
        ),
        (
            "initContainerStatuses",
            backing_off(json!({"exitCode": 1, "reason": "Error", "message": "a log's tail"})),
            format!("init container c (i) is in CrashLoopBackOff: exited with code 1 (Error){log}"),
        ),
        (
            "containerStatuses",
            json!({"state": {"running": {}}, "lastState": {"terminated": {"exitCode": 1}}}),
            format!("is running but not ready{log} --previous"),
        ),
    ] {
        (status["name"], status["image"]) = ("c".into(), "i".into());
        let stuck = with(
            pod("p", AGENT, Some("n1"), false),
            &["status", list],
            json!([status]),
        );
        let said = said(&verdict(&agents(1, 0, 1), [stuck]).readiness);
        assert!(said.ends_with(&ending), "{said}");
    }
}

#[test]
fn a_back_off_does_not_hide_the_event_with_the_cause() {
    let event = |reason: &str, time: &str| {
        object(
            "v1",
            "Event",
            reason,
            &json!({"involvedObject": {"uid": "u"}, "reason": reason, "message": "m", "lastTimestamp": time}),
        )
    };
    let view = view([
        event("FailedMount", "1"),
        event("Failed", "2"),
        event("BackOff", "3"),
    ]);
    assert_eq!(view.events.remark("u"), " (latest event: Failed: m)");
}

#[test]
fn a_cni_and_a_cloud_controller_can_come_in_either_order() {
    let cloud = Some("node.cloudprovider.kubernetes.io/uninitialized");
    assert!(nodes_verdict([node("n1", "True", "", cloud)], Some(3)).is_ready());
    assert!(
        !nodes_verdict(
            [node("n1", "True", "", None), node("n2", "True", "", cloud)],
            Some(3)
        )
        .is_ready()
    );
    assert!(!nodes_verdict([node("n1", "False", "no cni", cloud)], Some(3)).is_ready());

    let is_ready = |image: &str, network: &str| {
        let template = json!({"tolerations": [{"key": cloud}], "containers": [{"image": image}]});
        let set = with(agents(1, 0, 1), &["spec", "template", "spec"], template);
        let seen = view([
            set.clone(),
            node("n1", "False", network, cloud),
            pod("a", AGENT, Some("n1"), false),
        ]);
        let expectations = Expectations {
            jobs: false,
            node_network: true,
            nodes: Some(3),
        };
        Rollout::new(&[&set], expectations)
            .verdict(&seen, None)
            .readiness
            .is_ready()
    };
    assert!(is_ready("provider-aws/cloud-controller-manager", "no cni"));
    assert!(
        !is_ready("provider-aws/cloud-controller-manager", "PLEG")
            && !is_ready("exporter", "no cni")
    );
}

#[test]
fn the_pods_of_a_deleted_workload_are_awaited_unless_they_cannot_end() {
    let gone = |node: Object, more: Option<Object>| {
        let running = with(
            pod("a", AGENT, Some("n1"), true),
            &["status", "phase"],
            json!("Running"),
        );
        let verdict = check_gone(
            &[&agents(1, 1, 1)],
            &view([node, running].into_iter().chain(more)),
        );
        (verdict.readiness.is_ready(), verdict.warnings.len())
    };
    assert_eq!(gone(node("n1", "True", "", None), None), (false, 0));
    assert_eq!(
        gone(node("n1", "True", "", None), Some(agents(1, 1, 1))),
        (true, 0)
    );
    assert_eq!(gone(node("n1", "Unknown", "", None), None), (true, 1));
    assert_eq!(gone(node("n1", "False", "no cni", None), None), (true, 1));
}

#[test]
fn nodes_are_awaited_for_their_network_and_their_number() {
    let no_network = node("n1", "False", "container runtime network not ready", None);
    assert!(!nodes_verdict([no_network], None).is_ready());
    assert!(nodes_verdict([node("n1", "False", "PLEG is not healthy", None)], None).is_ready());
    assert!(!nodes_verdict([node("n1", "True", "", None)], Some(2)).is_ready());
    assert!(!nodes_verdict([node("n1", "Unknown", "", None)], None).is_ready());
    assert!(!nodes_verdict([], None).is_ready());
    assert!(nodes_verdict([], Some(0)).is_ready());
}
