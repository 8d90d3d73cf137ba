//! The predicates against recordings of real controllers.
//!
//! When a change really finished is read from the Machines alone, with hindsight. `TIMELINES` may name
//! a folder of untrimmed recordings, one watch event on each line, which are then all replayed too.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use capi::api::{
    Family,
    class::REVISION,
    readiness::{self, Goal},
    tree,
};
use manifest::{Json, Object, Readiness, Snapshot};
use serde_json::Value;

/// What the user did in a recording.
#[derive(Clone, Copy)]
enum Action {
    /// Wrote the Cluster, once or more.
    Cluster,
    /// Edited the class so that the groups of this kind roll.
    Class(&'static str),
}

const ROLLOUTS: [(&str, Action); 8] = [
    ("create", Action::Cluster),
    ("create-no-cni", Action::Cluster),
    ("scale", Action::Cluster),
    ("upgrade", Action::Cluster),
    ("variable", Action::Cluster),
    ("rotate", Action::Class("MachineDeployment")),
    ("rotate-control-plane", Action::Class("KubeadmControlPlane")),
    ("class-patch", Action::Class("MachineDeployment")),
];

/// All objects after each event, with its time.
struct Recording {
    path: PathBuf,
    moments: Vec<(i64, Snapshot)>,
}

fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        return patch.clone_into(target);
    };
    if !target.is_object() {
        *target = serde_json::json!({});
    }
    for (key, change) in changes {
        merge(&mut target[key], change);
    }
    target
        .as_object_mut()
        .unwrap()
        .retain(|_, value| !value.is_null());
}

impl Recording {
    fn load(path: PathBuf) -> Self {
        let (mut objects, mut moments) = (
            BTreeMap::<String, Value>::new(),
            Vec::<(i64, Snapshot)>::new(),
        );
        for line in std::fs::read_to_string(&path).unwrap().lines() {
            let event: Value = serde_json::from_str(line).unwrap();
            if event.is_array() {
                merge(
                    objects.entry(event.text("/1").to_owned()).or_default(),
                    &event[2],
                );
            } else {
                let object = if event["type"] == "DELETED" {
                    Value::Null
                } else {
                    event["object"].clone()
                };
                objects.insert(event.text("/object/metadata/uid").to_owned(), object);
            }
            objects.retain(|_, object| {
                !object.is_null() && !object.text("/kind").ends_with("Template")
            });
            let time = event.integer("/t_ms").unwrap_or(event.count("/0"));
            if time == 0 {
                moments.clear();
            }
            moments.push((time, objects.values().cloned().map(Object::from).collect()));
        }
        // Only what the server converts was recorded in v1beta1, so there the kubeconfig is taken to exist.
        if !moments
            .iter()
            .any(|(_, seen)| seen.all("", "Secret").next().is_some())
        {
            for (_, seen) in &mut moments {
                let Some(cluster) = family(seen).map(|family| family.cluster) else {
                    continue;
                };
                let name = format!("{}-kubeconfig", cluster.name());
                let metadata = serde_json::json!({"name": name, "namespace": cluster.namespace()});
                seen.insert(
                    serde_json::json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})
                        .into(),
                );
            }
        }
        Self { path, moments }
    }

    /// Every recording of this name: trimmed and untrimmed, in both API versions.
    fn all(name: &str) -> Vec<Self> {
        let versions = |folder: &Path| {
            ["", "v1beta1"].map(|version| folder.join(version).join(format!("{name}.jsonl")))
        };
        let trimmed = versions(&lab::tools::checkout("tests/fixtures/timelines"))
            .into_iter()
            .filter(|path| path.exists());
        let whole = std::env::var("TIMELINES")
            .ok()
            .filter(|folder| !folder.is_empty());
        trimmed
            .chain(
                whole
                    .iter()
                    .flat_map(|folder| versions(&lab::tools::checkout(folder))),
            )
            .map(Self::load)
            .collect()
    }

    /// Gives the groups our revision annotation. Cluster API copies it in the same write as the edit,
    /// as `class-patch` shows with an annotation of its own; the other recordings were made without one.
    fn add_revisions(&mut self, rolled: &str) {
        let is_group =
            |object: &Object| ["MachineDeployment", "KubeadmControlPlane"].contains(&object.kind());
        let before = self.moments[0]
            .1
            .objects()
            .find(|object| object.kind() == rolled)
            .unwrap()
            .generation();
        for (_, seen) in &mut self.moments {
            for mut group in seen
                .objects()
                .filter(|object| is_group(object))
                .cloned()
                .collect::<Vec<_>>()
            {
                let inferred = if group.kind() != rolled || group.generation() > before {
                    "2"
                } else {
                    "1"
                };
                let revision = group
                    .annotation("example.com/class-revision")
                    .unwrap_or(inferred)
                    .to_owned();
                group.set_annotation(REVISION, &revision);
                seen.insert(group);
            }
        }
    }

    /// The stretches from each of the user's writes to the next.
    fn changes(&self, action: Action) -> Vec<&[(i64, Snapshot)]> {
        let asked = |seen: &Snapshot| match action {
            Action::Cluster => {
                family(seen).map(|family| family.cluster.at("/spec/topology").clone())
            }
            Action::Class(_) => seen
                .all("cluster.x-k8s.io", "ClusterClass")
                .next()
                .map(|class| class.generation().into()),
        };
        let stretches = self
            .moments
            .chunk_by(|one, next| asked(&one.1) == asked(&next.1));
        stretches
            .filter(|stretch| stretch[0].0 > 0 && asked(&stretch[0].1).is_some())
            .collect()
    }
}

