//! The attributes of a provider, resource or lookup, and how values are fitted to them.

use std::collections::BTreeMap;

use schemars::JsonSchema;

use super::{
    Diagnostic,
    attributes::{self, Attributes, Part},
    derive::{self, Role},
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

fn object_type(block: &Block) -> Type {
    let fields = block.iter().map(|(n, a)| (n.clone(), a.shape.to_type()));
    Type::Object(fields.collect())
}

fn fit(block: &Block, mut fields: Fields) -> Result<Fields, Diagnostic> {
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

/// Everything that the CLI is told about one block of configuration.
#[derive(Clone, Debug)]
pub struct Schema {
    /// Markdown.
    pub description: String,
    pub attributes: Block,
    /// What is wrong with the declaration. The provider refuses to start unless this is empty.
    pub defects: Vec<String>,
    checks: Vec<fn(&Attributes) -> Vec<Diagnostic>>,
}

impl Schema {
    pub fn new(description: impl Into<String>) -> Self {
        Self {
            description: description.into(),
            attributes: Block::new(),
            defects: Vec::new(),
            checks: Vec::new(),
        }
    }

    /// Adds the fields of `T` as arguments.
    #[must_use]
    pub fn arguments<T: Part>(mut self) -> Self {
        self.checks.push(attributes::check::<T>);
        self.add::<T>(Role::Argument)
    }

    pub(super) fn computed<T: JsonSchema>(self) -> Self {
        self.add::<T>(Role::Computed)
    }

    fn add<T: JsonSchema>(mut self, role: Role) -> Self {
        let (block, defects) = derive::block::<T>(role);
        self.defects.extend(defects);
        for (name, attribute) in block {
            if self.attributes.insert(name.clone(), attribute).is_some() {
                self.defects.push(format!("`{name}` is declared twice"));
            }
        }
        self
    }

    pub fn to_type(&self) -> Type {
        object_type(&self.attributes)
    }

    /// A configuration as handlers see it, with its defaults.
    pub(super) fn configured(&self, config: Value) -> Result<Attributes, Diagnostic> {
        let mut fields = fit(&self.attributes, config.into_fields())?;
        fields.retain(|name, _| !self.is_computed(name));
        Ok(Attributes(fields))
    }

    /// Attributes as a plan or a state holds them: complete, and without write-only values.
    pub(super) fn recorded(&self, mut fields: Fields) -> Result<Fields, Diagnostic> {
        for (name, _) in self.marked(OnChange::WriteOnly) {
            fields.remove(name);
        }
        fit(&self.attributes, fields)
    }

    /// Checks each known value alone and, if all pass, the `rules` that span several.
    pub(super) fn validate(
        &self,
        config: Value,
        rules: fn(&Attributes) -> Vec<Diagnostic>,
    ) -> Vec<Diagnostic> {
        let config = match self.configured(config) {
            Ok(config) => config,
            Err(error) => return vec![error],
        };
        let errors: Vec<_> = self.checks.iter().flat_map(|f| f(&config)).collect();
        if errors.is_empty() {
            rules(&config)
        } else {
            errors
        }
    }

    /// Refuses write-only values, for a CLI so old that it would save them in its plan.
    pub fn refuse_write_only(&self, config: &Value) -> Vec<Diagnostic> {
        let Value::Map(fields) = config else {
            return Vec::new();
        };
        self.marked(OnChange::WriteOnly)
            .filter(|(name, _)| fields.get(*name).is_some_and(|value| !value.is_null()))
            .map(|(name, _)| {
                Diagnostic::error(
                    "This CLI does not support write-only arguments",
                    format!("`{name}` needs Terraform or OpenTofu 1.11 or later."),
                )
                .at(name)
            })
            .collect()
    }

    pub(super) fn is_computed(&self, name: &str) -> bool {
        let attribute = self.attributes.get(name);
        attribute.is_some_and(|attribute| attribute.presence == Presence::Computed)
    }

    pub(super) fn marked(&self, mark: OnChange) -> impl Iterator<Item = (&String, &Attribute)> {
        let attributes = self.attributes.iter();
        attributes.filter(move |(_, attribute)| attribute.on_change == mark)
    }
}
