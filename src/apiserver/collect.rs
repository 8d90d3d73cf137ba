//! Reading many objects by name, in few requests.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::{Error, Query, Session};
use crate::manifest::{Object, ObjectRef, Snapshot};

/// From this many objects of one kind in one namespace, a list is cheaper than a request for each.
const WORTH_A_LIST: usize = 12;

impl Session {
    /// Those of the objects that exist, where most are expected to.
    pub async fn get_all(
        &self,
        references: impl IntoIterator<Item = ObjectRef>,
    ) -> Result<Snapshot, Error> {
        let groups = grouped(references);
        let reads = groups
            .iter()
            .map(|(query, wanted)| self.get_group(query, wanted));
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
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
                if wanted.len() > 1
                    && let Some(names) = self.names(&query).await?
                {
                    wanted.retain(|reference| names.contains(&reference.name));
                }
                self.get_group(&query, &wanted).await
            });
        Ok(try_join_all(searches).await?.into_iter().flatten())
    }

    /// The names of all that matches, if one request can tell.
    async fn names(&self, query: &Query) -> Result<Option<BTreeSet<String>>, Error> {
        if is_bulky(query) {
            return Ok(None);
        }
        let page = async {
            let endpoint = self.locate_any(&query.api_version, &query.kind).await?;
            let query = query.clone().metadata_only().shortcut();
            self.page(&endpoint, &query, "").await
        };
        let whole = if_listable(page.await)?.filter(|page| page.next.is_empty());
        let name = |object: &Object| object.name().to_owned();
        Ok(whole.map(|page| page.objects.iter().map(name).collect()))
    }

    async fn get_group(&self, query: &Query, wanted: &[ObjectRef]) -> Result<Vec<Object>, Error> {
        if wanted.len() >= WORTH_A_LIST && !is_bulky(query) {
            let mut query = query.clone().shortcut();
            if query.api_version == "v1" && query.kind == "Secret" {
                // Helm's records are as bulky as CRDs.
                query = query.field_not("type", "helm.sh/release.v1");
            }
            if let Some(mut all) = if_listable(self.list(&query).await)? {
                let names: BTreeSet<&str> = wanted.iter().map(|one| one.name.as_str()).collect();
                all.retain(|object| names.contains(object.name()));
                return Ok(all);
            }
        }
        let found = try_join_all(wanted.iter().map(|reference| self.get(reference))).await?;
        Ok(found.into_iter().flatten().collect())
    }
}

/// By the query for their kind and namespace.
fn grouped(references: impl IntoIterator<Item = ObjectRef>) -> BTreeMap<Query, Vec<ObjectRef>> {
    let mut groups: BTreeMap<Query, Vec<ObjectRef>> = BTreeMap::new();
    for reference in references {
        let query =
            Query::all(&reference.api_version, &reference.kind).within(&reference.namespace);
        groups.entry(query).or_default().push(reference);
    }
    groups
}

/// A cluster's CRDs can come to hundreds of megabytes, which the server reads even to list their names.
fn is_bulky(query: &Query) -> bool {
    query.kind == "CustomResourceDefinition"
}

/// `None` where each object has to be asked for by name.
fn if_listable<T>(listed: Result<T, Error>) -> Result<Option<T>, Error> {
    match listed {
        Err(error) if error.is(403) || error.is_unknown_kind() => Ok(None),
        other => other.map(Some),
    }
}
