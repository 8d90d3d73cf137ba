//! What Terraform keeps between commands: a configuration, a state, and perhaps a saved plan.

use std::sync::Arc;

use kaas::terraform::{Instance, value::Value};

use crate::config::{Config, Resource};

#[derive(Clone)]
pub struct Workspace {
    pub config: Config,
    pub state: Vec<Stored>,
    /// Any write of the state makes it stale.
    pub saved: Option<Arc<Plan>>,
    /// The plan of the next command, where a copy of this world has made it already.
    pub known: Option<Arc<Plan>>,
}

#[derive(Clone)]
pub struct Stored {
    pub resource: Resource,
    pub instance: Instance,
    pub is_tainted: bool,
    /// Its replacement under `create_before_destroy` has been created, and it has yet to be destroyed.
    pub is_deposed: bool,
    /// No apply has succeeded since it was imported.
    pub is_imported: bool,
}

#[derive(Clone)]
pub struct Plan {
    pub config: Config,
    /// As it was refreshed.
    pub state: Vec<Stored>,
    pub changes: Vec<Change>,
    /// The warnings that the user has read before the apply.
    pub said: Vec<String>,
}

#[derive(Clone)]
pub struct Change {
    pub resource: Resource,
    pub action: Action,
    pub planned: Instance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
}

impl Stored {
    pub fn new(resource: Resource, instance: Instance) -> Self {
        Self {
            resource,
            instance,
            is_tainted: false,
            is_deposed: false,
            is_imported: false,
        }
    }

    pub fn text(&self, name: &str) -> &str {
        match attribute(&self.instance.value, name) {
            Value::String(text) => text,
            _ => "",
        }
    }

    pub fn flag(&self, name: &str) -> bool {
        *attribute(&self.instance.value, name) == Value::Bool(true)
    }
}

pub fn attribute<'a>(object: &'a Value, name: &str) -> &'a Value {
    match object {
        Value::Map(fields) => fields.get(name).map_or(&Value::Null, Value::bare),
        _ => &Value::Null,
    }
}

/// Where the instance of a resource is that is not deposed.
pub fn current(state: &[Stored], resource: Resource) -> Option<usize> {
    (state.iter()).position(|stored| stored.resource == resource && !stored.is_deposed)
}

/// The first attribute in which `actual` departs from a value that was `promised`.
pub fn broken_promise(promised: &Value, actual: &Value) -> Option<String> {
    let Value::Map(fields) = promised else {
        return None;
    };
    let is_broken = |(name, promised): &(&String, &Value)| {
        promised.is_known() && promised.bare() != attribute(actual, name)
    };
    fields.iter().find(is_broken).map(|(name, _)| name.clone())
}
