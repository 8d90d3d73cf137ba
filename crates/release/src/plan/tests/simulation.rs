//! The planner through random sequences of applies, destroys and faults, beside Helm and a person with kubectl.
//!
//! The cluster, the running of steps and what a state saves are modelled here. Only the planner is real.
//! `PROPTEST_CASES` sets the number of sequences and `PROPTEST_RNG_SEED` their seed. A failure shrinks.

use std::collections::{BTreeMap, BTreeSet};

use helm::record::{Record, Status};
use manifest::{Json, OWNER_LABEL, Object, ObjectKey, Ownership, Snapshot, Token};
use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::{discovery, id, revision};
use crate::{
    history::{Entry, History, Trim},
    objects::{belongs, release_of},
    observe::Observed,
    plan::{Action, Change, Plan, Planner, Stamp, Step, uninstall},
    spec::{Options, Spec},
};

#[derive(Clone, Debug)]
enum Event {
    Apply {
        state: usize,
        wanted: String,
        take_ownership: bool,
        atomic: bool,
        fault: Option<Fault>,
    },
    Destroy {
        state: usize,
        fault: Option<Fault>,
    },
    HelmUpgrade(String),
    Delete(String),
    Edit(String),
    /// Another release makes or takes the object.
    Take(String),
}

/// It strikes when this many writes and waits have gone well.
#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill(usize),
    Fail(usize),
}

fn event() -> impl Strategy<Value = Event> {
    let fault = || {
        option::weighted(
            0.6,
            prop_oneof![
                (0..7_usize).prop_map(Fault::Kill),
                (0..7_usize).prop_map(Fault::Fail)
            ],
        )
    };
    let (content, name) = ("a=[12]( b=[12])?( c=[12])?", "[abc]");
    let state = || prop_oneof![4 => Just(0_usize), 1 => Just(1_usize)];
    prop_oneof![
        10 => (state(), content, prop::bool::weighted(0.3), prop::bool::weighted(0.3), fault())
            .prop_map(|(state, wanted, take_ownership, atomic, fault)| Event::Apply { state, wanted, take_ownership, atomic, fault }),
        2 => (state(), fault()).prop_map(|(state, fault)| Event::Destroy { state, fault }),
        1 => content.prop_map(Event::HelmUpgrade),
        1 => name.prop_map(Event::Delete),
        1 => name.prop_map(Event::Edit),
        1 => name.prop_map(Event::Take),
    ]
}

#[derive(Default)]
struct World {
    objects: Snapshot,
    records: BTreeMap<u32, (Record, Option<Token>)>,
    states: [Option<Token>; 2],
    /// What a rollback has left on purpose.
    spared: BTreeSet<ObjectKey>,
    random: u64,
}

fn map(name: &str) -> Object {
    revision(&format!("{name}=0")).objects.remove(0)
}

impl World {
    fn observe(&self) -> Observed {
        let mut history = History::default();
        for (&number, (record, token)) in &self.records {
            let owner = token.as_ref().map(Token::to_string);
            let labels = json!({"version": number.to_string(), "status": record.info.status, OWNER_LABEL: owner});
            history.entries.insert(
                number,
                Entry::of(json!({"metadata": {"labels": labels}}).into()).unwrap(),
            );
            history.records.insert(number, record.clone());
        }
        Observed {
            live: self.objects.clone(),
            ..Observed::new(&id(), history, &discovery()).unwrap()
        }
    }

    /// As on a real server, what Helm's manager wrote stays its own until someone edits it.
    fn write(&mut self, object: &Object) {
        let mut live = object.clone();
        let fields = json!([{"manager": "helm", "operation": "Apply", "fieldsV1": {"f:data": {"f:key": {}}}}]);
        live.set(&["metadata", "managedFields"], fields);
        self.objects.insert(live);
    }

    fn store(&mut self, record: &Record, token: Option<&Token>) {
        let old = self
            .records
            .remove(&record.revision)
            .and_then(|(_, token)| token);
        self.records
            .insert(record.revision, (record.clone(), token.cloned().or(old)));
    }

    fn trim(&mut self, (entry, trim): &(Entry, Trim)) {
        match trim {
            Trim::Delete => drop(self.records.remove(&entry.revision)),
            Trim::Mark(status) => {
                self.records.get_mut(&entry.revision).unwrap().0.info.status = *status;
            }
        }
    }

