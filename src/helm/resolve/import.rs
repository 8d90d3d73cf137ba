//! `import-values`: copies maps from a subchart's defaults into its parent's.

use serde_json::{Value, json};

use super::coalesce::{self, Nulls};
use super::enable::MAX_VALUES_BYTES;
use super::{Error, lookup};
use crate::helm::chart::Chart;
use crate::helm::values::{self, Values};
use crate::yaml;

/// Works from the deepest subchart up, on defaults only. The parent's own win, then earlier imports.
pub(super) fn apply(chart: &mut Chart) -> Result<(), Error> {
    import_below(chart, &mut 0)
}

fn import_below(chart: &mut Chart, copied: &mut usize) -> Result<(), Error> {
    chart
        .dependencies
        .iter_mut()
        .try_for_each(|subchart| import_below(subchart, copied))?;
    if chart.metadata.dependencies.is_empty() {
        return Ok(());
    }
    let mut defaults = coalesce::with_defaults(chart, &Values::new(), Nulls::Keep)?;
    let mut imported = Values::new();
    for dependency in &mut chart.metadata.dependencies {
        let imports: Vec<_> = dependency.import_values.iter().filter_map(paths).collect();
        for (child, parent) in &imports {
            if let Some(Value::Object(map)) =
                lookup(&defaults, &format!("{}.{child}", dependency.name))
            {
                *copied += values::weight(map);
                if *copied > MAX_VALUES_BYTES || parent.split('.').count() > yaml::MAX_DEPTH {
                    return Err(Error::TooLarge);
                }
                coalesce::fill(&mut imported, &nested(parent, map.clone()), Nulls::Keep);
            }
        }
        let spelled_out = |(child, parent)| json!({ "child": child, "parent": parent });
        dependency.import_values = imports.into_iter().map(spelled_out).collect();
    }
    coalesce::fill(&mut defaults, &imported, Nulls::Keep);
    chart.values = defaults;
    Ok(())
}

/// Where an import reads in the child, and where it writes in the parent.
fn paths(import: &Value) -> Option<(String, String)> {
    let field = |name| {
        import
            .get(name)
            .and_then(yaml::text_of)
            .unwrap_or_else(|| "<nil>".into())
    };
    match import {
        Value::String(export) => Some((format!("exports.{export}"), ".".into())),
        Value::Object(_) => Some((field("child"), field("parent"))),
        _ => None,
    }
}

fn nested(path: &str, map: Values) -> Values {
    if path == "." {
        return map;
    }
    path.rsplit('.').fold(map, |inner, key| {
        Values::from_iter([(key.to_owned(), Value::Object(inner))])
    })
}
