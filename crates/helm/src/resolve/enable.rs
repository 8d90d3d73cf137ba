//! Gives subcharts their aliases, and drops those that tags and conditions switch off.

use serde_json::Value;

use super::{
    Budget, Error,
    coalesce::{self, Nulls},
};
use crate::{
    chart::{Chart, Dependency},
    values::{self, Values},
    version,
};

/// What a copy of a chart counts for, besides its values and files. It allows 1,600 of them.
const CHART_WEIGHT: usize = 64 << 10;

/// `path` leads from the top chart's values to this chart's, and ends with a dot.
pub(super) fn select(
    chart: &mut Chart,
    values: &Values,
    path: &str,
    budget: &mut Budget,
) -> Result<(), Error> {
    if !chart.metadata.lists_dependencies {
        return Ok(());
    }
    give_aliases(chart, budget)?;
    // Even for a subchart, Helm lays these defaults under the top chart's values, not under `path`.
    let values = coalesce::with_defaults(chart, values, Nulls::Remove)?;
    for dependency in &mut chart.metadata.dependencies {
        dependency.enabled =
            by_condition(dependency, &values, path).unwrap_or_else(|| by_tags(dependency, &values));
        if !dependency.enabled {
            chart
                .dependencies
                .retain(|subchart| subchart.metadata.name != dependency.name);
        }
    }
    chart
        .metadata
        .dependencies
        .retain(|dependency| dependency.enabled);
    for subchart in &mut chart.dependencies {
        let path = format!("{path}{}.", subchart.metadata.name);
        select(subchart, &values, &path, budget)?;
    }
    Ok(())
}

/// Subcharts that no dependency describes come first, as they are; then a copy for each that does.
fn give_aliases(chart: &mut Chart, budget: &mut Budget) -> Result<(), Error> {
    let describes = |dependency: &Dependency, subchart: &Chart| {
        subchart.metadata.name == dependency.name
            && version::fits(&subchart.metadata.version, &dependency.version)
    };
    let listed = &mut chart.metadata.dependencies;
    let originals: Vec<Chart>;
    (originals, chart.dependencies) = std::mem::take(&mut chart.dependencies)
        .into_iter()
        .partition(|subchart| {
            listed
                .iter()
                .any(|dependency| describes(dependency, subchart))
        });
    for dependency in listed {
        let name = dependency.local_name().to_owned();
        if let Some(subchart) = originals
            .iter()
            .find(|subchart| describes(dependency, subchart))
        {
            budget.spend(weight(subchart))?;
            let mut copy = subchart.clone();
            copy.metadata.name.clone_from(&name);
            chart.dependencies.push(copy);
        }
        dependency.name = name;
    }
    Ok(())
}

/// The first of the condition's paths that holds a boolean decides.
fn by_condition(dependency: &Dependency, values: &Values, path: &str) -> Option<bool> {
    let conditions = dependency
        .condition
        .trim()
        .split(',')
        .filter(|condition| !condition.is_empty());
    conditions
        .filter_map(|condition| lookup(values, &format!("{path}{condition}")))
        .find_map(Value::as_bool)
}

/// Off only if some tag is false and none is true.
fn by_tags(dependency: &Dependency, values: &Values) -> bool {
    let states = dependency
        .tags
        .iter()
        .filter_map(|tag| values.get("tags")?.get(tag)?.as_bool());
    states.max().unwrap_or(true)
}

/// The value at a path with dots.
fn lookup<'a>(values: &'a Values, path: &str) -> Option<&'a Value> {
    let mut keys = path.split('.');
    let first = values.get(keys.next()?)?;
    keys.try_fold(first, |value, key| value.get(key))
}

/// Files share their contents with the original, so only their names count.
fn weight(chart: &Chart) -> usize {
    let files = chart
        .templates
        .iter()
        .chain(&chart.files)
        .map(|file| size_of_val(file) + file.name.len());
    let metadata = serde_json::to_value((&chart.metadata, &chart.lock))
        .map_or(0, |fields| values::weight_of(&fields));
    CHART_WEIGHT
        + metadata
        + values::weight(&chart.values)
        + files
            .chain(chart.dependencies.iter().map(weight))
            .sum::<usize>()
}
