//! Running seeded sequences, and shrinking one that breaks a rule.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::{self, Write},
    iter::repeat_with,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use fastrand::Rng;
use parking_lot::Mutex;

use crate::{
    config::Site,
    event::{Command, Event, Fault, Sequence, Subject},
    rules::{Limit, Rule, Violation},
    world::{Report, World},
};

/// How many sequences grow from one seed.
pub const FAMILY: u64 = 25;
/// How many faults are tried on a command that writes.
const FAULTS: usize = 3;
const MOST_TURNS: usize = 8;

/// A sequence that has been run, and the world that it has left.
#[derive(Clone)]
pub struct Branch {
    pub sequence: Sequence,
    pub world: World,
    turns: usize,
}

pub fn subject(seed: u64) -> Subject {
    match seed % 10 {
        0..5 => Subject::Release,
        5..8 => Subject::Fleet,
        8 => Subject::Canary,
        _ => Subject::Waves,
    }
}

/// Runs the sequences of a seed, and shows each to `visit` with its verdict and the commands that it took.
///
/// Each is an earlier one and one turn more, so it starts from a copy of that one's world. The turn's command
/// runs without a fault, and then from the same plan with faults at some of the writes that it has shown.
pub fn grow(
    seed: u64,
    site: &Arc<Site>,
    keeps_steps: bool,
    mut visit: impl FnMut(&Branch, Result<(), Violation>, usize),
) {
    let rng = &mut Rng::with_seed(seed);
    let subject = subject(seed);
    let mut root = Branch {
        sequence: Sequence {
            subject,
            events: Vec::new(),
        },
        world: World::new(subject, Arc::clone(site)),
        turns: 0,
    };
    root.world.steps = keeps_steps.then(Vec::new);
    root.extend(&subject.opening(rng))
        .expect("an opening breaks no rule");
    let (mut branches, mut newest, mut left) = (vec![root], 0, FAMILY);
    while left > 0 {
        // Most go on from the newest turn, which makes long sequences.
        let oldest = if rng.u8(..5) < 4 { newest } else { 0 };
        let parent = &branches[rng.usize(oldest..branches.len())];
        let (commands, children) = (parent.world.commands, parent.children(rng, left));
        let mut going_on = Vec::new();
        for (mut branch, mut verdict) in children {
            if verdict.is_ok() && branch.turns < MOST_TURNS {
                going_on.push(branch.clone());
            }
            match rng.u8(..12) {
                0 if verdict.is_ok() => verdict = branch.extend(&[Event::Mend, Event::TearDown]),
                1 if verdict.is_ok() => verdict = branch.extend(&[Event::TearDown]),
                _ => {}
            }
            visit(&branch, verdict, branch.world.commands - commands);
            left -= 1;
        }
        newest = if going_on.is_empty() {
            0
        } else {
            branches.len()
        };
        branches.extend(going_on);
    }
}

impl Branch {
    /// At most `most` sequences with one more turn, which differ in the fault of its command.
    fn children(&self, rng: &mut Rng, most: u64) -> Vec<(Self, Result<(), Violation>)> {
        let subject = self.sequence.subject;
        let has_use = |turn: &Vec<Event>| turn.iter().all(|event| self.world.has_use_for(*event));
        let mut turn = repeat_with(|| subject.turn(rng)).find(has_use).unwrap();
        let Some(last @ Event::Run(state, command, _)) = turn.pop() else {
            unreachable!("a turn ends with a command");
        };
        let mut base = self.clone();
        base.turns += 1;
        if let Err(violation) = base.extend(&turn) {
            return vec![(base, Err(violation))];
        }
        let mut clean = base.clone();
        clean.sequence.events.push(last);
        let (report, verdict) = match happen(&mut clean.world, last) {
            Ok(report) => (report.unwrap_or_default(), Ok(())),
            Err(violation) => return vec![(clean, Err(violation))],
        };
        let (mut children, mut tried) = (vec![(clean, verdict)], Vec::new());
        base.world.workspaces[state].known = report.plan;
        let count = match report.writes.len() {
            0 => usize::from(rng.u8(..4) == 0),
            _ => FAULTS,
        };
        for _ in (1..most).take(count) {
            let fault = subject.fault(rng, report.writes.len());
            if !tried.contains(&fault) {
                tried.push(fault);
                let mut child = base.clone();
                let verdict = child.extend(&[Event::Run(state, command, Some(fault))]);
                children.push((child, verdict));
            }
        }
        children
    }

    fn extend(&mut self, events: &[Event]) -> Result<(), Violation> {
        self.sequence.events.extend(events);
        play(&mut self.world, events)
    }
}

fn happen(world: &mut World, event: Event) -> Result<Option<Report>, Violation> {
    let panicked = |_| {
        Rule::NeverPanic
            .broken("see the message above")
            .map(|()| None)
    };
    catch_unwind(AssertUnwindSafe(|| world.happen(event))).unwrap_or_else(panicked)
}

pub fn play(world: &mut World, events: &[Event]) -> Result<(), Violation> {
    (events.iter()).try_for_each(|event| happen(world, *event).map(drop))
}

/// The world at the end, with each step on the way.
pub fn trace(sequence: &Sequence, site: &Arc<Site>) -> (World, Result<(), Violation>) {
    let mut world = World::new(sequence.subject, Arc::clone(site));
    world.steps = Some(Vec::new());
    let verdict = play(&mut world, &sequence.events);
    (world, verdict)
}

