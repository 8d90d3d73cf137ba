//! A release's manifest as the objects that are written, and whose a live object is. No I/O.

use std::collections::HashSet;

use apiserver::{Discovery, FieldManager};
use base64::prelude::{BASE64_STANDARD, Engine};
use helm::record::Record;
use manifest::{Id, Json, Object, health::is_crd};
use serde_json::Value;
use yaml::Budget;

use crate::error::Error;

/// Helm's own, so that Helm 4 meets no conflict when it takes over.
pub const MANAGER: FieldManager = FieldManager {
    name: "helm",
    is_ours: is_helm,
};
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "Helm");
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

/// Whether a field manager is Helm, by itself or inside hashicorp/helm.
pub fn is_helm(manager: &str) -> bool {
    ["helm", "helm.exe"].contains(&manager) || manager.starts_with("terraform-provider-helm")
}

/// The objects in text that a chart produced, as they are applied but not yet in their namespaces.
pub fn parse(text: &str) -> Result<Vec<Object>, Error> {
    parse_within(text, &mut Budget::default())
}

fn parse_within(text: &str, budget: &mut Budget) -> Result<Vec<Object>, Error> {
    let invalid = |line: usize, cause: &dyn std::fmt::Display| {
        let source = text
            .lines()
            .take(line + 1)
            .filter_map(|line| line.strip_prefix("# Source: "))
            .last();
        Error::InvalidDocument {
            template: source.map(str::to_owned),
            cause: cause.to_string(),
        }
    };
    let mut objects = Vec::new();
    for document in budget
        .documents(text)
        .map_err(|error| invalid(error.line, &error))?
    {
        objects.extend(
            Object::all_in(document.value).map_err(|error| invalid(document.line, &error))?,
        );
    }
    Ok(objects.into_iter().map(Object::for_apply).collect())
}

/// The objects in a file under `crds/`.
pub fn in_file(name: &str, data: &[u8], budget: &mut Budget) -> Result<Vec<Object>, Error> {
    let text = String::from_utf8_lossy(data);
    let text = text.trim_start_matches('\u{feff}');
    parse_within(&format!("# Source: {name}\n{text}"), budget)
}

/// The CRDs in the `crds/` of a record's own chart, as far as the record has its files.
pub fn stored_crds(record: &Record) -> Vec<Object> {
    let budget = &mut Budget::default();
    let objects = |file: &Value| {
        let name = file["name"].as_str()?.strip_prefix("crds/")?;
        let extension = name.rsplit_once('.')?.1.to_ascii_lowercase();
        ["yaml", "yml", "json"]
            .contains(&extension.as_str())
            .then_some(())?;
        in_file(
            name,
            &BASE64_STANDARD.decode(file.text("/data")).ok()?,
            budget,
        )
        .ok()
    };
    let all = record
        .chart
        .items("/files")
        .iter()
        .filter_map(objects)
        .flatten();
    all.filter(is_crd).collect()
}

pub fn is_served(object: &Object, discovery: &Discovery) -> bool {
    discovery
        .find_any(object.api_version(), object.kind())
        .is_some()
}

/// The objects of a release's manifest, marked as its own. Of two with one name, the later stands.
pub fn written(
    manifest: &str,
    id: &Id,
    discovery: Option<&Discovery>,
) -> Result<Vec<Object>, Error> {
    let mut objects = parse(manifest)?;
    if let Some(nameless) = objects.iter().find(|object| object.name().is_empty()) {
        return Err(Error::Nameless {
            kind: nameless.kind().to_owned(),
        });
    }
    for object in &mut objects {
        place(object, id, discovery);
        mark(object, id);
    }
    let mut seen = HashSet::new();
    let mut unique: Vec<Object> = objects
        .into_iter()
        .rev()
        .filter(|object| seen.insert(object.key()))
        .collect();
    unique.reverse();
    Ok(unique)
}

/// Marks an object as the release's own, as Helm does.
pub fn mark(object: &mut Object, id: &Id) {
    object.set_label(MANAGED_BY.0, MANAGED_BY.1);
    object.set_annotation(RELEASE_NAME, &id.name);
    object.set_annotation(RELEASE_NAMESPACE, &id.namespace);
}

