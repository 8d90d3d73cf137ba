//! Plan now and apply later, as the identities in `examples/atlantis`.

use std::fs;

use lab::{Cli, Folder, Output, Repository, Workspace, chart, documents, eventually, tools};
use serde_json::{Value, json};

use crate::{
    exec::{Plugin, V1},
    support::{CLUSTER, note_chart, revoke, workspace},
};

fn example(path: &str) -> String {
    fs::read_to_string(tools::checkout(&format!("examples/{path}"))).unwrap()
}

/// One of the example's service accounts, behind an exec plugin.
struct Identity {
    rbac: String,
    account: String,
    plugin: Plugin,
    folder: Folder,
}

impl Identity {
    fn new(stage: &str) -> Self {
        let rbac = example(&format!("atlantis/rbac-{stage}.yaml"));
        Self {
            rbac,
            account: format!("kaas-{stage}"),
            plugin: Plugin::new(""),
            folder: Folder::new(),
        }
    }

    /// Gives the plugin a new token, and returns that.
    fn log_in(&self) -> String {
        CLUSTER.apply_yaml(&self.rbac);
        let path = format!(
            "/api/v1/namespaces/kaas/serviceaccounts/{}/token",
            self.account
        );
        let token =
            CLUSTER.request("POST", &path, &json!({"spec": {}})).1["status"]["token"].take();
        self.plugin.issue(&json!({"token": token}));
        token.as_str().unwrap().to_owned()
    }

    /// Runs a command that must succeed, with an empty home and so an empty cache.
    #[track_caller]
    fn run(&self, workspace: &Workspace, arguments: &[&str]) -> Output {
        let exec = json!({"apiVersion": V1, "command": "/bin/sh", "args": self.plugin.attribute()["args"]});
        let kubeconfig = self
            .folder
            .write("kubeconfig", CLUSTER.kubeconfig_for(&json!({"exec": exec})));
        let home = Folder::new();
        workspace.env("HOME", home.path());
        workspace.env("KUBE_CONFIG_PATH", kubeconfig);
        let output = workspace.run(arguments);
        output.assert_success().assert_never_says("inconsistent");
        output
    }
}

fn fleet(repository: &Repository, workers: u32, mode: &str) -> String {
    format!(
        r#"
        resource "kaas_cluster_class" "it" {{
          name      = "kubeadm"
          namespace = "kaas"
          manifests = [file("clusterclass.yaml"), file("templates.yaml")]
        }}
        resource "kaas_tenant_cluster" "it" {{
          name                   = "reviewed"
          namespace              = "kaas"
          class                  = kaas_cluster_class.it.name
          kubernetes_version     = "v1.33.1"
          control_plane_replicas = 1
          workers                = {{ general = {{ class = "default-worker", replicas = {workers} }} }}
          variables              = {{ controlPlaneHost = "192.0.2.10", ipV4Addresses = ["192.0.2.11-192.0.2.19"] }}
        }}
        resource "kaas_cni_release" "it" {{
          tenant     = kaas_tenant_cluster.it.id
          name       = "cni"
          namespace  = "kube-system"
          repository = "{}"
          chart      = "cni"
          values     = {{ config = {{ routing-mode = "{mode}" }} }}
        }}"#,
        repository.url()
    )
}

#[test]
fn a_fleet_is_planned_read_only_and_applied_later_with_the_least_rights() {
    const PLAN: &[&str] = &["plan", "-out=saved.tfplan"];
    const APPLY: &[&str] = &["apply", "saved.tfplan"];
    CLUSTER.namespace("kaas");
    let (planner, applier) = (Identity::new("plan"), Identity::new("apply"));
    let (first_token, _) = (planner.log_in(), applier.log_in());
    let repository = Repository::start();
    repository.publish(chart::cni());
    let workspace = workspace(Cli::Tofu);
    for file in ["clusterclass.yaml", "templates.yaml"] {
        workspace.file(file, example(&format!("quickstart/{file}")));
    }

    workspace.write(&fleet(&repository, 1, "tunnel"));
    planner.run(&workspace, PLAN).assert_says("3 to add");
    applier.run(&workspace, APPLY);
    let tenant = CLUSTER.tenant("kaas/reviewed");

    workspace.write(&fleet(&repository, 2, "native"));
    let templates = example("quickstart/templates.yaml");
    assert!(templates.contains("startupDuration: 1s"));
    workspace.file(
        "templates.yaml",
        templates.replace("startupDuration: 1s", "startupDuration: 4s"),
    );
    planner.run(&workspace, PLAN).assert_says("3 to change");

    // While the pull request waits: pods restart, others write, and the plan's token dies.
    for pod in tenant.names("Pod", "kube-system", "") {
        tenant.delete("Pod", &format!("kube-system/{pod}"));
    }
    let touched = json!({"metadata": {"annotations": {"example.com/touched": "yes"}}});
    CLUSTER.patch("Cluster.cluster.x-k8s.io", "kaas/reviewed", &touched);
    CLUSTER.patch("ClusterClass", "kaas/kubeadm", &touched);
    CLUSTER.delete("Secret", "kaas/reviewed-kubeconfig");
    eventually("the tenant's kubeconfig is renewed", || {
        CLUSTER.get("Secret", "kaas/reviewed-kubeconfig")
    });
    revoke("kaas/kaas-plan", &first_token);

    applier.run(&workspace, APPLY).assert_says("3 changed");
    planner.log_in();
    planner.run(&workspace, &["plan", "-detailed-exitcode"]);
    planner.run(&workspace, &["plan", "-destroy", "-out=saved.tfplan"]);
    applier.run(&workspace, APPLY).assert_says("3 destroyed");
}

