//! The status that a kubelet would report for a pod.

use serde_json::{Value, json};

use super::node::{Health, NO_NETWORK};
use crate::api::{self, items, text, truth};

/// What the containers of an image do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Image {
    /// They turn ready at once, or succeed if their pod is not meant to run for ever.
    Works,
    /// `ImagePullBackOff`, with a warning event.
    NeverPulls,
    /// They exit with 1: the pod fails if it is never restarted, or else is in `CrashLoopBackOff`.
    Crashes,
    /// They run, but never turn ready or end.
    Hangs,
    /// They have crashed, and run again. With no probe, a real container is ready then.
    BetweenCrashes,
    /// As `Works`, but a pod that is deleted does not end.
    NeverEnds,
}

pub struct Report {
    pub status: Value,
    pub event: Option<Value>,
}

/// A real node turns Ready on the configuration file alone, so the agent only has to have started.
pub fn has_written_cni_config(pod: &Value) -> bool {
    let has_started =
        |status: &Value| status["state"]["waiting"].is_null() || status["restartCount"] != 0;
    let configures_cni =
        |volume: &Value| text(&volume["hostPath"]["path"]).starts_with("/etc/cni/net.d");
    pod["spec"]["hostNetwork"] == true
        && items(&pod["spec"]["volumes"]).iter().any(configures_cni)
        && (["initContainerStatuses", "containerStatuses"].iter())
            .any(|list| items(&pod["status"][list]).iter().any(has_started))
        && !api::is_deleting(pod)
}

/// Whether a pod that is deleted goes. Taking its network down needs the CNI.
pub fn can_end(pod: &Value, node: Health, images: &[(String, Image)]) -> bool {
    let needs_cni = pod["spec"]["hostNetwork"] != true && pod["status"]["phase"] == "Running";
    let lingers = items(&pod["spec"]["containers"])
        .iter()
        .any(|container| image(container, images) == Image::NeverEnds);
    !lingers && (node == Health::Ready || (node == Health::NoNetwork && !needs_cni))
}

fn image(container: &Value, images: &[(String, Image)]) -> Image {
    let rule = images
        .iter()
        .rfind(|(part, _)| text(&container["image"]).contains(part));
    rule.map_or(Image::Works, |(_, image)| *image)
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    NoNetwork,
    Initializing,
    PullFailed,
    CrashLoop,
    Unready,
    Ready,
    Restarted,
    Exited(u8),
}

/// The pod's next status, if that differs from the one it has.
pub fn report(pod: &Value, node: &Value, images: &[(String, Image)]) -> Option<Report> {
    let (spec, old) = (&pod["spec"], &pod["status"]);
    if old["phase"] == "Succeeded" || old["phase"] == "Failed" {
        return None;
    }
    if Health::of(node) == Health::Unreachable {
        let status = json!({"conditions": conditions(true, false)});
        return (api::condition(pod, "Ready") == "True").then_some(Report {
            status,
            event: None,
        });
    }

    let (init, main) = states(pod, Health::of(node), images);
    let all = || init.iter().chain(&main);
    let initialized = init.iter().all(|(_, state)| *state == State::Exited(0));
    let ready = main
        .iter()
        .all(|(_, state)| matches!(state, State::Ready | State::Restarted));
    let waits = |state| {
        matches!(
            state,
            State::NoNetwork | State::Initializing | State::PullFailed
        )
    };
    let phase = if all().any(|(_, state)| *state == State::Exited(1)) {
        "Failed"
    } else if all().all(|(_, state)| *state == State::Exited(0)) {
        "Succeeded"
    } else if main.iter().any(|(_, state)| waits(*state)) {
        "Pending"
    } else {
        "Running"
    };
    let statuses = |containers: &[(&Value, State)]| -> Vec<Value> {
        containers
            .iter()
            .map(|(container, state)| container_status(pod, container, *state))
            .collect()
    };
    let (init_statuses, main_statuses) = (statuses(&init), statuses(&main));
    if items(&old["initContainerStatuses"]) == init_statuses
        && items(&old["containerStatuses"]) == main_statuses
        && api::condition(pod, "Ready") == truth(ready)
    {
        return None;
    }
    let mut status = json!({
        "phase": phase, "startTime": pod["metadata"]["creationTimestamp"],
        "conditions": conditions(initialized, ready),
        "initContainerStatuses": init_statuses, "containerStatuses": main_statuses,
    });
    if spec["hostNetwork"] == true {
        status["podIP"] = node["status"]["addresses"][0]["address"].clone();
    } else if old["podIP"].is_null() && all().all(|(_, state)| *state != State::NoNetwork) {
        status["podIP"] = format!("198.19.{}.{}", fastrand::u8(..), fastrand::u8(1..255)).into();
    }
    let event = all().find_map(|(container, state)| event(pod, container, *state));
    Some(Report { status, event })
}

