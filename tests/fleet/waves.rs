//! An edit of a class that rolls through its clusters in waves.

use std::fs;

use lab::{Hold, tools::checkout};
use serde_json::json;

use crate::{
    fixtures::Class,
    site::{CLASS, Site, assert_all_replaced},
};

const PAUSED: &str = "cluster.x-k8s.io/paused";
const RINGS: [&str; 7] = ["canary", "early", "early", "rest", "rest", "rest", "rest"];

/// The tenants `t0`, `t1` and so on, each in its ring.
struct Fleet<'a> {
    site: &'a Site,
    count: usize,
}

impl<'a> Fleet<'a> {
    fn create(site: &'a Site, count: usize) -> Self {
        for index in 0..count {
            site.stand_in()
                .inspect(|lab| lab.pretend_cni(&site.id(&format!("t{index}"))));
        }
        let fleet = Self { site, count };
        fleet.configure(1, "");
        site.apply();
        fleet
    }

    fn tenants(&self, more: &str) -> String {
        let (count, rings) = (self.count, json!(RINGS));
        self.site.tenant(&format!("count = {count}\nname = \"t${{count.index}}\"\nlabels = {{ ring = {rings}[count.index] }}\n{more}"))
    }

    fn configure(&self, flavor: u32, more: &str) {
        let class = self.site.class(&Class::with_flavor(flavor), more);
        self.site.configure(&[&class, &self.tenants("")]);
    }

    /// Each cluster's one worker.
    fn workers(&self) -> Vec<String> {
        let workers = self.site.workers();
        assert_eq!(workers.len(), self.count, "{workers:?}");
        workers
    }

    /// The numbers of the clusters that have the pause annotation.
    fn paused(&self) -> String {
        let clusters = self.site.client.list("Cluster", &self.site.namespace, "");
        let paused = clusters
            .iter()
            .filter(|one| one["metadata"]["annotations"][PAUSED].is_string());
        paused
            .map(|one| &one["metadata"]["name"].as_str().unwrap()[1..])
            .collect()
    }

    /// Applies a flavor whose machines never come up, which halts at the canary.
    fn halt(&self) -> lab::Output {
        self.site
            .stand_in()
            .inspect(|lab| lab.hold(&self.site.id("t0"), Hold::Nodes));
        self.configure(9999, &rollout("timeout = \"5s\"", ""));
        self.site.apply_fails()
    }

    fn mend(&self) {
        self.site
            .stand_in()
            .inspect(|lab| lab.release(&self.site.id("t0")));
    }
}

fn rollout(canary: &str, early: &str) -> String {
    format!(
        "timeouts = {{ update = \"2h\" }}\nrollout = {{ waves = [\n{{ selector = {{ ring = \"canary\" }}, {canary} }},\n\
         {{ selector = {{ ring = \"early\" }}, max_concurrent = 1, {early} }},\n{{ max_concurrent = 2 }},\n] }}"
    )
}

