//! Two states, or two owners, on one management cluster.

use lab::{Cli, Hold};

use crate::{
    fixtures::{self, Class},
    site::{CLASS, Site, TENANT, workspace},
};

#[test]
fn a_second_state_adopts_an_identical_class_but_never_a_finished_tenant() {
    let (site, second) = (Site::new(), workspace(Cli::Terraform));
    let class = site.class(&Class::default(), "");
    site.configure(&[&class, &site.tenant("")]);
    site.apply();

    site.configure_in(&second, &[&site.class(&Class::with_flavor(2), "")]);
    second
        .apply_fails()
        .assert_says("There is already a ClusterClass");
    site.configure_in(&second, &[&class, &site.tenant("")]);
    second
        .apply_fails()
        .assert_says("Adopted ClusterClass")
        .assert_says(&format!("id = {:?}", site.id("one")));
    assert!(second.instance(TENANT).is_none());

    let machines = site.names("Machine");
    site.configure_in(
        &second,
        &[&class, &site.tenant("take_ownership = true\nworkers = {}")],
    );
    second
        .plan()
        .assert_says("Taking over")
        .assert_says("spec.topology.workers");
    site.configure_in(&second, &[&class, &site.tenant("take_ownership = true")]);
    second.apply();
    site.proxy().clear();
    site.configure(&[&class, &site.tenant("labels = { from = \"first\" }")]);
    site.plan_fails().assert_says("Another state now manages");
    site.configure(&[&class, &site.tenant("")]);
    site.destroy().assert_says("in place");
    assert_eq!(site.writes(), [""; 0]);
    assert_eq!(site.names("Machine"), machines);
    second.assert_empty_plan();
}

#[test]
fn a_create_in_progress_is_not_taken_for_a_dead_one() {
    let (site, second) = (Site::new(), workspace(Cli::Tofu));
    site.install(Class::default().documents(site.version));
    site.management().hold(&site.id("one"), Hold::Nodes);
    let tenant = site.tenant("class = \"k\"");
    site.configure(&[&tenant]);
    site.configure_in(&second, &[&tenant]);
    let first = site.spawn_apply();
    site.client.wait("Cluster", &site.id("one"), |_| true);
    second.apply_fails().assert_says("is writing now");
    assert!(second.instance(TENANT).is_none());

    first.interrupt().assert_failure().assert_says("nterrupted");
    assert_eq!(site.attributes(TENANT)["unfinished"], true);
    site.destroy();
    assert_eq!(site.names("Cluster"), [""; 0]);
}

#[test]
fn two_classes_never_share_a_template_or_take_each_others_secret() {
    let site = Site::new();
    let with_secret = Class {
        extra: vec![fixtures::secret("cloud", "hunter2-secret")],
        ..Class::default()
    };
    let other = |class: &Class| {
        site.class(class, "name = \"other\"").replace(
            "\"kaas_cluster_class\" \"k\"",
            "\"kaas_cluster_class\" \"other\"",
        )
    };
    let first = site.class(&with_secret, "");
    site.configure(&[&first]);
    site.apply();
    let templates = site.ours("DevMachineTemplate");
    site.configure(&[&first, &other(&with_secret)]);
    site.apply_fails()
        .assert_says(&format!("which is part of ClusterClass {}", site.id("k")));

    site.configure(&[&first, &other(&Class::default())]);
    site.apply();
    assert_eq!(site.ours("DevMachineTemplate").len(), 4);
    site.configure(&[&first]);
    site.apply();
    assert_eq!(site.ours("DevMachineTemplate"), templates);
    assert_eq!(site.attributes(CLASS)["drift"], serde_json::json!([]));
}

#[test]
fn a_class_is_renamed_under_its_tenant_with_create_before_destroy() {
    let site = Site::new();
    let class = |name: &str| {
        site.class(
            &Class::default(),
            &format!("name = {name:?}\nlifecycle {{ create_before_destroy = true }}"),
        )
    };
    site.configure(&[&class("k"), &site.tenant("")]);
    site.apply();
    site.configure(&[&class("renamed"), &site.tenant("")]);
    site.apply();
    assert_eq!(site.names("ClusterClass"), ["renamed"]);
    assert_eq!(site.ours("DevMachineTemplate").len(), 2);
    site.assert_empty_plan();
}