fn family(seen: &Snapshot) -> Option<Family<'_>> {
    let cluster = seen.all("cluster.x-k8s.io", "Cluster").next()?;
    Family::of(seen, cluster.namespace(), cluster.name())
}

fn verdict(seen: &Snapshot, goal: Goal, revision: Option<&str>) -> Readiness {
    readiness::check(&family(seen).unwrap(), goal, revision)
}

/// The Machines that `goal` is about, each with how far it has come.
fn machines(seen: &Snapshot, goal: Goal) -> Vec<(&str, bool, bool)> {
    let counts = |machine: &&Object| {
        goal > Goal::ControlPlane || machine.label("cluster.x-k8s.io/control-plane").is_some()
    };
    let machines = seen.all("cluster.x-k8s.io", "Machine").filter(counts);
    machines
        .map(|m| {
            (
                m.name(),
                !m.at("/status/nodeRef").is_null(),
                goal == Goal::RolledOut && m.holds("NodeHealthy"),
            )
        })
        .collect()
}

#[test]
fn no_predicate_says_done_before_the_machines_are_and_each_says_it_in_the_end() {
    let mut replayed = 0;
    for (name, action) in ROLLOUTS {
        for mut recording in Recording::all(name) {
            let revision = match action {
                Action::Cluster => None,
                Action::Class(rolled) => {
                    recording.add_revisions(rolled);
                    Some("2")
                }
            };
            let changes = recording.changes(action);
            assert_eq!(
                changes.len(),
                if name == "scale" { 2 } else { 1 },
                "{}",
                recording.path.display()
            );
            for change in changes {
                let (_, end) = change.last().unwrap();
                for goal in [Goal::ControlPlane, Goal::Joined, Goal::RolledOut] {
                    let place = format!("{goal:?} in {}", recording.path.display());
                    assert_eq!(verdict(end, goal, revision), Readiness::Ready, "{place}");
                    for (time, seen) in change
                        .iter()
                        .filter(|(_, seen)| verdict(seen, goal, revision).is_ready())
                    {
                        assert_eq!(
                            machines(seen, goal),
                            machines(end, goal),
                            "{place} is early at {time} ms"
                        );
                    }
                }
                replayed += 1;
            }
        }
    }
    assert!(replayed >= 10, "{replayed}");
}

#[test]
fn a_class_edit_would_look_done_at_once_without_its_revision() {
    for mut recording in Recording::all("class-patch") {
        recording.add_revisions("MachineDeployment");
        let (_, edited) = &recording.changes(Action::Class(""))[0][0];
        assert!(
            verdict(edited, Goal::RolledOut, None).is_ready()
                && !verdict(edited, Goal::RolledOut, Some("2")).is_ready()
        );
    }
}

