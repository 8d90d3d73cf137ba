//! What happens to each object.

use std::collections::{BTreeSet, HashSet};

use apiserver::Write;
use manifest::{
    FieldPath, Id, Json, Object, ObjectKey, ObjectRef,
    drift::drifted_fields,
    field_owners::is_autoscaled,
    health::{is_fleeting, is_workload},
};
use serde_json::Value;

use crate::{
    objects::{belongs, is_admission, is_helm, is_home, is_kept, our_managers, release_of},
    observe::Observed,
    occupants::Occupants,
    revision::Revision,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectChange {
    pub object: ObjectRef,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Add,
    /// These fields change, besides any that are generated.
    Update(BTreeSet<FieldPath>),
    /// A workload's pods are replaced, or a Job runs again.
    Restart,
    /// A ConfigMap's data changes, and none of these workloads that read it starts anew.
    NoReaderRestarts(Vec<ObjectRef>),
    Delete,
    /// It is no longer wanted, but stays.
    Keep,
    /// A CRD or Namespace stays for the sake of what it holds.
    Occupied(Occupants),
}

impl Change {
    pub(super) fn of(self, object: &Object) -> ObjectChange {
        ObjectChange {
            object: object.reference(),
            change: self,
        }
    }
}

/// The wanted objects beside the observed ones.
pub(super) struct Diff<'a> {
    wanted: &'a Revision,
    observed: &'a Observed,
    /// Wanted objects that a write would change.
    pub unsettled: Vec<&'a Object>,
    /// Live objects of this release that are no longer wanted.
    pub stale: Vec<&'a Object>,
    pub missing_crds: Vec<&'a Object>,
    /// Live Jobs that must be deleted, because only a new one can run as wanted.
    pub replaced: Vec<&'a Object>,
}

impl<'a> Diff<'a> {
    /// `is_deployed` says that `wanted` is the deployed revision, whose fleeting objects have had their turn.
    pub fn new(id: &Id, wanted: &'a Revision, observed: &'a Observed, is_deployed: bool) -> Self {
        let must_rerun = |job: &Object| {
            let live = observed.live(job).filter(|live| {
                live.is("batch", "Job")
                    && !live.is_terminating()
                    && belongs(live, id)
                    && !is_deployed
            });
            live.filter(|live| {
                let is_edited = || {
                    observed
                        .versions(job)
                        .any(|old| old.at("/spec/template") != job.at("/spec/template"))
                };
                // One that a deployed revision ran to its end is not run again unasked.
                let is_done = live.holds("Complete") && observed.deployed(job).is_some();
                live.holds("Failed") || (is_edited() && !is_done)
            })
        };
        let is_settled = |object: &Object| {
            let key = object.key();
            let is_unchanged = observed.deployed(object).is_some()
                && (observed.written.iter()).all(|revision| revision.get(&key) == Some(object));
            is_unchanged
                && must_rerun(object).is_none()
                && match observed.live(object) {
                    Some(live) => {
                        !live.is_terminating()
                            && drifted_fields(object, live, &our_managers(live, id)).is_empty()
                    }
                    None => is_deployed && is_fleeting(object),
                }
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
                && belongs(live, id)
                && !is_kept(live)
                && !is_home(live, id)
                && !observed.occupied.contains_key(&live.key())
        };
        Self {
            wanted,
            observed,
            replaced: wanted.objects.iter().filter_map(must_rerun).collect(),
            unsettled: wanted
                .objects
                .iter()
                .filter(|object| !is_settled(object))
                .collect(),
            stale: observed.live.objects().filter(is_stale).collect(),
            missing_crds: wanted
                .crds
                .iter()
                .filter(|crd| observed.live(crd).is_none())
                .collect(),
        }
    }

    /// The stale objects that must go before the wait, because they can keep the wanted ones from becoming
    /// ready, and those that go after it, so that a failure loses nothing that a rollback cannot bring back.
    pub fn stale_before_and_after(&self) -> (Vec<&'a Object>, Vec<&'a Object>) {
        const RULES: [&str; 4] = ["APIService", "LimitRange", "NetworkPolicy", "ResourceQuota"];
        // A renamed workload holds the host ports and volumes of its successor.
        let runs = |object: &Object| is_workload(object) || object.is("", "Pod");
        let has_successor = (self.unsettled.iter())
            .any(|object| runs(object) && self.observed.deployed(object).is_none());
        self.stale.iter().partition(|live| {
            is_admission(live) || RULES.contains(&live.kind()) || (has_successor && runs(live))
        })
    }

    /// The admission that is dropped without a successor, and that which stops failing closed. Either
    /// comes before the other writes, which a webhook that is down would refuse.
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
        let opened = admission().filter(|object| {
            !fails_closed(object) && self.observed.live(object).is_some_and(fails_closed)
        });
        (dropped.copied().collect(), opened.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.unsettled.is_empty() && self.stale.is_empty() && self.missing_crds.is_empty()
    }

