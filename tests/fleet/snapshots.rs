//! Whole diagnostics, drift entries and the order of writes. `INSTA_UPDATE=always` rewrites the snapshots.

use insta::assert_snapshot;
use lab::{Cli, Request, Transcript, Version};
use serde_json::{Value, json};

use crate::{
    fixtures::{self, Class, Plain},
    site::{CLASS, Site, TENANT, manifests, workspace},
};

/// A site whose namespace is the same in every run.
fn site(namespace: &str) -> Site {
    let mut site = Site::new();
    site.namespace = namespace.into();
    site.management().pretend_cni(&site.id("one"));
    site
}

fn stage(write: &Request) -> Option<usize> {
    match write.path.rsplit('/').nth(1)? {
        "machinedeployments" | "kubeadmcontrolplanes" | "devclusters" => Some(0),
        plural if plural.ends_with("templates") => Some(1),
        _ => None,
    }
}

fn note_writes(transcript: &mut Transcript, site: &Site) {
    transcript.writes(site.proxy().writes(), stage);
    site.proxy().clear();
}

/// The garbage collector may beat a destroy to any part that a Cluster or a class owns.
fn note_deletes(transcript: &mut Transcript, site: &Site) {
    let mut writes = site.proxy().writes();
    writes.retain(|write| stage(write).is_none());
    transcript.writes(writes, stage);
    site.proxy().clear();
}

fn with_secret(class: Class) -> Class {
    let extra = vec![fixtures::secret("cloud", "hunter2-secret")];
    Class { extra, ..class }
}

#[test]
fn a_class_and_its_tenant() {
    let (site, mut transcript) = (site("pin-class"), Transcript::default());
    let class = site.class(&with_secret(Class::default()), "");
    let tenant = site.tenant("labels = { team = \"a\" }");
    site.configure(&[&class, &tenant]);
    transcript.apply("Create", &site);
    note_writes(&mut transcript, &site);

    let class = site.class(&with_secret(Class::with_flavor(2)), "");
    site.configure(&[&class, &tenant]);
    transcript.apply("Rotate", &site);
    note_writes(&mut transcript, &site);

    let templates = site.attributes(CLASS)["templates"].clone();
    let template = site.id(templates["infra"].as_str().unwrap());
    site.client.delete("DevClusterTemplate", &template);
    let edit = json!({"stringData": {"password": "by-hand"}});
    site.client.patch("Secret", &site.id("cloud"), &edit);
    let edit = json!({"metadata": {"labels": {"team": "by-hand"}}});
    site.client.patch("Cluster", &site.id("one"), &edit);
    transcript.drift("Edits by hand", &site, &[CLASS, TENANT]);
    transcript.apply("Repair", &site);
    note_writes(&mut transcript, &site);

    transcript.destroy("Destroy", &site);
    note_deletes(&mut transcript, &site);
    assert_snapshot!(transcript.text());
}

#[test]
fn a_tenant_from_manifests() {
    let (site, mut transcript) = (site("pin-plain"), Transcript::default());
    let tenant = site.plain_tenant(&Plain::default(), "");
    site.configure(&[&tenant]);
    transcript.apply("Create", &site);
    note_writes(&mut transcript, &site);

    site.configure(&[&tenant.replace("one-cp", "other")]);
    transcript.plan("The control plane is renamed", &site);

    site.configure(&[&site.plain_tenant(&Plain::with_flavor(2), "")]);
    transcript.apply("Rotate", &site);
    note_writes(&mut transcript, &site);

    transcript.destroy("Destroy", &site);
    note_deletes(&mut transcript, &site);
    assert_snapshot!(transcript.text());
}

