//! Checks values against the `values.schema.json` of a chart and its subcharts.

use jsonschema::{ValidationError, error::ValidationErrorKind};
use serde_json::Value;

use super::Error;
use crate::{
    chart::{Chart, Compiled, Meter},
    values::Values,
};

pub(super) fn check(chart: &Chart, values: &Values) -> Result<(), Error> {
    let mut violations = Vec::new();
    check_below(chart, values, "", &mut violations, &Meter::default())?;
    if violations.is_empty() {
        Ok(())
    } else {
        Err(Error::Violations(violations))
    }
}

fn check_below(
    chart: &Chart,
    values: &Values,
    prefix: &str,
    violations: &mut Vec<String>,
    meter: &Meter,
) -> Result<(), Error> {
    if let Some(schema) = &chart.schema {
        let compiled = schema
            .compiled()
            .as_ref()
            .map_err(|problem| Error::Schema {
                chart: chart.metadata.name.clone(),
                problem: problem.clone(),
            })?;
        let mut instance = Value::Object(values.clone());
        restore_integers(&mut instance);
        if !compiled.validator.is_valid(&instance) {
            if !schema.can_list_errors(&instance, meter) {
                return Err(Error::TooManyViolations(chart.metadata.name.clone()));
            }
            let errors = compiled.validator.iter_errors(&instance);
            violations.extend(errors.map(|error| describe(&error, prefix, compiled)));
        }
    }
    for subchart in &chart.dependencies {
        let name = &subchart.metadata.name;
        if let Some(Value::Object(own)) = values.get(name) {
            check_below(
                subchart,
                own,
                &format!("{prefix}.{name}"),
                violations,
                meter,
            )?;
        }
    }
    Ok(())
}

fn describe(error: &ValidationError, prefix: &str, schema: &Compiled) -> String {
    let keys = error.instance_path().as_str().split('/').skip(1);
    let path = keys.fold(prefix.to_owned(), |path, key| {
        path + "." + &key.replace("~1", "/").replace("~0", "~")
    });
    let rule = match error.kind() {
        ValidationErrorKind::Pattern { pattern } => {
            format!(
                "the value does not match {}",
                schema.patterns.get(pattern).unwrap_or(pattern)
            )
        }
        _ => error.masked_with("the value").to_string(),
    };
    format!("{}: {rule}", path.strip_prefix('.').unwrap_or("top level"))
}

/// Values hold 3 as 3.0, which draft 4 does not count as an integer, although Helm does.
fn restore_integers(value: &mut Value) {
    match value {
        Value::Number(number) => {
            if let Some(Ok(whole)) = number
                .as_f64()
                .filter(|_| number.is_f64())
                .map(|f| f.to_string().parse::<i64>())
            {
                *number = whole.into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        Value::Object(map) => map.values_mut().for_each(restore_integers),
        Value::Null | Value::Bool(_) | Value::String(_) => {}
    }
}
