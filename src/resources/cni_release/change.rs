//! What it takes to get from the live release to the wanted one. No I/O.

use std::collections::BTreeMap;

use helm::record::Record;
use manifest::{
    Id, Json, Object, ObjectKey, Snapshot, drift::drifted_fields, field_owners::is_autoscaled,
    health::is_fleeting,
};

use super::{
    draft::Generated,
    history::History,
    objects::{belongs, is_helm, is_home, is_kept, release_of},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The deployed revision is the wanted one: at most, its objects need repair.
    Keep,
    /// The newest revision is the wanted one, but did not finish.
    Resume,
    Add,
    RollBack,
}

/// The objects of one revision.
pub type Inventory = BTreeMap<ObjectKey, Object>;

pub struct Change {
    pub id: Id,
    pub history: History,
    pub action: Action,
    pub record: Record,
    pub objects: Vec<Object>,
    pub crds: Vec<Object>,
    pub generated: Generated,
    /// What each revision that is in effect wrote, oldest first.
    pub earlier: Vec<Inventory>,
    /// All of the above that exists.
    pub live: Snapshot,
}

impl Change {
    pub fn live(&self, object: &Object) -> Option<&Object> {
        self.live.get(&object.reference())
    }

    /// The object as the last whole revision wrote it.
    pub fn in_base(&self, object: &Object) -> Option<&Object> {
        self.earlier
            .first()
            .filter(|_| self.history.base().is_some())?
            .get(&object.key())
    }

    /// Whether writing the object would change nothing.
    pub fn is_settled(&self, object: &Object) -> bool {
        let key = object.key();
        let is_unchanged = self.in_base(object).is_some()
            && self
                .earlier
                .iter()
                .all(|revision| revision.get(&key) == Some(object));
        is_unchanged
            && match self.live(object) {
                Some(live) => {
                    !live.is_terminating() && drifted_fields(object, live, &is_helm).is_empty()
                }
                None => self.action == Action::Keep && is_fleeting(object),
            }
    }

    pub fn unsettled(&self) -> impl Iterator<Item = &Object> {
        self.objects
            .iter()
            .filter(|object| !self.is_settled(object))
    }

    /// The object as it is sent: an autoscaler keeps its count unless the chart's has changed.
    pub fn to_send(&self, object: &Object) -> Object {
        let mut sent = object.clone();
        let replicas = |object: &Object| object.integer("/spec/replicas");
        if let Some(live) = self.live(object).filter(|live| is_autoscaled(live))
            && replicas(object).is_some()
            && self.in_base(object).and_then(replicas) == replicas(object)
        {
            sent.set(&["spec", "replicas"], replicas(live));
        }
        sent
    }

    /// Live objects that we would write and that are not this release's. One that merely lost its marks still is.
    pub fn foreign(&self) -> Vec<&Object> {
        let is_foreign = |live: &&Object| {
            !belongs(live, &self.id) && (release_of(live).is_some() || self.in_base(live).is_none())
        };
        self.objects
            .iter()
            .filter_map(|object| self.live(object))
            .filter(is_foreign)
            .collect()
    }

    /// Live objects of this release that the wanted revision no longer has.
    pub fn stale(&self) -> Vec<&Object> {
        let wanted: std::collections::HashSet<ObjectKey> =
            self.objects.iter().map(Object::key).collect();
        let is_stale = |live: &&Object| {
            !wanted.contains(&live.key())
                && self
                    .earlier
                    .iter()
                    .any(|revision| revision.contains_key(&live.key()))
                && belongs(live, &self.id)
                && !is_kept(live)
                && !is_home(live, &self.id)
        };
        self.live.objects().filter(is_stale).collect()
    }

    /// Keys of a Secret that an earlier revision wrote, that are no longer wanted, and that `stored` still has.
    /// Helm 4 leaves those that came through `stringData` without an owner, so no apply removes them.
    pub fn stale_keys<'a>(&self, wanted: &Object, stored: &'a Object) -> Vec<&'a String> {
        let has = |object: &Object, key: &str| !object.at("/data")[key].is_null();
        let was_written = |key: &str| {
            self.earlier
                .iter()
                .filter_map(|revision| revision.get(&wanted.key()))
                .any(|old| has(old, key))
        };
        let keys = stored
            .at("/data")
            .as_object()
            .into_iter()
            .flat_map(|data| data.keys());
        keys.filter(|key| wanted.is("", "Secret") && !has(wanted, key) && was_written(key))
            .collect()
    }
}