/// Gives an object the release's namespace if it needs one, and none if it cannot have one.
/// One whose kind is not served stays as it is.
pub fn place(object: &mut Object, id: &Id, discovery: Option<&Discovery>) {
    let endpoint =
        discovery.and_then(|discovery| discovery.find_any(object.api_version(), object.kind()));
    if let Some(endpoint) = endpoint.cloned() {
        endpoint.place(object, &id.namespace);
    }
}

/// The object in the release's namespace unless it names one, for a read that needs no discovery first.
pub fn at_home(mut object: Object, id: &Id) -> Object {
    if object.namespace().is_empty() {
        object.set_namespace(&id.namespace);
    }
    object
}

/// The `group/version` and `group/version/Kind` that a CRD serves.
pub fn served_by(object: &Object) -> Vec<String> {
    let (group, kind) = (object.text("/spec/group"), object.text("/spec/names/kind"));
    let served = (object.items("/spec/versions").iter())
        .filter(|version| is_crd(object) && version.flag("/served"));
    let names = served.map(|version| version.text("/name"));
    names
        .flat_map(|name| [format!("{group}/{name}/{kind}"), format!("{group}/{name}")])
        .collect()
}

/// The release that a live object is marked as belonging to, as `namespace/name`.
pub fn release_of(live: &Object) -> Option<String> {
    Some(format!(
        "{}/{}",
        live.annotation(RELEASE_NAMESPACE)?,
        live.annotation(RELEASE_NAME)?
    ))
}

pub fn belongs(live: &Object, id: &Id) -> bool {
    release_of(live).is_some_and(|release| release == id.to_string())
}

/// The managers whose fields on a live object are this release's. Every release writes as `helm`, so none is once another has taken it.
pub fn our_managers(live: &Object, id: &Id) -> fn(&str) -> bool {
    if belongs(live, id) {
        is_helm
    } else {
        |_| false
    }
}

pub fn is_hook(live: &Object) -> bool {
    live.annotation("helm.sh/hook").is_some()
}

/// Whether a hook of this kind and name would cost someone their data, by deleting it.
pub fn is_lost_to_hook(live: &Object, id: &Id) -> bool {
    let is_others = !(is_hook(live) || belongs(live, id));
    is_store(live) && (is_others || live.kind() == "PersistentVolumeClaim")
}

/// Whether its kind is one in which people keep data.
pub fn is_store(object: &Object) -> bool {
    let kinds = ["PersistentVolumeClaim", "Secret", "ConfigMap"];
    kinds.iter().any(|kind| object.is("", kind))
}

/// Whether the API server asks it about other objects' writes, so that it can refuse them.
pub fn is_admission(object: &Object) -> bool {
    object.group() == "admissionregistration.k8s.io"
}

pub fn is_kept(object: &Object) -> bool {
    object
        .annotation(RESOURCE_POLICY)
        .is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

/// Whether an upgrade, a rollback or a clean-up may delete a live object that is not wanted.
pub fn may_prune(live: &Object, id: &Id) -> bool {
    belongs(live, id) && !is_kept(live) && !is_home(live, id)
}

/// Helm's uninstall leaves an object that has the policy at all. Only its upgrade looks for `keep`.
pub fn outlives_uninstall(written: &Object) -> bool {
    (written.at("/metadata/annotations").get(RESOURCE_POLICY)).is_some()
}

/// Whether the object is the namespace that holds the release's own records.
pub fn is_home(object: &Object, id: &Id) -> bool {
    object.is("", "Namespace") && object.name() == id.namespace.as_str()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invalid_document_is_traced_to_its_template() {
        let manifest = "---\n# Source: c/templates/a.yaml\napiVersion: v1\nkind: A\nmetadata: {name: a}\n\
                        ---\n# Source: c/templates/b.yaml\napiVersion: v1\nkind: B\n\
                        ---\n# Source: c/templates/c.yaml\n";
        let Err(Error::InvalidDocument { template, cause }) = parse(manifest) else {
            panic!("it was accepted");
        };
        assert_eq!(
            (template.as_deref(), &*cause),
            (Some("c/templates/b.yaml"), "it has no metadata.name")
        );
    }
}
