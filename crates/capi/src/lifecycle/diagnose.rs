//! Reading what may explain a wait on a cluster that has failed.

use std::time::Duration;

use apiserver::{Error, Session};
use futures::future::join_all;
use manifest::{Id, ObjectRef, Snapshot};

use super::watch;
use crate::api::{cluster, readiness, refs};

/// For the management cluster, and then again for the tenant. After Ctrl-C the user is waiting.
const TIME: Duration = Duration::from_secs(5);
const TIME_WHEN_INTERRUPTED: Duration = Duration::from_secs(3);
/// How many Machines have their infrastructure and bootstrap objects read.
const MACHINES: usize = 10;

/// A session for a diagnosis, which outlives the deadline of the wait.
pub fn grace(session: &Session) -> Session {
    session.grace(if session.is_cancelled() {
        TIME_WHEN_INTERRUPTED
    } else {
        TIME
    })
}

/// As much as can be read: a diagnosis must not hide the error that it is for.
pub async fn gather(session: &Session, id: &Id, error: &Error) -> Snapshot {
    // A deadline that passes in the middle of a request reads as an outage.
    if !matches!(
        error,
        Error::TimedOut { .. }
            | Error::Cancelled { .. }
            | Error::Failed { .. }
            | Error::Unreachable { .. }
    ) {
        return Snapshot::default();
    }
    let session = grace(session);
    let mut seen = watch::observe(&session, id).await.unwrap_or_default();
    let Some(family) = watch::family(&seen, id) else {
        return seen;
    };
    let troubled = family
        .machines()
        .filter(|machine| machine.is_terminating() || !readiness::is_ready(machine));
    let mut targets: Vec<_> = troubled
        .take(MACHINES)
        .flat_map(refs::all)
        .chain(cluster::infrastructure(family.cluster))
        .map(|target| watch::locate(&target))
        .collect();
    let kamaji = family
        .control_plane()
        .filter(|plane| plane.kind() == "KamajiControlPlane");
    targets.extend(
        kamaji.map(|plane| ObjectRef::new("v1", "Service", plane.namespace(), plane.name())),
    );
    let found = join_all(targets.iter().map(|target| session.get(target))).await;
    seen.extend(found.into_iter().flatten().flatten());
    seen
}