#[test]
fn what_a_running_tenant_refuses() {
    let (site, mut transcript) = (site("pin-running"), Transcript::default());
    let class = site.class(&Class::default(), "");
    site.configure(&[&class, &site.tenant("deletion_protection = true")]);
    site.apply();
    site.proxy().clear();
    transcript.destroy("Deletion protection", &site);
    for change in [
        "kubernetes_version = \"v1.33.0\"",
        "kubernetes_version = \"v1.35.0\"",
        "pod_cidrs = [\"10.0.0.0/16\"]",
        "service_cidrs = [\"10.1.0.0/16\"]",
    ] {
        site.configure(&[&class, &site.tenant(change)]);
        transcript.plan(change, &site);
    }
    site.configure(&[&class, &site.plain_tenant(&Plain::default(), "")]);
    transcript.plan("Manifests in place of the class", &site);

    let misfit = "control_plane_replicas = 2\nworkers = { a = { class = \"huge\" } }\nvariables = { motd = [\"hunter2\"], sight = \"x\" }";
    site.configure(&[&class, &site.tenant(misfit)]);
    transcript.apply("A tenant that does not fit its class", &site);

    let narrowed = Class {
        workers: vec![("large", 1)],
        variables: vec![("zone", None)],
        ..Class::default()
    };
    site.configure(&[
        &site.class(&narrowed, ""),
        &site.tenant("deletion_protection = true"),
    ]);
    transcript.plan("A class that drops what its tenant uses", &site);
    note_writes(&mut transcript, &site);
    assert_snapshot!(transcript.text());
}

#[test]
fn two_states() {
    let (site, mut transcript) = (site("pin-states"), Transcript::default());
    let (second, class) = (workspace(Cli::Terraform), site.class(&Class::default(), ""));
    site.configure(&[&class, &site.tenant("")]);
    site.apply();
    site.proxy().clear();

    site.configure_in(&second, &[&site.class(&Class::with_flavor(2), "")]);
    transcript.apply("Another class of that name", &second);
    site.configure_in(&second, &[&class, &site.tenant("")]);
    transcript.apply("The same class and tenant", &second);
    note_writes(&mut transcript, &site);
    let taking = "take_ownership = true\nlabels = { from = \"second\" }";
    site.configure_in(&second, &[&class, &site.tenant(taking)]);
    transcript.apply("The tenant is taken", &second);
    note_writes(&mut transcript, &site);

    site.configure(&[&class, &site.tenant("labels = { from = \"first\" }")]);
    transcript.plan("The first state changes", &site);
    site.configure(&[&class, &site.tenant("")]);
    transcript.destroy("The first state destroys", &site);
    note_writes(&mut transcript, &site);
    let only_the_class = ["apply", "-auto-approve", "-replace", CLASS];
    transcript.run("A class in use is replaced", &second, &only_the_class);
    assert_snapshot!(transcript.text());
}

#[test]
fn what_a_first_plan_finds() {
    let (site, mut transcript) = (site("pin-first"), Transcript::default());
    site.client.namespace(&site.namespace);
    let class = |label: &str, edit: &dyn Fn(&mut Vec<Value>)| {
        let mut documents = Class::default().documents(Version::V1beta2);
        edit(&mut documents);
        let address = format!("kaas_cluster_class.{label}");
        site.resource(&address, &manifests(&documents))
    };
    let mut misspelled = fixtures::secret("cloud", "hunter2-secret");
    misspelled["immutible"] = true.into();
    site.configure(&[
        &class("k", &|_| {}),
        &class("missing", &|documents| drop(documents.remove(2))),
        &class("misspelled", &|documents| {
            documents.push(misspelled.clone());
        }),
        &site.tenant("variables = {}"),
    ]);
    transcript.plan(
        "Manifests that cannot be used, and a missing variable",
        &site,
    );

    site.configure(&[&site.tenant("class = \"typo\"")]);
    transcript.apply("No such class", &site);

    let bad = "name = \"Bad_Name\"\nclass = \"k\"\nkubernetes_version = \"1.33\"\npod_cidrs = [\"10.0.0.0\"]\nwait_for = \"soon\"";
    site.configure(&[
        &site.tenant(bad),
        &site.resource(CLASS, "manifests = [\"a: b\\n---\\nkind: [\"]"),
    ]);
    transcript.plan("Bad arguments", &site);
    note_writes(&mut transcript, &site);
    assert_snapshot!(transcript.text());
}