#[test]
fn only_the_last_goal_needs_a_cni() {
    const CNI_INSTALLED: i64 = 96_419;
    for recording in Recording::all("create-no-cni") {
        let change = recording.changes(Action::Cluster)[0];
        let first = |goal| {
            change
                .iter()
                .find(|(_, seen)| verdict(seen, goal, None).is_ready())
                .unwrap()
        };
        let (answering, joined) = (first(Goal::Answering), first(Goal::Joined));
        assert!(!machines(&answering.1, Goal::ControlPlane).is_empty());
        assert!(
            answering.0 < joined.0
                && joined.0 < CNI_INSTALLED
                && CNI_INSTALLED < first(Goal::RolledOut).0
        );
        assert_eq!(
            readiness::attainable(&family(&joined.1).unwrap(), false),
            Goal::ControlPlane
        );
        assert_eq!(family(&answering.1).unwrap().expected_nodes(), 5);
    }
}

#[test]
fn the_control_plane_answers_only_once_a_machine_runs_it() {
    // The endpoint is set at 7.9 s and the kubeconfig written at 10.8 s.
    for recording in Recording::all("create")
        .into_iter()
        .chain(Recording::all("create-no-cni"))
    {
        let change = recording.changes(Action::Cluster)[0];
        let (_, seen) = change
            .iter()
            .find(|(_, seen)| verdict(seen, Goal::Answering, None).is_ready())
            .unwrap();
        assert!(
            family(seen)
                .unwrap()
                .cluster
                .holds("ControlPlaneInitialized"),
            "{}",
            recording.path.display()
        );
        assert!(!machines(seen, Goal::ControlPlane).is_empty());
    }
}

#[test]
fn a_refused_change_is_never_done_and_gives_its_cause() {
    for recording in Recording::all("reconcile-failed") {
        let [refused, undone] = recording.changes(Action::Cluster)[..] else {
            panic!("expected two changes")
        };
        assert!(
            !refused
                .iter()
                .any(|(_, seen)| verdict(seen, Goal::ControlPlane, None).is_ready())
        );
        let stuck = family(&refused.last().unwrap().1).unwrap();
        assert!(
            readiness::topology_failure(stuck.cluster)
                .unwrap()
                .contains("cannot be an even number")
        );
        assert!(tree::unhealthy(&stuck).starts_with(
            "Cluster demo\n   TopologyReconciled=False ReconcileFailed: error reconciling"
        ));
        assert!(
            readiness::topology_failure(family(&undone[0].1).unwrap().cluster).is_none(),
            "a stale failure is not this change's"
        );
        assert!(verdict(&undone.last().unwrap().1, Goal::RolledOut, None).is_ready());
    }
}

#[test]
fn a_cluster_that_is_being_deleted_is_never_done() {
    for recording in Recording::all("delete")
        .into_iter()
        .chain(Recording::all("delete-stuck"))
    {
        let leaving: Vec<_> = recording
            .moments
            .iter()
            .filter_map(|(_, seen)| family(seen))
            .filter(|f| f.cluster.is_terminating())
            .collect();
        assert!(!leaving.is_empty());
        assert!(leaving.iter().all(|family| matches!(
            readiness::check(family, Goal::Answering, None),
            Readiness::Failed(_)
        )));
    }
}

#[test]
fn a_stuck_deletion_shows_its_blockers_and_not_the_healthy_control_plane() {
    let expected = "\
Cluster demo
│  finalizers: cluster.cluster.x-k8s.io
│  WaitingForWorkersDeletion: MachineDeployments: demo-md-0-dj87p MachineSets: demo-md-0-dj87p-zqnbp Worker Machines: demo-md-0-dj87p-zqnbp-qtshb
└─ MachineDeployment demo-md-0-dj87p
   │  finalizers: cluster.x-k8s.io/machinedeployment
   │  Deleting: Deleting 1 Machine
   └─ Machine demo-md-0-dj87p-zqnbp-qtshb
         finalizers: machine.cluster.x-k8s.io
         WaitingForInfrastructureDeletion: Waiting for DevMachine to be deleted";
    for recording in Recording::all("delete-stuck") {
        assert_eq!(
            tree::blockers(&family(&recording.moments.last().unwrap().1).unwrap()),
            expected
        );
    }
}
