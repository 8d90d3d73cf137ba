//! Conversions to and from TOML. The layout of what is written is that of Helm's library.

use std::fmt::Write as _;

use super::{
    Args, Function, Outcome,
    Param::{Any, Text},
    documents, pure,
};
use crate::template::{
    budget,
    error::Fault,
    go::{float, fmt, text, time::Time},
    value::{IntType, List, ListType, Shape, Str, Value},
};

pub const FUNCTIONS: &[Function] = &[
    pure("toToml", &[Any], write),
    pure("fromToml", &[Text], read),
];

const RFC_3339: &[u8] = b"2006-01-02T15:04:05.999999999Z07:00";

fn read(args: Args) -> Outcome {
    documents::room_to_parse(args.bytes(0))?;
    let source = args.text(0);
    match source.parse::<::toml::Table>() {
        Ok(table) => decoded(&table.into()),
        Err(error) => {
            let before = error.span().and_then(|span| source.get(..span.start));
            let line = before.unwrap_or_default().matches('\n').count() + 1;
            let message = format!("toml: line {line}: {}", error.message());
            Ok(Value::dict([("Error", message.into())]))
        }
    }
}

fn decoded(value: &::toml::Value) -> Outcome {
    use ::toml::Value as Toml;
    Ok(match value {
        Toml::String(text) => text.as_str().into(),
        Toml::Integer(number) => Value::int64(*number),
        Toml::Float(number) => (*number).into(),
        Toml::Boolean(truth) => (*truth).into(),
        Toml::Datetime(time) => Time::parse(RFC_3339, time.to_string().as_bytes())
            .ok_or("a date or time without an offset is not supported")?
            .into(),
        Toml::Array(items) => {
            let tables = !items.is_empty() && items.iter().all(Toml::is_table);
            let of = if tables {
                ListType::Maps
            } else {
                ListType::Any
            };
            List::new(
                of,
                items.iter().map(decoded).collect::<Result<Vec<_>, _>>()?,
            )
            .into()
        }
        Toml::Table(table) => {
            let entries = table
                .iter()
                .map(|(key, value)| Ok((key.as_str(), decoded(value)?)));
            Value::dict(entries.collect::<Result<Vec<_>, Fault>>()?)
        }
    })
}

