//! Whole lives of clusters. They run on the stand-in here, and on real controllers in [`crate::real`].
//!
//! Each assertion looks at the cluster the moment an apply returns, so a wait that ends early fails it.

use lab::{Cli, Version};
use serde_json::json;

use crate::{
    fixtures::{self, Class, Plain},
    site::{CLASS, Site, TENANT, assert_all_replaced},
};

const TWO_WORKERS: &str = "workers = { a = { class = \"small\", replicas = 2 } }";

pub fn life_from_a_class(site: &Site) {
    let class = site.class(&Class::default(), "");
    site.configure(&[&class, &site.tenant("")]);
    site.apply().assert_never_says("Warning: Cluster");
    site.assert_machines(2, "v1.33.1");
    let tenant = site.attributes(TENANT);
    assert!(tenant["endpoint"].as_str().unwrap().starts_with("https://"));
    assert!(
        tenant["cluster_ca_certificate"]
            .as_str()
            .unwrap()
            .contains("BEGIN CERTIFICATE")
    );
    assert!(!site.state().to_string().contains("PRIVATE KEY"));
    assert_eq!(
        site.cluster()["spec"]["topology"]["variables"][1],
        json!({"name": "motd", "value": "hello"})
    );
    site.assert_empty_plan();

    site.configure(&[&class, &site.tenant(TWO_WORKERS)]);
    site.apply();
    site.assert_machines(3, "v1.33.1");

    let tenant = site.tenant("kubernetes_version = \"v1.34.0\"");
    site.configure(&[&class, &tenant]);
    site.apply();
    site.assert_machines(2, "v1.34.0");

    let (planes, workers, old) = (
        site.control_planes(),
        site.workers(),
        site.attributes(CLASS)["templates"].clone(),
    );
    site.configure(&[&site.class(&Class::with_flavor(2), ""), &tenant]);
    site.apply()
        .assert_says(&format!("Cluster {}: pool a", site.id("one")))
        .assert_never_says("the control plane");
    assert_all_replaced(&workers, &site.workers());
    assert_eq!(site.control_planes(), planes);
    let new = site.attributes(CLASS)["templates"].clone();
    assert_ne!(new["small"], old["small"]);
    assert_eq!(
        json!(site.ours("DevMachineTemplate")),
        json!([old["cp-machine"], new["small"]])
    );
    site.assert_empty_plan();

    site.destroy();
    site.assert_nothing_left();
}

pub fn life_from_manifests(site: &Site) {
    site.configure(&[&site.plain_tenant(&Plain::default(), "")]);
    site.apply();
    site.assert_machines(2, "v1.33.1");
    site.assert_empty_plan();

    let (planes, workers) = (site.control_planes(), site.workers());
    let mut plain = Plain::with_flavor(2);
    site.configure(&[&site.plain_tenant(&plain, "")]);
    site.apply().assert_says("pool one-a loses 1 machine");
    assert_all_replaced(&workers, &site.workers());
    assert_eq!(site.control_planes(), planes);

    plain.control_plane_flavor = 2;
    plain.pools = vec![("b", 1)];
    plain.password = "hunter2-second";
    site.configure(&[&site.plain_tenant(&plain, "")]);
    site.apply();
    assert_all_replaced(&planes, &site.control_planes());
    assert_eq!(site.names("MachineDeployment"), ["one-b"]);
    let live = site.attributes(TENANT)["templates"].clone();
    assert_eq!(
        json!(site.ours("DevMachineTemplate")),
        json!([live["DevMachineTemplate/one-b"], live["one-cp"]])
    );

    plain.version = "v1.34.0";
    site.configure(&[&site.plain_tenant(&plain, "")]);
    site.apply();
    site.assert_machines(2, "v1.34.0");
    site.assert_empty_plan();

    site.destroy();
    site.assert_nothing_left();
}

