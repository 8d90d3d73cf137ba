//! A fleet that kubectl and Helm made, brought into a state as the guide says.

use lab::{Cli, Helm, Repository, Workspace, chart, documents, tools::checkout};
use serde_json::{Value, json};

use crate::support::{MANAGEMENT, PROVIDER};

const QUERY: &str = r#"
list "kaas_cluster_class" "all" {
  provider = kaas
  config { namespace = "found" }
}
list "kaas_tenant_cluster" "all" {
  provider = kaas
  config {
    class    = "found/kubeadm"
    selector = { ring = "one" }
  }
}
list "kaas_cni_release" "all" {
  provider = kaas
  for_each = toset([for found in list.kaas_tenant_cluster.all.data : found.display_name])
  config {
    tenant       = each.key
    repositories = REPOSITORIES
  }
}
"#;

const FOR_EACH: &str = r#"
data "kaas_tenant_clusters" "existing" { namespace = "found" }
import {
  for_each = data.kaas_tenant_clusters.existing.clusters
  to       = kaas_tenant_cluster.this[each.key]
  id       = each.key
}
resource "kaas_tenant_cluster" "this" {
  for_each               = data.kaas_tenant_clusters.existing.clusters
  namespace              = each.value.namespace
  name                   = each.value.name
  labels                 = { ring = each.value.labels.ring }
  class                  = each.value.class
  kubernetes_version     = each.value.kubernetes_version
  control_plane_replicas = 1
  workers                = { general = { class = "default-worker", replicas = 1 } }
  variables              = { controlPlaneHost = "192.0.2.10", ipV4Addresses = ["192.0.2.11"] }
}
output "clusters" { value = data.kaas_tenant_clusters.existing.clusters }
"#;

fn make_fleet() {
    MANAGEMENT.namespace("found");
    for file in ["templates.yaml", "clusterclass.yaml"] {
        let text = std::fs::read_to_string(checkout("examples/quickstart").join(file)).unwrap();
        for mut object in documents(&text) {
            object["metadata"]["namespace"] = "found".into();
            MANAGEMENT.apply_as("kubectl", &object);
        }
    }
    MANAGEMENT.apply_as("kubectl", &json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster",
        "metadata": {"name": "old", "namespace": "found", "labels": {"ring": "one"}},
        "spec": {"topology": {
            "classRef": {"name": "kubeadm"}, "version": "v1.33.1", "controlPlane": {"replicas": 1},
            "workers": {"machineDeployments": [{"name": "general", "class": "default-worker", "replicas": 1}]},
            "variables": [{"name": "controlPlaneHost", "value": "192.0.2.10"}, {"name": "ipV4Addresses", "value": ["192.0.2.11"]}],
        }},
    }));
}

#[test]
fn a_query_brings_a_fleet_in_with_no_machine_replaced_and_no_pod_restarted() {
    make_fleet();
    let (tenant, repository, cni) = (
        MANAGEMENT.tenant("found/old"),
        Repository::start(),
        chart::cni(),
    );
    repository.publish(&cni);
    let install = [
        "install",
        "net",
        &cni,
        "-n",
        "kube-system",
        "--set",
        "hubble.relay.enabled=true",
        "--wait",
    ];
    Helm::v4()
        .on(tenant.kubeconfig())
        .run(&install)
        .assert_success();
    MANAGEMENT.wait_for_condition("Cluster.cluster.x-k8s.io", "found/old", "Available");
    lab::eventually("every pod runs", || {
        let pods = tenant.list("Pod", "", "");
        pods.iter()
            .all(|pod| pod["status"]["phase"] == "Running")
            .then_some(())
    });
    let running = || {
        (
            MANAGEMENT.names("Machine", "found", ""),
            tenant.pod_history().len(),
        )
    };
    let before = running();

    let terraform = Workspace::new(Cli::Terraform, PROVIDER);
    terraform.write(&MANAGEMENT.provider_block());
    let name = chart::metadata(&chart::archive(&cni))["name"].take();
    let repositories = json!({name.as_str().unwrap(): repository.url()});
    terraform.file(
        "fleet.tfquery.hcl",
        QUERY.replace("REPOSITORIES", &repositories.to_string()),
    );
    let output = terraform.run(&["query", "-generate-config-out=fleet.tf"]);
    output
        .assert_success()
        .assert_says("found/old/kube-system/net");
    terraform.apply().assert_says("3 imported");
    terraform.assert_empty_plan();
    assert_eq!(running(), before);
    let state = terraform.state();
    let mut resources = state["resources"].as_array().unwrap().iter();
    let release = resources
        .find(|resource| resource["type"] == "kaas_cni_release")
        .unwrap();
    let release: &Value = &release["instances"][0];
    assert_eq!(
        release["identity"],
        json!({"tenant": "found/old", "namespace": "kube-system", "name": "net"})
    );
    assert_eq!(release["attributes"]["revision"], 1);

    let tofu = Workspace::new(Cli::Tofu, PROVIDER);
    tofu.write(&(MANAGEMENT.provider_block() + FOR_EACH));
    tofu.apply().assert_says("1 imported");
    tofu.assert_empty_plan();
    assert_eq!(running(), before);
    let old = &tofu.output("clusters")["found/old"];
    let facts = ["running_version", "available", "paused", "up_to_date"].map(|name| &old[name]);
    assert_eq!(json!(facts), json!(["v1.33.1", true, false, true]));
    tofu.destroy();
}

#[test]
fn a_release_that_moves_to_another_cluster_takes_a_new_identity() {
    let workspace = Workspace::new(Cli::Terraform, PROVIDER);
    let configure = |tenant: &str| {
        workspace.write(&format!(
            r#"{}
            resource "kaas_cluster_class" "it" {{
              name             = "kubeadm"
              namespace        = "moving"
              create_namespace = true
              manifests        = [for name in ["clusterclass", "templates"] : file("{}/${{name}}.yaml")]
            }}
            resource "kaas_tenant_cluster" "it" {{
              count              = {}
              name               = "new"
              namespace          = "moving"
              class              = kaas_cluster_class.it.name
              kubernetes_version = "v1.33.1"
              variables          = {{ controlPlaneHost = "192.0.2.10", ipV4Addresses = [] }}
            }}
            resource "kaas_cni_release" "it" {{
              tenant         = {tenant}
              name           = "moving"
              wait_for_nodes = false
              manifests      = [{{ apiVersion = "v1", kind = "ConfigMap", metadata = {{ name = "moving" }} }}]
            }}"#,
            MANAGEMENT.provider_block(),
            checkout("examples/quickstart").display(),
            u8::from(tenant != "null"),
        ));
        workspace.apply();
        workspace.instance("kaas_cni_release.it").unwrap()["identity"]["tenant"].take()
    };
    assert_eq!(configure("null"), Value::Null);
    assert_eq!(configure("kaas_tenant_cluster.it[0].id"), "moving/new");
    workspace.destroy();
}
