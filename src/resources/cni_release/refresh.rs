//! Refresh: whether the release is still there, and still as it was written.

use apiserver::Session;
use futures::future::try_join3;
use helm::record::Status as RecordStatus;
use manifest::{Object, Snapshot, Token, drift::drifted_fields, health::is_fleeting};
use tokio::time::Instant;

use super::{
    history::History,
    job::{Call, Fault, Job},
    model::{self, Status, Target, note},
    objects::{self, is_helm},
    target::{self, Reach},
};
use crate::{
    resources::{
        arguments::Operation,
        clusters::Clusters,
        ownership,
        report::{drift_attribute, drift_entries},
    },
    terraform::{Context, Diagnostic, State},
};

/// Stays in `drift` until an apply succeeds, since the cluster alone may show no trace of the failure.
pub const UNFINISHED_UPDATE: &str = "release: the last update did not finish";
const OTHER_CLUSTER: &str = "release: the target is now another cluster";

pub async fn read(
    cx: &Context<Clusters>,
    mut state: State<Status>,
) -> Result<Option<State<Status>>, Diagnostic> {
    // A `moved` block brings no connection, and the provider's cluster may well be another.
    if state.status.cluster_uid.is_none() {
        return Ok(Some(state));
    }
    let target: Target = state.arguments.get()?;
    let job = Job::new(cx, model::id(&state.arguments)?, target.tenant.as_ref());
    let deadline = Instant::now() + model::allowed(&state.arguments, Operation::Read)?;
    let refreshed = async {
        match target::reach(&job, &target, deadline).await? {
            Reach::Open(link) => {
                let session = link.session.cached(&job.topic(Call::Refresh));
                let observed = observe(&job, &session, &state).await?;
                session.hand_over(job.topic(Call::Plan));
                Ok(observed)
            }
            Reach::Unknown => Ok(Some(state.clone())),
            Reach::TenantGone => Ok(None),
        }
    };
    match refreshed.await {
        Ok(None) => return Ok(None),
        Ok(Some(refreshed)) => state = refreshed,
        Err(fault) if cx.cancel.is_cancelled() => return Err(job.word("refresh", fault)),
        // Only the stored credentials have been tried. Plan tries the configured ones, and fails there.
        Err(fault) => {
            job.warn(
                format!("Could not refresh {}", job.subject),
                &job.word("refresh", fault).detail,
            );
            state.private.insert(note::UNREAD.to_owned(), String::new());
        }
    }
    if state.status.unfinished {
        cx.warn(ownership::will_resume(&job.subject));
    }
    Ok(Some(state))
}

/// The state as the cluster now shows it, or `None` if the release is gone.
pub async fn observe(
    job: &Job<'_>,
    session: &Session,
    prior: &State<Status>,
) -> Result<Option<State<Status>>, Fault> {
    let (cluster_uid, discovery, history) = try_join3(
        async { Ok(session.cluster_uid().await?) },
        async { Ok(session.discover().await?) },
        job.store(session).history(),
    )
    .await?;
    let mut state = prior.clone();
    state.private.remove(note::UNREAD);
    if prior.status.cluster_uid.as_ref() != Some(&cluster_uid) {
        state.status.drift = vec![OTHER_CLUSTER.to_owned()];
        return Ok(Some(state));
    }
    let Some(record) = history.newest_record().filter(|_| !history.is_absent()) else {
        return Ok(None);
    };
    if model::is_bound(prior)
        && history.token().is_some_and(|live| {
            live.supersedes(
                prior
                    .status
                    .owner_token
                    .as_deref()
                    .and_then(Token::parse)
                    .as_ref(),
            )
        })
    {
        let notice = ownership::superseded(&job.subject);
        job.warn(notice.summary, &notice.detail);
        state.status.drift.clear();
        return Ok(Some(state));
    }
    let written = objects::written(&record.manifest, &job.id, Some(&discovery))?;
    let live = session
        .get_all(written.iter().map(Object::reference).collect::<Vec<_>>())
        .await?;
    let applied = model::applied_revision(prior);
    if applied != record.revision {
        state
            .private
            .insert(note::APPLIED.to_owned(), applied.to_string());
    }
    let mut drift = record_drift(&history, applied, model::is_bound(prior));
    drift.extend(
        prior
            .status
            .drift
            .iter()
            .filter(|entry| *entry == UNFINISHED_UPDATE)
            .cloned(),
    );
    drift.extend(
        written
            .iter()
            .flat_map(|object| object_drift(object, &live)),
    );
    state.status.revision = record.revision;
    state.status.status = record.info.status.to_string();
    state.status.drift = drift_attribute(drift);
    Ok(Some(state))
}

fn record_drift(history: &History, applied: u32, is_bound: bool) -> Vec<String> {
    let Some(newest) = history.newest() else {
        return Vec::new();
    };
    let revision = newest.revision;
    let finding = if newest.status != RecordStatus::Deployed {
        format!("release: revision {revision} is {}", newest.status)
    } else if revision != applied {
        format!(
            "release: revision {revision} is deployed, but this state applied revision {applied}"
        )
    } else if is_bound && history.token().is_none() {
        "release: it was installed again by another tool".to_owned()
    } else {
        return Vec::new();
    };
    vec![finding]
}

fn object_drift(written: &Object, live: &Snapshot) -> Vec<String> {
    let reference = written.reference();
    match live.get(&reference) {
        None if is_fleeting(written) => Vec::new(),
        // Read in another API version, its fields cannot be compared.
        Some(live) if live.api_version() != written.api_version() => Vec::new(),
        Some(live) if !live.is_terminating() => {
            drift_entries(&reference, Some(&drifted_fields(written, live, &is_helm)))
        }
        Some(_) | None => drift_entries(&reference, None),
    }
}
