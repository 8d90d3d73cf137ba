//! A Kubernetes cluster as a value: its objects, and a journal of what was done to them.

pub mod api;
mod controllers;
pub mod daemons;
pub mod fields;
pub mod units;

use std::{collections::BTreeMap, sync::Arc};

use manifest::{Json, Object};
use serde_json::json;

use self::units::Replacement;
use crate::event::Subject;

pub const CRD: &str = "CustomResourceDefinition";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";

#[derive(Clone)]
pub enum Change {
    Written {
        before: Option<Arc<Object>>,
        after: Arc<Object>,
    },
    /// Its deletion has begun, on request or along with another object.
    Deleted(Arc<Object>),
}

impl Change {
    /// The Cluster before and after, if the write has set, changed or lifted its pause.
    pub fn of_pause(&self) -> Option<(&Object, &Object)> {
        match self {
            Self::Written {
                before: Some(before),
                after,
            } if before.annotation(PAUSED) != after.annotation(PAUSED) => Some((before, after)),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct Cluster {
    /// The UID of `kube-system`.
    pub uid: String,
    subject: Subject,
    /// By `Kind namespace/name`, as objects print.
    objects: BTreeMap<String, Arc<Object>>,
    pub version: u64,
    /// The version of each kind's last change.
    changed: BTreeMap<String, u64>,
    /// The version with which the controllers last had no work left.
    settled: u64,
    pub journal: Vec<Change>,
    pub replacements: Vec<Replacement>,
    /// Whether a chart has ever asked for a DaemonSet that is updated `OnDelete`.
    pub has_been_manual: bool,
    /// Whether Cluster API's controllers have stopped acting on tenants.
    is_held: bool,
    /// Seconds. They replace the times that the provider takes from the real clock and later compares.
    pub clock: i64,
    /// Milliseconds, which unlike `clock` pass during a command too.
    pub now: i64,
    /// When the controllers next have work although nothing is written.
    pub due: Option<i64>,
}

pub fn key(kind: &str, namespace: &str, name: &str) -> String {
    match namespace {
        "" => format!("{kind} {name}"),
        _ => format!("{kind} {namespace}/{name}"),
    }
}

impl Cluster {
    pub fn new(uid: String, subject: Subject) -> Self {
        let metadata = json!({"name": "kube-system", "uid": uid, "resourceVersion": "1"});
        let system =
            Object::from(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        let mut cluster = Self {
            uid,
            subject,
            objects: [(system.to_string(), Arc::new(system))].into(),
            version: 1,
            changed: BTreeMap::new(),
            settled: 0,
            journal: Vec::new(),
            replacements: Vec::new(),
            has_been_manual: false,
            is_held: false,
            clock: 0,
            now: 0,
            due: None,
        };
        if subject == Subject::Canary {
            cluster.add_nodes();
        }
        cluster
    }

    pub fn is_held(&self) -> bool {
        self.is_held
    }

    pub fn hold(&mut self, is_held: bool) {
        (self.is_held, self.settled) = (is_held, 0);
    }

    pub fn has_changed(&self, kind: &str, since: u64) -> bool {
        self.changed.get(kind).is_some_and(|last| *last > since)
    }

    fn count_change(&mut self, object: &Object) {
        self.version += 1;
        self.changed.insert(object.kind().into(), self.version);
    }

    pub fn get(&self, key: &str) -> Option<&Arc<Object>> {
        self.objects.get(key)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values()
    }

    pub fn all(&self, kind: &str) -> Vec<Arc<Object>> {
        let range = self.objects.range(format!("{kind} ")..format!("{kind}!"));
        range.map(|(_, object)| Arc::clone(object)).collect()
    }

    /// Runs what someone other than the provider does, which the journal leaves out.
    pub fn aside<T>(&mut self, act: impl FnOnce(&mut Self) -> T) -> T {
        let length = self.journal.len();
        let result = act(self);
        self.journal.truncate(length);
        result
    }

    /// Stores an object. As on a real server, a write that changes nothing makes no new version.
    pub fn put(&mut self, mut object: Object) -> Arc<Object> {
        let key = object.to_string();
        let before = self.objects.get(&key).cloned();
        if let Some(same) = before.as_ref().filter(|before| ***before == object) {
            return Arc::clone(same);
        }
        self.count_change(&object);
        object.set(&["metadata", "resourceVersion"], self.version.to_string());
        if let Some(before) = &before {
            let is_edited = before.at("/spec") != object.at("/spec");
            let generation = before.generation() + i64::from(is_edited);
            object.set(&["metadata", "generation"], generation);
        } else {
            let uid = format!("{}-{}", self.uid, self.version);
            object.set(&["metadata", "uid"], uid);
            object.set(&["metadata", "generation"], 1);
            let now = jiff::Timestamp::from_second(self.clock).unwrap();
            object.set(&["metadata", "creationTimestamp"], now.to_string());
        }
        let after = Arc::new(object);
        self.objects.insert(key, Arc::clone(&after));
        self.journal.push(Change::Written {
            before,
            after: Arc::clone(&after),
        });
        after
    }

    /// Begins a deletion, and returns the object if it lingers.
    pub fn delete(&mut self, key: &str) -> Option<Arc<Object>> {
        let object = Arc::clone(self.objects.get(key)?);
        if object.is_terminating() {
            return Some(object);
        }
        self.journal.push(Change::Deleted(Arc::clone(&object)));
        let is_namespace = object.kind() == "Namespace";
        if is_namespace {
            let contents = self.within(object.name());
            self.journal
                .extend(contents.into_iter().map(Change::Deleted));
        } else if object.kind() == CRD {
            for instance in self.all(object.text("/spec/names/kind")) {
                self.delete(&instance.to_string());
            }
        }
        if !is_namespace && object.finalizers().is_empty() {
            self.remove(&object);
            return None;
        }
        let mut leaving = Object::clone(&object);
        leaving.set(&["metadata", "deletionTimestamp"], "2000-01-01T00:00:00Z");
        Some(self.aside(|cluster| cluster.put(leaving)))
    }

    /// Takes an object away, and collects what it owned.
    fn remove(&mut self, object: &Object) {
        self.objects.remove(&object.to_string());
        self.count_change(object);
        for dependent in self.dependents(object) {
            self.delete(&dependent.to_string());
        }
    }

    fn dependents(&self, owner: &Object) -> Vec<Arc<Object>> {
        let is_owned = |object: &&Arc<Object>| {
            object.json()["metadata"]["ownerReferences"][0]["uid"] == owner.uid()
        };
        self.objects().filter(is_owned).cloned().collect()
    }

    fn within(&self, namespace: &str) -> Vec<Arc<Object>> {
        let inside = |object: &&Arc<Object>| object.namespace() == namespace;
        self.objects().filter(inside).cloned().collect()
    }
}
