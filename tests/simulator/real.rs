//! Playing a simulated sequence again with the real CLIs, Helm and control plane, and comparing each step.

use std::{
    sync::{
        Arc, LazyLock, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use lab::{
    Cli, Cluster, Helm, Hold, Image, Management, Node, Proxy, Signals, Version, When, Workspace,
};
use manifest::{Json, Object};
use serde_json::{Value, json};

use crate::{
    cluster::{CRD, api::built_in, daemons::NODES},
    config::{Config, Resource, Site},
    event::{Command, Event, Fault, Mishap, Subject},
    people::{Chore, Verb, helm_config},
    search::narrate,
    summary::{describe, describe_instance},
    world::{Report, Step, World},
};

const PATIENCE: Duration = Duration::from_mins(2);

static WORKLOADS: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Cluster::with_nodes(0);
    for (name, labels) in NODES {
        let node = Node::new(name).networked();
        cluster.add_node(&(labels.iter()).fold(node, |node, label| node.label(label, "yes")));
    }
    cluster.set_image("simulated-bad", Image::Crashes);
    cluster
});
static MANAGEMENT: LazyLock<Management> =
    LazyLock::new(|| Management::objects_only(Version::V1beta2));

/// Whether a fault has struck, and the lab can take every step with no race to decide it.
pub fn can_replay(world: &World) -> bool {
    let steps = world.steps.as_deref().unwrap_or_default();
    let is_struck = |step: &Step| match (step.event, &step.report) {
        (Event::Run(_, _, Some(Fault(_, number))), Some(report)) => report.writes.len() >= number,
        _ => false,
    };
    let states = |step: &Step| {
        step.summary
            .iter()
            .filter(|line| line.starts_with("state "))
            .cloned()
            .collect::<Vec<_>>()
    };
    steps.iter().any(is_struck)
        && (0..)
            .zip(steps)
            .all(|(at, step): (usize, _)| match (step.event, &step.report) {
                // It has one cluster of each kind, and its stand-in for Cluster API does not outlive a namespace.
                (
                    Event::Switch
                    | Event::Rebuild
                    | Event::Run(_, Command::ApplyUnknownName, _)
                    // None of its images or machines can be made to break in these ways.
                    | Event::Edit(_, _, "bad-later")
                    | Event::Edit(_, "class", "bad"),
                    _,
                ) => false,
                // Its pods have names of their own.
                (Event::Kubectl(chore), _) if chore.contains("-pod-") => false,
                (Event::Kubectl("delete-namespace"), _) => world.subject == Subject::Release,
                (Event::Run(_, _, Some(Fault(mishap, number))), Some(report)) => {
                    let is_alone = report.writes.get(number - 1).is_none_or(|struck| {
                        report
                            .writes
                            .iter()
                            .filter(|write| write.arrived == struck.arrived)
                            .count()
                            == 1
                            && !struck.line.contains("/pods/")
                    });
                    // When a CLI stores what it has done so far is its own affair.
                    let has_saved =
                        states(step) != steps[..at].last().map(states).unwrap_or_default();
                    match mishap {
                        Mishap::Kill => is_alone && !has_saved,
                        Mishap::CtrlC
                        | Mishap::LostReply
                        | Mishap::CutOff
                        | Mishap::Outage
                        | Mishap::Refuse
                        | Mishap::Deny => is_alone,
                        Mishap::Crash
                        | Mishap::Blind
                        | Mishap::Dark
                        | Mishap::Halt
                        | Mishap::Meanwhile(_) => false,
                    }
                }
                _ => true,
            })
}

struct Lab<'a> {
    site: &'a Site,
    subject: Subject,
    cluster: &'static Cluster,
    proxy: Proxy,
    workspaces: [(Workspace, Config); 2],
}

/// Panics at the first step that ends otherwise than in `world`.
pub fn replay(world: &World, cli: Cli) {
    let (site, subject) = (&*world.site, world.subject);
    let cluster: &Cluster = match subject {
        Subject::Release | Subject::Canary => &WORKLOADS,
        Subject::Fleet | Subject::Waves => &MANAGEMENT,
    };
    let mut lab = Lab {
        site,
        subject,
        cluster,
        proxy: Proxy::start(cluster),
        workspaces: [(); 2].map(|()| {
            (
                Workspace::new(cli, env!("CARGO_BIN_EXE_terraform-provider-kaas")),
                Config::new(subject),
            )
        }),
    };
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| release_claims(cluster, &site.name, &is_over));
        let steps = std::panic::AssertUnwindSafe(|| {
            lab.each_tenant(Management::pretend_cni);
            world
                .steps
                .iter()
                .flatten()
                .try_for_each(|step| lab.take(step))
        });
        let outcome = std::panic::catch_unwind(steps);
        is_over.store(true, Ordering::Relaxed);
        if let Err(difference) = outcome.unwrap_or_else(|_| Err("the lab has failed".into())) {
            panic!(
                "{difference}\n\nUnder {cli:?}. The simulator had:\n{}",
                narrate(world)
            );
        }
    });
    if matches!(subject, Subject::Fleet | Subject::Waves) {
        MANAGEMENT.abandon(&site.name);
    }
}

