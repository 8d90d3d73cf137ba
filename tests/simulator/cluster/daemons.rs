//! Nodes, and the controller that runs a DaemonSet's pods on them.

use manifest::{Json, Object};
use serde_json::json;

use super::{Cluster, key};

/// Each with its labels, by which a canary selects the first or the first two.
pub const NODES: [(&str, &[&str]); 3] = [
    ("node-1", &["one", "two"]),
    ("node-2", &["two"]),
    ("node-3", &[]),
];
const GENERATION: &str = "deprecated.daemonset.template.generation";

pub fn pod_name(node: &str) -> String {
    format!("app-daemon-{node}")
}

/// The server counts the edits of a DaemonSet's template.
pub fn count_edits(live: Option<&Object>, next: &mut Object) {
    let count = live.and_then(|live| live.annotation(GENERATION)?.parse::<u32>().ok());
    let is_edited = live.is_none_or(|live| live.at("/spec/template") != next.at("/spec/template"));
    let count = count.unwrap_or(0) + u32::from(is_edited);
    next.set_annotation(GENERATION, &count.to_string());
}

impl Cluster {
    pub(super) fn add_nodes(&mut self) {
        for (name, labels) in NODES {
            let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            let mut node = Object::from(
                json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}),
            );
            for label in labels {
                node.set_label(label, "yes");
            }
            self.aside(|cluster| cluster.put(node));
        }
    }

    /// Takes one step, with a `maxUnavailable` of 1.
    pub(super) fn run_daemons(&mut self, set: &Object) {
        let image = set.text("/spec/template/spec/containers/0/image");
        let edition = image.trim_start_matches("simulated-");
        let mut pods = Vec::new();
        for (node, _) in NODES {
            let live = self.get(&key("Pod", set.namespace(), &pod_name(node)));
            let pod = (live.cloned()).unwrap_or_else(|| self.start_pod(set, node, edition));
            let is_ready = self.works(&pod);
            if pod.at("/status").is_null() || pod.holds("Ready") != is_ready {
                let restarts = if is_ready { 0 } else { 3 };
                let status = json!({
                    "phase": "Running",
                    "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
                    "containerStatuses": [{"name": "c", "ready": is_ready, "restartCount": restarts}],
                });
                self.amend(&pod, &["status"], status);
            }
            let is_new = pod.label("controller-revision-hash") == Some(edition);
            pods.push((pod, is_new, is_ready));
        }
        let updated = pods.iter().filter(|(_, is_new, _)| *is_new).count();
        let ready = pods.iter().filter(|(.., is_ready)| *is_ready).count();
        let has_room = (pods.iter()).all(|(_, is_new, is_ready)| *is_ready || !is_new);
        let rolls = set.text("/spec/updateStrategy/type") != "OnDelete";
        // The real order is by chance. This one reaches the canaries last.
        let mut old = pods.iter().filter(|(_, is_new, _)| rolls && !is_new);
        if let Some((pod, ..)) = old.rfind(|(.., is_ready)| has_room || !is_ready) {
            return self.replace(pod, edition);
        }
        let status = json!({
            "observedGeneration": set.generation(), "desiredNumberScheduled": NODES.len(),
            "updatedNumberScheduled": updated, "numberReady": ready, "numberAvailable": ready,
        });
        self.amend(set, &["status"], status);
    }

    fn start_pod(&mut self, set: &Object, node: &str, edition: &str) -> std::sync::Arc<Object> {
        let mut labels = set.at("/spec/template/metadata/labels").clone();
        labels["controller-revision-hash"] = edition.into();
        labels["pod-template-generation"] = set.annotation(GENERATION).into();
        let pod = json!({"metadata": {"labels": labels}, "spec": {"nodeName": node}});
        let pod = self.started(pod, edition);
        self.ensure(set, ("v1", "Pod"), &pod_name(node), || pod)
    }
}
