//! Whether pods, anyone's, can get a network from a CNI that is in place.
//!
//! Failures while a CNI starts are normal, and the kubelet tries again. So an event only makes a
//! pod a suspect, which is cleared once the pod has its address.
//!
//! There may be no event. After 25 about one pod, a kubelet sends one in five minutes, and a pod that
//! waits on its node for a first CNI uses those up in half a minute.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{events::Event, pods::Pod, view::View};
use crate::{ObjectRef, Readiness, Reason, readiness::listed};

pub const SANDBOX_FAILED: &str = "FailedCreatePodSandBox";
/// Each suspect takes a watch, and a broken network fails them all alike.
const MOST_SUSPECTS: usize = 10;
/// A failure this soon may be that of an attempt which began before the CNI was ready.
const IN_FLIGHT: SignedDuration = SignedDuration::from_secs(10);
/// With a missing plugin the kubelet cannot take the failed sandbox down, so it never reports a second failure.
const PATIENCE: SignedDuration = SignedDuration::from_secs(45);
/// A pod that has waited on its node may try its volumes again only after 122 s, and those come before its network.
const PATIENCE_IN_SILENCE: SignedDuration = SignedDuration::from_secs(150);
const SILENCE: &str = "its kubelet reports no cause, as it may not for a pod that has waited long. Delete the pod, and the next one's events will have it";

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
    /// DNS pods that have no address and no event. It clears them all if one gets an address.
    silent: Vec<ObjectRef>,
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
            silent: Vec::new(),
        }
    }

    /// For a CNI that has yet to give any DNS pod an address: suspects those that are on a node.
    pub fn suspect_silent(&mut self, view: &View) {
        let dns = view.dns_pods();
        if dns.iter().all(|pod| pod.awaits_network) {
            let is_silent =
                |pod: &&Pod| pod.node.is_some() && !self.suspects.contains_key(&pod.uid);
            let silent = dns.into_iter().filter(is_silent).take(MOST_SUSPECTS);
            self.silent = silent.map(Pod::reference).collect();
        }
    }

    pub fn pods(&self) -> impl Iterator<Item = &ObjectRef> {
        (self.suspects.values().map(|(pod, _)| pod)).chain(&self.silent)
    }

    /// Only pods on the nodes that `counts` accepts are judged.
    pub fn verdict(
        &mut self,
        view: &View,
        counts: impl Fn(&str) -> bool,
        now: Timestamp,
    ) -> Readiness {
        let (failures, mut stuck, mut is_final) = (sandbox_failures(view), Vec::new(), false);
        let is_judged = |pod: &Pod| {
            pod.awaits_network && !pod.is_terminating && pod.node.as_deref().is_some_and(&counts)
        };
        for (uid, (name, last)) in &mut self.suspects {
            let pod = (view.pod(&name.namespace, &name.name))
                .filter(|pod| pod.uid == *uid && is_judged(pod));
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
        if view.dns_pods().iter().all(|pod| pod.awaits_network) {
            for name in &self.silent {
                let pod = view.pod(&name.namespace, &name.name);
                let Some(pod) = pod.filter(|pod| is_judged(pod)) else {
                    continue;
                };
                let (patience, cause) = match failures.get(pod.uid.as_str()) {
                    Some(event) => (PATIENCE, format!("{SANDBOX_FAILED}: {}", event.message)),
                    None => (PATIENCE_IN_SILENCE, SILENCE.to_owned()),
                };
                is_final |= now.duration_since(self.began) >= patience;
                stuck.push(Reason::at(name, format!("{pod} gets no network: {cause}")));
            }
        }
        let reasons = listed(&stuck, Clone::clone);
        if is_final {
            Readiness::Failed(reasons)
        } else {
            Readiness::unless(reasons)
        }
    }
}
