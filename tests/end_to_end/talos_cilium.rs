use lab::{Cli, Cluster, chart};
use serde_json::json;

use crate::support::{Charts, assert_secret_not_in_state, calling, values};

/// What Cilium's operator does once it runs.
fn register(cluster: &Cluster, kind: &str, plural: &str) {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    cluster.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.cilium.io")},
        "spec": {
            "group": "cilium.io", "scope": "Cluster", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v2alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    }));
}

#[test]
fn one_apply_brings_cilium_a_pool_and_ceph_to_a_cluster_whose_kubeconfig_is_unknown_at_plan() {
    let cluster = Cluster::with_nodes(3);
    let charts = Charts::new()
        .with("cilium", chart::cilium().unwrap_or_else(chart::cni))
        .with_addon("cephfs");
    let arguments = format!(
        r#"kubeconfig_raw      = terraform_data.talos.output
        load_balancer_cidrs = ["192.0.2.128/27"]
        cilium_values       = {{ operator = {{ replicas = 1 }} }}
        cephfs              = {{ cluster_id = "fsid", monitors = ["192.0.2.21:6789"], file_system = "fs", user = "k8s" }}
        cephfs_key          = var.secret
        {}"#,
        charts.argument()
    );
    let rest = format!(
        r#"resource "terraform_data" "talos" {{ input = sensitive(file({})) }}
        output "class" {{ value = module.it.storage_class }}"#,
        json!(cluster.kubeconfig())
    );
    let workspace = calling(Cli::Tofu, "talos-cilium", &arguments, &rest);
    let key = "AQBcanary+Key/000==";
    workspace.env("TF_VAR_secret", key);

    let apply = workspace.spawn_apply();
    lab::eventually("the agents exist", || {
        (!cluster.list("DaemonSet", "kube-system", "").is_empty() || !apply.is_running())
            .then_some(())
    });
    register(
        &cluster,
        "CiliumLoadBalancerIPPool",
        "ciliumloadbalancerippools",
    );
    register(
        &cluster,
        "CiliumL2AnnouncementPolicy",
        "ciliuml2announcementpolicies",
    );
    apply.wait().assert_success().assert_never_says("canary");

    let cilium = values(&cluster, "kube-system", "cilium");
    assert_eq!(cilium["k8sServicePort"], 7445);
    assert_eq!(cilium["l2announcements"]["enabled"], true);
    assert_eq!(cilium["operator"]["replicas"], 1);
    let pool = cluster.object("CiliumLoadBalancerIPPool", "default");
    assert_eq!(pool["spec"]["blocks"], json!([{"cidr": "192.0.2.128/27"}]));

    let namespace = cluster.object("Namespace", "ceph-csi-cephfs");
    assert_eq!(
        namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"],
        "privileged"
    );
    let ceph = values(&cluster, "ceph-csi-cephfs", "ceph-csi-cephfs");
    assert_eq!(
        ceph["secret"],
        json!({"create": true, "userID": "k8s", "userKey": key})
    );
    assert_eq!(workspace.output("class"), "cephfs");
    assert_secret_not_in_state(&workspace);
    workspace.assert_empty_plan();
    workspace.destroy();
    assert!(cluster.get("CiliumLoadBalancerIPPool", "default").is_none());
}

#[test]
fn the_pool_and_ceph_are_optional() {
    let charts = Charts::new().with("cilium", chart::cni());
    let arguments = format!(
        "kubeconfig_raw = terraform_data.talos.output\n{}",
        charts.argument()
    );
    let rest = r#"resource "terraform_data" "talos" { input = "later" }"#;
    calling(Cli::Terraform, "talos-cilium", &arguments, rest)
        .plan()
        .assert_says("2 to add");
}
