//! A release whose credentials change, lead elsewhere, or do not exist yet.

use std::sync::LazyLock;

use lab::{Cli, Cluster, Helm, Workspace, eventually};
use serde_json::{Value, json};

use crate::{
    exec::Plugin,
    provider::certificate_user,
    support::{CLUSTER, everything, note_chart, release, revoke, workspace},
};

static OTHER: LazyLock<Cluster> = LazyLock::new(Cluster::api_only);

/// The release's config map and records, with their resource versions.
fn footprint(cluster: &Cluster, name: &str) -> Vec<Value> {
    let mut objects = cluster.list("Secret", "default", &format!("owner=helm,name={name}"));
    objects.push(cluster.object("ConfigMap", name));
    objects
}

fn planned_actions(workspace: &Workspace) -> Value {
    let plan = workspace.plan_json();
    let changes = plan["resource_changes"].as_array().unwrap();
    changes
        .iter()
        .find(|change| change["type"] == "kaas_cni_release")
        .unwrap()["change"]["actions"]
        .clone()
}

#[test]
fn new_credentials_write_nothing_even_if_unknown_at_plan_and_the_old_ones_are_revoked() {
    let (chart, workspace) = (note_chart("1.0.0"), workspace(Cli::Tofu));
    let source = r#"resource "terraform_data" "source" { input = file("kubeconfig") }"#;
    workspace.write(
        &(release(
            "rotated",
            &chart,
            "kubernetes = { config_raw = terraform_data.source.output }",
        ) + source),
    );
    let token = CLUSTER.issue_token("rotated", &everything());
    workspace.file(
        "kubeconfig",
        CLUSTER.kubeconfig_for(&json!({"token": token})),
    );
    workspace.apply();
    let installed = footprint(&CLUSTER, "rotated");

    revoke("rotated", &token);
    let renewed = certificate_user(&CLUSTER.issue_certificate("renewed", "system:masters"));
    workspace.file("kubeconfig", CLUSTER.kubeconfig_for(&renewed));
    assert_eq!(planned_actions(&workspace), json!(["update"]));
    workspace.run(&["apply", "saved.tfplan"]).assert_success();
    assert_eq!(footprint(&CLUSTER, "rotated"), installed);

    let by_name = json!({
        "host": CLUSTER.url().replace("127.0.0.1", "localhost"),
        "cluster_ca_certificate": CLUSTER.ca(), "token": CLUSTER.token(),
    });
    workspace.write(&release(
        "rotated",
        &chart,
        &format!("kubernetes = {by_name}"),
    ));
    workspace.apply().assert_says("0 added, 1 changed");
    assert_eq!(footprint(&CLUSTER, "rotated"), installed);
    assert_eq!(workspace.attributes("kaas_cni_release.it")["revision"], 1);
    workspace.assert_empty_plan();
}

#[test]
fn pointed_at_another_cluster_it_installs_there_and_leaves_the_first_alone() {
    let (chart, workspace) = (note_chart("1.0.0"), workspace(Cli::Terraform));
    let at = |cluster: &Cluster| {
        let connection = json!({"config_path": cluster.kubeconfig()});
        workspace.write(&release(
            "moved",
            &chart,
            &format!("kubernetes = {connection}"),
        ));
    };
    at(&CLUSTER);
    workspace.apply();
    let first = footprint(&CLUSTER, "moved");

    at(&OTHER);
    workspace.apply().assert_says("another cluster");
    OTHER.object("ConfigMap", "moved");
    workspace.assert_empty_plan();
    workspace.destroy();
    assert!(OTHER.get("ConfigMap", "moved").is_none());
    assert_eq!(footprint(&CLUSTER, "moved"), first);
}

