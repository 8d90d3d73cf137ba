//! Reading a cluster's objects, and waiting on them.

use std::{collections::BTreeSet, time::Duration};

use apiserver::{Error, Query, Session};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use manifest::{Id, Object, ObjectRef, Readiness, Reason, Snapshot};
use tokio::time::Instant;

use crate::api::{
    ApiVersion, CLUSTER_NAME, Family, class, cluster,
    readiness::{self, Goal},
    refs::Ref,
};

/// Cluster API takes in a class within seconds or never, while the timeout is sized for a rollout.
const CLASS_PATIENCE: Duration = Duration::from_mins(5);
/// How long the topology controller may fail before that is taken for a fault.
const PATIENCE: Duration = Duration::from_secs(30);
/// A webhook's message may quote a whole object.
const LONGEST_MESSAGE: usize = 1000;
/// Each takes six lists, so these fill the session's queue.
const CLUSTERS_AT_ONCE: usize = 16;

/// Every control plane provider writes this Secret.
pub fn kubeconfig_secret(id: &Id) -> ObjectRef {
    let name = format!("{}-kubeconfig", id.name);
    ObjectRef::new("v1", "Secret", &id.namespace, &name)
}

/// The newest version that the server has. Without any, the error comes when the kind is first needed.
pub async fn api_version(session: &Session) -> Result<ApiVersion, Error> {
    let discovery = session.discover().await?;
    let served = ApiVersion::NEWEST_FIRST
        .into_iter()
        .find(|version| discovery.find(version.as_str(), "Cluster").is_some());
    Ok(served.unwrap_or(ApiVersion::V1Beta2))
}

/// All that the queries match, as far as their kinds are served.
pub async fn list_all(
    session: &Session,
    queries: impl IntoIterator<Item = Query>,
) -> Result<Snapshot, Error> {
    let list = async |query| match session.list(&query).await {
        Err(error) if error.is_unknown_kind() => Ok(Vec::new()),
        other => other,
    };
    let lists = try_join_all(queries.into_iter().map(list)).await?;
    Ok(lists.into_iter().flatten().collect())
}

/// Where a ref points: in the preferred version of its kind if it names none.
pub fn locate(reference: &Ref) -> ObjectRef {
    let target = &reference.target;
    // A version that is not served falls back to the preferred one.
    let api_version = reference
        .api_version
        .clone()
        .unwrap_or_else(|| format!("{}/preferred", target.group));
    ObjectRef::new(&api_version, &target.kind, &target.namespace, &target.name)
}

/// Those of the targets that exist.
pub async fn get_targets(session: &Session, references: &[Ref]) -> Result<Snapshot, Error> {
    session
        .get_all(references.iter().map(locate).collect::<Vec<_>>())
        .await
}

async fn cluster_reference(session: &Session, id: &Id) -> Result<ObjectRef, Error> {
    Ok(ObjectRef::new(
        api_version(session).await?.as_str(),
        "Cluster",
        &id.namespace,
        &id.name,
    ))
}

/// What lies below a Cluster, each kind before those that its controller writes.
async fn children(session: &Session, cluster: &Object) -> Result<Vec<Query>, Error> {
    let discovery = session.discover().await?;
    let kinds = ["MachineDeployment", "MachinePool", "MachineSet", "Machine"].into_iter();
    let served = kinds.filter(|kind| discovery.find(cluster.api_version(), kind).is_some());
    let members = served.map(|kind| {
        Query::all(cluster.api_version(), kind)
            .within(cluster.namespace())
            .label(CLUSTER_NAME, cluster.name())
    });
    Ok(cluster::control_plane(cluster)
        .map(|plane| Query::one(&locate(&plane)))
        .into_iter()
        .chain(members)
        .collect())
}

/// The Cluster, if it exists, with its control plane, pools, sets, Machines and kubeconfig Secret.
pub async fn observe(session: &Session, id: &Id) -> Result<Snapshot, Error> {
    let Some(cluster) = session.get(&cluster_reference(session, id).await?).await? else {
        return Ok(Snapshot::default());
    };
    let mut queries = children(session, &cluster).await?;
    queries.push(Query::one(&kubeconfig_secret(id)).metadata_only());
    let mut seen = list_all(session, queries).await?;
    seen.insert(cluster);
    Ok(seen)
}

/// What `digest` makes of all that [`observe`] sees of each cluster. A whole fleet's objects would fill the memory.
pub async fn observe_all<T>(
    session: &Session,
    ids: &[Id],
    digest: impl Fn(&Id, Snapshot) -> T,
) -> Result<Vec<T>, Error> {
    let digest = &digest;
    let reads: Vec<_> = (ids.iter())
        .map(|id| async move { Ok(digest(id, observe(session, id).await?)) })
        .collect();
    stream::iter(reads)
        .buffered(CLUSTERS_AT_ONCE)
        .try_collect()
        .await
}

