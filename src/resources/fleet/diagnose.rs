//! Saying why a wait on a cluster ended: its tree, and the likely causes.

use std::time::Duration;

use apiserver::{Error, Query, Session};
use capi::api::{cluster, readiness, refs, traps, tree};
use futures::future::join_all;
use manifest::{Id, Object, ObjectRef, Snapshot};

use super::{Job, watch};
use crate::{
    resources::{clusters::Tenant, report},
    terraform::Diagnostic,
};

/// For the management cluster, and then again for the tenant. After Ctrl-C the user is waiting.
const TIME: Duration = Duration::from_secs(5);
const TIME_WHEN_INTERRUPTED: Duration = Duration::from_secs(3);
/// How many Machines have their infrastructure and bootstrap objects read.
const MACHINES: usize = 10;
const REASONS: usize = 8;

/// For a wait on the cluster `id` that ended with `error`.
pub async fn stall(job: &Job<'_>, verb: &str, id: &Id, error: &Error) -> Diagnostic {
    let mut diagnostic = job.worded(verb, &shortened(error));
    let seen = gather(job, id, error).await;
    if let Some(family) = watch::family(&seen, id) {
        let nodes = if cluster::is_initialized(family.cluster) {
            nodes(job, id).await
        } else {
            None
        };
        append(
            job,
            &mut diagnostic,
            &tree::unhealthy(&family),
            &traps::in_cluster(&family, &nodes.unwrap_or_default()),
        );
    }
    diagnostic
}

pub(super) async fn deletion(job: &Job<'_>, error: &Error) -> Diagnostic {
    let mut diagnostic = job.worded("delete", error);
    let seen = gather(job, &job.owner.id, error).await;
    if let Some(family) = watch::family(&seen, &job.owner.id) {
        let mut causes = traps::in_deletion(&family);
        causes.push("Do not remove finalizers: the machines would run on, with nothing left to delete them.".to_owned());
        append(job, &mut diagnostic, &tree::blockers(&family), &causes);
    }
    diagnostic
}

/// A large pool has a reason for each Machine.
fn shortened(error: &Error) -> Error {
    let mut error = error.clone();
    if let Error::TimedOut { pending } | Error::Cancelled { pending } = &mut error {
        *pending = report::capped(std::mem::take(pending), REASONS);
    }
    error
}

/// Puts the findings before the last paragraph, which says what to do next.
fn append(job: &Job<'_>, diagnostic: &mut Diagnostic, tree: &str, causes: &[String]) {
    let tree = tree
        .lines()
        .map(|line| format!("  {line}"))
        .collect::<Vec<_>>()
        .join("\n");
    let findings = [tree]
        .iter()
        .chain(causes)
        .filter(|text| !text.is_empty())
        .map(|text| job.redactor.clean(text))
        .collect::<Vec<_>>();
    let mut paragraphs: Vec<_> = diagnostic.detail.split("\n\n").map(str::to_owned).collect();
    let advice = paragraphs.pop();
    diagnostic.detail = paragraphs
        .into_iter()
        .chain(findings)
        .chain(advice)
        .collect::<Vec<_>>()
        .join("\n\n");
}

fn brief(job: &Job<'_>) -> Session {
    job.session.grace(if job.session.is_cancelled() {
        TIME_WHEN_INTERRUPTED
    } else {
        TIME
    })
}

/// As much as can be read: a diagnosis must not hide the error that it is for.
async fn gather(job: &Job<'_>, id: &Id, error: &Error) -> Snapshot {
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
    let session = brief(job);
    let mut seen = watch::observe(&session, id).await.unwrap_or_default();
    let Some(family) = watch::family(&seen, id) else {
        return seen;
    };
    let troubled = family
        .machines()
        .filter(|machine| machine.is_terminating() || !readiness::is_ready(machine));
    let targets: Vec<_> = troubled
        .take(MACHINES)
        .flat_map(refs::all)
        .chain(cluster::infrastructure(family.cluster))
        .collect();
    let kamaji = family
        .control_plane()
        .filter(|plane| plane.kind() == "KamajiControlPlane");
    let service =
        kamaji.map(|plane| ObjectRef::new("v1", "Service", plane.namespace(), plane.name()));
    let mut found = join_all(
        targets
            .iter()
            .map(|target| watch::get_target(&session, target)),
    )
    .await;
    if let Some(service) = service {
        found.push(session.get(&service).await);
    }
    seen.extend(found.into_iter().flatten().flatten());
    seen
}

async fn nodes(job: &Job<'_>, id: &Id) -> Option<Vec<Object>> {
    let session = brief(job);
    let Ok(Tenant::Reachable(api)) = job.cx.provider.tenant(&session, id).await else {
        return None;
    };
    let tenant = api.session(
        session.deadline(),
        tokio_util::sync::CancellationToken::new(),
    );
    tenant.list(&Query::all("v1", "Node")).await.ok()
}
