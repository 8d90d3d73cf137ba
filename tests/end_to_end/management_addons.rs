use lab::{Cli, published};
use serde_json::json;

use crate::support::{Charts, SECRET, assert_secret_not_in_state, calling, values};

/// Like ORC's own, it brings its namespace.
const ORC: &str = "
apiVersion: v1
kind: Namespace
metadata: {name: orc-system, labels: {app.kubernetes.io/name: orc}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: orc-controller-manager, namespace: orc-system}
";

#[test]
fn the_addons_are_installed_in_order() {
    let (cluster, mirror) = (published::bare_cluster(), published::providers());
    let keys = ["local_path", "cloud_controller", "cert_manager", "kamaji"];
    let charts = keys.into_iter().fold(Charts::new(), Charts::with_addon);
    let arguments = format!(
        r#"cluster_name = "management"
        orc_manifest = file("orc.yaml")
        cloud = {{
          auth_url = "https://keystone.invalid/v3", region = "one", credential_id = "id"
          floating_network_id = "public"
        }}
        cloud_credential_secret = var.secret
        cluster_api             = {}
        {}"#,
        json!({"mirror": mirror.path()}),
        charts.argument()
    );
    let workspace = calling(
        Cli::Terraform,
        "management-addons",
        &arguments,
        &cluster.provider_block(),
    );
    workspace.file("orc.yaml", ORC);
    workspace.apply().assert_never_says("canary");

    // A record is last written when its release is ready, and one etcd numbers all the writes.
    let mut records = cluster.list("Secret", "", "owner=helm,status=deployed");
    records.sort_by_key(|record| {
        record["metadata"]["resourceVersion"]
            .as_str()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    });
    let order: Vec<_> = records
        .iter()
        .map(|record| &record["metadata"]["labels"]["name"])
        .collect();
    assert_eq!(
        order[..6],
        [
            "local-path-provisioner",
            "openstack-ccm",
            "cert-manager",
            "kamaji",
            "orc",
            "capi-cluster-api"
        ]
    );
    assert_eq!(
        cluster.names("Provider", "", ""),
        [
            "bootstrap-kubeadm",
            "cluster-api",
            "control-plane-kamaji",
            "infrastructure-openstack"
        ]
    );

    let cloud = &values(&cluster, "kube-system", "openstack-ccm")["cloudConfig"];
    assert_eq!(cloud["global"]["application-credential-secret"], SECRET);
    assert_eq!(
        cloud["loadBalancer"],
        json!({"floating-network-id": "public"})
    );
    cluster.object("ServiceAccount", "orc-system/orc-controller-manager");
    assert_secret_not_in_state(&workspace);
    workspace.assert_empty_plan();
    workspace.destroy();
    assert!(cluster.list("Deployment", "", "").is_empty());
}
