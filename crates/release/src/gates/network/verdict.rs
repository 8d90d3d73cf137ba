//! Reading the results from the status of the check's pods.

use std::fmt;

use manifest::{Json, Object, health::Pod};

/// In the order in which they build on each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Start,
    Pod,
    LargePackets,
    Service,
    Dns,
}

/// The container that is aimed at a closed port, and so must never pass.
pub const CONTROL: &str = "control";

impl Step {
    pub(crate) fn container(self) -> &'static str {
        match self {
            Self::Start => "server",
            Self::Pod => "pod",
            Self::LargePackets => "large-packets",
            Self::Service => "service",
            Self::Dns => "dns",
        }
    }
}

/// The first step that a pod on the node `from` has not passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub step: Step,
    pub from: String,
    pub to: String,
    /// Why a pod does not start.
    pub cause: String,
    /// Waiting will not help.
    pub is_final: bool,
    /// One of the two nodes, if its kubelet has stopped reporting since the check began.
    pub lost: Option<String>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            from, to, cause, ..
        } = self;
        match self.step {
            Step::Start => write!(f, "a new pod does not start on {from}: {cause}"),
            Step::Pod => write!(f, "a pod on {from} does not reach a pod on {to}"),
            Step::LargePackets => write!(
                f,
                "a pod on {from} gets small packets from a pod on {to}, but no large ones"
            ),
            Step::Service => write!(
                f,
                "a pod on {from} does not reach a Service whose pod is on {to}"
            ),
            Step::Dns => write!(
                f,
                "a pod on {from} gets no answer from the cluster's DNS, or no address"
            ),
        }?;
        (self.lost.iter()).try_for_each(|node| write!(f, ". Node {node} has become unreachable"))
    }
}

/// Whether a container has passed: by its probe if it has one, or else by ending well.
pub fn has_passed(pod: &Object, container: &str) -> bool {
    let named = |list| pod.items(list).iter().find(|one| one["name"] == container);
    let has_probe = named("/spec/containers").is_some_and(|spec| !spec["readinessProbe"].is_null());
    named("/status/containerStatuses").is_some_and(|status| {
        if has_probe {
            status.flag("/ready")
        } else {
            status.integer("/state/terminated/exitCode") == Some(0)
        }
    })
}

/// What is wrong with a pod on `from` that has to pass `steps`. A server has none.
pub fn finding(pod: Option<&Object>, steps: &[Step], from: &str, to: &str) -> Option<Finding> {
    let found = |step, cause: &str, is_final| Finding {
        step,
        from: from.to_owned(),
        to: to.to_owned(),
        cause: cause.to_owned(),
        is_final,
        lost: None,
    };
    let Some(pod) = pod else {
        return Some(found(Step::Start, "it was deleted", true));
    };
    let statuses = pod.items("/status/containerStatuses");
    let has_crashed = pod.text("/status/phase") == "Failed"
        || statuses
            .iter()
            .any(|status| status.count("/state/terminated/exitCode") != 0);
    let is_waiting = statuses.is_empty()
        || pod.text("/status/podIP").is_empty()
        || statuses
            .iter()
            .any(|status| !status.at("/state/waiting").is_null());
    if has_crashed || is_waiting {
        // A container that only waits for its probe would hide the one that is at fault.
        let mut stuck = pod.clone();
        let others = statuses
            .iter()
            .filter(|status| status.at("/state/running").is_null());
        stuck.set(
            &["status", "containerStatuses"],
            others.cloned().collect::<Vec<_>>(),
        );
        return Some(found(
            Step::Start,
            &Pod::of(&stuck).trouble().text,
            has_crashed,
        ));
    }
    let failing = steps
        .iter()
        .find(|step| !has_passed(pod, step.container()))?;
    Some(found(*failing, "", false))
}
