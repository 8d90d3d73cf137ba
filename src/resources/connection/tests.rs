use apiserver::connect::{Environment, Settings};
use serde_json::{Value, json};

use super::*;
use crate::terraform::Step;

const KUBECONFIG: &str = "
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}, {name: b, context: {cluster: b}}]
clusters:
- {name: a, cluster: {server: a.test, certificate-authority-data: Y2E=}}
- {name: b, cluster: {server: b.test}}
users: [{name: a, user: {client-certificate-data: YWRtaW4=, as: viewer}}]
";

fn resolve(block: Value, variables: &[(&str, &str)]) -> Result<Settings, Unusable> {
    let environment: Environment = variables.iter().copied().collect();
    let connection: Connection = serde_json::from_value(block).unwrap();
    connection
        .with_variables(&environment)
        .unwrap()
        .settings(&environment)
}

fn refusal(block: Value, variables: &[(&str, &str)]) -> Diagnostic {
    resolve(block, variables).err().unwrap().into()
}

#[test]
fn contradictions_are_errors_at_the_attribute() {
    for (block, attribute) in [
        (json!({"host": "a", "config_path": "b"}), "config_path"),
        (
            json!({"config_path": "a", "config_paths": ["b"]}),
            "config_paths",
        ),
        (json!({"config_path": "a", "config_raw": "b"}), "config_raw"),
        (json!({"config_raw": "a", "in_cluster": true}), "in_cluster"),
        (
            json!({"host": "a", "config_context": "b"}),
            "config_context",
        ),
        (
            json!({"host": "a", "insecure": true, "cluster_ca_certificate": "b"}),
            "insecure",
        ),
        (
            json!({"config_raw": KUBECONFIG, "config_context": "c"}),
            "config_context",
        ),
        (
            json!({"config_raw": KUBECONFIG, "config_context_cluster": "c"}),
            "config_context_cluster",
        ),
    ] {
        assert_eq!(
            refusal(block, &[]).path,
            [Step::Attribute(attribute.into())]
        );
    }
}

#[test]
fn an_unused_form_may_be_empty_or_false() {
    let block = json!({"host": "", "config_paths": [], "in_cluster": false, "config_raw": KUBECONFIG, "token": ""});
    let settings = resolve(block, &[]).unwrap();
    assert_eq!(settings.cluster.server, "a.test");
    assert_eq!(settings.user.certificate.unwrap(), "admin");
}

#[test]
fn an_empty_connection_falls_back_to_nothing() {
    let shell = [
        ("KUBECONFIG", "config"),
        ("KUBERNETES_SERVICE_HOST", "pod.test"),
        ("HOME", "."),
    ];
    assert_eq!(
        refusal(json!({}), &shell).summary,
        "No cluster is configured"
    );

    let shell = [("KUBE_HOST", "elsewhere.test")];
    assert!(
        refusal(json!({"config_raw": ""}), &shell)
            .detail
            .contains("is empty")
    );
    assert!(
        refusal(json!({"config_path": ""}), &shell)
            .detail
            .contains("no file")
    );
    assert_eq!(
        resolve(json!({"host": ""}), &shell).unwrap().cluster.server,
        ""
    );
}

#[test]
fn credentials_beside_a_kubeconfig_replace_its_own_but_keep_its_impersonation() {
    let settings = resolve(json!({"config_raw": KUBECONFIG, "token": "t"}), &[]).unwrap();
    assert_eq!(settings.user.token.unwrap(), "t");
    assert_eq!(settings.user.certificate, None);
    assert_eq!(settings.impersonation.user.unwrap(), "viewer");
}

#[test]
fn insecure_sets_the_kubeconfigs_authority_aside() {
    let cluster = resolve(json!({"config_raw": KUBECONFIG, "insecure": true}), &[])
        .unwrap()
        .cluster;
    assert_eq!((cluster.insecure, cluster.authority), (true, None));
}

#[test]
fn variables_complete_the_block_and_never_override_it() {
    let shell = [
        ("KUBE_HOST", "shell.test"),
        ("KUBE_TOKEN", "shell"),
        ("KUBE_CTX", "b"),
        ("KUBE_INSECURE", "1"),
    ];
    let settings = resolve(json!({}), &shell).unwrap();
    assert_eq!(settings.cluster.server, "shell.test");
    assert_eq!(settings.user.token.unwrap(), "shell");
    assert!(settings.cluster.insecure);

    let settings = resolve(json!({"config_raw": KUBECONFIG}), &shell).unwrap();
    assert_eq!(settings.cluster.server, "b.test");

    let exec = json!({"api_version": "v", "command": "login"});
    let block = json!({"host": "block.test", "cluster_ca_certificate": "ca", "exec": exec});
    let settings = resolve(block, &shell).unwrap();
    assert_eq!(settings.cluster.server, "block.test");
    assert_eq!(settings.user.token, None);
    assert!(!settings.cluster.insecure);
}

#[test]
fn a_file_that_does_not_exist_is_told_from_one_that_is_wrong() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config");
    let block = json!({"config_path": path});
    assert!(matches!(
        resolve(block.clone(), &[]),
        Err(Unusable::Absent(_))
    ));
    std::fs::write(&path, "").unwrap();
    assert!(matches!(
        resolve(block.clone(), &[]),
        Err(Unusable::Invalid(_))
    ));
    std::fs::write(&path, KUBECONFIG).unwrap();
    assert!(resolve(block, &[]).is_ok());
}
