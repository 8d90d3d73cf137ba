//! The lines that say why pods are not ready.

use jiff::SignedDuration;

use super::{
    pods::{Phase, Pod},
    view::View,
};
use crate::{
    Json, Object, Reason,
    readiness::{LISTED, listed},
};

impl View {
    /// One reason: the workload's own line, then a line for each of its `unready` pods.
    pub(super) fn explain<'a>(
        &self,
        workload: &Object,
        state: &str,
        unready: impl IntoIterator<Item = &'a Pod, IntoIter: ExactSizeIterator>,
    ) -> Reason {
        let refusal = workload
            .condition("ReplicaFailure")
            .filter(|failure| failure.status == "True");
        let own = format!("{workload} {state}{}", self.events.remark(workload.uid()));
        let causes = refusal
            .map(|failure| failure.message.to_owned())
            .into_iter()
            .chain(listed(unready, |pod| self.trouble(pod)));
        Reason {
            causes: causes.collect(),
            ..Reason::about(workload, own)
        }
    }

    /// The pod, what is wrong with it, and on a second line the command that shows its log.
    pub fn trouble(&self, pod: &Pod) -> String {
        self.trouble_and(pod, "")
    }

    /// For a pod that is ready, but has to stay up for `needed`.
    pub fn unproven(&self, pod: &Pod, needed: SignedDuration) -> String {
        let seconds = needed.as_secs();
        match pod.restart {
            Some(_) => self.trouble_and(pod, &format!(", and has to stay up for {seconds} s")),
            None => format!("{pod} has no readiness probe, and has to stay up for {seconds} s"),
        }
    }

    /// Those of `objects` that the reasons name, and the pods whose events and logs may hold the cause.
    pub fn suspects(&self, objects: &[&Object], reasons: &[Reason]) -> (Vec<&Object>, Vec<&Pod>) {
        let (mut owners, mut suspects) = (Vec::new(), Vec::new());
        for object in objects {
            if !reasons
                .iter()
                .any(|reason| reason.object == Some(object.key()))
            {
                continue;
            }
            owners.extend(self.get(&object.reference()));
            let mut pods = self.reachable_pods_of(object);
            pods.retain(|pod| pod.phase != Phase::Succeeded);
            pods.retain(|pod| !pod.is_ready || pod.restart.is_some());
            pods.sort_by_key(|pod| pod.is_ready);
            suspects.extend(pods.into_iter().take(LISTED));
        }
        (owners, suspects)
    }

    fn trouble_and(&self, pod: &Pod, more: &str) -> String {
        let trouble = pod.trouble();
        let mut line = format!(
            "{pod}: {}{more}{}",
            trouble.text,
            self.events.remark(&pod.uid)
        );
        if pod.awaits_network && self.nodes.await_a_cni() {
            line += "\nIt needs the pod network, which no node has yet.";
        }
        if let Some(log) = &trouble.log {
            line += "\nIts log: ";
            line += &pod.log_command(log);
        }
        line
    }
}

/// What the counters of a workload say, with the first thing that is missing.
pub(super) fn progress(
    workload: &Object,
    wanted: i64,
    ready: i64,
    updated: i64,
    outdated: i64,
) -> String {
    if ready < wanted {
        format!("has {ready} of {wanted} pods ready and {updated} updated")
    } else if outdated > 0 {
        let pods = if outdated == 1 { "pod" } else { "pods" };
        format!("has yet to replace {outdated} {pods} of the old version")
    } else {
        let seconds = workload.count("/spec/minReadySeconds");
        format!("has pods that have not yet been ready for its minReadySeconds, {seconds}")
    }
}