pub fn class_and_tenant_change_together(site: &Site) {
    site.configure(&[&site.class(&Class::default(), ""), &site.tenant("")]);
    site.apply();
    let mut class = Class {
        command: "echo patched",
        ..Class::default()
    };
    let workers = site.workers();
    site.configure(&[&site.class(&class, ""), &site.tenant("")]);
    site.apply();
    assert_all_replaced(&workers, &site.workers());

    class.workers.push(("large", 2));
    class.variables.push(("zone", None));
    let both = "workers = { a = { class = \"small\", replicas = 1 }, b = { class = \"large\", replicas = 1 } }";
    site.configure(&[
        &site.class(&class, ""),
        &site.tenant(&format!(
            "{both}\nvariables = {{ site = \"lab\", zone = \"z\" }}"
        )),
    ]);
    site.apply()
        .assert_says("the variable zone is required")
        .assert_never_says("does not fit its class");
    site.assert_machines(3, "v1.33.1");

    // The tenant sets `zone`, and holds `motd` only as a default.
    let machines = site.names("Machine");
    let class = Class {
        workers: vec![("small", 1)],
        variables: vec![("site", None)],
        ..class
    };
    site.configure(&[&site.class(&class, ""), &site.tenant("")]);
    site.apply()
        .assert_says("worker class large")
        .assert_says("variable zone");
    assert_eq!(
        site.names("Machine"),
        machines
            .into_iter()
            .filter(|name| !name.starts_with("one-b-"))
            .collect::<Vec<_>>()
    );
    assert_eq!(
        site.cluster()["spec"]["topology"]["variables"],
        json!([{"name": "site", "value": "lab"}])
    );

    site.apply()
        .assert_says("worker class large is no longer used");
    let live = site.client.object("ClusterClass", &site.id("k"));
    assert_eq!(live["spec"]["variables"].as_array().unwrap().len(), 1);
    assert_eq!(
        live["spec"]["workers"]["machineDeployments"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(site.ours("DevMachineTemplate").len(), 2);
    site.assert_empty_plan();
    site.destroy();
}

pub fn import_from_a_class(site: &Site) {
    site.install(
        [
            Class::default().documents(site.version),
            vec![fixtures::topology(site.version)],
        ]
        .concat(),
    );
    site.await_machines(3);
    let machines = site.names("Machine");
    // Pool b is left out, and only kubectl has ever owned it.
    let tenant = site.tenant("");
    site.configure(&[&site.class(&Class::default(), ""), &tenant]);
    site.import(CLASS, &site.id("k"));
    site.import(TENANT, &site.id("one"));
    assert_eq!(
        site.attributes(TENANT)["variables"]["value"],
        json!({"site": "lab"})
    );
    site.apply().assert_never_says("will replace machines");
    assert_eq!(
        site.names("Machine"),
        machines
            .into_iter()
            .filter(|name| !name.starts_with("one-b-"))
            .collect::<Vec<_>>()
    );
    assert_eq!(site.attributes(CLASS)["templates"]["small"], "small");
    assert_eq!(
        site.cluster()["spec"]["clusterNetwork"]["serviceDomain"],
        "by-hand.local"
    );
    site.assert_empty_plan();

    site.configure(&[&site.class(&Class::with_flavor(2), ""), &tenant]);
    site.apply();
    assert!(
        site.client
            .get("DevMachineTemplate", &site.id("small"))
            .is_none()
    );
    assert_eq!(
        site.attributes(CLASS)["templates"]["cp-machine"],
        "cp-machine"
    );
    site.destroy();
    site.assert_nothing_left();
}

pub fn import_from_manifests(site: &Site) {
    site.install(Plain::default().documents(site.version));
    site.await_machines(2);
    let machines = site.names("Machine");
    site.configure(&[&site.plain_tenant(&Plain::default(), "")]);
    site.import(TENANT, &site.id("one"));
    site.apply().assert_never_says("will replace machines");
    assert_eq!(site.names("Machine"), machines);
    assert_eq!(site.names("DevMachineTemplate"), ["one-a", "one-cp"]);
    site.assert_empty_plan();
    site.destroy();
    site.assert_nothing_left();
}

#[test]
fn a_tenant_is_created_scaled_upgraded_and_rotated_under_tofu() {
    life_from_a_class(&Site::on_lab(Cli::Tofu, Version::V1beta2));
}

#[test]
fn a_tenant_is_created_scaled_upgraded_and_rotated_under_terraform_on_v1beta1() {
    life_from_a_class(&Site::on_lab(Cli::Terraform, Version::V1beta1));
}

#[test]
fn manifests_rotate_under_terraform() {
    life_from_manifests(&Site::on_lab(Cli::Terraform, Version::V1beta2));
}

#[test]
fn manifests_rotate_under_tofu_on_v1beta1() {
    life_from_manifests(&Site::on_lab(Cli::Tofu, Version::V1beta1));
}

#[test]
fn a_class_and_its_tenant_change_in_one_apply() {
    class_and_tenant_change_together(&Site::new());
}

#[test]
fn importing_a_class_and_its_tenant_replaces_no_machine() {
    import_from_a_class(&Site::new());
}

#[test]
fn importing_manifests_replaces_no_machine() {
    import_from_manifests(&Site::new());
}
