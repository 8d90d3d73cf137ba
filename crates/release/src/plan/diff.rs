//! The wanted objects beside the observed ones.

use std::collections::{BTreeSet, HashSet};

use manifest::{
    Json, Object, ObjectKey, ObjectRef,
    health::{is_crd, is_fleeting, is_workload},
};

use super::{crds::Crds, effects::deletes_claims};
use crate::{
    compare::Comparison,
    objects::{belongs, is_admission, is_kept, may_prune, release_of},
    observe::Observed,
    revision::Revision,
    spec::Spec,
};

pub(super) struct Diff<'a> {
    pub spec: &'a Spec,
    pub wanted: &'a Revision,
    pub observed: &'a Observed,
    pub comparison: Comparison<'a>,
    /// Wanted objects that a write would change.
    pub unsettled: Vec<&'a Object>,
    /// Live objects of this release that are no longer wanted.
    pub stale: Vec<&'a Object>,
    /// The same for those that could not be read, as they were written.
    pub stale_unread: Vec<&'a Object>,
    pub crds: Crds<'a>,
    /// The CRDs that exist and are written again, from `crds/` or not.
    pub edited_crds: Vec<&'a Object>,
    /// Live objects that must be deleted, because only a new one can be as wanted.
    pub replaced: Vec<&'a Object>,
    /// With `recreate_pods`, the revision whose pods must go.
    pub recreates: Option<u32>,
}

impl<'a> Diff<'a> {
    /// `is_deployed` says that `wanted` is the deployed revision, whose fleeting objects have had their turn.
    pub fn new(
        id: &'a manifest::Id,
        spec: &'a Spec,
        wanted: &'a Revision,
        observed: &'a Observed,
        is_deployed: bool,
    ) -> Self {
        let options = &spec.options;
        let crds = Crds::new(&wanted.crds, observed, options);
        let is_edited_crd =
            |object: &Object| is_crd(object) && observed.deployed(object) != Some(object);
        let comparison = Comparison {
            do_crds_change: !crds.written.is_empty() || wanted.objects.iter().any(is_edited_crd),
            id,
            options,
            schemas: &observed.schemas,
        };
        let recreates =
            (observed.history.last_deployed()).filter(|_| options.recreate_pods && !is_deployed);
        let must_rerun = |task: &Object| to_rerun(id, observed, task).filter(|_| !is_deployed);
        let is_settled = |object: &Object| {
            let key = object.key();
            let is_unchanged = observed.deployed(object).is_some()
                && (observed.written.iter()).all(|revision| revision.get(&key) == Some(object));
            is_unchanged
                && must_rerun(object).is_none()
                && !(recreates.is_some() && is_workload(object))
                && match observed.live(object) {
                    Some(live) => {
                        !live.is_terminating()
                            && (options.keeps_drift || comparison.drift(object, live).is_empty())
                    }
                    None if observed.is_unreadable(object) => true,
                    None => is_deployed && (is_fleeting(object) || options.keeps_drift),
                }
        };
        let must_go = |object: &Object| {
            must_rerun(object).or_else(|| {
                observed
                    .live(object)
                    .filter(|live| observed.immutable.contains(&live.key()))
            })
        };
        let keys: HashSet<ObjectKey> = wanted
            .objects
            .iter()
            .chain(&wanted.crds)
            .map(Object::key)
            .collect();
        let is_stale = |live: &&Object| {
            !keys.contains(&live.key())
                && observed.versions(live).next().is_some()
                && may_prune(live, id)
                && !observed.occupied.contains_key(&live.key())
        };
        let stale_unread = (observed.unreadable.objects.iter())
            .filter(|key| !keys.contains(key))
            .filter_map(|key| observed.written.iter().find_map(|written| written.get(key)))
            .filter(|old| !is_kept(old))
            .collect();
        let unsettled: Vec<&Object> = (wanted.objects.iter())
            .filter(|object| !is_settled(object))
            .collect();
        let written = unsettled.iter().chain(&crds.written).copied();
        Self {
            edited_crds: written
                .filter(|crd| is_crd(crd) && observed.live(crd).is_some())
                .collect(),
            spec,
            wanted,
            observed,
            comparison,
            recreates,
            replaced: wanted.objects.iter().filter_map(must_go).collect(),
            unsettled,
            stale: observed.live.objects().filter(is_stale).collect(),
            stale_unread,
            crds,
        }
    }

