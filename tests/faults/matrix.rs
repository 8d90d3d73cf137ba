//! Choosing cases, running them side by side, and the table of results.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Mutex,
    time::Duration,
};

use lab::Cli;

use crate::{
    bench::{Bench, Subject},
    case::{Case, Disruption, Operation, Outcome, Verdict},
    trial::{self, Undisturbed},
};

/// An install, an upgrade and a destroy under one disruption. Each sets the stage for the next, so
/// a case that passes costs no preparation.
type Cycle = Vec<Case>;

pub struct Matrix {
    subject: Subject,
    has_short_leases: bool,
    undisturbed: [Undisturbed; 3],
    /// The bench that measured, which then runs cases too.
    first: Bench,
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

impl Matrix {
    /// Counts the writes of each operation.
    pub fn measure(subject: Subject) -> Self {
        let mut bench = Bench::new(subject, Cli::BOTH[0]);
        let undisturbed =
            Operation::ALL.map(|operation| Undisturbed::measure(&mut bench, operation));
        println!(
            "writes: {:?}",
            undisturbed.each_ref().map(|each| each.writes)
        );
        Self {
            subject,
            has_short_leases: false,
            undisturbed,
            first: bench,
        }
    }

    pub fn with_short_leases(mut self) -> Self {
        self.has_short_leases = true;
        self
    }

    /// `choose` gives the write to strike, out of so many.
    fn cycle(&self, disruption: Disruption, mut choose: impl FnMut(usize) -> usize) -> Cycle {
        let cases = Operation::ALL
            .into_iter()
            .zip(&self.undisturbed)
            .filter_map(|(operation, undisturbed)| {
                let write = choose(undisturbed.writes);
                // The peer polls, and a destroy awaits no agents.
                let watches = self.subject == Subject::Kaas && operation != Operation::Destroy;
                let applies = write <= undisturbed.writes
                    && (watches || disruption != Disruption::ExpiredWatch);
                applies.then_some(Case {
                    operation,
                    disruption,
                    write,
                })
            });
        cases.collect()
    }

    pub fn whole(&self) -> Vec<Cycle> {
        let most = self
            .undisturbed
            .iter()
            .map(|each| each.writes)
            .max()
            .unwrap_or(0);
        let writes = (1..=most).step_by(setting("FAULTS_EVERY", 1));
        let everywhere = writes
            .flat_map(|write| Disruption::AT_EVERY_WRITE.map(|each| self.cycle(each, |_| write)));
        let midway = Disruption::ONCE.map(|each| self.cycle(each, |writes| writes.div_ceil(2)));
        midway.into_iter().chain(everywhere).collect()
    }

    pub fn sample(&self) -> Vec<Cycle> {
        let mut random = fastrand::Rng::with_seed(setting("FAULTS_SEED", 1) as u64);
        let disruptions = Disruption::AT_EVERY_WRITE
            .repeat(2)
            .into_iter()
            .chain(Disruption::ONCE);
        disruptions
            .map(|each| self.cycle(each, |writes| random.usize(1..=writes)))
            .collect()
    }

    /// Most of a case is waiting, so there are more clusters than cores. They alternate the CLIs.
    pub fn run(self, choose: fn(&Self) -> Vec<Cycle>) -> Results {
        let mut cycles = choose(&self);
        if let Ok(only) = std::env::var("FAULTS_ONLY") {
            let is_named = |case: &Case| {
                only.split(',')
                    .any(|name| format!("/{case}/").contains(&format!("/{name}/")))
            };
            for cycle in &mut cycles {
                cycle.retain(is_named);
            }
        }
        cycles.retain(|cycle| !cycle.is_empty());
        let jobs = setting("FAULTS_JOBS", 4).min(cycles.len());
        let (queue, results) = (Mutex::new(VecDeque::from(cycles)), Mutex::new(Vec::new()));
        let work = |cli, started: Option<Bench>| {
            let mut bench = started.unwrap_or_else(|| Bench::new(self.subject, cli));
            if self.has_short_leases {
                bench.workspace.shorten_leases();
            }
            for case in std::iter::from_fn(|| queue.lock().unwrap().pop_front()).flatten() {
                let outcome =
                    trial::run(&mut bench, case, &self.undisturbed[case.operation as usize]);
                println!("{case} ({cli:?}): {outcome}");
                results.lock().unwrap().push((case, outcome));
            }
        };
        let mut first = Some(self.first);
        std::thread::scope(|scope| {
            for cli in Cli::BOTH.into_iter().cycle().take(jobs) {
                let started = first.take();
                scope.spawn(move || work(cli, started));
            }
        });
        let results = Results(results.into_inner().unwrap());
        results.print_table();
        results
    }
}

pub struct Results(Vec<(Case, Outcome)>);

impl Results {
    fn print_table(&self) {
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for (case, outcome) in &self.0 {
            rows.entry((case.disruption, case.operation))
                .or_default()
                .push(outcome);
        }
        println!(
            "\n| Fault | Operation | Cases | Same command | Next command | Stuck | Wrong | Longest delay |"
        );
        println!("|---|---|---|---|---|---|---|---|");
        for ((disruption, operation), outcomes) in rows {
            let count = |test: fn(&Verdict) -> bool| {
                outcomes
                    .iter()
                    .filter(|outcome| test(&outcome.verdict))
                    .count()
            };
            let delay = outcomes.iter().filter_map(|outcome| outcome.delay).max();
            println!(
                "| {} | {} | {} | {} | {} | {} | {} | {} |",
                disruption.name(),
                operation.name(),
                outcomes.len(),
                count(|verdict| *verdict == Verdict::RodeOut),
                count(|verdict| *verdict == Verdict::Recovered),
                count(|verdict| matches!(verdict, Verdict::Stuck(_))),
                count(|verdict| matches!(verdict, Verdict::Wrong(_))),
                delay.map_or_else(String::new, |delay| format!("{:.1} s", delay.as_secs_f32())),
            );
        }
    }

    /// `slack` is added to the time limits.
    pub fn assert_all_pass(&self, slack: Duration) {
        self.assert_all(|case, outcome| outcome.passes(case.disruption, slack));
    }

    pub fn assert_all_fired(&self) {
        self.assert_all(|_, outcome| outcome.verdict != Verdict::NeverFired);
    }

    fn assert_all(&self, test: impl Fn(Case, &Outcome) -> bool) {
        assert!(!self.0.is_empty(), "no case ran");
        let failed = self
            .0
            .iter()
            .filter(|(case, outcome)| !test(*case, outcome));
        let failed: Vec<_> = failed
            .map(|(case, outcome)| format!("{case}: {outcome}"))
            .collect();
        assert!(
            failed.is_empty(),
            "repeat one with FAULTS_ONLY=<case> make faults:\n{}",
            failed.join("\n")
        );
    }
}
