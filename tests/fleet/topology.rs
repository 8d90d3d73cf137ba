//! Every argument of a topology: written, imported, and changed from outside.

use std::{fs, time::Duration};

use lab::{Cli, Hold, Version, documents};
use serde_json::{Value, json};

use crate::{
    fixtures::Class,
    site::{CLASS, Site, TENANT, assert_all_replaced},
};

const WHOLE: [&str; 2] = [
    include_str!("../fixtures/fleet/whole-topology-v1beta2.yaml"),
    include_str!("../fixtures/fleet/whole-topology-v1beta1.yaml"),
];

/// The paused Cluster of the fixture, and a class that has a place for its MachinePool.
fn whole_topology(version: Version) -> Vec<Value> {
    let mut all = Class::default().documents(version);
    let workers = &mut all.last_mut().unwrap()["spec"]["workers"];
    workers["machinePools"] = workers["machineDeployments"].clone();
    workers["machinePools"][0]["class"] = "scaling-group".into();
    all.extend(documents(WHOLE[usize::from(version == Version::V1beta1)]));
    all
}

fn generated_configuration_rebuilds_the_same(cli: Cli, version: Version) {
    let (site, copy) = (Site::on_lab(cli, version), Site::on_lab(cli, version));
    let mut written = whole_topology(version);
    if version == Version::V1beta1 {
        // Cluster API v1.10 has none of these, which matters under LAB_CRDS.
        let topology = &mut written.last_mut().unwrap()["spec"]["topology"];
        for (holder, field) in [
            ("/workers/machineDeployments/1", "taints"),
            ("/workers/machineDeployments/1", "rollout"),
            (
                "/workers/machineDeployments/1/machineHealthCheck",
                "unhealthyMachineConditions",
            ),
            (
                "/controlPlane/machineHealthCheck",
                "unhealthyMachineConditions",
            ),
        ] {
            topology
                .pointer_mut(holder)
                .unwrap()
                .as_object_mut()
                .unwrap()
                .remove(field);
        }
    }
    let cluster = written.pop().unwrap();
    site.install(written);
    site.client.wait("ClusterClass", &site.id("k"), |class| {
        class["status"].is_object()
    });
    site.install(vec![cluster]);
    let before = site.cluster();

    let import = |to: &str, name| format!("import {{\nto = {to}\nid = {:?}\n}}", site.id(name));
    site.configure(&[&import(CLASS, "k"), &import(TENANT, "one")]);
    site.run(&["plan", "-generate-config-out=generated.tf"])
        .assert_success();
    site.apply()
        .assert_never_says("will replace machines")
        .assert_never_says("keeps settings");
    assert_eq!(site.cluster()["spec"], before["spec"]);
    assert_eq!(site.attributes(CLASS)["templates"]["small"], "small");
    site.assert_empty_plan();

    let generated = fs::read_to_string(site.path().join("generated.tf")).unwrap();
    assert!(generated.contains("hold_upgrade") && generated.contains("readinessGates"));
    let tenant = "resource \"kaas_tenant_cluster\" \"one\" {";
    let generated = generated
        .replace(
            &format!("{:?}", site.namespace),
            &format!("{:?}", copy.namespace),
        )
        .replace(tenant, &format!("{tenant}\ndepends_on = [{CLASS}]"));
    copy.client.namespace(&copy.namespace);
    copy.configure(&[&generated]);
    copy.apply().assert_says("is paused");
    let rebuilt = copy.cluster();
    assert_eq!(rebuilt["spec"], before["spec"]);
    for map in ["labels", "annotations"] {
        for (key, value) in before["metadata"][map].as_object().unwrap() {
            assert_eq!(rebuilt["metadata"][map][key], *value, "{key}");
        }
    }
    copy.assert_empty_plan();
}

#[test]
fn a_generated_configuration_rebuilds_a_class_and_a_whole_topology_under_terraform() {
    generated_configuration_rebuilds_the_same(Cli::Terraform, Version::V1beta2);
}

#[test]
fn a_generated_configuration_rebuilds_a_class_and_a_whole_topology_under_tofu_on_v1beta1() {
    generated_configuration_rebuilds_the_same(Cli::Tofu, Version::V1beta1);
}

