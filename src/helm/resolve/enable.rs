//! Gives subcharts their aliases, and drops those that tags and conditions switch off.

use serde_json::Value;

use super::coalesce::{self, Nulls};
use super::{Error, lookup};
use crate::helm::chart::{Chart, Dependency};
use crate::helm::values::{self, Values};
use crate::helm::version;

/// Aliases multiply at each level, so a tiny chart could otherwise call for billions of copies.
pub(super) const MAX_CHARTS: usize = 2000;
pub(super) const MAX_VALUES_BYTES: usize = 100 << 20;

pub(super) fn select(chart: &mut Chart, user_values: &Values) -> Result<(), Error> {
    select_below(chart, user_values, "", &mut Copies::default())
}

/// `path` leads from the top chart's values to this chart's, and ends with a dot.
fn select_below(
    chart: &mut Chart,
    values: &Values,
    path: &str,
    copies: &mut Copies,
) -> Result<(), Error> {
    if !chart.metadata.lists_dependencies {
        return Ok(());
    }
    give_aliases(chart, copies)?;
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
        select_below(subchart, &values, &path, copies)?;
    }
    Ok(())
}

/// Subcharts that no dependency describes come first, as they are; then a copy for each that does.
fn give_aliases(chart: &mut Chart, copies: &mut Copies) -> Result<(), Error> {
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
            copies.count(subchart)?;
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

#[derive(Default)]
struct Copies {
    charts: usize,
    bytes: usize,
}

impl Copies {
    fn count(&mut self, chart: &Chart) -> Result<(), Error> {
        self.charts += 1;
        self.bytes +=
            values::weight(&chart.values) + 128 * (chart.templates.len() + chart.files.len());
        if self.charts > MAX_CHARTS || self.bytes > MAX_VALUES_BYTES {
            return Err(Error::TooLarge);
        }
        chart
            .dependencies
            .iter()
            .try_for_each(|subchart| self.count(subchart))
    }
}
