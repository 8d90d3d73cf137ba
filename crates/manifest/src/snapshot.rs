//! A set of objects as they were last seen.

use std::collections::{BTreeMap, btree_map::IntoValues};

use super::{Object, ObjectKey, ObjectRef};

#[derive(Clone, Debug, Default)]
pub struct Snapshot(BTreeMap<ObjectKey, Object>);

impl Snapshot {
    pub fn get(&self, reference: &ObjectRef) -> Option<&Object> {
        self.0.get(&reference.key())
    }

    /// The objects of one kind, by namespace and name.
    pub fn all<'a>(&'a self, group: &'a str, kind: &'a str) -> impl Iterator<Item = &'a Object> {
        let first = ObjectKey {
            group: group.to_owned(),
            kind: kind.to_owned(),
            namespace: String::new(),
            name: String::new(),
        };
        self.0
            .range(first..)
            .take_while(move |(key, _)| key.group == group && key.kind == kind)
            .map(|(_, object)| object)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.0.values()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, object: Object) {
        self.0.insert(object.key(), object);
    }

    pub fn remove(&mut self, key: &ObjectKey) -> Option<Object> {
        self.0.remove(key)
    }
}

impl IntoIterator for Snapshot {
    type Item = Object;
    type IntoIter = IntoValues<ObjectKey, Object>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_values()
    }
}

impl Extend<Object> for Snapshot {
    fn extend<I: IntoIterator<Item = Object>>(&mut self, objects: I) {
        self.0
            .extend(objects.into_iter().map(|object| (object.key(), object)));
    }
}

impl FromIterator<Object> for Snapshot {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut snapshot = Self::default();
        snapshot.extend(objects);
        snapshot
    }
}
