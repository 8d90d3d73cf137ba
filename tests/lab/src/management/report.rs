//! The status of each object. It is worked out in v1beta2's terms, and moved where v1beta1 has it.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    machines::{Group, has_node, is_ready},
    shape::{self, Version, merged},
    tenant::Family,
    world::World,
};
use crate::api::{self, text, truth};

/// What the stand-in knows of a tenant beyond its objects.
#[derive(Default)]
pub struct Progress {
    pub paused: bool,
    pub infrastructure_problem: Option<String>,
    pub provisioned: bool,
    pub initialized: bool,
    pub hosted_version: Value,
    /// Whether an upgrade is under way, or why the topology failed.
    pub topology: Option<Result<bool, String>>,
}

pub struct Condition {
    name: &'static str,
    holds: bool,
    reason: &'static str,
    message: String,
}

impl Condition {
    /// `reasons` are for true and for false.
    pub fn new(name: &'static str, holds: bool, reasons: [&'static str; 2]) -> Self {
        Self {
            name,
            holds,
            reason: reasons[usize::from(!holds)],
            message: String::new(),
        }
    }

    fn unless(mut self, message: impl Into<String>) -> Self {
        if !self.holds {
            self.message = message.into();
        }
        self
    }

    fn json(&self, object: &Value) -> Value {
        json!({
            "type": self.name, "status": truth(self.holds), "reason": self.reason,
            "message": self.message, "observedGeneration": object["metadata"]["generation"],
        })
    }
}

const AVAILABLE: [&str; 2] = ["Available", "NotAvailable"];
const READY: [&str; 2] = ["Ready", "NotReady"];
const UP_TO_DATE: [&str; 2] = ["UpToDate", "NotUpToDate"];
const INITIALIZED: [&str; 2] = ["Initialized", "NotInitialized"];
const ROLLING_OUT: [&str; 2] = ["RollingOut", "NotRollingOut"];

/// `legacy` are v1beta1's own conditions. Each takes the words of its namesake, if it has one.
pub fn status(
    version: Version,
    object: &Value,
    conditions: &[Condition],
    legacy: &[(&str, bool)],
) -> Value {
    let generation = &object["metadata"]["generation"];
    let modern: Vec<_> = conditions
        .iter()
        .map(|condition| condition.json(object))
        .collect();
    if version == Version::V1beta2 {
        return json!({"observedGeneration": generation, "conditions": modern});
    }
    let describe = |&(name, holds): &(&str, bool)| {
        let mut condition = json!({"type": name, "status": truth(holds)});
        if let Some(namesake) = conditions.iter().find(|other| !holds && other.name == name) {
            condition["reason"] = namesake.reason.into();
            condition["message"] =
                json!((!namesake.message.is_empty()).then_some(&namesake.message));
        }
        condition
    };
    let legacy: Vec<_> = legacy.iter().map(describe).collect();
    json!({"observedGeneration": generation, "conditions": legacy, "v1beta2": {"conditions": modern}})
}

/// For an infrastructure cluster or machine, under either contract.
pub fn infrastructure(ready: bool, problem: Option<&str>) -> Value {
    let condition = json!({
        "type": "Ready", "status": truth(ready), "reason": READY[usize::from(!ready)],
        "message": problem.unwrap_or(if ready { "Provisioned" } else { "Provisioning" }),
    });
    json!({"ready": ready, "initialization": {"provisioned": ready}, "conditions": [condition]})
}

pub fn machine(
    version: Version,
    group: &Group,
    machine: &Value,
    phase: &str,
    node: Option<&Value>,
) -> Value {
    let provisioned = !matches!(phase, "Pending" | "Provisioning");
    let healthy = node.is_some_and(|node| api::condition(node, "Ready") == "True");
    let why = node.map_or_else(
        || "Waiting for a Node to exist".to_owned(),
        |node| {
            format!(
                "* Node.Ready: {}",
                text(&node["status"]["conditions"][0]["message"])
            )
        },
    );
    let unhealthy = if node.is_some() {
        "NodeNotHealthy"
    } else {
        "NodeDoesNotExist"
    };
    let mut deleting = Condition::new(
        "Deleting",
        phase == "Deleting",
        ["WaitingForInfrastructureDeletion", "NotDeleting"],
    );
    if deleting.holds {
        deleting.message = format!(
            "Waiting for {} to be deleted",
            text(&machine["spec"]["infrastructureRef"]["kind"])
        );
    }
    let conditions = [
        Condition::new("Available", healthy, ["Available", "NotReady"]),
        Condition::new("Ready", healthy, READY).unless(format!("* NodeHealthy:\n  {why}")),
        Condition::new("UpToDate", group.seems_current(machine), UP_TO_DATE),
        Condition::new("InfrastructureReady", provisioned, READY),
        Condition::new("NodeHealthy", healthy, ["NodeHealthy", unhealthy]).unless(&why),
        Condition::new("NodeReady", healthy, ["NodeReady", "NodeNotReady"]).unless(&why),
        deleting,
    ];
    let legacy = [
        ("Ready", provisioned),
        ("InfrastructureReady", provisioned),
        ("NodeHealthy", healthy),
    ];
    let mut status = status(version, machine, &conditions, &legacy);
    status["phase"] = phase.into();
    match version {
        Version::V1beta1 => status["infrastructureReady"] = provisioned.into(),
        Version::V1beta2 => {
            status["initialization"] = json!({"infrastructureProvisioned": provisioned});
        }
    }
    if let Some(node) = node {
        status["nodeRef"] = json!({"name": api::name(node)});
    }
    status
}

