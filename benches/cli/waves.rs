//! An edit of a class that rolls through its tenants in waves.
//!
//! The lab's stand-in controllers are too slow for a thousand tenants. So they run only the canary.
//! The rest are copies of its objects, and a copy has rolled as soon as the provider releases it.

use std::{thread, time::Duration};

use lab::{Management, Proxy, Run, Version, eventually};
use serde_json::{Value, json};

use crate::{
    Options,
    meter::{APPLY, Meter, Network, Sample, Subject},
    table::Table,
    tenants::class_documents,
};

const CANARY: &str = "canary";
const REVISION: &str = "terraform-provider-kaas/class-revision";
const GROUPS: [&str; 2] = ["KubeadmControlPlane", "MachineDeployment"];
/// The lab's API server has no watch cache, so it reads a whole namespace for each list.
const PER_NAMESPACE: usize = 10;

/// Memory and requests hardly differ between runs, so there is one.
pub fn growth(options: &Options) {
    let mut table = Table::default();
    for count in [options.tenants, options.tenants * 10] {
        let work = format!("Edit a class of {count} tenants");
        table.add(
            &work,
            Network::default(),
            Subject::Kaas,
            edit(options, count),
        );
    }
    table.print();
}

fn edit(options: &Options, count: usize) -> Sample {
    let management = Management::objects_only(Version::V1beta2);
    let meter = Meter::new(options, Subject::Kaas, &management);
    meter.configure(&class("1s"));
    meter.measure(APPLY, "1 added");
    let family = canary(&management);
    for start in (0..count).step_by(PER_NAMESPACE) {
        let namespace = format!("tenants-{start}");
        management.abandon(&namespace);
        management.namespace(&namespace);
        thread::scope(|scope| {
            for index in start.max(1)..count.min(start + PER_NAMESPACE) {
                let (management, family, namespace) = (&management, &family, &namespace);
                scope
                    .spawn(move || copy(management, family, namespace, &format!("tenant-{index}")));
            }
        });
    }
    meter.configure(&class("2s"));
    let (sample, rolled) = meter.measure_while(APPLY, "1 changed", |run| {
        roll_copies(&management, &family, &meter.proxy, run)
    });
    assert_eq!(rolled, count - 1, "each copy is released once");
    sample
}

/// The quickstart's class. Another `startup` replaces every worker.
fn class(startup: &str) -> String {
    let manifests = json!(class_documents()).to_string();
    let manifests = manifests.replace(r#""1s""#, &json!(startup).to_string());
    format!(
        r#"resource "kaas_cluster_class" "it" {{
          name             = "kubeadm"
          namespace        = "kaas"
          create_namespace = true
          manifests        = {manifests}
          timeouts         = {{ update = "3h" }}
          rollout          = {{ waves = [{{ selector = {{ ring = "first" }} }}, {{ max_concurrent = 20 }}] }}
        }}"#
    )
}

/// Makes a tenant with five machines, and returns the objects that a rollout reads of it.
fn canary(management: &Management) -> Vec<Value> {
    let id = format!("kaas/{CANARY}");
    management.pretend_cni(&id);
    management.create(&json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster",
        "metadata": {"namespace": "kaas", "name": CANARY, "labels": {"ring": "first"}},
        "spec": {"topology": {
            "classRef": {"namespace": "kaas", "name": "kubeadm"},
            "version": "v1.33.1",
            "controlPlane": {"replicas": 3},
            "workers": {"machineDeployments": [{"name": "cpu-node", "class": "default-worker", "replicas": 2}]},
            "variables": [
                {"name": "controlPlaneHost", "value": "192.0.2.10"},
                {"name": "ipV4Addresses", "value": ["192.0.2.11-192.0.2.19"]},
            ],
        }},
    }));
    management.wait_for_condition("Cluster", &id, "Available");
    let mut family = eventually("the canary has settled", || {
        let read = || {
            let kinds = ["Cluster", "MachineSet", "Machine"]
                .into_iter()
                .chain(GROUPS);
            let lists = kinds.map(|kind| management.list(kind, "kaas", ""));
            lists.flatten().collect::<Vec<_>>()
        };
        let before = read();
        thread::sleep(Duration::from_secs(1));
        (read() == before).then_some(before)
    });
    family.push(management.object("Secret", &format!("{id}-kubeconfig")));
    family
}

fn copy(management: &Management, family: &[Value], namespace: &str, name: &str) {
    for original in family {
        let mut object: Value =
            serde_json::from_str(&original.to_string().replace(CANARY, name)).expect("JSON");
        let (old, mut status) = (object["metadata"].take(), object["status"].clone());
        object["metadata"] = json!({
            "namespace": namespace, "name": old["name"], "labels": old["labels"], "annotations": old["annotations"],
        });
        if let Some(labels) = object["metadata"]["labels"].as_object_mut() {
            labels.remove("ring");
        }
        management.create(&object);
        // No controller will report on a pause.
        if let Some(conditions) = status.get_mut("conditions").and_then(Value::as_array_mut) {
            conditions.retain(|condition| condition["type"] != "Paused");
        }
        if !status.is_null() {
            let id = format!("{namespace}/{}", text(&old["name"]));
            management.patch_status(text(&object["kind"]), &id, &status);
        }
    }
}

/// Gives each copy the class's revision when its hold is lifted, until the command ends. Returns how often.
fn roll_copies(management: &Management, family: &[Value], proxy: &Proxy, run: &Run) -> usize {
    let (mut seen, mut rolled) = (0, 0);
    while run.is_running() {
        for request in proxy.requests_after(seen) {
            seen += 1;
            let path: Vec<&str> = request.path.split('/').collect();
            let is_release = String::from_utf8_lossy(&request.body).contains(r#"/paused":null"#);
            let ([.., namespace, "clusters", name], true) = (&path[..], is_release) else {
                continue;
            };
            if *name == CANARY {
                continue;
            }
            let class = management.object("ClusterClass", "kaas/kubeadm");
            let revision = &class["spec"]["controlPlane"]["metadata"]["annotations"][REVISION];
            let stamp = json!({"metadata": {"annotations": {REVISION: revision}}});
            for group in family
                .iter()
                .filter(|one| GROUPS.contains(&text(&one["kind"])))
            {
                let own = text(&group["metadata"]["name"]).replace(CANARY, name);
                management.patch(text(&group["kind"]), &format!("{namespace}/{own}"), &stamp);
            }
            rolled += 1;
        }
        thread::sleep(Duration::from_millis(10));
    }
    rolled
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
