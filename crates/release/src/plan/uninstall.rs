//! The plan of a destroy. The newest record goes last, so one that is interrupted still knows what is left.

use std::collections::BTreeSet;

use helm::record::{Record, Status};
use manifest::{Id, Object, Snapshot};

use super::{
    changes::{Change, ObjectChange, deletes, occupied},
    hooks,
    ownership::Claim,
    state::Action,
    steps::{Plan, Step},
};
use crate::{
    history::Trim,
    objects::{belongs, is_home, is_kept, outlives_uninstall},
    observe::Observed,
    revision::Revision,
    spec::Options,
};

/// Without `can_create`, as in a namespace that is being deleted, no hook runs.
pub fn uninstall(id: &Id, observed: &Observed, options: &Options, can_create: bool) -> Plan {
    let (history, wait) = (&observed.history, options.wait);
    let mut record = history.newest_record().filter(|_| can_create).cloned();
    let mut steps = Vec::new();
    if let Some(record) = &mut record {
        if record.info.status != Status::Uninstalling {
            record.info.status = Status::Uninstalling;
            "Deletion in progress".clone_into(&mut record.info.description);
            record.forget_hook_runs();
            steps.push(Step::UpdateRecord);
        }
        // They are not repeated, since what they need may be gone by then.
        if !options.disable_webhooks && record.has_hooks_due("pre-delete") {
            steps.extend([
                Step::RunHooks("pre-delete".into()),
                Step::UpdateRecord,
                Step::ObserveAgain,
            ]);
        }
    }
    let record = record.unwrap_or_default();

    let is_spared = |live: &&Object| {
        is_kept(live)
            || observed
                .versions(live)
                .last()
                .is_some_and(outlives_uninstall)
            || !belongs(live, id)
    };
    let (kept, doomed): (Vec<_>, Vec<_>) = (observed.live.objects())
        .filter(|live| !observed.occupied.contains_key(&live.key()))
        .partition(is_spared);
    let changes = (doomed.iter().flat_map(|live| deletes(live)))
        .chain(kept.iter().map(|live| Change::Keep.of(live)))
        .chain(occupied(observed))
        .collect();
    let (home, others): (Vec<_>, Vec<_>) = doomed.into_iter().partition(|live| is_home(live, id));
    steps.extend(Step::delete(others, wait));
    steps.extend(
        (!options.disable_webhooks && record.has_hooks("post-delete"))
            .then(|| Step::RunHooks("post-delete".into())),
    );
    // The namespace takes the records with it.
    steps.push(Step::delete(home, wait).unwrap_or_else(|| {
        Step::DeleteRecords(
            history
                .entries
                .values()
                .map(|entry| (entry.clone(), Trim::Delete))
                .collect(),
        )
    }));
    Plan {
        action: Action::Uninstall,
        changes,
        decoy: None,
        is_untried: false,
        is_blocked: false,
        is_certain: true,
        stale_crds: Vec::new(),
        left_alone: BTreeSet::new(),
        claim: Claim::Own,
        conflicts: Vec::new(),
        token: None,
        revision: Revision {
            record,
            ..Revision::default()
        },
        namespace: None,
        spent: Vec::new(),
        steps,
    }
    .with_hooks(None)
}

/// The changes of an uninstall as far as the record tells them, and those of its `written` objects that are `live`.
pub fn outline(
    record: &Record,
    written: &[Object],
    live: &Snapshot,
    options: &Options,
) -> Vec<ObjectChange> {
    let is_spared =
        |one: &&Object| outlives_uninstall(one) || live.get(&one.reference()).is_some_and(is_kept);
    let (kept, doomed): (Vec<_>, Vec<_>) = written.iter().partition(is_spared);
    let events = ["pre-delete", "post-delete"].into_iter();
    let runs = (events.filter(|_| !options.disable_webhooks))
        .flat_map(|event| hooks::runs(record, event, None));
    (doomed.into_iter().flat_map(deletes))
        .chain(runs)
        .chain(kept.into_iter().map(|one| Change::Keep.of(one)))
        .collect()
}
