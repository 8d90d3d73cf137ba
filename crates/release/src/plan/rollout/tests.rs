//! Canary upgrades through random sequences of good versions, bad versions and kills.
//!
//! The planner and the trial are real. The DaemonSet controller, the kubelets and the running of steps are modelled.

use apiserver::Discovery;
use helm::record::{Record, Status};
use jiff::Timestamp;
use manifest::{Id, Json, Object, Ownership, Readiness, health::View};
use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::{
    gates::{
        Gate,
        canary::{Canary, Trial, is_held},
    },
    history::{Entry, History},
    objects,
    observe::Observed,
    plan::{Plan, Planner, Stamp, Step},
    revision::Revision,
    spec::Spec,
};

const NODES: usize = 5;
/// The nodes before this one are the canaries.
const CANARIES: usize = 3;
const PACE: usize = 2;

/// Odd versions crash.
fn is_good(version: u8) -> bool {
    version.is_multiple_of(2)
}

fn id() -> Id {
    "home/cni".parse().unwrap()
}

fn revision(version: u8) -> Revision {
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": PACE}});
    let set = json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent", "namespace": "home"},
        "spec": {"updateStrategy": strategy, "template": {"version": version}},
    });
    let mut record = Record {
        chart: json!({"metadata": {"name": "cni"}}).into(),
        manifest: yaml::write(&set),
        ..Record::default()
    };
    Spec::default().sign(&mut record, None);
    Revision {
        objects: objects::written(&record.manifest, &id(), None).unwrap(),
        record,
        ..Revision::default()
    }
}

#[derive(Debug, PartialEq)]
enum Stop {
    Killed,
    CanaryFailed,
}

struct World {
    spec: Spec,
    records: Vec<Record>,
    set: Object,
    /// The version and the serial number of each node's pod.
    pods: [(u8, usize); NODES],
    /// How many more moves are made before a kill.
    fuse: Option<u8>,
}

impl World {
    fn new() -> Self {
        let mut spec = Spec::default();
        spec.options.gates.canary = Some(Canary {
            node_selector: [("canary".into(), "true".into())].into(),
            ..Canary::default()
        });
        let Revision {
            mut record,
            mut objects,
            ..
        } = revision(0);
        (record.revision, record.info.status) = (1, Status::Deployed);
        Self {
            spec,
            records: vec![record],
            set: objects.remove(0),
            pods: [(0, 0); NODES],
            fuse: None,
        }
    }

    fn version(&self) -> u8 {
        self.set.count("/spec/template/version").try_into().unwrap()
    }

    fn burn(&mut self) -> Result<(), Stop> {
        if let Some(left) = &mut self.fuse {
            *left = left.checked_sub(1).ok_or(Stop::Killed)?;
        }
        Ok(())
    }

    fn replace(&mut self, node: usize) {
        self.pods[node] = (self.version(), self.pods[node].1 + 1);
    }

    fn plan(&self, decide: impl FnOnce(Planner) -> Plan) -> Plan {
        let mut history = History::default();
        for record in &self.records {
            let labels = json!({"version": record.revision.to_string(), "status": record.info.status.to_string()});
            let secret =
                json!({"metadata": {"name": format!("v{}", record.revision), "labels": labels}});
            history
                .entries
                .insert(record.revision, Entry::of(secret.into()).unwrap());
            history.records.insert(record.revision, record.clone());
        }
        let mut observed = Observed::new(&id(), history, &Discovery::default()).unwrap();
        observed.live.insert(self.set.clone());
        let stamp = Stamp {
            now: Timestamp::UNIX_EPOCH,
            random: 7,
        };
        decide(Planner {
            id: &id(),
            spec: &self.spec,
            observed: &observed,
            stamp,
        })
    }

    fn apply(&mut self, version: u8) -> Result<(), Stop> {
        let plan = self.plan(|planner| {
            planner
                .plan(&Ownership::Imported, revision(version), None)
                .unwrap()
        });
        let outcome = self.run(&plan);
        if outcome == Err(Stop::CanaryFailed) {
            self.records.last_mut().unwrap().info.status = Status::Failed;
            let record = self
                .records
                .iter()
                .rfind(|record| record.info.status == Status::Deployed)
                .unwrap()
                .clone();
            let objects = objects::written(&record.manifest, &id(), None).unwrap();
            let deployed = Revision {
                record,
                objects,
                ..Revision::default()
            };
            self.run(&self.plan(|planner| {
                planner.rollback(None, deployed, &std::collections::BTreeSet::new())
            }))?;
        }
        outcome
    }

