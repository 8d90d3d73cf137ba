//! Finds the user's values that a chart never reads, such as a mistyped key.
//!
//! It reads the templates and does not run them, so a value behind a switch that is off counts as
//! read. Whatever it cannot follow counts as read too: a false alarm costs more than a missed one.
//!
//! ```text
//! reads     the user's values, and what the chart does with each
//! flow      what an expression may stand for; `calls` has what functions make of that
//! trace     follows flows through one template and those that it calls
//! charts    does so for all of a chart and its subcharts
//! nearest   the key that was probably meant
//! ```

mod calls;
mod charts;
mod flow;
mod nearest;
mod reads;
mod trace;

use serde_json::Value;

pub use self::reads::Unread;
use crate::{
    chart::Chart,
    template::{self, Trees},
    values::Values,
};

/// Keys in the chart's own defaults are never among them. It blocks.
pub fn unread(chart: &Chart, values: &Values, trees: &Trees) -> Vec<Unread> {
    if are_among(values, &chart.values) {
        return Vec::new();
    }
    let traced =
        template::isolated(|| Some(charts::reads(chart, values, trees)?.unread(&chart.values)));
    traced.ok().flatten().unwrap_or_default()
}

fn are_among(values: &Values, defaults: &Values) -> bool {
    values
        .iter()
        .all(|(key, value)| match (value, defaults.get(key)) {
            (Value::Object(inner), Some(Value::Object(defaults))) => are_among(inner, defaults),
            (Value::Object(_), _) | (_, None) => false,
            (_, Some(_)) => true,
        })
}
