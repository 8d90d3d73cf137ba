//! Whether a set of applied objects is ready, and if not, why.
//!
//! The check reads a [`Snapshot`] of the objects, their pods and the cluster's nodes. If the
//! snapshot also holds Events, each reason ends with the latest one.

mod daemon_set;
mod nodes;
mod placement;
mod pods;
mod replicas;
#[cfg(test)]
mod tests;
mod workloads;

use workloads::Workloads;

use super::{Json, Object, Readiness, Reason, Snapshot};

/// What is awaited besides the workloads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expectations {
    pub jobs: bool,
    /// That no node reports its network as not ready.
    pub node_network: bool,
    /// How many Nodes there should be, where that is known.
    pub nodes: Option<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Verdict {
    pub readiness: Readiness,
    /// What is not right, but will not come right by waiting either.
    pub warnings: Vec<String>,
    /// Whether the pods of a DaemonSet decide, and do not merely explain.
    pub counts_daemons: bool,
}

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

/// Drops the bulk of a Pod or a Node, which no check reads and a large cluster has thousands of.
pub fn slim(object: &mut Object) {
    if object.is("", "Pod") {
        pods::slim(object);
    } else if object.is("", "Node") {
        object.remove(&["status", "images"]);
    }
}

impl Expectations {
    /// Whether an object has a state worth waiting for.
    pub fn awaits(&self, object: &Object) -> bool {
        is_workload(object)
            || is_crd(object)
            || object.is("", "Pod")
            || (self.jobs && object.is("batch", "Job"))
    }
}

pub fn check(written: &[&Object], seen: &Snapshot, expectations: Expectations) -> Verdict {
    let mut workloads = Workloads::of(seen);
    let awaited = written.iter().filter(|object| expectations.awaits(object));
    let objects: Readiness = awaited
        .map(|object| workloads.object(object, seen))
        .collect();
    let nodes = if expectations.node_network {
        workloads.nodes.readiness(expectations.nodes)
    } else {
        Readiness::Ready
    };
    if expectations.node_network || written.iter().any(|object| object.kind() == "DaemonSet") {
        workloads.warnings.extend(workloads.nodes.warnings());
    }
    Verdict {
        readiness: objects.and(nodes),
        warnings: workloads.warnings,
        counts_daemons: workloads.counts_daemons,
    }
}

/// Whether a hook has run: a Job or a Pod must end well, and a CRD be established.
pub fn check_hook(hook: &Object, seen: &Snapshot) -> Readiness {
    let mut workloads = Workloads::of(seen);
    match seen.get(&hook.reference()) {
        Some(pod) if pod.is("", "Pod") => workloads.pod(pod, false),
        Some(_) => workloads.object(hook, seen),
        None => Readiness::failed(Reason::about(
            hook,
            format!("{hook} was deleted before it was seen to succeed"),
        )),
    }
}

impl Workloads<'_> {
    fn object(&mut self, written: &Object, seen: &Snapshot) -> Readiness {
        let Some(live) = seen.get(&written.reference()) else {
            return if is_fleeting(written) {
                Readiness::Ready
            } else {
                Readiness::failed(Reason::about(written, format!("{written} was deleted")))
            };
        };
        match live.kind() {
            "CustomResourceDefinition" => crd(live),
            "Job" => self.job(live),
            "Pod" => self.pod(live, true),
            _ if !live.is_observed() => Readiness::pending(Reason::about(
                live,
                format!("{live} has not been seen by its controller"),
            )),
            "DaemonSet" => daemon_set::check(live, self),
            _ => replicas::check(live, self),
        }
    }

    fn job(&self, job: &Object) -> Readiness {
        let pods = self.pods.of_owner(job);
        match job
            .condition("Failed")
            .filter(|failed| failed.status == "True")
        {
            _ if job.holds("Complete") || job.flag("/spec/suspend") => Readiness::Ready,
            Some(failed) => Readiness::failed(self.pods.explain(
                job,
                &format!("failed: {}", failed.message),
                pods,
            )),
            None => Readiness::pending(self.pods.explain(job, "has not completed", pods)),
        }
    }

    fn pod(&self, pod: &Object, running_is_enough: bool) -> Readiness {
        match pod.text("/status/phase") {
            "Succeeded" => Readiness::Ready,
            "Failed" => Readiness::failed(Reason::about(pod, self.pods.trouble(pod))),
            _ if running_is_enough && pod.holds("Ready") => Readiness::Ready,
            _ => Readiness::pending(Reason::about(pod, self.pods.trouble(pod))),
        }
    }
}

fn crd(crd: &Object) -> Readiness {
    match crd
        .condition("NamesAccepted")
        .filter(|accepted| accepted.status == "False")
    {
        Some(refused) => Readiness::failed(format!("{crd} was not accepted: {}", refused.message)),
        None if crd.holds("Established") => Readiness::Ready,
        None => Readiness::pending(format!("{crd} is not established")),
    }
}