    fn run(&mut self, plan: &Plan) -> Result<(), Stop> {
        for step in &plan.steps {
            self.burn()?;
            match step {
                Step::CreateRecord => self.records.push(plan.revision.record.clone()),
                Step::UpdateRecord => {
                    *self.records.last_mut().unwrap() = plan.revision.record.clone();
                }
                Step::MarkDeployed(_) => {
                    self.records.last_mut().unwrap().info.status = Status::Deployed;
                }
                Step::Apply(stages) => self.set = stages[0][0].object.clone(),
                Step::Gate(Gate::Canary(sets)) => self.try_canaries(sets)?,
                _ => {}
            }
            for node in 0..NODES {
                if self.set.text("/spec/updateStrategy/type") != "OnDelete"
                    && self.pods[node].0 != self.version()
                {
                    self.replace(node);
                }
            }
        }
        Ok(())
    }

    fn try_canaries(&mut self, sets: &[Object]) -> Result<(), Stop> {
        let canary = self.spec.options.gates.canary.clone().unwrap();
        let mut trial = Trial::new(sets, &canary, true);
        for second in 0..20 {
            let view = self.view();
            let (readiness, due) = trial.advance(&view, Timestamp::from_second(second).unwrap());
            assert!(due.iter().filter(|pod| pod.is_ready).count() <= PACE);
            match readiness {
                Readiness::Ready => return Ok(()),
                Readiness::Failed(_) => return Err(Stop::CanaryFailed),
                Readiness::Pending(_) => {}
            }
            for pod in due {
                self.burn()?;
                self.replace(pod.name.parse().unwrap());
            }
        }
        panic!("the trial never ends");
    }

    fn view(&self) -> View {
        let mut set = self.set.clone();
        set.set_annotation(
            "deprecated.daemonset.template.generation",
            &self.version().to_string(),
        );
        let both = |(node, (version, serial)): (usize, &(u8, usize))| -> [Value; 2] {
            let (name, ready) = (
                node.to_string(),
                if is_good(*version) { "True" } else { "False" },
            );
            let labels = json!({"pod-template-generation": version.to_string(), "controller-revision-hash": version.to_string()});
            let owner = json!({"kind": "DaemonSet", "name": "agent", "controller": true});
            [
                json!({
                    "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"canary": (node < CANARIES).to_string()}},
                    "status": {"conditions": [{"type": "Ready", "status": "True"}]},
                }),
                json!({
                    "apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": name},
                    "metadata": {"name": name, "namespace": "home", "uid": format!("{node}-{serial}"), "labels": labels, "ownerReferences": [owner]},
                    "status": {"conditions": [{"type": "Ready", "status": ready}], "containerStatuses": [{"restartCount": 3}]},
                }),
            ]
        };
        self.pods
            .iter()
            .enumerate()
            .flat_map(both)
            .map(Object::from)
            .chain([set])
            .collect()
    }
}

fn config() -> ProptestConfig {
    let mut config = ProptestConfig {
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        (config.cases, config.rng_seed) = (100, RngSeed::Fixed(1));
    }
    config
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_bad_version_never_leaves_the_canaries_and_no_kill_leaves_a_hold_behind(
        applies in vec((0..5_u8, option::of(0..12_u8)), 1..8),
    ) {
        let mut world = World::new();
        for (version, fuse) in applies.into_iter().chain([(2, None)]) {
            let (before, deployed) = (world.pods, world.records.iter().rfind(|record| record.info.status == Status::Deployed).cloned());
            let was_settled = deployed.is_some_and(|record| record.manifest == revision(before[CANARIES].0).record.manifest);
            world.fuse = fuse;
            let outcome = world.apply(version);
            prop_assert!(world.pods[CANARIES..].iter().all(|(version, _)| is_good(*version)));
            if !is_good(version) && was_settled {
                prop_assert_eq!(&world.pods[CANARIES..], &before[CANARIES..]);
            }
            if outcome != Err(Stop::Killed) {
                prop_assert_eq!(outcome.is_ok(), is_good(version));
                prop_assert!(!is_held(&world.set) && world.set.text("/spec/updateStrategy/type") == "RollingUpdate");
                prop_assert!(world.pods.iter().all(|pod| pod.0 == world.version() && is_good(pod.0)));
                prop_assert!(outcome.is_err() || world.version() == version);
            }
        }
    }
}