fn write(args: Args) -> Outcome {
    let mut writer = Writer::default();
    match args.get(0) {
        Value::Nil => Err("cannot write null or a missing value".into()),
        value => match writer.item(value) {
            Ok(()) => Ok(writer.out.into()),
            // Helm returns the library's complaint as if it were the document.
            Err(Fault::Refused(complaint)) => Ok(complaint.into()),
            Err(fault) => Err(fault),
        },
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Null,
    Inline,
    Table,
    Tables,
}

fn form(value: &Value, depth: usize) -> Result<Form, Fault> {
    Ok(match value {
        Value::Nil => Form::Null,
        Value::Map(map) if map.is_nil() => Form::Null,
        Value::List(list) if list.is_nil() => Form::Null,
        Value::Map(_) => Form::Table,
        Value::List(list) => {
            let depth = budget::descend(depth)?;
            let mut tables = !list.items().is_empty();
            for item in list.items().iter() {
                match form(item, depth)? {
                    Form::Null => {
                        let complaint = "toml: cannot encode array with nil element";
                        return Err(Fault::Refused(complaint.to_owned()));
                    }
                    inner => tables &= inner == Form::Table,
                }
            }
            if tables { Form::Tables } else { Form::Inline }
        }
        _ => Form::Inline,
    })
}

/// A table's entries, plain values before tables.
fn members(table: &Value) -> Result<Vec<(Str, Value, Form)>, Fault> {
    let mut members = Vec::new();
    if let Value::Map(map) = table {
        for (key, value) in map.snapshot() {
            let form = form(&value, 0)?;
            members.push((key, value, form));
        }
    }
    members.sort_by_key(|(_, _, form)| matches!(form, Form::Table | Form::Tables));
    Ok(members)
}

#[derive(Default)]
struct Writer {
    out: String,
    /// The keys that lead to the current item, as they are written.
    path: Vec<String>,
}

impl Writer {
    fn item(&mut self, value: &Value) -> Result<(), Fault> {
        let depth = budget::descend(self.path.len())?;
        let indent = "  ".repeat(self.path.len().saturating_sub(1));
        match (form(value, depth)?, self.path.last(), value) {
            (Form::Null, _, Value::Map(_)) => {}
            (Form::Table, None, _) => self.table(value)?,
            (Form::Table, Some(_), _) => {
                let gap = self.path.len() == 1 && !self.out.is_empty();
                self.out += if gap { "\n" } else { "" };
                let _ = writeln!(self.out, "{indent}[{}]", self.path.join("."));
                self.table(value)?;
            }
            (Form::Tables, Some(_), Value::List(tables)) => {
                for table in tables.items().iter() {
                    self.out += if self.out.is_empty() { "" } else { "\n" };
                    let _ = writeln!(self.out, "{indent}[[{}]]", self.path.join("."));
                    self.table(table)?;
                }
            }
            (Form::Tables, ..) => {
                let complaint = "toml: top-level values must be Go maps or structs";
                return Err(Fault::Refused(complaint.to_owned()));
            }
            (_, None, _) => self.inline(value, depth)?,
            (_, Some(key), _) => {
                let _ = write!(self.out, "{indent}{key} = ");
                self.inline(value, depth)?;
                self.out.push('\n');
            }
        }
        Ok(())
    }

    fn table(&mut self, table: &Value) -> Result<(), Fault> {
        budget::text(self.out.len())?;
        for (name, value, form) in members(table)? {
            if form != Form::Null {
                self.path.push(key(&name));
                self.item(&value)?;
                self.path.pop();
            }
        }
        Ok(())
    }

    fn inline(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        let depth = budget::descend(depth)?;
        if let Some(list) = value.as_list()? {
            self.out.push('[');
            for (index, item) in list.items().iter().enumerate() {
                self.out += if index > 0 { ", " } else { "" };
                self.inline(item, depth)?;
            }
            self.out.push(']');
        } else if let Value::Map(_) = value {
            self.out.push('{');
            let members = members(value)?;
            for (index, (name, item, form)) in members.iter().enumerate() {
                if *form != Form::Null {
                    let _ = write!(self.out, "{} = ", key(name));
                    self.inline(item, depth)?;
                    self.out += if index + 1 < members.len() { ", " } else { "" };
                }
            }
            self.out.push('}');
        } else {
            self.out += &scalar(value)?;
        }
        Ok(budget::text(self.out.len())?)
    }
}

fn scalar(value: &Value) -> Result<String, Fault> {
    Ok(match value {
        Value::Str(content) => quoted(content),
        Value::Bool(truth) => truth.to_string(),
        Value::Int(_, IntType::Duration) => quoted(&fmt::display(value)?),
        Value::Int(number, _) => number.to_string(),
        Value::Uint(number, _) => number.to_string(),
        Value::Float(number) if !number.is_finite() => number.to_string().to_lowercase(),
        Value::Float(number) => match float::shortest(*number) {
            whole if !whole.contains(['.', 'e']) => whole + ".0",
            written => written,
        },
        Value::Time(time) => text::lossy(&time.format(RFC_3339)).into_owned(),
        Value::Struct(fields, _) if fields.shape == Shape::Semver => quoted(&fmt::display(value)?),
        _ => return Err(format!("writing {} is not supported", value.described()).into()),
    })
}

fn key(name: &[u8]) -> String {
    let is_bare = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    if !name.is_empty() && name.iter().all(is_bare) {
        text::lossy(name).into_owned()
    } else {
        quoted(name)
    }
}

/// TOML's basic strings escape as JSON's do, and DEL besides.
fn quoted(content: &[u8]) -> String {
    let json = serde_json::Value::from(text::lossy(content)).to_string();
    json.replace('\x7f', "\\u007f")
}
