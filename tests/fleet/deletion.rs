//! Deleting, and what stops it.

use serde_json::json;

use crate::{
    fixtures::{Class, Plain},
    site::{CLASS, Site, TENANT},
};

#[test]
fn a_stuck_deletion_names_its_blockers_and_keeps_state_and_credentials() {
    let site = Site::new();
    site.configure(&[&site.plain_tenant(&Plain::default(), "timeouts = { delete = \"20s\" }")]);
    site.apply();
    let worker = site.client.object("Machine", &site.id(&site.workers()[0]));
    let server = worker["spec"]["infrastructureRef"]["name"]
        .as_str()
        .unwrap();
    site.client.patch(
        "DevMachine",
        &site.id(server),
        &json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    site.destroy_fails()
        .assert_says(&format!("└─ DevMachine {server}"))
        .assert_says("finalizers: example.com/hold");
    assert!(site.instance(TENANT).is_some());
    assert_eq!(site.ours("Secret"), ["one-cloud"]);
    assert_eq!(
        site.client.object("DevMachine", &site.id(server))["metadata"]["finalizers"],
        json!(["example.com/hold"])
    );

    // The Cluster goes between two commands, and its Secret must not be forgotten.
    site.client.patch(
        "DevMachine",
        &site.id(server),
        &json!({"metadata": {"finalizers": null}}),
    );
    site.client.wait_until_gone("Cluster", &site.id("one"));
    site.plan().assert_says("will be created again");
    site.destroy();
    site.assert_nothing_left();
}

#[test]
fn a_tenant_that_was_deleted_by_hand_is_made_again() {
    let site = Site::new();
    site.configure(&[&site.plain_tenant(&Plain::default(), "")]);
    site.apply();
    let before = site.attributes(TENANT);
    site.client.delete("Cluster", &site.id("one"));
    site.client.wait_until_gone("Cluster", &site.id("one"));
    lab::eventually("what the Cluster owned is gone", || {
        site.names("DevCluster").is_empty().then_some(())
    });
    site.apply();
    assert_ne!(site.attributes(TENANT)["uid"], before["uid"]);
    site.assert_machines(2, "v1.33.1");
    site.assert_empty_plan();
}

#[test]
fn protection_stops_destroy_rename_and_replace_at_plan_and_a_pause_is_named() {
    let site = Site::new();
    let class = site.class(&Class::default(), "");
    site.configure(&[&class, &site.tenant("deletion_protection = true")]);
    site.apply();
    site.proxy().clear();
    let replace = format!("-replace={TENANT}");
    for (change, flag) in [
        ("deletion_protection = true", "-destroy"),
        (
            "deletion_protection = true\ntake_ownership = true",
            &replace,
        ),
        ("deletion_protection = false", &replace),
        ("name = \"renamed\"", "-refresh=true"),
    ] {
        site.configure(&[&class, &site.tenant(change)]);
        site.run(&["plan", flag])
            .assert_failure()
            .assert_says("has deletion protection");
    }
    assert_eq!(site.writes(), [""; 0]);

    site.client.patch(
        "Cluster",
        &site.id("one"),
        &json!({"spec": {"paused": true}}),
    );
    site.configure(&[&class, &site.tenant("labels = { team = \"a\" }")]);
    site.apply().assert_says("nothing was awaited");
    site.destroy_fails().assert_says("is paused");
    site.client.patch(
        "Cluster",
        &site.id("one"),
        &json!({"spec": {"paused": null}}),
    );
    site.destroy();
    site.assert_nothing_left();
}

#[test]
fn a_replaced_tenant_is_a_new_cluster_whose_id_is_unknown_at_plan() {
    let site = Site::new();
    let dependent =
        "resource \"terraform_data\" \"release\" { input = kaas_tenant_cluster.one.id }";
    site.configure(&[
        &site.class(&Class::default(), ""),
        &site.tenant(""),
        dependent,
    ]);
    site.apply();
    let uid = site.attributes(TENANT)["uid"].clone();
    site.run(&["apply", "-auto-approve", &format!("-replace={TENANT}")])
        .assert_success()
        .assert_says("terraform_data.release will be updated");
    assert_ne!(site.attributes(TENANT)["uid"], uid);

    site.run(&["apply", "-auto-approve", &format!("-replace={CLASS}")])
        .assert_failure()
        .assert_says("is still in use")
        .assert_says(&site.id("one"));
    assert_eq!(site.ours("DevMachineTemplate").len(), 2);
}

/// Another tool has made the template `infra`.
fn with_class_that_only_names_infra() -> Site {
    let site = Site::new();
    let mut documents = Class::default().documents(site.version);
    site.install(vec![documents.remove(0)]);
    site.configure(&[&site.resource(CLASS, &crate::site::manifests(&documents))]);
    site.apply();
    site
}

#[test]
fn a_class_leaves_a_template_that_it_only_named() {
    let site = with_class_that_only_names_infra();
    site.client
        .wait("DevClusterTemplate", &site.id("infra"), |template| {
            template["metadata"]["ownerReferences"].is_array()
        });
    site.destroy();
    site.assert_nothing_left();
    assert!(
        site.client.object("DevClusterTemplate", &site.id("infra"))["metadata"]["ownerReferences"]
            .is_null()
    );
}

#[test]
fn a_class_whose_repair_would_fail_can_be_destroyed() {
    let site = with_class_that_only_names_infra();
    site.client.delete("DevClusterTemplate", &site.id("infra"));
    let own = &site.ours("DevMachineTemplate")[0];
    site.client.delete("DevMachineTemplate", &site.id(own));
    site.apply_fails()
        .assert_says("refers to something that does not exist");
    let state = site.state().to_string();
    site.destroy();
    site.assert_nothing_left();

    // With nothing left, the CLI plans a create before its destroy.
    site.file("terraform.tfstate", state);
    site.destroy();
    assert!(site.instance(CLASS).is_none());
}