#[test]
fn the_plan_identity_can_only_read() {
    for object in documents(&example("atlantis/rbac-plan.yaml")) {
        let rules = object["rules"].as_array().into_iter().flatten();
        for verb in rules.flat_map(|rule| rule["verbs"].as_array().unwrap()) {
            assert!(verb == "get" || verb == "list", "{verb}");
        }
    }
}

fn from_repository(name: &str, repository: &Repository, provider: &Value) -> String {
    format!(
        r#"
        variable "text" {{ default = "first" }}
        provider "kaas" {{
          host                   = {}
          cluster_ca_certificate = {}
          exec                   = {}
        }}
        resource "kaas_cni_release" "it" {{
          name           = "{name}"
          repository     = "{}"
          chart          = "note"
          values         = {{ text = var.text }}
          wait_for_nodes = false
        }}"#,
        json!(CLUSTER.url()),
        json!(CLUSTER.ca()),
        provider,
        repository.url()
    )
}

#[test]
fn a_saved_plan_survives_a_newer_chart_and_is_refused_only_if_its_own_was_republished() {
    let reader = CLUSTER.issue_token(
        "reader",
        &json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]),
    );
    for (cli, name) in [
        (Cli::Tofu, "saved-tofu"),
        (Cli::Terraform, "saved-terraform"),
    ] {
        let (repository, plugin, workspace) =
            (Repository::start(), Plugin::new(""), workspace(cli));
        repository.publish(note_chart("1.0.0").path());
        workspace.write(&from_repository(name, &repository, &plugin.attribute()));
        let plan = |text: &str| {
            plugin.issue(&json!({"token": reader}));
            workspace
                .run(&["plan", "-out=saved.tfplan", "-var", &format!("text={text}")])
                .assert_success();
            plugin.issue(&json!({"token": CLUSTER.token()}));
        };
        let apply = || {
            let home = Folder::new();
            workspace.env("HOME", home.path());
            workspace.run(&["apply", "saved.tfplan"])
        };
        let text = || CLUSTER.object("ConfigMap", name)["data"]["text"].clone();

        plan("first");
        apply().assert_success();
        plan("second");
        repository.publish(note_chart("1.1.0").path());
        apply().assert_success();
        assert_eq!(text(), "second");

        plan("third");
        let republished = note_chart("1.0.0");
        republished.write("README.md", "changed");
        repository.publish(republished.path());
        apply().assert_failure().assert_says("chart_digest");
        assert_eq!(text(), "second");
    }
}

#[test]
fn workspaces_on_one_home_run_at_once() {
    let (repository, plugin, home) = (Repository::start(), Plugin::new(""), Folder::new());
    repository.publish(note_chart("1.0.0").path());
    plugin.issue(&json!({"token": CLUSTER.token()}));
    std::thread::scope(|threads| {
        for (number, cli) in Cli::BOTH.repeat(2).into_iter().enumerate() {
            let (name, workspace) = (format!("parallel-{number}"), workspace(cli));
            workspace.env("HOME", home.path());
            workspace.write(&from_repository(&name, &repository, &plugin.attribute()));
            threads.spawn(move || {
                workspace
                    .run(&["plan", "-out=saved.tfplan", "-var", &format!("text={name}")])
                    .assert_success();
                workspace.run(&["apply", "saved.tfplan"]).assert_success();
                assert_eq!(CLUSTER.object("ConfigMap", &name)["data"]["text"], name);
            });
        }
    });
}
