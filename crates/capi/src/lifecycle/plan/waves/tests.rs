//! The schedule as a table, and through random edits, kills, halts and reverts of a modelled fleet.

use std::num::NonZeroUsize;

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;

fn id(index: usize) -> Id {
    format!("ns/{index}").parse().unwrap()
}

fn index(id: &Id) -> usize {
    id.name.as_str().parse().unwrap()
}

fn wave(max_concurrent: usize) -> Wave {
    Wave {
        max_concurrent: NonZeroUsize::new(max_concurrent),
        ..Wave::default()
    }
}

/// One letter for each cluster: `-` is untouched, `h` held, `s` held on the wanted revision, `r`
/// released, `p` passed, `u` unavailable, `m` a misfit and `o` paused by others. `|` ends a wave.
fn outline(fleet: &str, is_written: bool) -> Result<String, usize> {
    let letters = fleet
        .split('|')
        .enumerate()
        .flat_map(|(wave, all)| all.chars().map(move |letter| (wave, letter)));
    let members = letters.enumerate().map(|(index, (wave, letter))| Member {
        id: id(index),
        wave,
        hold: match letter {
            'h' | 's' => Hold::Ours,
            'o' => Hold::Others,
            _ => Hold::None,
        },
        has_revision: "srp".contains(letter),
        is_unproven: "hsr".contains(letter),
        standing: match letter {
            'u' | 'o' => Standing::Unjudged,
            'm' => Standing::Misfit,
            _ => Standing::Healthy,
        },
    });
    let schedule = schedule(
        &[wave(0), wave(2)],
        &members.collect::<Vec<_>>(),
        is_written,
    )?;
    let word = |action: &Action| {
        let text = format!("{action:?}");
        let ids = match action {
            Action::Await(id, _) => std::slice::from_ref(id),
            Action::Pass(ids)
            | Action::Hold(ids)
            | Action::Lift(ids)
            | Action::LetGo(ids)
            | Action::Soak(ids, _) => ids,
        };
        let names: String = ids.iter().map(|id| id.name.as_str()).collect();
        format!("{}{names}", text.split('(').next().unwrap())
    };
    let [before, after] = [schedule.before, schedule.after]
        .map(|all| all.iter().map(word).collect::<Vec<_>>().join(" "));
    Ok(format!("{before} | {after}"))
}

#[test]
fn each_situation_has_its_schedule() {
    for (fleet, is_written, expected) in [
        (
            "-|---",
            false,
            "Pass Hold0123 | Lift0 Await0 Soak0 Pass0 Lift12 Await1 Lift3 Await2 Await3 Soak123 Pass123",
        ),
        (
            "p|hrh",
            true,
            "Pass0 | Lift1 Await2 Lift3 Await1 Await3 Soak213 Pass213",
        ),
        (
            "-|ss|s",
            false,
            "Pass Hold0123 | LetGo123 Lift0 Await0 Soak0 Pass0",
        ),
        (
            "s|h",
            false,
            "Pass Hold01 | LetGo0 Await0 Soak0 Pass0 Lift1 Await1 Soak1 Pass1",
        ),
        (
            "-umo||-",
            false,
            "Pass Hold014 | Lift0 Await0 Soak0 Pass0 Lift4 Await4 Soak4 Pass4 LetGo1",
        ),
        ("p|p", true, " | "),
    ] {
        assert_eq!(outline(fleet, is_written).unwrap(), expected, "{fleet}");
    }
    for fleet in ["u|-", "om||-"] {
        assert_eq!(outline(fleet, false), Err(0), "{fleet}");
    }
}

/// Revision 0 is where the fleet starts, and this one breaks every cluster that takes it.
const BAD: u8 = 3;

#[derive(Clone, Debug)]
struct Cluster {
    wave: usize,
    hold: Hold,
    revision: u8,
    /// It has taken a revision, and no one has seen it finish.
    is_rolling: bool,
    /// The revisions that it has taken since the start.
    taken: Vec<u8>,
}

#[derive(Clone, Debug)]
enum Event {
    /// Of a revision, perhaps killed after so many steps. With `true`, the last of them does only half its work.
    Apply(u8, Option<(usize, bool)>),
    /// Someone puts their own value in the pause annotation of a cluster of the last wave.
    Pause(usize),
}

struct Fleet {
    waves: Vec<Wave>,
    clusters: Vec<Cluster>,
    revision: u8,
    awaited: BTreeSet<Id>,
    is_holding: bool,
}

impl Fleet {
    /// The controllers, which are as fast as they can be.
    fn reconcile(&mut self) {
        for one in &mut self.clusters {
            if one.hold == Hold::None && one.revision != self.revision {
                (one.revision, one.is_rolling) = (self.revision, true);
                one.taken.push(self.revision);
            }
        }
    }

    fn members(&self, revision: u8) -> Vec<Member> {
        let member = |(index, one): (usize, &Cluster)| {
            let is_unproven = self.awaited.contains(&id(index));
            let is_judged = one.hold != Hold::Others && (is_unproven || one.revision != BAD);
            Member {
                id: id(index),
                wave: one.wave,
                hold: one.hold,
                has_revision: one.revision == revision,
                is_unproven,
                standing: if is_judged {
                    Standing::Healthy
                } else {
                    Standing::Unjudged
                },
            }
        };
        self.clusters.iter().enumerate().map(member).collect()
    }

