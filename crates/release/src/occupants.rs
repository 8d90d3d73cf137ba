//! What would go with a CRD, a Namespace or a StatefulSet, and what is left of a release whose records are gone.

use std::{collections::BTreeMap, time::Duration};

use apiserver::{Endpoint, Error, Query, Session};
use futures::future::{join_all, try_join_all};
use manifest::{Id, Json, Object, ObjectKey, ObjectRef, health::is_crd};
use serde_json::Value;

use crate::objects::{MANAGED_BY, belongs, is_hook, is_kept, outlives_uninstall};

/// An API that does not answer must not hold a destroy up.
pub const PATIENCE: Duration = Duration::from_secs(15);

/// Why a CRD or a Namespace must stay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Occupants {
    /// These would go with it, and are not the release's to delete.
    Foreign(Vec<ObjectRef>),
    /// Some kind could not be listed.
    Unknown,
}

/// Whether other objects go when this one does.
pub fn is_container(object: &Object) -> bool {
    is_crd(object) || object.is("", "Namespace")
}

/// Those of the containers among `doomed` that hold something which is not itself doomed.
pub async fn of_containers(
    session: &Session,
    id: &Id,
    doomed: &[&Object],
) -> Result<BTreeMap<ObjectKey, Occupants>, Error> {
    let containers = doomed
        .iter()
        .filter(|object| is_container(object) && !object.is_terminating());
    let searches = containers.map(|container| async move {
        let occupants = match contents(&session.within(PATIENCE), container).await {
            Ok(Some(contents)) => {
                let discovery = session.discover().await?;
                let is_namespaced = |owner: &Value| {
                    (discovery.find_any(owner.text("/apiVersion"), owner.text("/kind")))
                        .is_none_or(|endpoint| endpoint.namespaced)
                };
                foreign(id, container, &contents, doomed, &is_namespaced)
            }
            Err(error @ Error::Cancelled { .. }) => return Err(error),
            Ok(None) | Err(_) => Some(Occupants::Unknown),
        };
        Ok(occupants.map(|occupants| (container.key(), occupants)))
    });
    Ok(try_join_all(searches.collect::<Vec<_>>())
        .await?
        .into_iter()
        .flatten()
        .collect())
}

/// `None` for a CRD that has stopped serving the objects that it may still store.
async fn contents(session: &Session, container: &Object) -> Result<Option<Vec<Object>>, Error> {
    let discovery = session.discover_recent().await?;
    let queries: Vec<Query> = if is_crd(container) {
        let versions = discovery.versions(
            container.text("/spec/group"),
            container.text("/spec/names/kind"),
        );
        versions.take(1).map(everywhere).collect()
    } else {
        let kinds = discovery.stored_kinds().into_iter();
        let kinds = kinds
            .filter(|endpoint| endpoint.namespaced && !DERIVED.contains(&endpoint.kind.as_str()));
        kinds
            .map(|endpoint| everywhere(endpoint).within(container.name()))
            .collect()
    };
    if queries.is_empty() && container.holds("Established") {
        return Ok(None);
    }
    let lists: Vec<_> = queries.iter().map(|query| session.list(query)).collect();
    let mut found = Vec::new();
    for list in join_all(lists).await {
        match list {
            // Its CRD has just been deleted.
            Err(error) if error.is_unknown_kind() && !is_crd(container) => {}
            other => found.extend(other?),
        }
    }
    Ok(Some(found))
}

/// Kinds that controllers write about other objects, and do not always mark with an owner.
const DERIVED: [&str; 3] = ["Event", "Endpoints", "Lease"];

fn everywhere(endpoint: &Endpoint) -> Query {
    Query::all(&endpoint.api_version, &endpoint.kind).metadata_only()
}

fn foreign(
    id: &Id,
    container: &Object,
    contents: &[Object],
    doomed: &[&Object],
    is_namespaced: &dyn Fn(&Value) -> bool,
) -> Option<Occupants> {
    let is_doomed = |uid: &str| doomed.iter().any(|object| object.uid() == uid);
    let is_foreign = |object: &&Object| {
        let owners = object.items("/metadata/ownerReferences");
        // An owner in the same Namespace speaks for what it owns.
        let goes_too = |owner: &Value| {
            is_doomed(owner.text("/uid")) || (!is_crd(container) && is_namespaced(owner))
        };
        let follows_owners = !owners.is_empty() && owners.iter().all(goes_too);
        let is_record = object.label("owner") == Some("helm")
            && object.label("name") == Some(id.name.as_str())
            && object.namespace() == id.namespace.as_str();
        let is_furniture = matches!(
            (object.kind(), object.name()),
            ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt")
        );
        let is_spent_hook =
            is_hook(object) && object.kind() != "PersistentVolumeClaim" && !is_kept(object);
        !(is_doomed(object.uid())
            || object.is_terminating()
            || follows_owners
            || is_record
            || is_furniture
            || is_spent_hook)
    };
    let foreign: Vec<ObjectRef> = contents
        .iter()
        .filter(is_foreign)
        .map(Object::reference)
        .collect();
    (!foreign.is_empty()).then_some(Occupants::Foreign(foreign))
}

