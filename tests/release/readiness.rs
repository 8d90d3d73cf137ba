//! What counts as ready, and what a wait that fails says and leaves.

use lab::{Cli, Image, Node};
use serde_json::json;

use crate::site::{RELEASE, Site};

#[test]
fn one_node_is_enough_for_the_operator_but_not_an_agent_that_never_pulls() {
    let site = Site::alone(Cli::Terraform, 1);
    site.cluster.set_image("cni/agent", Image::NeverPulls);
    site.configure_cni("timeout = 15\natomic = true");
    let failure = site.apply_fails();
    for part in [
        "Pod kube-system/cilium-",
        "registry.invalid/cni/agent:1.0.0",
        "ImagePullBackOff",
        "latest event",
        "Node node-1 has no network",
    ] {
        failure.assert_says(part);
    }
    assert_eq!(site.instance(RELEASE).unwrap()["status"], "tainted");

    site.cluster.set_image("cni/agent", Image::Works);
    site.configure_cni("");
    site.apply()
        .assert_says("Pod kube-system/cilium-operator-")
        .assert_says("cannot be placed");
    site.cluster.wait_for_condition("Node", "node-1", "Ready");
    site.configure_cni(r"values = { config = { mtu = 1400 } }");
    site.apply().assert_says("still runs its old version");
}

#[test]
fn a_retry_after_a_timeout_keeps_the_agents_and_the_certificates() {
    let site = Site::new("retry");
    site.cluster.set_image("relay-retry", Image::Hangs);
    let values = r#"values = { hubble = { relay = { enabled = true, image = "relay-retry" } } }"#;
    site.configure_cni(&format!("{values}\natomic = true\ntimeout = 15"));
    site.apply_fails().assert_says("is running but not ready");
    site.cluster.wait("DaemonSet", "retry/retry", |agents| {
        agents["status"]["numberReady"] == 2
    });
    site.cluster
        .wait("Deployment", "retry/retry-operator", |operator| {
            operator["status"]["readyReplicas"] == 2
        });
    let before = (site.pods(), site.certificates());
    assert_eq!(site.history(), ["failed"]);

    site.cluster.set_image("relay-retry", Image::Works);
    site.configure_cni(values);
    site.apply()
        .assert_says("nothing is deleted")
        .assert_says("Resuming the unfinished release retry/retry");
    assert_eq!((site.pods(), site.certificates()), before);
    assert_eq!(site.history(), ["deployed"]);
    site.assert_empty_plan();
}

#[test]
fn a_failed_create_is_removed_by_destroy() {
    let site = Site::new("given-up");
    site.cluster.set_image("agent-given-up", Image::NeverPulls);
    site.configure_cni(
        "values = { image = { repository = \"agent-given-up\" } }\ntimeouts = { create = \"15s\" }",
    );
    site.apply_fails()
        .assert_says("0 of 2 pods ready")
        .assert_says("agent-given-up:1.0.0");
    site.destroy();
    assert!(site.records().is_empty() && !site.has("DaemonSet", "given-up"));
}

#[test]
fn a_failed_upgrade_stays_a_diff_and_atomic_rolls_it_back() {
    let site = Site::new("failing");
    let image = || {
        site.cluster.object("DaemonSet", "failing/failing")["spec"]["template"]["spec"]["containers"][0]["image"].clone()
    };
    site.cluster.set_image("agent:broken", Image::Crashes);
    site.configure_cni("");
    site.apply();
    let good = image();

    site.configure_cni("values = { image = { tag = \"broken\" } }\ntimeout = 15");
    site.apply_fails().assert_says("CrashLoopBackOff");
    site.plan().assert_says("1 to change");
    site.configure_cni("");
    site.apply().assert_says("revision 2 is failed");
    assert_eq!(image(), good);

    site.configure_cni("values = { image = { tag = \"broken\" } }\ntimeout = 15\natomic = true");
    site.apply_fails()
        .assert_says("Rollback to 3, as revision 5");
    assert_eq!(image(), good);
    assert_eq!(
        site.history(),
        ["superseded", "failed", "superseded", "failed", "deployed"]
    );
    site.plan().assert_says("1 to change");
    site.configure_cni("");
    site.assert_empty_plan();
}

#[test]
fn nodes_are_awaited_but_not_those_that_are_unreachable_or_await_the_cloud() {
    let site = Site::alone(Cli::Tofu, 0);
    let relay = "values = { hubble = { relay = { enabled = true } } }";
    site.configure_cni(&format!("{relay}\ntimeout = 8"));
    site.apply_fails().assert_says("no Node has joined");

    for name in ["node-1", "node-2", "node-3"] {
        site.cluster.add_node(&Node::new(name).uninitialized());
    }
    site.cluster
        .wait("DaemonSet", "kube-system/cilium", |agents| {
            agents["status"]["numberReady"] == json!(3)
        });
    site.cluster.disconnect_node("node-3");
    site.cluster
        .wait("DaemonSet", "kube-system/cilium", |agents| {
            agents["status"]["numberReady"] == json!(2)
        });
    site.configure_cni(relay);
    site.apply()
        .assert_says("Node node-3 is unreachable")
        .assert_says("once a cloud controller");
}
