//! Whose a pod is, and why it is not ready.

use std::collections::HashMap;

use serde_json::Value;

use crate::{Json, Object, Reason, Snapshot, readiness::listed};

pub(super) struct Pods<'a> {
    /// By the kind, namespace and name of the workload that they belong to.
    owned: HashMap<(&'a str, &'a str, &'a str), Vec<&'a Object>>,
    /// The latest Event of each object, by its UID.
    events: HashMap<&'a str, &'a Object>,
}

impl<'a> Pods<'a> {
    pub fn of(seen: &'a Snapshot) -> Self {
        let mut owned: HashMap<_, Vec<_>> = HashMap::new();
        for pod in seen.all("", "Pod") {
            if let Some((kind, name)) = workload_of(pod) {
                owned
                    .entry((kind, pod.namespace(), name))
                    .or_default()
                    .push(pod);
            }
        }
        let mut events: Vec<_> = seen.all("", "Event").collect();
        events.sort_by_key(|event| {
            event
                .text("/lastTimestamp")
                .max(event.text("/metadata/creationTimestamp"))
        });
        Self {
            owned,
            events: events
                .into_iter()
                .map(|event| (event.text("/involvedObject/uid"), event))
                .collect(),
        }
    }

    pub fn of_owner(&self, owner: &Object) -> Vec<&'a Object> {
        let pods: &HashMap<(&str, &str, &str), _> = &self.owned;
        let found = pods.get(&(owner.kind(), owner.namespace(), owner.name()));
        found.cloned().unwrap_or_default()
    }

    /// One reason: the workload's own line, then a line for each of `pods` that is not ready.
    pub fn explain(&self, workload: &Object, state: &str, mut pods: Vec<&Object>) -> Reason {
        pods.retain(|pod| !is_ready(pod));
        let refusal = workload
            .condition("ReplicaFailure")
            .filter(|failure| failure.status == "True");
        let own = format!("{workload} {state}{}", self.latest_event(workload));
        let causes = refusal
            .map(|failure| failure.message.to_owned())
            .into_iter()
            .chain(listed(&pods, |pod| self.trouble(pod)));
        Reason {
            causes: causes.collect(),
            ..Reason::about(workload, own)
        }
    }

    pub fn trouble(&self, pod: &Object) -> String {
        let place = node_of(pod)
            .map(|node| format!(" on {node}"))
            .unwrap_or_default();
        format!("{pod}{place}: {}{}", cause(pod), self.latest_event(pod))
    }

    fn latest_event(&self, object: &Object) -> String {
        let event = self.events.get(object.uid());
        event
            .map(|event| {
                format!(
                    " (latest event: {}: {})",
                    event.text("/reason"),
                    event.text("/message")
                )
            })
            .unwrap_or_default()
    }
}

pub(super) fn slim(pod: &mut Object) {
    pod.remove(&["spec", "volumes"]);
    pod.remove(&["spec", "initContainers"]);
    let pod = pod.json_mut();
    for list in ["/status/initContainerStatuses", "/status/containerStatuses"] {
        if let Some(Value::Array(statuses)) = pod.pointer_mut(list) {
            statuses.retain(|status| container_trouble(status).is_some());
        }
    }
    if let Some(Value::Array(containers)) = pod.pointer_mut("/spec/containers") {
        for container in containers.iter_mut().filter_map(Value::as_object_mut) {
            container.retain(|key, _| key == "ports");
        }
    }
}

fn workload_of(pod: &Object) -> Option<(&str, &str)> {
    let owner = pod
        .items("/metadata/ownerReferences")
        .iter()
        .find(|owner| owner.flag("/controller"))?;
    match (owner.text("/kind"), owner.text("/name")) {
        ("ReplicaSet", name) => Some((
            "Deployment",
            name.strip_suffix(pod.label("pod-template-hash")?)?
                .strip_suffix('-')?,
        )),
        other => Some(other),
    }
}

pub(super) fn is_ready(pod: &Object) -> bool {
    pod.holds("Ready") && !pod.is_terminating()
}

pub(super) fn has_ended(pod: &Object) -> bool {
    ["Succeeded", "Failed"].contains(&pod.text("/status/phase"))
}

/// The node that a pod runs on or, for a DaemonSet's pod, is meant for.
pub(super) fn node_of(pod: &Object) -> Option<&str> {
    const PINNED: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0";
    pod.at("/spec/nodeName")
        .as_str()
        .or_else(|| pod.at(PINNED).as_str())
}

fn cause(pod: &Object) -> String {
    if pod.is_terminating() {
        return "terminating".to_owned();
    }
    if let Some(scheduled) = pod
        .condition("PodScheduled")
        .filter(|scheduled| scheduled.status == "False")
    {
        return format!("not scheduled: {}", scheduled.message);
    }
    let mut containers = pod
        .items("/status/initContainerStatuses")
        .iter()
        .chain(pod.items("/status/containerStatuses"));
    let first = containers.find_map(container_trouble);
    first.unwrap_or_else(|| {
        format!(
            "{} {}",
            pod.text("/status/phase"),
            pod.text("/status/reason")
        )
        .trim_end()
        .to_owned()
    })
}

/// A terminated container's message is not shown: it can be the tail of its log.
fn container_trouble(status: &Value) -> Option<String> {
    let ending = |pointer: &str| {
        let ended = status.at(pointer);
        let code = ended.integer("/exitCode")?;
        Some(format!(
            "exited with code {code} ({})",
            ended.text("/reason")
        ))
    };
    let state = match status.at("/state/waiting") {
        _ if status.flag("/ready") || status.integer("/state/terminated/exitCode") == Some(0) => {
            return None;
        }
        Value::Null => {
            ending("/state/terminated").unwrap_or_else(|| "is running but not ready".to_owned())
        }
        waiting => {
            let detail = ending("/lastState/terminated")
                .or_else(|| waiting["message"].as_str().map(str::to_owned));
            format!(
                "is in {}{}",
                waiting.text("/reason"),
                detail
                    .map(|detail| format!(": {detail}"))
                    .unwrap_or_default()
            )
        }
    };
    Some(format!(
        "container {} ({}) {state}",
        status.text("/name"),
        status.text("/image")
    ))
}
