//! An API that does not answer, or denies us, is never taken for a release that is gone.

use lab::{Fault, When};

use crate::site::{RELEASE, Site, path, plain_chart};

const IMPATIENT: &str =
    "values = { maps = { m = {} } }\ntimeouts = { read = \"2s\", delete = \"3s\" }";

#[test]
fn a_refresh_that_fails_is_an_error_that_keeps_the_state() {
    let (mut site, chart) = (Site::new("refresh"), plain_chart());
    let proxy = site.proxy();
    site.configure(path(&chart), IMPATIENT);
    site.apply();
    let everything = |_: &lab::Request| true;
    let records = |request: &lab::Request| request.path.contains("/secrets");
    for (filter, fault, cause) in [
        (
            everything as fn(&lab::Request) -> bool,
            Fault::Status(401),
            "HTTP 401",
        ),
        (records, Fault::Status(403), "HTTP 403"),
        (records, Fault::Html(404), "HTTP 404"),
        (records, Fault::Html(200), "not the API server's own"),
    ] {
        let fault = proxy.inject(When::matching(filter), fault);
        site.apply_fails()
            .assert_says(cause)
            .assert_never_says("to add");
        fault.assert_fired();
        fault.lift();
        assert!(site.is_in_state());
    }
    proxy.go_down();
    site.apply_fails().assert_says("refused");
    proxy.come_up();
    site.assert_empty_plan();
}

#[test]
fn a_destroy_during_an_outage_fails_and_keeps_the_state() {
    let (mut site, chart) = (Site::new("outage"), plain_chart());
    let proxy = site.proxy();
    site.configure(path(&chart), IMPATIENT);
    site.apply();
    site.run(&["plan", "-destroy", "-out=saved.tfplan"])
        .assert_success();
    proxy.go_down();
    site.run(&["apply", "saved.tfplan"])
        .assert_failure()
        .assert_says("Cannot uninstall release outage/outage");
    site.destroy_fails();
    assert!(site.is_in_state() && site.has("ConfigMap", "m"));
}

#[test]
fn keep_on_destroy_needs_no_cluster_and_leaves_a_release_that_helm_can_take() {
    let (mut site, chart) = (Site::new("kept"), plain_chart());
    let proxy = site.proxy();
    site.configure(path(&chart), IMPATIENT);
    site.apply();
    proxy.go_down();
    site.configure(
        path(&chart),
        &format!("{IMPATIENT}\nkeep_on_destroy = true"),
    );
    site.apply();
    site.destroy();
    assert!(!site.is_in_state());
    site.helm(&["upgrade", "kept", path(&chart), "--set", "maps.m.a=helm"]);
    assert_eq!(site.data("m")["a"], "helm");
}

#[test]
fn keep_on_destroy_gets_past_a_dead_cluster_after_a_failed_install_or_upgrade() {
    for (name, is_upgrade) in [("dead-install", false), ("dead-upgrade", true)] {
        let (mut site, chart) = (Site::new(name), plain_chart());
        let proxy = site.proxy();
        let configure = |more: &str| site.configure(path(&chart), &format!("{IMPATIENT}\n{more}"));
        if is_upgrade {
            configure("");
            site.apply();
        }
        let is_map =
            |request: &lab::Request| request.is_write() && request.path.contains("/configmaps/");
        proxy.inject(When::matching(is_map), Fault::Status(400));
        configure(if is_upgrade {
            "set = [{ name = \"maps.m.a\", value = \"2\" }]"
        } else {
            ""
        });
        site.apply_fails();
        if !is_upgrade {
            site.run(&["untaint", RELEASE]).assert_success();
        }
        proxy.go_down();
        configure("keep_on_destroy = true");
        site.apply();
        site.destroy();
        assert!(!site.is_in_state() && !site.records().is_empty());
    }
}
