//! The real resources through seeded sequences of edits, commands and faults, on a cluster in memory.
//! `docs/guides/simulator.md` says what is modelled.
//!
//! | Variable | Effect |
//! |---|---|
//! | `SIMULATE_SEQUENCES` | How many sequences to run |
//! | `SIMULATE_SEED` | The first seed |
//! | `SIMULATE_JOBS` | How many threads run them |
//! | `SIMULATE_FAILURES` | How many failures end the run |
//! | `SIMULATE_REPLAYS` | How many sequences to play again in the lab |
//! | `SEQUENCE` | The sequence to narrate or to play in the lab |

mod cluster;
mod config;
mod endings;
mod event;
mod evidence;
mod judge;
mod network;
mod people;
mod real;
mod rules;
mod search;
mod stages;
mod state;
mod summary;
mod terraform;
mod world;

use std::{sync::Arc, time::Duration};

use config::Site;
use event::{Sequence, Subject};
use lab::Cli;
use parking_lot::Mutex;
use search::{FAMILY, Findings, narrate, trace};
use world::World;

const TIMEOUT: u32 = 30;

fn number(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn site() -> Arc<Site> {
    Arc::new(Site::new("sim", TIMEOUT))
}

#[test]
fn no_sequence_breaks_a_rule() {
    let (site, seed) = (site(), number("SIMULATE_SEED", 0));
    let seeds = seed..seed + number("SIMULATE_SEQUENCES", 2_500).div_ceil(FAMILY);
    let enough = number("SIMULATE_FAILURES", 10).try_into().unwrap();
    println!("Seeds {seeds:?}");
    let findings = Findings::of(seeds, number("SIMULATE_JOBS", 1), enough, &site);
    println!("{findings}");
    let failures = Vec::from_iter(findings.shortest);
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn each_listed_sequence_keeps_the_rules_and_meets_just_the_limits_that_it_names() {
    let lines = include_str!("sequences.txt").lines();
    let (site, mut wrong) = (site(), Vec::new());
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (sequence, limits) = line.split_once(" => ").unwrap_or((line, ""));
        let (world, verdict) = trace(&sequence.parse().unwrap(), &site);
        if verdict.is_err() || format!("{:?}", world.limits) != format!("{{{limits}}}") {
            wrong.push(format!("{line}\n    {verdict:?} {:?}", world.limits));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

/// Shrinking depends on it, and a sequence that has grown shares its worlds and plans with others.
#[test]
fn a_sequence_goes_the_same_way_when_it_is_played_alone() {
    let site = site();
    let story = |world: &World| {
        let mut lines = Vec::new();
        for step in world.steps.iter().flatten() {
            let writes = step.report.iter().flat_map(|report| &report.writes);
            lines.extend(writes.map(|write| write.line.clone()));
            lines.extend(step.summary.clone());
        }
        lines
    };
    for seed in [0, 5, 8, 9] {
        let mut last = None;
        search::grow(seed, &site, true, |branch, _, _| {
            last = Some(branch.clone());
        });
        let search::Branch {
            sequence, world, ..
        } = last.unwrap();
        assert_eq!(
            story(&world),
            story(&trace(&sequence, &site).0),
            "{sequence}"
        );
    }
}

#[test]
#[ignore = "it needs SEQUENCE"]
fn narrate_one() {
    for text in std::env::var("SEQUENCE").expect("SEQUENCE").lines() {
        let (sequence, site) = (text.parse().unwrap(), site());
        let (world, verdict) = trace(&sequence, &site);
        print!("{}", narrate(&world));
        match verdict {
            Ok(()) => println!("No rule is broken.\n"),
            Err(violation) => {
                println!("{violation}");
                let (shortest, _) = search::shrink(sequence, violation, &site);
                println!("At its shortest: {shortest}\n");
            }
        }
    }
}

/// Simulates each sequence in a namespace of its own, and plays it in the lab under either CLI in turn.
fn replay_all(sequences: Vec<Sequence>, prefix: &str, timeout: u32, jobs: u64) {
    let (queue, differing) = (
        Mutex::new(sequences.into_iter().enumerate()),
        Mutex::new(Vec::new()),
    );
    let next = || queue.lock().next();
    let work = || {
        while let Some((at, sequence)) = next() {
            let (world, _) = trace(
                &sequence,
                &Arc::new(Site::new(&format!("sim-{prefix}{at:04}"), timeout)),
            );
            let replay = std::panic::AssertUnwindSafe(|| real::replay(&world, Cli::BOTH[at % 2]));
            let agrees = std::panic::catch_unwind(replay).is_ok();
            println!("{}: {sequence}", if agrees { "Agrees" } else { "DIFFERS" });
            differing
                .lock()
                .extend((!agrees).then(|| sequence.to_string()));
        }
    };
    std::thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(differing.into_inner(), [""; 0]);
}

/// Sequences that the lab can play, in which a fault strikes and whose world passes the test.
/// They are of each subject in turn, two by two for the two CLIs. Each is the longest such of its seed.
fn sample(count: u64, is_wanted: impl Fn(&World) -> bool) -> Vec<Sequence> {
    let (site, mut seeds) = (site(), number("SIMULATE_SEED", 0)..);
    let longest = |seed| {
        let mut family = Vec::new();
        search::grow(seed, &site, true, |branch, _, _| {
            family.push(branch.clone());
        });
        family.retain(|branch| {
            branch.world.commands >= 4
                && real::can_replay(&branch.world)
                && is_wanted(&branch.world)
        });
        family
            .into_iter()
            .max_by_key(|branch| branch.world.commands)
            .map(|branch| branch.sequence)
    };
    let subjects = [
        Subject::Release,
        Subject::Fleet,
        Subject::Canary,
        Subject::Waves,
    ];
    let subjects = subjects.into_iter().flat_map(|one| [one; 2]).cycle();
    let next = |subject| {
        (seeds
            .by_ref()
            .filter(|seed| search::subject(*seed) == subject))
        .find_map(longest)
    };
    subjects
        .take(count.try_into().unwrap())
        .filter_map(next)
        .collect()
}

#[test]
fn a_sample_goes_the_same_way_in_the_lab() {
    // A busy machine must not decide a step, so none may end by a timeout or race with a signal.
    let is_prompt = |world: &World| {
        world.steps.iter().flatten().all(|step| {
            let is_signalled = step.event.to_string().contains("ctrl-c");
            !is_signalled
                && step
                    .report
                    .as_ref()
                    .is_none_or(|report| report.took < Duration::from_secs(20))
        })
    };
    replay_all(sample(4, is_prompt), "a", 300, 4);
}

#[test]
#[ignore = "slow: make simulate-replay"]
fn many_go_the_same_way_in_the_lab() {
    let sequences = match std::env::var("SEQUENCE") {
        Ok(text) => text.lines().map(|line| line.parse().unwrap()).collect(),
        Err(_) => sample(number("SIMULATE_REPLAYS", 40), |_| true),
    };
    replay_all(sequences, "b", TIMEOUT, number("SIMULATE_JOBS", 4));
}
