//! What an apply will do, for the person who reviews the plan. It names objects and fields, never values.

use std::collections::BTreeSet;

use manifest::{FieldPath, Json, Object, drift::drifted_fields, health::is_workload};
use serde_json::Value;

use super::{change::Change, draft::changes, objects::is_helm};
use crate::resources::report::{bullets, capped};

const MOST_OBJECTS: usize = 40;
const MOST_FIELDS: usize = 6;

#[derive(Default)]
pub struct Preview {
    added: Vec<String>,
    changed: Vec<String>,
    removed: Vec<String>,
    restarted: Vec<String>,
    unread: Vec<String>,
}

impl Preview {
    pub fn adding<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Self {
        Self {
            added: objects.into_iter().map(ToString::to_string).collect(),
            ..Self::default()
        }
    }

    pub fn of(change: &Change) -> Self {
        let mut preview = Self::adding(
            change
                .crds
                .iter()
                .chain(change.unsettled())
                .filter(|object| change.live(object).is_none()),
        );
        preview.removed = change.stale().iter().map(ToString::to_string).collect();
        let (mut restarted, mut edited_maps) = (Vec::new(), Vec::new());
        for (object, live) in change
            .unsettled()
            .filter_map(|object| Some((object, change.live(object)?)))
        {
            let fields = differences(change, object, live);
            let generated = change.generated.get(&object.key()).into_iter().flatten();
            let rolls = object.text("/spec/updateStrategy/type") != "OnDelete";
            if is_workload(object)
                && rolls
                && fields
                    .iter()
                    .chain(generated)
                    .any(|field| field.is_within(&["spec", "template"]))
            {
                restarted.push(object);
            }
            if object.is("", "ConfigMap")
                && fields.iter().any(|field| !field.is_within(&["metadata"]))
            {
                edited_maps.push(object);
            }
            if !fields.is_empty() {
                let fields = capped(
                    fields.iter().map(ToString::to_string).collect(),
                    MOST_FIELDS,
                );
                preview
                    .changed
                    .push(format!("{object}: {}", fields.join(", ")));
            }
        }
        for map in edited_maps {
            let readers: Vec<&Object> = change
                .objects
                .iter()
                .filter(|object| reads(object, map))
                .collect();
            let starts =
                |reader: &&Object| restarted.contains(reader) || change.live(reader).is_none();
            if !readers.iter().any(starts) {
                let names: Vec<String> = readers.iter().map(ToString::to_string).collect();
                preview.unread.push(if names.is_empty() {
                    map.to_string()
                } else {
                    format!("{map}, read by {}", names.join(", "))
                });
            }
        }
        preview.restarted = restarted.iter().map(ToString::to_string).collect();
        preview
    }

    /// `None` if no object is touched.
    pub fn text(self) -> Option<String> {
        let sections = [
            ("Add", self.added),
            ("Change", self.changed),
            ("Remove", self.removed),
            ("Restart", self.restarted),
            ("Changed, but nothing that reads it restarts", self.unread),
        ];
        let filled = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        let text: Vec<String> = filled
            .map(|(title, lines)| format!("{title}:\n{}", bullets(capped(lines, MOST_OBJECTS))))
            .collect();
        (!text.is_empty()).then(|| text.join("\n"))
    }
}

/// The fields in which the live object will change, less those that are generated.
fn differences(change: &Change, object: &Object, live: &Object) -> BTreeSet<FieldPath> {
    let last_written = change
        .earlier
        .iter()
        .rev()
        .find_map(|revision| revision.get(&object.key()));
    let Some(last_written) = last_written else {
        let generated = change.generated.get(&object.key());
        let fields = drifted_fields(object, live, &|_| false).into_iter();
        return fields
            .filter(|field| generated.is_none_or(|generated| !generated.contains(field)))
            .collect();
    };
    let edits = change
        .earlier
        .iter()
        .filter_map(|revision| revision.get(&object.key()))
        .flat_map(|old| changes(old, object, &change.generated));
    edits
        .chain(drifted_fields(last_written, live, &is_helm))
        .collect()
}

/// Whether a workload's pods mount the ConfigMap or take variables from it.
fn reads(workload: &Object, map: &Object) -> bool {
    fn names(value: &Value, name: &str) -> bool {
        match value {
            Value::Object(fields) => fields.iter().any(|(key, inner)| {
                (["configMap", "configMapRef", "configMapKeyRef"].contains(&key.as_str())
                    && inner["name"] == name)
                    || names(inner, name)
            }),
            Value::Array(items) => items.iter().any(|item| names(item, name)),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => false,
        }
    }
    is_workload(workload)
        && workload.namespace() == map.namespace()
        && names(workload.at("/spec/template/spec"), map.name())
}