type States<'a> = Vec<(&'a Value, State)>;

/// The states of the init containers and of the others.
fn states<'a>(
    pod: &'a Value,
    node: Health,
    images: &[(String, Image)],
) -> (States<'a>, States<'a>) {
    let spec = &pod["spec"];
    let has_network =
        spec["hostNetwork"] == true || node == Health::Ready || pod["status"]["phase"] == "Running";
    let mut blocked = (!has_network).then_some(State::NoNetwork);
    let state = |container: &Value, ends: bool| match image(container, images) {
        Image::Works | Image::NeverEnds | Image::BetweenCrashes if ends => State::Exited(0),
        Image::Works | Image::NeverEnds => State::Ready,
        Image::BetweenCrashes => State::Restarted,
        Image::NeverPulls => State::PullFailed,
        Image::Crashes if spec["restartPolicy"] == "Never" => State::Exited(1),
        Image::Crashes => State::CrashLoop,
        Image::Hangs => State::Unready,
    };
    let mut init = Vec::new();
    for container in items(&spec["initContainers"]) {
        let state = blocked.unwrap_or_else(|| state(container, true));
        if state != State::Exited(0) {
            blocked.get_or_insert(State::Initializing);
        }
        init.push((container, state));
    }
    let ends = spec["restartPolicy"] != "Always";
    let main = items(&spec["containers"]).iter();
    (
        init,
        main.map(|container| (container, blocked.unwrap_or_else(|| state(container, ends))))
            .collect(),
    )
}

fn conditions(initialized: bool, ready: bool) -> Vec<Value> {
    [("PodScheduled", true), ("Initialized", initialized), ("ContainersReady", ready), ("Ready", ready)]
        .map(|(name, holds)| json!({"type": name, "status": truth(holds), "lastTransitionTime": api::now()}))
        .into()
}

/// In the form that the API server gives back, so that it can be compared.
fn container_status(pod: &Value, container: &Value, state: State) -> Value {
    let (image, time) = (&container["image"], &pod["metadata"]["creationTimestamp"]);
    let exited = |code| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": time, "finishedAt": time}})
    };
    let detail = match state {
        State::NoNetwork => json!({"waiting": {"reason": "ContainerCreating"}}),
        State::Initializing => json!({"waiting": {"reason": "PodInitializing"}}),
        State::PullFailed => json!({"waiting": {
            "reason": "ImagePullBackOff", "message": format!("Back-off pulling image {image}"),
        }}),
        State::CrashLoop => json!({"waiting": {
            "reason": "CrashLoopBackOff", "message": "back-off 10s restarting failed container",
        }}),
        State::Unready | State::Ready | State::Restarted => json!({"running": {"startedAt": time}}),
        State::Exited(code) => exited(code),
    };
    let crashed = matches!(state, State::CrashLoop | State::Restarted);
    json!({
        "name": container["name"], "image": image, "imageID": "", "state": detail,
        "lastState": if crashed { exited(1) } else { json!({}) },
        "ready": matches!(state, State::Ready | State::Restarted), "restartCount": u8::from(crashed),
    })
}

fn event(pod: &Value, container: &Value, state: State) -> Option<Value> {
    let (name, image) = (text(&container["name"]), &container["image"]);
    let (reason, message) = match state {
        State::NoNetwork => (
            "NetworkNotReady",
            format!("network is not ready: {NO_NETWORK}"),
        ),
        State::PullFailed => ("Failed", format!("Failed to pull image {image}: not found")),
        State::CrashLoop => (
            "BackOff",
            format!("Back-off restarting failed container {name}"),
        ),
        State::Unready => (
            "Unhealthy",
            "Readiness probe failed: connection refused".to_owned(),
        ),
        State::Initializing | State::Ready | State::Restarted | State::Exited(_) => return None,
    };
    let (metadata, now) = (&pod["metadata"], api::now());
    Some(json!({
        "apiVersion": "v1", "kind": "Event",
        "metadata": {
            "name": format!("{}.{}", text(&metadata["uid"]), reason.to_lowercase()),
            "namespace": metadata["namespace"],
        },
        "involvedObject": {
            "apiVersion": "v1", "kind": "Pod",
            "namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"],
        },
        "type": "Warning", "reason": reason, "message": message, "source": {"component": "kubelet"},
        "count": 1, "firstTimestamp": now, "lastTimestamp": now,
    }))
}
