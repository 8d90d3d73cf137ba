//! `canary`, under the real DaemonSet controller.

use lab::{Cli, Image, Node};
use serde_json::{Value, json};

use crate::{
    site::{Site, object_chart, workload},
    waits::wait_until_lease_says,
};

#[test]
fn only_the_canary_meets_a_bad_version_and_a_kill_leaves_the_charts_strategy() {
    let mut site = Site::new("canary");
    let proxy = site.proxy();
    site.shorten_leases();
    let configure = |tag: &str, node: &str, soak: &str| {
        site.configure_cni(&format!(
            "recreate_pods = true\non_drift = \"report\"\nvalues = {{ image = {{ tag = {tag:?} }} }}\ncanary = {{ node_selector = {{ \"kubernetes.io/hostname\" = {node:?} }}, soak = {soak:?} }}"
        ));
    };
    let agent = |node: &str| {
        let pods = site.cluster.list("Pod", "canary", "k8s-app=canary");
        let pod = pods
            .iter()
            .find(|pod| pod["spec"]["nodeName"] == node)
            .unwrap();
        (
            pod["spec"]["containers"][0]["image"]
                .as_str()
                .unwrap()
                .rsplit(':')
                .next()
                .unwrap()
                .to_owned(),
            pod["metadata"]["uid"].clone(),
        )
    };
    let strategy =
        || site.cluster.object("DaemonSet", "canary/canary")["spec"]["updateStrategy"].clone();
    let charts: Value =
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 2}});
    configure("first", "node-2", "1s");
    site.apply();
    let other = agent("node-1");

    configure("second", "node-9", "1s");
    site.plan().assert_says("The apply will refuse");
    proxy.clear();
    site.apply_fails()
        .assert_says("`canary.node_selector` matches no reachable node");
    assert!(proxy.writes().is_empty());

    configure("relapsing", "node-2", "4m");
    let apply = site.spawn_apply();
    wait_until_lease_says(&site, "the canary's soak");
    site.cluster.set_image("agent:relapsing", Image::Crashes);
    (apply.wait().assert_failure())
        .assert_says("The canary of release canary/canary failed")
        .assert_says("DaemonSet canary/canary did not stay up on node-2")
        .assert_says("CrashLoopBackOff");
    assert_eq!(
        (agent("node-1"), &*agent("node-2").0, strategy()),
        (other.clone(), "first", charts.clone())
    );

    configure("second", "node-2", "4m");
    let apply = site.spawn_apply();
    wait_until_lease_says(&site, "the canary's soak");
    apply.kill();
    let tried = agent("node-2");
    assert_eq!((agent("node-1"), &*tried.0), (other, "second"));
    configure("first", "node-2", "1s");
    site.run(&["plan", "-lock=false"])
        .assert_says("1 to change");
    configure("second", "node-2", "1s");
    site.run(&["apply", "-auto-approve", "-lock=false"])
        .assert_success();
    assert_eq!(
        (&*agent("node-1").0, agent("node-2"), strategy()),
        ("second", tried, charts)
    );
    site.assert_empty_plan();
}

