//! What others made is never deleted, and what runs is never forgotten.

use lab::{Cluster, Fault, Image, When};
use serde_json::{Value, json};

use crate::site::{RELEASE, Site, path, plain_chart, pool_definition};

fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

fn is_there(site: &Site, kind: &str, id: &str) -> bool {
    let live = site.cluster.get(kind, id);
    live.is_some_and(|live| live["metadata"]["deletionTimestamp"].is_null())
}

#[test]
fn a_crd_or_a_namespace_that_holds_others_objects_stays_unless_asked() {
    let site = Site::new("occupied");
    let namespace = |name: &str| object("v1", "Namespace", "", name);
    let all = json!([
        pool_definition("shared"),
        pool_definition("forced"),
        namespace("occupied-annex"),
        namespace("occupied-empty"),
        object("v1", "ConfigMap", "occupied-empty", "own"),
    ]);
    site.configure_bare(&format!("manifests = {all}"));
    site.apply();
    for group in ["shared", "forced"] {
        site.cluster.apply(&object(
            &format!("{group}.example.com/v1"),
            "Pool",
            "occupied",
            "theirs",
        ));
    }
    site.cluster
        .apply(&object("v1", "ConfigMap", "occupied-annex", "theirs"));

    site.configure_bare(&format!("manifests = {}\nwait = false", json!([all[1]])));
    site.apply()
        .assert_says("pools.shared.example.com, for Pool occupied/theirs")
        .assert_says("Namespace occupied-annex, for ConfigMap occupied-annex/theirs");
    assert!(site.has("Pool.shared.example.com", "theirs"));
    assert!(is_there(&site, "Namespace", "occupied-annex"));
    assert!(!is_there(&site, "Namespace", "occupied-empty"));

    site.configure_bare(&format!(
        "manifests = {}\ndelete_foreign_objects = true",
        json!([all[1]])
    ));
    site.apply();
    site.destroy();
    assert!(!is_there(
        &site,
        "CustomResourceDefinition",
        "pools.forced.example.com"
    ));
}

#[test]
fn a_destroy_keeps_an_occupied_crd_and_finds_what_a_deleted_namespace_left() {
    let site = Site::new("homeless");
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "",
        "homeless",
    );
    site.configure_bare(&format!(
        "manifests = {}",
        json!([role, pool_definition("homeless")])
    ));
    site.apply();
    site.cluster.apply(&object(
        "homeless.example.com/v1",
        "Pool",
        "default",
        "theirs",
    ));
    site.cluster.delete("Namespace", "homeless");
    site.cluster.wait_until_gone("Namespace", "homeless");
    site.destroy().assert_says("for Pool default/theirs");
    assert!(!is_there(&site, "ClusterRole", "homeless"));
    assert!(is_there(
        &site,
        "Pool.homeless.example.com",
        "default/theirs"
    ));
}

#[test]
fn an_install_names_what_it_does_not_take_up_of_one_whose_records_are_gone() {
    let (site, chart) = (Site::new("strayed"), crate::site::object_chart());
    let [kept, stray] = ["kept", "stray"].map(|name| object("v1", "ConfigMap", "strayed", name));
    site.configure_objects(&chart, &[&kept, &stray], "");
    site.apply();
    site.cluster.delete("Secret", &site.id(&site.records()[0]));
    site.configure_objects(&chart, &[&kept], "");
    site.apply()
        .assert_says("no later revision has these: - ConfigMap strayed/stray The release");
    assert!(site.has("ConfigMap", "stray"));
}

