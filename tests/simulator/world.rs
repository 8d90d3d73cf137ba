//! Two clusters and two states, and what each event does to them.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    cluster::Cluster,
    config::{Config, Resource, Site},
    event::{Command, Event, Fault, Mishap, Subject},
    network::{Network, Write},
    people::{self, Chore},
    rules::{self, Ledger, Limit, Rule, Violation},
    stages::Rollout,
    state::{Plan, Workspace, current},
    terraform::{Run, Terraform},
};

/// How a command went.
#[derive(Clone, Default)]
pub struct Report {
    pub error: Option<String>,
    /// The warnings of its plan and its apply.
    pub said: Vec<String>,
    pub plan: Option<Arc<Plan>>,
    pub writes: Vec<Write>,
    pub took: Duration,
}

impl Report {
    pub fn has_changes(&self) -> bool {
        (self.plan.as_ref()).is_some_and(|plan| !plan.changes.is_empty())
    }
}

/// An event that has happened. An ending appears as the events that it was made of.
#[derive(Clone)]
pub struct Step {
    pub event: Event,
    pub report: Option<Report>,
    /// The world afterwards, as [`World::summary`] gives it.
    pub summary: Vec<String>,
}

#[derive(Clone)]
pub struct World {
    pub site: Arc<Site>,
    pub subject: Subject,
    pub clusters: [(Cluster, Ledger); 2],
    /// Which of the clusters the kubeconfig leads to.
    pub context: usize,
    pub workspaces: [Workspace; 2],
    clock: i64,
    /// Whether anything has happened after which `a` may have to take back what it made.
    pub is_contested: bool,
    pub has_changed_chart: bool,
    /// Whether a kill has left nothing to tell what it had made from another state's.
    pub has_lost_trail: bool,
    /// How many commands a fault has made fail.
    pub faults: usize,
    pub limits: BTreeSet<Limit>,
    pub commands: usize,
    /// Kept only if it is `Some`.
    pub steps: Option<Vec<Step>>,
}

impl World {
    pub fn new(subject: Subject, site: Arc<Site>) -> Self {
        let workspace = Workspace {
            config: Config::new(subject),
            state: Vec::new(),
            saved: None,
            known: None,
        };
        Self {
            site,
            subject,
            clusters: ["home", "away"]
                .map(|uid| (Cluster::new(uid.into(), subject), Ledger::default())),
            context: 0,
            workspaces: [workspace.clone(), workspace],
            clock: 0,
            is_contested: false,
            has_changed_chart: false,
            has_lost_trail: false,
            faults: 0,
            limits: BTreeSet::new(),
            commands: 0,
            steps: None,
        }
    }

    pub fn address(context: usize) -> String {
        format!("https://cluster-{context}.test")
    }

    pub fn cluster(&self) -> &Cluster {
        &self.clusters[self.context].0
    }

    /// Whether a command would reach the provider or change the state, as a destroy of nothing would not.
    pub fn has_use_for(&self, event: Event) -> bool {
        let Event::Run(state, command, _) = event else {
            return true;
        };
        let Workspace { config, state, .. } = &self.workspaces[state];
        let instance = |resource| current(state, resource).map(|at| &state[at]);
        let main = instance(config.main());
        match command {
            Command::Destroy | Command::DestroyNoRefresh | Command::Forget => !state.is_empty(),
            Command::Replace | Command::Taint => main.is_some_and(|main| !main.is_tainted),
            Command::Untaint => main.is_some_and(|main| main.is_tainted),
            Command::ReplaceClass => instance(Resource::Class).is_some(),
            Command::Import => self.commands > 0 && config.has(config.main()) && main.is_none(),
            Command::ImportClass => {
                self.commands > 0
                    && config.has(Resource::Class)
                    && instance(Resource::Class).is_none()
            }
            _ => true,
        }
    }

    /// The report is that of a command.
    pub fn happen(&mut self, event: Event) -> Result<Option<Report>, Violation> {
        self.clock += 1000;
        let (cluster, ledger) = &mut self.clusters[self.context];
        cluster.clock = self.clock;
        let (mut report, mut verdict) = (None, Ok(()));
        match event {
            Event::Mend => return self.mend().map(|()| None),
            Event::TearDown => return self.tear_down().map(|()| None),
            Event::Edit(state, name, value) => self.workspaces[state].config.set(name, value),
            Event::Run(state, command, fault) => {
                verdict = self.run(state, command, fault, report.insert(Report::default()));
            }
            Event::Kubectl(chore) => {
                Chore::named(chore, &self.site).act(cluster);
                ledger.in_charge.clear();
            }
            Event::Helm(command) => {
                people::helm(command, &self.site, cluster);
                // Helm loses track of what a failed revision has made.
                ledger.owed.retain(|_, (_, owner)| !owner.ends_with("/app"));
                ledger.in_charge.clear();
            }
            Event::Switch => self.context = 1 - self.context,
            Event::Rebuild => {
                let rebuilt = Cluster::new(format!("rebuilt{}", self.clock), self.subject);
                (*cluster, *ledger) = (rebuilt, Ledger::default());
            }
            Event::Hold | Event::Resume => cluster.hold(event == Event::Hold),
        }
        self.has_changed_chart |= self.commands > 0 && matches!(event, Event::Edit(0, "chart", _));
        self.is_contested |= matches!(
            event,
            Event::Kubectl(_)
                | Event::Helm(_)
                | Event::Switch
                | Event::Run(1, ..)
                | Event::Run(_, Command::Forget, _)
                | Event::Run(_, _, Some(Fault(Mishap::Meanwhile(_), _)))
        );
        if !matches!(event, Event::Edit(..)) {
            let cluster = &mut self.clusters[self.context].0;
            cluster.settle();
            cluster.now += 1_000_000;
            cluster.settle();
            cluster.replacements.clear();
        }
        let summary = self.steps.is_some().then(|| self.summary());
        if let (Some(steps), Some(summary)) = (&mut self.steps, summary) {
            steps.push(Step {
                event,
                report: report.clone(),
                summary,
            });
        }
        verdict.map(|()| report)
    }

