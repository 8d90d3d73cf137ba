//! Clusters with their control planes and pools, read with a few lists however many they are.

use std::collections::{BTreeMap, BTreeSet};

use apiserver::{Error, Query, Session};
use futures::future::try_join_all;
use manifest::{Id, Object, ObjectRef, Snapshot};

use crate::{
    api::{CLUSTER_NAME, cluster, cluster::PoolKind},
    lifecycle::watch,
};

/// An outline lacks what this identity may not read: one that only plans need not list these kinds.
pub async fn read(session: &Session, clusters: &[Object]) -> Result<Vec<(Id, Snapshot)>, Error> {
    let (mut pools, mut planes) = (BTreeSet::new(), BTreeSet::new());
    for cluster in clusters {
        let members = |api_version: &str, kind: &str| {
            let all = Query::all(api_version, kind).within(cluster.namespace());
            match clusters {
                [only] => all.label(CLUSTER_NAME, only.name()),
                _ => all.has_label(CLUSTER_NAME),
            }
        };
        pools.extend(PoolKind::ALL.map(|kind| members(cluster.api_version(), kind.kind())));
        let plane = cluster::control_plane(cluster).map(|plane| watch::locate(&plane));
        planes.extend(plane.map(|plane| members(&plane.api_version, &plane.kind)));
    }
    // All or nothing, since a pool that was not seen would pass for one that does not exist.
    let groups = readable(watch::list_all(session, pools.into_iter().chain(planes)).await)?;
    let outline = |cluster: &Object| {
        let mut cluster = cluster.clone();
        cluster.remove(&["metadata", "managedFields"]);
        Some((cluster::id(&cluster)?, Snapshot::from_iter([cluster])))
    };
    let mut outlines: BTreeMap<_, _> = clusters.iter().filter_map(outline).collect();
    for group in groups {
        let id = format!(
            "{}/{}",
            group.namespace(),
            group.label(CLUSTER_NAME).unwrap_or_default()
        );
        if let Some(outline) = id.parse::<Id>().ok().and_then(|id| outlines.get_mut(&id)) {
            outline.insert(group);
        }
    }
    Ok(outlines.into_iter().collect())
}

/// Those of the objects that exist and may be read.
pub async fn objects(session: &Session, references: Vec<ObjectRef>) -> Result<Snapshot, Error> {
    let get = async |reference| readable(session.get(&reference).await);
    let references: BTreeMap<_, _> = references.into_iter().map(|one| (one.key(), one)).collect();
    let found = try_join_all(references.into_values().map(get)).await?;
    Ok(found.into_iter().flatten().collect())
}

fn readable<T: Default>(result: Result<T, Error>) -> Result<T, Error> {
    match result {
        Err(error) if error.is(403) || error.is_unknown_kind() => Ok(T::default()),
        other => other,
    }
}
