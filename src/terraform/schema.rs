//! The attributes of a provider, resource or lookup.

use schemars::JsonSchema;

use super::{
    Diagnostic,
    attributes::{self, Attributes, Part},
    derive::{self, Role},
    shape::{Attribute, Block, OnChange, Presence, fit, object_type},
    value::{Fields, Type, Value},
};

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