    /// Whether the last write gave up a Lease, or marked a tenant as tracked again after a retry that took none.
    fn was_past_its_lease(&self, report: &Report) -> bool {
        let Some(last) = report.writes.last() else {
            return false;
        };
        let path = last.line.split('?').next().unwrap_or_default();
        let is_taken_back = |root: &Arc<manifest::Object>| {
            let create = root.annotation("terraform-provider-kaas/create");
            path.ends_with(&format!("/clusters/{}", root.name()))
                && create.is_some_and(|create| create.contains(r#""lease":"""#))
        };
        path.contains("/leases/") || self.cluster().objects().any(is_taken_back)
    }

    fn run(
        &mut self,
        state: usize,
        command: Command,
        fault: Option<Fault>,
        report: &mut Report,
    ) -> Result<(), Violation> {
        self.commands += 1;
        let (before, state_before) = (self.cluster().clone(), self.workspaces[state].state.clone());
        let network = Network::new(before.clone(), fault, Arc::clone(&self.site));
        let run = self.execute(state, command, &network, report);
        let is_killed = network.kill.is_cancelled();
        if is_killed && network.has(Mishap::Crash) {
            self.workspaces[state].state = state_before;
        }
        let (cluster, ledger) = &mut self.clusters[self.context];
        cluster.clone_from(&network.link.lock().cluster);
        let journal = std::mem::take(&mut cluster.journal);
        let is_raced = matches!(fault, Some(Fault(Mishap::Meanwhile(_), _)));
        if is_raced || matches!(command, Command::Import | Command::ImportClass) {
            ledger.in_charge.clear();
        }
        self.judge_operations((state, command, fault), report, &run, &journal, &before)?;
        if is_raced {
            self.clusters[self.context].1.in_charge.clear();
        }
        if let Some(bug) = &run.bug {
            let is_rebuilt = (self.workspaces[state].state.iter())
                .any(|stored| stored.text("cluster_uid") != before.uid);
            if !(command == Command::ApplySaved && is_rebuilt && bug.contains("final plan")) {
                return Rule::SuccessIsReal.broken(bug);
            }
            self.limits.insert(Limit::Rebuilt);
        }
        self.check_tracked(command, self.limit_met(&run, report, &before, is_killed))?;
        self.faults += usize::from(fault.is_some() && report.error.is_some());
        self.has_lost_trail |=
            is_killed && (network.has(Mishap::Crash) || self.was_past_its_lease(report));
        let is_fresh = matches!(
            command,
            Command::Apply | Command::ApplyUnknownName | Command::Replace | Command::ReplaceClass
        );
        let is_heard = !report.said.iter().any(|said| {
            said.starts_with("Another state")
                || said.starts_with("Could not refresh")
                || (said.starts_with("There is drift") && said.contains("this state applied"))
        });
        let Some(plan) = &run.plan else {
            return Ok(());
        };
        let (cluster, ledger) = &mut self.clusters[self.context];
        let is_success = is_fresh && is_heard && !is_raced && report.error.is_none();
        if is_success {
            rules::check_success(&plan.config, &self.site, cluster, ledger)?;
        }
        cluster.has_been_manual |= plan.config.get("strategy") == "on-delete";
        cluster.settle();
        let rollout = Rollout {
            site: &self.site,
            config: &plan.config,
            changes: &journal,
            before: &before,
            after: cluster,
            error: report.error.as_deref().unwrap_or_default(),
            is_faulty: fault.is_some(),
            is_raced,
        };
        rollout.judge(&mut self.limits)?;
        if is_success {
            rollout.check_success()?;
        }
        Ok(())
    }

    /// Runs a command in a runtime of its own, so that a kill ends every task.
    fn execute(
        &mut self,
        state: usize,
        command: Command,
        network: &Arc<Network>,
        report: &mut Report,
    ) -> Run {
        let mut terraform = Terraform {
            site: &self.site,
            network: Arc::clone(network),
            server: Self::address(self.context),
            run: Run::default(),
            said: Vec::new(),
            calling: None,
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build();
        runtime.unwrap().block_on(async {
            let began = Instant::now();
            network.link.lock().tick();
            let work = Box::pin(terraform.command(command, &mut self.workspaces[state]));
            report.error = tokio::select! {
                biased;
                () = network.kill.cancelled() => Some("killed".into()),
                () = tokio::time::sleep(Duration::from_hours(3)) => panic!("the command never ends"),
                result = work => result.err(),
            };
            report.took = began.elapsed();
            network.link.lock().tick();
        });
        terraform.run.unheard = terraform.take_warnings();
        let Terraform { run, said, .. } = terraform;
        let planned = run.plan.iter().flat_map(|plan| &plan.said);
        let applied = run.operations.iter().flat_map(|operation| &operation.said);
        report.said = planned.chain(applied).cloned().chain(said).collect();
        report.plan.clone_from(&run.plan);
        report.writes = std::mem::take(&mut network.link.lock().writes);
        run
    }
}
