//! Reading objects.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde_json::Value;

use super::{Endpoint, Error, Query, Session, session::Request};
use crate::manifest::{Json, Object, ObjectRef, Snapshot};

/// From this many objects of one kind in one namespace, a list is cheaper than a request for each.
const WORTH_A_LIST: usize = 12;
const PAGE: &str = "500";

impl Session {
    /// The object, or `None` if the API server itself says that it, or its kind, does not exist.
    /// It comes in another API version if the one asked for is no longer served.
    pub async fn get(&self, reference: &ObjectRef) -> Result<Option<Object>, Error> {
        let found = async {
            let endpoint = self
                .locate_any(&reference.api_version, &reference.kind)
                .await?;
            self.send(&Request::about("read", &endpoint, reference)?)
                .await
        };
        absent_as_none(found.await.map(Object::from))
    }

    /// Those of the objects that exist.
    pub async fn get_all(
        &self,
        references: impl IntoIterator<Item = ObjectRef>,
    ) -> Result<Snapshot, Error> {
        let mut groups: BTreeMap<Query, Vec<ObjectRef>> = BTreeMap::new();
        for reference in references {
            let query =
                Query::all(&reference.api_version, &reference.kind).within(&reference.namespace);
            groups.entry(query).or_default().push(reference);
        }
        let found = try_join_all(
            groups
                .iter()
                .map(|(query, wanted)| self.get_group(query, wanted)),
        )
        .await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn get_group(&self, query: &Query, wanted: &[ObjectRef]) -> Result<Vec<Object>, Error> {
        // A cluster's CRDs and Helm's records can come to hundreds of megabytes.
        if wanted.len() >= WORTH_A_LIST && query.kind != "CustomResourceDefinition" {
            let is_secret = query.api_version == "v1" && query.kind == "Secret";
            let query = if is_secret {
                query.clone().field_not("type", "helm.sh/release.v1")
            } else {
                query.clone()
            };
            let names: BTreeSet<&str> = wanted
                .iter()
                .map(|reference| reference.name.as_str())
                .collect();
            match self.list(&query).await {
                Ok(all) => {
                    return Ok(all
                        .into_iter()
                        .filter(|object| names.contains(object.name()))
                        .collect());
                }
                Err(error) if error.is(403) || error.is_unknown_kind() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(
            try_join_all(wanted.iter().map(|reference| self.get(reference)))
                .await?
                .into_iter()
                .flatten()
                .collect(),
        )
    }

    pub async fn list(&self, query: &Query) -> Result<Vec<Object>, Error> {
        let endpoint = self.locate_any(&query.api_version, &query.kind).await?;
        Ok(self.list_at(&endpoint, query, |object| object).await?.0)
    }

    /// The objects, each passed through `trim`, and the resource version to watch from.
    pub(super) async fn list_at(
        &self,
        endpoint: &Endpoint,
        query: &Query,
        trim: fn(Object) -> Object,
    ) -> Result<(Vec<Object>, String), Error> {
        let (mut objects, mut next) = (Vec::new(), String::new());
        loop {
            let request = query.list(endpoint, &[("limit", PAGE), ("continue", &next)])?;
            let mut page = match self.send(&request).await {
                // The pages took so long that the first has been compacted.
                Err(error) if error.is(410) && !next.is_empty() => {
                    (objects, next) = (Vec::new(), String::new());
                    continue;
                }
                other => other?,
            };
            if !page.text("/kind").ends_with("List") {
                return Err(self.unreachable(&request.action, "the answer is not a list"));
            }
            if let Value::Array(items) = page["items"].take() {
                objects.extend(items.into_iter().map(|item| trim(typed(item, endpoint))));
            }
            page.text("/metadata/continue").clone_into(&mut next);
            if next.is_empty() {
                return Ok((objects, page.text("/metadata/resourceVersion").to_owned()));
            }
        }
    }
}

impl Request {
    pub(super) fn about(
        verb: &str,
        endpoint: &Endpoint,
        reference: &ObjectRef,
    ) -> Result<Self, Error> {
        Ok(Self {
            kind: Some((endpoint.api_version.clone(), endpoint.kind.clone())),
            ..Self::get(
                format!("{verb} {reference}"),
                endpoint.object(&reference.namespace, &reference.name)?,
            )
        })
    }
}

/// List items come without their kind, and partial ones with another.
pub(super) fn typed(item: Value, endpoint: &Endpoint) -> Object {
    let mut object = Object::from(item);
    object.set(&["apiVersion"], endpoint.api_version.as_str());
    object.set(&["kind"], endpoint.kind.as_str());
    object
}

pub(super) fn absent_as_none<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is(404) || error.is_unknown_kind() => Ok(None),
        other => other.map(Some),
    }
}
