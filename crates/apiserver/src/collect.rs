//! Reading many objects by name, in few requests.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::future::try_join_all;
use manifest::{Object, ObjectRef, Snapshot};

use super::{Error, Query, Session};

/// From this many objects of one kind in one namespace, a list is cheaper than a request for each.
const WORTH_A_LIST: usize = 12;
/// A list can fail for the sake of some other object, as when that needs a webhook which is yet to start.
const WORTH_A_WAIT: Duration = Duration::from_secs(3);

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
                    && let Some(names) = self.names(&query).await
                {
                    wanted.retain(|reference| names.contains(&reference.name));
                }
                self.get_group(&query, &wanted).await
            });
        Ok(try_join_all(searches).await?.into_iter().flatten())
    }

    /// The names of all that matches, if one request can tell.
    async fn names(&self, query: &Query) -> Option<BTreeSet<String>> {
        if is_bulky(query) {
            return None;
        }
        let endpoint = self
            .locate_any(&query.api_version, &query.kind)
            .await
            .ok()?;
        let brief = self.within(WORTH_A_WAIT);
        let query = query.clone().metadata_only().shortcut();
        let page = brief.page(&endpoint, &query, "").await.ok()?;
        let names = page.objects.iter().map(|object| object.name().to_owned());
        page.next.is_empty().then(|| names.collect())
    }

    async fn get_group(&self, query: &Query, wanted: &[ObjectRef]) -> Result<Vec<Object>, Error> {
        if wanted.len() >= WORTH_A_LIST && !is_bulky(query) {
            let mut query = query.clone().shortcut();
            if query.api_version == "v1" && query.kind == "Secret" {
                // Helm's records are as bulky as CRDs.
                query = query.field_not("type", "helm.sh/release.v1");
            }
            match self.list(&query).await {
                Ok(mut all) => {
                    let names: BTreeSet<&str> =
                        wanted.iter().map(|one| one.name.as_str()).collect();
                    all.retain(|object| names.contains(object.name()));
                    return Ok(all);
                }
                Err(error) if error.is(403) || error.is_unknown_kind() => {}
                Err(error) => return Err(error),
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
