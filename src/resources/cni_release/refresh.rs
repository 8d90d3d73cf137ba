//! Refresh: the state as the cluster now shows it.

use apiserver::Session;
use release::{Drift, Refreshed};
use tokio::time::Instant;

use super::{
    call::{Call, Phase},
    config, drift,
    fault::Fault,
    outside,
    schema::{DriftArguments, Metadata, OnDrift, Pin, Status, allowed},
    state::{self, note},
};
use crate::{
    resources::{arguments::Operation, clusters::Clusters, ownership, report::drift_attribute},
    terraform::{Context, Diagnostic, State},
};

pub async fn read(
    cx: &Context<Clusters>,
    mut state: State<Status>,
) -> Result<Option<State<Status>>, Diagnostic> {
    // A `moved` block brings no connection, and the provider's cluster may well be another.
    if state.status.cluster_uid.is_none() {
        return Ok(Some(state));
    }
    state.status.set_aside = None;
    let (call, arguments) = Call::stored(cx, &state)?;
    let deadline = Instant::now() + allowed(&state.arguments, Operation::Read)?;
    let attempt = async {
        let target = call.resolve(&arguments, deadline).await?;
        let session = target.session.cached(&call.topic(Phase::Refresh));
        let refreshed = refreshed(&call, &session, &state).await?;
        session.hand_over(call.topic(Phase::Plan));
        Ok(refreshed)
    };
    let (outcome, has_other_files) = tokio::join!(attempt, has_other_files(cx, &state, deadline));
    match outcome {
        Ok(None) | Err(Fault::NoSuchTenant(_)) => return Ok(None),
        Ok(Some(refreshed)) => state = refreshed,
        Err(Fault::UnknownConnection) => {
            state.private.insert(note::UNSEEN.to_owned(), String::new());
        }
        Err(fault) if cx.cancel.is_cancelled() => return Err(call.to_diagnostic("refresh", fault)),
        // Only the stored credentials have been tried. Plan tries the configured ones, and fails there.
        Err(fault) => {
            call.warn(call.subject.not_refreshed(fault));
            state.private.insert(note::UNREAD.to_owned(), String::new());
        }
    }
    if has_other_files? {
        outside::record_other_files(&mut state);
    }
    if state.arguments.get::<DriftArguments>()?.on_drift == OnDrift::Report
        && !state.status.drift.is_empty()
        && outside::may_stand(&state.arguments, &state)?
    {
        call.warn(call.subject.drift_stays(&state.status.drift));
    }
    if state.status.unfinished && state.status.has_only_drift(&Drift::OtherCluster) {
        call.warn(call.subject.will_not_resume());
        return Ok(Some(state));
    }
    // The plan of a tainted release is given no state.
    let seen = if state.status.unfinished {
        call.warn(ownership::will_resume(&call.subject.to_string()).into());
        &cx.provider.unfinished
    } else {
        &cx.provider.tracked
    };
    let key = call.place(&arguments).map(|place| call.key(&place));
    seen.lock().extend(key);
    Ok(Some(state))
}

/// Whether the chart is a local one, and no longer the one that was applied.
async fn has_other_files(
    cx: &Context<Clusters>,
    state: &State<Status>,
    deadline: Instant,
) -> Result<bool, Diagnostic> {
    let pin = Pin {
        chart_version: state.status.chart_version.clone(),
        chart_digest: state.status.chart_digest.clone(),
    };
    let chart = config::chart(&cx.provider, &state.arguments, pin)?;
    let Some(mut chart) = chart.filter(|chart| chart.is_local() && chart.expected.is_some()) else {
        return Ok(false);
    };
    Ok(chart.load(deadline, &cx.cancel).await.is_err() || chart.has_changed())
}

/// `None` if the release is gone.
pub async fn refreshed(
    call: &Call<'_>,
    session: &Session,
    prior: &State<Status>,
) -> Result<Option<State<Status>>, Fault> {
    let (engine, ownership, applied) = (
        call.engine(None),
        state::ownership(prior),
        state::applied_revision(prior),
    );
    let spec = state::stored_spec(prior, Operation::Read, &call.reporter)?;
    let (cluster_uid, refreshed) = tokio::join!(
        session.cluster_uid(),
        release::refresh(&engine, session, &spec, &ownership, applied)
    );
    let mut state = prior.clone();
    state.private.remove(note::UNREAD);
    state.private.remove(note::UNSEEN);
    if prior.status.cluster_uid != Some(cluster_uid?) {
        state.status.drift = vec![drift::text(&Drift::OtherCluster)];
        return Ok(Some(state));
    }
    state.status.cluster_address = Some(session.api().server().to_owned());
    if let Some(uid) = call.management_uid.get() {
        state.status.management_uid = Some(uid.clone());
    }
    match refreshed? {
        Refreshed::Gone => return Ok(None),
        Refreshed::RecordsGone => state.status.drift = vec![drift::text(&Drift::RecordsGone)],
        Refreshed::Superseded => {
            call.warn(call.subject.superseded());
            state.status.drift.clear();
        }
        Refreshed::Present {
            revision,
            status,
            mut drift,
            record,
            uninstall,
            mut set_aside,
        } => {
            set_aside.retain(|name| call.reporter.redact_text(name) == *name);
            state.status.set_aside = Some(set_aside).filter(|names| !names.is_empty());
            // The CLI shows the retry of a failed create as a replacement, but that deletes nothing.
            let lines = state::on_destroy(&state.arguments, &uninstall, &call.reporter)?;
            state.status.on_destroy = (!prior.status.unfinished).then_some(lines);
            if applied != revision {
                state
                    .private
                    .insert(note::APPLIED.to_owned(), applied.to_string());
            }
            drift.extend(state::lasting_drift(prior));
            drift.sort_by_key(|drift| matches!(drift, Drift::Object(_)));
            (state.status.revision, state.status.status) = (revision, status.to_string());
            let chart = config::chart(&call.cx.provider, &state.arguments, Pin::default())?;
            let is_local = chart.is_some_and(|chart| chart.is_local());
            outside::record(&mut state, &record, is_local, &mut drift)?;
            let Metadata { values, notes, .. } = state.status.metadata.take().unwrap_or_default();
            state.status.metadata = Some(Metadata {
                values,
                notes,
                ..state::metadata(&record)
            });
            let entries = drift.iter().map(|one| drift::entry(one, &call.reporter));
            state.status.drift = drift_attribute(entries.collect());
        }
    }
    Ok(Some(state))
}
