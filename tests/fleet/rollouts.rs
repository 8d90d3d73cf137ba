//! Waits that stop short, drift, and what a plan costs.

use lab::{Fault, Hold, When};
use serde_json::json;

use crate::{
    fixtures::{self, Class, Plain},
    site::{CLASS, Site, TENANT, assert_all_replaced},
};

#[test]
fn a_create_that_times_out_shows_its_tree_and_resumes_without_a_delete() {
    let site = Site::new();
    let class = site.class(&Class::default(), "");
    site.management().hold(
        &site.id("one"),
        Hold::Infrastructure("dial tcp: lookup keystone.example: no such host".into()),
    );
    site.configure(&[
        &class,
        &site.tenant("timeouts = { create = \"20s\" }\ndeletion_protection = true"),
    ]);
    site.apply_fails()
        .assert_says("─ DevCluster one")
        .assert_says("lookup keystone.example")
        .assert_says("management cluster's DNS");
    assert_eq!(site.instance(TENANT).unwrap()["status"], "tainted");
    let uid = site.cluster()["metadata"]["uid"].clone();

    site.management().release(&site.id("one"));
    site.proxy().clear();
    site.configure(&[&class, &site.tenant("deletion_protection = true")]);
    site.apply().assert_says("did not finish");
    assert_eq!(site.attributes(TENANT)["uid"], uid);
    assert!(
        !site
            .writes()
            .iter()
            .any(|write| write.starts_with("DELETE") && !write.contains("/leases/")),
        "{:?}",
        site.writes()
    );
    site.assert_empty_plan();
}

#[test]
fn nothing_but_available_waits_for_a_cni() {
    let site = Site::new();
    let tenant = |more: &str| site.tenant(&format!("name = \"bare\"\n{more}"));
    let class = site.class(&Class::default(), "");
    site.configure(&[&class, &tenant("wait_for = \"machines\"")]);
    site.apply();
    site.assert_machines(2, "v1.33.1");

    let upgraded = tenant("kubernetes_version = \"v1.34.0\"");
    site.configure(&[&site.class(&Class::with_flavor(2), ""), &upgraded]);
    site.apply()
        .assert_says("is not awaited in some clusters")
        .assert_says("Only the control plane");
    let planes = site
        .client
        .list("Machine", &site.namespace, "cluster.x-k8s.io/control-plane");
    assert_eq!(
        planes
            .iter()
            .map(|machine| &machine["spec"]["version"])
            .collect::<Vec<_>>(),
        ["v1.34.0"]
    );
}

#[test]
fn a_rollout_that_is_interrupted_leaves_a_diff_and_is_awaited_again() {
    let site = Site::new();
    site.configure(&[&site.class(&Class::default(), ""), &site.tenant("")]);
    site.apply();
    let workers = site.workers();
    site.management().hold(&site.id("one"), Hold::Nodes);
    site.configure(&[&site.class(&Class::with_flavor(2), ""), &site.tenant("")]);
    let apply = site.spawn_apply();
    lab::eventually("the new Machine is provisioned", || {
        let machines = site.client.list("Machine", &site.namespace, "");
        let provisioned = machines.iter().filter(|machine| {
            machine["status"]["initialization"]["infrastructureProvisioned"] == true
        });
        (provisioned.count() == 3).then_some(())
    });
    apply
        .interrupt()
        .assert_failure()
        .assert_says("└─ MachineDeployment one-a")
        .assert_says("systemctl cat kubelet")
        .assert_never_says("─ KubeadmControlPlane");
    assert_eq!(site.ours("DevMachineTemplate").len(), 3);

    // Even the old configuration is now a change.
    site.configure(&[&site.class(&Class::default(), ""), &site.tenant("")]);
    site.plan()
        .assert_says("no apply of this configuration has finished");

    site.configure(&[&site.class(&Class::with_flavor(2), ""), &site.tenant("")]);
    site.proxy().clear();
    let retry = site.spawn_apply();
    let is_waiting = || {
        site.proxy()
            .requests()
            .iter()
            .any(|request| request.is_watch() && request.path.ends_with("/machines"))
    };
    lab::eventually("the retry watches the Machines", || {
        (is_waiting() || !retry.is_running()).then_some(())
    });
    site.management().release(&site.id("one"));
    retry
        .wait()
        .assert_success()
        .assert_never_says("not awaited");
    assert_all_replaced(&workers, &site.workers());
    assert_eq!(site.ours("DevMachineTemplate").len(), 2);
}

