//! Reads the JSON that a state file holds.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value as Json;

use super::value::{Fields, Number, Type, Value};

static STRING_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("the pattern is valid")
});

/// Reads `json` as a `kind`, dropping attributes that the type no longer has.
///
/// Numbers are quoted before they are parsed. One such as `1/3` is stored with more digits than a
/// float has, and rounding it would show as a change in every plan.
pub(super) fn read(json: &str, kind: &Type) -> Option<Value> {
    let quoted = STRING_OR_NUMBER.replace_all(json, |token: &Captures<'_>| match &token[0] {
        string if string.starts_with('"') => string.to_owned(),
        number => format!("\"{number}\""),
    });
    convert(serde_json::from_str(&quoted).ok()?, kind)
}

fn convert(json: Json, kind: &Type) -> Option<Value> {
    Some(match (kind, json) {
        (_, Json::Null) => Value::Null,
        (Type::Bool, Json::Bool(value)) => Value::Bool(value),
        (Type::String, Json::String(text)) => Value::String(text),
        (Type::Number, Json::String(text)) if text.parse::<f64>().is_ok() => {
            Value::Number(Number::from_text(&text))
        }
        (Type::Dynamic, Json::Object(mut typed)) => {
            let kind = Type::try_from(typed.remove("type")?).ok()?;
            let value = convert(typed.remove("value")?, &kind)?;
            Value::Typed(kind, Box::new(value))
        }
        (Type::List(_) | Type::Set(_) | Type::Tuple(_), Json::Array(items)) => Value::List(
            items
                .into_iter()
                .enumerate()
                .map(|(index, item)| convert(item, kind.element(index)?))
                .collect::<Option<_>>()?,
        ),
        (Type::Map(_) | Type::Object(_), Json::Object(stored)) => {
            let mut fields = Fields::new();
            for (name, field) in stored {
                if let Some(kind) = kind.field(&name) {
                    fields.insert(name, convert(field, kind)?);
                }
            }
            Value::Map(fields)
        }
        _ => return None,
    })
}
