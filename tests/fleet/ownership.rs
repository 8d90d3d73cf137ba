//! Two states, or two owners, on one management cluster.

use lab::{Cli, Fault, Hold, When};
use serde_json::json;

use crate::{
    fixtures::{self, Class},
    site::{Site, TENANT, workspace},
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
fn two_classes_share_a_secret_with_the_same_content_but_never_a_template() {
    let site = Site::new();
    let with_secret = |password| Class {
        extra: vec![fixtures::secret("cloud", password)],
        ..Class::default()
    };
    let other = |class: &Class| {
        site.class(class, "name = \"other\"").replace(
            "\"kaas_cluster_class\" \"k\"",
            "\"kaas_cluster_class\" \"other\"",
        )
    };
    let first = site.class(&with_secret("hunter2-one"), "");
    site.configure(&[&first]);
    site.apply();
    let templates = site.ours("DevMachineTemplate");
    site.configure(&[&first, &other(&with_secret("hunter2-two"))]);
    site.apply_fails()
        .assert_says(&format!("which is part of ClusterClass {}", site.id("k")));

    site.configure(&[&first, &other(&with_secret("hunter2-one"))]);
    site.apply();
    site.assert_empty_plan();
    assert_eq!(site.ours("DevMachineTemplate").len(), 4);
    let uid = || site.client.object("Secret", &site.id("cloud"))["metadata"]["uid"].clone();
    let before = uid();

    // The one that wrote it last drops it, and then goes.
    site.configure(&[&first, &other(&Class::default())]);
    site.apply();
    site.assert_empty_plan();
    site.configure(&[&first]);
    site.apply();
    site.assert_empty_plan();
    assert_eq!(
        (site.ours("DevMachineTemplate"), uid()),
        (templates, before)
    );

    let rotated = with_secret("hunter2-two");
    site.configure(&[&first, &other(&with_secret("hunter2-one"))]);
    site.apply();
    site.configure(&[&site.class(&rotated, ""), &other(&rotated)]);
    site.apply();
    site.assert_empty_plan();
    site.destroy();
    site.assert_nothing_left();
}

#[test]
fn a_part_that_changes_hands_just_before_its_delete_stays() {
    let site = Site::new();
    let extra = vec![fixtures::secret("cloud", "hunter2-secret")];
    site.configure(&[&site.class(
        &Class {
            extra,
            ..Class::default()
        },
        "",
    )]);
    site.apply();
    let (client, id) = (
        lab::Client::new(&site.management().kubeconfig_text()),
        site.id("cloud"),
    );
    let taken =
        json!({"metadata": {"annotations": {"terraform-provider-kaas/part-of": "Cluster a/b"}}});
    // The apply lists its parts last, and deletes by what that list showed.
    let read =
        When::matching(|request| request.method == "GET" && request.path.ends_with("/secrets"));
    site.configure(&[&site.class(&Class::default(), "")]);
    site.run(&["plan", "-out=saved"]).assert_success();
    let take = Fault::call(move || drop(client.patch("Secret", &id, &taken)));
    site.proxy().inject(read.nth(1), take);
    site.run(&["apply", "saved"]).assert_success();
    let deletes = site
        .proxy()
        .writes()
        .into_iter()
        .filter(|write| write.method == "DELETE" && write.path.contains("/secrets/"));
    assert_eq!(
        deletes.map(|write| write.status).collect::<Vec<_>>(),
        [Some(409)]
    );
    assert_eq!(site.ours("Secret"), ["cloud"]);
    site.assert_empty_plan();
}

#[test]
fn a_crd_stays_while_others_have_objects_of_it() {
    let site = Site::new();
    let crd = |kind: &str| {
        let plural = format!("{}s", kind.to_lowercase());
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.parts.example.com")}, "spec": {
            "group": "parts.example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        }})
    };
    let extra = vec![crd("Used"), crd("Unused")];
    site.configure(&[&site.class(
        &Class {
            extra,
            ..Class::default()
        },
        "",
    )]);
    site.apply();
    let path = format!(
        "/apis/parts.example.com/v1/namespaces/{}/useds",
        site.namespace
    );
    let object =
        json!({"apiVersion": "parts.example.com/v1", "kind": "Used", "metadata": {"name": "a"}});
    assert_eq!(site.client.request("POST", &path, &object).0, 201);
    site.destroy().assert_says("Left CRDs");
    let exists = |name| site.client.get("CustomResourceDefinition", name).is_some();
    assert_eq!(
        ["useds.parts.example.com", "unuseds.parts.example.com"].map(exists),
        [true, false]
    );
}

#[test]
fn another_management_cluster_is_refused_unless_the_objects_have_moved_there() {
    let site = Site::new();
    let elsewhere = site.elsewhere();
    site.install(Class::default().documents(site.version));
    let tenant = site.tenant("class = \"k\"\nwait_for = \"none\"\ndeletion_protection = true");
    site.configure(&[&tenant]);
    let is_kube_system = || When::matching(|request| request.path.ends_with("/kube-system"));
    let hidden = site.proxy().inject(is_kube_system(), Fault::Status(403));
    site.apply();
    assert_eq!(site.attributes(TENANT)["cluster_uid"], json!(null));
    hidden.lift();
    site.apply().assert_says("0 added, 0 changed");
    let uid =
        |site: &Site| site.client.object("Namespace", "kube-system")["metadata"]["uid"].clone();
    assert_eq!(site.attributes(TENANT)["cluster_uid"], uid(&site));

    elsewhere.configure_in(&site, &[&tenant]);
    let refusal = "was made in another management cluster";
    site.apply_fails().assert_says(refusal);
    site.run(&["destroy", "-auto-approve", "-refresh=false"])
        .assert_failure()
        .assert_says(refusal);
    let hidden = elsewhere
        .proxy()
        .inject(is_kube_system(), Fault::Status(403));
    site.run(&["apply", "-auto-approve", "-refresh-only"])
        .assert_success();
    hidden.lift();
    assert!(site.instance(TENANT).is_some() && elsewhere.writes().is_empty());

    // As `clusterctl move` leaves it: the same labels and annotations, under another UID.
    let (live, mut moved) = (site.cluster(), fixtures::topology(elsewhere.version));
    for marks in ["labels", "annotations"] {
        moved["metadata"][marks] = live["metadata"][marks].clone();
    }
    moved["spec"]["topology"]["workers"] = live["spec"]["topology"]["workers"].clone();
    elsewhere.install([Class::default().documents(elsewhere.version), vec![moved]].concat());
    site.apply().assert_says("0 added, 0 changed");
    assert_eq!(site.attributes(TENANT)["cluster_uid"], uid(&elsewhere));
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