    /// Whether it came to its end.
    fn apply(&mut self, revision: u8, kill: Option<(usize, bool)>) -> bool {
        let Ok(schedule) = schedule(
            &self.waves,
            &self.members(revision),
            self.revision == revision,
        ) else {
            return false;
        };
        let mut record: BTreeSet<_> = schedule.awaited().cloned().collect();
        let steps = schedule
            .before
            .iter()
            .map(Some)
            .chain([None])
            .chain(schedule.after.iter().map(Some));
        for (done, step) in steps.enumerate() {
            let is_last = kill.is_some_and(|(at, _)| at == done);
            let some = |ids: &[Id]| {
                let count = if is_last && kill.is_some_and(|(_, is_cut)| is_cut) {
                    ids.len() / 2
                } else {
                    ids.len()
                };
                ids[..count].iter().map(index).collect::<Vec<_>>()
            };
            match step {
                None => (self.revision, self.awaited) = (revision, record.clone()),
                Some(Action::Pass(ids)) => {
                    record.retain(|id| !ids.contains(id));
                    (self.awaited, self.is_holding) = (record.clone(), true);
                }
                Some(Action::Hold(ids)) => some(ids)
                    .into_iter()
                    .for_each(|at| self.set(at, Hold::None, Hold::Ours)),
                Some(Action::Lift(ids) | Action::LetGo(ids)) => {
                    for at in some(ids) {
                        self.lift(at);
                    }
                }
                Some(Action::Await(_, _)) if revision == BAD => return false,
                Some(Action::Await(id, _)) => {
                    let one = &mut self.clusters[index(id)];
                    assert!(
                        one.hold == Hold::None && one.revision == revision,
                        "the wait would never end"
                    );
                    one.is_rolling = false;
                }
                Some(Action::Soak(..)) => {}
            }
            let before = self
                .clusters
                .iter()
                .map(|one| one.revision)
                .collect::<Vec<_>>();
            self.reconcile();
            assert!(
                self.clusters.iter().map(|one| one.revision).eq(before),
                "an edit reached a cluster outside its turn"
            );
            assert!(
                self.is_holding || self.clusters.iter().all(|one| one.hold != Hold::Ours),
                "a refresh would miss a hold"
            );
            if is_last {
                return false;
            }
        }
        (self.awaited, self.is_holding) = (BTreeSet::new(), false);
        true
    }

    fn set(&mut self, at: usize, from: Hold, to: Hold) {
        if self.clusters[at].hold == from {
            self.clusters[at].hold = to;
        }
    }

    /// A cluster takes an edit only after the earlier waves have it, and within its wave's limit.
    fn lift(&mut self, at: usize) {
        let (wave, moves) = (
            self.clusters[at].wave,
            self.clusters[at].revision != self.revision,
        );
        if moves {
            let judged = self.clusters.iter().filter(|one| one.hold != Hold::Others);
            let (earlier, own): (Vec<_>, Vec<_>) = judged
                .filter(|one| one.wave <= wave)
                .partition(|one| one.wave < wave);
            assert!(
                earlier
                    .iter()
                    .all(|one| one.revision == self.revision && !one.is_rolling),
                "an earlier wave has not passed"
            );
            let rolling = own
                .iter()
                .filter(|one| one.is_rolling && one.revision == self.revision)
                .count();
            let limit = self.waves.get(wave).and_then(|wave| wave.max_concurrent);
            assert!(
                limit.is_none_or(|limit| rolling < limit.get()),
                "too many roll at once"
            );
        }
        self.set(at, Hold::Ours, Hold::None);
        self.reconcile();
    }
}

fn event() -> impl Strategy<Value = Event> {
    let kill = proptest::option::weighted(0.7, (0..14_usize, any::<bool>()));
    prop_oneof![
        9 => (0..=BAD, kill).prop_map(|(revision, kill)| Event::Apply(revision, kill)),
        1 => (0..8_usize).prop_map(Event::Pause),
    ]
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_fleet_survives_any_sequence_of_edits_kills_halts_and_reverts(
        limits in vec(0..3_usize, 2),
        places in vec(0..3_usize, 1..8),
        events in vec(event(), 1..10),
        last in 0..BAD,
    ) {
        let cluster = |&wave: &usize| Cluster { wave, hold: Hold::None, revision: 0, is_rolling: false, taken: Vec::new() };
        let mut fleet = Fleet {
            waves: limits.into_iter().map(wave).collect(),
            clusters: places.iter().map(cluster).collect(),
            revision: 0,
            awaited: BTreeSet::new(),
            is_holding: false,
        };
        let mut paused = BTreeSet::new();
        for event in events {
            match event {
                Event::Apply(revision, kill) => drop(fleet.apply(revision, kill)),
                Event::Pause(at) if places.get(at) == Some(&2) => {
                    fleet.clusters[at].hold = Hold::Others;
                    paused.insert(at);
                }
                Event::Pause(_) => {}
            }
        }
        let before = fleet.clusters.clone();
        prop_assert!(fleet.apply(last, None), "a good revision did not converge");
        let first_wave = places.iter().min();
        for (at, (one, before)) in fleet.clusters.iter().zip(before).enumerate() {
            prop_assert!(!one.taken.contains(&BAD) || Some(&one.wave) == first_wave, "a bad edit passed a wave");
            if paused.contains(&at) {
                prop_assert_eq!((one.hold, &one.taken), (Hold::Others, &before.taken));
            } else {
                prop_assert_eq!((one.hold, one.revision), (Hold::None, last));
                prop_assert_eq!(one.taken.len() - before.taken.len(), usize::from(before.revision != last));
            }
        }
    }
}
