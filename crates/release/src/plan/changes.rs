//! What happens to each object, as a preview shows it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use manifest::{
    FieldPath, Json, Object, ObjectKey, ObjectRef,
    diff::FieldChange,
    drift::repairs,
    health::{is_crd, is_workload},
    losses::losses,
};
use serde_json::Value;

use super::{
    crds,
    diff::Diff,
    effects::{lost_claims, reads},
};
use crate::{
    objects::{self, is_helm},
    observe::Observed,
    occupants::Occupants,
    verb::Verb,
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
    /// No node takes a workload's new pods.
    Unplaced,
    /// It is deleted and made anew, because an immutable field changes.
    Replace,
    /// It runs as a hook.
    Hook {
        event: String,
        /// Whether a revision is deployed that does not have it.
        is_new: bool,
        /// Those in which it differs from the deployed revision's.
        fields: Vec<FieldChange>,
    },
    /// The data of a ConfigMap or a Secret changes, and none of these workloads that read it starts anew.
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
            Self::Hook { .. } => &[Verb::Hook],
            Self::Delete => &[Verb::Delete],
            Self::Adopt
            | Self::Shrink { .. }
            | Self::Unplaced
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
            if self.observed.is_unreadable(object) {
                let edits = |old| self.wanted.edits(old, object);
                let fields = self.observed.versions(object).last().map(edits);
                changes.push(Change::Update(fields.unwrap_or_default()).of(object));
                continue;
            }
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
            let runs = is_workload(object) || object.is("batch", "Job") || object.is("", "Pod");
            if self.restarts(object, paths) || (runs && self.replaced.contains(&live)) {
                starting.insert(object.key());
                changes.push(Change::Restart.of(object));
            }
            changes.extend(scaled_to_zero(&fields).map(|change| change.of(object)));
            if live.is("apps", "StatefulSet") {
                changes.extend(claims(live, Some(&self.wanted_beside(object, live))));
            }
            if (object.is("", "ConfigMap") || object.is("", "Secret"))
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
            changes.extend(self.unheeded(map, &starting));
        }
        let adopted = self
            .foreign()
            .into_iter()
            .filter(|_| self.spec.options.take_ownership);
        changes.extend(adopted.map(|(object, _)| ObjectChange {
            object,
            change: Change::Adopt,
        }));
        let stale = self.stale.iter().chain(&self.stale_unread);
        changes.extend(stale.flat_map(|live| deletes(live)));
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

    /// Notes an edited ConfigMap or Secret if none of its readers is among those that are `starting`.
    fn unheeded(&self, map: &Object, starting: &HashSet<ObjectKey>) -> Option<ObjectChange> {
        let wanted = || self.wanted.objects.iter();
        let readers = wanted().filter(|object| reads(object, map));
        let readers: Vec<ObjectRef> = readers.map(Object::reference).collect();
        // A pod may also read a ConfigMap through the API, as Cilium's agents do.
        let may_be_read = || map.kind() == "ConfigMap" && wanted().any(is_workload);
        let is_taken_up = (readers.iter()).any(|reader| starting.contains(&reader.key()));
        (!is_taken_up && (!readers.is_empty() || may_be_read()))
            .then(|| Change::NoReaderRestarts(readers).of(map))
    }

    fn crd_change(&self, crd: &Object) -> ObjectChange {
        let Some(live) = self.observed.live(crd).filter(|live| is_crd(live)) else {
            return Change::Add.of(crd);
        };
        Change::Update(crds::edits(crd, live)).of(crd)
    }

    /// The fields in which the live object will change, less those that are generated.
    fn fields(&self, object: &Object, live: &Object) -> Vec<FieldChange> {
        let wanted = self.comparison.ignoring(object, live);
        let sent = self.write(object).object;
        let lost = losses(&sent, live, &is_helm);
        let Some(last_written) = self.observed.versions(object).last() else {
            // What is left to a controller is not sent, so no owner counts.
            let mut unowned = live.clone();
            unowned.remove(&["metadata", "managedFields"]);
            let mut fields = repairs(&sent, &unowned, &|_| false);
            fields.retain(|field| !self.wanted.generates(object, &field.path));
            return with_losses(fields, lost);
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
        let from_live = |mut field: FieldChange| {
            let now = field.path.find(live.json());
            // At a position, the live list may have another item than ours.
            let is_same_field = !field.path.is_positional()
                || *field.path.find(last_written.json()) == field.before
                || *field.path.find(last_written.json()) == field.after;
            // An attempt that failed, a controller or a person may have changed it since. The API version is the one that we asked for.
            if is_same_field
                && !field.path.is_within(&["apiVersion"])
                && (*now == field.after || is_scalar(now) && is_scalar(&field.before))
            {
                field.before = now.clone();
            }
            let is_left = field.path.is_within(&["spec", "replicas"]) && field.after.is_null();
            (field.before != field.after && !field.is_respelling() && !is_left).then_some(field)
        };
        with_losses(fields.into_values().filter_map(from_live).collect(), lost)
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

fn is_scalar(value: &Value) -> bool {
    value.is_string() || value.is_number() || value.is_boolean()
}

fn scaled_to_zero(fields: &[FieldChange]) -> Option<Change> {
    let replicas = fields
        .iter()
        .find(|field| field.path.is_within(&["spec", "replicas"]) && field.after == 0)?;
    let from = usize::try_from(replicas.before.as_u64().unwrap_or(1)).ok()?;
    Some(Change::Shrink { from, to: 0 })
}

/// The delete of an object, and of the claims that go with it.
pub(super) fn deletes(live: &Object) -> impl Iterator<Item = ObjectChange> + use<> {
    [Change::Delete.of(live)]
        .into_iter()
        .chain(claims(live, None))
}

fn claims(live: &Object, wanted: Option<&Object>) -> impl Iterator<Item = ObjectChange> + use<> {
    (lost_claims(live, wanted).into_iter()).map(|object| ObjectChange {
        object,
        change: Change::Delete,
    })
}

/// Adds those of `lost` that `fields` do not show already.
fn with_losses(mut fields: Vec<FieldChange>, mut lost: Vec<FieldChange>) -> Vec<FieldChange> {
    lost.retain(|lost| {
        !(fields.iter())
            .any(|field| lost.path.starts_with(&field.path) || field.path.starts_with(&lost.path))
    });
    fields.append(&mut lost);
    fields
}

pub(super) fn occupied(observed: &Observed) -> impl Iterator<Item = ObjectChange> {
    let change = |live: &Object| {
        Some(Change::Occupied(observed.occupied.get(&live.key())?.clone()).of(live))
    };
    observed.live.objects().filter_map(change)
}