    /// Runs the plan, and returns the fault if that has struck.
    fn execute(&mut self, plan: &Plan, may_take: bool, fault: Option<Fault>) -> Result<(), Fault> {
        let mut done = 0;
        let mut turn = || match fault {
            Some(fault @ (Fault::Kill(after) | Fault::Fail(after))) if after == done => Err(fault),
            _ => {
                done += 1;
                Ok(())
            }
        };
        let mut record = plan.revision.record.clone();
        for step in &plan.steps {
            match step {
                Step::CreateRecord | Step::UpdateRecord => {
                    turn().map(|()| self.store(&record, plan.early_token()))?;
                }
                Step::Stamp => turn().map(|()| self.store(&record, plan.token.as_ref()))?,
                Step::MarkDeployed(_) => {
                    turn()?;
                    record.info.status = Status::Deployed;
                    self.store(&record, plan.token.as_ref());
                }
                Step::Apply(stages) => {
                    for write in stages.iter().flatten() {
                        turn()?;
                        let live = self.objects.get(&write.object.reference());
                        assert!(
                            may_take || live.is_none_or(|live| belongs(live, &id())),
                            "took {}",
                            write.object
                        );
                        self.write(&write.object);
                    }
                }
                Step::Delete { stages, .. } => {
                    for seen in stages.iter().flatten() {
                        turn()?;
                        let live = self.objects.remove(&seen.key()).unwrap();
                        assert!(
                            belongs(&live, &id()),
                            "deleted {live} of {:?}",
                            release_of(&live)
                        );
                        let is_shown = |one: &crate::plan::ObjectChange| {
                            one.object == live.reference() && one.change == Change::Delete
                        };
                        assert!(
                            plan.changes.iter().any(is_shown),
                            "deleted {live} unannounced"
                        );
                    }
                }
                Step::TrimHistory(trims) | Step::DeleteRecords(trims) => {
                    for trim in trims {
                        turn().map(|()| self.trim(trim))?;
                    }
                }
                Step::Wait | Step::Gate(_) => turn()?,
                Step::ApplyCrds { .. } | Step::RunHooks(_) | Step::ObserveAgain => {
                    unreachable!("no chart has these")
                }
            }
        }
        Ok(())
    }

    /// Returns the action, if the apply has succeeded.
    fn apply(
        &mut self,
        state: usize,
        wanted: &str,
        options: &Options,
        fault: Option<Fault>,
    ) -> Option<Action> {
        self.random += 1;
        let (observed, take_ownership, atomic) =
            (self.observe(), options.take_ownership, options.atomic);
        let (id, spec) = (
            &id(),
            &Spec {
                options: Options {
                    wait: true,
                    max_history: 2,
                    ..options.clone()
                },
                ..Spec::default()
            },
        );
        let stamp = Stamp {
            now: jiff::Timestamp::UNIX_EPOCH,
            random: self.random,
        };
        if observed.history.is_absent() {
            self.states[state] = None;
        }
        // As a render does, this reuses a stored revision that holds what is wanted.
        let mut wanted = revision(wanted);
        let mut stored = observed.history.records_in_effect();
        if let Some(record) = stored.find(|record| record.manifest == wanted.record.manifest) {
            wanted.record = record.clone();
        }
        let ownership = self.states[state]
            .clone()
            .map_or(Ownership::New, Ownership::Owned);
        let plan = Planner {
            id,
            spec,
            observed: &observed,
            stamp,
        }
        .plan(&ownership, wanted, None);
        let plan = plan.ok().filter(|plan| plan.conflicts.is_empty())?;

        let result = self.execute(&plan, take_ownership, fault);
        if result.is_ok() || (matches!(result, Err(Fault::Fail(_))) && !plan.claim.takes()) {
            self.states[state].clone_from(&plan.token);
        }
        let stored = self.records.get_mut(&plan.revision.record.revision);
        if let (Err(Fault::Fail(_)), Some((record, _))) = (result, stored)
            && record.info.status.is_pending()
        {
            record.info.status = Status::Failed;
            plan.spent.iter().for_each(|trim| self.trim(trim));
            let failed = &self.observe();
            if let Some(deployed) = failed.history.last_deployed_record().filter(|_| atomic) {
                let adopted = observed.live.objects().filter(|live| !belongs(live, id));
                let adopted: BTreeSet<_> = adopted.map(Object::key).collect();
                let objects = failed.written[0].values().cloned().collect();
                let back = crate::revision::Revision {
                    record: deployed.clone(),
                    objects,
                    ..Default::default()
                };
                let token = plan.early_token().cloned().or(failed.history.token());
                let rollback = Planner {
                    id,
                    spec,
                    observed: failed,
                    stamp,
                }
                .rollback(token, back, &adopted);
                self.execute(&rollback, take_ownership, None).unwrap();
                assert!(
                    adopted
                        .iter()
                        .all(|key| self.objects.objects().any(|live| live.key() == *key))
                );
                self.spared.extend(adopted);
            }
        }
        result.ok().map(|()| plan.action)
    }

