use std::collections::BTreeSet;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use manifest::{Object, health::View};
use serde_json::{Value, json};

use super::{
    Skipped, Step,
    method::{Method, Peer, reverse_query},
    ring::{choose, dns_obstacle},
    verdict::finding,
};

/// From words such as `a zone=1 taint=x down`.
fn view(nodes: &[&str]) -> View {
    let node = |line: &&str| {
        let mut words = line.split(' ');
        let ready = if line.ends_with(" down") {
            "Unknown"
        } else {
            "True"
        };
        let mut node = Object::from(json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": words.next()},
            "status": {"conditions": [{"type": "Ready", "status": ready}]},
        }));
        for (key, value) in words.filter_map(|word| word.split_once('=')) {
            match key {
                "taint" => node.set(
                    &["spec", "taints"],
                    json!([{"key": value, "effect": "NoSchedule"}]),
                ),
                "zone" => node.set_label("topology.kubernetes.io/zone", value),
                key => node.set_label(key, value),
            }
        }
        node
    };
    nodes.iter().map(node).collect()
}

#[test]
fn the_nodes_are_few_fit_and_spread_and_canaries_alternate_with_the_others() {
    let cases: [(&[&str], usize, &[&str], &str); 7] = [
        (
            &["a zone=1", "b zone=1", "c zone=1", "d zone=2"],
            3,
            &[],
            "a d b",
        ),
        (
            &[
                "a down",
                "b kubernetes.io/os=windows",
                "c type=virtual-kubelet",
                "d taint=x",
            ],
            3,
            &[],
            "d",
        ),
        (
            &["a taint=node.kubernetes.io/unschedulable", "b", "c"],
            2,
            &[],
            "b c",
        ),
        (&["a", "b", "c", "d", "e"], 4, &["d", "e"], "d a e b"),
        (&["a", "b", "c"], 1, &["c"], "c a"),
        (&["a", "b", "c"], 3, &["a", "b", "c"], "a b c"),
        (&[], 3, &[], ""),
    ];
    for (nodes, count, canaries, ring) in cases {
        let canaries: BTreeSet<&str> = canaries.iter().copied().collect();
        assert_eq!(choose(&view(nodes), &[], count, &canaries).join(" "), ring);
    }
}

#[test]
fn dns_is_expected_if_its_pods_can_run_once_the_nodes_have_a_network() {
    let dns = [Object::from(json!({"spec": {}}))];
    for (node, obstacle) in [
        ("a taint=node.kubernetes.io/not-ready", None),
        (
            "a taint=node-role.kubernetes.io/control-plane",
            Some(Skipped::DnsUnplaced),
        ),
        (
            "a taint=node.cloudprovider.kubernetes.io/uninitialized",
            Some(Skipped::DnsUnplaced),
        ),
    ] {
        assert_eq!(dns_obstacle(&dns, &view(&[node])), obstacle, "{node}");
    }
    assert_eq!(dns_obstacle(&[], &view(&["a"])), Some(Skipped::DnsAbsent));
}

#[test]
fn ipv6_addresses_are_bracketed_and_reversed_by_the_nibble() {
    let peer = Peer {
        pod: "fd00::5".parse().unwrap(),
        service: "fd01::ab".parse().unwrap(),
        host: "s.n.svc".into(),
    };
    let busybox = Method::Busybox { image: "b".into() };
    let containers =
        Value::from(busybox.client(&busybox.steps(true), &peer, true).containers).to_string();
    assert!(
        containers.contains("http://[fd00::5]:8080/large")
            && containers.contains("http://[fd01::ab]:8080/small")
    );
    let coredns = Method::CoreDns {
        image: "c".into(),
        command: Value::Null,
        tls: Default::default(),
    };
    let files = coredns.client(&coredns.steps(true), &peer, true).files;
    assert!(files["pod"].contains("forward . [fd00::5]:8080 {"));
    let question = BASE64_URL_SAFE_NO_PAD
        .decode(reverse_query(peer.service))
        .unwrap();
    assert!(
        question[12..].starts_with(b"\x01b\x01a\x010")
            && question.ends_with(b"\x01d\x01f\x03ip6\x04arpa\0\0\x0c\0\x01")
    );
}

#[test]
fn a_finding_is_the_first_step_that_has_not_passed() {
    let (running, passed) = (
        json!({"running": {}}),
        json!({"terminated": {"exitCode": 0}}),
    );
    let (waiting, crashed) = (
        json!({"waiting": {"reason": "ErrImagePull"}}),
        json!({"terminated": {"exitCode": 127}}),
    );
    for (pod, service, found) in [
        (&passed, &passed, None),
        (&passed, &running, Some((Step::Service, false))),
        (&running, &running, Some((Step::Pod, false))),
        (&passed, &waiting, Some((Step::Start, false))),
        (&running, &crashed, Some((Step::Start, true))),
    ] {
        // A container with no probe is ready while it runs, which proves nothing.
        let statuses = [("pod", pod), ("service", service)]
            .map(|(name, state)| json!({"name": name, "state": state, "ready": true}));
        let client = json!({"status": {"podIP": "10.0.0.1", "containerStatuses": statuses}}).into();
        let finding = finding(Some(&client), &[Step::Pod, Step::Service], "a", "b");
        assert_eq!(finding.map(|found| (found.step, found.is_final)), found);
    }
}