#[test]
fn an_import_leaves_alone_what_its_configuration_does_not_set() {
    let site = Site::new();
    site.management().hold(&site.id("one"), Hold::Everything);
    site.install(whole_topology(site.version));
    let before = site.cluster()["spec"]["topology"].clone();
    site.configure(&[&site.tenant(
        "class = \"k\"\nwait_for = \"none\"\nservice_cidrs = [\"10.96.0.0/12\"]\n\
         workers = { prod = { class = \"small\" }, staging = { class = \"small\" } }",
    )]);
    site.import(TENANT, &site.id("one"));
    site.apply()
        .assert_says("keeps settings")
        .assert_says("machine_pools");
    let after = &site.cluster()["spec"]["topology"];
    for kept in [
        "/workers/machinePools",
        "/workers/machineDeployments/1/healthCheck",
        "/controlPlane/deletion",
    ] {
        assert_eq!(after.pointer(kept).unwrap(), before.pointer(kept).unwrap());
    }
    site.assert_empty_plan();
}

#[test]
fn outside_scaling_and_upgrades_show_as_arguments_that_ignore_changes_can_keep() {
    let site = Site::new();
    site.install(Class::default().documents(site.version));
    let configure = |more: &str| {
        site.configure(&[&site.tenant(&format!("class = \"k\"\nwait_for = \"none\"\n{more}"))]);
    };
    let replicas = "/spec/topology/workers/machineDeployments/0/replicas";
    let change = |path: &str, value: Value| {
        let patch = json!([{"op": "replace", "path": path, "value": value}]);
        site.client.patch("Cluster", &site.id("one"), &patch);
    };
    configure("");
    site.apply();
    change(replicas, 3.into());
    site.plan().assert_says("replicas = 3 -> 1");
    change("/spec/topology/version", "v1.34.0".into());
    site.plan_fails()
        .assert_says("cannot be downgraded")
        .assert_says("ignore_changes");

    let ignoring = "lifecycle { ignore_changes = [workers, kubernetes_version] }";
    configure(ignoring);
    site.apply().assert_says("0 added, 0 changed");
    site.assert_empty_plan();
    configure(&format!("{ignoring}\nlabels = {{ team = \"a\" }}"));
    site.apply();
    let live = site.cluster();
    assert_eq!(live.pointer(replicas).unwrap(), 3);
    assert_eq!(live["spec"]["topology"]["version"], "v1.34.0");
    site.assert_empty_plan();

    configure(
        "annotations = { \"unsafe.topology.cluster.x-k8s.io/disable-update-version-check\" = \"\" }",
    );
    site.apply();
    assert_eq!(site.cluster()["spec"]["topology"]["version"], "v1.33.1");
    assert_eq!(site.cluster().pointer(replicas).unwrap(), 1);
}

/// Holds a pool through an upgrade, lets it follow, replaces its machine, and reorders the pools.
pub fn pools_are_held_ordered_and_replaced(site: &Site) {
    let apply = |version: &str, b: &str| {
        let pool = |more: &str| format!("{{ class = \"small\", replicas = 1, {more} }}");
        let workers = format!("workers = {{ a = {}, b = {} }}", pool("order = 2"), pool(b));
        let tenant = site.tenant(&format!("kubernetes_version = {version:?}\n{workers}"));
        site.configure(&[&site.class(&Class::default(), ""), &tenant]);
        site.apply()
    };
    let of_b = || {
        let label = "topology.cluster.x-k8s.io/deployment-name=b";
        site.client.names("Machine", &site.namespace, label)
    };
    let first =
        || site.cluster()["spec"]["topology"]["workers"]["machineDeployments"][0]["name"].clone();
    apply("v1.33.1", "order = 1");
    assert_eq!(site.attributes(TENANT)["running_version"], "v1.33.1");
    assert_eq!(first(), "b");
    let held = of_b();
    apply("v1.34.0", "order = 3, hold_upgrade = true").assert_says("has its upgrade deferred");
    assert_eq!(site.attributes(TENANT)["running_version"], "v1.34.0");
    assert_eq!((of_b(), first()), (held, "a".into()));
    site.assert_empty_plan();
    apply("v1.34.0", "order = 3");
    site.assert_machines(3, "v1.34.0");

    // Creation times have whole seconds.
    std::thread::sleep(Duration::from_secs(1));
    let (old, now) = (of_b(), jiff::Timestamp::now());
    apply(
        "v1.34.0",
        &format!("order = 3, replace_machines_after = \"{now}\""),
    );
    assert_all_replaced(&old, &of_b());
    site.assert_empty_plan();
    site.destroy();
}

#[test]
fn a_pool_is_held_ordered_and_replaced() {
    pools_are_held_ordered_and_replaced(&Site::new());
}