#[test]
fn a_lasting_reconcile_failure_ends_the_wait_without_any_polling() {
    let site = Site::new();
    site.management().hold(&site.id("one"), Hold::Everything);
    site.configure(&[&site.class(&Class::default(), ""), &site.tenant("")]);
    let apply = site.spawn_apply();
    site.client.wait("Cluster", &site.id("one"), |_| true);
    let failure = json!({
        "type": "TopologyReconciled", "status": "False", "reason": "ReconcileFailed", "message": "the patch has no such path",
        "observedGeneration": site.cluster()["metadata"]["generation"], "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    site.client.patch_status(
        "Cluster",
        &site.id("one"),
        &json!({"conditions": [failure]}),
    );
    site.proxy().clear();
    apply
        .wait()
        .assert_failure()
        .assert_says("cannot be reconciled: the patch has no such path");
    let reads = site
        .proxy()
        .requests()
        .into_iter()
        .filter(|request| request.method == "GET")
        .count();
    assert!(reads <= 12, "{reads} reads in 30 s");
}

#[test]
fn only_what_was_written_can_drift_and_an_apply_mends_it() {
    let site = Site::new();
    let class = Class {
        extra: vec![fixtures::secret("cloud", "hunter2-secret")],
        ..Class::default()
    };
    let pools = "workers = { a = { class = \"small\", min_replicas = 1, max_replicas = 3 } }";
    site.configure(&[&site.class(&class, ""), &site.tenant(pools)]);
    site.apply();
    let pool = site.id(&site.names("MachineDeployment")[0]);
    site.client.patch(
        "MachineDeployment",
        &pool,
        &json!({"spec": {"replicas": 2}}),
    );
    site.client.patch(
        "Cluster",
        &site.id("one"),
        &json!({"metadata": {"labels": {"added": "by-hand"}}}),
    );
    site.assert_empty_plan();

    let template = site.id(site.attributes(CLASS)["templates"]["infra"]
        .as_str()
        .unwrap());
    site.client.delete("DevClusterTemplate", &template);
    site.client.patch(
        "Secret",
        &site.id("cloud"),
        &json!({"stringData": {"password": "hunter2-changed"}}),
    );
    site.client.patch("Cluster", &site.id("one"), &json!([{"op": "replace", "path": "/spec/topology/variables/0/value", "value": "elsewhere"}]));
    let plan = site.plan();
    plan.assert_says(&format!("DevClusterTemplate {template}: missing"))
        .assert_says("data.password")
        .assert_says("variables[name=site].value");
    plan.assert_never_says("hunter2-changed")
        .assert_never_says("elsewhere");
    site.apply();
    assert_eq!(
        site.cluster()["spec"]["topology"]["variables"][0]["value"],
        "lab"
    );
    assert_eq!(
        site.client.object("MachineDeployment", &pool)["spec"]["replicas"],
        2
    );
    site.assert_empty_plan();
}

#[test]
fn settings_and_respellings_write_nothing_while_a_new_password_does() {
    let site = Site::new();
    let tenant = site.plain_tenant(&Plain::default(), "");
    site.configure(&[&tenant]);
    site.apply();
    site.proxy().clear();
    site.configure(&[&tenant
        .replace("8m", "9m")
        .replace("\"available\"", "\"machines\"")
        .replace("\\\":", "\\\": ")]);
    site.apply().assert_says("1 changed");
    assert_eq!(site.writes(), [""; 0]);
    site.configure(&[&tenant.replace("hunter2-first", "abc")]);
    site.apply();
    assert_eq!(
        site.client.object("Secret", &site.id("one-cloud"))["data"]["password"],
        "YWJj"
    );
}

#[test]
fn a_template_that_was_still_in_use_is_removed_by_a_later_apply() {
    let site = Site::new();
    site.configure(&[&site.plain_tenant(&Plain::default(), "")]);
    site.apply();
    site.management().hold(&site.id("one"), Hold::Nodes);
    site.configure(&[&site
        .plain_tenant(&Plain::with_flavor(2), "")
        .replace("\"available\"", "\"none\"")]);
    site.apply();
    assert_eq!(site.ours("DevMachineTemplate").len(), 3);
    site.assert_empty_plan();
    site.management().release(&site.id("one"));
    lab::eventually("the old template is due", || {
        site.apply().says("no longer used").then_some(())
    });
    assert_eq!(site.ours("DevMachineTemplate").len(), 2);
}

#[test]
fn a_cluster_wedged_by_a_hand_edit_of_its_class_is_freed_by_its_next_update() {
    let site = Site::new();
    site.install(Class::default().documents(site.version));
    site.configure(&[&site.tenant("class = \"k\"")]);
    site.apply();
    site.install(
        Class {
            variables: vec![("site", None)],
            ..Class::default()
        }
        .documents(site.version),
    );
    site.client.wait("ClusterClass", &site.id("k"), |class| {
        class["status"]["observedGeneration"] == class["metadata"]["generation"]
    });
    site.configure(&[&site.tenant("class = \"k\"\nlabels = { team = \"a\" }")]);
    site.apply();
    assert_eq!(
        site.cluster()["spec"]["topology"]["variables"],
        json!([{"name": "site", "value": "lab"}])
    );
    site.assert_empty_plan();
}

#[test]
fn a_fleet_is_refreshed_with_one_list_and_only_the_servers_404_means_gone() {
    let site = Site::new();
    (0..30).for_each(|index| {
        site.management()
            .hold(&site.id(&format!("t{index}")), Hold::Everything);
    });
    let fleet = site.tenant("count = 30\nname = \"t${count.index}\"\nwait_for = \"none\"\ntimeouts = { read = \"20s\" }");
    site.configure(&[&site.class(&Class::default(), ""), &fleet]);
    site.apply();
    site.proxy().clear();
    site.assert_empty_plan();
    let of_clusters = site
        .proxy()
        .requests()
        .into_iter()
        .filter(|request| request.path.contains("/clusters"))
        .count();
    assert_eq!((of_clusters, site.proxy().requests().len()), (9, 18));

    let refusal = site.proxy().inject(
        When::matching(|request| request.path.contains("/clusters")),
        Fault::Status(403),
    );
    site.run(&["apply", "-refresh-only", "-auto-approve"])
        .assert_failure();
    refusal.lift();
    site.assert_empty_plan();
}
