//! Whether pods that say they are ready have stayed up for long enough to be believed.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::{pods::Pod, roles::is_unprobed_agent};
use crate::{Object, ObjectKey};

/// How long an agent with no probe must stay up.
pub(super) const SETTLING: SignedDuration = SignedDuration::from_secs(5);
/// A container that has restarted must outlast its run before by this much.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
/// A longer run was no failed start, and need not be outlasted.
const LONGEST_RUN: SignedDuration = SignedDuration::from_secs(60);

/// Since when pods have been up.
///
/// That is measured on our own clock. Only for what was up at the first look is the node's clock believed.
#[derive(Default)]
pub struct Uptimes {
    first_look: Option<Timestamp>,
    /// By UID, with the count of restarts at that time.
    pods: HashMap<String, (i64, Timestamp)>,
    workloads: HashMap<ObjectKey, Timestamp>,
}

impl Uptimes {
    /// Notes that the cluster is looked at, and returns whether for the first time.
    pub fn look(&mut self, now: Timestamp) -> bool {
        *self.first_look.get_or_insert(now) == now
    }

    /// Those of a workload's ready `pods` that must stay up for longer, each with how long in all.
    pub fn unproven<'a>(
        &mut self,
        workload: &Object,
        pods: &[&'a Pod],
        now: Timestamp,
    ) -> Vec<(&'a Pod, SignedDuration)> {
        let is_first = self.look(now);
        let settling = is_unprobed_agent(workload).then_some(SETTLING);
        let unproven = |pod: &&'a Pod| {
            let (needed, started) = match &pod.restart {
                _ if !pod.is_ready => return None,
                Some(restart) if restart.lasted < LONGEST_RUN => {
                    (restart.lasted.abs() + MARGIN, restart.started)
                }
                Some(restart) => (MARGIN, restart.started),
                None => (settling?, pod.started),
            };
            let since = match self.pods.get(&pod.uid) {
                Some((restarts, since)) if *restarts == pod.restarts => *since,
                Some(_) | None => {
                    let since = started
                        .filter(|_| is_first)
                        .map_or(now, |started| started.min(now));
                    self.pods.insert(pod.uid.clone(), (pod.restarts, since));
                    since
                }
            };
            (now.duration_since(since) < needed).then_some((*pod, needed))
        };
        pods.iter().filter_map(unproven).collect()
    }

    /// Whether an agent's counters have said for long enough that it is ready.
    ///
    /// Its pods alone cannot tell, since we may not be allowed to see them, or their watch may lag.
    pub(super) fn has_settled(
        &mut self,
        agent: &Object,
        is_ready: bool,
        has_pods: bool,
        now: Timestamp,
    ) -> bool {
        let is_old = self.look(now) && has_pods;
        if !is_ready {
            self.workloads.remove(&agent.key());
            return false;
        }
        let since = self.workloads.entry(agent.key()).or_insert(if is_old {
            Timestamp::UNIX_EPOCH
        } else {
            now
        });
        now.duration_since(*since) >= SETTLING
    }
}
