//! Judging one create, update or delete by what it has done to the cluster.

use std::{collections::BTreeSet, sync::Arc};

use manifest::{Json, OWNER_LABEL, Object};

use crate::{
    cluster::{CRD, Change, Cluster, key},
    config::{Config, Resource, Site},
    rules::{Ledger, Limit, Rule, Violation, is_protected, is_record, owner_of},
    state::{self, Action, Plan, Stored, attribute},
    terraform::Operation,
};

/// One operation, with all that is needed to judge it.
pub struct Evidence<'a> {
    pub site: &'a Site,
    pub state: usize,
    pub plan: &'a Plan,
    pub operation: &'a Operation,
    pub changes: &'a [Change],
    /// The cluster when the command began, and when it had ended.
    pub before: &'a Cluster,
    pub after: &'a Cluster,
    pub other_state: &'a [Stored],
    /// Whether a person acted during the command, which no read before a write can be sure to see.
    pub is_raced: bool,
    /// Whether they acted just as a CRD or a Namespace was deleted, for which no precondition can look inside.
    pub is_last_moment: bool,
    pub is_plan_saved: bool,
}

impl Evidence<'_> {
    pub fn judge(
        &self,
        ledger: &mut Ledger,
        limits: &mut BTreeSet<Limit>,
    ) -> Result<(), Violation> {
        self.check_charge(ledger)?;
        for change in self.changes {
            match change {
                Change::Deleted(object) if !is_scaffolding(object) => {
                    match self.check_whose(object) {
                        Err(_) if self.is_last_moment && object.label("by-hand").is_some() => {
                            limits.extend([Limit::LastMoment]);
                            continue;
                        }
                        verdict => verdict?,
                    }
                    match self.check_shown(object) {
                        Err(_) if self.is_plan_saved && self.is_newcomer() => {
                            limits.extend([Limit::UnpinnedInstall]);
                        }
                        verdict => verdict?,
                    }
                }
                Change::Written {
                    before: Some(before),
                    ..
                } => match self.check_overwrite(before) {
                    Err(_) if is_let_go(before) => limits.extend([Limit::LetGo]),
                    verdict => verdict?,
                },
                _ => {}
            }
        }
        limits.extend(self.forgive_unlisted(ledger).then_some(Limit::UnlistedPart));
        self.note_debts(ledger);
        Ok(())
    }

    fn owner(&self) -> String {
        self.operation
            .resource
            .owner(self.site, &self.operation.name)
    }

    fn config(&self) -> &Config {
        &self.plan.config
    }

    /// Whether the operation comes to this cluster with no claim from before.
    fn is_newcomer(&self) -> bool {
        let Operation {
            action,
            prior,
            is_retry,
            ..
        } = self.operation;
        match (action, prior) {
            (Action::Delete, _) => false,
            (_, None) => true,
            (_, Some(prior)) => {
                prior.text("cluster_uid") != self.after.uid
                    || (*action == Action::Create && !is_retry)
            }
        }
    }

    /// A state that has been superseded neither writes nor deletes.
    fn check_charge(&self, ledger: &mut Ledger) -> Result<(), Violation> {
        let (operation, owner) = (self.operation, self.owner());
        let is_imported = operation
            .prior
            .as_ref()
            .is_some_and(|prior| prior.is_imported);
        let mut touched = self.changes.iter().map(|change| match change {
            Change::Written { after: object, .. } | Change::Deleted(object) => object,
        });
        let Some(touched) = touched.find(|object| !is_scaffolding(object)) else {
            return Ok(());
        };
        if operation.action == Action::Create || self.is_newcomer() || is_imported {
            ledger.in_charge.remove(&owner);
            // A retry goes on under the token that it had, so it supersedes no one.
            if operation.has_succeeded && operation.action == Action::Create && !operation.is_retry
            {
                ledger.in_charge.insert(owner, self.state);
            }
        } else if ledger
            .in_charge
            .get(&owner)
            .is_some_and(|&state| state != self.state)
        {
            return Rule::NeverHarmOthers
                .broken(format!("wrote {touched}, which the other state manages"));
        } else if operation.action == Action::Delete {
            ledger.in_charge.remove(&owner);
        }
        Ok(())
    }

    fn check_whose(&self, deleted: &Object) -> Result<(), Violation> {
        let harm = |why: &str| Rule::NeverHarmOthers.broken(format!("deleted {deleted}, {why}"));
        let may_take = self.config().is_on("take_ownership");
        let chart = self.config().get("chart").replace("moved", "one");
        let lists_it = |root: &Object| {
            let inventory = root
                .annotation("terraform-provider-kaas/inventory")
                .unwrap_or_default();
            !root.is_terminating() && inventory.contains(&format!("{:?}", deleted.name()))
        };
        let is_shared = self.after.objects().any(|root| {
            lists_it(root)
                && root.to_string() != self.owner()
                && self
                    .before
                    .get(&root.to_string())
                    .is_some_and(|old| old.uid() == root.uid() && lists_it(old))
        });
        let is_twin = self.config().get("hook") == "twin" && deleted.kind() == "ConfigMap";
        if owner_of(deleted) != Some(self.owner()) && !is_twin {
            harm(&format!(
                "which is of {}",
                owner_of(deleted).unwrap_or("no one".into())
            ))
        } else if is_protected(deleted) {
            harm("which is protected")
        } else if deleted.kind() == "Secret" && is_shared {
            harm("which a class or a tenant still lists")
        } else if self.is_newcomer()
            && !may_take
            && deleted.label("chart").is_some_and(|own| own != chart)
            && self.is_recorded_by_helm()
        {
            harm("which Helm installed from another chart")
        } else {
            Ok(())
        }
    }

    fn is_recorded_by_helm(&self) -> bool {
        let records = self
            .before
            .objects()
            .filter(|one| is_record(one) && owner_of(one) == Some(self.owner()));
        let tokens: Vec<_> = records.map(|record| record.label(OWNER_LABEL)).collect();
        !tokens.is_empty() && tokens.iter().all(Option::is_none)
    }

    fn check_overwrite(&self, before: &Object) -> Result<(), Violation> {
        if self.config().is_on("take_ownership")
            || self.is_raced
            || self.operation.action == Action::Delete
        {
            return Ok(());
        }
        let is_theirs = owner_of(before).is_some_and(|owner| owner != self.owner());
        if is_theirs && before.kind() != "Secret" {
            return Rule::NeverHarmOthers
                .broken(format!("overwrote {before}, which is of another"));
        }
        let is_tracked =
            |stored: &Stored| before.label(OWNER_LABEL) == Some(stored.text("owner_token"));
        let edition = before
            .label("edition")
            .filter(|edition| *edition != "edited");
        let lease = key(
            "Lease",
            before.namespace(),
            &format!("kaas.cluster.{}", before.name()),
        );
        if self.is_newcomer()
            && edition.is_some_and(|edition| edition != self.config().get("label"))
            && self.other_state.iter().any(is_tracked)
            // A Lease that was left behind says that the other state's last command never ended.
            && self.before.get(&lease).is_none()
        {
            return Rule::NeverHarmOthers
                .broken(format!("rewrote {before}, which the other state tracks"));
        }
        Ok(())
    }

    fn check_shown(&self, deleted: &Object) -> Result<(), Violation> {
        let (operation, name) = (self.operation, deleted.to_string());
        let is_older = self
            .before
            .get(&name)
            .is_some_and(|old| old.uid() == deleted.uid());
        let is_shown = match (operation.action, operation.resource) {
            (Action::Delete, Resource::Release) if self.is_plan_saved && !operation.is_retry => {
                deleted.kind() != "PersistentVolumeClaim"
                    || !self.has_said("Deletes:")
                    || self.has_previewed(&name)
                    || self.could_not_tell()
            }
            (Action::Delete, _) => !operation.is_retry || self.has_said("another cluster"),
            _ if !is_older || is_record(deleted) => true,
            (_, Resource::Release) => {
                let is_twin = self.config().get("hook") == "twin" && deleted.kind() == "ConfigMap";
                // The plan of a first install does not look for Jobs, and shows one that runs anew as added.
                let is_create = operation.action == Action::Create;
                let is_rerun = deleted.kind() == "Job" && is_create && self.has_said(&name);
                is_twin || is_rerun || self.has_previewed(&name) || self.could_not_tell()
            }
            // The CLI's own diff of `manifests` shows what leaves them.
            (_, resource) => {
                let wanted = self.config().wanted(resource, self.site);
                !wanted.iter().any(|(key, ..)| *key == name)
            }
        };
        if is_shown {
            return Ok(());
        }
        Rule::DeleteOnlyWhatWasShown.broken(format!("deleted {deleted}"))
    }

    fn has_said(&self, words: &str) -> bool {
        self.plan.said.iter().any(|warning| warning.contains(words))
    }

    /// Whether a preview lists the object as one that is removed, perhaps by a rollback, or as a Job that runs anew.
    fn has_previewed(&self, object: &str) -> bool {
        let (titles, mut is_listing) = (["Deletes:", "Restarts:", "its rollback deletes:"], false);
        (self.plan.said.iter().flat_map(|warning| warning.lines())).any(|line| {
            if line.ends_with(':') && !line.starts_with(' ') {
                is_listing = titles.iter().any(|title| line.ends_with(title));
            }
            is_listing && line.contains(object)
        })
    }

    fn could_not_tell(&self) -> bool {
        let is_unknown =
            |change: &state::Change| !attribute(&change.planned.value, "name").is_known();
        self.has_said("without its cluster") || self.plan.changes.iter().any(is_unknown)
    }

    /// Returns whether any part was such that nothing can find it any more.
    fn forgive_unlisted(&self, ledger: &mut Ledger) -> bool {
        let (operation, owner) = (self.operation, self.owner());
        let has_root = self.before.get(&owner).is_some_and(|root| {
            let is_same = |live: &Arc<Object>| live.uid() == root.uid() && !live.is_terminating();
            self.after.get(&owner).is_some_and(is_same)
        });
        // Only a tenant from a class lacks a kind that another configuration has.
        let is_from_class = match (operation.action, &operation.prior) {
            (Action::Delete, Some(prior)) => {
                self.before.get(&owner).is_none() && !prior.text("class").is_empty()
            }
            _ => !has_root && self.config().get("tenant") == "topology",
        };
        if operation.resource != Resource::Tenant || !is_from_class {
            return false;
        }
        let is_sought = |key: &str| key.starts_with("Cluster ") || key.starts_with("Secret ");
        let is_unlisted = |_: &String, (key, of): &mut (String, String)| {
            *of == owner && !is_sought(key) && self.after.get(key).is_some()
        };
        ledger.owed.extract_if(.., is_unlisted).count() > 0
    }

    /// A state owes what it has created, and once it has succeeded also what it has taken.
    fn note_debts(&self, ledger: &mut Ledger) {
        for change in self.changes {
            if let Change::Written { before, after } = change
                && (before.is_none() || self.operation.has_succeeded)
                && let Some(owner) = owner_of(after)
            {
                // A delete hands a shared Secret on, perhaps to a root that a limit has left untracked.
                let is_inherited = ledger.owed.contains_key(after.uid())
                    && ledger.owed.values().any(|(key, _)| *key == owner);
                let is_debt =
                    before.is_none() || self.operation.action != Action::Delete || is_inherited;
                ledger
                    .owed
                    .extend(is_debt.then(|| (after.uid().into(), (after.to_string(), owner))));
            }
        }
        // A CRD from `crds/` is never deleted.
        if self.config().get("chart") == "moved" {
            ledger.owed.retain(|_, (key, _)| !key.starts_with(CRD));
        }
        ledger.release_kept(&self.operation.said);
    }
}

/// Whether the first half of a retry has marked the root as free for a create to resume.
fn is_let_go(root: &Object) -> bool {
    let has = |name| {
        root.annotation(&format!("terraform-provider-kaas/{name}"))
            .is_some()
    };
    has("unfinished") && !has("create")
}

/// Whether it holds nothing that anyone would miss: a Lease, a hook, or what a controller has made.
fn is_scaffolding(object: &Object) -> bool {
    object.kind() == "Lease"
        || object.annotation("helm.sh/hook").is_some()
        || (owner_of(object).is_none() && !object.items("/metadata/ownerReferences").is_empty())
}
