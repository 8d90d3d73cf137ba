//! Running one case: the disturbed command, the next one if need be, and the checks.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use lab::{Fault, Image, Injected, Output, Request, Signals, When, eventually};

use crate::{
    bench::{Bench, tag},
    case::{Case, Disruption, Operation, Outcome, Verdict},
    inspect::{self, Before, Inventory},
};

const OUTAGE: Duration = Duration::from_secs(3);

/// What an operation does when nothing goes wrong.
pub struct Undisturbed {
    pub writes: usize,
    objects: Inventory,
}

impl Undisturbed {
    pub fn measure(bench: &mut Bench, operation: Operation) -> Self {
        bench.prepare(operation);
        let before = Before::take(&bench.cluster);
        bench.start(operation).wait().assert_success();
        let writes = bench
            .proxy
            .requests()
            .iter()
            .filter(|request| is_counted(request))
            .count();
        let objects = match operation {
            Operation::Install | Operation::Upgrade => inspect::objects(&bench.cluster),
            Operation::Destroy => Inventory::new(),
        };
        assert_eq!(
            inspect::all_is_well(bench, operation, &before, &objects),
            Ok(())
        );
        bench.completed(operation);
        Self { writes, objects }
    }
}

/// Renewals of the Lease are left out, because their number depends on the clock.
fn is_counted(request: &Request) -> bool {
    request.is_write() && !request.is_renewal()
}

pub fn run(bench: &mut Bench, case: Case, undisturbed: &Undisturbed) -> Outcome {
    let Case {
        operation,
        disruption,
        ..
    } = case;
    bench.prepare(operation);
    let mut before = Before::take(&bench.cluster);
    let (first, mut delay, faults) = disturb(bench, case);
    let struck = faults[0]
        .struck()
        .first()
        .map(Request::to_string)
        .unwrap_or_default();
    before.note_ca(&bench.cluster);

    let is_orphaned = || {
        !bench.is_tracked()
            && inspect::written(&bench.cluster)
                .iter()
                .any(|(kind, _)| *kind != "Lease")
    };
    let mut verdict = if !faults[0].fired() {
        Verdict::NeverFired
    } else if first.succeeded() {
        Verdict::RodeOut
    } else {
        let lost_state =
            disruption == Disruption::CtrlC && operation != Operation::Destroy && is_orphaned();
        bench.proxy.clear();
        let next = bench.start(operation).wait();
        if disruption == Disruption::Kill && next.succeeded() {
            delay = Some(wait_to_write(&bench.proxy.writes()));
        }
        match (next.succeeded(), lost_state) {
            (false, _) => Verdict::Stuck(error_of(&next)),
            (true, true) => Verdict::Wrong("Ctrl-C saved no state".to_owned()),
            (true, false) => Verdict::Recovered,
        }
    };
    if matches!(verdict, Verdict::RodeOut | Verdict::Recovered) {
        match inspect::all_is_well(bench, operation, &before, &undisturbed.objects) {
            Ok(()) => bench.completed(operation),
            Err(problem) => verdict = Verdict::Wrong(problem),
        }
    }
    Outcome {
        verdict,
        delay,
        struck,
        error: (disruption.limit().is_none() && !first.succeeded()).then(|| error_of(&first)),
    }
}

/// Runs the command under the case's faults, and ends them. Also gives the time from any Ctrl-C to
/// the command's end.
fn disturb(bench: &Bench, case: Case) -> (Output, Option<Duration>, Vec<Injected>) {
    let (signals, pressed) = (
        Arc::<OnceLock<Signals>>::default(),
        Arc::<OnceLock<Instant>>::default(),
    );
    let at_write = || When::matching(is_counted).nth(case.write);
    let (target, moment) = (Arc::clone(&signals), Arc::clone(&pressed));
    let plan = match case.disruption {
        Disruption::LostReply => vec![(at_write(), Fault::LoseReply(OUTAGE))],
        Disruption::Kill => vec![(at_write(), Fault::call(move || target.wait().kill()))],
        Disruption::CtrlC => vec![(
            at_write(),
            Fault::call(move || {
                moment.get_or_init(Instant::now);
                target.wait().interrupt();
                // So that the signal finds the write still in flight.
                std::thread::sleep(Duration::from_millis(300));
            }),
        )],
        Disruption::Throttling => vec![(at_write().times(3), Fault::Status(429))],
        // Each fault counts only the writes that those before it have let through.
        Disruption::ServerErrors => [Fault::Status(500), Fault::Html(502), Fault::Status(503)]
            .map(|fault| (at_write(), fault))
            .into(),
        Disruption::Hang => vec![(at_write(), Fault::Hang)],
        Disruption::ExpiredWatch => {
            let of_agents =
                |request: &Request| request.is_watch() && request.path.ends_with("/daemonsets");
            // Agents that were ready at once would never need watching.
            bench.cluster.set_image(tag(case.operation), Image::Hangs);
            vec![(When::matching(of_agents).nth(1), Fault::ExpireWatch)]
        }
        Disruption::NotUp => vec![(When::always().nth(1), Fault::Outage(OUTAGE))],
    };
    let faults: Vec<_> = plan
        .into_iter()
        .map(|(when, fault)| bench.proxy.inject(when, fault))
        .collect();
    let run = bench.start(case.operation);
    signals.get_or_init(|| run.signals());
    if case.disruption == Disruption::ExpiredWatch {
        eventually("the watch has expired", || {
            (faults[0].fired() || !run.is_running()).then_some(())
        });
        bench.cluster.set_image(tag(case.operation), Image::Works);
    }
    let output = run.wait();
    let delay = pressed.get().map(Instant::elapsed);
    faults.iter().for_each(Injected::lift);
    bench.proxy.come_up();
    (output, delay, faults)
}

/// From a command's first try at any write until it gets past the Lease. Unlike the command's whole
/// time, this hardly depends on how busy the machine is.
fn wait_to_write(writes: &[Request]) -> Duration {
    let work = writes.iter().find(|write| !write.path.contains("/leases"));
    let span = writes.first().zip(work.or(writes.last()));
    span.map_or(Duration::ZERO, |(first, work)| work.arrived - first.arrived)
}

fn error_of(output: &Output) -> String {
    let words = output
        .stderr
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    words.chars().take(400).collect()
}
