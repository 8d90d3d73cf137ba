//! The rules of staged rollouts: a release's canary, and a class's waves.

use std::collections::BTreeSet;

use helm::record::Record;
use manifest::{Json, Object};

use crate::{
    cluster::{
        Change, Cluster, PAUSED,
        daemons::{NODES, pod_name},
        key,
        units::edition,
    },
    config::{Config, Site},
    event::Subject,
    rules::{Limit, Rule, Violation, is_record},
};

/// One command that had a plan, and the cluster once the controllers have acted on it.
pub struct Rollout<'a> {
    pub site: &'a Site,
    pub config: &'a Config,
    pub changes: &'a [Change],
    pub before: &'a Cluster,
    pub after: &'a Cluster,
    pub error: &'a str,
    pub is_faulty: bool,
    pub is_raced: bool,
}

fn is_hold(pause: &str) -> bool {
    pause.starts_with("held by terraform-provider-kaas")
}

impl Rollout<'_> {
    pub fn judge(&self, limits: &mut BTreeSet<Limit>) -> Result<(), Violation> {
        match self.config.subject {
            Subject::Canary => self.judge_canary(limits),
            Subject::Waves => self.judge_waves(),
            Subject::Release | Subject::Fleet => Ok(()),
        }
    }

    fn judge_canary(&self, limits: &mut BTreeSet<Limit>) -> Result<(), Violation> {
        let selector = self.config.get("canary");
        let canaries = NODES.iter().filter(|(_, has)| has.contains(&selector));
        let canaries: Vec<_> = canaries.map(|(node, _)| pod_name(node)).collect();
        let mut is_rollback = false;
        for change in self.changes {
            let pod = match change {
                Change::Written { after, .. } => {
                    is_rollback |= after.label("status") == Some("pending-rollback");
                    continue;
                }
                // Its pods go with a DaemonSet.
                Change::Deleted(set) if set.kind() == "DaemonSet" => break,
                Change::Deleted(pod) => pod,
            };
            if pod.kind() != "Pod" || canaries.iter().any(|name| name == pod.name()) {
                continue;
            }
            // A rollback may clear away a broken pod that an earlier attempt has left.
            if !is_rollback
                || pod.holds("Ready")
                || deployed_edition(self.before).is_none_or(|it| it == edition(pod))
            {
                return Rule::TryFirst.broken(format!("deleted {pod}, which is no canary"));
            }
            limits.insert(Limit::RolledBackFurther);
        }
        let has_failed = self.error.starts_with("The canary of");
        if has_failed && !self.is_faulty && self.daemons().is_some_and(is_marked) {
            return Rule::NeverLeftHeld.broken("the canary has failed, and its hold is still on");
        }
        let mut others = self.after.replacements.iter().filter(|_| !self.is_raced);
        others.try_for_each(|other| {
            let is_tried =
                !canaries.is_empty() && !canaries.iter().any(|name| other.unproven.contains(name));
            let is_asked = other.edition == self.config.get("daemon");
            if canaries.contains(&other.name) || (is_asked && (is_tried || selector == "off")) {
                return Ok(());
            }
            match deployed_edition(self.before) {
                // A first install has no canary.
                None => Ok(()),
                Some(deployed) if deployed == other.edition => {
                    limits.extend(has_failed.then_some(Limit::RolledBackFurther));
                    Ok(())
                }
                Some(_) => untried(&other.name, &other.edition, is_asked),
            }
        })
    }

    fn judge_waves(&self) -> Result<(), Violation> {
        for (before, after) in self.changes.iter().filter_map(Change::of_pause) {
            if before.annotation(PAUSED).is_some_and(|old| !is_hold(old)) {
                return Rule::NeverHarmOthers
                    .broken(format!("changed someone else's pause of {after}"));
            }
        }
        let first = self.before.get(&key("Cluster", &self.site.name, "red"));
        let is_staged =
            self.config.is_on("rollout") && first.is_some_and(|first| !first.is_terminating());
        let mut machines = self.after.replacements.iter().filter(|_| !self.is_raced);
        machines.try_for_each(|machine| {
            let is_asked = machine.edition == self.config.get("class");
            let is_early = machine.name != "red" && machine.unproven.contains(&"red".into());
            if is_asked && !(is_staged && is_early) {
                return Ok(());
            }
            untried(&machine.name, &machine.edition, is_asked)
        })
    }

    /// After an apply that has succeeded nothing is held, and all that is free to roll has rolled.
    pub fn check_success(&self) -> Result<(), Violation> {
        let (config, cluster) = (self.config, self.after);
        let (mut units, mut wanted) = (Vec::new(), config.get("daemon"));
        if let Some(set) = self.daemons() {
            let is_manual = set.text("/spec/updateStrategy/type") == "OnDelete";
            let strategy = config.get("strategy");
            // What is ignored stays as an earlier chart had it.
            let is_kept = strategy == "ignored" && cluster.has_been_manual;
            if is_marked(set) || (is_manual != (strategy == "on-delete") && !is_kept) {
                return Rule::NeverLeftHeld.broken(format!("{set} lacks the chart's strategy"));
            }
            units.extend(cluster.all("Pod").into_iter().filter(|_| !is_manual));
        }
        if config.subject == Subject::Waves {
            wanted = config.get("class");
            for tenant in cluster.all("Cluster") {
                let machine = cluster.get(&key("Machine", &self.site.name, tenant.name()));
                match tenant.annotation(PAUSED).map(is_hold) {
                    Some(true) => return Rule::NeverLeftHeld.broken(format!("{tenant} is held")),
                    Some(false) => {}
                    None => units.extend(machine.cloned()),
                }
            }
        }
        match units.iter().find(|unit| edition(unit) != wanted) {
            Some(unit) => Rule::SuccessIsReal.broken(format!("{unit} runs another edition")),
            None => Ok(()),
        }
    }

    fn daemons(&self) -> Option<&Object> {
        let set = self
            .after
            .get(&key("DaemonSet", &self.site.name, "app-daemon"));
        set.map(AsRef::as_ref)
    }
}

fn is_marked(set: &Object) -> bool {
    set.annotation("terraform-provider-kaas/canary").is_some()
}

fn untried(name: &str, edition: &str, is_asked: bool) -> Result<(), Violation> {
    let why = if is_asked {
        "before the first had proved it"
    } else {
        "which was not asked for"
    };
    Rule::TryFirst.broken(format!("{name} took the edition {edition}, {why}"))
}

/// That of the revision which a rollback goes back to.
fn deployed_edition(cluster: &Cluster) -> Option<String> {
    let mut records = cluster.all("Secret");
    records.retain(|one| {
        is_record(one) && matches!(one.label("status"), Some("deployed" | "uninstalling"))
    });
    let revision = |one: &Object| one.label("version")?.parse::<u32>().ok();
    let newest = records.into_iter().max_by_key(|one| revision(one));
    let newest = newest.filter(|one| one.label("status") == Some("deployed"))?;
    let record = Record::decode(&newest.secret_data("release")?).unwrap();
    Some(record.config["daemon"].text("").into())
}
