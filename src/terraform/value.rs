//! Terraform's values and types, kept exactly as the CLI sent them.
//!
//! The CLI rejects a plan or a state that differs from the configuration in the last digit of a
//! number or in the type of an empty list, so arguments are never echoed by way of JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// The attributes of an object, or the elements of a map.
pub type Fields = BTreeMap<String, Value>;

/// A Terraform value.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    /// Not known until apply.
    Unknown,
    Bool(bool),
    Number(Number),
    String(String),
    /// A list, set or tuple.
    List(Vec<Value>),
    /// A map or object.
    Map(Fields),
    /// A value that carries its own type, because the schema leaves that open.
    Typed(Type, Box<Value>),
}

/// A number, in whichever form holds it without loss.
#[derive(Clone, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Float(f64),
    Decimal(String),
}

impl Number {
    pub fn from_text(text: &str) -> Self {
        text.parse()
            .map_or_else(|_| Self::Decimal(text.to_owned()), Self::Integer)
    }
}

impl Value {
    /// The value without the type that a dynamic attribute wraps it in.
    pub fn bare(&self) -> &Self {
        match self {
            Self::Typed(_, value) => value.bare(),
            value => value,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.bare(), Self::Null)
    }

    /// Whether nothing in the value, at any depth, waits for apply.
    pub fn is_known(&self) -> bool {
        match self {
            Self::Unknown => false,
            Self::List(items) => items.iter().all(Self::is_known),
            Self::Map(fields) => fields.values().all(Self::is_known),
            Self::Typed(_, value) => value.is_known(),
            Self::Null | Self::Bool(_) | Self::Number(_) | Self::String(_) => true,
        }
    }

    /// Whether the CLI would see no change from `prior`. To it, nulls of all types are alike.
    pub(super) fn is_unchanged_from(&self, prior: &Self) -> bool {
        (self.is_null() && prior.is_null()) || (self.is_known() && self == prior)
    }

    /// The fields of an object; none for anything else.
    pub(super) fn into_fields(self) -> Fields {
        match self {
            Self::Map(fields) => fields,
            _ => Fields::new(),
        }
    }

    /// Converts one of our own values. What JSON cannot hold becomes null.
    pub(super) fn of(value: impl Serialize) -> Self {
        serde_json::to_value(value).map_or(Self::Null, Self::from)
    }

    /// The type that HCL gives to this value when it is written as a literal.
    pub(super) fn literal_type(&self) -> Type {
        match self {
            Self::Null | Self::Unknown | Self::Typed(..) => Type::Dynamic,
            Self::Bool(_) => Type::Bool,
            Self::Number(_) => Type::Number,
            Self::String(_) => Type::String,
            Self::List(items) => Type::Tuple(items.iter().map(Self::literal_type).collect()),
            Self::Map(fields) => Type::Object(
                fields
                    .iter()
                    .map(|(name, value)| (name.clone(), value.literal_type()))
                    .collect(),
            ),
        }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(value),
            Json::Number(number) => Self::Number(Number::from_text(&number.to_string())),
            Json::String(text) => Self::String(text),
            Json::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Json::Object(fields) => {
                Self::Map(fields.into_iter().map(|(k, v)| (k, v.into())).collect())
            }
        }
    }
}

/// A Terraform type. It serializes as the protocol spells it, such as `["list","string"]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Json", into = "Json")]
pub enum Type {
    Bool,
    Number,
    String,
    Dynamic,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(BTreeMap<String, Type>),
}

impl Type {
    /// The type of the element at `index`, if this is a sequence that can have one.
    pub fn element(&self, index: usize) -> Option<&Self> {
        match self {
            Self::List(element) | Self::Set(element) => Some(element),
            Self::Tuple(elements) => elements.get(index),
            _ => None,
        }
    }

    /// The type of the field `name`, if this is a map or an object that has one.
    pub fn field(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Map(element) => Some(element),
            Self::Object(fields) => fields.get(name),
            _ => None,
        }
    }
}

impl From<Type> for Json {
    fn from(kind: Type) -> Self {
        match kind {
            Type::Bool => "bool".into(),
            Type::Number => "number".into(),
            Type::String => "string".into(),
            Type::Dynamic => "dynamic".into(),
            Type::List(element) => vec!["list".into(), Self::from(*element)].into(),
            Type::Set(element) => vec!["set".into(), Self::from(*element)].into(),
            Type::Map(element) => vec!["map".into(), Self::from(*element)].into(),
            Type::Tuple(elements) => vec!["tuple".into(), Self::from(elements)].into(),
            Type::Object(fields) => vec!["object".into(), Self::from_iter(fields)].into(),
        }
    }
}

impl TryFrom<Json> for Type {
    type Error = &'static str;

    fn try_from(json: Json) -> Result<Self, Self::Error> {
        let (name, argument) = match json {
            Json::Array(items) => {
                let mut items = items.into_iter();
                (items.next().unwrap_or_default(), items.next())
            }
            name => (name, None),
        };
        Ok(match (name.as_str(), argument) {
            (Some("bool"), None) => Self::Bool,
            (Some("number"), None) => Self::Number,
            (Some("string"), None) => Self::String,
            (Some("dynamic"), None) => Self::Dynamic,
            (Some("list"), Some(element)) => Self::List(Box::new(element.try_into()?)),
            (Some("set"), Some(element)) => Self::Set(Box::new(element.try_into()?)),
            (Some("map"), Some(element)) => Self::Map(Box::new(element.try_into()?)),
            (Some("tuple"), Some(Json::Array(elements))) => Self::Tuple(
                elements
                    .into_iter()
                    .map(Self::try_from)
                    .collect::<Result<_, _>>()?,
            ),
            (Some("object"), Some(Json::Object(fields))) => Self::Object(
                fields
                    .into_iter()
                    .map(|(name, field)| Ok((name, field.try_into()?)))
                    .collect::<Result<_, Self::Error>>()?,
            ),
            _ => return Err("not a Terraform type"),
        })
    }
}
