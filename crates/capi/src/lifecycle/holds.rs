//! Setting and lifting a class's hold on a cluster, and watching the clusters of a wave.

use std::{collections::BTreeSet, time::Duration};

use apiserver::{Error, Patch, Query, Session};
use manifest::{Id, Object, ObjectRef, Readiness, Reason, Snapshot};
use serde_json::json;
use tokio::time::Instant;

use super::watch;
use crate::api::{ApiVersion, cluster, cluster::PAUSED, hold, readiness};

/// Of its own, so that no apply of the Cluster removes a hold or takes it for the user's.
const MANAGER: &str = "terraform-provider-kaas-hold";
/// More clusters than this are watched by namespace.
const SINGLE_WATCHES: usize = 8;
/// Controllers notice a pause within seconds, unless they are down.
const PATIENCE: Duration = Duration::from_mins(5);

pub fn reference(version: ApiVersion, id: &Id) -> ObjectRef {
    ObjectRef::new(version.as_str(), "Cluster", &id.namespace, &id.name)
}

/// Holds the cluster, unless it has the pause annotation already.
pub async fn set(session: &Session, cluster: &ObjectRef, class: &Id) -> Result<(), Error> {
    change(session, cluster, None, Some(&hold::value(class)))
        .await
        .map(drop)
}

/// Lifts this class's hold, and no other pause. Returns the cluster, if it exists.
pub async fn lift(
    session: &Session,
    cluster: &ObjectRef,
    class: &Id,
) -> Result<Option<Object>, Error> {
    change(session, cluster, Some(&hold::value(class)), None).await
}

async fn change(
    session: &Session,
    cluster: &ObjectRef,
    from: Option<&str>,
    to: Option<&str>,
) -> Result<Option<Object>, Error> {
    loop {
        let live = match session.get(cluster).await? {
            Some(live) if live.annotation(PAUSED) == from => live,
            other => return Ok(other),
        };
        let metadata =
            json!({"resourceVersion": live.resource_version(), "annotations": {PAUSED: to}});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        match session.patch(&live.reference(), &patch, MANAGER).await {
            Err(error) if error.is(409) => {}
            other => return other,
        }
    }
}

/// Waits until the controllers have seen the holds. Their view of clusters may lag behind that of classes.
pub async fn await_noticed(session: &Session, ids: &[Id]) -> Result<(), Error> {
    let check = |clusters: Vec<&Object>| {
        let unnoticed = clusters.into_iter().filter(|one| hold::is_unnoticed(one));
        let reason = |one| Reason::from(format!("Cluster API has not noticed the hold on {one}"));
        Readiness::unless(unnoticed.map(reason).collect())
    };
    wait(&session.within(PATIENCE), ids, check).await
}

/// Waits for `time`, and fails as soon as one of the clusters is not available. That one comes with the error.
pub async fn soak(
    session: &Session,
    ids: &[Id],
    time: Duration,
) -> Result<(), (Error, Option<Id>)> {
    let (began, mut failed) = (Instant::now(), None);
    let check = |clusters: Vec<&Object>| {
        let is_down = |one: &&Object| {
            !one.is_terminating() && !cluster::is_paused(one) && !readiness::was_available(one)
        };
        if let Some(down) = clusters.into_iter().find(is_down) {
            failed = cluster::id(down);
            Readiness::failed(format!("{down} did not stay available through its wave"))
        } else if began.elapsed() < time {
            Readiness::pending("the soak of a wave")
        } else {
            Readiness::Ready
        }
    };
    let outcome = wait(session, ids, check).await;
    outcome.map_err(|error| (error, failed))
}

async fn wait(
    session: &Session,
    ids: &[Id],
    mut check: impl FnMut(Vec<&Object>) -> Readiness,
) -> Result<(), Error> {
    let version = watch::api_version(session).await?;
    let clusters: Vec<_> = ids.iter().map(|id| reference(version, id)).collect();
    let query = |cluster: &ObjectRef| match clusters.len() {
        ..=SINGLE_WATCHES => Query::one(cluster),
        _ => Query::all(version.as_str(), "Cluster").within(&cluster.namespace),
    };
    let queries = Vec::from_iter(clusters.iter().map(query).collect::<BTreeSet<_>>());
    let check = |seen: &Snapshot| check(clusters.iter().filter_map(|one| seen.get(one)).collect());
    session.wait(&queries, check).await.map(drop)
}
