//! What can happen, how it is written, and how a seed chooses it.

use std::{fmt, iter::repeat_with, str::FromStr};

use fastrand::Rng;

use crate::{config, people};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Release,
    /// A class and a tenant.
    Fleet,
    /// A release with a DaemonSet on three nodes.
    Canary,
    /// A class and a tenant, beside the tenants `red` and `green` that a person has made.
    Waves,
}

/// A `usize` is one of the two states, `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Edit(usize, &'static str, &'static str),
    Run(usize, Command, Option<Fault>),
    Kubectl(&'static str),
    Helm(&'static str),
    /// The kubeconfig's current context moves to the other of two clusters.
    Switch,
    /// A new, empty cluster takes the address of the current one.
    Rebuild,
    /// Cluster API stops acting on tenants.
    Hold,
    Resume,
    /// `a` corrects its configuration, and applies it until that succeeds.
    Mend,
    /// Both states destroy what they have.
    TearDown,
}

/// One that takes a resource takes the release or the tenant, unless it says "class".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Apply,
    ApplyNoRefresh,
    /// The name is known only at apply.
    ApplyUnknownName,
    ApplySaved,
    Replace,
    ReplaceClass,
    Destroy,
    DestroyNoRefresh,
    /// Saves its plan.
    Plan,
    Import,
    ImportClass,
    Taint,
    Untaint,
    /// `state rm` of every resource.
    Forget,
}

/// It strikes the command's write of this number, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault(pub Mishap, pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The write lands and the process dies. What earlier resources saved stays.
    Kill,
    /// The same, but the backend has stored nothing since the command began.
    Crash,
    /// The write lands, and Ctrl-C comes before its reply.
    CtrlC,
    /// The write lands, its reply is lost, and the server is down for 3 s.
    LostReply,
    /// The write lands, and the server is down from then on.
    CutOff,
    /// The server is down from just before the write.
    Outage,
    /// This write is refused, with a 400. The provider would retry a 403, in case the server is only starting.
    Refuse,
    /// This write and all later ones are forbidden.
    Deny,
    /// The server is down until the plan has been made.
    Blind,
    /// The server is down once the plan has been made.
    Dark,
    /// Another resource fails after the deletes, so that nothing is created or updated.
    Halt,
    /// A person uses kubectl just before the write.
    Meanwhile(&'static str),
}

/// With their weights.
const COMMANDS: [(Command, u32); 14] = [
    (Command::Apply, 56),
    (Command::ApplyNoRefresh, 3),
    (Command::ApplyUnknownName, 3),
    (Command::ApplySaved, 0),
    (Command::Replace, 6),
    (Command::ReplaceClass, 3),
    (Command::Destroy, 12),
    (Command::DestroyNoRefresh, 1),
    (Command::Plan, 10),
    (Command::Import, 3),
    (Command::ImportClass, 1),
    (Command::Taint, 1),
    (Command::Untaint, 1),
    (Command::Forget, 1),
];
const MISHAPS: [(Mishap, u32); 11] = [
    (Mishap::Kill, 6),
    (Mishap::Crash, 2),
    (Mishap::CtrlC, 4),
    (Mishap::LostReply, 2),
    (Mishap::CutOff, 2),
    (Mishap::Outage, 1),
    (Mishap::Refuse, 4),
    (Mishap::Deny, 3),
    (Mishap::Blind, 1),
    (Mishap::Dark, 1),
    (Mishap::Halt, 1),
];
const OTHERS: [Event; 6] = [
    Event::Switch,
    Event::Rebuild,
    Event::Hold,
    Event::Resume,
    Event::Mend,
    Event::TearDown,
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequence {
    pub subject: Subject,
    pub events: Vec<Event>,
}

fn weighted<T: Copy>(rng: &mut Rng, table: &[(T, u32)]) -> T {
    let mut left = rng.u32(..table.iter().map(|(_, weight)| weight).sum::<u32>());
    for &(item, weight) in table {
        match left.checked_sub(weight) {
            Some(rest) => left = rest,
            None => return item,
        }
    }
    unreachable!("the draw is below the sum")
}

fn one_of<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())]
}

