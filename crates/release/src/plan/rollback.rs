//! Whether a failed upgrade is undone, and what that deletes.
//!
//! An upgrade may take several attempts. A rollback deletes what any of them has made, and nothing that they only found.

use std::collections::BTreeSet;

use helm::record::{Record, Status};
use manifest::{Id, Json, Object, ObjectKey, ObjectRef};

use super::{
    state::Action,
    steps::{Plan, Step},
};
use crate::{
    error::Error,
    gates::Gate,
    history::History,
    objects::{belongs, may_prune},
    observe::Observed,
    spec::Options,
};

/// What follows a failed apply.
#[derive(Debug, PartialEq, Eq)]
pub struct Undo {
    pub rolls_back: bool,
    /// Whether what the attempt has made is deleted, where no rollback has done so.
    pub cleans_up: bool,
}

impl Undo {
    /// `record` is as the apply has left it, and `history` as the apply found it.
    pub fn after(error: &Error, record: &Record, history: &History, options: &Options) -> Self {
        let may_undo = history.last_deployed().is_some()
            && record.info.status == Status::Failed
            && !error.forbids_undo();
        let is_canary = matches!(error, Error::Gate(failure) if failure.is_canary());
        Self {
            rolls_back: may_undo && rolls_back(options, is_canary),
            cleans_up: may_undo && options.cleanup_on_fail,
        }
    }
}

fn rolls_back(options: &Options, is_canary: bool) -> bool {
    options.atomic || is_canary
}

/// Of what is or may be live before an attempt, that which its rollback must leave.
pub fn spared(id: &Id, observed: &Observed, plan: &Plan) -> BTreeSet<ObjectKey> {
    let found = observed.live.objects();
    let found = found.filter(|live| !is_from_attempt(id, observed, live));
    // An earlier attempt may have had them among its templates.
    let found = found.chain(&plan.revision.crds);
    let unread = observed.unreadable.objects.iter().cloned();
    found.map(Object::key).chain(unread).collect()
}

/// What the plan keeps of earlier attempts, and its rollback would delete.
pub fn at_stake(id: &Id, options: &Options, observed: &Observed, plan: &Plan) -> Vec<ObjectRef> {
    let has_canary = (plan.steps.iter()).any(|step| matches!(step, Step::Gate(Gate::Canary(_))));
    let may_roll_back = rolls_back(options, has_canary)
        && matches!(plan.action, Action::Upgrade | Action::Resume)
        && observed.history.last_deployed().is_some();
    let is_at_stake = |live: &&Object| {
        may_roll_back && is_from_attempt(id, observed, live) && may_prune(live, id)
    };
    let wanted = plan.revision.objects.iter();
    let live = wanted.filter_map(|object| observed.live(object));
    live.filter(is_at_stake).map(Object::reference).collect()
}

/// Whether an attempt since the last deployed revision has made it. A claim may have been given data since, and never counts.
fn is_from_attempt(id: &Id, observed: &Observed, live: &Object) -> bool {
    // A record is stored before its objects, and both times are from the server's clock.
    const CREATED: &str = "/metadata/creationTimestamp";
    let (history, key) = (&observed.history, live.key());
    let mut revisions = history.records_in_effect().zip(&observed.written);
    let first = revisions.find(|(_, written)| written.contains_key(&key));
    let first = first.and_then(|(record, _)| history.entries.get(&record.revision));
    first.is_some_and(|first| first.secret.text(CREATED) <= live.text(CREATED))
        && observed.deployed(live).is_none()
        && belongs(live, id)
        && !live.is("", "PersistentVolumeClaim")
}