    /// The stale objects that must go before the wait, because they can keep the wanted ones from becoming
    /// ready, and those that go after it, so that a failure loses nothing that a rollback cannot bring back.
    pub fn stale_before_and_after(&self) -> (Vec<&'a Object>, Vec<&'a Object>) {
        const RULES: [&str; 4] = ["APIService", "LimitRange", "NetworkPolicy", "ResourceQuota"];
        // A renamed workload holds the host ports and volumes of its successor.
        let runs = |object: &Object| is_workload(object) || object.is("", "Pod");
        let is_new = |object: &Object| {
            self.observed.deployed(object).is_none() || self.observed.live(object).is_none()
        };
        let has_successor = (self.unsettled.iter()).any(|object| runs(object) && is_new(object));
        let gives_way = |live: &Object| runs(live) && !deletes_claims(live);
        self.stale.iter().partition(|live| {
            is_admission(live) || RULES.contains(&live.kind()) || (has_successor && gives_way(live))
        })
    }

    /// The admission that is dropped without a successor, and that which stops failing closed. Either
    /// comes before the other writes, which a webhook that is down would refuse. After a failure, so does any
    /// edit of a webhook, since it may be the cure.
    pub fn relaxed_admission(&self) -> (Vec<&'a Object>, Vec<&'a Object>) {
        let admission = || {
            self.unsettled
                .iter()
                .copied()
                .filter(|object| is_admission(object))
        };
        let has_successor = admission().any(|object| self.observed.live(object).is_none());
        let dropped = self
            .stale
            .iter()
            .filter(|live| is_admission(live) && !has_successor);
        let fails_closed = |object: &Object| {
            (object.items("/webhooks").iter()).any(|webhook| webhook["failurePolicy"] != "Ignore")
        };
        let is_retry = self.observed.written.len() > 1;
        let opened = admission().filter(|object| {
            (is_retry || !fails_closed(object))
                && self.observed.live(object).is_some_and(fails_closed)
        });
        (dropped.copied().collect(), opened.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.unsettled.is_empty() && self.stale.is_empty() && self.crds.written.is_empty()
    }

    /// The wanted objects that are missing and stay so, as under `on_drift = "report"`.
    pub fn left_missing(&self) -> BTreeSet<ObjectKey> {
        let missing = (self.wanted.objects.iter()).filter(|one| self.observed.live(one).is_none());
        let mut missing: BTreeSet<_> = missing.map(Object::key).collect();
        for written in &self.unsettled {
            missing.remove(&written.key());
        }
        missing
    }

    /// Gives up the wanted objects that another release has taken, and returns them.
    pub fn leave_to_others(&mut self) -> BTreeSet<ObjectKey> {
        let taken = self.foreign().into_iter();
        let taken: BTreeSet<_> = taken.map(|(object, _)| object.key()).collect();
        self.unsettled.retain(|one| !taken.contains(&one.key()));
        self.replaced.retain(|one| !taken.contains(&one.key()));
        taken
    }

    /// Live objects that we would write and that are not this release's. One that merely lost its marks still is.
    pub fn foreign(&self) -> Vec<(ObjectRef, Option<String>)> {
        let id = self.comparison.id;
        let is_foreign = |live: &&Object| {
            let was_ours =
                || self.observed.deployed(live).is_some() || self.observed.is_own_hook(live);
            !belongs(live, id) && (release_of(live).is_some() || !was_ours())
        };
        let live = (self.wanted.objects.iter()).filter_map(|object| self.observed.live(object));
        live.filter(is_foreign)
            .map(|live| (live.reference(), release_of(live)))
            .collect()
    }
}

/// The live Job or Pod, if only a new one can do what `task` asks.
fn to_rerun<'a>(id: &manifest::Id, observed: &'a Observed, task: &Object) -> Option<&'a Object> {
    let live = observed.live(task)?;
    let is_pod = live.is("", "Pod");
    if !(is_pod || live.is("batch", "Job")) || live.is_terminating() || !belongs(live, id) {
        return None;
    }
    let pod = if is_pod { "/spec" } else { "/spec/template" };
    let is_edited = (observed.versions(task)).any(|old| old.at(pod) != task.at(pod));
    // One that a deployed revision ran is not run again unasked.
    let is_done = (is_pod || live.holds("Complete")) && observed.deployed(task).is_some();
    let has_failed = live.holds("Failed") || live.text("/status/phase") == "Failed";
    (has_failed || (is_edited && !is_done)).then_some(live)
}
