//! A release's manifest as the objects that are written, and whose a live object is. No I/O.

use std::collections::HashSet;

use apiserver::Discovery;
use manifest::{Id, Object};

use crate::terraform::Diagnostic;

pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "Helm");
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

/// Whether a field manager is Helm, by itself or inside hashicorp/helm.
pub fn is_helm(manager: &str) -> bool {
    ["helm", "helm.exe"].contains(&manager) || manager.starts_with("terraform-provider-helm")
}

/// The objects in text that a chart produced, as they are applied but not yet in their namespaces.
pub fn parse(text: &str) -> Result<Vec<Object>, Diagnostic> {
    let invalid = |line: usize, cause: &dyn std::fmt::Display| {
        let source = text
            .lines()
            .take(line + 1)
            .filter_map(|line| line.strip_prefix("# Source: "))
            .last();
        let detail = format!(
            "A document from {} cannot be used: {cause}.",
            source.unwrap_or("the chart")
        );
        Diagnostic::error("The chart renders an invalid object", detail).at("chart")
    };
    let mut objects = Vec::new();
    for document in yaml::documents(text).map_err(|error| invalid(error.line, &error))? {
        objects.extend(
            Object::all_in(document.value).map_err(|error| invalid(document.line, &error))?,
        );
    }
    Ok(objects.into_iter().map(Object::for_apply).collect())
}

/// The objects of a release's manifest, marked as its own. Of two with one name, the later stands.
pub fn written(
    manifest: &str,
    id: &Id,
    discovery: Option<&Discovery>,
) -> Result<Vec<Object>, Diagnostic> {
    let mut objects = parse(manifest)?;
    if let Some(nameless) = objects.iter().find(|object| object.name().is_empty()) {
        let detail = format!(
            "A {} has only a generateName, which no object but a hook may have.",
            nameless.kind()
        );
        return Err(Diagnostic::error("The chart renders an invalid object", detail).at("chart"));
    }
    for object in &mut objects {
        place(object, id, discovery);
        object.set_label(MANAGED_BY.0, MANAGED_BY.1);
        object.set_annotation(RELEASE_NAME, &id.name);
        object.set_annotation(RELEASE_NAMESPACE, &id.namespace);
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

/// Gives an object the release's namespace if it needs one, and none if it cannot have one.
/// One whose kind is not served stays as it is.
pub fn place(object: &mut Object, id: &Id, discovery: Option<&Discovery>) {
    let endpoint =
        discovery.and_then(|discovery| discovery.find_any(object.api_version(), object.kind()));
    match endpoint.map(|endpoint| endpoint.namespaced) {
        Some(true) if object.namespace().is_empty() => object.set_namespace(&id.namespace),
        Some(false) => object.set_namespace(""),
        Some(true) | None => {}
    }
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

pub fn is_kept(object: &Object) -> bool {
    object
        .annotation(RESOURCE_POLICY)
        .is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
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
        assert_eq!(
            parse(manifest).unwrap_err().detail,
            "A document from c/templates/b.yaml cannot be used: it has no metadata.name."
        );
    }
}
