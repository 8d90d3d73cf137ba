//! Writes template values as JSON text, or as the JSON tree that the YAML writers take.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde_json::Value as Json;

use super::super::{float, fmt, text};
use crate::template::{
    budget::{self, Limit},
    value::{Access, IntType, Map, Shape, Struct, Value},
};

/// Whose rules name the fields of a struct and spell what is not plain data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// `encoding/json`, which `toYaml` also goes through.
    Json,
    /// `toYamlPretty`.
    Yaml,
}

#[derive(Debug)]
pub enum Unwritable {
    /// Go fails here too, and most of Helm's functions then give an empty string.
    InGo(&'static str),
    /// Go would write it, but we cannot.
    Unsupported(&'static str),
    Limit(Limit),
}

impl From<Limit> for Unwritable {
    fn from(limit: Limit) -> Self {
        Self::Limit(limit)
    }
}

pub fn tree(value: &Value, dialect: Dialect) -> Result<Json, Unwritable> {
    let mut builder = Builder {
        dialect,
        ancestors: Vec::new(),
        nodes: 0,
        text: 0,
    };
    builder.build(value, 0)
}

struct Builder {
    dialect: Dialect,
    ancestors: Vec<Map>,
    nodes: usize,
    /// About the size of the result once it is written with indentation.
    text: usize,
}

impl Builder {
    fn spend(&mut self, content: &[u8], depth: usize) -> Result<(), Limit> {
        let lines = 1 + memchr::memchr_iter(b'\n', content).count() + content.len() / 80;
        self.nodes += 1;
        self.text += content.len() + lines * depth * 2;
        budget::text(self.text)?;
        budget::room_for(self.nodes * 128 + self.text)
    }

    fn unwritable(&self, what: &'static str) -> Unwritable {
        match self.dialect {
            Dialect::Json => Unwritable::InGo(what),
            Dialect::Yaml => Unwritable::Unsupported(what),
        }
    }

    fn build(&mut self, value: &Value, depth: usize) -> Result<Json, Unwritable> {
        let content = match value {
            Value::Str(content) | Value::Bytes(content) => &**content,
            _ => &[],
        };
        self.spend(content, depth)?;
        let json = self.dialect == Dialect::Json;
        let string = |bytes: &[u8]| Json::String(text::lossy(bytes).into_owned());
        Ok(match value {
            Value::Absent | Value::Nil => Json::Null,
            Value::List(list) if json && list.is_nil() => Json::Null,
            Value::Map(map) if json && map.is_nil() => Json::Null,
            Value::Bool(value) => (*value).into(),
            Value::Int(_, IntType::Duration) if !json => {
                string(&fmt::stringer(value).unwrap_or_default())
            }
            Value::Int(value, _) => (*value).into(),
            Value::Uint(value, _) => (*value).into(),
            Value::Float(value) if value.is_finite() => (*value).into(),
            Value::Float(_) => return Err(self.unwritable("an infinite or undefined number")),
            Value::Complex(..) => return Err(self.unwritable("a complex number")),
            Value::Str(_) if !json && str::from_utf8(content).is_err() => {
                return Err(self.unwritable("a string that is not UTF-8"));
            }
            Value::Str(_) => string(content),
            Value::Bytes(_) if json => BASE64_STANDARD.encode(content).into(),
            Value::Bytes(_) => {
                let items = content
                    .iter()
                    .map(|byte| self.build(&Value::byte(*byte), depth + 1));
                items.collect::<Result<_, _>>()?
            }
            Value::Time(time) if json && (0..10_000).contains(&time.civil().year) => {
                string(&time.format(b"2006-01-02T15:04:05.999999999Z07:00"))
            }
            Value::Time(_) => return Err(self.unwritable("this time")),
            Value::List(list) => {
                let depth = budget::descend(depth)?;
                let items = list.items();
                let items = items.iter().map(|item| self.build(item, depth));
                items.collect::<Result<_, _>>()?
            }
            Value::Map(map) => self.object(map, budget::descend(depth)?)?,
            Value::Struct(fields, _) if fields.shape == Shape::Semver => {
                string(&fields.display(Access::Copy).unwrap_or_default())
            }
            Value::Struct(fields, _) if json => self.structure(fields, depth + 1)?,
            Value::Struct(..) => return Err(self.unwritable("a struct")),
        })
    }

    fn object(&mut self, map: &Map, depth: usize) -> Result<Json, Unwritable> {
        if self.ancestors.iter().any(|ancestor| ancestor.is(map)) {
            return Err(self.unwritable(CYCLE));
        }
        self.ancestors.push(map.clone());
        let mut object = serde_json::Map::new();
        for (key, value) in map.entries().iter() {
            self.spend(key, 0)?;
            object.insert(key.lossy().into_owned(), self.build(value, depth)?);
        }
        self.ancestors.pop();
        Ok(object.into())
    }

    fn structure(&mut self, fields: &Struct, depth: usize) -> Result<Json, Unwritable> {
        let member = |(name, value)| Ok((name, self.build(value, depth)?));
        tagged(fields).map(member).collect()
    }
}

const CYCLE: &str = "a map that contains itself";

/// A struct's fields under their JSON names.
fn tagged(fields: &Struct) -> impl Iterator<Item = (&'static str, &Value)> {
    fields.public_fields().map(|(name, value)| {
        let tag = match (fields.shape, name) {
            (Shape::HelmVersion, "Version") => "version",
            (_, "GitCommit") => "git_commit",
            (_, "GitTreeState") => "git_tree_state",
            (_, "GoVersion") => "go_version",
            (_, "KubeClientVersion") => "kube_client_version",
            _ => name,
        };
        (tag, value)
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Compact,
    Indented,
    /// Compact, with `<`, `>` and `&` left alone.
    Raw,
}

pub fn write(value: &Value, style: Style) -> Result<String, Unwritable> {
    let mut writer = Writer {
        out: String::new(),
        style,
        ancestors: Vec::new(),
    };
    writer.value(value, 0)?;
    Ok(writer.out)
}

/// Writes collections itself, since a tree would lose the order of a struct's fields.
struct Writer {
    out: String,
    style: Style,
    ancestors: Vec<Map>,
}

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Unwritable> {
        match value {
            Value::Str(content) => self.string(content),
            Value::Float(number) if number.is_finite() => {
                self.out += if number.is_sign_negative() { "-" } else { "" };
                self.out += &float::json(number.abs());
            }
            Value::List(list) if !list.is_nil() => {
                self.members(['[', ']'], list.items().iter().map(|v| (None, v)), depth)?;
            }
            Value::Map(map) if !map.is_nil() => {
                if self.ancestors.iter().any(|ancestor| ancestor.is(map)) {
                    return Err(Unwritable::InGo(CYCLE));
                }
                self.ancestors.push(map.clone());
                let entries = map.entries();
                let members = entries.iter().map(|(key, value)| (Some(&**key), value));
                self.members(['{', '}'], members, depth)?;
                self.ancestors.pop();
            }
            Value::Struct(fields, _) if fields.shape != Shape::Semver => {
                let members = tagged(fields).map(|(name, value)| (Some(name.as_bytes()), value));
                self.members(['{', '}'], members, depth)?;
            }
            _ => self.out += &tree(value, Dialect::Json)?.to_string(),
        }
        Ok(budget::text(self.out.len())?)
    }

    fn members<'a>(
        &mut self,
        [open, close]: [char; 2],
        members: impl Iterator<Item = (Option<&'a [u8]>, &'a Value)>,
        depth: usize,
    ) -> Result<(), Unwritable> {
        let inner = budget::descend(depth)?;
        self.out.push(open);
        let mut separator = "";
        for (key, value) in members {
            self.out += std::mem::replace(&mut separator, ",");
            self.line(inner);
            if let Some(key) = key {
                self.string(key);
                self.out += if self.style == Style::Indented {
                    ": "
                } else {
                    ":"
                };
            }
            self.value(value, inner)?;
        }
        if !separator.is_empty() {
            self.line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn line(&mut self, depth: usize) {
        if self.style == Style::Indented {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n("  ", depth));
        }
    }

    fn string(&mut self, content: &[u8]) {
        self.out.push('"');
        for (rune, bytes) in text::spans(content) {
            let coded = match rune {
                '<' | '>' | '&' => self.style != Style::Raw,
                char::REPLACEMENT_CHARACTER => bytes.len() == 1,
                _ => matches!(rune, ..' ' | '\u{2028}' | '\u{2029}'),
            };
            match rune {
                '"' | '\\' => self.out.extend(['\\', rune]),
                '\u{8}' => self.out += "\\b",
                '\u{c}' => self.out += "\\f",
                '\n' => self.out += "\\n",
                '\r' => self.out += "\\r",
                '\t' => self.out += "\\t",
                _ if coded => {
                    self.out += "\\u";
                    self.out += &hex::encode(&u32::from(rune).to_be_bytes()[2..]);
                }
                _ => self.out.push(rune),
            }
        }
        self.out.push('"');
    }
}
