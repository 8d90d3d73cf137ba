//! Attributes and their shapes, and how values are fitted to them.

use std::collections::BTreeMap;

use super::{
    Diagnostic,
    value::{Fields, Type, Value},
};

/// Attributes by name.
pub type Block = BTreeMap<String, Attribute>;

#[derive(Clone, Debug)]
pub struct Attribute {
    /// Markdown.
    pub description: String,
    pub shape: Shape,
    pub presence: Presence,
    pub sensitive: bool,
    pub on_change: OnChange,
}

/// Who gives an attribute its value.
#[derive(Clone, Debug, PartialEq)]
pub enum Presence {
    Required,
    Optional,
    /// Optional, and planned as this value when it is left out.
    Default(Value),
    Computed,
}

/// How an attribute takes part in a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnChange {
    /// An argument is updated in place; a computed value is unknown until then.
    Update,
    /// The argument identifies the object.
    Replace,
    /// The computed value outlasts updates.
    Stable,
    /// The argument reaches neither plan nor state, so no change to it can be seen.
    WriteOnly,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Bool,
    Number,
    String,
    Dynamic,
    List(Box<Shape>),
    Map(Box<Shape>),
    Object(Block),
}

impl Shape {
    pub fn to_type(&self) -> Type {
        match self {
            Self::Bool => Type::Bool,
            Self::Number => Type::Number,
            Self::String => Type::String,
            Self::Dynamic => Type::Dynamic,
            Self::List(element) => Type::List(Box::new(element.to_type())),
            Self::Map(element) => Type::Map(Box::new(element.to_type())),
            Self::Object(block) => object_type(block),
        }
    }

    /// The attributes of a nested object, or of each object in a list or map.
    pub fn nested(&self) -> Option<&Block> {
        match self {
            Self::Object(block) => Some(block),
            Self::List(element) | Self::Map(element) => element.nested(),
            Self::Bool | Self::Number | Self::String | Self::Dynamic => None,
        }
    }

    /// Gives `value` every attribute, default and type that the CLI expects of this shape.
    pub(super) fn fit(&self, value: Value) -> Result<Value, Diagnostic> {
        Ok(match (self, value) {
            (_, value @ (Value::Null | Value::Unknown))
            | (Self::Bool, value @ Value::Bool(_))
            | (Self::Number, value @ Value::Number(_))
            | (Self::String, value @ Value::String(_))
            | (Self::Dynamic, value @ Value::Typed(..)) => value,
            (Self::Dynamic, value) => Value::Typed(value.literal_type(), Box::new(value)),
            (Self::List(element), Value::List(items)) => Value::List(
                items
                    .into_iter()
                    .map(|item| element.fit(item))
                    .collect::<Result<_, _>>()?,
            ),
            (Self::Map(element), Value::Map(fields)) => Value::Map(
                fields
                    .into_iter()
                    .map(|(key, item)| Ok((key, element.fit(item)?)))
                    .collect::<Result<_, Diagnostic>>()?,
            ),
            (Self::Object(block), Value::Map(fields)) => Value::Map(fit(block, fields)?),
            _ => return Err(Diagnostic::bug("A value has the wrong type.")),
        })
    }
}

pub(super) fn object_type(block: &Block) -> Type {
    let fields = block.iter().map(|(n, a)| (n.clone(), a.shape.to_type()));
    Type::Object(fields.collect())
}

pub(super) fn fit(block: &Block, mut fields: Fields) -> Result<Fields, Diagnostic> {
    let mut fitted = Fields::new();
    for (name, attribute) in block {
        let value = match (fields.remove(name), &attribute.presence) {
            (None | Some(Value::Null), Presence::Default(default)) => default.clone(),
            (value, _) => value.unwrap_or(Value::Null),
        };
        let value = attribute.shape.fit(value).map_err(|e| e.within(name))?;
        fitted.insert(name.clone(), value);
    }
    match fields.keys().next() {
        Some(name) => Err(Diagnostic::bug(format!("`{name}` is not in the schema."))),
        None => Ok(fitted),
    }
}
