//! What must be true after every case, judged from the cluster itself.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use lab::Cluster;
use serde_json::Value;

use crate::{
    bench::{Bench, NODES, tag},
    case::Operation,
};

/// Kinds and ids.
pub type Inventory = BTreeSet<(&'static str, String)>;

const KINDS: [&str; 12] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "DaemonSet",
    "Deployment",
    "Lease",
    "Namespace",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
];

/// Every object that anyone but Kubernetes itself has written to.
pub fn written(cluster: &Cluster) -> Inventory {
    let mut found = Inventory::new();
    for kind in KINDS {
        for object in cluster.list(kind, "", "") {
            let metadata = &object["metadata"];
            let mut writes = metadata["managedFields"].as_array().into_iter().flatten();
            if writes.any(|write| !text(&write["manager"]).starts_with("kube-")) {
                found.insert((
                    kind,
                    format!(
                        "{}/{}",
                        text(&metadata["namespace"]),
                        text(&metadata["name"])
                    ),
                ));
            }
        }
    }
    found
}

/// The same without Helm's records, whose number a retry may change.
pub fn objects(cluster: &Cluster) -> Inventory {
    let mut found = written(cluster);
    found.retain(|(_, id)| !id.contains("/sh.helm.release."));
    found
}

/// What a case must not disturb.
pub struct Before {
    agents_started: usize,
    ca: Option<Value>,
}

impl Before {
    pub fn take(cluster: &Cluster) -> Self {
        Self {
            agents_started: agents_started(cluster),
            ca: ca(cluster),
        }
    }

    /// A CA that an interrupted install has written must stay too.
    pub fn note_ca(&mut self, cluster: &Cluster) {
        self.ca = self.ca.take().or_else(|| ca(cluster));
    }
}

fn ca(cluster: &Cluster) -> Option<Value> {
    Some(cluster.get("Secret", "kube-system/cilium-ca")?["data"].take())
}

fn agents_started(cluster: &Cluster) -> usize {
    let is_agent = |id: &&String| {
        id.rsplit_once('-')
            .is_some_and(|(set, _)| set == "kube-system/cilium")
    };
    cluster.pod_history().iter().filter(is_agent).count()
}

/// `expected` is what an undisturbed run leaves.
pub fn all_is_well(
    bench: &Bench,
    operation: Operation,
    before: &Before,
    expected: &Inventory,
) -> Result<(), String> {
    let cluster = &bench.cluster;
    let is_gone = operation == Operation::Destroy;
    let statuses = record_statuses(cluster);
    let is_live = |status: &&String| !["superseded", "failed"].contains(&status.as_str());
    let is_deployed = statuses.last().is_some_and(|last| last == "deployed")
        && statuses.iter().filter(is_live).count() == 1;
    require(
        if is_gone {
            statuses.is_empty()
        } else {
            is_deployed
        },
        &format!("the records are {statuses:?}"),
    )?;
    require(
        bench.is_tracked() != is_gone,
        "the state disagrees with the cluster",
    )?;
    settles(|| same_objects(cluster, expected))?;
    settles(|| agents(cluster, operation))?;
    if is_gone {
        return Ok(());
    }
    let started = agents_started(cluster) - before.agents_started;
    require(
        started == NODES,
        &format!("{started} agents were started on {NODES} nodes"),
    )?;
    require(
        before.ca.is_none() || before.ca == ca(cluster),
        "the CA has changed",
    )?;
    let plan = bench.workspace.run(&["plan", "-detailed-exitcode"]);
    require(plan.succeeded(), "the next plan is not empty")
}

/// Oldest first.
fn record_statuses(cluster: &Cluster) -> Vec<String> {
    let mut records = cluster.list("Secret", "kube-system", "owner=helm");
    records.sort_by_key(|record| {
        text(&record["metadata"]["labels"]["version"])
            .parse::<u32>()
            .ok()
    });
    records
        .iter()
        .map(|record| text(&record["metadata"]["labels"]["status"]).to_owned())
        .collect()
}

/// Each node has a ready agent of the right version, or after a destroy there is no pod at all.
pub fn agents(cluster: &Cluster, operation: Operation) -> Result<(), String> {
    if operation == Operation::Destroy {
        return require(cluster.list("Pod", "", "").is_empty(), "pods are left");
    }
    let pods = cluster.list("Pod", "kube-system", "k8s-app=cilium");
    let is_right = |pod: &Value| {
        let agent = &pod["status"]["containerStatuses"][0];
        agent["ready"] == true && text(&agent["image"]).contains(tag(operation))
    };
    require(
        pods.len() == NODES && pods.iter().all(is_right),
        "the agents are not as configured",
    )
}

fn same_objects(cluster: &Cluster, expected: &Inventory) -> Result<(), String> {
    let found = objects(cluster);
    let (leaked, missing): (Vec<_>, Vec<_>) = (
        found.difference(expected).collect(),
        expected.difference(&found).collect(),
    );
    require(
        leaked.is_empty(),
        &format!(
            "{} leaked: {:?}",
            leaked.len(),
            &leaked[..leaked.len().min(2)]
        ),
    )?;
    require(
        missing.is_empty(),
        &format!(
            "{} missing: {:?}",
            missing.len(),
            &missing[..missing.len().min(2)]
        ),
    )
}

/// Allows for what Kubernetes finishes by itself, such as deleting pods and namespaces.
fn settles(check: impl Fn() -> Result<(), String>) -> Result<(), String> {
    let started = Instant::now();
    loop {
        let result = check();
        if result.is_ok() || started.elapsed() > Duration::from_secs(45) {
            return result;
        }
        std::thread::sleep(
            started
                .elapsed()
                .clamp(Duration::from_millis(250), Duration::from_secs(5)),
        );
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds {
        Ok(())
    } else {
        Err(otherwise.to_owned())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
