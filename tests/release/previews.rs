//! What a reviewer sees in a plan.

use lab::{Cli, chart};

use crate::site::{Site, any_cni, path};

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
        .assert_says("Add:")
        .assert_says("- DaemonSet kube-system/cilium");
    site.apply();

    configure("after");
    let update = site.plan();
    update.assert_says("ConfigMap kube-system/cilium-config: data.key-77");
    update
        .assert_says("Restart: - DaemonSet kube-system/cilium")
        .assert_says("- Deployment kube-system/cilium-operator");
    update.assert_never_says("Secret kube-system/");
    assert!(update.stdout.lines().count() < 60, "{}", update.stdout);
    for plan in [create, update, site.run(&["plan", "-destroy"])] {
        assert!(plan.assert_success().stdout.len() < COMMENT);
    }
}

#[test]
fn a_config_map_that_changes_under_running_pods_is_pointed_out() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: '{{ .Values.a }}'}\n---\napiVersion: apps/v1\nkind: Deployment\n\
                    metadata: {name: d}\nspec:\n  selector: {matchLabels: {app: d}}\n  template:\n    metadata: {labels: {app: d}}\n    \
                    spec: {containers: [{name: c, image: app, envFrom: [{configMapRef: {name: m}}]}]}";
    let (site, chart) = (
        Site::new("unread"),
        chart::write("app", "1.0.0", &[("templates/all.yaml", template)]),
    );
    site.configure(path(&chart), "");
    site.apply();
    site.configure(path(&chart), "values = { a = 2 }");
    site.plan().assert_says(
        "nothing that reads it restarts: - ConfigMap unread/m, read by Deployment unread/d",
    );
}

#[test]
fn replacing_kube_proxy_with_no_way_to_the_api_is_warned_of() {
    let site = Site::new("no-proxy");
    let values = "values = { kubeProxyReplacement = true }";
    site.configure_cni(values);
    site.plan().assert_says("will not reach the API");
    site.configure_cni(&format!("{values}\npreset = \"kubeadm\""));
    site.apply().assert_never_says("will not reach the API");
    let stored = site
        .helm(&["get", "values", "no-proxy", "-o", "json"])
        .json();
    assert_eq!(
        format!(
            "https://{}:{}",
            stored["k8sServiceHost"].as_str().unwrap(),
            stored["k8sServicePort"]
        ),
        site.cluster.url()
    );
}