/// The last of the seven has been paused by someone else.
pub fn through_a_halt_a_revert_and_a_kill(site: &Site) {
    site.shorten_leases();
    let fleet = Fleet::create(site, 7);
    let [t0, t1, t2, t6] = ["t0", "t1", "t2", "t6"].map(|name| site.id(name));
    site.client.patch(
        "Cluster",
        &t6,
        &json!({"metadata": {"annotations": {PAUSED: "by hand"}}}),
    );
    let first = fleet.workers();

    fleet
        .halt()
        .assert_says(&format!("Wave 2, 1 at a time: {t1}, {t2}"))
        .assert_says("In all, 0 control plane and 6 worker machines go")
        .assert_says(&format!("Released, and not passed: {t0} "))
        .assert_says(&format!("Held on their old revision: {t1}, {t2}"));
    assert_eq!(fleet.paused(), "123456");
    assert_eq!(site.ours("DevMachineTemplate").len(), 3);

    fleet.mend();
    fleet.configure(1, &rollout("", ""));
    site.apply()
        .assert_says(&format!("Cluster {t1}: held back"))
        .assert_says(&format!("since they are on this revision: {t1}, {t2}"))
        .assert_never_says(&format!("{t1}: pool a"));
    assert_eq!(fleet.paused(), "6");
    let reverted = fleet.workers();
    assert_eq!(reverted[1..], first[1..]);
    site.assert_empty_plan();

    fleet.configure(2, &rollout("soak = \"1s\"", "soak = \"1h\""));
    let apply = site.spawn_apply();
    site.client.wait("Cluster", &t2, |one| {
        one["metadata"]["annotations"][PAUSED].is_string()
    });
    while fleet.paused() != "3456" {
        assert!(apply.is_running(), "{}", apply.printed());
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    apply.kill();
    fs::remove_file(site.path().join(".terraform.tfstate.lock.info")).ok();
    // The canary has passed, so its soak is not sat out again.
    fleet.configure(2, &rollout("soak = \"1h\"", ""));
    site.apply()
        .assert_says("Wave 1, with a soak of 1h: no clusters");
    assert_eq!(fleet.paused(), "6");
    let last = fleet.workers();
    assert_all_replaced(&reverted[..6], &last[..6]);
    assert_eq!(last[6], first[6]);
    let born = |index: usize| {
        let machine = site.client.object("Machine", &site.id(&last[index]));
        machine["metadata"]["creationTimestamp"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert!([0, 1, 2, 3, 5].map(born).is_sorted());
    assert_eq!(site.ours("DevMachineTemplate").len(), 2);
    site.assert_empty_plan();

    site.client.patch(
        "Cluster",
        &t6,
        &json!({"metadata": {"annotations": {PAUSED: null}}}),
    );
    fleet.halt();
    site.destroy();
    site.assert_nothing_left();
}

#[test]
fn a_fleet_rolls_through_a_halt_a_revert_and_a_kill() {
    through_a_halt_a_revert_and_a_kill(&Site::new());
}

#[test]
fn a_cluster_that_fails_its_soak_halts_the_rest_which_can_be_edited_deleted_and_let_go() {
    let site = Site::new();
    let mut fleet = Fleet::create(&site, 3);
    let (first, t0) = (fleet.workers(), site.id("t0"));
    fleet.configure(2, &rollout("soak = \"1h\"", ""));
    site.proxy().clear();
    let apply = site.spawn_apply();
    let new = lab::eventually("the canary has rolled", || {
        let workers = site.workers();
        (workers.len() == 3 && workers[0] != first[0]).then(|| workers[0].clone())
    });
    // Only a soak lists and watches Clusters and nothing else.
    lab::eventually("the soak has begun", || {
        let mut requests = site.proxy().requests();
        requests.retain(|one| !one.path.contains("/leases"));
        let is_soak = requests
            .iter()
            .rev()
            .take(2)
            .all(|one| one.path.ends_with("/clusters"));
        is_soak.then_some(())
    });
    site.management().hold(&t0, Hold::Nodes);
    site.client.delete("Machine", &site.id(&new));
    apply
        .wait()
        .assert_failure()
        .assert_says("did not stay available")
        .assert_says("has halted");
    assert_eq!(fleet.paused(), "12");

    fleet.count = 2;
    let class = site.class(&Class::with_flavor(2), &rollout("", ""));
    site.configure(&[
        &class,
        &fleet.tenants("class = \"k\"\nvariables = { site = \"edge\" }"),
    ]);
    let targets = [
        "-target=kaas_tenant_cluster.one[1]",
        "-target=kaas_tenant_cluster.one[2]",
    ];
    site.run(&[&["apply", "-auto-approve"], &targets[..]].concat())
        .assert_success()
        .assert_says("is held by the rollout of ClusterClass");
    assert_eq!(
        (site.names("Cluster").len(), fleet.paused().as_str()),
        (2, "1")
    );
    assert!(site.workers().contains(&first[1]));

    fleet.mend();
    site.client.wait_for_condition("Cluster", &t0, "Available");
    site.configure(&[
        &site.class(&Class::with_flavor(2), ""),
        &fleet.tenants("variables = { site = \"edge\" }"),
    ]);
    site.apply();
    assert_eq!(fleet.paused(), "");
    assert!(!fleet.workers().contains(&first[1]));
    site.assert_empty_plan();

    fleet.configure(3, &rollout("", "").replace("canary", "canry"));
    site.plan().assert_says("selects no cluster");
    fleet.configure(3, &rollout("", ""));
    let pool = "/spec/topology/workers/machineDeployments/0/rollout";
    let on_delete =
        json!([{"op": "add", "path": pool, "value": {"strategy": {"type": "OnDelete"}}}]);
    site.client.patch("Cluster", &t0, &on_delete);
    site.client.wait("Cluster", &t0, |one| {
        one["status"]["observedGeneration"] == one["metadata"]["generation"]
    });
    site.plan()
        .assert_says("does not test this edit")
        .assert_says("workers of class small, in wave 2");

    site.client
        .patch("Cluster", &t0, &json!({"spec": {"paused": true}}));
    fleet.configure(3, &rollout("", ""));
    site.apply_fails().assert_says("cannot prove this edit");
    assert_eq!(site.attributes(CLASS)["drift"], json!([]));
}

#[test]
fn the_example_module_upgrades_a_ring_only_after_the_one_before_it() {
    let site = Site::new();
    site.install(Class::default().documents(site.version));
    for file in fs::read_dir(checkout("examples/modules/fleet-rings")).unwrap() {
        let file = file.unwrap();
        site.file(
            &format!("rings/{}", file.file_name().display()),
            fs::read(file.path()).unwrap(),
        );
    }
    let ring = |ring: &str| json!({"ring": ring, "control_plane_replicas": 1, "workers": {"a": {"class": "small", "replicas": 1}}});
    let configure = |more: &str| {
        let clusters = json!({"first": ring("canary"), "last": ring("main")});
        site.configure(&[&format!(
            "module \"fleet\" {{\nsource = \"./rings\"\nnamespace = {:?}\nclass = \"k\"\nvariables = {{ site = \"lab\" }}\nclusters = {clusters}\n{more}\n}}\n\
             output \"versions\" {{ value = module.fleet.running_versions }}",
            site.namespace
        )]);
    };
    let asked =
        || site.client.object("Cluster", &site.id("last"))["spec"]["topology"]["version"].clone();
    for name in ["first", "last"] {
        site.management().pretend_cni(&site.id(name));
    }
    configure("kubernetes_version = \"v1.33.1\"");
    site.apply();
    for name in ["first", "last"] {
        site.client
            .wait_for_condition("Cluster", &site.id(name), "Available");
    }

    site.management().hold(&site.id("first"), Hold::Nodes);
    configure("kubernetes_version = \"v1.34.0\"\nupgrade_timeout = \"5s\"");
    site.apply_fails();
    assert_eq!(asked(), "v1.33.1");
    site.management().release(&site.id("first"));
    configure("kubernetes_version = \"v1.34.0\"");
    site.apply();
    assert_eq!(
        site.output("versions"),
        json!({"first": "v1.34.0", "last": "v1.34.0"})
    );
}
