//! A revision to bring about: its record, and the objects that it writes. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use helm::record::{Hook, Record};
use manifest::{
    FieldPath, Object, ObjectKey,
    diff::{FieldChange, changed_fields, changes},
};

#[derive(Clone, Default)]
pub struct Revision {
    pub record: Record,
    pub objects: Vec<Object>,
    /// Those of `crds/`, which no record holds.
    pub crds: Vec<Object>,
    /// The fields that come out differently at every render, such as certificates. Known only in a preview.
    pub generated: BTreeMap<ObjectKey, BTreeSet<FieldPath>>,
}

impl Revision {
    /// Whether a stored revision holds the same, but for what is generated.
    pub fn matches(&self, stored: &Self) -> bool {
        let old: BTreeMap<ObjectKey, &Object> =
            (stored.objects.iter().map(|object| (object.key(), object))).collect();
        let is_same = |object: &Object| {
            old.get(&object.key())
                .is_some_and(|old| self.edits(old, object).is_empty())
        };
        let hooks = |record: &Record| {
            let identity = |hook: &Hook| (hook.path.clone(), hook.events.clone());
            record.hooks.iter().map(identity).collect::<BTreeSet<_>>()
        };
        old.len() == self.objects.len()
            && self.objects.iter().all(is_same)
            && hooks(&stored.record) == hooks(&self.record)
    }

    /// The fields in which one of these objects differs from an earlier version, less those that are generated.
    pub fn edits(&self, old: &Object, new: &Object) -> Vec<FieldChange> {
        let mut fields = changes(old.json(), new.json());
        fields.retain(|field| !self.generates(new, &field.path));
        fields
    }

    pub fn generates(&self, object: &Object, field: &FieldPath) -> bool {
        (self.generated.get(&object.key())).is_some_and(|generated| generated.contains(field))
    }

    /// Notes as generated what differs in `twins`, the objects of a render with other entropy.
    pub fn note_generated(&mut self, twins: &[Object]) {
        let twins: BTreeMap<_, _> = twins.iter().map(|twin| (twin.key(), twin)).collect();
        for object in &self.objects {
            if let Some(twin) = twins.get(&object.key()) {
                let fields = changed_fields(object.json(), twin.json());
                self.generated
                    .insert(object.key(), fields.into_iter().collect());
            }
        }
    }
}
