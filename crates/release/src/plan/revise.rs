//! The plans that bring a revision about: install, resume, upgrade, repair and rollback.
//!
//! The record is stored first and marked `deployed` last. So wherever a plan stops, the cluster
//! says what was begun.

use std::collections::{BTreeMap, BTreeSet};

use apiserver::Write;
use helm::record::{Record, Status};
use manifest::{Id, Json, Object, ObjectKey, Ownership, Token, order::stages};

use super::{
    changes::Change,
    crds::check_stored_versions,
    diff::Diff,
    ownership::{Claim, claim},
    rollout::Rollout,
    state::{self, Action, State},
    steps::{Namespace, Plan, Step},
};
use crate::{
    error::{Conflict, Error},
    history::{Entry, INSTALLED, Trim},
    objects::is_home,
    observe::Observed,
    revision::Revision,
    spec::{ADOPTED, Spec},
};

/// What a plan cannot work out for itself.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub now: jiff::Timestamp,
    /// For a new token.
    pub random: u64,
}

pub struct Planner<'a> {
    pub id: &'a Id,
    pub spec: &'a Spec,
    pub observed: &'a Observed,
    pub stamp: Stamp,
}

impl Planner<'_> {
    pub fn plan(
        &self,
        ownership: &Ownership,
        mut wanted: Revision,
        chart_digest: Option<&str>,
    ) -> Result<Plan, Error> {
        let (history, options) = (&self.observed.history, &self.spec.options);
        let is_deployed = state::is_deployed(history, &wanted.record);
        let diff = Diff::new(self.id, self.spec, &wanted, self.observed, is_deployed);
        let action = State::of(history, &wanted.record, !diff.is_empty()).action();
        let claim = claim(
            ownership,
            self.observed,
            &wanted,
            !action.adds_revision(),
            options,
        )?;
        self.check_reviewed(&diff)?;
        for object in diff.crds.written.iter().chain(&diff.unsettled) {
            check_stored_versions(object, self.observed)?;
        }
        let token = ownership.token(
            history.token().as_ref(),
            self.stamp.now.as_microsecond(),
            self.stamp.random,
        );

        let mut record = self.record(action, &wanted.record);
        self.spec.sign(&mut record, chart_digest);
        let foreign = diff.foreign();
        let was_adopting =
            || (history.records_in_effect()).any(|record| record.annotation(ADOPTED).is_some());
        if history.last_deployed().is_none() && (!foreign.is_empty() || was_adopting()) {
            record.set_annotation(ADOPTED, "true");
        }
        let mut conflicts = Vec::from_iter((claim == Claim::Refused).then_some(Conflict::Exists));
        if !foreign.is_empty() && !options.take_ownership {
            conflicts.push(Conflict::ForeignObjects(foreign));
        }

        let steps = self.steps(action, &record, Some(&token), &wanted, &diff);
        let (changes, namespace) = (diff.changes(), self.namespace(&wanted));
        let spent = self.spent(record.revision, &wanted);
        let stale_crds = diff.crds.stale.iter().map(|crd| crd.reference()).collect();
        let left_alone = diff.left_missing();
        // The same run may remove the release that a create finds, as a replacement does.
        let is_certain = conflicts.is_empty()
            && self.observed.unreadable.objects.is_empty()
            && (*ownership != Ownership::New || history.is_absent());
        wanted.record = record;
        Ok(Plan {
            action,
            changes,
            decoy: None,
            is_untried: false,
            is_blocked: false,
            is_certain,
            stale_crds,
            left_alone,
            claim,
            conflicts,
            token: Some(token),
            revision: wanted,
            namespace,
            steps,
            spent,
        }
        .with_hooks(history.last_deployed_record()))
    }

    /// The plan back to `deployed`, the last revision that was wholly in place.
    ///
    /// It deletes none of `spared`, and lists as kept those that it would have.
    pub fn rollback(
        &self,
        token: Option<Token>,
        mut deployed: Revision,
        spared: &BTreeSet<ObjectKey>,
    ) -> Plan {
        let action = Action::Rollback;
        deployed.record = self.record(action, &deployed.record);
        let mut diff = Diff::new(self.id, self.spec, &deployed, self.observed, false);
        let left_alone = diff.leave_to_others();
        let kept = (diff.stale).extract_if(.., |live| spared.contains(&live.key()));
        let unread = (diff.stale_unread).extract_if(.., |old| spared.contains(&old.key()));
        let kept = kept.chain(unread);
        let mut changes: Vec<_> = kept.map(|live| Change::Keep.of(live)).collect();
        changes.extend(diff.changes());
        Plan {
            action,
            changes,
            decoy: None,
            is_untried: false,
            is_blocked: false,
            is_certain: true,
            stale_crds: Vec::new(),
            left_alone,
            claim: Claim::Own,
            conflicts: Vec::new(),
            steps: self.steps(action, &deployed.record, token.as_ref(), &deployed, &diff),
            token,
            revision: deployed,
            namespace: None,
            spent: Vec::new(),
        }
    }

    /// What is left of `plan` once its first hooks have run, as `record` says they have.
    pub fn rest(&self, mut plan: Plan, record: Record) -> Plan {
        let mut diff = Diff::new(self.id, self.spec, &plan.revision, self.observed, false);
        let planned = (plan.changes.iter()).filter(|one| one.change == Change::Delete);
        let planned: BTreeSet<ObjectKey> = planned.map(|one| one.object.key()).collect();
        diff.stale.retain(|live| planned.contains(&live.key()));
        diff.stale_unread.retain(|old| planned.contains(&old.key()));
        if plan.action == Action::Rollback {
            plan.left_alone = diff.leave_to_others();
        }
        let steps = self.convergence(
            plan.action,
            &record,
            plan.token.as_ref(),
            &plan.revision,
            &diff,
        );
        plan.revision.record = record;
        Plan { steps, ..plan }
    }

    /// Refuses to delete what Terraform's plan may not have shown.
    fn check_reviewed(&self, diff: &Diff) -> Result<(), Error> {
        let Observed {
            history, written, ..
        } = self.observed;
        let Some(reviewed) = &self.spec.reviewed else {
            return Ok(());
        };
        let listed = reviewed.overtaken_in(history).map(|seen| {
            (history.records_in_effect().zip(written))
                .filter(|(record, _)| record.revision <= seen)
                .flat_map(|(_, written)| written.keys().cloned())
                .collect()
        });
        let doomed = [&diff.stale[..], &diff.stale_unread].concat();
        reviewed.check_deletes(&doomed, listed.as_ref())
    }

    /// The records beyond `max_history` that say nothing which the last deployed one and `wanted` do not.
    fn spent(&self, revision: u32, wanted: &Revision) -> Vec<(Entry, Trim)> {
        let (history, observed) = (&self.observed.history, self.observed);
        let wanted: BTreeMap<ObjectKey, &Object> =
            (wanted.objects.iter().map(|object| (object.key(), object))).collect();
        let is_covered = |(key, object): (&ObjectKey, &Object)| {
            let deployed = observed.deployed(object);
            deployed == Some(object)
                || wanted
                    .get(key)
                    .is_some_and(|&wanted| deployed != Some(wanted))
        };
        let needed =
            history
                .records_in_effect()
                .zip(&observed.written)
                .filter(|(record, written)| {
                    Some(record.revision) == history.last_deployed()
                        || !written.iter().all(is_covered)
                });
        let needed: Vec<u32> = needed.map(|(record, _)| record.revision).collect();
        let excess = match self.spec.options.max_history {
            0 => 0,
            most => (history.entries.range(..revision).count() + 1).saturating_sub(most),
        };
        let older = history.entries.range(..revision).map(|(_, entry)| entry);
        let spent = older.filter(|entry| !needed.contains(&entry.revision));
        spent
            .take(excess)
            .map(|entry| (entry.clone(), Trim::Delete))
            .collect()
    }

    /// The record as the plan first stores it.
    fn record(&self, action: Action, wanted: &Record) -> Record {
        let history = &self.observed.history;
        let mut record = match history.newest_record() {
            Some(newest) if !action.adds_revision() => newest.clone(),
            Some(_) | None => history.as_next(wanted.clone()),
        };
        if let Some((verb, status, _)) = self.wording(action) {
            let now = self.stamp.now.to_string();
            record
                .info
                .first_deployed
                .get_or_insert_with(|| now.clone());
            record.info.last_deployed = Some(now);
            record.info.status = status;
            record.info.description = format!("Preparing {verb}");
            "ssa".clone_into(&mut record.apply_method);
        } else if let Some(description) = &self.spec.options.description {
            record.info.description.clone_from(description);
        }
        record
    }

    /// Helm's words for an action that it records: its verb, its status while under way, and its description once done.
    fn wording(&self, action: Action) -> Option<(&'static str, Status, String)> {
        let done = |usual: &str| {
            (self.spec.options.description.clone()).unwrap_or_else(|| usual.to_owned())
        };
        Some(match (action, self.observed.history.last_deployed()) {
            (Action::Repair | Action::Keep | Action::Uninstall, _) => return None,
            (Action::Rollback, Some(to)) => (
                "rollback",
                Status::PendingRollback,
                format!("Rollback to {to}"),
            ),
            (_, Some(_)) => ("upgrade", Status::PendingUpgrade, done("Upgrade complete")),
            (_, None) => ("install", Status::PendingInstall, done(INSTALLED)),
        })
    }

    fn steps(
        &self,
        action: Action,
        record: &Record,
        token: Option<&Token>,
        wanted: &Revision,
        diff: &Diff,
    ) -> Vec<Step> {
        let mut steps = Vec::new();
        if action.adds_revision() {
            steps.push(Step::CreateRecord);
        } else if action == Action::Resume {
            steps.push(Step::UpdateRecord);
        }
        steps.extend(self.crds(wanted, diff));
        if let Some(event) = self
            .event("pre", action)
            .filter(|event| record.has_hooks_due(event))
        {
            steps.extend([
                Step::RunHooks(event),
                Step::UpdateRecord,
                Step::ObserveAgain,
            ]);
        }
        steps.extend(self.convergence(action, record, token, wanted, diff));
        steps
    }

    /// The steps from the first object's write to the end.
    fn convergence(
        &self,
        action: Action,
        record: &Record,
        token: Option<&Token>,
        wanted: &Revision,
        diff: &Diff,
    ) -> Vec<Step> {
        let (history, options) = (&self.observed.history, &self.spec.options);
        let apply = |writes: Vec<Write>| {
            (!writes.is_empty()).then(|| Step::Apply(stages(writes, |write| write.object.kind())))
        };
        let (dropped, opened) = diff.relaxed_admission();
        let (mut obstacles, stale) = diff.stale_before_and_after();
        obstacles.retain(|live| !dropped.contains(live));
        let others = diff
            .unsettled
            .iter()
            .filter(|object| !opened.contains(object));
        let mut steps = Vec::from_iter(Step::delete(dropped, false));
        steps.extend(apply(
            opened.iter().map(|object| diff.write(object)).collect(),
        ));
        steps.extend(Step::delete(diff.replaced.clone(), true));
        let rollout = Rollout {
            action,
            options,
            wanted,
            observed: self.observed,
            writes: others.map(|object| diff.write(object)).collect(),
            obstacles,
        };
        steps.extend(rollout.steps());
        if let Some(event) = self
            .event("post", action)
            .filter(|event| record.has_hooks(event))
        {
            // A hook deletes or overwrites an object of its own name.
            let hooks = || record.hooks.iter().filter(|hook| hook.fires_on(&event));
            let twins = (wanted.objects.iter()).filter(|object| {
                hooks().any(|hook| hook.kind == object.kind() && hook.name == object.name())
            });
            let writes = twins
                .map(|object| Write {
                    object: object.clone(),
                    live: None,
                    ..diff.write(object)
                })
                .collect();
            steps.push(Step::RunHooks(event));
            steps.extend(apply(writes));
        }
        let unread: Vec<Object> = diff.stale_unread.iter().copied().cloned().collect();
        steps.extend((!unread.is_empty()).then_some(Step::DeleteUnread(unread)));
        steps.extend(Step::delete(stale, false));
        if let Some((.., done)) = self.wording(action) {
            steps.push(Step::MarkDeployed(done));
        } else {
            let is_signed = (history.newest_record()).is_some_and(|stored| {
                stored.chart == record.chart && stored.info.description == record.info.description
            });
            steps.extend((!is_signed || history.token().as_ref() != token).then_some(Step::Stamp));
        }
        let trims = history.trims(record.revision, options.max_history);
        steps.extend((!trims.is_empty()).then_some(Step::TrimHistory(trims)));
        steps
    }

    /// The hooks' event, such as `pre-upgrade`, if the action runs any.
    fn event(&self, when: &str, action: Action) -> Option<String> {
        let (verb, ..) = self
            .wording(action)
            .filter(|_| !self.spec.options.disable_webhooks)?;
        Some(format!("{when}-{verb}"))
    }

    fn crds(&self, wanted: &Revision, diff: &Diff) -> Option<Step> {
        let live = wanted.crds.iter().filter_map(|crd| self.observed.live(crd));
        let unestablished =
            live.filter(|live| manifest::health::is_crd(live) && !live.holds("Established"));
        let unestablished: Vec<Object> = unestablished.cloned().collect();
        let missing: Vec<Write> = diff
            .crds
            .written
            .iter()
            .map(|crd| diff.write(crd))
            .collect();
        (!missing.is_empty() || !unestablished.is_empty()).then_some(Step::ApplyCrds {
            missing,
            unestablished,
        })
    }

    fn namespace(&self, wanted: &Revision) -> Option<Namespace> {
        let Some(home) = wanted
            .objects
            .iter()
            .find(|object| is_home(object, self.id))
        else {
            let is_asked = self.spec.options.create_namespace && self.observed.history.is_absent();
            return is_asked.then_some(Namespace::Ensure);
        };
        let live = self.observed.live(home);
        live.is_none_or(Object::is_terminating)
            .then(|| Namespace::Apply(Write::new(home.clone(), live.cloned())))
    }
}
