//! Values as users and charts write them.
//!
//! A float here is Go's `float64` and an integer is `int64`. Templates can tell them apart,
//! and Helm reads every number in a values file as a float.

use serde_json::{Map, Number, Value};

pub type Values = Map<String, Value>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    #[error("document {document}, line {line}: values must be a map of names to values")]
    NotAMap { document: usize, line: usize },
}

/// Reads a values file. Its documents are merged in order.
pub fn parse(text: &str) -> Result<Values, Error> {
    parse_within(text, &mut yaml::Budget::default())
}

pub fn parse_within(text: &str, budget: &mut yaml::Budget) -> Result<Values, Error> {
    let mut values = Values::new();
    for yaml::Document {
        number,
        line,
        value,
    } in budget.documents(text)?
    {
        let Value::Object(document) = from_json(value) else {
            return Err(Error::NotAMap {
                document: number,
                line,
            });
        };
        merge(&mut values, document);
    }
    Ok(values)
}

/// Gives data the numbers that it would have if it came from a values file.
pub fn from_json(mut value: Value) -> Value {
    fn convert(value: &mut Value) {
        match value {
            Value::Number(number) => {
                if let Some(float) = number.as_f64().and_then(Number::from_f64) {
                    *number = float;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(convert),
            Value::Object(map) => map.values_mut().for_each(convert),
            Value::Null | Value::Bool(_) | Value::String(_) => {}
        }
    }
    convert(&mut value);
    value
}

/// The values as they come back from a record, which does not tell integers from floats.
pub fn as_stored(values: &Values) -> Values {
    let entry = |(key, value): (&String, &Value)| (key.clone(), from_json(value.clone()));
    values.iter().map(entry).collect()
}

/// Lays one values file over another: maps merge, and all else, null included, replaces.
pub fn merge(base: &mut Values, over: Values) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => merge(base, over),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}

/// A B-tree allocates room for eleven entries at once.
pub(super) const MAP_WEIGHT: usize = 640;

/// An estimate of the memory that a copy takes, in bytes.
pub(super) fn weight(values: &Values) -> usize {
    MAP_WEIGHT
        + values
            .iter()
            .map(|(key, value)| key.len() + weight_of(value))
            .sum::<usize>()
}

pub(super) fn weight_of(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight_of).sum(),
            Value::Object(map) => weight(map),
            Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        }
}