#[test]
fn an_object_that_another_release_takes_is_drift_and_is_not_pruned_behind_its_back() {
    let (mut site, chart) = (Site::new("claimed"), plain_chart());
    let proxy = site.proxy();
    site.configure(
        path(&chart),
        "values = { maps = { stays = {}, moves = {} } }",
    );
    site.apply();
    let cluster = site.cluster.clone();
    let take = move |name: &str| {
        let mut map = object("v1", "ConfigMap", "claimed", name);
        map["metadata"]["annotations"] = json!({"meta.helm.sh/release-name": "other", "meta.helm.sh/release-namespace": "claimed"});
        cluster.apply_as("helm", &map);
    };
    let take_later = take.clone();
    let new_record =
        When::matching(|request| request.method == "POST" && request.path.ends_with("/secrets"));
    let race = proxy.inject(new_record, Fault::call(move || take_later("moves")));
    site.configure(path(&chart), "values = { maps = { stays = {} } }");
    site.apply();
    race.assert_fired();
    assert!(site.has("ConfigMap", "moves"));

    take("stays");
    site.plan()
        .assert_says("1 to change")
        .assert_says("ConfigMap claimed/stays, of release claimed/other");
}

#[test]
fn a_rollback_loses_neither_what_was_adopted_nor_what_was_to_be_pruned() {
    let site = Site::new("undone");
    site.cluster.set_image("undone-job", Image::Crashes);
    let map = |name: &str| object("v1", "ConfigMap", "undone", name);
    let mut job = object("batch/v1", "Job", "undone", "fails");
    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "undone-job"}]});
    job["spec"] = json!({"backoffLimit": 0, "template": {"spec": pod}});
    site.configure_bare(&format!("manifests = [{}]", map("dropped")));
    site.apply();
    site.cluster.apply(&map("adopted"));
    let uids = || {
        ["dropped", "adopted"]
            .map(|name| site.cluster.object("ConfigMap", &site.id(name))["metadata"]["uid"].clone())
    };
    let before = uids();

    let settings = "atomic = true\nwait_for_jobs = true\ntake_ownership = true";
    site.configure_bare(&format!(
        "manifests = [{}, {job}]\n{settings}",
        map("adopted")
    ));
    site.apply_fails().assert_says("Rollback to 1");
    assert_eq!(uids(), before);
    assert!(!site.has("Job", "fails"));
}

