//! What others have changed, and whether the configuration lets that stand. No I/O.
//!
//! A provider never sees `ignore_changes`. But for an ignored argument the CLI hands the state back
//! as the configuration. So refresh writes what it finds into arguments, and a plan that meets the
//! same there knows that it is ignored.

use helm::{
    record::Record,
    values::{Values, as_stored},
};
use manifest::Ownership;
use release::Drift;

use super::{
    marks,
    schema::{DriftArguments, OnDrift, Status},
    state::{self, note},
};
use crate::{
    resources::charts::UserValues,
    terraform::{Attributes, Diagnostic, State},
};

/// Notes in the state what a refresh has found. `is_local` says that the chart is a folder or a file.
pub fn record(
    state: &mut State<Status>,
    newest: &Record,
    is_local: bool,
    drift: &mut Vec<Drift>,
) -> Result<(), Diagnostic> {
    state.private.remove(note::EXPLAINED);
    state.private.remove(note::INTERRUPTED);
    if release::is_interrupted(newest) {
        state
            .private
            .insert(note::INTERRUPTED.to_owned(), String::new());
    }
    if state::ownership(state) == Ownership::Imported {
        return Ok(());
    }
    let is_repaired = state.arguments.get::<DriftArguments>()?.on_drift == OnDrift::Repair;
    let is_helms =
        |drift: &Drift| matches!(drift, Drift::OtherRevision { .. } | Drift::Reinstalled);
    if drift.iter().any(is_helms) && !drift.contains(&Drift::UnfinishedUpdate) {
        note_chart(state, newest);
        // A local chart has one version, so a repair would undo Helm's.
        let is_beyond_repair = is_local && state.private.contains_key(note::OTHER_CHART);
        if !is_repaired {
            drift.splice(1..1, helms_changes(state, newest));
        } else if explain(state, newest, is_local)?
            && (is_beyond_repair || drift.iter().all(is_helms))
        {
            state
                .private
                .insert(note::EXPLAINED.to_owned(), String::new());
        }
    }
    let is_drifted =
        is_repaired && !drift.is_empty() && !state.private.contains_key(note::EXPLAINED);
    state.arguments =
        std::mem::take(&mut state.arguments).with("drifted", is_drifted.then_some(true));
    Ok(())
}

/// Notes that the files of a local chart have changed. Where Helm's own version or values may stand, so may they.
pub fn record_other_files(state: &mut State<Status>) {
    if !state.private.contains_key(note::EXPLAINED) {
        state.arguments = std::mem::take(&mut state.arguments).with("drifted", true);
    }
}

fn note_chart(state: &mut State<Status>, newest: &Record) {
    let (status, version) = (&mut state.status, newest.chart_version());
    if let Some(applied) = status.chart_version.take_if(|known| known != version) {
        status.chart_version = Some(version.to_owned());
        status.app_version = Some(newest.app_version().to_owned());
        (state.private.entry(note::OTHER_CHART.to_owned())).or_insert(applied);
    }
}

/// The values that the state would apply. A create that failed on its values has stored those too.
fn stated(state: &State<Status>) -> Values {
    let server = state.status.cluster_address.as_deref();
    let read = (state.arguments.get()).and_then(|given| UserValues::new(&given, &[], server));
    read.map(|read| read.values).unwrap_or_default()
}

fn has_other_values(stated: &Values, newest: &Record) -> bool {
    as_stored(&marks::fill(stated, &newest.config)) != as_stored(&newest.config)
}

/// What Helm has changed, for a report.
fn helms_changes(state: &State<Status>, newest: &Record) -> Vec<Drift> {
    let found = newest.chart_version();
    let applied = (state.private.get(note::OTHER_CHART))
        .filter(|applied| !applied.is_empty() && *applied != found);
    let version = applied.map(|applied| Drift::OtherVersion {
        found: found.to_owned(),
        applied: applied.clone(),
    });
    // The state does not have those of `set_wo`, and so cannot tell.
    let is_known =
        state.arguments.is_null("set_wo_revision") && !marks::is_on_values(&state.arguments);
    let values =
        (is_known && has_other_values(&stated(state), newest)).then_some(Drift::OtherValues);
    version.into_iter().chain(values).collect()
}

/// Writes Helm's change into the arguments that it concerns. Returns whether those now show all of it.
fn explain(state: &mut State<Status>, newest: &Record, is_local: bool) -> Result<bool, Diagnostic> {
    let has_other_chart = state.private.contains_key(note::OTHER_CHART);
    // Without `version`, a remote chart stays at the one that is installed.
    let shows_version = has_other_chart && (is_local || state.arguments.is_set("version"));
    if shows_version {
        let found = newest.chart_version();
        let version = if is_local {
            marks::for_version(found)
        } else {
            found.to_owned()
        };
        state.arguments = std::mem::take(&mut state.arguments).with("version", version);
    }
    let before = stated(state);
    marks::put_on_entries(&mut state.arguments, &before, &newest.config)?;
    let marked = stated(state);
    let has_other_values = has_other_values(&marked, newest);
    let shows_values = marks::is_on_values(&state.arguments)
        || (has_other_values && marks::put_on_values(&mut state.arguments));
    Ok((shows_version || shows_values || marks::are_in(&marked))
        && shows_version == has_other_chart
        && (shows_values || !has_other_values))
}

/// Whether a plan whose content is that of `prior` needs no write for its drift.
pub fn may_stand(config: &Attributes, prior: &State<Status>) -> Result<bool, Diagnostic> {
    let has = |drift: Drift| prior.status.has_drift(&drift);
    // An update of our own is finished, unless all changes are now ignored.
    let is_unfinished =
        has(Drift::UnfinishedUpdate) || prior.private.contains_key(note::INTERRUPTED);
    let is_urgent = has(Drift::OtherCluster)
        || has(Drift::RecordsGone)
        || (is_unfinished && !config.is_set("drifted"));
    let is_allowed = prior.private.contains_key(note::EXPLAINED)
        || config
            .known()?
            .as_ref()
            .is_some_and(DriftArguments::is_left_alone);
    Ok(is_allowed && !is_urgent)
}