    fn destroy(&mut self, state: usize, fault: Option<Fault>) {
        let (mut observed, Some(held)) = (self.observe(), self.states[state].clone()) else {
            return;
        };
        let written = observed
            .live
            .objects()
            .filter(|live| observed.versions(live).next().is_some());
        observed.live = written.cloned().collect();
        let is_superseded = observed
            .history
            .token()
            .is_some_and(|live| live.supersedes(Some(&held)));
        let plan = uninstall(&id(), &observed, &Options::default(), true);
        if is_superseded || self.execute(&plan, false, fault).is_ok() {
            self.states[state] = None;
        }
    }

    fn helm_upgrade(&mut self, wanted: &str) {
        let (observed, mut wanted) = (self.observe(), revision(wanted));
        let is_clear = observed.live.objects().all(|live| belongs(live, &id()));
        let Some(newest) = observed
            .history
            .newest()
            .filter(|newest| newest.status == Status::Deployed && is_clear)
        else {
            return;
        };
        for key in observed.written[0].keys() {
            self.objects.remove(key);
        }
        wanted.objects.iter().for_each(|object| self.write(object));
        (wanted.record.revision, wanted.record.info.status) =
            (newest.revision + 1, Status::Deployed);
        self.trim(&(newest.clone(), Trim::Mark(Status::Superseded)));
        self.store(&wanted.record, observed.history.token().as_ref());
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Apply {
                state,
                wanted,
                take_ownership,
                atomic,
                fault,
            } => {
                let options = Options {
                    atomic,
                    take_ownership,
                    ..Options::default()
                };
                if self.apply(state, &wanted, &options, fault).is_some() {
                    self.assert_holds(&wanted);
                }
            }
            Event::Destroy { state, fault } => self.destroy(state, fault),
            Event::HelmUpgrade(wanted) => self.helm_upgrade(&wanted),
            Event::Delete(name) => drop(self.objects.remove(&map(&name).key())),
            Event::Edit(name) => {
                if let Some(mut live) = self.objects.remove(&map(&name).key()) {
                    live.set(&["data", "key"], "edited");
                    live.remove(&["metadata", "managedFields"]);
                    self.objects.insert(live);
                }
            }
            Event::Take(name) => {
                let mut theirs = map(&name);
                theirs.set_annotation("meta.helm.sh/release-name", "other");
                self.write(&theirs);
            }
        }
        let observed = self.observe();
        for live in self.ours() {
            assert!(
                observed.versions(live).next().is_some(),
                "no record in effect has {live}"
            );
        }
    }

    fn ours(&self) -> impl Iterator<Item = &Object> {
        (self.objects.objects())
            .filter(|live| belongs(live, &id()) && !self.spared.contains(&live.key()))
    }

    fn assert_holds(&self, wanted: &str) {
        let wanted = revision(wanted).objects;
        for object in &wanted {
            let live = self.objects.get(&object.reference());
            assert_eq!(
                live.map(|live| live.at("/data")),
                Some(object.at("/data")),
                "{object}"
            );
        }
        assert!(
            self.ours()
                .all(|live| wanted.iter().any(|object| object.key() == live.key()))
        );
        let statuses = || self.records.values().map(|(record, _)| record.info.status);
        assert_eq!(
            statuses()
                .filter(|status| *status == Status::Deployed)
                .count(),
            1
        );
        assert!(!statuses().any(Status::is_pending));
    }
}

fn config() -> ProptestConfig {
    let mut config = ProptestConfig {
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        (config.cases, config.rng_seed) = (1000, RngSeed::Fixed(1));
    }
    config
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_sequence_loses_an_object_harms_anothers_or_leaves_no_way_out(events in vec(event(), 1..10)) {
        let mut world = World::default();
        for event in events {
            world.happen(event);
        }
        let forceful = || Options { take_ownership: true, ..Options::default() };
        if world.apply(0, "a=1 b=2", &forceful(), None).is_none() {
            // The way out for a state that has been superseded is to remove the release from it.
            world.states[0] = None;
            assert!(world.apply(0, "a=1 b=2", &forceful(), None).is_some());
        }
        world.assert_holds("a=1 b=2");
        assert_eq!(world.apply(0, "a=1 b=2", &Options::default(), None), Some(Action::Keep));
        world.destroy(0, None);
        assert!(world.records.is_empty() && world.ours().next().is_none());
    }
}
