//! Verdicts that depend on how long a state has lasted.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{AGENT, agents, node, object, pod, said, view, with};
use crate::{
    Object, Readiness,
    health::{Expectations, Rollout, Sandboxes},
};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_000_000 + second).unwrap()
}

fn cni(probe: &Value) -> Object {
    let template = json!({
        "hostNetwork": true, "volumes": [{"hostPath": {"path": "/etc/cni/net.d"}}],
        "containers": [{"readinessProbe": probe}, {"name": "sidecar"}],
    });
    with(agents(1, 1, 1), &["spec", "template", "spec"], template)
}

/// A ready agent that started at `started`, after `restarts` runs of 2 s.
fn agent(started: i64, restarts: i64) -> Object {
    let last =
        json!({"exitCode": 1, "startedAt": at(-2).to_string(), "finishedAt": at(0).to_string()});
    let status = json!({
        "ready": true, "restartCount": restarts,
        "state": {"running": {"startedAt": at(started).to_string()}}, "lastState": {"terminated": (restarts > 0).then_some(last)},
    });
    with(
        pod("a", AGENT, Some("n1"), true),
        &["status", "containerStatuses"],
        json!([status]),
    )
}

/// The first second at which the set is ready, if a wait sees `others` beside it from 0 on.
fn ready_at(set: &Object, node_network: bool, others: impl Fn(i64) -> Vec<Object>) -> Option<i64> {
    let mut rollout = Rollout::new(
        &[set],
        Expectations {
            node_network,
            ..Expectations::default()
        },
    );
    (0..100).find(|second| {
        let seen = view(others(*second).into_iter().chain([set.clone()]));
        rollout
            .verdict(&seen, Some(at(*second)))
            .readiness
            .is_ready()
    })
}

#[test]
fn only_a_pod_that_has_just_restarted_or_an_agent_with_no_probe_has_to_stay_up() {
    let (probed, unprobed) = (cni(&json!({})), cni(&Value::Null));
    let steady =
        |set: &Object, started, restarts| ready_at(set, false, |_| vec![agent(started, restarts)]);
    assert_eq!(steady(&probed, 0, 0), Some(0));
    assert_eq!(steady(&agents(1, 1, 1), 0, 0), Some(0));
    assert_eq!(steady(&probed, -3600, 4), Some(0));
    assert_eq!(steady(&probed, -1, 1), Some(11));
    assert_eq!(
        steady(&probed, 3600, 1),
        Some(12),
        "the node's clock is ahead"
    );
    assert_eq!(steady(&unprobed, -3600, 0), Some(0));
    assert_eq!(steady(&unprobed, 0, 0), Some(5));
    assert_eq!(
        ready_at(&unprobed, false, |_| vec![]),
        Some(5),
        "its pods may not be read"
    );
}

#[test]
fn an_agent_that_keeps_crashing_is_never_ready_even_if_its_nodes_clock_is_behind() {
    let crashing = |second| Vec::from_iter((second > 0).then(|| agent(second - 3600, second / 3)));
    assert_eq!(ready_at(&cni(&Value::Null), false, crashing), None);
}

#[test]
fn counters_that_are_ahead_of_a_crashed_pod_are_not_believed() {
    let crashed = |_| vec![with(agent(-3600, 1), &["status", "conditions"], json!([]))];
    assert_eq!(ready_at(&agents(1, 1, 1), false, crashed), None);
}

#[test]
fn a_new_network_is_awaited_only_until_a_pod_that_needs_it_has_tried_it() {
    let timeline = |has_dns: bool, addressed: i64| {
        ready_at(&cni(&json!({})), true, |second| {
            let dns = object(
                "v1",
                "Pod",
                "dns",
                &json!({
                    "metadata": {"namespace": "kube-system", "labels": {"k8s-app": "kube-dns"}},
                    "status": {"podIP": (second >= addressed).then_some("10.0.0.1")},
                }),
            );
            let node = node("n1", if second < 2 { "False" } else { "True" }, "cni", None);
            [node].into_iter().chain(has_dns.then_some(dns)).collect()
        })
    };
    assert_eq!(
        [timeline(false, 0), timeline(true, 3), timeline(true, 99)],
        [Some(2), Some(3), Some(6)]
    );
}

#[test]
fn a_pod_fails_the_rollout_only_if_it_still_gets_no_network_once_the_cni_is_in_place() {
    let seen = |failed: i64, message: &str, address: Option<&str>| {
        let event = json!({
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "u"},
            "reason": "FailedCreatePodSandBox", "message": message, "lastTimestamp": at(failed).to_string(),
        });
        let pod = json!({"metadata": {"uid": "u"}, "spec": {"nodeName": "n1"}, "status": {"podIP": address}});
        view([
            object("v1", "Event", "e", &event),
            object("v1", "Pod", "p", &pod),
        ])
    };
    let stuck = |failed| seen(failed, "failed to setup network", None);
    let none = BTreeSet::new();
    let mut sandboxes = Sandboxes::suspect(&stuck(-5), &none, at(0));
    assert!(matches!(
        sandboxes.verdict(&stuck(3), |_| true, at(3)),
        Readiness::Pending(_)
    ));
    assert!(matches!(
        sandboxes.verdict(&stuck(3), |_| true, at(20)),
        Readiness::Pending(_)
    ));
    let silent = sandboxes.verdict(&stuck(3), |_| true, at(45));
    assert!(matches!(silent, Readiness::Failed(_)));
    let failed = sandboxes.verdict(&stuck(21), |_| true, at(21));
    assert!(
        matches!(failed, Readiness::Failed(_))
            && said(&failed).starts_with("Pod p on n1 gets no network")
    );
    assert!(sandboxes.verdict(&stuck(21), |_| false, at(21)).is_ready());
    assert!(
        sandboxes
            .verdict(&seen(21, "network", Some("10.0.0.1")), |_| true, at(22))
            .is_ready()
    );

    let suspects = |view, excused| Sandboxes::suspect(&view, excused, at(0)).pods().count();
    let before = BTreeSet::from(["u".to_owned()]);
    assert_eq!(
        [
            suspects(stuck(0), &before),
            suspects(seen(0, "no such runtime", None), &none)
        ],
        [0, 0]
    );
}

#[test]
fn dns_pods_whose_events_are_dropped_must_still_get_an_address() {
    let dns = |name, node: Option<&str>, address: Option<&str>| {
        let metadata =
            json!({"uid": name, "namespace": "kube-system", "labels": {"k8s-app": "kube-dns"}});
        let pod =
            json!({"metadata": metadata, "spec": {"nodeName": node}, "status": {"podIP": address}});
        object("v1", "Pod", name, &pod)
    };
    let beside = |address| view([dns("a", Some("n1"), None), dns("b", Some("n2"), address)]);
    let suspected = |view| {
        let mut sandboxes = Sandboxes::suspect(&view, &BTreeSet::new(), at(0));
        sandboxes.suspect_silent(&view);
        sandboxes
    };
    let verdict = |view, second| suspected(beside(None)).verdict(&view, |_| true, at(second));
    assert!(matches!(verdict(beside(None), 130), Readiness::Pending(_)));
    assert!(matches!(verdict(beside(None), 150), Readiness::Failed(_)));
    assert!(verdict(beside(Some("10.0.0.1")), 150).is_ready());
    assert_eq!(suspected(beside(Some("10.0.0.1"))).pods().count(), 0);
    assert_eq!(suspected(view([dns("a", None, None)])).pods().count(), 0);
}
