//! A release in a tenant, when the provider's connection leads to another management cluster.

use lab::{Cli, Management, Version};
use serde_json::json;

use crate::{
    provider::plant_tenant,
    support::{CLUSTER, note_chart, release, workspace},
};

const RELEASE: &str = "kaas_cni_release.it";

#[test]
fn only_its_own_management_cluster_can_say_that_a_tenant_is_gone_or_rebuilt() {
    let (chart, workspace) = (note_chart("1.0.0"), workspace(Cli::Tofu));
    let other = Management::objects_only(Version::V1beta2);
    let (home, away) = (CLUSTER.kubeconfig_text(), other.kubeconfig_text());
    // The tenant's server is that of its first management cluster, which saves starting a third.
    plant_tenant("guest", Some(&home));
    workspace.write(
        &(release("guest", &chart, "tenant = \"default/guest\"")
            + r#"provider "kaas" { config_path = "kubeconfig" }"#),
    );
    workspace.file("kubeconfig", &home);
    workspace.apply();
    let planned = workspace.run(&["plan", "-destroy", "-out=saved.tfplan"]);
    planned.assert_success();

    workspace.file("kubeconfig", &away);
    for command in [
        &["apply", "saved.tfplan"][..],
        &["apply", "-auto-approve"],
        &["destroy", "-auto-approve"],
        &["destroy", "-auto-approve", "-refresh=false"],
    ] {
        let refused = workspace.run(command);
        refused
            .assert_failure()
            .assert_says("through another management cluster");
        assert!(workspace.instance(RELEASE).is_some(), "{command:?}");
    }

    let lead_to = |kubeconfig: &str| {
        other.apply(&json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "guest-kubeconfig"},
            "stringData": {"value": kubeconfig},
        }));
    };
    other.apply(&json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster",
        "metadata": {"name": "guest"}, "spec": {"paused": true},
    }));
    // A namesake is no rebuilt tenant.
    lead_to(&away);
    workspace.destroy_fails().assert_says("in another cluster");
    assert!(CLUSTER.get("ConfigMap", "guest").is_some());

    // After `clusterctl move`, the release follows its tenant.
    lead_to(&home);
    workspace.apply().assert_says("0 added, 0 changed");
    let uid = &other.object("Namespace", "kube-system")["metadata"]["uid"];
    assert_eq!(workspace.attributes(RELEASE)["management_uid"], *uid);
    other.delete("Secret", "guest-kubeconfig");
    other.delete("Cluster", "guest");
    other.wait_until_gone("Cluster", "guest");
    workspace.destroy();
    assert!(workspace.instance(RELEASE).is_none());
}