/// The claims of these Namespaces and StatefulSets, as far as we may list them. A scale-down leaves some that no pod has.
pub async fn claims_of(session: &Session, holders: &[&Object]) -> Vec<ObjectRef> {
    let mut found = Vec::new();
    for holder in holders {
        let is_namespace = holder.is("", "Namespace");
        let namespace = if is_namespace {
            holder.name()
        } else {
            holder.namespace()
        };
        let all = Query::all("v1", "PersistentVolumeClaim").within(namespace);
        let query = all.labels(holder.at("/spec/selector/matchLabels"));
        let claims = (session.list(&query.metadata_only()).await).unwrap_or_default();
        let is_held = |claim: &&Object| {
            let mut owners = claim.items("/metadata/ownerReferences").iter();
            is_namespace || owners.any(|owner| owner["uid"] == holder.uid())
        };
        found.extend(claims.iter().filter(is_held).map(Object::reference));
    }
    found
}

/// What still bears the release's marks although its records are gone, as with their namespace.
/// A kind that we may not list, or that is down, is passed over.
pub async fn leftovers(session: &Session, id: &Id) -> Result<Vec<Object>, Error> {
    let is_home_going = match session.get(&ObjectRef::namespace(&id.namespace)).await {
        Err(error) if error.is(403) => return Ok(Vec::new()),
        home => home?.is_none_or(|home| home.is_terminating()),
    };
    // The server warns of deprecated kinds, which are none of the release's.
    let brief = (session.muted().within(PATIENCE)).awaiting_kinds_for(PATIENCE);
    let discovery = session.discover().await?;
    let kinds = discovery.stored_kinds().into_iter();
    let queries: Vec<Query> = kinds
        .map(|endpoint| everywhere(endpoint).label(MANAGED_BY.0, MANAGED_BY.1))
        .collect();
    let mut found = Vec::new();
    for list in join_all(
        queries
            .iter()
            .map(|query| brief.list(query))
            .collect::<Vec<_>>(),
    )
    .await
    {
        match list {
            Err(error) if error.is(403) || error.is_unknown_kind() => {}
            Err(Error::KindDown { .. }) => {}
            other => found.extend(other?),
        }
    }
    found.retain(|object| {
        belongs(object, id)
            && !(outlives_uninstall(object)
                || object.is_terminating()
                || (is_home_going && object.namespace() == id.namespace.as_str()))
            && object.items("/metadata/ownerReferences").is_empty()
    });
    Ok(found)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_would_be_lost_keeps_a_container() {
        let object = |kind: &str, metadata: Value| {
            let group = if kind == "CustomResourceDefinition" {
                "apiextensions.k8s.io/v1"
            } else {
                "v1"
            };
            Object::from(json!({"apiVersion": group, "kind": kind, "metadata": metadata}))
        };
        let (namespace, crd) = (
            object("Namespace", json!({})),
            object("CustomResourceDefinition", json!({})),
        );
        let own = object("Pool", json!({"uid": "own"}));
        let record =
            |name: &str| json!({"namespace": "home", "labels": {"owner": "helm", "name": name}});
        for (container, kind, metadata, is_kept) in [
            (&crd, "Pool", json!({"uid": "own"}), false),
            (&crd, "Pool", json!({"uid": "other"}), true),
            (
                &crd,
                "Pool",
                json!({"ownerReferences": [{"uid": "own"}]}),
                false,
            ),
            (
                &crd,
                "Pool",
                json!({"ownerReferences": [{"uid": "other"}]}),
                true,
            ),
            (
                &namespace,
                "Pod",
                json!({"ownerReferences": [{"uid": "set"}]}),
                false,
            ),
            (
                &namespace,
                "ServiceAccount",
                json!({"name": "default"}),
                false,
            ),
            (
                &namespace,
                "PersistentVolumeClaim",
                json!({"name": "data-0"}),
                true,
            ),
            (
                &namespace,
                "Secret",
                json!({"ownerReferences": [{"kind": "Global"}]}),
                true,
            ),
            (&namespace, "Secret", record("app"), false),
            (&namespace, "Secret", record("neighbour"), true),
        ] {
            let contents = [object(kind, metadata)];
            let found = foreign(
                &"home/app".parse().unwrap(),
                container,
                &contents,
                &[&own],
                &|owner| owner["kind"] != "Global",
            );
            assert_eq!(found.is_some(), is_kept, "{contents:?}");
        }
    }
}
