//! The provider block and `kaas_kubeconfig`, under the real CLIs.

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{Cli, Hold};
use serde_json::{Value, json};

use crate::{
    exec::{Plugin, V1},
    support::{CLUSTER, assert_not_stored, workspace},
};

const READ: &str = r#"data "kaas_kubeconfig" "it" { tenant = "default/TENANT" }"#;

/// A Cluster that no controller acts on, with this in its kubeconfig Secret.
pub fn plant_tenant(name: &str, kubeconfig: Option<&str>) {
    CLUSTER.hold(&format!("default/{name}"), Hold::Everything);
    CLUSTER.apply(&json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster",
        "metadata": {"name": name}, "spec": {"paused": true},
    }));
    if let Some(kubeconfig) = kubeconfig {
        CLUSTER.apply(&json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("{name}-kubeconfig")},
            "stringData": {"value": kubeconfig},
        }));
    }
}

pub fn certificate_user(issued: &lab::Certificate) -> Value {
    json!({
        "client-certificate-data": BASE64_STANDARD.encode(&issued.certificate),
        "client-key-data": BASE64_STANDARD.encode(&issued.key),
    })
}

fn reading(tenant: &str, provider: &str) -> String {
    format!(
        "provider \"kaas\" {{\n{provider}\n}}\n{}\n",
        READ.replace("TENANT", tenant)
    )
}

#[test]
fn the_data_source_gives_the_kubeconfig_and_its_parts_through_kube_variables() {
    let issued = CLUSTER.issue_certificate("parts", "people");
    let text = CLUSTER.kubeconfig_for(&certificate_user(&issued));
    plant_tenant("parts", Some(&text));
    for cli in Cli::BOTH {
        let workspace = workspace(cli);
        workspace.env("KUBE_HOST", CLUSTER.url());
        workspace.env("KUBE_CLUSTER_CA_CERT_DATA", CLUSTER.ca());
        workspace.env("KUBE_TOKEN", CLUSTER.token());
        workspace.write(&reading("parts", ""));
        workspace.apply();
        let expected = json!({
            "tenant": "default/parts", "raw": text, "host": CLUSTER.url(), "token": null,
            "cluster_ca_certificate": CLUSTER.ca(),
            "client_certificate": issued.certificate, "client_key": issued.key,
        });
        assert_eq!(workspace.attributes("data.kaas_kubeconfig.it"), expected);
    }
}

#[test]
fn the_ephemeral_resource_configures_another_provider_and_is_stored_nowhere() {
    let issued = CLUSTER.issue_certificate("ephemeral", "system:masters");
    let user = certificate_user(&issued);
    plant_tenant("ephemeral", Some(&CLUSTER.kubeconfig_for(&user)));
    let chart = lab::chart::write(
        "peer",
        "1.0.0",
        &[(
            "templates/map.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}}",
        )],
    );
    for (cli, name) in [(Cli::Tofu, "peer-tofu"), (Cli::Terraform, "peer-terraform")] {
        let workspace = workspace(cli);
        workspace.write(&format!(
            r#"{provider}
            resource "terraform_data" "tenant" {{ input = "default/ephemeral" }}
            ephemeral "kaas_kubeconfig" "it" {{ tenant = terraform_data.tenant.output }}
            provider "helm" {{
              kubernetes = {{
                host                   = ephemeral.kaas_kubeconfig.it.host
                cluster_ca_certificate = ephemeral.kaas_kubeconfig.it.cluster_ca_certificate
                client_certificate     = ephemeral.kaas_kubeconfig.it.client_certificate
                client_key             = ephemeral.kaas_kubeconfig.it.client_key
              }}
            }}
            resource "helm_release" "it" {{
              name  = "{name}"
              chart = {chart}
              wait  = false
              disable_openapi_validation = true
            }}"#,
            provider = CLUSTER.provider_block(),
            chart = json!(chart.path()),
        ));
        workspace
            .run(&["plan", "-out=saved.tfplan"])
            .assert_success();
        workspace.run(&["apply", "saved.tfplan"]).assert_success();
        CLUSTER.object("ConfigMap", name);
        workspace
            .run(&["plan", "-out=saved.tfplan"])
            .assert_success();
        let key = issued.key.lines().nth(1).unwrap();
        assert_not_stored(
            &workspace,
            &[key, user["client-key-data"].as_str().unwrap()],
        );
    }
}

