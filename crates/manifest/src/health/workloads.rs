//! Whether one object is ready.

use super::{
    daemon_set,
    pods::{Phase, Pod},
    replicas,
    view::View,
};
use crate::{Json, Object, Readiness, Reason};

pub fn is_crd(object: &Object) -> bool {
    object.is("apiextensions.k8s.io", "CustomResourceDefinition")
}

/// Whether the object keeps pods running from a template in `spec.template`.
pub fn is_workload(object: &Object) -> bool {
    object.group() == "apps" && ["DaemonSet", "Deployment", "StatefulSet"].contains(&object.kind())
}

/// Whether the cluster removes the object by itself once it has done its work.
pub fn is_fleeting(object: &Object) -> bool {
    object.is("batch", "Job") && !object.at("/spec/ttlSecondsAfterFinished").is_null()
}

/// Whether a hook has run: a Job or a Pod must end well, and a CRD be established.
pub fn check_hook(hook: &Object, view: &View) -> Readiness {
    match &view.pods_of(hook)[..] {
        _ if !view.has(hook) => Readiness::failed(Reason::about(
            hook,
            format!("{hook} was deleted before it was seen to succeed"),
        )),
        [only] if hook.is("", "Pod") => pod(only, view, false),
        _ => check(hook, view, &mut Vec::new()),
    }
}

pub(super) fn check(written: &Object, view: &View, warnings: &mut Vec<String>) -> Readiness {
    let Some(live) = view.get(&written.reference()) else {
        return match &view.pods_of(written)[..] {
            [only] if written.is("", "Pod") => pod(only, view, true),
            _ if is_fleeting(written) => Readiness::Ready,
            _ => Readiness::failed(Reason::about(written, format!("{written} was deleted"))),
        };
    };
    match live.kind() {
        "CustomResourceDefinition" => crd(live),
        "Job" => job(live, view),
        _ if !live.is_observed() => Readiness::pending(Reason::about(
            live,
            format!("{live} has not been seen by its controller"),
        )),
        "DaemonSet" => daemon_set::check(live, view, warnings),
        _ => replicas::check(live, view, warnings),
    }
}

fn job(job: &Object, view: &View) -> Readiness {
    let mut pods = view.pods_of(job);
    pods.retain(|pod| !pod.is_ready);
    let explain = |state: &str| view.explain(job, state, pods);
    match job
        .condition("Failed")
        .filter(|failed| failed.status == "True")
    {
        _ if job.holds("Complete") || job.flag("/spec/suspend") => Readiness::Ready,
        Some(failed) => Readiness::failed(explain(&format!("failed: {}", failed.message))),
        None => Readiness::pending(explain("has not completed")),
    }
}

fn pod(pod: &Pod, view: &View, running_is_enough: bool) -> Readiness {
    let reason = || Reason::at(&pod.reference(), view.trouble(pod));
    match pod.phase {
        Phase::Succeeded => Readiness::Ready,
        Phase::Failed => Readiness::failed(reason()),
        Phase::Unschedulable | Phase::Pending | Phase::Running
            if running_is_enough && pod.is_ready =>
        {
            Readiness::Ready
        }
        Phase::Unschedulable | Phase::Pending | Phase::Running => Readiness::pending(reason()),
    }
}

fn crd(crd: &Object) -> Readiness {
    match crd
        .condition("NamesAccepted")
        .filter(|accepted| accepted.status == "False")
    {
        Some(refused) => Readiness::failed(Reason::about(
            crd,
            format!("{crd} was not accepted: {}", refused.message),
        )),
        None if crd.holds("Established") => Readiness::Ready,
        None => Readiness::pending(Reason::about(crd, format!("{crd} is not established"))),
    }
}
