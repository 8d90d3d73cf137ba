//! Reading many objects by name, in few round trips and without reading their neighbours.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::try_join_all;
use manifest::{Json, Object, ObjectKey, ObjectRef, Snapshot};
use serde_json::Value;

use super::{Error, Query, Session};

/// Up to this many objects of one kind in one namespace are asked for one by one, all at once.
const WORTH_A_LIST: usize = 64;
/// A list can fail for the sake of some other object, as when that needs a webhook which is yet to start.
const WORTH_A_WAIT: Duration = Duration::from_secs(3);

/// The objects whose kind is down, so that nothing is known of them.
#[derive(Default)]
pub struct Unreadable {
    pub objects: BTreeSet<ObjectKey>,
    /// Each is an [`Error::KindDown`].
    pub causes: Vec<Error>,
}

impl Session {
    /// Those of the objects that exist, where most are expected to.
    pub async fn get_all(
        &self,
        references: impl IntoIterator<Item = ObjectRef>,
    ) -> Result<Snapshot, Error> {
        let groups = grouped(references);
        let reads = (groups.iter()).map(|(query, wanted)| self.get_group(query, wanted));
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    /// The same for objects as they were written. The labels that they share keep others' objects out of a list.
    ///
    /// None is unreadable but in a session from [`Self::awaiting_kinds_for`].
    pub async fn get_written(
        &self,
        objects: Vec<&Object>,
    ) -> Result<(Snapshot, Unreadable), Error> {
        let mut groups: BTreeMap<Query, (Value, Vec<ObjectRef>)> = BTreeMap::new();
        for object in objects {
            let (labels, reference) = (object.at("/metadata/labels"), object.reference());
            let (shared, wanted) =
                (groups.entry(alike(&reference))).or_insert_with(|| (labels.clone(), Vec::new()));
            if let Value::Object(shared) = shared {
                shared.retain(|key, value| labels[key] == *value);
            }
            wanted.push(reference);
        }
        let reads = groups
            .into_iter()
            .map(|(query, (shared, wanted))| async move {
                match self.get_group(&query.labels(&shared), &wanted).await {
                    Err(cause @ Error::KindDown { .. }) => Ok(Err((wanted, cause))),
                    other => other.map(Ok),
                }
            });
        let (mut live, mut unreadable) = (Snapshot::default(), Unreadable::default());
        for group in try_join_all(reads).await? {
            match group {
                Ok(found) => live.extend(found),
                Err((wanted, cause)) => {
                    unreadable.objects.extend(wanted.iter().map(ObjectRef::key));
                    unreadable.causes.push(cause);
                }
            }
        }
        Ok((live, unreadable))
    }

    /// Those of the objects that exist, where none is expected to.
    pub async fn find_all(&self, references: Vec<ObjectRef>) -> Result<Snapshot, Error> {
        let namespaces: BTreeSet<ObjectRef> = references
            .iter()
            .filter(|reference| reference.kind == "Namespace")
            .cloned()
            .collect();
        let home = |reference: &ObjectRef| ObjectRef::namespace(&reference.namespace);
        // What lies in one of these very namespaces can exist only if that does.
        let (mut inner, outer): (Vec<_>, Vec<_>) = references
            .into_iter()
            .partition(|reference| namespaces.contains(&home(reference)));
        let mut found: Snapshot = self.find_groups(outer).await?.collect();
        inner.retain(|reference| found.get(&home(reference)).is_some());
        found.extend(self.find_groups(inner).await?);
        Ok(found)
    }

    async fn find_groups(
        &self,
        references: Vec<ObjectRef>,
    ) -> Result<impl Iterator<Item = Object> + use<>, Error> {
        let searches = grouped(references)
            .into_iter()
            .map(|(query, mut wanted)| async move {
                if let Some(names) = self.names(&query, wanted.len()).await {
                    wanted.retain(|reference| names.contains(&reference.name));
                }
                self.get_each(wanted.iter().collect()).await
            });
        Ok(try_join_all(searches).await?.into_iter().flatten())
    }

    /// The names of all that matches, if we want enough objects to ask and there are no more than those.
    async fn names(&self, query: &Query, wanted: usize) -> Option<BTreeSet<String>> {
        if wanted <= WORTH_A_LIST || is_bulky(query) {
            return None;
        }
        let endpoint = self
            .locate_any(&query.api_version, &query.kind)
            .await
            .ok()?;
        // One more than fits, since a page that is just full may claim to have a next.
        let (query, limit) = (
            query.clone().metadata_only().shortcut(),
            (wanted + 1).to_string(),
        );
        let request = query.list(&endpoint, &[("limit", &limit)]).ok()?;
        let page = self.within(WORTH_A_WAIT).ask(&request).await.ok()?;
        let names = page
            .items("/items")
            .iter()
            .map(|item| item.text("/metadata/name").to_owned());
        (page.text("/kind").ends_with("List") && page.text("/metadata/continue").is_empty())
            .then(|| names.collect())
    }

    async fn get_group(&self, query: &Query, wanted: &[ObjectRef]) -> Result<Vec<Object>, Error> {
        let mut rest: BTreeMap<&str, &ObjectRef> =
            wanted.iter().map(|one| (one.name.as_str(), one)).collect();
        let names = self.names(query, wanted.len()).await;
        let mut found = Vec::new();
        if names.is_some_and(|names| names.iter().all(|name| rest.contains_key(name.as_str()))) {
            found = self.list(query).await?;
            found.retain(|object| rest.remove(object.name()).is_some());
        }
        found.extend(self.get_each(rest.into_values().collect()).await?);
        Ok(found)
    }

    async fn get_each(&self, wanted: Vec<&ObjectRef>) -> Result<Vec<Object>, Error> {
        let found = try_join_all(wanted.into_iter().map(|reference| self.get(reference))).await?;
        Ok(found.into_iter().flatten().collect())
    }
}

/// The query for all of its kind in its namespace.
fn alike(reference: &ObjectRef) -> Query {
    Query::all(&reference.api_version, &reference.kind).within(&reference.namespace)
}

fn grouped(references: impl IntoIterator<Item = ObjectRef>) -> BTreeMap<Query, Vec<ObjectRef>> {
    let mut groups: BTreeMap<Query, Vec<ObjectRef>> = BTreeMap::new();
    for reference in references {
        groups.entry(alike(&reference)).or_default().push(reference);
    }
    groups
}

/// A cluster's CRDs can come to hundreds of megabytes, which the server reads even to list their names.
fn is_bulky(query: &Query) -> bool {
    query.kind == "CustomResourceDefinition"
}
