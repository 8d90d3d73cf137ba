//! Turns the JSON Schema that `schemars` derives from a struct into Terraform attributes.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value as Json};

use super::shape::{Attribute, Block, OnChange, Presence, Shape};

type Node = Map<String, Json>;

const MARKS: [(&str, OnChange); 3] = [
    ("x-replace", OnChange::Replace),
    ("x-stable", OnChange::Stable),
    ("x-write-only", OnChange::WriteOnly),
];

/// What a struct's fields are to Terraform. Nested fields inherit it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Argument,
    WriteOnly,
    Computed,
}

/// The attributes of `T`, and whatever in it has no counterpart in Terraform.
pub(super) fn block<T: JsonSchema>(role: Role) -> (Block, Vec<String>) {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let root = settings.into_generator().into_root_schema_for::<T>();
    let root = unwrap_option(root.as_value());
    let mut walk = Walk::default();
    if kind(&root) != Some("object") {
        walk.defects
            .push(format!("{} is not a struct", T::schema_name()));
    }
    (walk.block(&root, role), walk.defects)
}

#[derive(Default)]
struct Walk {
    path: Vec<String>,
    defects: Vec<String>,
}

impl Walk {
    fn defect(&mut self, what: &str) {
        let path = self.path.join(".");
        self.defects.push(format!("`{path}` {what}"));
    }

    fn block(&mut self, node: &Node, role: Role) -> Block {
        let properties = node.get("properties").and_then(Json::as_object);
        let mut block = Block::new();
        for (name, property) in properties.into_iter().flatten() {
            let required = items(node, "required").any(|required| required == name);
            self.path.push(name.clone());
            let attribute = self.attribute(&unwrap_option(property), required, role);
            self.path.pop();
            block.insert(name.clone(), attribute);
        }
        block
    }

    fn attribute(&mut self, node: &Node, required: bool, role: Role) -> Attribute {
        let on_change = self.on_change(node, role);
        let role = match on_change {
            OnChange::WriteOnly => Role::WriteOnly,
            OnChange::Update | OnChange::Replace | OnChange::Stable => role,
        };
        let default = node.get("default").filter(|value| !is_empty(value));
        let default = default.filter(|_| role != Role::Computed);
        let presence = match (role, default) {
            (Role::Computed, _) => Presence::Computed,
            _ if required => Presence::Required,
            (Role::Argument, Some(default)) => Presence::Default(default.clone().into()),
            // A write-only attribute cannot be computed, so serde alone applies its default.
            (Role::Argument | Role::WriteOnly, _) => Presence::Optional,
        };
        let written = node.get("description").and_then(Json::as_str);
        if written.is_none() {
            self.defect("has no description");
        }
        Attribute {
            description: describe(written.unwrap_or_default(), node, default, on_change),
            shape: self.shape(node, role),
            presence,
            sensitive: is_sensitive(node),
            on_change,
        }
    }

    fn on_change(&mut self, node: &Node, role: Role) -> OnChange {
        let known = |key: &str| {
            ["x-sensitive", "x-dynamic"].contains(&key) || MARKS.iter().any(|(k, _)| *k == key)
        };
        for key in node.keys().filter(|k| k.starts_with("x-") && !known(k)) {
            self.defect(&format!("has the unknown mark {key}"));
        }
        if role == Role::WriteOnly {
            return OnChange::WriteOnly;
        }
        let mut marks = MARKS.iter().filter(|(key, _)| is_set(node, key));
        let Some(&(key, mark)) = marks.next() else {
            return OnChange::Update;
        };
        let suits_role = (mark == OnChange::Stable) == (role == Role::Computed);
        if marks.next().is_some() || self.path.len() > 1 || !suits_role {
            self.defect(&format!("cannot be marked {key}"));
        }
        mark
    }