#[test]
fn a_kubeconfig_that_now_leads_elsewhere_never_costs_that_cluster_its_own_release() {
    let (chart, workspace) = (note_chart("1.0.0"), workspace(Cli::Tofu));
    let path = chart.path().to_str().unwrap();
    Helm::v4()
        .on(OTHER.kubeconfig())
        .run(&["install", "namesake", path, "--set=text=theirs"]);
    let theirs = footprint(&OTHER, "namesake");
    workspace.file("kubeconfig", CLUSTER.kubeconfig_text());
    workspace.write(
        &(release("namesake", &chart, "") + r#"provider "kaas" { config_path = "kubeconfig" }"#),
    );
    workspace.apply();
    let ours = footprint(&CLUSTER, "namesake");
    workspace
        .run(&["plan", "-destroy", "-out=saved.tfplan"])
        .assert_success();
    let state = workspace.state().to_string();

    workspace.file("kubeconfig", OTHER.kubeconfig_text());
    for command in [
        &["apply", "saved.tfplan"][..],
        &["apply", "-auto-approve"],
        &["destroy", "-auto-approve"],
    ] {
        workspace.file("terraform.tfstate", &state);
        workspace.run(command).assert_says("another cluster");
        assert_eq!(footprint(&OTHER, "namesake"), theirs, "after {command:?}");
        assert_eq!(footprint(&CLUSTER, "namesake"), ours, "after {command:?}");
    }
}

#[test]
fn a_kubeconfig_made_in_the_same_apply_works_as_a_file_or_as_text_in_either_place() {
    let chart = note_chart("1.0.0");
    let source = r#"
        resource "terraform_data" "source" {
          input = file("original")
          provisioner "local-exec" {
            command     = "printf %s \"$TEXT\" > written"
            environment = { TEXT = self.input }
          }
        }"#;
    let (file, text) = (
        "config_path = \"written\"",
        "config_raw = terraform_data.source.output",
    );
    for (cli, name, provider, own) in [
        (Cli::Tofu, "provider-file", file, None),
        (Cli::Terraform, "provider-text", text, None),
        (Cli::Terraform, "own-file", "", Some(file)),
        (Cli::Tofu, "own-text", "", Some(text)),
    ] {
        let own = own
            .map(|own| format!("kubernetes = {{ {own} }}"))
            .unwrap_or_default();
        let resource = release(
            name,
            &chart,
            &format!("{own}\ndepends_on = [terraform_data.source]"),
        );
        let workspace = workspace(cli);
        workspace.file("original", CLUSTER.kubeconfig_text());
        workspace.write(&format!(
            "provider \"kaas\" {{ {provider} }}\n{resource}{source}"
        ));
        workspace.apply();
        CLUSTER.object("ConfigMap", name);
        workspace.assert_empty_plan();
    }
}

#[test]
fn a_releases_own_connection_ignores_kube_variables_and_its_faults_are_at_the_attribute() {
    let (chart, workspace) = (note_chart("1.0.0"), workspace(Cli::Terraform));
    workspace.env("KUBE_CONFIG_PATH", CLUSTER.kubeconfig());
    for (connection, cause) in [
        ("{}", "No cluster is configured"),
        (
            r#"{ config_path = "never-written" }"#,
            "never-written does not exist",
        ),
        (r#"{ config_raw = "" }"#, "the kubeconfig is empty"),
        (
            r#"{ config_raw = "{}", in_cluster = true }"#,
            "both say where the cluster is",
        ),
    ] {
        let line = format!("kubernetes = {connection}");
        workspace.write(&release("nowhere", &chart, &line));
        workspace
            .apply_fails()
            .assert_says(cause)
            .assert_says(&format!("6: {line}"));
        assert!(workspace.instance("kaas_cni_release.it").is_none());
    }
    assert!(CLUSTER.get("ConfigMap", "nowhere").is_none());
}

#[test]
fn a_wait_outlasts_the_plugins_first_token() {
    let deployment = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: slow}
spec:
  selector: {matchLabels: {app: slow}}
  template:
    metadata: {labels: {app: slow}}
    spec: {containers: [{name: main, image: registry.invalid/slow:1}]}
";
    let chart = lab::chart::write("slow", "1.0.0", &[("templates/slow.yaml", deployment)]);
    let (plugin, workspace) = (Plugin::new(""), workspace(Cli::Tofu));
    let first = CLUSTER.issue_token("short-lived", &everything());
    plugin.issue(&json!({"token": first}));
    let connection = crate::support::connection(json!({"exec": plugin.attribute()}));
    workspace.write(&release(
        "slow",
        &chart,
        &format!("kubernetes = {connection}"),
    ));
    let apply = workspace.spawn_apply();
    CLUSTER.wait("Deployment", "slow", |_| true);

    let runs = plugin.runs();
    plugin.issue(&json!({"token": CLUSTER.token()}));
    revoke("short-lived", &first);
    eventually("the plugin has run again", || {
        (plugin.runs() > runs).then_some(())
    });
    // This cluster runs no Deployment controller.
    let ready = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    CLUSTER.patch_status("Deployment", "slow", &ready);
    apply.wait().assert_success();
}

#[test]
fn a_tenant_is_reached_at_its_tenant_host_and_its_secret_is_read_again_when_its_token_is_refused() {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    OTHER.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "clusters.cluster.x-k8s.io"},
        "spec": {"group": "cluster.x-k8s.io", "scope": "Namespaced", "names": {"kind": "Cluster", "plural": "clusters"},
            "versions": [{"name": "v1beta2", "served": true, "storage": true, "schema": schema}]},
    }));
    OTHER.apply(&json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": {"name": "managed"}}));
    // The address in the kubeconfig is that of another server, whose certificate the tenant's CA did not sign.
    let publish = |token: &str| {
        let kubeconfig = CLUSTER
            .kubeconfig_for(&json!({"token": token}))
            .replace(&CLUSTER.url(), &OTHER.url());
        OTHER.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "managed-kubeconfig"}, "stringData": {"value": kubeconfig}}));
    };
    let first = CLUSTER.issue_token("managed", &everything());
    publish(&first);
    let (chart, workspace) = (note_chart("1.0.0"), workspace(Cli::Tofu));
    let arguments = format!(
        "tenant = \"default/managed\"\ntenant_host = {:?}\nready_when = [{{ kind = \"ConfigMap\", name = \"managed\", field = \"data.go\" }}]",
        CLUSTER.url()
    );
    workspace.write(&(OTHER.provider_block() + &release("managed", &chart, &arguments)));
    let apply = workspace.spawn_apply();
    CLUSTER.wait("ConfigMap", "managed", |_| true);
    publish(CLUSTER.token());
    revoke("managed", &first);
    CLUSTER.patch("ConfigMap", "managed", &json!({"data": {"go": "now"}}));
    apply.wait().assert_success();
    assert_eq!(
        workspace.attributes("kaas_cni_release.it")["status"],
        "deployed"
    );
}

#[test]
fn a_slow_plugin_does_not_cost_a_first_plan_its_cluster() {
    let (plugin, workspace) = (
        Plugin::new("PATH=/bin:/usr/bin sleep 4"),
        workspace(Cli::Tofu),
    );
    plugin.issue(&json!({"token": CLUSTER.token()}));
    let connection = crate::support::connection(json!({"exec": plugin.attribute()}));
    let chart = note_chart("1.0.0");
    workspace.write(&release(
        "patient",
        &chart,
        &format!("kubernetes = {connection}"),
    ));
    workspace.plan().assert_says("+ ConfigMap default/patient");
}
