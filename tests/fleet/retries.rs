//! Failing, editing and failing again.

use std::sync::{Arc, OnceLock};

use lab::{Cli, Fault, Hold, Request, Signals, Version, When};
use serde_json::Value;

use crate::{
    fixtures::Class,
    site::{CLASS, Site, TENANT, workspace},
};

/// A site with a class that someone else has installed.
fn site(cli: Cli) -> Site {
    let site = Site::on_lab(cli, Version::V1beta2);
    site.install(Class::default().documents(site.version));
    site
}

fn tenant(site: &Site, more: &str) -> String {
    site.tenant(&format!(
        "class = \"k\"\nwait_for = \"control_plane\"\n{more}"
    ))
}

/// Leaves a tainted tenant, and returns the UID of its Cluster.
fn interrupt_create(site: &Site) -> Value {
    site.management().hold(&site.id("one"), Hold::Everything);
    site.configure(&[&tenant(site, "")]);
    let apply = site.spawn_apply();
    site.client.wait("Cluster", &site.id("one"), |_| true);
    apply.interrupt().assert_failure();
    site.management().release(&site.id("one"));
    site.cluster()["metadata"]["uid"].clone()
}

fn is_record(request: &Request) -> bool {
    request
        .query
        .contains("fieldManager=terraform-provider-kaas-record")
}

#[test]
fn a_retry_that_fails_before_its_first_write_forgets_nothing() {
    let site = site(Cli::Terraform);
    let uid = interrupt_create(&site);
    site.configure(&[&tenant(&site, "variables = { sight = \"lab\" }")]);
    site.apply_fails().assert_says("there is no variable sight");
    assert_eq!(site.attributes(TENANT)["uid"], uid);

    site.configure(&[&tenant(&site, "timeouts = { create = \"2s\" }")]);
    let leases = When::matching(|request| request.path.ends_with("/leases"));
    let outage = site.proxy().inject(leases, Fault::Status(503));
    site.apply_fails().assert_says("before the deadline");
    outage.lift();
    assert_eq!(site.instance(TENANT).unwrap()["status"], "tainted");

    let elsewhere = site.elsewhere();
    elsewhere.configure_in(&site, &[&tenant(&site, "")]);
    site.run(&["apply", "-auto-approve", "-refresh=false"])
        .assert_failure()
        .assert_says("another management cluster");
    site.configure(&[&tenant(&site, "")]);
    site.destroy().assert_says("1 destroyed");
    assert_eq!(site.names("Cluster"), [""; 0]);
}

#[test]
fn a_retry_whose_name_was_unknown_at_plan_leaves_no_cluster_behind() {
    let site = site(Cli::Tofu);
    interrupt_create(&site);
    let name = "resource \"terraform_data\" \"name\" { input = \"two\" }";
    site.configure(&[name, &tenant(&site, "name = terraform_data.name.output")]);
    site.apply();
    assert_eq!(site.names("Cluster"), ["two"]);
}

#[test]
fn only_its_own_state_may_change_a_tenant_whose_create_failed() {
    let (site, second) = (site(Cli::Tofu), workspace(Cli::Terraform));
    let uid = interrupt_create(&site);
    let edited = tenant(&site, "labels = { edited = \"yes\" }");
    site.proxy().clear();
    site.configure_in(&second, &[&edited]);
    second
        .apply_fails()
        .assert_says("has begun to create it")
        .assert_says("take_ownership");
    assert!(site.writes().is_empty() && second.instance(TENANT).is_none());

    site.configure(&[&edited]);
    site.apply();
    let metadata = &site.cluster()["metadata"];
    assert_eq!(
        (&metadata["uid"], metadata["labels"]["edited"].as_str()),
        (&uid, Some("yes"))
    );
}

#[test]
fn a_create_that_was_killed_after_its_last_write_takes_other_values() {
    let site = site(Cli::Tofu);
    let signals = Arc::<OnceLock<Signals>>::default();
    let target = Arc::clone(&signals);
    let kill = Fault::call(move || target.wait().kill());
    site.proxy().inject(When::matching(is_record).nth(1), kill);
    site.configure(&[&tenant(&site, "deletion_protection = true")]);
    let apply = site.spawn_apply();
    signals.get_or_init(|| apply.signals());
    assert!(!apply.wait().succeeded());
    let before = site.cluster()["metadata"].clone();
    assert!(
        before["annotations"]["terraform-provider-kaas/unfinished"].is_null()
            && site.instance(TENANT).is_none()
    );

    site.configure(&[&tenant(&site, "labels = { edited = \"yes\" }")]);
    site.apply();
    assert_eq!(site.attributes(TENANT)["uid"], before["uid"]);
    site.assert_empty_plan();
}

#[test]
fn a_failed_replacement_under_create_before_destroy_leaves_the_state_in_charge() {
    let site = Site::new();
    site.configure(&[&site.class(
        &Class::default(),
        "lifecycle { create_before_destroy = true }",
    )]);
    site.apply();
    let replace = ["apply", "-auto-approve", "-replace", CLASS];
    let refusal = site
        .proxy()
        .inject(When::matching(is_record), Fault::Status(403));
    site.run(&replace).assert_failure();
    refusal.lift();
    site.apply()
        .assert_says("1 changed")
        .assert_never_says("Another state");
    site.run(&replace).assert_success();
    site.assert_empty_plan();
    site.destroy();
    site.assert_nothing_left();
}

#[test]
fn a_change_that_a_cluster_cannot_make_names_ways_out_that_work() {
    let site = site(Cli::Terraform);
    let version = |version: &str| {
        site.configure(&[&tenant(&site, &format!("kubernetes_version = {version:?}"))]);
    };
    version("v1.33.2");
    site.apply();
    let uid = site.attributes(TENANT)["uid"].clone();
    version("v1.33.1");
    site.plan_fails()
        .assert_says("`taint`")
        .assert_says("-refresh=false");
    site.run(&["taint", TENANT]).assert_success();
    site.apply();
    assert_ne!(site.attributes(TENANT)["uid"], uid);
    version("v1.33.0");
    site.run(&["destroy", "-auto-approve", "-refresh=false"])
        .assert_success();
    assert_eq!(site.names("Cluster"), [""; 0]);
}