    /// Live objects that we would write and that are not this release's. One that merely lost its marks still is.
    pub fn foreign(&self, id: &Id) -> Vec<(ObjectRef, Option<String>)> {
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

    pub fn write(&self, object: &Object) -> Write {
        let (mut sent, live) = (
            object.clone(),
            self.observed
                .live(object)
                .filter(|live| !self.replaced.contains(live)),
        );
        // An autoscaler keeps its count unless the chart's has changed.
        let replicas = |object: &Object| object.integer("/spec/replicas");
        if let Some(live) = live.filter(|live| is_autoscaled(live))
            && replicas(object).is_some()
            && self.observed.deployed(object).and_then(replicas) == replicas(object)
        {
            sent.set(&["spec", "replicas"], replicas(live));
        }
        // Helm 4 leaves the keys that came through `stringData` without an owner, so no apply removes them.
        let earlier = self
            .observed
            .versions(object)
            .filter(|old| old.is("", "Secret"));
        let keys = earlier
            .filter_map(|old| old.at("/data").as_object())
            .flatten();
        let stale =
            keys.filter(|(key, value)| !value.is_null() && object.at("/data")[key].is_null());
        Write {
            object: sent,
            live: live.cloned(),
            stale_keys: stale.map(|(key, _)| key.clone()).collect(),
        }
    }

    pub fn changes(&self) -> Vec<ObjectChange> {
        let mut changes: Vec<_> = self
            .missing_crds
            .iter()
            .map(|crd| Change::Add.of(crd))
            .collect();
        let (mut starting, mut edited_maps) = (HashSet::new(), Vec::new());
        for &object in &self.unsettled {
            let Some(live) = self.observed.live(object) else {
                starting.insert(object.key());
                changes.push(Change::Add.of(object));
                continue;
            };
            let fields = self.fields(object, live);
            if self.restarts(object, &fields) || self.replaced.contains(&live) {
                starting.insert(object.key());
                changes.push(Change::Restart.of(object));
            }
            if object.is("", "ConfigMap")
                && fields.iter().any(|field| !field.is_within(&["metadata"]))
            {
                edited_maps.push(object);
            }
            changes.push(Change::Update(fields).of(object));
        }
        for map in edited_maps {
            let readers = self
                .wanted
                .objects
                .iter()
                .filter(|object| reads(object, map));
            let readers: Vec<ObjectRef> = readers.map(Object::reference).collect();
            if !readers
                .iter()
                .any(|reader| starting.contains(&reader.key()))
            {
                changes.push(Change::NoReaderRestarts(readers).of(map));
            }
        }
        changes.extend(self.stale.iter().map(|live| Change::Delete.of(live)));
        changes.extend(occupied(self.observed));
        changes
    }

    /// The fields in which the live object will change, less those that are generated.
    fn fields(&self, object: &Object, live: &Object) -> BTreeSet<FieldPath> {
        let Some(last_written) = self.observed.versions(object).last() else {
            let fields = drifted_fields(object, live, &|_| false).into_iter();
            return fields
                .filter(|field| !self.wanted.generates(object, field))
                .collect();
        };
        let edits = (self.observed.versions(object)).flat_map(|old| self.wanted.edits(old, object));
        edits
            .chain(drifted_fields(last_written, live, &is_helm))
            .collect()
    }

    fn restarts(&self, object: &Object, fields: &BTreeSet<FieldPath>) -> bool {
        let generated = self
            .wanted
            .generated
            .get(&object.key())
            .into_iter()
            .flatten();
        is_workload(object)
            && object.text("/spec/updateStrategy/type") != "OnDelete"
            && (fields.iter().chain(generated)).any(|field| field.is_within(&["spec", "template"]))
    }
}

pub(super) fn occupied(observed: &Observed) -> impl Iterator<Item = ObjectChange> {
    let change = |live: &Object| {
        Some(Change::Occupied(observed.occupied.get(&live.key())?.clone()).of(live))
    };
    observed.live.objects().filter_map(change)
}

/// Whether a workload's pods mount the ConfigMap or take variables from it.
fn reads(workload: &Object, map: &Object) -> bool {
    fn names(value: &Value, name: &str) -> bool {
        match value {
            Value::Object(fields) => fields.iter().any(|(key, inner)| {
                (["configMap", "configMapRef", "configMapKeyRef"].contains(&key.as_str())
                    && inner["name"] == name)
                    || names(inner, name)
            }),
            Value::Array(items) => items.iter().any(|item| names(item, name)),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => false,
        }
    }
    is_workload(workload)
        && workload.namespace() == map.namespace()
        && names(workload.at("/spec/template/spec"), map.name())
}
