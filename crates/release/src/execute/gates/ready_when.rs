//! Waiting for the objects of `ready_when`.

use std::{collections::BTreeSet, time::Duration};

use apiserver::{Query, Session};
use manifest::{ObjectRef, Readiness, Reason, Snapshot};
use parking_lot::Mutex;

use crate::{
    error::Error,
    execute::wait::Watch,
    gates::{Failure, ready_when::Located},
};

/// Discovery cannot be watched.
const DISCOVERY_PAUSE: Duration = Duration::from_secs(1);

pub async fn run(watch: &Watch<'_>, session: &Session) -> Result<(), Error> {
    let unserved = Mutex::new(vec![Reason::from("the cluster's list of kinds")]);
    // This wait has nothing to watch. It shows the progress, and ends with the deadline or with Ctrl-C.
    let show = session.wait(&[], |_| Readiness::Pending(unserved.lock().clone()));
    let references = tokio::select! {
        biased;
        located = locate_all(watch, session, &unserved) => located?,
        Err(error) = show => return Err(error.into()),
    };
    let queries = Vec::from_iter(references.iter().map(Query::one).collect::<BTreeSet<_>>());
    let check = |seen: &Snapshot| {
        (watch.options.gates.ready_when.iter().zip(&references))
            .map(|(when, reference)| when.test.check(reference, seen.get(reference)))
            .collect()
    };
    session.wait(&queries, check).await?;
    Ok(())
}

/// Returns once every kind is served, and until then keeps in `unserved` those that are not.
async fn locate_all(
    watch: &Watch<'_>,
    session: &Session,
    unserved: &Mutex<Vec<Reason>>,
) -> Result<Vec<ObjectRef>, Error> {
    let (mut discovery, mut pause) = (session.discover().await?, Duration::ZERO);
    loop {
        let (mut references, mut missing) = (Vec::new(), Vec::new());
        for when in &watch.options.gates.ready_when {
            match when.locate(
                &discovery,
                &watch.plan.revision.objects,
                &watch.cx.id.namespace,
            ) {
                Located::At(reference) => references.push(reference),
                Located::Unserved => missing.push(
                    format!(
                        "{} {}, whose kind the cluster does not serve",
                        when.kind, when.name
                    )
                    .into(),
                ),
                Located::Ambiguous(api_versions) => {
                    return Err(Error::Gate(Failure::AmbiguousKind {
                        kind: when.kind.clone(),
                        api_versions,
                    }));
                }
            }
        }
        if missing.is_empty() {
            return Ok(references);
        }
        *unserved.lock() = missing;
        tokio::time::sleep(pause).await;
        pause = DISCOVERY_PAUSE;
        // The wait beside this one reports the deadline, with the kinds that are missing.
        discovery = session.rediscover().await.unwrap_or(discovery);
    }
}
