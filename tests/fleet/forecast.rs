//! The machines that a plan counts, against those that then go.

use std::collections::BTreeMap;

use lab::{Fault, When};
use regex::Regex;
use serde_json::{Value, json};

use crate::{
    fixtures::{Class, Plain},
    site::{CLASS, Site, TENANT, manifests},
};

/// A class, a second one to move to, and their tenant's arguments.
struct Setup {
    documents: Vec<Value>,
    other: Option<Vec<Value>>,
    tenant: BTreeMap<&'static str, Value>,
}

impl Setup {
    fn new(site: &Site) -> Self {
        let class = Class {
            workers: vec![("small", 1), ("large", 1)],
            ..Class::default()
        };
        let workers =
            json!({"a": {"class": "small", "replicas": 2}, "b": {"class": "large", "replicas": 1}});
        Self {
            documents: class.documents(site.version),
            other: None,
            tenant: [("workers", workers), ("variables", json!({"site": "lab"}))].into(),
        }
    }

    fn spec(&mut self, name: &str) -> &mut Value {
        let mut documents = self.documents.iter_mut();
        &mut documents
            .find(|one| one["metadata"]["name"] == name)
            .unwrap()["spec"]
    }

    fn flavor(&mut self, template: &str, flavor: &str) {
        self.spec(template)["template"]["spec"]["backend"]["inMemory"]["vm"]["provisioning"]["startupDuration"] =
            flavor.into();
    }

    fn argument(&mut self, name: &'static str) -> &mut Value {
        self.tenant.entry(name).or_default()
    }

    fn pool(&mut self, name: &str) -> &mut Value {
        &mut self.argument("workers")[name]
    }

    /// The patch that gives the workers of class `small` a command.
    fn command(&mut self, template: &str) {
        self.spec("k")["patches"][0]["definitions"][0]["jsonPatches"][0]["valueFrom"]["template"] =
            json!([template]).to_string().into();
    }

