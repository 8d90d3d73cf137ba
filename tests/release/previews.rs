//! What a reviewer sees in a plan.

use lab::{Cli, chart};

use crate::site::{Site, any_cni};

/// Bitbucket cuts a comment at this length.
const COMMENT: usize = 32_000;

#[test]
fn plans_name_objects_fields_and_restarts_and_fit_in_a_comment() {
    let site = Site::alone(Cli::Terraform, 2);
    let section = if chart::cilium().is_some() {
        "extraConfig"
    } else {
        "config"
    };
    let configure = |changed: &str| {
        let keys: Vec<String> = (0..200)
            .map(|key| {
                format!(
                    "key-{key} = \"{}\"",
                    if key == 77 { changed } else { "same" }
                )
            })
            .collect();
        site.configure(
            &any_cni(),
            &format!(
                "preset = \"kubeadm\"\nvalues = {{ {section} = {{ {} }} }}",
                keys.join(", ")
            ),
        );
    };
    configure("before");
    let create = site.plan();
    create
        .assert_says("Additions:")
        .assert_says("+ DaemonSet kube-system/cilium");
    site.apply();

    configure("after");
    let update = site.plan();
    update.assert_says("ConfigMap kube-system/cilium-config ~ data.key-77");
    update
        .assert_says("Restarts: ! DaemonSet kube-system/cilium")
        .assert_says("! Deployment kube-system/cilium-operator");
    update.assert_says("(generated anew)");
    assert!(update.stdout.lines().count() < 100, "{}", update.stdout);
    for plan in [create, update, site.run(&["plan", "-destroy"])] {
        assert!(plan.assert_success().stdout.len() < COMMENT);
    }
}

#[test]
fn replacing_kube_proxy_with_no_way_to_the_api_is_warned_of() {
    let site = Site::new("no-proxy");
    let values = "values = { kubeProxyReplacement = true }";
    site.configure_cni(values);
    site.plan().assert_says("will not reach the API");
    site.configure_cni(&format!("{values}\npreset = \"kubeadm\""));
    site.plan_fails()
        .assert_says("Cannot tell where the nodes reach the API server");
    let kubeconfig = "clusters: [{name: '', cluster: {server: 'https://10.0.0.5:6443'}}]";
    site.cluster.apply(&serde_json::json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cluster-info", "namespace": "kube-public"},
        "data": {"kubeconfig": kubeconfig},
    }));
    site.apply().assert_never_says("will not reach the API");
    let stored = site
        .helm(&["get", "values", "no-proxy", "-o", "json"])
        .json();
    assert_eq!(
        (
            stored["k8sServiceHost"].as_str(),
            stored["k8sServicePort"].as_u64()
        ),
        (Some("10.0.0.5"), Some(6443))
    );
}