#[test]
fn a_tenants_kubeconfig_cannot_run_a_program_and_each_absence_is_explained() {
    let plugin = Plugin::new("");
    let exec = json!({"apiVersion": V1, "command": "/bin/sh", "args": plugin.attribute()["args"]});
    plant_tenant(
        "with-exec",
        Some(&CLUSTER.kubeconfig_for(&json!({"exec": exec}))),
    );
    plant_tenant(
        "with-file",
        Some(&CLUSTER.kubeconfig_for(&json!({"tokenFile": "token"}))),
    );
    plant_tenant("unborn", None);
    let workspace = workspace(Cli::Tofu);
    workspace.write(&format!(
        r#"{}
        data "kaas_kubeconfig" "it" {{
          for_each = toset(["with-exec", "with-file", "unborn", "nobody"])
          tenant   = "default/${{each.key}}"
        }}"#,
        CLUSTER.provider_block()
    ));
    workspace
        .plan_fails()
        .assert_says("Secret default/with-exec-kubeconfig: the kubeconfig uses an exec plugin")
        .assert_says(
            "Secret default/with-file-kubeconfig: the kubeconfig uses a local file (tokenFile)",
        )
        .assert_says("Secret default/unborn-kubeconfig does not exist")
        .assert_says("There is no Cluster default/nobody");
    assert_eq!(plugin.runs(), 0);
}

#[test]
fn a_bad_provider_block_is_an_error_at_its_line() {
    for cli in Cli::BOTH {
        let workspace = workspace(cli);
        workspace.file("empty", "");
        workspace.file("broken", "users:\n- token: canary\n  - b");
        for (block, cause) in [
            ("config_path = \"empty\"", "empty: the kubeconfig is empty"),
            ("config_path = \"broken\"", "not valid YAML"),
            ("config_raw = \"\"", "the kubeconfig is empty"),
            (
                "config_path = file(\"broken\")",
                "looks like the kubeconfig itself",
            ),
            (
                "in_cluster = true\nconfig_path = \"empty\"",
                "both say where the cluster is",
            ),
        ] {
            workspace.write(&reading("any", block));
            let line = block.lines().next().unwrap();
            workspace
                .plan_fails()
                .assert_says(cause)
                .assert_says(&format!("2: {line}"))
                .assert_never_says("canary");
        }
    }
}

#[test]
fn no_connection_is_no_fault_until_it_is_needed_and_nothing_is_guessed() {
    plant_tenant("guess", Some(&CLUSTER.kubeconfig_text()));
    let workspace = workspace(Cli::Tofu);
    std::fs::create_dir(workspace.home().join(".kube")).unwrap();
    std::fs::copy(CLUSTER.kubeconfig(), workspace.home().join(".kube/config")).unwrap();
    workspace.env("KUBECONFIG", CLUSTER.kubeconfig());

    workspace.write(
        &reading("guess", "")
            .replace("{ tenant", "{\ncount = 0\ntenant")
            .replace("\" }", "\"\n}"),
    );
    workspace.plan();
    workspace.write(&reading("guess", ""));
    workspace
        .plan_fails()
        .assert_says("No cluster is configured");
    workspace.write(&reading("guess", "config_path = \"~/absent\""));
    workspace
        .plan_fails()
        .assert_says("`config_path`: the file")
        .assert_says("absent does not exist");
    workspace.write(&reading("guess", "config_path = \"~/.kube/config\""));
    workspace.plan();
}

#[test]
fn validate_reports_the_errors_of_the_provider_block() {
    for cli in Cli::BOTH {
        let workspace = workspace(cli);
        workspace.write(&reading(
            "any",
            "host = \"127.0.0.1:1\"\nconfig_raw = \"x\"",
        ));
        let output = workspace.spawn(&["validate", "-no-color"]).wait();
        let printed = &output.assert_failure().stderr;
        assert!(
            printed.contains("Conflicting connection settings"),
            "{printed}"
        );
    }
}
