//! Checks values against `values.schema.json`, without the network.

use jsonschema::{Draft, ValidationError, Validator};
use serde_json::Value;
use url::Url;

use super::{Error, Violations};
use crate::helm::chart::Chart;
use crate::helm::values::Values;

/// Where Helm considers the schema to be.
const LOCATION: &str = "file:///values.schema.json";

pub(super) fn check(chart: &Chart, values: &Values) -> Result<(), Error> {
    let mut violations = Vec::new();
    check_below(chart, values, "", &mut violations)?;
    if violations.is_empty() {
        Ok(())
    } else {
        Err(Error::Violations(Violations(violations)))
    }
}

fn check_below(
    chart: &Chart,
    values: &Values,
    prefix: &str,
    violations: &mut Vec<String>,
) -> Result<(), Error> {
    if let Some(schema) = &chart.schema {
        let validator = compile(schema).map_err(|problem| Error::Schema {
            chart: chart.metadata.name.clone(),
            problem,
        })?;
        let mut instance = Value::Object(values.clone());
        restore_integers(&mut instance);
        violations.extend(
            validator
                .iter_errors(&instance)
                .map(|error| describe(&error, prefix)),
        );
    }
    for subchart in &chart.dependencies {
        let name = &subchart.metadata.name;
        if let Some(Value::Object(own)) = values.get(name) {
            check_below(subchart, own, &format!("{prefix}.{name}"), violations)?;
        }
    }
    Ok(())
}

fn describe(error: &ValidationError, prefix: &str) -> String {
    let keys = error.instance_path().as_str().split('/').skip(1);
    let path = keys.fold(prefix.to_owned(), |path, key| {
        path + "." + &key.replace("~1", "/").replace("~0", "~")
    });
    format!(
        "{}: {}",
        path.strip_prefix('.').unwrap_or("top level"),
        error.masked_with("the value")
    )
}

fn compile(text: &[u8]) -> Result<Validator, String> {
    let mut schema: Value =
        serde_json::from_slice(text).map_err(|error| format!("it is not JSON: {error}"))?;
    let declared = schema
        .as_object_mut()
        .and_then(|schema| schema.remove("$schema"));
    let draft = draft(
        declared
            .as_ref()
            .and_then(Value::as_str)
            .unwrap_or_default(),
    );
    if let Ok(location) = Url::parse(LOCATION) {
        let mut local = vec![location.clone()];
        visit(&mut schema, &location, &mut |_, base| {
            if !local.contains(base) {
                local.push(base.clone());
            }
        });
        visit(&mut schema, &location, &mut |node, base| {
            drop_remote_reference(node, base, &local);
        });
    }
    let options = jsonschema::options()
        .offline()
        .with_draft(draft)
        .with_base_uri(LOCATION);
    options
        .build(&schema)
        .map_err(|error| format!("at {:?}: {error}", error.instance_path().as_str()))
}

/// Charts spell these in many ways; with no version, as in `…/schema#`, the latest is meant.
fn draft(declared: &str) -> Draft {
    [
        ("draft-04", Draft::Draft4),
        ("draft-06", Draft::Draft6),
        ("draft-07", Draft::Draft7),
        ("2019-09", Draft::Draft201909),
    ]
    .into_iter()
    .find_map(|(name, draft)| declared.contains(name).then_some(draft))
    .unwrap_or(Draft::Draft202012)
}

/// Calls `each` on every map of the schema, with the document that its references start from.
fn visit(node: &mut Value, base: &Url, each: &mut impl FnMut(&mut Values, &Url)) {
    match node {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, base, each)),
        Value::Object(map) => {
            let own = document(map.get("$id").or_else(|| map.get("id")), base);
            let base = own.as_ref().unwrap_or(base);
            each(map, base);
            map.values_mut().for_each(|child| visit(child, base, each));
        }
        _ => {}
    }
}

fn document(reference: Option<&Value>, base: &Url) -> Option<Url> {
    let mut url = base.join(reference?.as_str()?).ok()?;
    url.set_fragment(None);
    Some(url)
}

/// Helm would download the other schema. Leaving it out checks less, but changes no output.
fn drop_remote_reference(node: &mut Values, base: &Url, local: &[Url]) {
    if let Some(target) = document(node.get("$ref"), base)
        && matches!(target.scheme(), "http" | "https" | "urn")
        && !local.contains(&target)
    {
        tracing::debug!(%target, "values are not checked against a schema outside the chart");
        node.remove("$ref");
    }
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
