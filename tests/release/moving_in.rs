//! Taking over what already runs restarts no pod and changes no CA.

use lab::{Cli, Helm, Image, chart, eventually};
use serde_json::{Value, json};

use crate::site::{RELEASE, Site, any_cni};

fn settled_pods(site: &Site) -> std::collections::BTreeSet<String> {
    eventually("every workload has its pods", || {
        let agents = site.cluster.list("DaemonSet", &site.namespace, "");
        let operators = site.cluster.list("Deployment", &site.namespace, "");
        let is_up = |workload: &Value| {
            workload["status"]["numberReady"] == 2 || workload["status"]["readyReplicas"] == 2
        };
        agents
            .iter()
            .chain(&operators)
            .all(is_up)
            .then(|| site.pods())
    })
}

/// Creates what `helm template` prints, as Talos does with inline manifests.
fn create_inline(site: &Site, chart: &str, values: &str) {
    let printed = Helm::v4().run(&[
        "template",
        &site.name,
        chart,
        "-n",
        &site.namespace,
        "--set",
        values,
    ]);
    for document in yaml::documents(&printed.stdout).unwrap() {
        site.cluster.create(&document.value);
    }
}

#[test]
fn inline_manifests_are_adopted_and_lose_the_fields_that_the_chart_later_drops() {
    let site = Site::alone(Cli::Terraform, 2);
    let key = if chart::cilium().is_some() {
        "extraConfig.old-key"
    } else {
        "config.old-key"
    };
    let authority = || site.cluster.object("Secret", "kube-system/cilium-ca")["data"].clone();
    create_inline(&site, &any_cni(), &format!("{key}=x"));
    let before = (settled_pods(&site), authority());
    site.configure(
        &any_cni(),
        &format!("set = [{{ name = {key:?}, value = \"x\" }}]\ntake_ownership = true"),
    );
    site.apply().assert_never_says("Restarts:");
    assert_eq!((site.pods(), authority()), before);
    site.assert_empty_plan();

    site.configure(&any_cni(), "");
    site.apply();
    assert_eq!(
        (site.data("cilium-config").get("old-key"), authority()),
        (None, before.1)
    );
}

#[test]
fn an_adoption_that_fails_leaves_nothing_for_destroy_to_delete() {
    let site = Site::new("adoption");
    create_inline(&site, &chart::cni(), "tls.enabled=true");
    let pods = settled_pods(&site);
    site.cluster.set_image("relay-adoption", Image::NeverPulls);
    site.configure_cni("values = { hubble = { relay = { enabled = true, image = \"relay-adoption\" } } }\ntake_ownership = true\ntimeout = 6");
    for _attempt in 0..2 {
        site.apply_fails().assert_says("saved no state");
        assert!(!site.is_in_state());
    }
    site.destroy();
    assert!(site.pods().is_superset(&pods) && site.has("DaemonSet", "adoption"));
}

#[test]
fn an_import_block_takes_a_release_as_it_is() {
    for (cli, name) in Cli::BOTH.into_iter().zip(["import-a", "import-b"]) {
        let site = Site::with(cli, name);
        site.helm_as(
            Helm::v3(),
            &["install", name, &chart::cni(), "--set", "config.mtu=1400"],
        );
        let before = (settled_pods(&site), site.certificates());
        site.configure_cni(r#"set = [{ name = "config.mtu", value = "1400" }]"#);
        site.file(
            "import.tf",
            format!("import {{\n  to = {RELEASE}\n  id = \"{name}/{name}\"\n}}\n"),
        );
        site.apply().assert_never_says("Changes to release");
        assert_eq!((site.pods(), site.certificates()), before);
        assert_eq!(site.history(), ["deployed"]);
        site.assert_empty_plan();
    }
}

/// Installs with hashicorp/helm, and returns the arguments.
fn install_helm_release(site: &Site, chart: &str) -> String {
    let arguments = format!(
        "chart = {chart:?}\natomic = true\ntimeout = 500\nvalues = [\"operator: {{replicas: 2}}\"]\nset = [\n\
         {{ name = \"securityContext.capabilities.ciliumAgent\", value = \"{{CHOWN,KILL}}\" }},\n\
         {{ name = \"podAnnotations.checksum\\\\/secret\", value = \"007\", type = \"string\" }},\n]\n\
         set_list = [{{ name = \"devices\", value = [\"eth0\", \"eth1\"] }}]\n\
         set_sensitive = [{{ name = \"extra[0].key\", value = \"c2VjcmV0==\" }}]"
    );
    site.write(&format!(
        "provider \"helm\" {{\n  kubernetes = {{ config_path = {:?} }}\n}}\nresource \"helm_release\" \"old\" {{\nname = {:?}\nnamespace = {:?}\n{arguments}\n}}",
        site.cluster.kubeconfig().to_str().unwrap(), site.name, site.namespace
    ));
    site.apply();
    arguments
}

fn assert_moves(site: &Site, arguments: &str) {
    let before = (settled_pods(site), site.certificates());
    site.configure_bare(arguments);
    site.file(
        "moved.tf",
        format!("moved {{\n  from = helm_release.old\n  to = {RELEASE}\n}}\n"),
    );
    site.apply().assert_says("0 added, 1 changed, 0 destroyed");
    assert_eq!((site.pods(), site.certificates()), before);
    assert_eq!(site.history(), ["deployed"]);
    site.assert_empty_plan();
}

#[test]
fn a_helm_release_block_works_with_only_its_type_changed() {
    for cli in Cli::BOTH {
        let site = Site::alone(cli, 2);
        assert_moves(&site, &install_helm_release(&site, &any_cni()));
        site.destroy();
        assert!(site.records().is_empty() && !site.has("DaemonSet", "cilium"));
    }
}

/// No 2.x provider can be installed here, so its state is made by reshaping what 3.x wrote.
#[test]
fn state_in_the_shape_of_helm_release_2_moves_too() {
    for (cli, name) in Cli::BOTH.into_iter().zip(["moved-a", "moved-b"]) {
        let site = Site::with(cli, name);
        let arguments = install_helm_release(&site, &chart::cni());
        let mut state = site.state();
        let instance = &mut state["resources"][0]["instances"][0];
        instance["schema_version"] = json!(1);
        instance["sensitive_attributes"] = json!([]);
        let attributes = instance["attributes"].as_object_mut().unwrap();
        attributes.retain(|name, _| {
            ![
                "set_wo",
                "set_wo_revision",
                "take_ownership",
                "resources",
                "timeouts",
            ]
            .contains(&name.as_str())
        });
        attributes["metadata"] = json!([attributes["metadata"]]);
        attributes["postrender"] = json!([]);
        attributes["set"].as_array_mut().unwrap().reverse();
        site.file("terraform.tfstate", state.to_string());
        assert_moves(&site, &arguments);
    }
}

#[test]
fn a_move_that_ignores_all_changes_leaves_what_helm_has_done_since() {
    let site = Site::new("moved-ignored");
    let arguments = install_helm_release(&site, &chart::cni());
    site.helm(&[
        "upgrade",
        &site.name,
        &chart::cni(),
        "--set",
        "config.by=helm",
    ])
    .assert_success();
    site.configure_bare(&format!(
        "{arguments}\nlifecycle {{ ignore_changes = all }}"
    ));
    site.file(
        "moved.tf",
        format!("moved {{\n  from = helm_release.old\n  to = {RELEASE}\n}}\n"),
    );
    site.apply();
    assert_eq!(site.history(), ["superseded", "deployed"]);
    site.assert_empty_plan();
}
