//! Whether pods, anyone's, can get a network from a CNI that is in place.
//!
//! Failures while a CNI starts are normal, and the kubelet tries again. So an event only makes a
//! pod a suspect, which is cleared once the pod has its address.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{events::Event, view::View};
use crate::{ObjectRef, Readiness, Reason, readiness::listed};

pub const SANDBOX_FAILED: &str = "FailedCreatePodSandBox";
/// Each suspect takes a watch, and a broken network fails them all alike.
const MOST_SUSPECTS: usize = 10;
/// A failure this soon may be that of an attempt which began before the CNI was ready.
const IN_FLIGHT: SignedDuration = SignedDuration::from_secs(10);
/// With a missing plugin the kubelet cannot take the failed sandbox down, so it never reports a second failure.
const PATIENCE: SignedDuration = SignedDuration::from_secs(45);

/// The latest failure to give each pod a network, by the pod's UID.
pub fn sandbox_failures(view: &View) -> BTreeMap<&str, &Event> {
    let mut failures: Vec<&Event> = (view.events.all())
        .filter(|event| event.reason == SANDBOX_FAILED && event.message.contains("network"))
        .collect();
    failures.sort_by_key(|event| &event.time);
    failures
        .into_iter()
        .map(|event| (event.uid.as_str(), event))
        .collect()
}

pub struct Sandboxes {
    began: Timestamp,
    /// By UID, each with the time of its last failure that may have been in flight.
    suspects: BTreeMap<String, (ObjectRef, String)>,
}

impl Sandboxes {
    /// Suspects the pods that have failed last, but for those with the `excused` UIDs.
    pub fn suspect(view: &View, excused: &BTreeSet<String>, now: Timestamp) -> Self {
        let mut failures: Vec<&Event> = sandbox_failures(view).into_values().collect();
        failures.retain(|event| !excused.contains(&event.uid));
        failures.sort_by_key(|event| &event.time);
        let latest = failures.into_iter().rev().take(MOST_SUSPECTS);
        Self {
            began: now,
            suspects: latest
                .map(|event| {
                    (
                        event.uid.clone(),
                        (event.object.clone(), event.time.clone()),
                    )
                })
                .collect(),
        }
    }

    pub fn pods(&self) -> impl Iterator<Item = &ObjectRef> {
        self.suspects.values().map(|(pod, _)| pod)
    }

    /// Only pods on the nodes that `counts` accepts are judged.
    pub fn verdict(
        &mut self,
        view: &View,
        counts: impl Fn(&str) -> bool,
        now: Timestamp,
    ) -> Readiness {
        let (failures, mut stuck, mut is_final) = (sandbox_failures(view), Vec::new(), false);
        for (uid, (name, last)) in &mut self.suspects {
            let pod = view.pod(&name.namespace, &name.name).filter(|pod| {
                pod.uid == *uid
                    && pod.awaits_network
                    && !pod.is_terminating
                    && pod.node.as_deref().is_some_and(&counts)
            });
            let Some((pod, event)) = pod.zip(failures.get(uid.as_str())) else {
                continue;
            };
            if now.duration_since(self.began) < IN_FLIGHT {
                last.clone_from(&event.time);
            }
            is_final |= event.time > *last || now.duration_since(self.began) >= PATIENCE;
            stuck.push(Reason::at(
                name,
                format!("{pod} gets no network: {SANDBOX_FAILED}: {}", event.message),
            ));
        }
        let reasons = listed(&stuck, Clone::clone);
        if is_final {
            Readiness::Failed(reasons)
        } else {
            Readiness::unless(reasons)
        }
    }
}
