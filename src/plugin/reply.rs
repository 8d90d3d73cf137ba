//! Schemas, diagnostics and values as protocol messages.

use std::collections::BTreeMap;

use super::{
    msgpack, proto,
    proto::{diagnostic::Severity, nested::Nesting, path::step::Selector},
};
use crate::terraform::{
    Catalog, Diagnostic, Listed, Provider, Query, Schema, Step,
    shape::{Block, OnChange, Presence, Shape},
    value::Value,
};

impl From<Value> for proto::Encoded {
    fn from(value: Value) -> Self {
        let msgpack = msgpack::encode(value);
        Self { msgpack }
    }
}

impl From<Value> for proto::Identity {
    fn from(value: Value) -> Self {
        let data = Some(value.into());
        Self { data }
    }
}

impl FromIterator<Step> for proto::Path {
    fn from_iter<I: IntoIterator<Item = Step>>(steps: I) -> Self {
        let steps = steps.into_iter().map(|step| proto::path::Step {
            selector: Some(match step {
                Step::Attribute(name) => Selector::Attribute(name),
                Step::Key(key) => Selector::Key(key),
                Step::Index(index) => Selector::Index(index.try_into().unwrap_or(i64::MAX)),
            }),
        });
        let steps = steps.collect();
        Self { steps }
    }
}

impl From<Diagnostic> for proto::Diagnostic {
    fn from(diagnostic: Diagnostic) -> Self {
        let diagnostic = diagnostic.locatable();
        let severity = if diagnostic.is_error() {
            Severity::Error
        } else {
            Severity::Warning
        };
        let path = Some(diagnostic.path).filter(|path| !path.is_empty());
        Self {
            severity: severity.into(),
            summary: diagnostic.summary,
            detail: diagnostic.detail,
            path: path.map(proto::Path::from_iter),
        }
    }
}

pub fn schemas<P: Provider>(catalog: &Catalog<P>) -> proto::Schemas {
    let queries = |queries: &BTreeMap<&str, Box<dyn Query<P>>>| {
        queries
            .iter()
            .map(|(name, query)| ((*name).to_owned(), schema(query.schema(), 0)))
            .collect()
    };
    proto::Schemas {
        provider: Some(schema(&P::schema(), 0)),
        resources: catalog
            .resources
            .iter()
            .map(|(name, r)| ((*name).to_owned(), schema(r.schema(), r.version())))
            .collect(),
        data_sources: queries(&catalog.data_sources),
        ephemeral_resources: queries(&catalog.ephemerals),
        list_resources: (catalog.lists.iter())
            .map(|(name, list)| ((*name).to_owned(), schema(list.schema(), 0)))
            .collect(),
        diagnostics: catalog
            .defects()
            .into_iter()
            .map(|defect| Diagnostic::bug(defect).into())
            .collect(),
        capabilities: Some(proto::schemas::Capabilities {
            plan_destroy: true,
            schema_call_optional: true,
            move_state: true,
        }),
    }
}

pub fn identity_schemas<P>(catalog: &Catalog<P>) -> proto::IdentitySchemas {
    use proto::identity_schemas as wire;
    let schemas = catalog.identities.iter().map(|(name, identifier)| {
        let attributes = attributes(&identifier.schema.attributes).into_iter();
        let attributes = attributes.map(|attribute| wire::Attribute {
            name: attribute.name,
            r#type: attribute.r#type,
            required_for_import: attribute.required,
            optional_for_import: attribute.optional,
            description: attribute.description,
        });
        let attributes = attributes.collect();
        ((*name).to_owned(), wire::Schema { attributes })
    });
    let schemas = schemas.collect();
    proto::IdentitySchemas { schemas }
}

/// The CLI stops reading at an error and at its limit, so the diagnostics come with the first event.
pub fn list_events(
    found: Vec<Listed>,
    diagnostics: Vec<proto::Diagnostic>,
) -> Vec<proto::ListEvent> {
    let event = |listed: Listed| proto::ListEvent {
        identity: Some(listed.identity.into()),
        display_name: listed.import_id,
        object: listed.object.map(Into::into),
        diagnostics: Vec::new(),
    };
    let mut events: Vec<_> = found.into_iter().map(event).collect();
    if events.is_empty() && !diagnostics.is_empty() {
        events.push(proto::ListEvent::default());
    }
    if let Some(first) = events.first_mut() {
        first.diagnostics = diagnostics;
    }
    events
}

fn schema(schema: &Schema, version: i64) -> proto::Schema {
    let block = Some(proto::Block {
        attributes: attributes(&schema.attributes),
        description: schema.description.clone(),
        markup: proto::Markup::Markdown.into(),
    });
    proto::Schema { version, block }
}

fn attributes(block: &Block) -> Vec<proto::Attribute> {
    let attributes = block.iter().map(|(name, attribute)| {
        let nesting = match attribute.shape {
            Shape::List(_) => Nesting::List,
            Shape::Map(_) => Nesting::Map,
            _ => Nesting::Single,
        };
        let nested = attribute.shape.nested().map(|block| proto::Nested {
            attributes: attributes(block),
            nesting: nesting.into(),
        });
        let kind = match nested {
            Some(_) => String::new(),
            None => serde_json::Value::from(attribute.shape.to_type()).to_string(),
        };
        let presence = &attribute.presence;
        proto::Attribute {
            name: name.clone(),
            r#type: kind.into_bytes(),
            nested,
            description: attribute.description.clone(),
            markup: proto::Markup::Markdown.into(),
            required: *presence == Presence::Required,
            optional: matches!(presence, Presence::Optional | Presence::Default(_)),
            // The CLI lets a plan fill in only what is computed.
            computed: matches!(presence, Presence::Computed | Presence::Default(_)),
            sensitive: attribute.sensitive,
            write_only: attribute.on_change == OnChange::WriteOnly,
        }
    });
    attributes.collect()
}
