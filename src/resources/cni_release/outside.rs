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
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    messages::drift_entry,
    schema::{DriftArguments, OnDrift, Status},
    state::{self, note},
};
use crate::terraform::{Attributes, Diagnostic, Dynamic, State};

/// Added to `values` in the state. The live values themselves are not, since they may be secret.
const MARK: &str = "# Helm has changed the values of this release.";

#[derive(Deserialize, JsonSchema)]
struct ValuesArgument {
    values: Option<Dynamic>,
}

/// Whether `values` is ignored and Helm has changed them, so that the deployed ones stand in its place.
pub fn has_mark(arguments: &Attributes) -> bool {
    let given = arguments.known::<ValuesArgument>().ok().flatten();
    given
        .and_then(|given| given.values)
        .is_some_and(|values| values.0.to_string().contains(MARK))
}

/// Notes in the state what a refresh has found. `stated` are the values that the state would apply.
pub fn record(
    state: &mut State<Status>,
    newest: &Record,
    stated: &Values,
    drift: &[Drift],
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
        let version = newest.chart_version();
        if state
            .status
            .chart_version
            .as_ref()
            .is_some_and(|known| known != version)
        {
            state.status.chart_version = Some(version.to_owned());
            state.status.app_version = Some(newest.app_version().to_owned());
            state
                .private
                .insert(note::OTHER_CHART.to_owned(), String::new());
        }
        if is_repaired && explain(state, newest, stated) && drift.iter().all(is_helms) {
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

/// Writes Helm's change into `version` and `values`. Returns whether those now show all of it.
fn explain(state: &mut State<Status>, newest: &Record, stated: &Values) -> bool {
    let has_other_chart = state.private.contains_key(note::OTHER_CHART);
    let arguments = &mut state.arguments;
    let shows_version = has_other_chart && arguments.is_set("version");
    if shows_version {
        *arguments = std::mem::take(arguments).with("version", newest.chart_version());
    }
    let has_other_values = as_stored(&newest.config) != as_stored(stated);
    let shows_values =
        has_mark(arguments) || (has_other_values && arguments.append("values", "#", MARK));
    (shows_version || shows_values)
        && shows_version == has_other_chart
        && (shows_values || !has_other_values)
}

/// Whether a plan whose content is that of `prior` needs no write for its drift.
pub fn may_stand(config: &Attributes, prior: &State<Status>) -> Result<bool, Diagnostic> {
    let has = |drift: Drift| prior.status.drift.contains(&drift_entry(&drift));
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
