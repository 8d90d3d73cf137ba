//! Judging a whole command: each of its operations, and what it has left untracked.

use std::sync::Arc;

use manifest::Object;

use crate::{
    cluster::{CRD, Change, Cluster},
    event::{Command, Fault, Mishap},
    evidence::Evidence,
    rules::{self, Limit, Rule, Violation, owner_of},
    state::{Action, Stored},
    terraform::Run,
    world::{Report, World},
};

impl World {
    pub fn judge_operations(
        &mut self,
        (state, command, fault): (usize, Command, Option<Fault>),
        report: &Report,
        run: &Run,
        journal: &[Change],
        before: &Cluster,
    ) -> Result<(), Violation> {
        let race = fault.filter(|fault| matches!(fault.0, Mishap::Meanwhile(_)));
        let raced = race.and_then(|race| report.writes.get(race.1 - 1));
        let is_last_moment = report.writes.iter().any(|write| {
            let containers = ["/customresourcedefinitions/", "-space"];
            raced.is_some_and(|raced| raced.arrived == write.arrived)
                && write.line.starts_with("DELETE")
                && containers.iter().any(|one| write.line.contains(one))
        });
        let (cluster, ledger) = &mut self.clusters[self.context];
        let starts = run.operations.iter().map(|operation| operation.journal);
        let ends = starts.skip(1).chain([journal.len()]);
        for (operation, end) in run.operations.iter().zip(ends) {
            // Holds have rules of their own.
            let mut changes = journal[operation.journal..end].to_vec();
            changes.retain(|change| change.of_pause().is_none());
            let evidence = Evidence {
                site: &self.site,
                state,
                plan: run.plan.as_ref().unwrap(),
                operation,
                changes: &changes,
                before,
                after: cluster,
                other_state: &self.workspaces[1 - state].state,
                is_raced: race.is_some(),
                is_last_moment,
                is_plan_saved: command == Command::ApplySaved,
            };
            evidence.judge(ledger, &mut self.limits)?;
        }
        if ledger.release_kept(&run.unheard) {
            self.limits.insert(Limit::Killed);
        }
        Ok(())
    }

    /// The limit that excuses what this command has left untracked.
    pub fn limit_met(
        &self,
        run: &Run,
        report: &Report,
        before: &Cluster,
        is_killed: bool,
    ) -> Option<Limit> {
        let is_halved = run.operations.iter().any(|operation| {
            operation.is_retry
                && operation.has_succeeded
                && !run.replanned.contains(&operation.resource)
        });
        let may_take = (run.plan.as_ref()).is_some_and(|plan| plan.config.is_on("take_ownership"));
        let is_failed_takeover = run.operations.last().is_some_and(|last| {
            let owner = Some(last.resource.owner(&self.site, &last.name));
            let is_taken = |object: &Arc<Object>| {
                let of = owner_of(object);
                // A CRD from `crds/` bears no marks, and nor does a hook that has an object's name.
                let is_twin =
                    object.name() == "app-map" && object.annotation("helm.sh/hook").is_some();
                let is_made = object.label("by-hand").is_some() || object.kind() == CRD || is_twin;
                of == owner || (may_take && (of.is_some() || is_made))
            };
            // A retry that was planned for another cluster has uninstalled first.
            let is_resumed = last.is_retry
                && !(report.said.iter()).any(|said| said.contains("is in another cluster"));
            let is_own = |prior: &Stored| {
                !prior.is_imported
                    && rules::tracked_by(prior, &self.site, before).is_some()
                    && (is_resumed || last.action != Action::Create)
            };
            !last.has_succeeded
                && !last.prior.as_ref().is_some_and(is_own)
                && before.objects().any(is_taken)
        });
        [
            (is_killed, Limit::Killed),
            (is_halved, Limit::BetweenHalves),
            (
                report
                    .said
                    .iter()
                    .any(|said| said.contains("is now another cluster")),
                Limit::Moved,
            ),
            (is_failed_takeover, Limit::FailedTakeover),
        ]
        .into_iter()
        .find_map(|(applies, limit)| applies.then_some(limit))
    }

    pub fn check_tracked(
        &mut self,
        command: Command,
        limit: Option<Limit>,
    ) -> Result<(), Violation> {
        for (cluster, ledger) in &mut self.clusters {
            ledger.owed.retain(|uid, (key, owner)| {
                let live = cluster
                    .get(key)
                    .filter(|live| live.uid() == uid && !live.is_terminating());
                live.is_some_and(|live| owner_of(live).as_ref() == Some(owner))
            });
            let stored = self
                .workspaces
                .iter()
                .flat_map(|workspace| &workspace.state);
            let tracked: Vec<_> = stored
                .filter_map(|one| rules::tracked_by(one, &self.site, cluster))
                .collect();
            let ghosts: Vec<_> = ledger
                .owed
                .extract_if(.., |_, (_, owner)| !tracked.contains(owner))
                .collect();
            match (ghosts.first(), limit) {
                (None, _) => {}
                _ if command == Command::Forget => {}
                (Some(_), Some(limit)) => {
                    self.limits.insert(limit);
                    self.is_contested |= limit != Limit::Killed;
                }
                (Some((_, (key, _))), None) => {
                    return Rule::NeverForget.broken(format!("no state tracks {key}"));
                }
            }
        }
        Ok(())
    }
}