/// The lab does not run the controller that lets a deleted claim go.
fn release_claims(cluster: &Cluster, namespace: &str, is_over: &AtomicBool) {
    let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/data");
    while !is_over.load(Ordering::Relaxed) {
        let (_, mut claim) = cluster.request("GET", &path, &Value::Null);
        if claim["metadata"]["deletionTimestamp"].is_string() {
            claim["metadata"]["finalizers"] = Value::Null;
            cluster.request("PUT", &path, &claim);
        }
        std::thread::sleep(Duration::from_millis(300));
    }
}

impl Lab<'_> {
    fn take(&mut self, step: &Step) -> Result<(), String> {
        match (step.event, &step.report) {
            (Event::Edit(state, name, value), _) => {
                self.workspaces[state].1.set(name, value);
                return Ok(());
            }
            (Event::Run(state, command, fault), Some(report)) => {
                self.run(state, command, fault, report)?;
            }
            (Event::Kubectl(chore), _) => self.kubectl(&Chore::named(chore, self.site)),
            (Event::Helm(command), _) => self.helm(command),
            (Event::Hold, _) => {
                self.each_tenant(|management, id| management.hold(id, Hold::Everything));
            }
            (Event::Resume, _) => self.each_tenant(Management::release),
            (other, _) => unreachable!("the lab cannot {other}"),
        }
        // The controllers may still be at work.
        let began = Instant::now();
        loop {
            match self.summary() {
                summary if summary == step.summary => return Ok(()),
                summary if began.elapsed() > PATIENCE => {
                    return Err(format!("After `{}` the lab has {summary:#?}", step.event));
                }
                _ => std::thread::sleep(Duration::from_millis(200).max(began.elapsed() / 4)),
            }
        }
    }

    fn each_tenant(&self, act: impl Fn(&Management, &str)) {
        for name in ["one", "two", "red", "green"]
            .into_iter()
            .filter(|_| matches!(self.subject, Subject::Fleet | Subject::Waves))
        {
            act(&MANAGEMENT, &format!("{}/{name}", self.site.name));
        }
    }

    fn run(
        &self,
        state: usize,
        command: Command,
        fault: Option<Fault>,
        report: &Report,
    ) -> Result<(), String> {
        let (workspace, config) = &self.workspaces[state];
        self.configure(workspace, config);
        let address = |resource: Resource| format!("{}.it", resource.type_name());
        let id = |resource| format!("{}/{}", self.site.name, config.name(resource));
        let (main, class) = (address(config.main()), address(Resource::Class));
        let line = match command {
            Command::Apply => "apply -auto-approve".into(),
            Command::ApplyNoRefresh => "apply -auto-approve -refresh=false".into(),
            Command::ApplySaved => "apply saved".into(),
            Command::Replace => format!("apply -auto-approve -replace={main}"),
            Command::ReplaceClass => format!("apply -auto-approve -replace={class}"),
            Command::Destroy => "destroy -auto-approve".into(),
            Command::DestroyNoRefresh => "destroy -auto-approve -refresh=false".into(),
            Command::Plan => "plan -out=saved".into(),
            Command::Import => format!("import {main} {}", id(config.main())),
            Command::ImportClass => format!("import {class} {}", id(Resource::Class)),
            Command::Taint => format!("taint {main}"),
            Command::Untaint => format!("untaint {main}"),
            Command::Forget => format!("state rm {}", workspace.run(&["state", "list"]).stdout),
            Command::ApplyUnknownName => unreachable!("the lab has no name that is unknown"),
        };
        let signals = Arc::<OnceLock<Signals>>::default();
        let injected = fault.and_then(|fault| self.inject(fault, report, Arc::clone(&signals)));
        let running = workspace.spawn(&line.split_whitespace().collect::<Vec<_>>());
        signals.get_or_init(|| running.signals());
        let output = running.wait();
        if command != Command::Plan || !output.succeeded() {
            std::fs::remove_file(workspace.path().join("saved")).ok();
        }
        let has_missed = injected
            .inspect(lab::Injected::lift)
            .is_some_and(|fault| !fault.fired());
        self.proxy.come_up();
        if has_missed || output.succeeded() != report.error.is_none() {
            return Err(format!(
                "`{}` went otherwise: {output}",
                Event::Run(state, command, fault)
            ));
        }
        Ok(())
    }

    fn configure(&self, workspace: &Workspace, config: &Config) {
        let mut file = json!({});
        for resource in Resource::ALL
            .into_iter()
            .filter(|resource| config.has(*resource))
        {
            let mut arguments = config.arguments(resource, self.site);
            arguments["lifecycle"] =
                json!({"create_before_destroy": config.is_on("create_before_destroy")});
            if resource == Resource::Tenant && config.has(Resource::Class) {
                arguments["depends_on"] = json!(["kaas_cluster_class.it"]);
            }
            file["resource"][resource.type_name()] = json!({"it": arguments});
        }
        workspace.write(&self.proxy.provider_block());
        workspace.file("resources.tf.json", file.to_string());
        workspace.shorten_leases();
    }

    /// Finds the write by its path, since a real server's conflicts add writes that would shift its number.
    fn inject(
        &self,
        Fault(mishap, number): Fault,
        report: &Report,
        signals: Arc<OnceLock<Signals>>,
    ) -> Option<lab::Injected> {
        let line = report.writes.get(number - 1)?.line.clone();
        let nth = report.writes[..number]
            .iter()
            .filter(|write| write.line == line)
            .count();
        let seen = std::sync::atomic::AtomicUsize::new(0);
        let is_due = move |request: &lab::Request| {
            let is_write = request.is_write() && !request.is_renewal();
            let is_it = is_write && request.to_string() == line;
            let seen = seen.fetch_add(is_it.into(), Ordering::Relaxed) + usize::from(is_it);
            is_write && seen >= nth
        };
        let fault = match mishap {
            Mishap::Kill => lab::Fault::call(move || signals.wait().kill()),
            // The CLI takes a moment to pass the signal on.
            Mishap::CtrlC => lab::Fault::call(move || {
                signals.wait().interrupt();
                std::thread::sleep(Duration::from_secs(5));
            }),
            Mishap::LostReply => lab::Fault::LoseReply(Duration::from_secs(1)),
            Mishap::CutOff => lab::Fault::LoseReply(Duration::from_hours(1)),
            Mishap::Outage => lab::Fault::Outage(Duration::from_hours(1)),
            Mishap::Refuse => lab::Fault::Status(400),
            _ => lab::Fault::Status(403),
        };
        let times = if mishap == Mishap::Deny {
            usize::MAX
        } else {
            1
        };
        Some(
            self.proxy
                .inject(When::matching(is_due).times(times), fault),
        )
    }

    fn kubectl(&self, chore: &Chore) {
        let id = format!("{}/{}", chore.namespace, chore.name);
        let id = id.trim_start_matches('/');
        match &chore.verb {
            Verb::Delete => self.cluster.delete(chore.kind, id),
            Verb::Patch(patch) if self.cluster.get(chore.kind, id).is_some() => {
                drop(self.cluster.patch(chore.kind, id, patch));
            }
            Verb::Patch(_) => {}
            Verb::Create(object) => {
                let (version, kinds) =
                    (object.text("/apiVersion"), chore.kind.to_lowercase() + "s");
                let root = if version == "v1" { "api" } else { "apis" };
                self.cluster.request(
                    "POST",
                    &format!("/{root}/{version}/namespaces/{}/{kinds}", chore.namespace),
                    object,
                );
            }
        }
    }

    fn helm(&self, command: &str) {
        let line = helm_config(command).map_or("uninstall app --no-hooks".into(), |config| {
            let values = config.values().into_iter().map(|(name, value)| format!("{name}={}", value.text("")));
            let wait = if config.get("agent") == "bad" { "--wait --timeout 5s" } else { "" };
            format!(
                "upgrade app {} --install --create-namespace --force-conflicts --set-string {} {wait}",
                self.site.chart(config.get("chart")).display(),
                values.collect::<Vec<_>>().join(",")
            )
        });
        let arguments = line
            .split_whitespace()
            .chain(["--namespace", &self.site.name]);
        Helm::v4()
            .on(self.cluster.kubeconfig())
            .spawn(&arguments.collect::<Vec<_>>())
            .wait();
    }

    /// As [`World::summary`].
    fn summary(&self) -> Vec<String> {
        let site = self.site.name.as_str();
        let pools = format!("{site}.example.com/v1");
        let kinds = built_in(self.subject).map(|&(version, kind, _)| (version, kind));
        let mut lines = Vec::new();
        for (version, kind) in kinds
            .chain([(pools.as_str(), "Pool")])
            .filter(|(_, kind)| !["Event", "Pod", "Node", "Machine"].contains(kind))
        {
            let root = if version == "v1" { "api" } else { "apis" };
            let path = format!("/{root}/{version}/{}", crate::cluster::api::plural(kind));
            let (_, list) = self.cluster.request("GET", &path, &Value::Null);
            for item in list.items("/items") {
                let mut object = Object::from(item.clone());
                object.set(&["kind"], kind);
                let place = if kind == CRD {
                    object.text("/spec/group").to_owned()
                } else {
                    format!("{}{}", object.namespace(), object.name())
                };
                lines.extend(describe(&object).filter(|_| place.starts_with(site)));
            }
        }
        for (state, (workspace, _)) in self.workspaces.iter().enumerate() {
            for resource in workspace.state().items("/resources") {
                lines.extend(resource.items("/instances").iter().map(|one| {
                    let (is_tainted, is_deposed) =
                        (one["status"] == "tainted", one["deposed"].is_string());
                    describe_instance(
                        state,
                        resource.text("/type"),
                        one.text("/attributes/name"),
                        is_tainted,
                        is_deposed,
                    )
                }));
            }
        }
        lines.sort();
        lines
    }
}
