//! A cluster as a wait sees it. Each event is digested once, so a verdict reads no pod's or node's JSON.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    events::{Event, Events},
    nodes::{Node, Nodes},
    owned::{NO_PODS, Owned},
    pods::Pod,
    store::{Fields, Store},
};
use crate::{Object, ObjectKey, ObjectRef, Snapshot};

#[derive(Default)]
pub struct View {
    /// Workloads, Jobs and CRDs.
    objects: Snapshot,
    pods: BTreeMap<(String, String), Arc<Pod>>,
    /// The same by their workloads.
    owned: BTreeMap<[String; 3], Owned>,
    pub nodes: Nodes,
    pub events: Events,
}

impl View {
    pub fn get(&self, reference: &ObjectRef) -> Option<&Object> {
        self.objects.get(reference)
    }

    pub fn pod(&self, namespace: &str, name: &str) -> Option<&Pod> {
        let pod = self.pods.get(&(namespace.to_owned(), name.to_owned()));
        pod.map(Arc::as_ref)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().map(Arc::as_ref)
    }

    /// The cluster's DNS pods, where they use the pod network.
    pub(super) fn dns_pods(&self) -> Vec<&Pod> {
        let needs_network = |pod: &&Pod| pod.is_dns && !pod.is_host_network;
        self.pods().filter(needs_network).collect()
    }

    /// The pods of a workload or a Job, or the pod that `owner` is.
    pub fn pods_of(&self, owner: &Object) -> Vec<&Pod> {
        if owner.kind() == "Pod" {
            return Vec::from_iter(self.pod(owner.namespace(), owner.name()));
        }
        self.owned_by(owner).all().collect()
    }

    /// The same, less those on unreachable nodes.
    pub(super) fn reachable_pods_of(&self, owner: &Object) -> Vec<&Pod> {
        let mut pods = self.pods_of(owner);
        pods.retain(|pod| self.unreachable_node(pod).is_none());
        pods
    }

    pub(super) fn owned_by(&self, owner: &Object) -> &Owned {
        let key = [owner.namespace(), owner.kind(), owner.name()].map(str::to_owned);
        self.owned.get(&key).unwrap_or(NO_PODS)
    }

    fn insert_pod(&mut self, pod: Arc<Pod>) {
        // It may have had another owner.
        self.remove_pod(&pod.namespace, &pod.name);
        let is_cut_off = self.unreachable_node(&pod).is_some();
        for owner in pod.owners() {
            (self.owned.entry(owner).or_insert_with(Owned::new)).insert(&pod, is_cut_off);
        }
        self.pods
            .insert((pod.namespace.clone(), pod.name.clone()), pod);
    }

    fn remove_pod(&mut self, namespace: &str, name: &str) {
        let pod = self.pods.remove(&(namespace.to_owned(), name.to_owned()));
        for owner in pod.iter().flat_map(|pod| pod.owners()) {
            self.owned.entry(owner).and_modify(|pods| pods.remove(name));
        }
    }

    /// Puts `node` in the place of the node called `name`, and files its pods anew if that cuts them off or brings them back.
    fn replace_node(&mut self, name: &str, node: Option<Node>) {
        let was_unreachable = self.nodes.unreachable(name).is_some();
        self.nodes.remove(name);
        if let Some(node) = node {
            self.nodes.insert(node);
        }
        if was_unreachable != self.nodes.unreachable(name).is_some() {
            let is_there = |pod: &&Arc<Pod>| pod.node.as_deref() == Some(name);
            let pods: Vec<_> = self.pods.values().filter(is_there).cloned().collect();
            for pod in pods {
                self.insert_pod(pod);
            }
        }
    }

    pub fn has(&self, object: &Object) -> bool {
        self.get(&object.reference()).is_some()
            || (object.is("", "Pod") && self.pod(object.namespace(), object.name()).is_some())
    }

    /// The node of a pod, if its kubelet has stopped reporting.
    pub fn unreachable_node(&self, pod: &Pod) -> Option<&Node> {
        self.nodes.unreachable(pod.node.as_deref()?)
    }
}

