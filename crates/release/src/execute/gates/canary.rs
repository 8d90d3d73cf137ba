//! Running a canary: replace the pods on its nodes, check the network, and soak.

use std::time::Duration;

use apiserver::{Deletion, Query, Session};
use manifest::{Json, Object, ObjectRef, Readiness, health::View};
use tokio::{sync::mpsc, time::Instant};

use super::network;
use crate::{
    error::Error,
    execute::{
        diagnose::{self, Diagnosis, grace},
        queries,
        wait::Watch,
    },
    gates::canary::{Canary, Trial},
};

pub async fn run(
    watch: &mut Watch<'_>,
    session: &Session,
    canary: &Canary,
    sets: &[Object],
) -> Result<(), Error> {
    let (objects, release) = (Vec::from_iter(sets), &watch.cx.id.name);
    let queries = [
        queries::objects(&objects, release),
        queries::pods(&objects, release),
        vec![queries::nodes()],
    ]
    .concat();
    let mut trial = Trial::new(sets, canary, watch.options.wait_for_nodes);

    let replaced = replace(watch, session, &queries, &mut trial).await;
    let now = watch.clock.now();
    explain(watch, session, &objects, replaced, |view| {
        trial.advance(view, now).0
    })
    .await?;
    if let Some(check) = &watch.options.gates.network_check {
        network::run(watch, session, check, &trial.nodes()).await?;
    }

    let least = sets
        .iter()
        .map(|set| Duration::from_secs(set.count("/spec/minReadySeconds").unsigned_abs()));
    let (began, soak) = (Instant::now(), least.fold(canary.soak, Duration::max));
    let relapses = |view: &View| {
        Some(trial.relapses(view))
            .filter(|reasons| !reasons.is_empty())
            .map(Readiness::Failed)
    };
    let check = |view: &View, _| match relapses(view) {
        Some(failed) => failed,
        None if began.elapsed() >= soak => Readiness::Ready,
        None => Readiness::pending(format!("the canary's soak of {} s", soak.as_secs())),
    };
    let soaked = watch.wait(session, &queries, Vec::new(), check).await;
    explain(watch, session, &objects, soaked, |view| {
        relapses(view).unwrap_or(Readiness::Ready)
    })
    .await?;
    watch
        .until_pods_have_network(session, Some(&trial.nodes()))
        .await
}

/// Deletes the old pods as the trial hands them out, until the new ones are up.
async fn replace(
    watch: &mut Watch<'_>,
    session: &Session,
    queries: &[Query],
    trial: &mut Trial<'_>,
) -> Result<(), apiserver::Error> {
    let (doomed, mut queue) = mpsc::unbounded_channel::<(ObjectRef, String)>();
    let deletes = async {
        while let Some((pod, uid)) = queue.recv().await {
            session
                .delete(
                    &pod,
                    Deletion {
                        uid: Some(&uid),
                        ..Deletion::default()
                    },
                )
                .await?;
        }
        Ok(())
    };
    let waited = watch.wait(session, queries, Vec::new(), |view, now| {
        let (readiness, due) = trial.advance(view, now);
        for pod in due {
            doomed.send((pod.reference(), pod.uid.clone())).ok();
        }
        readiness
    });
    tokio::select! {
        biased;
        waited = waited => waited,
        failed = deletes => failed,
    }
}

async fn explain(
    watch: &mut Watch<'_>,
    session: &Session,
    objects: &[&Object],
    mut waited: Result<(), apiserver::Error>,
    check: impl FnOnce(&View) -> Readiness,
) -> Result<(), apiserver::Error> {
    if let Some(reasons) = waited.as_mut().err().and_then(diagnose::reasons) {
        let diagnosis = Diagnosis {
            cx: watch.cx,
            session: &grace(session),
            objects,
            show_logs: watch.options.gates.show_logs,
        };
        diagnosis.add_causes(&mut watch.view, reasons, check).await;
    }
    waited
}