/// Each step with its writes, its messages and what it has changed.
pub fn narrate(world: &World) -> String {
    let (mut text, mut before) = (String::new(), &Vec::new());
    for step in world.steps.iter().flatten() {
        let mut lines = Vec::new();
        if let Some(report) = &step.report {
            lines.extend(
                (1..)
                    .zip(&report.writes)
                    .map(|(at, write)| format!("{at}. {}", write.line)),
            );
            lines.extend(report.said.iter().map(|said| format!("Warning: {said}")));
            lines.extend(report.error.iter().map(|error| format!("Error: {error}")));
        }
        lines.extend(
            before
                .iter()
                .filter(|line| !step.summary.contains(line))
                .map(|line| format!("- {line}")),
        );
        lines.extend(
            step.summary
                .iter()
                .filter(|line| !before.contains(line))
                .map(|line| format!("+ {line}")),
        );
        writeln!(text, "{}", step.event).unwrap();
        for line in lines {
            writeln!(text, "    {}", line.replace('\n', " ")).unwrap();
        }
        before = &step.summary;
    }
    text
}

/// Shrinks a sequence until no event, run of events or fault can go without mending the rule that it breaks.
pub fn shrink(sequence: Sequence, violation: Violation, site: &Arc<Site>) -> (Sequence, Violation) {
    let Sequence {
        subject,
        mut events,
    } = sequence;
    let mut violation = violation;
    loop {
        // The world before each event, from which a candidate with the same beginning goes on.
        let (mut world, mut worlds) = (World::new(subject, Arc::clone(site)), Vec::new());
        let last = events.iter().position(|event| {
            worlds.push(world.clone());
            play(&mut world, &[*event]).is_err()
        });
        // The provider reads the real clock for the time of a first deploy, so two may fall in one second or not.
        let Some(last) = last else {
            return (Sequence { subject, events }, violation);
        };
        events.truncate(last + 1);
        let before = events.clone();
        // From the end, so that a change leaves the worlds before it as they are.
        for (at, world) in worlds.iter().enumerate().rev() {
            while let Some((rest, found)) = simpler(&events[at..]).into_iter().find_map(|rest| {
                let found = play(&mut world.clone(), &rest).err();
                Some(rest).zip(found.filter(|found| found.rule == violation.rule))
            }) {
                events.splice(at.., rest);
                violation = found;
            }
        }
        if events == before {
            return (Sequence { subject, events }, violation);
        }
    }
}

/// The events with a simpler beginning.
fn simpler(events: &[Event]) -> Vec<Vec<Event>> {
    let shorter = (1..events.len().min(3)).map(|length| events[length..].to_vec());
    let mut plainer = Vec::new();
    if let Event::Run(state, command, fault) = events[0] {
        let earlier = fault
            .filter(|fault| fault.1 > 1)
            .map(|fault| Fault(fault.0, fault.1 - 1));
        let runs = [(command, None), (Command::Apply, fault), (command, earlier)];
        plainer.extend(runs.map(|(command, fault)| Event::Run(state, command, fault)));
        plainer.retain(|plainer| *plainer != events[0]);
        plainer.dedup();
    }
    shorter
        .chain(
            plainer
                .into_iter()
                .map(|first| [&[first], &events[1..]].concat()),
        )
        .collect()
}

#[derive(Default)]
pub struct Findings {
    pub sequences: usize,
    pub commands: usize,
    /// How many sequences have met each.
    pub limits: BTreeMap<Limit, usize>,
    pub failures: usize,
    /// What the failures have shrunk to, each with the rule that it breaks.
    pub shortest: BTreeSet<String>,
}

impl Findings {
    /// Runs the sequences of these seeds on `jobs` threads. It stops early once `enough` have failed.
    pub fn of(seeds: Range<u64>, jobs: u64, enough: usize, site: &Arc<Site>) -> Self {
        let (seeds, findings) = (Mutex::new(seeds), Mutex::<Self>::default());
        let next = || (seeds.lock().next()).filter(|_| findings.lock().failures < enough);
        let work = || {
            while let Some(seed) = next() {
                grow(seed, site, false, |branch, verdict, commands| {
                    let shrunk = |violation| shrink(branch.sequence.clone(), violation, site);
                    let failure = verdict.err().map(shrunk);
                    findings.lock().note(&branch.world, failure, commands);
                });
            }
        };
        std::thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(work))));
        findings.into_inner()
    }

    fn note(&mut self, world: &World, failure: Option<(Sequence, Violation)>, commands: usize) {
        self.sequences += 1;
        self.commands += commands;
        for limit in &world.limits {
            *self.limits.entry(*limit).or_default() += 1;
        }
        if let Some((sequence, violation)) = failure {
            let text = format!(
                "{sequence}\n    {}",
                violation.to_string().replace('\n', " ")
            );
            println!("{text}");
            self.failures += 1;
            self.shortest.insert(text);
        }
        if self.sequences.is_multiple_of(10_000) {
            println!("{self}");
        }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            sequences,
            commands,
            limits,
            failures,
            ..
        } = self;
        write!(
            f,
            "{sequences} sequences, {commands} commands, {failures} failures; limits met: {limits:?}"
        )
    }
}
