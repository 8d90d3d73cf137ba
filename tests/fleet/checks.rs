//! What is stopped at plan, or at the latest before the first write.

use lab::{Cli, Cluster, Fault, Version, When};
use serde_json::json;

use crate::{
    fixtures::{self, Class},
    site::{CLASS, Site, TENANT, manifests, workspace},
};

#[test]
fn a_first_plan_checks_a_tenant_against_the_class_that_it_will_meet() {
    let site = Site::new();
    let class = site.class(&Class::default(), "");
    site.configure(&[&class, &site.tenant("")]);
    site.plan().assert_never_says("Warning");
    site.configure(&[&class, &site.tenant("variables = {}")]);
    site.plan().assert_says("variable site is required");

    site.client.namespace(&site.namespace);
    site.configure(&[&site.tenant("class = \"typo\"")]);
    site.plan()
        .assert_says(&format!("no ClusterClass {}", site.id("typo")))
        .assert_says("The API server warns");
    site.apply_fails().assert_says("no ClusterClass");
    assert!(site.writes().is_empty() && site.instance(TENANT).is_none());
}

#[test]
fn manifests_that_the_server_could_not_use_fail_at_plan() {
    let site = Site::new();
    let plan = |edit: &dyn Fn(&mut Vec<serde_json::Value>)| {
        let mut documents = Class::default().documents(Version::V1beta2);
        edit(&mut documents);
        site.configure(&[&site.resource(CLASS, &manifests(&documents))]);
        site.plan_fails()
    };
    plan(&|documents| drop(documents.remove(2)))
        .assert_says("DevMachineTemplate cp-machine")
        .assert_says("neither in `manifests` nor in the cluster");
    plan(&|documents| {
        documents[0]["apiVersion"] = "infrastructure.cluster.x-k8s.io/v1beta1".into();
    })
    .assert_says("use one version for both");
    let stranger = |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}});
    plan(&|documents| {
        documents.push(stranger(
            "infrastructure.cluster.x-k8s.io/v1alpha7",
            "OpenStackMachineTemplate",
        ));
    })
    .assert_says("only in infrastructure.cluster.x-k8s.io/v1beta1");
    plan(&|documents| {
        documents.push(stranger(
            "infrastructure.cluster.x-k8s.io/v1beta2",
            "AWSMachineTemplate",
        ));
    })
    .assert_says("clusterctl init --infrastructure")
    .assert_says("DevMachineTemplate");
    let mut misspelled = fixtures::secret("cloud", "hunter2-secret");
    misspelled["immutible"] = true.into();
    plan(&|documents| documents.push(misspelled.clone()))
        .assert_says("immutible: field not declared in schema");
    if std::env::var("LAB_CRDS").is_ok_and(|folder| !folder.is_empty()) {
        plan(&|documents| documents[2]["spec"]["template"]["spec"]["flavour"] = "x".into())
            .assert_says("flavour: field not declared in schema");
    }
    assert_eq!(site.writes(), [""; 0]);
}

#[test]
fn bad_arguments_fail_without_a_cluster() {
    let site = Site::new();
    let bad = "name = \"Bad_Name\"\nclass = \"k\"\nkubernetes_version = \"1.33\"\npod_cidrs = [\"10.0.0.0\"]\nwait_for = \"soon\"";
    site.configure(&[
        &site.tenant(bad),
        &site.resource(CLASS, "manifests = [\"a: b\\n---\\nkind: [\"]"),
    ]);
    let output = site.run(&["validate"]);
    for cause in [
        "lower-case letters",
        "major, minor and patch",
        "expected a CIDR",
        "control_plane",
        "document 2",
    ] {
        output.assert_failure().assert_says(cause);
    }
    site.configure(&[&site.tenant("class = \"k\"\nworkers = { a = { class = \"w\", replicas = 1, min_replicas = 1, max_replicas = 2 } }")]);
    site.plan_fails()
        .assert_says("replicas together with autoscaler bounds");
    assert!(site.proxy().requests().is_empty());
}

#[test]
fn a_cluster_without_cluster_api_or_without_classes_is_named_as_such() {
    let (cluster, workspace) = (Cluster::api_only(), workspace(Cli::Terraform));
    let tenant = "resource \"kaas_tenant_cluster\" \"one\" {\nname = \"one\"\nclass = \"k\"\nkubernetes_version = \"v1.33.1\"\n}";
    workspace.write(&format!("{}{tenant}", cluster.provider_block()));
    workspace
        .plan_fails()
        .assert_says("does not serve Cluster")
        .assert_says("`clusterctl init`");

    // A policy stands in for the webhook, in its words.
    cluster.apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "clusters.cluster.x-k8s.io"},
        "spec": {"group": "cluster.x-k8s.io", "scope": "Namespaced", "names": {"kind": "Cluster", "plural": "clusters"}, "versions": [{
            "name": "v1beta2", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-validations": [
                {"rule": "false", "message": "can be set only if the ClusterTopology feature flag is enabled"},
            ]}},
        }]},
    }));
    workspace.write(&format!(
        "{}{}",
        cluster.provider_block(),
        tenant.replace("class =", "namespace = \"new\"\nclass =")
    ));
    workspace.plan_fails().assert_says("CLUSTER_TOPOLOGY=true");
}

#[test]
fn a_plan_needs_neither_a_known_connection_nor_the_right_to_write() {
    let site = Site::new();
    let blocks = [site.class(&Class::default(), ""), site.tenant("")].join("");
    site.write(&format!("resource \"terraform_data\" \"late\" {{ input = \"x\" }}\nprovider \"kaas\" {{ config_raw = terraform_data.late.output }}\n{blocks}"));
    site.plan().assert_says("3 to add");

    site.configure(&[&blocks]);
    let forbidden = site.proxy().inject(
        When::matching(|request| request.method != "GET"),
        Fault::Status(403),
    );
    site.plan().assert_says("2 to add");
    forbidden.assert_fired();
}
