//! The pods of one workload, filed as they change. While a DaemonSet rolls, a verdict then reads only a few of them.

use std::{collections::BTreeMap, sync::Arc};

use super::pods::Pod;

type ByName = BTreeMap<String, Arc<Pod>>;

pub(super) const NO_PODS: &Owned = &Owned::new();

pub(super) struct Owned {
    all: ByName,
    cut_off: ByName,
    unready: ByName,
    restarted: ByName,
}

impl Owned {
    pub const fn new() -> Self {
        Self {
            all: BTreeMap::new(),
            cut_off: BTreeMap::new(),
            unready: BTreeMap::new(),
            restarted: BTreeMap::new(),
        }
    }

    /// One of the same name must have been removed.
    pub fn insert(&mut self, pod: &Arc<Pod>, is_cut_off: bool) {
        for (pods, belongs) in [
            (&mut self.all, true),
            (&mut self.cut_off, is_cut_off),
            (&mut self.unready, !is_cut_off && !pod.is_ready),
            (&mut self.restarted, !is_cut_off && pod.restarts > 0),
        ] {
            pods.extend(belongs.then(|| (pod.name.clone(), Arc::clone(pod))));
        }
    }

    pub fn remove(&mut self, name: &str) {
        for pods in [
            &mut self.all,
            &mut self.cut_off,
            &mut self.unready,
            &mut self.restarted,
        ] {
            pods.remove(name);
        }
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &Pod> {
        self.all.values().map(Arc::as_ref)
    }

    /// Those on unreachable nodes.
    pub fn cut_off(&self) -> impl ExactSizeIterator<Item = &Pod> {
        self.cut_off.values().map(Arc::as_ref)
    }

    /// Of those that are not cut off.
    pub fn unready(&self) -> impl ExactSizeIterator<Item = &Pod> {
        self.unready.values().map(Arc::as_ref)
    }

    /// Of those that are not cut off.
    pub fn restarted(&self) -> impl ExactSizeIterator<Item = &Pod> {
        self.restarted.values().map(Arc::as_ref)
    }
}
