//! Making an edit of a Cluster's labels or annotations one that a wait can follow.
//!
//! A class's patches may read them, and so replace machines. But only an edit of the spec raises
//! the generation, and nothing else says whether the topology controller has seen an edit.

use manifest::{Json, Object};
use serde_json::Value;

use super::{cluster, merge, owners};

/// In the topology's control plane metadata: the Cluster's generation before the last such edit. A stored format.
const RELABELLED: &str = "terraform-provider-kaas/relabelled";
const PLACE: [&str; 6] = [
    "spec",
    "topology",
    "controlPlane",
    "metadata",
    "annotations",
    RELABELLED,
];

/// Changes the spec of `wanted` if its metadata changes and the class may read that. `class` is `None` if it is hidden.
pub fn stamp(wanted: &mut Object, live: &Object, class: Option<&Object>, manager: &str) {
    if cluster::class_of(wanted).is_none() {
        return;
    }
    let last = &live.at("/spec/topology/controlPlane/metadata/annotations")[RELABELLED];
    if class.is_none_or(reads_metadata) && is_relabelled(wanted, live, manager) {
        wanted.set(&PLACE, live.generation().to_string());
    } else if let Some(last) = last.as_str() {
        wanted.set(&PLACE, last);
    }
}

/// The Cluster as its arguments describe it.
pub(super) fn unstamped(cluster: &Object) -> Object {
    let mut cluster = cluster.clone();
    let mut is_empty = cluster.remove(&PLACE).is_some();
    // The objects that held only the stamp go with it.
    for path in [&PLACE[..5], &PLACE[..4], &PLACE[..3]] {
        is_empty &= merge::is_empty(cluster.at(&format!("/{}", path.join("/"))));
        if is_empty {
            cluster.remove(path);
        }
    }
    cluster
}

fn is_relabelled(wanted: &Object, live: &Object, manager: &str) -> bool {
    let last = owners::written_by(live, |name| name == manager);
    ["/metadata/labels", "/metadata/annotations"]
        .iter()
        .any(|map| {
            let [asked, ours] = [wanted.at(map), last.at(map)]
                .map(|all| all.as_object().into_iter().flat_map(serde_json::Map::keys));
            let ours = ours.filter(|key| !key.starts_with("terraform-provider-kaas/"));
            (asked.chain(ours)).any(|key| wanted.at(map)[key] != live.at(map)[key])
        })
}

fn reads_metadata(class: &Object) -> bool {
    // A template may also take a whole object, as in `with .builtin.cluster`.
    let leads_there = |rest: &str| {
        let rest = rest.strip_prefix(".cluster").unwrap_or(rest);
        !rest.starts_with('.') || rest.starts_with(".metadata")
    };
    let reads = |patch: &Value| {
        let text = patch.to_string();
        !patch["external"].is_null() || text.split("builtin").skip(1).any(leads_there)
    };
    class.items("/spec/patches").iter().any(reads)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::object;

    #[test]
    fn the_spec_changes_with_the_metadata_where_a_patch_may_read_that() {
        let live = object(&format!(
            "{{metadata: {{generation: 7, labels: {{env: prod, theirs: x}}, managedFields: [
               {{manager: us, apiVersion: v, fieldsV1: {{'f:metadata': {{'f:labels': {{'f:env': {{}}}}}}}}}}]}},
              apiVersion: v, spec: {{topology: {{controlPlane: {{metadata: {{annotations: {{{RELABELLED}: '2'}}}}}}}}}}}}"
        ));
        let reading = "enabledIf: '{{ .builtin.cluster.metadata.labels.env }}'";
        for (metadata, patch, expected) in [
            ("labels: {env: stage}", reading, "7"),
            ("labels: {}", reading, "7"),
            ("labels: {env: prod}, annotations: {a: b}", reading, "7"),
            ("labels: {env: prod}", reading, "2"),
            (
                "labels: {}",
                "enabledIf: '{{ with .builtin.cluster }}'",
                "7",
            ),
            ("labels: {}", "external: {generateExtension: e}", "7"),
            (
                "labels: {}",
                "enabledIf: '{{ .builtin.cluster.name }}'",
                "2",
            ),
            ("labels: {}", "variable: builtin.controlPlane.version", "2"),
        ] {
            let mut wanted = object(&format!(
                "{{metadata: {{{metadata}}}, spec: {{topology: {{classRef: {{name: k}}}}}}}}"
            ));
            let class = object(&format!("spec: {{patches: [{{{patch}}}]}}"));
            let written = wanted.clone();
            stamp(&mut wanted, &live, Some(&class), "us");
            assert_eq!(unstamped(&wanted), written);
            let found = &wanted.at("/spec/topology/controlPlane/metadata/annotations")[RELABELLED];
            assert_eq!(found, expected, "{metadata}; {patch}");
        }
    }
}
