//! Fills values in from the defaults of a chart and its subcharts, and hands `global` down.

use serde_json::Value;

use super::{Budget, Error};
use crate::{
    chart::Chart,
    values::{Values, weight_of},
};

const GLOBAL: &str = "global";

/// What a null does to the default below it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nulls {
    Remove,
    Keep,
}

pub(super) fn with_defaults(chart: &Chart, given: &Values, nulls: Nulls) -> Result<Values, Error> {
    let mut values = given.clone();
    fill_chart(chart, &mut values, nulls, &mut Budget::new())?;
    share_downward(chart, &mut values, &mut Budget::new())?;
    Ok(values)
}

fn fill_chart(
    chart: &Chart,
    values: &mut Values,
    nulls: Nulls,
    budget: &mut Budget,
) -> Result<(), Error> {
    for (key, default) in &chart.values {
        match (values.get_mut(key), default) {
            (None, _) => {
                values.insert(key.clone(), default.clone());
            }
            // At a chart's top level, a null removes even a default that is null.
            (Some(Value::Null), _) if nulls == Nulls::Remove => {
                values.remove(key);
            }
            (Some(Value::Object(given)), Value::Object(defaults)) => {
                // A subchart's nulls have yet to meet its own defaults.
                let is_subchart = chart
                    .dependencies
                    .iter()
                    .any(|sub| sub.metadata.name == *key);
                fill(
                    given,
                    defaults,
                    if is_subchart { Nulls::Keep } else { nulls },
                );
            }
            _ => {}
        }
    }
    for subchart in &chart.dependencies {
        let name = &subchart.metadata.name;
        let mut own = match values.remove(name) {
            None => Values::new(),
            Some(Value::Object(own)) => own,
            Some(_) => return Err(Error::SubchartValues(name.clone())),
        };
        budget.spend(values.get(GLOBAL).map_or(0, weight_of))?;
        inherit_globals(&mut own, values);
        fill_chart(subchart, &mut own, nulls, budget).map_err(|error| match error {
            Error::SubchartValues(below) => Error::SubchartValues(format!("{name}.{below}")),
            other => other,
        })?;
        share(own.get(GLOBAL), values.get_mut(GLOBAL));
        values.insert(name.clone(), Value::Object(own));
    }
    Ok(())
}

/// Adds what `values` lacks, at every depth.
pub(super) fn fill(values: &mut Values, defaults: &Values, nulls: Nulls) {
    for (key, default) in defaults {
        match (values.get_mut(key), default) {
            (None, _) => {
                values.insert(key.clone(), default.clone());
            }
            (Some(Value::Null), _) if nulls == Nulls::Remove && !default.is_null() => {
                values.remove(key);
            }
            (Some(Value::Object(given)), Value::Object(defaults)) => fill(given, defaults, nulls),
            _ => {}
        }
    }
}

/// The parent's globals win, except where one side has a map and the other does not.
fn inherit_globals(own: &mut Values, parent: &Values) {
    let none = Value::Object(Values::new());
    let Value::Object(inherited) = parent.get(GLOBAL).unwrap_or(&none) else {
        return;
    };
    let Value::Object(globals) = own.entry(GLOBAL).or_insert_with(|| none.clone()) else {
        return;
    };
    for (key, value) in inherited {
        let mut value = value.clone();
        match (&mut value, globals.get(key)) {
            (Value::Object(map), Some(Value::Object(own))) => fill(map, own, Nulls::Keep),
            (value, Some(own)) if value.is_object() || own.is_object() => continue,
            _ => {}
        }
        globals.insert(key.clone(), value);
    }
}

/// Helm copies globals only two levels deep. A map at `global.a.b` is one object for a chart and
/// all below it, so what a subchart's defaults add there is seen by its parent and its siblings.
fn share(from: Option<&Value>, to: Option<&mut Value>) {
    let (Some(from), Some(Value::Object(to))) = (from, to) else {
        return;
    };
    for (first, group) in to {
        for (second, slot) in group.as_object_mut().into_iter().flatten() {
            let shared = from.get(first).and_then(|group| group.get(second));
            if let Some(shared) = shared.filter(|shared| shared.is_object() && slot.is_object()) {
                slot.clone_from(shared);
            }
        }
    }
}

fn share_downward(chart: &Chart, values: &mut Values, budget: &mut Budget) -> Result<(), Error> {
    let globals = values.get(GLOBAL).cloned();
    for subchart in &chart.dependencies {
        if let Some(Value::Object(own)) = values.get_mut(&subchart.metadata.name) {
            budget.spend(globals.as_ref().map_or(0, weight_of))?;
            share(globals.as_ref(), own.get_mut(GLOBAL));
            share_downward(subchart, own, budget)?;
        }
    }
    Ok(())
}
