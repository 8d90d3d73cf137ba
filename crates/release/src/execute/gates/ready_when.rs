//! Waiting for the objects of `ready_when`.

use std::{collections::BTreeSet, time::Duration};

use apiserver::{Discovery, Query, Session};
use manifest::{ObjectRef, Readiness, Snapshot};

use crate::{
    error::Error,
    execute::wait::Watch,
    gates::{
        Failure,
        ready_when::{Located, ReadyWhen},
    },
};

/// Discovery cannot be watched.
const DISCOVERY_PAUSE: Duration = Duration::from_secs(1);

pub async fn run(watch: &Watch<'_>, session: &Session) -> Result<(), Error> {
    let mut places = locate(watch, &*session.discover().await?)?;
    loop {
        let queries =
            Vec::from_iter((places.iter().flatten().map(Query::one)).collect::<BTreeSet<_>>());
        let check = |seen: &Snapshot| {
            let one = |(when, place): (&ReadyWhen, &Option<ObjectRef>)| match place {
                Some(reference) => when.test.check(reference, seen.get(reference)),
                None => Readiness::pending(unserved(when)),
            };
            (watch.options.gates.ready_when.iter().zip(&places))
                .map(one)
                .collect()
        };
        let next = tokio::select! {
            biased;
            waited = session.wait(&queries, check) => return Ok(waited.map(drop)?),
            next = relocate(watch, session, &places), if places.contains(&None) => next?,
        };
        places = next;
    }
}

fn unserved(when: &ReadyWhen) -> String {
    let version = (when.api_version.as_ref()).map(|version| format!(" in {version}"));
    format!(
        "{} {}, whose kind the cluster does not serve{}",
        when.kind,
        when.name,
        version.unwrap_or_default()
    )
}

/// Where each entry's object is, if its kind is served.
fn locate(watch: &Watch<'_>, discovery: &Discovery) -> Result<Vec<Option<ObjectRef>>, Error> {
    let (own, namespace) = (&watch.plan.revision.objects, &watch.cx.id.namespace);
    let place = |when: &ReadyWhen| match when.locate(discovery, own, namespace) {
        Located::At(reference) => Ok(Some(reference)),
        Located::Unserved => Ok(None),
        Located::Ambiguous(api_versions) => Err(Error::Gate(Failure::AmbiguousKind {
            kind: when.kind.clone(),
            api_versions,
        })),
    };
    watch.options.gates.ready_when.iter().map(place).collect()
}

/// Returns once the places are others than those that are `known`.
async fn relocate(
    watch: &Watch<'_>,
    session: &Session,
    known: &[Option<ObjectRef>],
) -> Result<Vec<Option<ObjectRef>>, Error> {
    loop {
        // The wait beside this one reports the deadline, with the kinds that are missing.
        if let Ok(discovery) = session.rediscover().await {
            let places = locate(watch, &discovery)?;
            if places != known {
                return Ok(places);
            }
        }
        tokio::time::sleep(DISCOVERY_PAUSE).await;
    }
}
