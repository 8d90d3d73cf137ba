//! A world in words that the lab's clusters and states can be put in too.

use manifest::{Json, Object};

use crate::{
    cluster::PAUSED,
    rules::{is_record, owner_of},
    state::Stored,
    world::World,
};

impl World {
    /// The current cluster and the states.
    pub fn summary(&self) -> Vec<String> {
        let mut lines: Vec<_> = self
            .cluster()
            .objects()
            .filter_map(|object| describe(object))
            .collect();
        for (state, workspace) in self.workspaces.iter().enumerate() {
            lines.extend(workspace.state.iter().map(|one: &Stored| {
                describe_instance(
                    state,
                    one.resource.type_name(),
                    one.text("name"),
                    one.is_tainted,
                    one.is_deposed,
                )
            }));
        }
        lines.sort();
        lines
    }
}

pub fn describe_instance(
    state: usize,
    type_name: &str,
    name: &str,
    is_tainted: bool,
    is_deposed: bool,
) -> String {
    let (tainted, deposed) = (
        if is_tainted { ", tainted" } else { "" },
        if is_deposed { ", deposed" } else { "" },
    );
    format!(
        "state {} has {type_name} {name}{tainted}{deposed}",
        ["a", "b"][state]
    )
}

/// `None` for what controllers make.
pub fn describe(object: &Object) -> Option<String> {
    let is_copy =
        object.label("topology.cluster.x-k8s.io/owned").is_some() && object.kind() != "Cluster";
    let is_marked = owner_of(object).is_some() || object.label("by-hand").is_some();
    let is_own = is_marked
        || object.annotation("helm.sh/hook").is_some()
        || (object.kind() == "Lease" && object.name().starts_with("kaas."))
        || (object.kind() == "Namespace" && object.name() != "kube-system");
    let facts = [
        owner_of(object).as_deref(),
        object.label("status").filter(|_| is_record(object)),
        object.at("/data/key").as_str(),
        object.label("edition"),
        object.at("/spec/template/spec/containers/0/image").as_str(),
        object
            .annotation("terraform-provider-kaas/unfinished")
            .map(|_| "unfinished"),
        ["Complete", "Failed"]
            .into_iter()
            .find(|end| object.holds(end)),
        object
            .flag("/status/initialization/controlPlaneInitialized")
            .then_some("up")
            .filter(|_| object.kind() == "Cluster"),
        object.annotation(PAUSED),
        (object.text("/spec/updateStrategy/type") == "OnDelete").then_some("OnDelete"),
        object.is_terminating().then_some("terminating"),
    ]
    .map(|fact| fact.map(|fact| format!(", {fact}")).unwrap_or_default());
    (is_own && !is_copy).then(|| format!("{object}{}", facts.concat()))
}
