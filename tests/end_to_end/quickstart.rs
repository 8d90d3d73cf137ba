//! `examples/quickstart`: Cluster API, a class, a tenant and its CNI from a repository, in one apply.

use lab::{Cli, Helm, Management, Repository, Version, Workspace, chart, published};
use serde_json::Value;

use crate::support::{MANAGEMENT, PROVIDER};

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

fn run_through(cli: Cli, namespace: &str, management: &Management, is_bare: bool) {
    let (repository, workspace) = (Repository::start(), Workspace::new(cli, PROVIDER));
    let tenant = format!("{namespace}/cluster01");
    let cni = chart::cilium().unwrap_or_else(chart::cni);
    repository.publish(&cni);
    let metadata = chart::metadata(&chart::archive(&cni));
    let configuration = example("main.tf")
        .replace("= \"kaas\"", &format!("= {namespace:?}"))
        .replace("https://helm.cilium.io", &repository.url())
        .replace(
            "coalesce(var.chart, \"cilium\")",
            &metadata["name"].to_string(),
        )
        .replace("\"1.17.5\"", &metadata["version"].to_string());
    let _sources = published::quickstart(&workspace, &management.kubeconfig());
    workspace.write(&configuration);
    workspace.env("TF_VAR_install_cluster_api", is_bare.to_string());
    let resources = if is_bare { 5 } else { 3 };
    let ready_nodes = || {
        management
            .tenant(&tenant)
            .list("Node", "", "")
            .iter()
            .filter(|node| is_ready(node))
            .count()
    };
    let listed = || {
        Helm::v4()
            .on(management.tenant(&tenant).kubeconfig())
            .run(&["list", "-n", "kube-system", "-o", "json"])
            .json()[0]
            .clone()
    };

    workspace.apply().assert_says(&format!("{resources} added"));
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
    workspace.import(CILIUM, &format!("{tenant}/kube-system/cilium"));
    workspace.apply();
    assert_eq!(listed()["revision"], "2");

    workspace
        .run(&["apply", "-auto-approve", "-replace=kaas_tenant_cluster.one"])
        .assert_success()
        .assert_says("now another cluster");
    assert_eq!(ready_nodes(), 6);
    assert_eq!(listed()["revision"], "1");
    workspace.assert_empty_plan();

    workspace
        .destroy()
        .assert_says(&format!("{resources} destroyed"));
    assert_eq!(management.names("Lease", namespace, ""), [""; 0]);
    if is_bare {
        assert_eq!(management.names("Deployment", "", ""), [""; 0]);
        assert!(
            management
                .get("CustomResourceDefinition", "clusters.cluster.x-k8s.io")
                .is_none()
        );
    } else {
        for kind in ["Cluster.cluster.x-k8s.io", "ClusterClass"] {
            assert_eq!(management.names(kind, namespace, ""), [""; 0]);
        }
    }
}

#[test]
fn the_quickstart_runs_through_from_a_bare_cluster_under_opentofu() {
    let management = Management::on(published::bare_cluster(), Version::V1beta2);
    run_through(Cli::Tofu, "quickstart-a", &management, true);
}

#[test]
fn the_quickstart_runs_through_beside_an_installed_cluster_api_under_terraform() {
    run_through(Cli::Terraform, "quickstart-b", &MANAGEMENT, false);
}
