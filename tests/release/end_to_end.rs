//! `examples/quickstart`: a class, a tenant and its CNI from a repository, in one apply.

use lab::{Cli, Helm, Management, Repository, Version, Workspace, chart};
use serde_json::Value;

use crate::site::{PROVIDER, any_cni};

const TENANT: &str = "kaas/cluster01";
const CILIUM: &str = "kaas_cni_release.cilium";

fn example(file: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/examples/quickstart/{file}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

fn is_ready(node: &Value) -> bool {
    node["status"]["conditions"]
        .as_array()
        .unwrap()
        .iter()
        .any(|c| c["type"] == "Ready" && c["status"] == "True")
}

fn run_through(cli: Cli) {
    let (management, repository, workspace) = (
        Management::with_tenants(Version::V1beta2),
        Repository::start(),
        Workspace::new(cli, PROVIDER),
    );
    repository.publish(any_cni());
    let metadata = chart::metadata(&chart::archive(any_cni()));
    let configuration = example("main.tf")
        .replace("https://helm.cilium.io", &repository.url())
        .replace(
            "coalesce(var.chart, \"cilium\")",
            &metadata["name"].to_string(),
        )
        .replace("\"1.17.5\"", &metadata["version"].to_string());
    workspace.write(&configuration);
    for file in ["clusterclass.yaml", "templates.yaml"] {
        workspace.file(file, example(file));
    }
    workspace.env("TF_VAR_kubeconfig", management.kubeconfig());
    let ready_nodes = || {
        management
            .tenant(TENANT)
            .list("Node", "", "")
            .iter()
            .filter(|node| is_ready(node))
            .count()
    };
    let listed = || {
        Helm::v4()
            .on(management.tenant(TENANT).kubeconfig())
            .run(&["list", "-n", "kube-system", "-o", "json"])
            .json()[0]
            .clone()
    };

    workspace.apply().assert_says("3 added");
    assert_eq!(ready_nodes(), 5);
    assert_eq!(listed()["status"], "deployed");
    workspace.assert_empty_plan();

    workspace.write(
        &configuration
            .replace("replicas = 2 }", "replicas = 3 }")
            .replace("enabled = true", "enabled = false"),
    );
    workspace.apply().assert_says("2 changed");
    assert_eq!(ready_nodes(), 6);
    assert_eq!(listed()["revision"], "2");
    workspace.assert_empty_plan();

    workspace.run(&["state", "rm", CILIUM]).assert_success();
    workspace.import(CILIUM, "kaas/cluster01/kube-system/cilium");
    workspace.apply();
    assert_eq!(listed()["revision"], "2");

    workspace
        .run(&["apply", "-auto-approve", "-replace=kaas_tenant_cluster.one"])
        .assert_success()
        .assert_says("now another cluster");
    assert_eq!(ready_nodes(), 6);
    assert_eq!(listed()["revision"], "1");
    workspace.assert_empty_plan();

    workspace.destroy().assert_says("3 destroyed");
    for kind in ["Cluster.cluster.x-k8s.io", "ClusterClass", "Lease"] {
        assert_eq!(management.names(kind, "kaas", ""), [""; 0]);
    }
}

#[test]
fn the_quickstart_runs_through_under_opentofu() {
    run_through(Cli::Tofu);
}

#[test]
fn the_quickstart_runs_through_under_terraform() {
    run_through(Cli::Terraform);
}