#[test]
fn a_saved_plan_does_not_delete_what_kubectl_has_given_back_since() {
    let (site, chart) = (Site::new("given-back"), plain_chart());
    let both = "values = { maps = { m = { a = \"1\" }, data = { a = \"1\" } } }";
    let annotate = |key: &str, value: Option<&str>| {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        site.cluster.patch("ConfigMap", "given-back/data", &patch);
    };
    site.configure(path(&chart), both);
    site.apply();
    let (owner, policy) = ("meta.helm.sh/release-name", "helm.sh/resource-policy");
    let replace = format!("-replace={RELEASE}");
    site.configure(path(&chart), r#"values = { maps = { m = { a = "1" } } }"#);
    for (flag, key, at_plan, at_apply) in [
        ("-refresh=true", owner, "other", Some("given-back")),
        ("-destroy", owner, "other", Some("given-back")),
        (&replace, policy, "keep", None),
    ] {
        annotate(key, Some(at_plan));
        site.run(&["plan", flag, "-out=saved"]).assert_success();
        annotate(key, at_apply);
        site.run(&["apply", "saved"])
            .assert_failure()
            .assert_says("may not have shown: - ConfigMap given-back/data");
        assert!(site.has("ConfigMap", "data"));
    }
    site.apply();
    assert!(!site.has("ConfigMap", "data"));
    site.assert_empty_plan();
}

#[test]
fn a_keep_that_was_added_by_hand_is_no_outside_change_after_an_update() {
    let (site, chart) = (Site::new("hand-kept"), plain_chart());
    site.configure(path(&chart), r#"values = { maps = { m = { a = "1" } } }"#);
    site.apply();
    let keep = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    site.cluster.patch("ConfigMap", "hand-kept/m", &keep);
    site.configure(path(&chart), r#"values = { maps = { m = { a = "2" } } }"#);
    site.apply().assert_never_says("after it was planned");
    assert_eq!(
        site.release()["set_aside"],
        json!(["ConfigMap hand-kept/m"])
    );
    site.run(&["plan", "-refresh-only", "-detailed-exitcode"])
        .assert_success();
}

#[test]
fn a_saved_plan_does_not_prune_what_helm_added_since() {
    let (site, chart) = (Site::new("outdated"), plain_chart());
    site.configure(path(&chart), r#"values = { maps = { m = { a = "1" } } }"#);
    site.apply();
    site.configure(path(&chart), r#"values = { maps = { m = { a = "2" } } }"#);
    site.run(&["plan", "-out=saved"]).assert_success();
    site.helm(&[
        "upgrade",
        "outdated",
        path(&chart),
        "--reuse-values",
        "--set",
        "maps.late.a=x",
    ]);
    site.run(&["apply", "saved"])
        .assert_failure()
        .assert_says("Plan again");
    assert!(site.has("ConfigMap", "late"));
}

#[test]
fn another_cluster_at_another_address_is_neither_written_to_nor_taken_for_a_destroy() {
    let (site, chart, other) = (Site::new("misled"), plain_chart(), Cluster::api_only());
    other.namespace("misled");
    let configure = |value: u8| {
        let maps = format!(r#"{{ m = {{ a = "{value}" }} }}"#);
        site.configure(
            path(&chart),
            &format!(
                "values = {{ maps = {maps} }}\nkubernetes = {{ config_path = \"kubeconfig\" }}"
            ),
        );
    };
    site.file("kubeconfig", site.cluster.kubeconfig_text());
    configure(1);
    site.apply();
    configure(2);
    site.run(&["plan", "-out=saved"]).assert_success();

    site.file("kubeconfig", other.kubeconfig_text());
    site.run(&["apply", "saved"])
        .assert_failure()
        .assert_says("in another cluster");
    assert!(other.get("ConfigMap", "misled/m").is_none());
    site.destroy_fails()
        .assert_says("in another cluster")
        .assert_says("state rm");
    assert!(site.is_in_state());
}

#[test]
fn an_import_does_not_take_the_release_of_its_name_in_another_cluster() {
    let (site, chart, other) = (Site::new("twin"), plain_chart(), Cluster::api_only());
    other.namespace("twin");
    let install = ["install", "twin", path(&chart), "--namespace", "twin"];
    site.helm(&install);
    let helm = lab::Helm::v4().on(other.kubeconfig());
    helm.run(&install).assert_success();
    let record = || other.object("Secret", "twin/sh.helm.release.v1.twin.v1");
    let before = record();
    site.write(&format!(
        "provider \"kaas\" {{ config_path = \"kubeconfig\" }}\n\
         resource \"kaas_cni_release\" \"it\" {{\nname = \"twin\"\nnamespace = \"twin\"\nchart = {:?}\n}}",
        path(&chart)
    ));
    site.file("kubeconfig", site.cluster.kubeconfig_text());
    site.run(&["import", "kaas_cni_release.it", "twin/twin"])
        .assert_success();
    site.run(&["plan", "-out=saved"]).assert_success();

    site.file("kubeconfig", other.kubeconfig_text());
    for command in [&["apply", "saved"][..], &["plan"]] {
        site.run(command)
            .assert_failure()
            .assert_says("not the cluster that it was imported from");
    }
    assert_eq!(record(), before);

    site.file("kubeconfig", site.cluster.kubeconfig_text());
    site.apply();
    site.assert_empty_plan();
}

#[test]
fn a_hook_does_not_replace_what_another_release_has() {
    let mut site = Site::new("hook-clash");
    let mut secret = object("v1", "Secret", "hook-clash", "password");
    site.configure_bare(&format!("manifests = [{secret}]\nwait = false"));
    site.apply();
    let before = site.cluster.object("Secret", &site.id("password"));

    site = site.rival();
    site.name = "other".into();
    secret["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-install", "helm.sh/hook-delete-policy": "before-hook-creation,hook-failed"});
    let chart = crate::site::object_chart();
    site.configure_objects(&chart, &[&secret], "");
    site.apply_fails()
        .assert_says("Secret hook-clash/password, of release hook-clash/hook-clash");
    assert_eq!(site.cluster.object("Secret", &site.id("password")), before);
}
