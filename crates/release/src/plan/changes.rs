//! What happens to each object, as a preview shows it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use helm::record::Record;
use manifest::{
    FieldPath, Json, Object, ObjectRef,
    diff::{self, FieldChange},
    drift::repairs,
    health::{is_crd, is_workload},
};
use serde_json::Value;

use super::diff::Diff;
use crate::{objects, observe::Observed, occupants::Occupants, verb::Verb};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectChange {
    pub object: ObjectRef,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Add,
    /// These fields change, besides any that are generated.
    Update(Vec<FieldChange>),
    /// These fields get new random content, such as a certificate.
    Regenerate(BTreeSet<FieldPath>),
    /// It exists, and becomes the release's.
    Adopt,
    /// A workload's pods are replaced, or a Job runs again.
    Restart,
    /// A workload is left with fewer pods.
    Shrink {
        from: usize,
        to: usize,
    },
    /// It is deleted and made anew, because an immutable field changes.
    Replace,
    /// It runs as a hook of this event.
    Hook(String),
    /// A ConfigMap's data changes, and none of these workloads that read it starts anew.
    NoReaderRestarts(Vec<ObjectRef>),
    Delete,
    /// It is no longer wanted, but stays.
    Keep,
    /// A CRD or Namespace stays for the sake of what it holds.
    Occupied(Occupants),
}

impl Change {
    pub(crate) fn of(self, object: &Object) -> ObjectChange {
        ObjectChange {
            object: object.reference(),
            change: self,
        }
    }

    pub fn verbs(&self) -> &'static [Verb] {
        match self {
            Self::Add => &[Verb::Add],
            Self::Update(fields) if fields.is_empty() => &[],
            Self::Update(_) | Self::Regenerate(_) => &[Verb::Change],
            Self::Restart => &[Verb::Restart],
            Self::Replace => &[Verb::Delete, Verb::Add],
            Self::Hook(_) => &[Verb::Hook],
            Self::Delete => &[Verb::Delete],
            Self::Adopt
            | Self::Shrink { .. }
            | Self::NoReaderRestarts(_)
            | Self::Keep
            | Self::Occupied(_) => &[],
        }
    }
}