    fn shape(&mut self, node: &Node, role: Role) -> Shape {
        if is_set(node, "x-dynamic") {
            if self.path.len() > 1 {
                self.defect("is dynamic below the top level");
            }
            return Shape::Dynamic;
        }
        match (kind(node), element(node)) {
            (Some("boolean"), _) => Shape::Bool,
            (Some("integer" | "number"), _) => Shape::Number,
            (Some("string"), _) => Shape::String,
            (None, _) if !choices(node).is_empty() => Shape::String,
            (Some("array"), Some(element)) => Shape::List(self.element(&element, role).into()),
            (Some("object"), None) => Shape::Object(self.block(node, role)),
            (Some("object"), Some(element)) if !node.contains_key("properties") => {
                Shape::Map(self.element(&element, role).into())
            }
            _ => {
                self.defect("has a shape that Terraform cannot express");
                Shape::Dynamic
            }
        }
    }

    fn element(&mut self, node: &Node, role: Role) -> Shape {
        let shape = self.shape(node, role);
        match &shape {
            Shape::Dynamic => self.defect("is a collection of dynamic values"),
            Shape::List(_) | Shape::Map(_) if shape.nested().is_some() => {
                self.defect("holds objects inside two collections");
            }
            _ => {}
        }
        shape
    }
}

/// The schema of `T` for that of an `Option<T>`, with the field's own keywords on top.
fn unwrap_option(schema: &Json) -> Node {
    let mut node = schema.as_object().cloned().unwrap_or_default();
    if let Some([inner, null]) = node.get("anyOf").and_then(|v| v.as_array()?.as_array())
        && null["type"] == "null"
    {
        let mut merged = unwrap_option(inner);
        node.remove("anyOf");
        merged.append(&mut node);
        return merged;
    }
    node
}

fn items<'a>(node: &'a Node, key: &str) -> impl Iterator<Item = &'a Json> + use<'a> {
    node.get(key).and_then(Json::as_array).into_iter().flatten()
}

fn is_set(node: &Node, key: &str) -> bool {
    node.get(key) == Some(&Json::Bool(true))
}

fn kind(node: &Node) -> Option<&str> {
    match node.get("type")? {
        Json::Array(kinds) => match kinds.as_slice() {
            [kind, null] if null == "null" => kind.as_str(),
            _ => None,
        },
        kind => kind.as_str(),
    }
}

/// The schema of a list's or a map's elements.
fn element(node: &Node) -> Option<Node> {
    let by_pattern = || node.get("patternProperties")?.as_object()?.values().next();
    let by_any_key = || node.get("additionalProperties").filter(|v| **v != false);
    let element = node.get("items").or_else(by_pattern).or_else(by_any_key);
    element.map(unwrap_option)
}

fn is_sensitive(node: &Node) -> bool {
    is_set(node, "x-sensitive") || element(node).is_some_and(|element| is_sensitive(&element))
}

/// The names of a unit enum's variants; none for any other type.
fn choices(node: &Node) -> Vec<&str> {
    let own = items(node, "enum").chain(node.get("const"));
    let mut names: Vec<_> = own.filter_map(Json::as_str).collect();
    for variant in items(node, "oneOf") {
        let more = variant.as_object().map(choices).unwrap_or_default();
        if more.is_empty() {
            return Vec::new();
        }
        names.extend(more);
    }
    names
}

/// Whether a default says nothing that null does not. Planning it would only lengthen plans.
fn is_empty(default: &Json) -> bool {
    match default {
        Json::Null => true,
        Json::Array(items) => items.is_empty(),
        Json::Object(fields) => fields.values().all(is_empty),
        Json::Bool(_) | Json::Number(_) | Json::String(_) => false,
    }
}

/// A doc comment as one paragraph, followed by what the declaration itself says.
fn describe(written: &str, node: &Node, default: Option<&Json>, on_change: OnChange) -> String {
    let mut sentences = vec![written.split_whitespace().collect::<Vec<_>>().join(" ")];
    let choices: Vec<_> = choices(node).iter().map(|c| format!("`{c}`")).collect();
    if !choices.iter().all(|choice| written.contains(choice)) {
        sentences.push(format!("One of {}.", choices.join(", ")));
    }
    match default {
        Some(Json::String(text)) if !text.is_empty() => {
            sentences.push(format!("Defaults to `{text}`."));
        }
        Some(default) => sentences.push(format!("Defaults to `{default}`.")),
        None => {}
    }
    if on_change == OnChange::Replace {
        sentences.push("Changing it forces replacement.".into());
    }
    sentences.join(" ")
}