    fn configure(&self, site: &Site, more: &str) {
        let arguments = self
            .tenant
            .iter()
            .map(|(name, value)| format!("{name} = {value}\n"));
        let mut tenant: String = arguments.chain([more.to_owned()]).collect();
        let mut blocks = vec![site.resource(CLASS, &manifests(&self.documents))];
        if let Some(other) = &self.other {
            blocks.push(site.resource("kaas_cluster_class.other", &manifests(other)));
            tenant += "class = kaas_cluster_class.other.name";
        }
        blocks.push(site.tenant(&tenant));
        site.configure(&blocks.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

/// Each edit comes on top of those before it, with the control plane and worker machines that it takes.
type Edit = (&'static str, fn(&mut Setup), [usize; 2]);

/// The stand-in plays the first of these.
const ON_THE_STAND_IN: usize = 9;

#[rustfmt::skip]
const EDITS: &[Edit] = &[
    ("a variable that a patch reads", |s| s.argument("variables")["site"] = "edge".into(), [0, 2]),
    ("a variable that no patch reads", |s| s.argument("variables")["motd"] = "hi".into(), [0, 0]),
    ("a worker class's failure domain", |s| s.spec("k")["workers"]["machineDeployments"][1]["failureDomain"] = "fd".into(), [0, 1]),
    ("a pause", |s| *s.argument("paused") = true.into(), [0, 0]),
    ("a flavor during the pause", |s| s.flavor("large", "2s"), [0, 0]),
    ("the end of the pause", |s| *s.argument("paused") = false.into(), [0, 1]),
    ("a size that is left out", |s| s.pool("a")["replicas"] = Value::Null, [0, 0]),
    ("a smaller pool", |s| s.pool("a")["replicas"] = 1.into(), [0, 1]),
    ("a worker's flavor", |s| s.flavor("small", "2s"), [0, 1]),
    ("a patch that gives the same text", |s| s.command("echo {{ lower .site }}"), [0, 0]),
    ("a patch that gives other text", |s| s.command("echo {{ .site }} {{ .builtin.machineDeployment.replicas }}"), [0, 1]),
    ("a size that a patch reads", |s| s.pool("a")["replicas"] = 2.into(), [0, 1]),
    ("a patch that is switched off", |s| s.spec("k")["patches"][0]["enabledIf"] = "{{ eq .motd `on` }}".into(), [0, 2]),
    ("a variable that switches a patch on", |s| s.argument("variables")["motd"] = "on".into(), [0, 2]),
    ("an override for a pool that is not patched", |s| s.argument("worker_variables")["b"] = json!({"site": "far"}), [0, 0]),
    ("a pool's worker class", |s| s.pool("b")["class"] = "small".into(), [0, 1]),
    ("an override for a pool that is patched", |s| s.argument("worker_variables")["b"] = json!({"site": "near"}), [0, 1]),
    ("labels", |s| s.pool("a")["labels"] = json!({"tier": "prod"}), [0, 0]),
    ("a drain timeout and a health check", |s| *s.argument("control_plane") = json!({"deletion": {"node_drain_timeout": "5m"}, "health_check": {"node_startup_timeout": "1h"}}), [0, 0]),
    ("a pool's failure domain", |s| s.pool("b")["failure_domain"] = "fd".into(), [0, 1]),
    ("replace_machines_after", |s| s.pool("b")["replace_machines_after"] = jiff::Timestamp::now().to_string().into(), [0, 1]),
    ("OnDelete with a new variable", |s| { s.pool("b")["rollout"] = json!({"strategy": "OnDelete"}); s.argument("worker_variables")["b"]["site"] = "late".into(); }, [0, 0]),
    ("the end of OnDelete", |s| s.pool("b")["rollout"] = json!({"strategy": "RollingUpdate"}), [0, 1]),
    ("the control plane's flavor", |s| s.flavor("cp-machine", "2s"), [1, 0]),
    ("the control plane's kubeadm config", |s| s.spec("cp")["template"]["spec"]["kubeadmConfigSpec"]["preKubeadmCommands"] = json!(["true"]), [1, 0]),
    ("the control plane's remediation", |s| s.spec("cp")["template"]["spec"]["remediation"] = json!({"maxRetry": 3}), [0, 0]),
    ("an upgrade with a pool held", |s| { *s.argument("kubernetes_version") = "v1.34.0".into(); s.pool("a")["hold_upgrade"] = true.into(); }, [1, 1]),
    ("the end of that hold", |s| s.pool("a")["hold_upgrade"] = false.into(), [0, 2]),
    ("a removed pool", |s| { s.argument("workers").as_object_mut().unwrap().remove("b"); s.tenant.remove("worker_variables"); }, [0, 1]),
    ("a move to a class with the same templates", |s| s.other = Some(s.documents.clone()), [0, 0]),
    ("an edit of the class that it has left", |s| s.flavor("small", "1s"), [0, 0]),
    ("a move to a class with other templates", |s| s.other = None, [0, 2]),
];

fn compare(site: &Site, edits: &[Edit]) -> Setup {
    let totals = Regex::new(r"In all, (\d+) control plane and (\d+) worker").unwrap();
    let machines = || [site.control_planes(), site.workers()];
    let mut setup = Setup::new(site);
    setup.configure(site, "");
    site.apply();
    // Carried over, so that a machine which goes late counts against the next edit.
    let (mut before, mut wrong) = (machines(), Vec::new());
    for (name, edit, expected) in edits {
        let left = setup.other.clone();
        edit(&mut setup);
        setup.configure(site, "");
        if let Some(left) = left.filter(|_| setup.other.is_none()) {
            // A class cannot go in the same apply in which its tenant leaves it.
            site.file(
                "left.tf",
                site.resource("kaas_cluster_class.other", &manifests(&left)),
            );
        }
        let plan = site
            .run(&["plan", "-out=saved"])
            .assert_success()
            .to_string();
        let said = totals
            .captures(&plan)
            .map_or([0, 0], |found| [1, 2].map(|at| found[at].parse().unwrap()));
        site.run(&["apply", "saved"]).assert_success();
        let after = machines();
        let gone = [0, 1].map(|at| {
            before[at]
                .iter()
                .filter(|one| !after[at].contains(one))
                .count()
        });
        eprintln!("{name}: the plan said {said:?}, and {gone:?} went");
        if (said, gone) != (*expected, *expected) {
            wrong.push(format!("{name}: {gone:?} went, after {plan}"));
        }
        before = after;
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    setup
}

pub fn every_edit_takes_what_its_plan_said(site: &Site) {
    compare(site, EDITS);
    site.destroy();
}

#[test]
fn edits_take_what_their_plans_said_and_a_limit_stops_more() {
    let site = Site::new();
    let mut setup = compare(&site, &EDITS[..ON_THE_STAND_IN]);
    let limit = "max_replaced_machines = { control_plane = 0, workers = 2 }";
    *setup.argument("kubernetes_version") = "v1.34.0".into();
    setup.configure(&site, limit);
    site.plan_fails()
        .assert_says("`control_plane` allows 0, and the edit takes 1.")
        .assert_never_says("`workers` allows");

    setup.tenant.remove("kubernetes_version");
    setup.argument("variables")["site"] = "${timestamp()}".into();
    setup.configure(&site, limit);
    site.plan_fails().assert_says("the count cannot be known");

    setup.argument("variables")["site"] = "core".into();
    setup.configure(&site, limit);
    site.plan().assert_says(
        "pool a loses 1 machine (KubeadmConfigTemplate spec.template.spec.postKubeadmCommands)",
    );
}

#[test]
fn a_size_that_is_left_out_is_kept_and_then_left_to_others_where_the_pool_may_be_written() {
    let site = Site::new();
    let class = site.class(&Class::default(), "");
    let apply = |pool: &str| {
        let pools = format!("workers = {{ a = {{ class = \"small\", {pool} }} }}");
        site.configure(&[&class, &site.tenant(&pools)]);
        site.apply()
    };
    let asked = || {
        site.cluster()["spec"]["topology"]["workers"]["machineDeployments"][0]["replicas"].clone()
    };
    apply("replicas = 2");
    let workers = site.workers();
    let forbidden = site.proxy().inject(
        When::matching(|one| one.is_write() && one.path.contains("/machinedeployments/")),
        Fault::Status(403),
    );
    apply("").assert_says("keeps sizes in its topology");
    assert_eq!((asked(), site.workers()), (2.into(), workers.clone()));
    site.assert_empty_plan();
    forbidden.lift();
    apply("labels = { tier = \"prod\" }").assert_never_says("keeps sizes");
    assert_eq!((asked(), site.workers()), (Value::Null, workers));
}

#[test]
fn a_limit_counts_the_machines_of_manifests_too() {
    let site = Site::new();
    let limit = "max_replaced_machines = { workers = 0 }";
    site.configure(&[&site.plain_tenant(&Plain::default(), limit)]);
    site.apply();
    site.configure(&[&site.plain_tenant(&Plain::with_flavor(2), limit)]);
    site.plan_fails()
        .assert_says("pool one-a loses 1 machine (DevMachineTemplate spec.template.spec.backend");
    let plane = Plain {
        control_plane_flavor: 2,
        ..Plain::default()
    };
    site.configure(&[&site.plain_tenant(&plane, limit)]);
    site.plan()
        .assert_says("In all, 1 control plane and 0 worker machines go");
    site.run(&["plan", &format!("-replace={TENANT}")])
        .assert_failure()
        .assert_says("pool one-a loses 1 machine (a new cluster is to take");
    let renamed = format!("{limit}\nname = \"two\"");
    site.configure(&[&site.plain_tenant(&Plain::default(), &renamed)]);
    site.plan_fails()
        .assert_says("`workers` allows 0, and the edit takes 1.");
}
