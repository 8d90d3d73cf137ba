//! The plans that bring a revision about: install, resume, upgrade, repair and rollback.
//!
//! The record is stored first and marked `deployed` last. So wherever a plan stops, the cluster
//! says what was begun.

use apiserver::Write;
use helm::record::{Record, Status};
use manifest::{Id, Json, Object, Ownership, Token, order::stages};

use super::{
    changes::Diff,
    ownership::{Claim, claim},
    state::{self, Action, State},
    steps::{Namespace, Plan, Step},
};
use crate::{
    error::{Conflict, Error},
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
        let diff = Diff::new(self.id, &wanted, self.observed, is_deployed);
        let action = State::of(history, &wanted.record, !diff.is_empty()).action();
        let claim = claim(
            ownership,
            history,
            !action.adds_revision(),
            options.take_ownership,
        )?;
        let token = ownership.token(history.token().as_ref(), self.stamp.random);

        let mut record = self.record(action, &wanted.record);
        self.spec.sign(&mut record, chart_digest);
        let foreign = diff.foreign(self.id);
        let was_adopting =
            || (history.records_in_effect()).any(|record| record.annotation(ADOPTED).is_some());
        if history.last_deployed().is_none() && (!foreign.is_empty() || was_adopting()) {
            record.set_annotation(ADOPTED, "true");
        }
        let mut conflicts = Vec::from_iter((claim == Claim::Refused).then_some(Conflict::Exists));
        if !foreign.is_empty() && !options.take_ownership {
            conflicts.push(Conflict::ForeignObjects(foreign));
        }

        let steps = self.steps(action, &record, &token, &wanted, &diff);
        let (changes, namespace) = (diff.changes(), self.namespace(&wanted));
        wanted.record = record;
        Ok(Plan {
            action,
            changes,
            claim,
            conflicts,
            token: Some(token),
            revision: wanted,
            namespace,
            steps,
        })
    }

    /// The plan back to `deployed`, the last revision that was wholly in place.
    pub fn rollback(&self, token: Token, mut deployed: Revision) -> Plan {
        let action = Action::Rollback;
        deployed.record = self.record(action, &deployed.record);
        let diff = Diff::new(self.id, &deployed, self.observed, false);
        Plan {
            action,
            changes: diff.changes(),
            claim: Claim::Own,
            conflicts: Vec::new(),
            steps: self.steps(action, &deployed.record, &token, &deployed, &diff),
            token: Some(token),
            revision: deployed,
            namespace: None,
        }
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
        }
        record
    }

    /// Helm's words for an action that it records: its verb, its status while under way, and its description once done.
    fn wording(&self, action: Action) -> Option<(&'static str, Status, String)> {
        Some(match (action, self.observed.history.last_deployed()) {
            (Action::Repair | Action::Keep | Action::Uninstall, _) => return None,
            (Action::Rollback, Some(to)) => (
                "rollback",
                Status::PendingRollback,
                format!("Rollback to {to}"),
            ),
            (_, Some(_)) => ("upgrade", Status::PendingUpgrade, "Upgrade complete".into()),
            (_, None) => ("install", Status::PendingInstall, "Install complete".into()),
        })
    }

    fn steps(
        &self,
        action: Action,
        record: &Record,
        token: &Token,
        wanted: &Revision,
        diff: &Diff,
    ) -> Vec<Step> {
        let (history, options) = (&self.observed.history, &self.spec.options);
        let wording = self.wording(action);
        let mut steps = Vec::new();
        if action.adds_revision() {
            steps.push(Step::CreateRecord);
        } else if wording.is_some() {
            steps.push(Step::UpdateRecord);
        }
        steps.extend(self.crds(wanted, diff));
        if let Some(event) = wording.as_ref().map(|(verb, ..)| format!("pre-{verb}"))
            && record.has_hooks_due(&event)
        {
            steps.extend([Step::RunHooks(event), Step::UpdateRecord]);
        }
        if !diff.unsettled.is_empty() {
            let writes = diff.unsettled.iter().map(|object| diff.write(object));
            steps.push(Step::Apply(stages(writes, |write| write.object.kind())));
        }
        steps.extend((!diff.stale.is_empty()).then(|| Step::delete(diff.stale.clone(), false)));
        steps.extend((options.wait || options.atomic).then_some(Step::Wait));
        if let Some((verb, _, done)) = wording {
            let event = format!("post-{verb}");
            steps.extend(record.has_hooks(&event).then_some(Step::RunHooks(event)));
            steps.push(Step::MarkDeployed(done));
        } else {
            let is_signed =
                (history.newest_record()).is_some_and(|stored| stored.chart == record.chart);
            let is_stamped = history.token().as_ref() == Some(token);
            steps.extend((!is_signed || !is_stamped).then_some(Step::UpdateRecord));
        }
        let trims = history.trims(record.revision, options.max_history);
        steps.extend((!trims.is_empty()).then_some(Step::TrimHistory(trims)));
        steps
    }

    fn crds(&self, wanted: &Revision, diff: &Diff) -> Option<Step> {
        let live = wanted.crds.iter().filter_map(|crd| self.observed.live(crd));
        let unestablished =
            live.filter(|live| manifest::health::is_crd(live) && !live.holds("Established"));
        let unestablished: Vec<Object> = unestablished.cloned().collect();
        let missing: Vec<Write> = diff
            .missing_crds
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
        live.is_none_or(Object::is_terminating).then(|| {
            Namespace::Apply(Write {
                object: home.clone(),
                live: live.cloned(),
                stale_keys: Vec::new(),
            })
        })
    }
}