const METADATA: (&str, Fields) = (
    "metadata",
    Fields::Only(
        &[
            "name",
            "namespace",
            "uid",
            "resourceVersion",
            "generation",
            "deletionTimestamp",
            "labels",
            "ownerReferences",
        ],
        &[],
    ),
);

const CONTAINER_STATUS: Fields = Fields::Only(
    &[
        "name",
        "image",
        "ready",
        "restartCount",
        "state",
        "lastState",
    ],
    &[],
);

const POD: Fields = Fields::Only(
    &[],
    &[
        METADATA,
        (
            "spec",
            Fields::Only(
                &[
                    "nodeName",
                    "nodeSelector",
                    "affinity",
                    "tolerations",
                    "hostNetwork",
                ],
                &[(
                    "containers",
                    Fields::Only(&[], &[("ports", Fields::Only(&["hostPort"], &[]))]),
                )],
            ),
        ),
        (
            "status",
            Fields::Only(
                &["phase", "reason", "message", "podIP", "conditions"],
                &[
                    ("initContainerStatuses", CONTAINER_STATUS),
                    ("containerStatuses", CONTAINER_STATUS),
                ],
            ),
        ),
    ],
);

const NODE: Fields = Fields::Only(
    &[],
    &[
        METADATA,
        ("spec", Fields::Only(&["taints"], &[])),
        ("status", Fields::Only(&["conditions"], &[])),
    ],
);

/// A workload's template and a CRD's schema are most of them, and no check reads either.
const OWNER: Fields = Fields::Only(
    &["status"],
    &[
        (
            "metadata",
            Fields::Only(
                &[
                    "name",
                    "namespace",
                    "uid",
                    "resourceVersion",
                    "generation",
                    "deletionTimestamp",
                    "annotations",
                ],
                &[],
            ),
        ),
        (
            "spec",
            Fields::Only(
                &[
                    "replicas",
                    "paused",
                    "suspend",
                    "minReadySeconds",
                    "strategy",
                    "updateStrategy",
                ],
                &[],
            ),
        ),
    ],
);

impl Store for View {
    fn fields(api_version: &str, kind: &str) -> Fields<'static> {
        match (api_version, kind) {
            ("v1", "Pod") => POD,
            ("v1", "Node") => NODE,
            ("apps/v1" | "batch/v1" | "apiextensions.k8s.io/v1", _) => OWNER,
            _ => Fields::All,
        }
    }

    fn put(&mut self, object: Object) {
        match (object.group(), object.kind()) {
            ("", "Pod") => self.insert_pod(Arc::new(Pod::of(&object))),
            ("", "Node") => self.replace_node(object.name(), Some(Node::of(&object))),
            ("", "Event") => self.events.insert(object.key(), Event::of(&object)),
            _ => self.objects.insert(object),
        }
    }

    fn forget(&mut self, key: &ObjectKey) {
        match (key.group.as_str(), key.kind.as_str()) {
            ("", "Pod") => self.remove_pod(&key.namespace, &key.name),
            ("", "Node") => self.replace_node(&key.name, None),
            ("", "Event") => self.events.remove(key),
            _ => drop(self.objects.remove(key)),
        }
    }
}

impl FromIterator<Object> for View {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        let mut view = Self::default();
        objects.into_iter().for_each(|object| view.put(object));
        view
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_counts_for_its_present_owner_alone_and_only_while_it_exists() {
        let set = |name: &str| {
            Object::from(
                json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"namespace": "a", "name": name}}),
            )
        };
        let pod = |owner: &str| {
            let owners = json!([{"kind": "DaemonSet", "name": owner, "controller": true}]);
            Object::from(
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "a", "name": "p", "ownerReferences": owners}}),
            )
        };
        let counts = |view: &View| ["old", "new"].map(|name| view.pods_of(&set(name)).len());
        let mut view = View::from_iter([pod("old")]);
        assert_eq!(counts(&view), [1, 0]);
        view.put(pod("new"));
        assert_eq!(counts(&view), [0, 1]);
        view.forget(&pod("new").key());
        assert_eq!(counts(&view), [0, 0]);
    }
}
