//! Reading a ClusterClass in either API version.

use manifest::{Json, Object, ObjectKey, Readiness};
use serde_json::Value;

use super::{
    ApiVersion,
    bundle::short_hash,
    cluster::{self, PoolKind},
    condition, refs, title,
};

/// Set in the class's control plane and worker metadata. Cluster API copies it to each cluster's
/// objects in the same write as the rest of an edit, and nothing else says that an edit has arrived.
pub const REVISION: &str = "terraform-provider-kaas/class-revision";

pub fn worker_classes(class: &Object, kind: PoolKind) -> &[Value] {
    class.at("/spec/workers")[kind.field()].items("")
}

pub fn worker_class<'a>(class: &'a Object, kind: PoolKind, name: &str) -> Option<&'a Value> {
    worker_classes(class, kind)
        .iter()
        .find(|worker| worker["class"] == name)
}

/// The part of a worker class that holds its metadata and refs, which v1beta1 nests one level deeper.
pub(super) fn worker_body(worker: &Value) -> &Value {
    worker.get("template").unwrap_or(worker)
}

/// The reference in a part of a class, under its name in either version.
pub(super) fn template_in(part: &Value) -> &Value {
    part.get("templateRef").unwrap_or(&part["ref"])
}

pub fn control_plane_template(class: &Object) -> Option<refs::Ref> {
    refs::at(class, "/spec/controlPlane/templateRef")
        .or_else(|| refs::at(class, "/spec/controlPlane/ref"))
}

/// The revision of a class as it was written, before anything is kept in it.
pub fn revision(class: &Object) -> String {
    short_hash(class.at("/spec"))
}

/// The revision that a class has been stamped with.
pub fn stamped(class: &Object) -> Option<&str> {
    class.at("/spec/controlPlane/metadata/annotations")[REVISION].as_str()
}

pub fn stamp(class: &mut Object, revision: &str) {
    class.set(
        &["spec", "controlPlane", "metadata", "annotations", REVISION],
        revision,
    );
    let path: &[&str] = match ApiVersion::of(class) {
        ApiVersion::V1Beta1 => &["template", "metadata", "annotations", REVISION],
        ApiVersion::V1Beta2 => &["metadata", "annotations", REVISION],
    };
    for kind in PoolKind::ALL {
        let workers = class
            .json_mut()
            .pointer_mut(&format!("/spec/workers/{}", kind.field()));
        for worker in workers.and_then(Value::as_array_mut).into_iter().flatten() {
            let mut stamped = Object::from(worker.take());
            stamped.set(path, revision);
            *worker = stamped.into_json();
        }
    }
}

/// Whether Cluster API has taken in the class as it now is. Until then it reconciles none of its clusters.
pub fn reconciled(class: &Object) -> Readiness {
    let variables =
        condition(class, "VariablesReady").or_else(|| class.condition("VariablesReconciled"));
    match variables.filter(|variables| variables.status == "False") {
        Some(variables) => Readiness::pending(format!(
            "{}: its variables are not ready: {}",
            title(class),
            variables.message
        )),
        None if class.is_observed() => Readiness::Ready,
        None => Readiness::pending(format!(
            "{}: Cluster API has not accepted generation {}. It names no cause: the usual ones are a controller \
             that is not running, a ref in another apiVersion than its template, and a provider CRD without its \
             contract label",
            title(class),
            class.generation(),
        )),
    }
}

/// Whether the class lifts the limit of one minor version for each upgrade.
pub fn plans_upgrades(class: &Object) -> bool {
    !class.items("/spec/kubernetesVersions").is_empty()
        || !class.at("/spec/upgrade/external").is_null()
}

pub fn is_used_by(class: &ObjectKey, cluster: &Object) -> bool {
    cluster::class_of(cluster).as_ref() == Some(class)
}

/// The key under a patch selector's `matchResources` that names worker classes.
pub(super) fn selector_key(kind: PoolKind) -> &'static str {
    match kind {
        PoolKind::Deployment => "machineDeploymentClass",
        PoolKind::Pool => "machinePoolClass",
    }
}

pub(super) fn selected_names(selected: &Value, kind: PoolKind) -> impl Iterator<Item = &str> {
    selected[selector_key(kind)]
        .items("/names")
        .iter()
        .filter_map(Value::as_str)
}

/// A selector may start or end with `*`.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    pattern == name
        || pattern
            .strip_prefix('*')
            .is_some_and(|end| name.ends_with(end))
        || pattern
            .strip_suffix('*')
            .is_some_and(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::object;

    const CLASS: &str = "spec:
      controlPlane: {templateRef: {name: cp}, machineInfrastructure: {templateRef: {name: cp-vm}}}
      infrastructure: {templateRef: {name: network}}
      workers: {machineDeployments: [
        {class: small, infrastructure: {templateRef: {name: small-vm}}},
        {class: gpu-large, infrastructure: {templateRef: {name: gpu-vm}}}]}
      patches: [{name: p, definitions: [{selector: {matchResources: {machineDeploymentClass: {names: ['gpu-*']}}}, jsonPatches: [{value: driver}]}]}]";

    #[test]
    fn the_revision_goes_where_each_version_keeps_worker_metadata() {
        for (version, pointer) in [("v1beta1", "/template/metadata"), ("v1beta2", "/metadata")] {
            let mut class = object(&format!("apiVersion: cluster.x-k8s.io/{version}\n{CLASS}"));
            stamp(&mut class, "r");
            assert_eq!(
                worker_classes(&class, PoolKind::Deployment)[1].at(pointer)["annotations"]
                    [REVISION],
                "r"
            );
        }
    }
}
