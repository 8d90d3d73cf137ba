//! Whether a set of applied objects is ready, as a wait looks at them again and again.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    pods::{Phase, Pod},
    roles::{is_cloud_controller, is_cni_agent, is_unprobed_agent},
    uptime::{SETTLING, Uptimes},
    view::View,
    workloads::{self, is_crd, is_fleeting, is_workload},
};
use crate::{Json, Object, ObjectKey, Readiness, Reason, Snapshot, readiness::listed};

/// What is awaited besides the workloads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expectations {
    pub jobs: bool,
    /// That no node reports its network as not ready.
    pub node_network: bool,
    /// How many Nodes there should be, where that is known.
    pub nodes: Option<usize>,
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

#[derive(Debug, PartialEq, Eq)]
pub struct Verdict {
    pub readiness: Readiness,
    /// What is not right, but will not come right by waiting either.
    pub warnings: Vec<String>,
}

/// The verdict of one look, which cannot tell whether pods stay up.
pub fn check(written: &[&Object], seen: &Snapshot, expectations: Expectations) -> Verdict {
    let view = seen.objects().cloned().collect();
    Rollout::new(written, expectations).verdict(&view, None)
}

pub struct Rollout<'a> {
    objects: Vec<&'a Object>,
    expectations: Expectations,
    is_cni: bool,
    /// Such a release may come before the CNI, so it cannot wait for what only a CNI brings.
    is_cloud_controller: bool,
    uptimes: Uptimes,
    /// When a node was last seen without a network.
    unnetworked: Option<Timestamp>,
    /// When each Job that removes itself was last seen running.
    running: BTreeMap<ObjectKey, Timestamp>,
}

impl<'a> Rollout<'a> {
    pub fn new(written: &[&'a Object], expectations: Expectations) -> Self {
        let objects: Vec<&Object> = (written.iter().copied())
            .filter(|object| expectations.awaits(object))
            .collect();
        let is_cni = objects.iter().any(|object| is_cni_agent(object));
        Self {
            is_cloud_controller: !is_cni
                && objects.iter().any(|object| is_cloud_controller(object)),
            is_cni,
            objects,
            expectations,
            uptimes: Uptimes::default(),
            unnetworked: None,
            running: BTreeMap::new(),
        }
    }

    /// Without a time, pods that are ready are believed at once.
    pub fn verdict(&mut self, view: &View, now: Option<Timestamp>) -> Verdict {
        let is_before_cni = self.is_cloud_controller && view.nodes.await_a_cni();
        let (mut readiness, mut warnings) = (Readiness::Ready, Vec::new());
        for &object in &self.objects {
            let mut own = workloads::check(object, view, &mut warnings);
            if is_before_cni
                && matches!(own, Readiness::Pending(_))
                && needs_cni(&view.pods_of(object))
            {
                warnings.push(format!("{object} will start once a CNI is installed"));
                continue;
            }
            if let Some(now) = now.filter(|_| object.kind() != "Job") {
                own = has_stayed_up(&mut self.uptimes, object, own, view, now);
            }
            if let Some(now) = now.filter(|_| is_fleeting(object)) {
                own = unless_cut_short(&mut self.running, object, own, view, now);
            }
            readiness = readiness.and(own);
        }
        if self.expectations.node_network && is_before_cni {
            warnings.push("No Node has a pod network yet. That was not awaited, because a cloud controller may come before the CNI".into());
        } else if self.expectations.node_network {
            readiness = readiness.and(view.nodes.readiness(self.expectations.nodes, &mut warnings));
            if let Some(now) = now.filter(|_| self.is_cni) {
                if view.nodes.any_lacks_network() {
                    self.unnetworked = Some(now);
                } else if readiness.is_ready() {
                    readiness = self.first_pods(view, now);
                }
            }
        }
        if self.expectations.node_network
            || self
                .objects
                .iter()
                .any(|object| object.kind() == "DaemonSet")
        {
            warnings.extend(view.nodes.warnings());
        }
        Verdict {
            readiness,
            warnings,
        }
    }

    /// A node turns Ready as soon as it has a CNI configuration, even one that cannot work. Only a
    /// pod shows that, so those that were waiting for the network get a moment to try it.
    fn first_pods(&self, view: &View, now: Timestamp) -> Readiness {
        if self
            .unnetworked
            .is_none_or(|last| now.duration_since(last) >= SETTLING)
        {
            return Readiness::Ready;
        }
        let dns = view.dns_pods();
        let is_untried = match dns[..] {
            [] => self.objects.iter().any(|object| is_unprobed_agent(object)),
            _ => dns.iter().all(|pod| pod.awaits_network),
        };
        Readiness::unless(Vec::from_iter(
            is_untried.then(|| "the first pods to try the new network".into()),
        ))
    }
}

/// A Job that is gone before its time to live can have passed was deleted, and did not complete.
fn unless_cut_short(
    running: &mut BTreeMap<ObjectKey, Timestamp>,
    job: &Object,
    own: Readiness,
    view: &View,
    now: Timestamp,
) -> Readiness {
    let seen = running.remove(&job.key());
    if view.has(job) {
        running.extend((!own.is_ready()).then(|| (job.key(), now)));
        return own;
    }
    let time_to_live = job.count("/spec/ttlSecondsAfterFinished");
    match seen.filter(|seen| now.duration_since(*seen).as_secs() < time_to_live) {
        Some(_) => Readiness::failed(Reason::about(
            job,
            format!("{job} was deleted while it ran"),
        )),
        None => own,
    }
}

/// Whether there are pods, and each that is not ready needs a node with a network.
fn needs_cni(pods: &[&Pod]) -> bool {
    let is_kept_off = |pod: &&Pod| pod.awaits_network || pod.phase == Phase::Unschedulable;
    pods.iter().any(is_kept_off) && pods.iter().all(|pod| pod.is_ready || is_kept_off(pod))
}

/// Holds back the verdict `own` on an object while its pods may yet crash.
fn has_stayed_up(
    uptimes: &mut Uptimes,
    object: &Object,
    own: Readiness,
    view: &View,
    now: Timestamp,
) -> Readiness {
    // Until the counters say ready, the only clocks that run are those of pods that have restarted.
    let mut pods = if own.is_ready() && (is_unprobed_agent(object) || object.kind() == "Pod") {
        view.reachable_pods_of(object)
    } else {
        view.owned_by(object).restarted().collect()
    };
    let unproven = uptimes.unproven(object, &pods, now);
    let live = view.get(&object.reference());
    let has_none = live.is_some_and(|live| live.count("/status/numberReady") == 0);
    let has_settled = !is_unprobed_agent(object)
        || uptimes.has_settled(object, own.is_ready(), !pods.is_empty(), now)
        || has_none;
    // The counters and the pods come by different watches, so either may be the first to show a crash.
    pods.retain(|pod| !pod.is_ready && pod.restarts > 0 && !pod.is_terminating && !pod.has_ended());
    let is_proven = unproven.is_empty() && pods.is_empty() && has_settled;
    if !own.is_ready() || is_proven || live.is_some_and(|live| live.flag("/spec/paused")) {
        return own;
    }
    let causes = [
        listed(&pods, |pod| view.trouble(pod)),
        listed(&unproven, |(pod, needed)| view.unproven(pod, *needed)),
    ];
    Readiness::pending(Reason {
        causes: causes.concat(),
        ..Reason::about(object, format!("{object} has yet to show that it stays up"))
    })
}