#[test]
fn a_canary_is_put_back_although_a_dead_node_stops_the_controller() {
    let (site, chart) = (Site::alone(Cli::Tofu, 0), object_chart());
    for name in ["canary", "healthy", "dead"] {
        site.cluster.add_node(&Node::new(name).networked());
    }
    let configure = |image: &str| {
        let mut agent = workload("DaemonSet", "agent", json!({}));
        agent["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        let gates = r#"canary = { node_selector = { "kubernetes.io/hostname" = "canary" } }
            network_check = { image = "unpullable", timeout = "3s" }
            timeout = 60"#;
        let arguments = if image == "good" {
            "timeout = 60"
        } else {
            gates
        };
        site.configure_objects(&chart, &[&agent], arguments);
    };
    configure("good");
    site.apply();
    site.cluster.disconnect_node("dead");
    site.cluster.set_image("unpullable", Image::NeverPulls);
    configure("untried");
    site.apply_fails().assert_says("has been rolled back");
    let pods = site.cluster.list("Pod", "kube-system", "app=agent");
    let images = pods
        .iter()
        .map(|pod| &pod["spec"]["containers"][0]["image"]);
    assert_eq!(images.collect::<Vec<_>>(), ["good"; 3]);
}

#[test]
fn a_rollback_leaves_working_pods_on_other_nodes_to_the_charts_strategy() {
    let (site, chart) = (Site::alone(Cli::Tofu, 0), object_chart());
    for name in ["canary", "other"] {
        site.cluster.add_node(&Node::new(name).networked());
    }
    let configure = |image: &str, strategy: &str, gates: &str| {
        let mut agent = workload("DaemonSet", "agent", json!({}));
        agent["spec"]["updateStrategy"] = json!({"type": strategy});
        agent["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        site.configure_objects(&chart, &[&agent], &format!("timeout = 60\n{gates}"));
    };
    let image_on = |node: &str| {
        let pods = site.cluster.list("Pod", "kube-system", "app=agent");
        let pod = pods.iter().find(|pod| pod["spec"]["nodeName"] == node);
        pod.unwrap()["spec"]["containers"][0]["image"].clone()
    };
    // With no controller to replace a pod, whatever goes is the provider's doing.
    configure("good", "OnDelete", "");
    site.apply();
    site.cluster.set_image("unpullable", Image::NeverPulls);
    let check = r#"network_check = { image = "unpullable", timeout = "2s" }"#;
    configure("spread", "RollingUpdate", check);
    site.apply_fails();
    assert_eq!(["canary", "other"].map(image_on), ["spread"; 2]);

    let canary = r#"canary = { node_selector = { "kubernetes.io/hostname" = "canary" } }"#;
    configure("spread", "RollingUpdate", &format!("{check}\n{canary}"));
    site.apply_fails().assert_says("has been rolled back");
    assert_eq!(["canary", "other"].map(image_on), ["good", "spread"]);
}

#[test]
fn a_hold_that_outlasts_helm_3s_rollback_is_lifted() {
    let (site, chart) = (Site::new("helm-hold"), object_chart());
    site.shorten_leases();
    let configure = |image: &str, arguments: &str| {
        let mut set = workload("DaemonSet", "agent", json!({}));
        set["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        site.configure_objects(&chart, &[&set], &format!("timeout = 300\n{arguments}"));
    };
    configure("held:1", "");
    site.apply();
    configure(
        "held:2",
        "canary = { node_selector = { \"kubernetes.io/hostname\" = \"node-2\" }, soak = \"4m\" }",
    );
    let apply = site.spawn_apply();
    wait_until_lease_says(&site, "the canary's soak");
    apply.kill();
    site.helm_as(lab::Helm::v3(), &["rollback", "helm-hold"]);
    let strategy = || {
        site.cluster.object("DaemonSet", "helm-hold/agent")["spec"]["updateStrategy"]["type"].take()
    };
    assert_eq!(strategy(), "OnDelete");

    configure("held:1", "");
    site.run(&["apply", "-auto-approve", "-lock=false"])
        .assert_success();
    assert_eq!(strategy(), "RollingUpdate");
    let mut pods = site.cluster.list("Pod", "helm-hold", "");
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let images: Vec<_> = (pods
        .iter()
        .map(|pod| &pod["spec"]["containers"][0]["image"]))
    .collect();
    assert_eq!(images, ["held:1"; 2]);
    site.assert_empty_plan();
}

#[test]
fn a_canary_needs_no_network_where_the_wait_needs_none() {
    let (site, chart) = (Site::alone(Cli::Tofu, 2), object_chart());
    for image in ["early:1", "early:2"] {
        let mut set = workload("DaemonSet", "agent", json!({}));
        let pod = &mut set["spec"]["template"]["spec"];
        (pod["hostNetwork"], pod["tolerations"]) = (true.into(), json!([{"operator": "Exists"}]));
        pod["containers"][0]["image"] = image.into();
        let arguments = r#"canary = { node_selector = { "kubernetes.io/hostname" = "node-2" } }
            wait_for_nodes = false
            timeout = 60"#;
        site.configure_objects(&chart, &[&set], arguments);
        site.apply();
    }
    assert_eq!(site.release()["revision"], 2);
}
