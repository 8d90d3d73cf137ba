//! Reads Rust types out of Terraform values, with errors that do not quote the value.
//!
//! A provider is not told which values the user marked as sensitive, and serde's stock messages
//! repeat what they reject. So this deserializer has an error type of its own.

use std::fmt;

use serde::de::{
    self, DeserializeOwned, Expected, IntoDeserializer, Unexpected, Visitor,
    value::{MapDeserializer, SeqDeserializer},
};
use serde_path_to_error::Segment;

use super::{
    Diagnostic, Step,
    diagnostic::spell,
    shape::{Block, OnChange, Shape},
    value::{Fields, Number, Value},
};

/// Why a value was refused.
#[derive(Debug, thiserror::Error)]
pub(super) enum Reason {
    #[error("it is required and must not be null")]
    Missing(&'static str),
    #[error("it must not be null")]
    Null,
    #[error("it must be {0}")]
    Expected(String),
    /// A type's own words, which may repeat the value.
    #[error("{0}")]
    Custom(String),
}

impl de::Error for Reason {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Custom(message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        match found {
            Unexpected::Unit => Self::Null,
            _ => Self::invalid_value(found, expected),
        }
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        let range = |low: i64, high: i64| format!("a whole number from {low} to {high}");
        Self::Expected(match expected.as_str() {
            "u8" => range(0, u8::MAX.into()),
            "u16" => range(0, u16::MAX.into()),
            "u32" => range(0, u32::MAX.into()),
            "i32" => range(i32::MIN.into(), i32::MAX.into()),
            "u64" | "usize" => "a whole number that is not negative".into(),
            "i64" => "a whole number".into(),
            nonzero if nonzero.starts_with("a nonzero u") => "a whole number above 0".into(),
            _ => expected,
        })
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        let names: Vec<_> = expected.iter().map(|name| format!("{name:?}")).collect();
        Self::Expected(format!("one of {}", names.join(", ")))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }
}

/// A refusal, and where. Attributes and map keys are both [`Step::Key`] here.
pub(super) struct Refusal {
    pub path: Vec<Step>,
    pub reason: Reason,
}

impl Refusal {
    /// Words the refusal for the user, leaving out whatever could repeat a secret.
    pub fn into_diagnostic(mut self, block: &Block) -> Diagnostic {
        if let Reason::Missing(name) = self.reason {
            self.path.push(Step::Key(name.into()));
        }
        let mut path = Vec::new();
        let mut secret = false;
        let mut description = "";
        let root = Shape::Object(block.clone());
        let mut shape = &root;
        for step in self.path {
            match (shape, step) {
                (Shape::Object(block), Step::Key(name)) => {
                    let Some(attribute) = block.get(&name) else {
                        break;
                    };
                    secret |= attribute.sensitive || attribute.on_change == OnChange::WriteOnly;
                    description = &attribute.description;
                    shape = &attribute.shape;
                    path.push(Step::Attribute(name));
                }
                (Shape::List(element) | Shape::Map(element), step) => {
                    shape = element;
                    path.push(step);
                }
                _ => break,
            }
        }
        let place = if path.is_empty() {
            "the arguments".into()
        } else {
            format!("`{}`", spell(&path))
        };
        let detail = match self.reason {
            Reason::Custom(_) if secret || holds_secret(shape) => format!(
                "The value of {place} is not valid. The reason is left out because the value is \
                 sensitive.\n\n{description}"
            ),
            reason => {
                let reason = reason.to_string();
                let reason = reason.trim_end_matches('.');
                format!("The value of {place} is not valid: {reason}.")
            }
        };
        Diagnostic {
            path,
            ..Diagnostic::error(format!("Invalid value for {place}"), detail)
        }
    }
}

fn holds_secret(shape: &Shape) -> bool {
    shape.nested().into_iter().flatten().any(|(_, attribute)| {
        attribute.sensitive
            || attribute.on_change == OnChange::WriteOnly
            || holds_secret(&attribute.shape)
    })
}

pub(super) fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, Refusal> {
    read(Reader(value))
}

/// As [`decode`], for a struct of these attributes.
pub(super) fn decode_fields<'a, T: DeserializeOwned>(
    fields: impl Iterator<Item = (&'a str, &'a Value)>,
) -> Result<T, Refusal> {
    read(attributes(fields))
}

/// A null attribute is one that was left out, so serde's defaults apply to it.
fn attributes<'a, 'de>(
    fields: impl Iterator<Item = (&'a str, &'a Value)>,
) -> impl de::Deserializer<'de, Error = Reason> {
    let given = fields.filter(|(_, value)| !value.is_null());
    MapDeserializer::new(given.map(|(name, value)| (name, Reader(value))))
}

fn read<'de, T: DeserializeOwned>(
    reader: impl de::Deserializer<'de, Error = Reason>,
) -> Result<T, Refusal> {
    serde_path_to_error::deserialize(reader).map_err(|error| Refusal {
        path: error
            .path()
            .iter()
            .map_while(|segment| match segment {
                Segment::Seq { index } => Some(Step::Index(*index)),
                Segment::Map { key } => Some(Step::Key(key.clone())),
                Segment::Enum { .. } | Segment::Unknown => None,
            })
            .collect(),
        reason: error.into_inner(),
    })
}

struct Reader<'a>(&'a Value);

impl IntoDeserializer<'_, Reason> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn visit_fields<'de, V: Visitor<'de>>(fields: &Fields, visitor: V) -> Result<V::Value, Reason> {
    // Keys go through a `Reader` as well, so that they can be newtypes.
    let (keys, values): (Vec<_>, Vec<_>) = (fields.iter())
        .map(|(key, value)| (Value::String(key.clone()), Reader(value)))
        .unzip();
    visitor.visit_map(MapDeserializer::new(keys.iter().map(Reader).zip(values)))
}

fn visit_float<'de, V: Visitor<'de>>(number: f64, visitor: V) -> Result<V::Value, Reason> {
    if number.is_finite() {
        visitor.visit_f64(number)
    } else {
        Err(Reason::Expected("free of infinite numbers".into()))
    }
}

impl<'de> de::Deserializer<'de> for Reader<'_> {
    type Error = Reason;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Reason> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Unknown => Err(Reason::Expected("known by now".into())),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(Number::Integer(number)) => visitor.visit_i64(*number),
            Value::Number(Number::Float(number)) => visit_float(*number, visitor),
            Value::Number(Number::Decimal(text)) => match text.parse() {
                Ok(number) => visitor.visit_u64(number),
                Err(_) => visit_float(text.parse().unwrap_or(f64::NAN), visitor),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(SeqDeserializer::new(items.iter().map(Reader))),
            Value::Map(fields) => visit_fields(fields, visitor),
            Value::Typed(_, value) => Reader(value).deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Reason> {
        if self.0.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Reason> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Reason> {
        match self.0.bare() {
            Value::Map(fields) => {
                attributes(fields.iter().map(|(name, value)| (name.as_str(), value)))
                    .deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Reason> {
        match self.0.bare() {
            Value::String(text) => visitor.visit_enum(text.as_str().into_deserializer()),
            _ => self.deserialize_any(visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}