#[derive(Clone, Copy, Default)]
struct Counts {
    wanted: usize,
    present: usize,
    current: usize,
    ready: usize,
}

impl Counts {
    fn of<'a>(groups: impl IntoIterator<Item = &'a Group>, progress: &Progress) -> Self {
        let mut counts = Self::default();
        for group in groups {
            let pods = if group.is_hosted() && progress.initialized {
                group.wanted()
            } else {
                0
            };
            let machines = || group.machines.iter();
            counts.wanted += group.wanted();
            counts.present += pods + machines().count();
            counts.current += pods
                + machines()
                    .filter(|machine| group.seems_current(machine))
                    .count();
            counts.ready += pods + machines().filter(|machine| is_ready(machine)).count();
        }
        counts
    }

    fn json(self) -> Value {
        json!({
            "replicas": self.present, "upToDateReplicas": self.current,
            "readyReplicas": self.ready, "availableReplicas": self.ready,
        })
    }

    fn shortfall(self) -> String {
        format!(
            "{} available replicas, at least {} required",
            self.ready, self.wanted
        )
    }
}

pub fn publish(world: &World, family: &Family, progress: &Progress) -> Result<()> {
    world.report(&family.cluster, cluster(world.version, family, progress))?;
    if progress.paused {
        return Ok(());
    }
    family
        .groups()
        .try_for_each(|each| world.report(&each.object, group(world.version, each, progress)))
}

fn group(core: Version, group: &Group, progress: &Progress) -> Value {
    let (object, counts) = (&*group.object, Counts::of([group], progress));
    let version = if group.is_control_plane() {
        Version::of(object)
    } else {
        core
    };
    let (all_ready, all_current) = (
        counts.ready == counts.present,
        counts.current == counts.present,
    );
    let enough = counts.ready >= counts.wanted;
    let available = if group.is_control_plane() {
        progress.initialized
    } else {
        enough
    };
    let conditions = [
        Condition::new("Available", available, AVAILABLE).unless(counts.shortfall()),
        Condition::new("RollingOut", !all_current, ROLLING_OUT),
        Condition::new("MachinesReady", all_ready, READY),
        Condition::new("MachinesUpToDate", all_current, UP_TO_DATE),
    ];
    let status = status(
        version,
        object,
        &conditions,
        &[("Ready", enough), ("Available", available)],
    );
    let mut status = merged(&[
        &status,
        &match version {
            Version::V1beta2 => counts.json(),
            Version::V1beta1 => json!({
                "replicas": counts.present, "updatedReplicas": counts.current,
                "readyReplicas": counts.ready, "unavailableReplicas": counts.present - counts.ready,
            }),
        },
    ]);
    status["selector"] = format!(
        "{}={}",
        shape::CLUSTER_NAME,
        shape::label(object, shape::CLUSTER_NAME)
    )
    .into();
    if !group.is_control_plane() {
        status["phase"] = if counts.present < counts.wanted {
            "ScalingUp"
        } else {
            "Running"
        }
        .into();
        return status;
    }
    let versions = group
        .machines
        .iter()
        .map(|machine| &machine["spec"]["version"]);
    status["version"] = json!(versions.min_by_key(|version| shape::version_numbers(version)));
    match version {
        Version::V1beta2 => {
            status["initialization"] = json!({"controlPlaneInitialized": progress.initialized});
        }
        Version::V1beta1 => {
            status = merged(&[
                &status,
                &json!({"initialized": progress.initialized, "ready": counts.ready > 0}),
            ]);
        }
    }
    if group.is_hosted() {
        let running = progress
            .hosted_version
            .as_str()
            .unwrap_or(text(&object["spec"]["version"]));
        status = merged(&[
            &status,
            &json!({
                "externalManagedControlPlane": true, "ready": progress.initialized, "version": running,
                "observedGeneration": null, "v1beta2": null,
                "conditions": [Condition::new(
                    if version == Version::V1beta2 { "Available" } else { "KamajiControlPlaneIsReady" },
                    progress.initialized, AVAILABLE,
                ).json(object)],
            }),
        ]);
    } else if object["kind"] == "TalosControlPlane" {
        status = merged(&[&status, &json!({"updatedReplicas": null, "v1beta2": null})]);
    }
    status
}

