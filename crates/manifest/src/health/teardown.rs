//! Whether the pods of deleted workloads are gone.

use super::{pods::Pod, rollout::Verdict, view::View};
use crate::{Object, Readiness, Reason, readiness::listed};

/// A workload that is still there has been claimed by another, and keeps its pods.
pub fn check_gone(deleted: &[&Object], view: &View) -> Verdict {
    let (mut reasons, mut stranded) = (Vec::new(), Vec::new());
    for workload in deleted.iter().filter(|workload| !view.has(workload)) {
        let mut pods = view.pods_of(workload);
        pods.retain(|pod| {
            let why = why_stranded(pod, view);
            stranded.extend(why.map(|why| format!("{pod} cannot end, because its node {why}")));
            why.is_none()
        });
        if !pods.is_empty() {
            reasons.push(Reason {
                causes: listed(&pods, |pod| {
                    format!("{pod}{}", view.events.remark(&pod.uid))
                }),
                ..Reason::about(
                    workload,
                    format!("the pods of {workload}, which have yet to end"),
                )
            });
        }
    }
    Verdict {
        readiness: Readiness::unless(reasons),
        warnings: listed(&stranded, Clone::clone),
    }
}

fn why_stranded(pod: &Pod, view: &View) -> Option<&'static str> {
    let node = view.nodes.get(pod.node.as_deref()?)?;
    let needs_cni = !pod.is_host_network && !pod.awaits_network;
    if node.is_unreachable {
        Some("is unreachable")
    } else {
        (needs_cni && !node.is_ready && node.network_trouble.is_some())
            .then_some("has no CNI any more")
    }
}
