//! What the cluster's nodes say about themselves.

use std::collections::BTreeMap;

use crate::{Json, Object, Readiness, Reason, Snapshot, readiness::listed};

pub(super) struct Nodes<'a>(BTreeMap<&'a str, &'a Object>);

impl<'a> Nodes<'a> {
    pub fn of(seen: &'a Snapshot) -> Self {
        Self(
            seen.all("", "Node")
                .map(|node| (node.name(), node))
                .collect(),
        )
    }

    pub fn get(&self, name: &str) -> Option<&'a Object> {
        self.0.get(name).copied()
    }

    pub fn reachable(&self) -> impl Iterator<Item = &'a Object> {
        self.0
            .values()
            .copied()
            .filter(|node| !is_unreachable(node))
    }

    /// The node of this name, if its kubelet has stopped reporting.
    pub fn unreachable(&self, name: &str) -> Option<&'a Object> {
        self.get(name).filter(|node| is_unreachable(node))
    }

    pub fn has_unreachable(&self) -> bool {
        self.0.values().any(|node| is_unreachable(node))
    }

    pub fn readiness(&self, expected: Option<usize>) -> Readiness {
        let waiting: Vec<_> = self
            .reachable()
            .filter_map(|node| Some((node, network_trouble(node)?)))
            .collect();
        let mut reasons = listed(&waiting, |(node, trouble)| {
            Reason::about(node, format!("{node} has no network: {trouble}"))
        });
        match expected {
            Some(expected) if self.0.len() < expected => {
                reasons.push(
                    format!(
                        "{} of the tenant's {expected} machines have joined as Nodes",
                        self.0.len()
                    )
                    .into(),
                );
            }
            Some(0) => {}
            Some(_) | None if self.0.is_empty() => {
                reasons.push("no Node has joined the cluster".into());
            }
            Some(_) | None if self.reachable().next().is_none() => {
                reasons.push("no Node is reachable".into());
            }
            Some(_) | None => {}
        }
        Readiness::unless(reasons)
    }

    pub fn warnings(&self) -> Vec<String> {
        let unreachable: Vec<_> = self
            .0
            .values()
            .filter(|node| is_unreachable(node))
            .collect();
        listed(&unreachable, |node| {
            format!("{node} is unreachable, so its pods were not awaited")
        })
    }
}

fn is_unreachable(node: &Object) -> bool {
    node.condition("Ready")
        .is_some_and(|ready| ready.status == "Unknown")
}

fn network_trouble(node: &Object) -> Option<&str> {
    let Some(ready) = node.condition("Ready") else {
        return Some("its kubelet has not reported yet");
    };
    // The kubelet gives one reason, KubeletNotReady, for every cause. Only the message names the network.
    let message = ready.message.to_ascii_lowercase();
    if ready.status != "True"
        && ["network", "cni", "may not have completed yet"]
            .iter()
            .any(|sign| message.contains(sign))
    {
        return Some(ready.message);
    }
    node.condition("NetworkUnavailable")
        .filter(|unavailable| unavailable.status == "True")
        .map(|c| c.message)
}