/// Enough to tell how far a cluster can be awaited: no sets, and of its Machines one that is Ready and one that is not.
pub fn condensed(seen: Snapshot) -> Snapshot {
    let mut verdicts = BTreeSet::new();
    let keep = |mut object: Object| {
        object.remove(&["metadata", "managedFields"]);
        match object.kind() {
            "MachineSet" => None,
            "Machine" => verdicts
                .insert(readiness::is_ready(&object))
                .then_some(object),
            _ => Some(object),
        }
    };
    seen.into_iter().filter_map(keep).collect()
}

pub fn family<'a>(seen: &'a Snapshot, id: &Id) -> Option<Family<'a>> {
    Family::of(seen, &id.namespace, &id.name)
}

/// How many Nodes a tenant has once it is as it was asked to be.
pub async fn expected_nodes(session: &Session, id: &Id) -> Result<usize, Error> {
    Ok(family(&observe(session, id).await?, id).map_or(0, |family| family.expected_nodes()))
}

pub async fn await_class(session: &Session, class: &ObjectRef) -> Result<(), Error> {
    let gone = || Readiness::failed(format!("{class} has been deleted"));
    let began = Instant::now();
    let check = |seen: &Snapshot| match seen.get(class).map_or_else(gone, class::reconciled) {
        Readiness::Pending(why) if began.elapsed() > CLASS_PATIENCE => Readiness::Failed(why),
        verdict => verdict,
    };
    session.wait(&[Query::one(class)], check).await.map(drop)
}

/// Waits until the cluster has reached `goal`, and with `revision` until that class edit has reached it too.
/// Returns what it did not wait for, because only a person can bring that about.
pub async fn await_goal(
    session: &Session,
    id: &Id,
    goal: Goal,
    revision: Option<&str>,
) -> Result<Vec<Reason>, Error> {
    let reference = cluster_reference(session, id).await?;
    let (mut failing, mut postponed) = (Failing::default(), Vec::new());
    let mut check = |seen: &Snapshot, goal| match family(seen, id) {
        Some(family) => {
            let readiness;
            (readiness, postponed) = readiness::check_unattended(&family, goal, revision);
            failing
                .verdict(family.cluster, Instant::now())
                .and(readiness)
                .and(readiness::due_rollouts(
                    &family,
                    goal,
                    jiff::Timestamp::now(),
                ))
        }
        None => Readiness::failed(format!("{reference} has been deleted")),
    };
    // Only a control plane that answers is sure to be named on the Cluster, and so can be watched.
    let mut queries = vec![
        Query::one(&reference),
        Query::one(&kubeconfig_secret(id)).metadata_only(),
    ];
    let seen = session
        .wait(&queries, |seen| check(seen, Goal::Answering))
        .await?;
    if let Some(cluster) = seen.get(&reference).filter(|_| goal > Goal::Answering) {
        queries.extend(children(session, cluster).await?);
        session
            .wait_confirmed(&queries, |seen| check(seen, goal))
            .await?;
    }
    Ok(postponed)
}

/// Since when the topology controller has been failing.
#[derive(Default)]
struct Failing(Option<Instant>);

impl Failing {
    fn verdict(&mut self, cluster: &Object, now: Instant) -> Readiness {
        let Some(message) = readiness::topology_failure(cluster) else {
            self.0 = None;
            return Readiness::Ready;
        };
        let reason = format!(
            "{cluster} cannot be reconciled: {}",
            &message[..message.floor_char_boundary(LONGEST_MESSAGE)]
        );
        if now - *self.0.get_or_insert(now) < PATIENCE {
            Readiness::pending(reason)
        } else {
            Readiness::failed(reason)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_lasting_reconcile_failure_ends_the_wait() {
        let cluster = |status: &str| {
            let condition = json!({"type": "TopologyReconciled", "status": status, "reason": "ReconcileFailed", "message": "why"});
            Object::from(
                json!({"kind": "Cluster", "metadata": {"name": "c"}, "status": {"conditions": [condition]}}),
            )
        };
        let (start, mut failing) = (Instant::now(), Failing::default());
        let mut at = |seconds, status| {
            failing.verdict(&cluster(status), start + Duration::from_secs(seconds))
        };
        assert!(matches!(at(0, "False"), Readiness::Pending(_)));
        assert_eq!(at(20, "True"), Readiness::Ready);
        assert!(matches!(at(40, "False"), Readiness::Pending(_)));
        assert_eq!(
            at(70, "False"),
            Readiness::failed("Cluster c cannot be reconciled: why")
        );
    }
}