fn cluster(version: Version, family: &Family, progress: &Progress) -> Value {
    let cluster = &*family.cluster;
    let (masters, workers) = (
        Counts::of(&family.control_plane, progress),
        Counts::of(&family.workers, progress),
    );
    let &Progress {
        provisioned,
        initialized,
        paused,
        ..
    } = progress;
    let short = |group: &&Group| Counts::of([*group], progress).ready < group.wanted();
    let short_pool = family.workers.iter().find(short);
    let shortfall = short_pool.map_or_else(String::new, |pool| {
        format!(
            "* MachineDeployment {}: {}",
            api::name(&pool.object),
            Counts::of([pool], progress).shortfall()
        )
    });
    let deleting = deleting(family, progress);
    let phase = if deleting.holds {
        "Deleting"
    } else if provisioned {
        "Provisioned"
    } else {
        "Provisioning"
    };
    let failed = matches!(progress.topology, Some(Err(_)));
    let available =
        initialized && masters.ready > 0 && short_pool.is_none() && !failed && !deleting.holds;
    let answers = initialized
        || family
            .control_plane
            .iter()
            .any(|group| group.machines.iter().any(|machine| has_node(machine)));
    let mut conditions = vec![
        Condition::new("Available", available, AVAILABLE).unless(&shortfall),
        Condition::new(
            "RemoteConnectionProbe",
            answers,
            ["ProbeSucceeded", "ProbeFailed"],
        ),
        Condition::new("InfrastructureReady", provisioned, READY)
            .unless(progress.infrastructure_problem.clone().unwrap_or_default()),
        Condition::new("ControlPlaneInitialized", initialized, INITIALIZED),
        Condition::new("ControlPlaneAvailable", initialized, AVAILABLE),
        Condition::new("WorkersAvailable", short_pool.is_none(), AVAILABLE).unless(&shortfall),
        Condition::new(
            "RollingOut",
            masters.current + workers.current < masters.present + workers.present,
            ROLLING_OUT,
        ),
        Condition::new(
            "ControlPlaneMachinesReady",
            masters.ready == masters.present,
            READY,
        ),
        Condition::new(
            "WorkerMachinesReady",
            workers.ready == workers.present,
            READY,
        ),
        Condition::new("Paused", paused, ["Paused", "NotPaused"]),
        deleting,
    ];
    let mut legacy = vec![
        ("Ready", initialized),
        ("ControlPlaneInitialized", initialized),
        ("ControlPlaneReady", initialized),
        ("InfrastructureReady", provisioned),
    ];
    if let Some(topology) = topology(cluster, progress) {
        legacy.push((topology.name, topology.holds));
        conditions.push(topology);
    }
    let mut status = status(version, cluster, &conditions, &legacy);
    status["phase"] = phase.into();
    let counts =
        |counts: Counts| merged(&[&counts.json(), &json!({"desiredReplicas": counts.wanted})]);
    let counts = json!({"controlPlane": counts(masters), "workers": counts(workers)});
    match version {
        Version::V1beta1 => merged(&[
            &status,
            &json!({
                "infrastructureReady": provisioned, "controlPlaneReady": masters.ready > 0,
                "v1beta2": merged(&[&status["v1beta2"], &counts]),
            }),
        ]),
        Version::V1beta2 => merged(&[
            &status,
            &counts,
            &json!({
                "initialization": {"infrastructureProvisioned": provisioned, "controlPlaneInitialized": initialized},
            }),
        ]),
    }
}

fn topology(cluster: &Value, progress: &Progress) -> Option<Condition> {
    let (reason, message) = match progress.topology.as_ref()? {
        _ if progress.paused => (
            "ReconcilePaused",
            "Cluster spec.paused is set to true".to_owned(),
        ),
        _ if api::is_deleting(cluster) => ("Deleting", "Cluster is deleting".to_owned()),
        Err(message) => ("ReconcileFailed", message.clone()),
        Ok(true) => (
            "ClusterUpgrading",
            format!(
                "Cluster is upgrading to {}",
                text(&cluster["spec"]["topology"]["version"])
            ),
        ),
        Ok(false) => ("ReconcileSucceeded", String::new()),
    };
    Some(Condition {
        name: "TopologyReconciled",
        holds: message.is_empty(),
        reason,
        message,
    })
}

fn deleting(family: &Family, progress: &Progress) -> Condition {
    let holds = api::is_deleting(&family.cluster) && !progress.paused;
    let awaited = |object: &Value| format!("Waiting for {} to be deleted", text(&object["kind"]));
    let (reason, message) = if !holds {
        ("NotDeleting", String::new())
    } else if !family.workers.is_empty() {
        let pools: Vec<_> = family
            .workers
            .iter()
            .map(|group| api::name(&group.object))
            .collect();
        (
            "WaitingForWorkersDeletion",
            format!("* MachineDeployments: {}", pools.join(", ")),
        )
    } else if let Some(control_plane) = &family.control_plane {
        (
            "WaitingForControlPlaneDeletion",
            awaited(&control_plane.object),
        )
    } else if let Some(infrastructure) = &family.infrastructure {
        ("WaitingForInfrastructureDeletion", awaited(infrastructure))
    } else {
        ("DeletionCompleted", "Deletion completed".to_owned())
    };
    Condition {
        name: "Deleting",
        holds,
        reason,
        message,
    }
}
