//! `network_check`, against networks that really are broken.

use lab::{Cli, eventually};
use serde_json::json;

use crate::site::{BUSYBOX, Site};

fn restrict(site: &Site) {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    site.nodes.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict", "labels": labels}}));
}

#[test]
#[ignore = "needs root: make test-nodes"]
fn with_no_image_it_passes_a_good_network_catches_missing_routes_and_cleans_up_after_a_kill() {
    let site = Site::new(Cli::Tofu);
    restrict(&site);
    let taints = json!([{"op": "add", "path": "/spec/taints/-", "value": {"key": "dedicated", "effect": "NoExecute"}}]);
    site.nodes
        .wait("Node", "node-2", |node| node["spec"]["taints"].is_array());
    site.nodes.patch("Node", "node-2", &taints);
    site.configure("network_check = { namespace = \"strict\" }");
    site.apply().assert_never_says("Warning: Skipped");
    assert_eq!(site.leftovers(), [""; 0]);
    site.configure("network_check = {}");
    println!(
        "An apply that only runs the check took {:?}",
        site.apply().elapsed
    );

    let broken = "atomic = true\nvalues = { routes = false, version = \"two\" }\nnetwork_check = { timeout = \"35s\" }";
    site.configure(broken);
    site.apply_fails()
        .assert_says("a pod on node-1 does not reach a pod on node-2")
        .assert_says("a pod on node-2 does not reach a pod on node-1")
        .assert_says("Rollback to 1");
    assert_eq!(site.leftovers(), [""; 0]);

    site.configure("network_check = { timeout = \"15s\" }");
    let apply = site.spawn_apply();
    eventually("the check has pods", || {
        (site.leftovers().len() > 2).then_some(())
    });
    apply.kill();
    assert_ne!(site.leftovers(), [""; 0]);
    eventually("the cluster has cleaned up", || {
        site.leftovers().is_empty().then_some(())
    });
}

#[test]
#[ignore = "needs root: make test-nodes"]
fn with_a_busybox_it_also_catches_an_mtu_hole_and_each_step_is_told_apart() {
    let site = Site::new(Cli::Terraform);
    restrict(&site);
    let check = |timeout| {
        site.configure(&format!("network_check = {{ image = \"{BUSYBOX}\", namespace = \"strict\", timeout = \"{timeout}s\" }}"));
    };
    check(120);
    site.apply().assert_never_says("Warning: Skipped");

    // Each node's client fails at another step.
    site.nodes.run_on(
        "node-1",
        "iptables -I FORWARD -i eth0 -p tcp --sport 8080 -m length --length 1300:65535 -j DROP",
    );
    site.nodes.run_on(
        "node-2",
        "iptables -t mangle -I PREROUTING -p tcp -d 10.96.0.0/16 --dport 8080 -j DROP",
    );
    check(35);
    site.apply_fails()
        .assert_says("a pod on node-1 gets small packets from a pod on node-2, but no large ones")
        .assert_says("a pod on node-2 does not reach a Service whose pod is on node-1")
        .assert_says("Lower the CNI's MTU");

    site.nodes.run_on("node-2", "iptables -t mangle -F PREROUTING; iptables -t mangle -I PREROUTING -p udp --dport 53 -j DROP");
    site.configure("network_check = { timeout = \"35s\" }");
    site.apply_fails()
        .assert_says("a pod on node-2 gets no answer from the cluster's DNS")
        .assert_never_says("a pod on node-1");
}
