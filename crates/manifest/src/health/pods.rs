//! What the checks need to know of a pod: whose it is, where it runs, and why it is not ready.

use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

use super::containers::{self, Log, Restart, Trouble};
use crate::{Json, Object, ObjectRef};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The scheduler has turned it down.
    Unschedulable,
    Pending,
    Running,
    Succeeded,
    Failed,
}

#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The node that it runs on or, for a DaemonSet's pod, is meant for.
    pub node: Option<String>,
    pub phase: Phase,
    /// Ready, and not terminating.
    pub is_ready: bool,
    pub is_terminating: bool,
    /// It is not on the host's network, and has not been given an address.
    pub awaits_network: bool,
    pub is_host_network: bool,
    pub is_dns: bool,
    /// Of all its containers.
    pub restarts: i64,
    /// The kind and name of its workload.
    owner: Option<(String, String)>,
    /// The generation and the hash of a DaemonSet's template.
    template: [Option<String>; 2],
    /// When the last of its running containers started.
    pub(super) started: Option<Timestamp>,
    pub(super) restart: Option<Restart>,
    trouble: Trouble,
    /// Few pods' placement is ever looked at, and as text it takes a tenth of the memory.
    spec: String,
}

/// The label of the cluster's DNS pods, in `kube-system`.
pub const DNS_LABEL: (&str, &str) = ("k8s-app", "kube-dns");

/// On a DaemonSet: the generation of its template, which its pods have as a label.
pub const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

impl Pod {
    pub fn of(pod: &Object) -> Self {
        const PINNED: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0";
        let node = pod
            .at("/spec/nodeName")
            .as_str()
            .or_else(|| pod.at(PINNED).as_str());
        let is_refused = (pod.condition("PodScheduled")).is_some_and(|scheduled| {
            scheduled.status == "False" && scheduled.reason == "Unschedulable"
        });
        let phase = match pod.text("/status/phase") {
            "Running" => Phase::Running,
            "Succeeded" => Phase::Succeeded,
            "Failed" => Phase::Failed,
            _ if is_refused => Phase::Unschedulable,
            _ => Phase::Pending,
        };
        let is_host_network = pod.flag("/spec/hostNetwork");
        let restarts =
            statuses(pod).filter_map(|(status, is_init)| containers::restart(status, is_init));
        Self {
            namespace: pod.namespace().to_owned(),
            name: pod.name().to_owned(),
            uid: pod.uid().to_owned(),
            node: node.map(str::to_owned),
            phase,
            is_ready: pod.holds("Ready") && !pod.is_terminating(),
            is_terminating: pod.is_terminating(),
            awaits_network: !is_host_network
                && matches!(phase, Phase::Pending | Phase::Unschedulable)
                && pod.text("/status/podIP").is_empty()
                && !pod.holds("PodReadyToStartContainers"),
            is_host_network,
            is_dns: pod.namespace() == "kube-system" && pod.label(DNS_LABEL.0) == Some(DNS_LABEL.1),
            restarts: statuses(pod)
                .map(|(status, _)| status.count("/restartCount"))
                .sum(),
            owner: workload_of(pod).map(|(kind, name)| (kind.to_owned(), name.to_owned())),
            template: ["pod-template-generation", "controller-revision-hash"]
                .map(|key| pod.label(key).map(str::to_owned)),
            started: statuses(pod)
                .filter_map(|(status, _)| containers::started(status))
                .max(),
            restart: restarts.max_by_key(|restart| restart.started),
            trouble: trouble(pod),
            spec: pod.at("/spec").to_string(),
        }
    }

    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new("v1", "Pod", &self.namespace, &self.name)
    }

    pub fn spec(&self) -> Value {
        serde_json::from_str(&self.spec).unwrap_or_default()
    }

    /// The namespace, kind and name of its workload, and of the `CronJob` that may have made that.
    pub(super) fn owners(&self) -> Vec<[String; 3]> {
        let Some((kind, name)) = &self.owner else {
            return Vec::new();
        };
        // A CronJob names each of its Jobs after itself and the time.
        let cron_job = (name.rsplit_once('-'))
            .filter(|(_, time)| kind == "Job" && time.parse::<u64>().is_ok())
            .map(|(stem, _)| ("CronJob", stem));
        std::iter::once((kind.as_str(), name.as_str()))
            .chain(cron_job)
            .map(|(kind, name)| [self.namespace.as_str(), kind, name].map(str::to_owned))
            .collect()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Why it is not ready or, if it is, how it last restarted.
    pub fn trouble(&self) -> &Trouble {
        match &self.restart {
            Some(restart) if self.is_ready => &restart.trouble,
            Some(_) | None => &self.trouble,
        }
    }

    pub fn log_command(&self, log: &Log) -> String {
        let previous = if log.is_previous { " --previous" } else { "" };
        format!(
            "kubectl logs -n {} {} -c {}{previous}",
            self.namespace, self.name, log.container
        )
    }
}

/// As in `Pod kube-system/cilium-x on node-1`.
impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reference().fmt(f)?;
        self.node
            .iter()
            .try_for_each(|node| write!(f, " on {node}"))
    }
}

/// A test of whether one of a DaemonSet's `pods` has its current template.
///
/// A pod that a rollback found already right has an old generation, but the current hash.
pub fn has_current_template<'a>(
    set: &'a Object,
    pods: &[&'a Pod],
) -> impl Fn(&Pod) -> bool + use<'a> {
    let generation = set.annotation(TEMPLATE_GENERATION);
    let is_newest = move |pod: &Pod| pod.template[0].as_deref() == generation;
    let newest = pods.iter().copied().find(|pod| is_newest(pod));
    move |pod| is_newest(pod) || newest.is_some_and(|newest| newest.template[1] == pod.template[1])
}

/// Each container's status, and whether it is an init container.
fn statuses(pod: &Object) -> impl Iterator<Item = (&Value, bool)> {
    let list = |pointer, is_init| {
        pod.items(pointer)
            .iter()
            .map(move |status| (status, is_init))
    };
    list("/status/initContainerStatuses", true).chain(list("/status/containerStatuses", false))
}

fn workload_of(pod: &Object) -> Option<(&str, &str)> {
    let owner = pod
        .items("/metadata/ownerReferences")
        .iter()
        .find(|owner| owner.flag("/controller"))?;
    match (owner.text("/kind"), owner.text("/name")) {
        ("ReplicaSet", name) if pod.label("pod-template-hash").is_some() => Some((
            "Deployment",
            name.strip_suffix(pod.label("pod-template-hash")?)?
                .strip_suffix('-')?,
        )),
        other => Some(other),
    }
}

fn trouble(pod: &Object) -> Trouble {
    let plain = |text: String| Trouble { text, log: None };
    if pod.is_terminating() {
        return plain("terminating".to_owned());
    }
    if let Some(scheduled) = pod
        .condition("PodScheduled")
        .filter(|scheduled| scheduled.status == "False")
    {
        return plain(format!("not scheduled: {}", scheduled.message));
    }
    let first = statuses(pod).find_map(|(status, is_init)| containers::trouble(status, is_init));
    let exit =
        || statuses(pod).find_map(|(status, is_init)| containers::clean_exit(status, is_init));
    first.or_else(exit).unwrap_or_else(|| {
        let words =
            ["/status/phase", "/status/reason", "/status/message"].map(|part| pod.text(part));
        plain(words.join(" ").trim_end().to_owned())
    })
}
