//! The fault matrix: whatever interrupts a create, a rotation or a delete, at whichever write, the
//! same command or the next one finishes it.
//!
//! `FAULTS_SEED` picks another sample, and `FAULTS_JOBS` says how many lives run at once.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use lab::{Cli, Fault, Output, Request, Signals, Version, When, Workspace};

use crate::{
    fixtures::{Class, Plain},
    site::{Site, TENANT, assert_all_replaced},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Class,
    Manifests,
    /// A class with `rollout`.
    Waves,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Disruption {
    LostReply,
    Kill,
    CtrlC,
    ServerErrors,
    Hang,
}

const FORMS: [Form; 2] = [Form::Class, Form::Manifests];
const DISRUPTIONS: [Disruption; 5] = [
    Disruption::Kill,
    Disruption::LostReply,
    Disruption::CtrlC,
    Disruption::ServerErrors,
    Disruption::Hang,
];

/// A create, a rotation and a delete, each disrupted at one write, counted from 1.
#[derive(Clone, Copy, Debug)]
struct Life {
    form: Form,
    disruption: Disruption,
    writes: [Option<usize>; 3],
}

/// Renewals of the Lease are left out, because their number depends on the clock.
fn is_counted(request: &Request) -> bool {
    request.is_write() && !request.is_renewal()
}

impl Life {
    /// Returns how many writes each of the three made.
    fn run(self, site: &Site) -> [usize; 3] {
        let configure = |flavor| match self.form {
            Form::Class => site.configure(&[
                &site.class(&Class::with_flavor(flavor), ""),
                &site.tenant(""),
            ]),
            Form::Waves => site.configure(&[
                &site.class(&Class::with_flavor(flavor), "rollout = { waves = [{}] }"),
                &site.tenant(""),
            ]),
            Form::Manifests => {
                site.configure(&[&site.plain_tenant(&Plain::with_flavor(flavor), "")]);
            }
        };
        let count = || {
            site.proxy()
                .requests()
                .iter()
                .filter(|request| is_counted(request))
                .count()
        };

        configure(1);
        self.finish(site, "apply", self.writes[0]);
        let created = count();
        assert!(
            !site
                .writes()
                .iter()
                .any(|write| write.starts_with("DELETE") && !write.contains("/leases/")),
            "{self:?}"
        );
        site.assert_machines(2, "v1.33.1");
        site.assert_empty_plan();

        let (uid, planes, workers) = (
            site.cluster()["metadata"]["uid"].clone(),
            site.control_planes(),
            site.workers(),
        );
        configure(2);
        self.finish(site, "apply", self.writes[1]);
        let rotated = count();
        assert_all_replaced(&workers, &site.workers());
        assert!(
            site.cluster()["metadata"]["annotations"]["cluster.x-k8s.io/paused"].is_null(),
            "{self:?}"
        );
        assert_eq!(
            (
                &site.attributes(TENANT)["uid"],
                site.control_planes(),
                site.ours("DevMachineTemplate").len()
            ),
            (&uid, planes, 2),
            "{self:?}"
        );
        site.assert_empty_plan();

        self.finish(site, "destroy", self.writes[2]);
        site.assert_nothing_left();
        assert!(
            site.names("Lease").is_empty() && site.instance(TENANT).is_none(),
            "{self:?}"
        );
        [created, rotated, count()]
    }

    fn finish(self, site: &Site, command: &str, write: Option<usize>) {
        site.proxy().clear();
        let arguments = [command, "-auto-approve"];
        let Some(write) = write else {
            site.run(&arguments).assert_success();
            return;
        };
        let first = self.disturb(site, &arguments, write);
        if first.succeeded() {
            return;
        }
        assert!(
            [Disruption::Kill, Disruption::CtrlC].contains(&self.disruption),
            "{self:?} was not ridden out: {first}"
        );
        let (cluster, is_tracked) = (
            site.client.get("Cluster", &site.id("one")),
            site.instance(TENANT).is_some(),
        );
        assert!(
            self.disruption == Disruption::Kill || cluster.is_none() || is_tracked,
            "{self:?} saved no state"
        );
        let is_finished = cluster.is_some_and(|cluster| {
            cluster["metadata"]["annotations"]["terraform-provider-kaas/unfinished"].is_null()
        });
        if is_finished && !is_tracked && command == "apply" && site.names("Lease").is_empty() {
            // The one case that needs a hand: a kill after the Lease is released, before the state is saved.
            site.apply_fails()
                .assert_says(&format!("id = {:?}", site.id("one")));
            site.import(TENANT, &site.id("one"));
        }
        let next = site.run(&arguments);
        assert!(next.succeeded(), "{self:?} is stuck: {next}");
    }

    fn disturb(self, site: &Site, arguments: &[&str], write: usize) -> Output {
        let signals = Arc::<OnceLock<Signals>>::default();
        let target = Arc::clone(&signals);
        let faults = match self.disruption {
            Disruption::LostReply => vec![Fault::LoseReply(Duration::from_secs(2))],
            Disruption::Kill => vec![Fault::call(move || target.wait().kill())],
            Disruption::CtrlC => vec![Fault::call(move || {
                target.wait().interrupt();
                // So that the signal finds the write still in flight.
                std::thread::sleep(Duration::from_millis(300));
            })],
            // Each counts only the writes that those before it have let through.
            Disruption::ServerErrors => {
                vec![Fault::Status(429), Fault::Status(500), Fault::Html(502)]
            }
            Disruption::Hang => vec![Fault::Hang],
        };
        let faults: Vec<_> = faults
            .into_iter()
            .map(|fault| {
                site.proxy()
                    .inject(When::matching(is_counted).nth(write), fault)
            })
            .collect();
        let run = site.spawn(arguments);
        signals.get_or_init(|| run.signals());
        let output = run.wait();
        site.proxy().come_up();
        assert!(faults[0].fired(), "{self:?} never fired: {output}");
        output
    }
}

fn setting(name: &str, otherwise: usize) -> usize {
    std::env::var(name).map_or(otherwise, |text| text.parse().expect("a number"))
}

/// The writes that an undisturbed life is sure to make. The garbage collector may beat a delete to
/// any of the parts, so only its root and its Lease are certain.
fn writes(form: Form) -> [usize; 3] {
    match form {
        Form::Class => [14, 10, 6],
        Form::Manifests => [12, 12, 4],
        Form::Waves => [14, 14, 6],
    }
}

fn run_all(lives: Vec<Life>, prepare: fn(&Workspace)) {
    let queue = Mutex::new(lives.into_iter());
    std::thread::scope(|scope| {
        for cli in Cli::BOTH
            .into_iter()
            .cycle()
            .take(setting("FAULTS_JOBS", 5))
        {
            let lives = std::iter::from_fn(|| queue.lock().unwrap().next());
            scope.spawn(move || {
                for life in lives {
                    let site = Site::on_lab(cli, Version::V1beta2);
                    prepare(&site);
                    life.run(&site);
                    println!("{life:?} under {cli:?}: passed");
                }
            });
        }
    });
}

#[test]
fn a_sample_of_interruptions_all_end_well() {
    let mut random = fastrand::Rng::with_seed(setting("FAULTS_SEED", 1) as u64);
    let forms = FORMS.into_iter().cycle().skip(random.usize(..2));
    let life = |(disruption, form)| Life {
        form,
        disruption,
        writes: writes(form).map(|count| Some(random.usize(1..=count))),
    };
    let lives = DISRUPTIONS.into_iter().zip(forms).map(life);
    run_all(lives.collect(), Workspace::shorten_leases);
}

#[test]
#[ignore = "slow"]
fn the_whole_matrix_ends_well() {
    let mut lives = Vec::new();
    for form in FORMS {
        let [created, rotated, deleted] = Life {
            form,
            disruption: Disruption::Kill,
            writes: [None; 3],
        }
        .run(&Site::new());
        let counts = writes(form);
        assert!(
            [created, rotated] == counts[..2] && deleted >= counts[2],
            "{form:?} makes {:?} writes",
            [created, rotated, deleted]
        );
        for write in 1..=created.max(rotated) {
            lives.extend(DISRUPTIONS.map(|disruption| Life {
                form,
                disruption,
                writes: counts.map(|count| (write <= count).then_some(write)),
            }));
        }
    }
    run_all(lives, |_| {});
}

#[test]
#[ignore = "slow"]
fn a_kill_at_any_write_of_a_wave_resumes() {
    let life = |write| Life {
        form: Form::Waves,
        disruption: Disruption::Kill,
        writes: [None, Some(write), None],
    };
    let lives = (1..=writes(Form::Waves)[1]).map(life);
    run_all(lives.collect(), Workspace::shorten_leases);
}