impl Subject {
    /// The setting whose edits are rolled out in stages.
    fn staged(self) -> Option<&'static str> {
        match self {
            Self::Canary => Some("daemon"),
            Self::Waves => Some("class"),
            Self::Release | Self::Fleet => None,
        }
    }

    /// What comes before the first turn. A staged rollout needs something that runs already.
    pub fn opening(self, rng: &mut Rng) -> Vec<Event> {
        if self.staged().is_some() {
            let mut events = vec![Event::Run(0, Command::Apply, None)];
            let tenants = ["make-red", "make-green"].map(Event::Kubectl);
            events.extend(tenants.into_iter().filter(|_| self == Self::Waves));
            return events;
        }
        let edits = (0..rng.usize(..5)).map(|_| self.edit(rng, 0));
        let mut events = edits.collect::<Vec<_>>();
        // Two states with one configuration are a likelier mistake than two with random ones.
        if rng.bool() {
            for at in 0..events.len() {
                if let Event::Edit(_, name, value) = events[at] {
                    events.push(Event::Edit(1, name, value));
                }
            }
        }
        events
    }

    /// One command without a fault, after what leads up to it.
    pub fn turn(self, rng: &mut Rng) -> Vec<Event> {
        let state = usize::from(self.staged().is_none() && rng.u8(..5) == 0);
        let mut events = Vec::new();
        if let Some(name) = self.staged().filter(|_| rng.u8(..4) > 0) {
            events.push(Event::Edit(state, name, one_of(rng, config::EDITIONS)));
        }
        for _ in events.len()..weighted(rng, &[(0, 3), (1, 4), (2, 3)]) {
            events.push(self.edit(rng, state));
        }
        if rng.u8(..3) == 0 {
            events.push(self.interference(rng));
        }
        let mut command = weighted(rng, &COMMANDS);
        if self.staged().is_some() && rng.bool() {
            command = Command::Apply;
        }
        if command == Command::Plan {
            events.extend([Event::Run(state, command, None), self.interference(rng)]);
            command = Command::ApplySaved;
        }
        events.push(Event::Run(state, command, None));
        events
    }

    /// A fault for a command that makes so many writes when it meets none.
    pub fn fault(self, rng: &mut Rng, writes: usize) -> Fault {
        let mishap = match rng.u8(..8) {
            0 => Mishap::Meanwhile(one_of(rng, people::chores(self))),
            _ => weighted(rng, &MISHAPS),
        };
        match mishap {
            Mishap::Blind | Mishap::Dark | Mishap::Halt => Fault(mishap, 1),
            _ if writes == 0 => Fault(Mishap::Blind, 1),
            _ => Fault(mishap, rng.usize(1..=writes)),
        }
    }

    fn edit(self, rng: &mut Rng, state: usize) -> Event {
        let mut settings = repeat_with(|| one_of(rng, config::settings(self)));
        let (name, values) = settings.find(|(_, values)| values.len() > 1).unwrap();
        // The first value is the default, and going back to it is the rarer edit.
        let from = usize::from(rng.u8(..4) > 0);
        Event::Edit(state, name, one_of(rng, &values[from..]))
    }

    fn interference(self, rng: &mut Rng) -> Event {
        match (rng.u8(..20), self) {
            (0..2, Self::Release | Self::Fleet) => Event::Switch,
            (2, Self::Release | Self::Fleet) => Event::Rebuild,
            (3..9, Self::Release) => Event::Helm(one_of(rng, &people::HELM)),
            (3..7, Self::Fleet) => Event::Hold,
            (7..9, Self::Fleet) => Event::Resume,
            _ => Event::Kubectl(one_of(rng, people::chores(self))),
        }
    }

    /// Those with a fault all have it at this write.
    fn every_event(self, at: usize) -> Vec<Event> {
        let chores = people::chores(self).iter().copied();
        let mishaps = MISHAPS.iter().map(|(mishap, _)| *mishap);
        let mishaps = mishaps.chain(chores.clone().map(Mishap::Meanwhile));
        let faults = mishaps.map(|mishap| Some(Fault(mishap, at)));
        let faults: Vec<_> = faults.chain([None]).collect();
        let mut events = Vec::from(OTHERS);
        events.extend(
            chores
                .map(Event::Kubectl)
                .chain(people::HELM.map(Event::Helm)),
        );
        for state in 0..2 {
            for (name, values) in config::settings(self) {
                events.extend(values.iter().map(|value| Event::Edit(state, name, value)));
            }
            for (command, _) in COMMANDS {
                events.extend(
                    faults
                        .iter()
                        .map(|fault| Event::Run(state, command, *fault)),
                );
            }
        }
        events
    }
}

/// `ApplySaved` as `apply-saved`.
fn words(name: impl fmt::Debug) -> String {
    let mut words = String::new();
    for letter in format!("{name:?}").chars() {
        words.extend((letter.is_uppercase() && !words.is_empty()).then_some('-'));
        words.push(letter.to_ascii_lowercase());
    }
    words
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |state: usize| ["a", "b"][state];
        match *self {
            Self::Edit(state, setting, value) => write!(f, "{} {setting}={value}", name(state)),
            Self::Run(state, command, fault) => {
                write!(f, "{} {}", name(state), words(command))?;
                match fault {
                    None => Ok(()),
                    Some(Fault(Mishap::Meanwhile(chore), at)) => write!(f, " {chore}@{at}"),
                    Some(Fault(mishap, at)) => write!(f, " {}@{at}", words(mishap)),
                }
            }
            Self::Kubectl(chore) => write!(f, "kubectl {chore}"),
            Self::Helm(command) => write!(f, "helm {command}"),
            other => f.write_str(&words(other)),
        }
    }
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let events: Vec<_> = self.events.iter().map(Event::to_string).collect();
        write!(f, "{}: {}", words(self.subject), events.join("; "))
    }
}

impl FromStr for Sequence {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (subject, events) = match text.trim().split_once(':') {
            Some(("release", events)) => (Subject::Release, events),
            Some(("fleet", events)) => (Subject::Fleet, events),
            Some(("canary", events)) => (Subject::Canary, events),
            Some(("waves", events)) => (Subject::Waves, events),
            _ => {
                return Err(
                    "it must start with `release:`, `fleet:`, `canary:` or `waves:`".into(),
                );
            }
        };
        let events = events.split(';').map(str::trim).map(|text| {
            let at = text.split_once('@').and_then(|(_, at)| at.parse().ok());
            let mut every = subject.every_event(at.unwrap_or(1).max(1)).into_iter();
            every
                .find(|event| event.to_string() == text)
                .ok_or(format!("`{text}` is not an event"))
        });
        Ok(Self {
            subject,
            events: events.collect::<Result<_, _>>()?,
        })
    }
}