impl Diff<'_> {
    pub fn changes(&self) -> Vec<ObjectChange> {
        let mut changes: Vec<_> = self
            .crds
            .written
            .iter()
            .map(|crd| self.crd_change(crd))
            .collect();
        let (mut starting, mut edited_maps) = (HashSet::new(), Vec::new());
        for &object in &self.unsettled {
            let Some(live) = self
                .observed
                .live(object)
                .filter(|live| !live.is_terminating())
            else {
                starting.insert(object.key());
                changes.push(Change::Add.of(object));
                continue;
            };
            let fields = self.fields(object, live);
            let mut generated = self
                .wanted
                .generated
                .get(&object.key())
                .cloned()
                .unwrap_or_default();
            // What is ignored stays as it is live.
            let wanted = self.comparison.ignoring(object, live);
            generated.retain(|path| path.find(wanted.json()) != path.find(live.json()));
            if self.observed.immutable.contains(&live.key()) {
                changes.push(Change::Replace.of(object));
            }
            let paths = fields.iter().map(|field| &field.path).chain(&generated);
            let runs = is_workload(object) || object.is("batch", "Job");
            if self.restarts(object, paths) || (runs && self.replaced.contains(&live)) {
                starting.insert(object.key());
                changes.push(Change::Restart.of(object));
            }
            changes.extend(scaled_to_zero(&fields).map(|change| change.of(object)));
            if object.is("", "ConfigMap")
                && fields
                    .iter()
                    .any(|field| !field.path.is_within(&["metadata"]))
            {
                edited_maps.push(object);
            }
            changes.push(Change::Update(fields).of(object));
            changes
                .extend((!generated.is_empty()).then(|| Change::Regenerate(generated).of(object)));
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
        let adopted = self
            .foreign()
            .into_iter()
            .filter(|_| self.spec.options.take_ownership);
        changes.extend(adopted.map(|(object, _)| ObjectChange {
            object,
            change: Change::Adopt,
        }));
        changes.extend(self.stale.iter().map(|live| Change::Delete.of(live)));
        let is_dropped = |live: &&Object| {
            objects::is_kept(live)
                && self.observed.deployed(live).is_some()
                && !self
                    .wanted
                    .objects
                    .iter()
                    .any(|object| object.key() == live.key())
        };
        changes.extend(
            self.observed
                .live
                .objects()
                .filter(is_dropped)
                .map(|live| Change::Keep.of(live)),
        );
        changes.extend(occupied(self.observed));
        changes
    }

    fn crd_change(&self, crd: &Object) -> ObjectChange {
        let Some(live) = self.observed.live(crd).filter(|live| is_crd(live)) else {
            return Change::Add.of(crd);
        };
        let versions =
            |crd: &Object| serde_json::json!({"spec": {"versions": crd.at("/spec/versions")}});
        Change::Update(diff::changes(&versions(live), &versions(crd))).of(crd)
    }

    /// The fields in which the live object will change, less those that are generated.
    fn fields(&self, object: &Object, live: &Object) -> Vec<FieldChange> {
        let wanted = self.comparison.ignoring(object, live);
        let Some(last_written) = self.observed.versions(object).last() else {
            let mut fields = repairs(&wanted, live, &|_| false);
            fields.retain(|field| !self.wanted.generates(object, &field.path));
            return fields;
        };
        let edits = (self.observed.versions(object)).flat_map(|old| {
            self.wanted
                .edits(&self.comparison.ignoring(old, live), &wanted)
        });
        let mut fields: BTreeMap<FieldPath, FieldChange> =
            edits.map(|field| (field.path.clone(), field)).collect();
        for repair in self.comparison.drift(last_written, live) {
            match fields.get_mut(&repair.path) {
                Some(edit) => edit.before = repair.before,
                None if self.spec.options.keeps_drift
                    || self.wanted.generates(object, &repair.path) => {}
                None => drop(fields.insert(repair.path.clone(), repair)),
            }
        }
        fields
            .into_values()
            // An attempt that failed, or a person, may have made the change already.
            .filter(|field| {
                field.before != field.after && *field.path.find(live.json()) != field.after
            })
            .collect()
    }

    fn restarts<'p>(
        &self,
        object: &Object,
        mut fields: impl Iterator<Item = &'p FieldPath>,
    ) -> bool {
        is_workload(object)
            && object.text("/spec/updateStrategy/type") != "OnDelete"
            && (self.recreates.is_some()
                || fields.any(|field| field.is_within(&["spec", "template"])))
    }
}

fn scaled_to_zero(fields: &[FieldChange]) -> Option<Change> {
    let replicas = fields
        .iter()
        .find(|field| field.path.is_within(&["spec", "replicas"]) && field.after == 0)?;
    let from = usize::try_from(replicas.before.as_u64().unwrap_or(1)).ok()?;
    Some(Change::Shrink { from, to: 0 })
}

/// The objects that run as hooks of `event`, in their order.
pub(super) fn hooks(record: &Record, event: &str) -> Vec<ObjectChange> {
    let mut due: Vec<_> = record
        .hooks
        .iter()
        .filter(|hook| hook.fires_on(event))
        .collect();
    due.sort_by_key(|hook| (hook.weight, &hook.name));
    let all = due
        .iter()
        .flat_map(|hook| objects::parse(&hook.manifest).unwrap_or_default());
    let change = |hook: Object| {
        let mut one = Change::Hook(event.to_owned()).of(&hook);
        if one.object.name.is_empty() {
            one.object.name = format!("{}*", hook.text("/metadata/generateName"));
        }
        one
    };
    all.map(change).collect()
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
