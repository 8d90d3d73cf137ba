//! Conversions to and from JSON and YAML.
//!
//! Most of them do not fail: a writer gives an empty string, and a reader gives its error as data.

use yaml::{self, Problem};

use super::{
    Function, Outcome,
    Param::{Any, Text},
    pure,
};
use crate::template::{
    budget,
    error::Fault,
    go::json::{self, Dialect, Style, Unwritable},
    value::{List, ListType, Map, MapType, Value},
};

pub const FUNCTIONS: &[Function] = &[
    pure("toYaml", &[Any], |a| or_empty(to_yaml(a.get(0)))),
    pure("mustToYaml", &[Any], |a| or_fail(to_yaml(a.get(0)))),
    pure("toYamlPretty", &[Any], |a| {
        or_empty(json::tree(a.get(0), Dialect::Yaml).map(|tree| yaml::to_yaml_pretty(&tree)))
    }),
    pure("toJson", &[Any], |a| {
        or_empty(json::write(a.get(0), Style::Compact))
    }),
    pure("mustToJson", &[Any], |a| {
        or_fail(json::write(a.get(0), Style::Compact))
    }),
    pure("toPrettyJson", &[Any], |a| {
        or_empty(json::write(a.get(0), Style::Indented))
    }),
    pure("mustToPrettyJson", &[Any], |a| {
        or_fail(json::write(a.get(0), Style::Indented))
    }),
    pure("toRawJson mustToRawJson", &[Any], |a| {
        or_fail(json::write(a.get(0), Style::Raw))
    }),
    pure("fromJson", &[Text], |a| {
        as_map(json::read(a.bytes(0)), "", Map::nil)
    }),
    pure("fromJsonArray", &[Text], |a| {
        as_list(json::read(a.bytes(0)), "", List::nil)
    }),
    pure("mustFromJson", &[Text], |a| json::read(a.bytes(0))),
    pure("fromYaml", &[Text], |a| {
        as_map(from_yaml(a.bytes(0)), VIA_JSON, Map::empty)
    }),
    pure("fromYamlArray", &[Text], |a| {
        as_list(from_yaml(a.bytes(0)), VIA_JSON, |of| List::new(of, []))
    }),
];

const VIA_JSON: &str = "error unmarshaling JSON: while decoding JSON: ";

pub fn to_yaml(value: &Value) -> Result<String, Unwritable> {
    let tree = json::tree(value, Dialect::Json)?;
    yaml::to_yaml(&tree).ok_or(Unwritable::InGo("a string with a control character"))
}

pub fn or_empty(written: Result<String, Unwritable>) -> Outcome {
    match written {
        Err(Unwritable::InGo(_)) => Ok("".into()),
        written => or_fail(written),
    }
}

pub fn or_fail(written: Result<String, Unwritable>) -> Outcome {
    written.map(Value::from).map_err(|failure| match failure {
        Unwritable::InGo(what) => format!("cannot write {what}").into(),
        Unwritable::Unsupported(what) => format!("writing {what} is not supported").into(),
        Unwritable::Limit(limit) => limit.into(),
    })
}

/// A parser's tree takes many times the room of its text, before any of it can be counted.
pub fn room_to_parse(text: &[u8]) -> Result<(), Fault> {
    let marks = text
        .iter()
        .filter(|byte| b"\n,:-[{=.".contains(byte))
        .count();
    Ok(budget::room_for(text.len() * 2 + marks * 200)?)
}

fn from_yaml(text: &[u8]) -> Outcome {
    room_to_parse(text)?;
    let complaint = match str::from_utf8(text).map(|text| (text, yaml::first(text))) {
        Ok((_, Ok(document))) => return Ok(Value::from_decoded(&document)),
        Ok((text, Err(error))) => go_complaint(text, &error)?,
        Err(_) => "invalid leading UTF-8 octet".to_owned(),
    };
    Err(format!("error converting YAML to JSON: yaml: {complaint}").into())
}

/// Words a syntax error as go-yaml does. Rarer problems keep our words.
fn go_complaint(text: &str, error: &yaml::Error) -> Result<String, Fault> {
    let mut lines = text.split('\n');
    let mut line = error.line.min(lines.clone().count());
    let problem = match error.problem {
        Problem::Syntax(problem) | Problem::Unfinished { problem, .. } => problem,
        Problem::Tab => "found character that cannot start any token",
        Problem::UnknownAnchor => {
            let (_, alias) = lines
                .nth(line.saturating_sub(1))
                .and_then(|l| l.split_once('*'))
                .unwrap_or_default();
            let name = alias
                .split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c))
                .next();
            return Ok(format!(
                "unknown anchor '{}' referenced",
                name.unwrap_or_default()
            ));
        }
        Problem::Depth | Problem::Expansion => {
            return Err(Fault::Unsupported(error.problem.to_string()));
        }
        _ => return Ok(error.problem.to_string()),
    };
    // go-yaml names no line for the first, and for these problems it counts from 0.
    let from_zero = [
        "key",
        "node content",
        "'-' indicator",
        "',' or ']'",
        "',' or '}'",
    ]
    .iter()
    .any(|what| problem.strip_prefix("did not find expected ") == Some(what));
    if from_zero || problem == "could not find expected ':'" {
        line = error.line;
    }
    Ok(match line {
        ..=1 => problem.to_owned(),
        _ => format!("line {}: {problem}", line - usize::from(from_zero)),
    })
}

fn mismatch(prefix: &str, found: &Value, wanted: &str) -> String {
    let found = match found {
        Value::Map(_) => "object",
        Value::List(_) => "array",
        Value::Float(_) => "number",
        other => other.kind(),
    };
    format!("{prefix}json: cannot unmarshal {found} into Go value of type {wanted}")
}

fn as_map(read: Outcome, prefix: &str, for_null: fn(MapType) -> Map) -> Outcome {
    let error = match read {
        Ok(Value::Nil) => return Ok(for_null(MapType::Any).into()),
        Ok(other) if other.kind() != "map" => mismatch(prefix, &other, "map[string]interface {}"),
        Err(Fault::Invalid(message)) => message,
        read => return read,
    };
    Ok(Value::dict([("Error", error.into())]))
}

fn as_list(read: Outcome, prefix: &str, for_null: fn(ListType) -> List) -> Outcome {
    let error = match read {
        Ok(Value::Nil) => return Ok(for_null(ListType::Any).into()),
        Ok(other) if other.kind() != "slice" => mismatch(prefix, &other, "[]interface {}"),
        Err(Fault::Invalid(message)) => message,
        read => return read,
    };
    Ok(Value::list([error.into()]))
}
