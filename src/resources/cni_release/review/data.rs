//! A plan as attributes: `changes` and `on_destroy`.

use std::collections::BTreeSet;

use manifest::{FieldPath, diff::FieldChange, redact::Redactor};
use release::{
    Disclosure, HIDDEN, Spec,
    plan::{Change, ObjectChange, Plan, Verb},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{fields, text::contents, verb, word};

/// The CLI prints `changes` whole, and the plan must still fit in a comment.
const LONGEST_VALUE: usize = 4000;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// `add`, `change`, `delete`, `restart` or `hook`.
    pub action: String,
    /// As in `DaemonSet kube-system/cilium`.
    pub object: String,
    /// The field, in a `change` and in the entries that follow an `add` or a `hook`.
    pub path: Option<String>,
    /// With `show_values`, the field's old value, if it had one.
    pub from: Option<String>,
    /// With `show_values`, the field's new value, if it has one.
    pub to: Option<String>,
}

/// What it takes to give values.
#[derive(Clone, Copy)]
pub struct Shown<'a> {
    pub plan: &'a Plan,
    pub spec: &'a Spec,
    pub disclosure: &'a Disclosure<'a>,
}

/// A field, with its old and its new value. The entry of an object itself has none of them.
type Detail = (Option<FieldPath>, [Option<String>; 2]);

/// The value of `changes`, in an order that is the same at every plan.
pub fn entries(changes: &[ObjectChange], shown: Option<Shown>, redactor: &Redactor) -> Vec<Entry> {
    let mut found = BTreeSet::new();
    for one in changes {
        let object = redactor.clean(&one.object.to_string());
        for (path, values) in details(one, shown) {
            let path = path.map(|path| redactor.clean(&path.to_string()));
            let entry = |verb: &Verb| (*verb, object.clone(), path.clone(), values.clone());
            found.extend(one.change.verbs().iter().map(entry));
        }
    }
    let cut = |value: Option<String>| value.map(|text| fields::excerpt(&text, 0, LONGEST_VALUE));
    let entry = |(verb, object, path, [from, to]): (_, _, _, [_; 2])| Entry {
        action: word(verb).to_owned(),
        object,
        path,
        from: cut(from),
        to: cut(to),
    };
    found.into_iter().map(entry).collect()
}

fn details(ObjectChange { object, change }: &ObjectChange, shown: Option<Shown>) -> Vec<Detail> {
    let detail = |field: &FieldChange| {
        let values = shown.map(|shown| shown.disclosure.values(object, field));
        (Some(field.path.clone()), values.unwrap_or_default())
    };
    let hidden = || [HIDDEN; 2].map(|hidden| shown.map(|_| hidden.to_owned()));
    let itself = std::iter::once(Detail::default());
    match (change, shown) {
        (Change::Update(fields), _) => fields.iter().map(detail).collect(),
        (Change::Regenerate(paths), _) => {
            (paths.iter().map(|path| (Some(path.clone()), hidden()))).collect()
        }
        (
            Change::Add,
            Some(Shown {
                plan,
                spec,
                disclosure,
            }),
        ) => {
            let fields = fields::of_addition(plan, spec, object, Some(disclosure));
            itself.chain(fields.iter().map(detail)).collect()
        }
        (Change::Hook { is_new, fields, .. }, _) if shown.is_some() || !is_new => {
            itself.chain(fields.iter().map(detail)).collect()
        }
        _ => itself.collect(),
    }
}

/// What the engine may do, by these entries.
pub fn promised(entries: &[Entry]) -> BTreeSet<(Verb, String)> {
    (entries.iter())
        .filter_map(|entry| Some((verb(&entry.action)?, entry.object.clone())))
        .collect()
}

/// The lines of `on_destroy`, with what holds data first.
pub fn uninstall_lines(changes: &[ObjectChange], deletes_foreign_objects: bool) -> Vec<String> {
    let line = |ObjectChange { object, change }: &ObjectChange| {
        let is_container = ["CustomResourceDefinition", "Namespace"].contains(&&*object.kind);
        match change {
            Change::Delete if is_container && !deletes_foreign_objects => {
                format!("delete {object}, unless it holds others' objects")
            }
            Change::Delete => format!("delete {object}{}", contents(object)),
            Change::Hook { event, .. } => format!("run {object} ({event})"),
            _ => format!("keep {object}"),
        }
    };
    let mut ordered: Vec<&ObjectChange> = changes.iter().collect();
    ordered.sort_by_key(|one| one.change != Change::Delete || contents(&one.object).is_empty());
    ordered.into_iter().map(line).collect()
}
