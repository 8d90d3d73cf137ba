//! The hooks that a plan runs, and how they differ from those of the deployed revision.

use helm::record::{Hook, Record};
use manifest::{Json, Object, diff::changes};
use serde_json::Value;

use super::changes::{Change, ObjectChange};
use crate::objects;

/// A name that the apply completes, as in `migrate-*`, ends in this.
pub(super) const ANY: char = '*';

/// The objects of all of a record's hooks.
pub fn hook_objects(record: &Record) -> Vec<Object> {
    record.hooks.iter().flat_map(objects_of).collect()
}

/// The indices of the hooks of `event`, in the order in which they run.
pub fn hook_order(hooks: &[Hook], event: &str) -> Vec<usize> {
    let mut due: Vec<_> = (0..hooks.len())
        .filter(|&at| hooks[at].fires_on(event))
        .collect();
    due.sort_by_key(|&at| (hooks[at].weight, &hooks[at].name));
    due
}

/// The objects of those hooks.
pub(super) fn due(record: &Record, event: &str) -> Vec<Object> {
    let order = hook_order(&record.hooks, event).into_iter();
    order.flat_map(|at| objects_of(&record.hooks[at])).collect()
}

/// Without a `deployed` revision there is nothing to compare with, and so no field to show.
pub(super) fn runs(record: &Record, event: &str, deployed: Option<&Record>) -> Vec<ObjectChange> {
    let earlier = deployed.map(hook_objects);
    let run = |hook: Object| {
        let old = earlier.iter().flatten().find(|old| old.key() == hook.key());
        let mut fields = match earlier {
            Some(_) => changes(old.map_or(&Value::Null, |old| old.json()), hook.json()),
            None => Vec::new(),
        };
        // A hook's labels change with every version of its chart, and alter nothing that it does.
        fields.retain(|field| !field.path.is_header());
        let change = Change::Hook {
            event: event.to_owned(),
            is_new: earlier.is_some() && old.is_none(),
            fields,
        };
        change.of(&hook)
    };
    due(record, event).into_iter().map(run).collect()
}

/// A hook that cannot be read fails when it is to run.
fn objects_of(hook: &Hook) -> Vec<Object> {
    let mut objects = objects::parse(&hook.manifest).unwrap_or_default();
    for object in objects.iter_mut().filter(|one| one.name().is_empty()) {
        let name = format!("{}{ANY}", object.text("/metadata/generateName"));
        object.set(&["metadata", "name"], name);
    }
    objects
}
