//! Nothing is taken by accident, and one state writes at a time.

use lab::{Image, Request};
use serde_json::{Value, json};

use crate::site::{RELEASE, Site, path, plain_chart};

const ONE: &str = r#"values = { maps = { m = { by = "one" } } }"#;
const TWO: &str = r#"values = { maps = { m = { by = "two" } } }"#;

#[test]
fn of_two_applies_at_once_one_writes_and_the_other_is_refused() {
    let first = Site::new("race");
    let second = first.rival();
    first.cluster.set_image("agent-race", Image::Hangs);
    first.configure_cni(
        r#"values = { image = { repository = "agent-race" }, config = { by = "first" } }"#,
    );
    second.configure_cni(r#"values = { config = { by = "second" } }"#);
    let running = first.spawn_apply();
    first.cluster.wait("DaemonSet", "race/race", |_| true);
    second.apply_fails().assert_says("is writing now");
    first.cluster.set_image("agent-race", Image::Works);
    running.wait().assert_success();
    second
        .apply_fails()
        .assert_says("take_ownership")
        .assert_says("id = \"race/race\"");
    assert_eq!(
        (first.data("race-config")["by"].clone(), first.history()),
        (json!("first"), vec!["deployed".to_owned()])
    );
    assert!(!second.is_in_state());
}

#[test]
fn a_state_that_was_superseded_neither_writes_nor_deletes() {
    let (first, chart) = (Site::new("superseded"), plain_chart());
    let second = first.rival();
    first.configure(path(&chart), ONE);
    first.apply();
    second.configure(path(&chart), ONE);
    second.apply().assert_says("Adopted the existing release");
    first.configure(path(&chart), TWO);
    first.apply_fails().assert_says("Another state now manages");
    first.configure(path(&chart), ONE);
    first
        .destroy()
        .assert_says("Left release superseded/superseded in place");
    assert_eq!(first.data("m")["by"], "one");
    second.assert_empty_plan();
}

#[test]
fn a_replacement_removes_the_release_only_if_it_goes_first() {
    let (site, chart) = (Site::new("replaced"), plain_chart());
    let uid = || site.cluster.object("ConfigMap", "replaced/m")["metadata"]["uid"].clone();
    let replace = || site.run(&["apply", "-auto-approve", &format!("-replace={RELEASE}")]);
    site.configure(path(&chart), ONE);
    site.apply();
    let first = uid();
    replace().assert_success();
    let second = uid();
    assert_ne!(first, second);
    site.configure(
        path(&chart),
        &format!("{ONE}\nlifecycle {{ create_before_destroy = true }}"),
    );
    replace().assert_success();
    assert_eq!(uid(), second);
    site.assert_empty_plan();
}

#[test]
fn helms_release_and_other_objects_are_taken_only_when_asked() {
    let (site, chart) = (Site::new("taken"), plain_chart());
    site.cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m", "namespace": "taken"}}));
    site.configure(path(&chart), ONE);
    site.apply_fails()
        .assert_says("ConfigMap taken/m")
        .assert_says("take_ownership = true");
    assert!(site.records().is_empty() && !site.is_in_state());

    site.cluster.delete("ConfigMap", "taken/m");
    site.helm(&["install", "taken", path(&chart), "--set", "maps.m.by=one"]);
    site.apply_fails()
        .assert_says("There is already a release taken/taken");
    site.configure(path(&chart), &format!("{ONE}\ntake_ownership = true"));
    site.apply();
    assert_eq!(site.history(), ["deployed"]);
}

#[test]
fn a_plan_warns_of_an_earlier_install_and_the_apply_looks_for_every_object() {
    let site = Site::new("earlier");
    let map = |namespace: &str, name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}});
    let labels = json!({"app": "web"});
    let pods = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
    let workload = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "earlier", "name": "web"},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": pods},
    });
    let annex = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "annex"}});
    let (near, far) = (map("earlier", "near"), map("annex", "far"));
    let all = json!([
        workload,
        annex,
        near,
        far,
        map("earlier", "new"),
        map("annex", "new")
    ]);
    site.configure_bare(&format!("manifests = {all}"));

    site.run(&["plan", "-out=saved"]).assert_success();
    for object in [&annex, &near, &far] {
        site.cluster.apply(object);
    }
    let named = [
        "Namespace annex",
        "ConfigMap earlier/near",
        "ConfigMap annex/far",
    ];
    let refusal = site.run(&["apply", "saved"]);
    refusal.assert_failure().assert_says("Nothing was changed");
    for name in named {
        refusal.assert_says(name);
    }
    assert!(site.records().is_empty() && !site.has("ConfigMap", "new"));

    site.cluster.apply(&workload);
    let plan = site.plan();
    plan.assert_says("Objects of release earlier/earlier already exist")
        .assert_says("the apply will refuse");
    for name in named {
        plan.assert_says(name);
    }
}

#[test]
fn a_lease_lasts_fifteen_seconds_unless_the_lab_shortens_it() {
    let (mut site, chart) = (Site::new("durations"), plain_chart());
    let proxy = site.proxy();
    let stated = |values: &str| {
        site.configure(path(&chart), values);
        proxy.clear();
        site.apply();
        let Request { body, .. } = &proxy.writes()[0];
        serde_json::from_slice::<Value>(body).unwrap()["spec"]["leaseDurationSeconds"].take()
    };
    assert_eq!(stated(ONE), 15);
    site.shorten_leases();
    assert_eq!(stated(TWO), 3);
    site.env("KAAS_LAB_LEASE_SECONDS", "0");
    site.plan_fails().assert_says("a whole number from 1 to 15");
}
