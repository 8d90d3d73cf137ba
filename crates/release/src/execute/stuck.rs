//! Deleting the pods of a version that has failed, where their controller may never replace them.
//!
//! A StatefulSet's replaces no pod while one is unready. A DaemonSet's replaces none while
//! unreachable nodes use up `maxUnavailable`, which did not stop the canary.

use std::collections::BTreeSet;

use apiserver::{Deletion, Error, Query, Session};
use manifest::{Json, Object, Readiness, Reason, Snapshot, health::TEMPLATE_GENERATION};

use super::queries;
use crate::gates::canary::Canary;

/// `sets` are as they were before their write. An identity that may not delete pods goes on to the wait, which names the pod.
pub async fn delete_pods(
    session: &Session,
    sets: &[Object],
    canary: Option<&Canary>,
    has_run: bool,
) -> Result<(), Error> {
    for set in sets {
        match delete_pods_of(session, set, canary, has_run).await {
            Err(error) if error.is(403) => {}
            other => other?,
        }
    }
    Ok(())
}

async fn delete_pods_of(
    session: &Session,
    set: &Object,
    canary: Option<&Canary>,
    has_run: bool,
) -> Result<(), Error> {
    // Before that, the controller would make the same pod again.
    let is_observed = |seen: &Snapshot| {
        let unseen = seen.objects().filter(|live| !live.is_observed());
        let reason =
            |live| Reason::about(live, format!("{live} has not been seen by its controller"));
        Readiness::unless(unseen.map(reason).collect())
    };
    let seen = session
        .wait(&[Query::one(&set.reference())], is_observed)
        .await?;
    let Some(live) = seen.get(&set.reference()) else {
        return Ok(());
    };
    let mut canaries = BTreeSet::new();
    if let Some(canary) = canary.filter(|_| set.is("apps", "DaemonSet")) {
        let nodes = session
            .list(&queries::canaries(canary).metadata_only())
            .await?;
        canaries.extend(nodes.iter().map(|node| node.name().to_owned()));
    }
    for query in queries::pods(&[live], "") {
        for pod in session.list(&query).await? {
            if is_stuck(&pod, set, live, &canaries, has_run) {
                session.delete(&pod.reference(), Deletion::of(&pod)).await?;
            }
        }
    }
    Ok(())
}

fn is_stuck(
    pod: &Object,
    before: &Object,
    set: &Object,
    canaries: &BTreeSet<String>,
    has_run: bool,
) -> bool {
    let is_of = |revision: &str| pod.label("controller-revision-hash") == Some(set.text(revision));
    let has_failed = if set.is("apps", "DaemonSet") {
        let tried = before.annotation(TEMPLATE_GENERATION);
        // An earlier attempt may have reached every node. Pods that work there must go at the controller's pace.
        let may_go = canaries.contains(pod.text("/spec/nodeName")) || !pod.holds("Ready");
        may_go
            && pod.label("pod-template-generation") == tried
            && set.annotation(TEMPLATE_GENERATION) != tried
    } else {
        // A pod of a version that has run may only be slow to recover.
        !(pod.holds("Ready")
            || is_of("/status/updateRevision")
            || has_run && is_of("/status/currentRevision"))
    };
    has_failed
        && (pod.items("/metadata/ownerReferences").iter()).any(|owner| owner["uid"] == set.uid())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rollback_deletes_a_working_pod_only_on_a_canary() {
        let set = |generation: &str| {
            let metadata = json!({"uid": "set", "annotations": {TEMPLATE_GENERATION: generation}});
            Object::from(
                json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata}),
            )
        };
        let canaries = BTreeSet::from(["canary".to_owned()]);
        for (node, generation, ready, goes) in [
            ("canary", "2", "True", true),
            ("canary", "2", "False", true),
            ("canary", "1", "False", false),
            ("other", "2", "True", false),
            ("other", "2", "False", true),
            ("other", "1", "False", false),
        ] {
            let pod = Object::from(json!({
                "metadata": {"labels": {"pod-template-generation": generation}, "ownerReferences": [{"uid": "set"}]},
                "spec": {"nodeName": node},
                "status": {"conditions": [{"type": "Ready", "status": ready}]},
            }));
            assert_eq!(
                is_stuck(&pod, &set("2"), &set("3"), &canaries, true),
                goes,
                "{node} {generation} {ready}"
            );
        }
    }
}
