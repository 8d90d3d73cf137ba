//! A plan as text. The CLI prints it again after the apply, so no word says whether it is still to come.

use std::collections::BTreeMap;

use manifest::{ObjectRef, diff::FieldChange};
use release::{
    Disclosure, Spec,
    plan::{Change, ObjectChange, Plan},
};

use super::fields;
use crate::resources::report::capped;

/// Bitbucket cuts a comment at 32,000 characters, and the CLI's own diff needs some of those.
const MOST_CHARACTERS: usize = 24_000;
/// Tried in turn until the text fits: how many objects in a section, and how many lines for each.
const CAPS: [(usize, usize); 6] = [
    (200, 400),
    (200, 60),
    (200, 24),
    (100, 12),
    (100, 6),
    (60, 3),
];
const LEAST: (usize, usize) = (30, 0);
/// From this many, equal changes are shown once.
const REPEATS: usize = 3;

/// An object's line, and the lines of each of its fields.
struct Block(String, Vec<Vec<String>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Deletes,
    Stops,
    Restarts,
    Hooks,
    Manifests,
    Additions,
    Changes,
    Unread,
    Adopted,
    Kept,
}

impl Section {
    fn title(self) -> &'static str {
        match self {
            Self::Deletes => "Deletes",
            Self::Stops => "Fewer pods",
            Self::Restarts => "Restarts",
            Self::Hooks => "Hooks",
            Self::Manifests => "Your manifests",
            Self::Additions => "Additions",
            Self::Changes => "Changes",
            Self::Unread => "Changes that restart no pod",
            Self::Adopted => "Takeovers",
            Self::Kept => "Left in place",
        }
    }
}

/// `None` if no object is touched. Without a `disclosure` it names objects and fields, and no value.
pub fn text(plan: &Plan, spec: &Spec, disclosure: Option<&Disclosure>) -> Option<String> {
    let is_users = |object: &ObjectRef| spec.has_manifest(&object.kind, &object.name);
    let unless_users = |object: &ObjectRef, section| {
        if is_users(object) {
            Section::Manifests
        } else {
            section
        }
    };
    let mut sections: BTreeMap<Section, Vec<Block>> = BTreeMap::new();
    let mut edits: BTreeMap<&ObjectRef, (Vec<&FieldChange>, Vec<Vec<String>>)> = BTreeMap::new();
    let mut ordered: Vec<&ObjectChange> = plan.changes.iter().collect();
    ordered.sort_by_key(|one| one.change != Change::Delete || contents(&one.object).is_empty());
    for one @ ObjectChange { object, change } in ordered {
        match change {
            Change::Update(fields) => edits.entry(object).or_default().0.extend(fields),
            Change::Regenerate(paths) => {
                let lines = paths
                    .iter()
                    .map(|path| vec![format!("~ {path} (generated anew)")]);
                edits.entry(object).or_default().1.extend(lines);
            }
            Change::Add => {
                let fields = fields::of_addition(plan, spec, object, disclosure);
                let lines = fields
                    .iter()
                    .map(|field| fields::lines(object, field, "", disclosure));
                sections
                    .entry(unless_users(object, Section::Additions))
                    .or_default()
                    .push(Block(format!("+ {object}"), lines.collect()));
            }
            Change::Hook {
                event,
                is_new,
                fields,
            } => {
                let remark = if *is_new { ", new" } else { "" };
                let shown = fields.iter().filter(|_| disclosure.is_some() || !is_new);
                let lines = folded(object, &shown.collect::<Vec<_>>(), disclosure);
                (sections.entry(Section::Hooks).or_default())
                    .push(Block(format!("> {object} ({event}{remark})"), lines));
            }
            _ => {
                if let Some((section, head)) = headline(one, &plan.changes, spec) {
                    sections
                        .entry(section)
                        .or_default()
                        .push(Block(head, Vec::new()));
                }
            }
        }
    }

    let shared = take_shared(
        edits
            .iter_mut()
            .filter(|(object, _)| !is_users(object))
            .map(|(object, (fields, _))| (*object, fields)),
    );
    for (object, (fields, generated)) in edits {
        let lines = [folded(object, &fields, disclosure), generated].concat();
        if !lines.is_empty() {
            sections
                .entry(unless_users(object, Section::Changes))
                .or_default()
                .push(Block(format!("~ {object}"), lines));
        }
    }
    for (objects, fields) in shared {
        let head = format!("~ On {} objects: {}", objects.len(), names(&objects));
        sections
            .entry(Section::Changes)
            .or_default()
            .push(Block(head, folded(&objects[0], &fields, disclosure)));
    }
    let mut texts = CAPS.iter().map(|caps| print(&sections, *caps));
    let text = (texts.find(|text| text.len() <= MOST_CHARACTERS))
        .unwrap_or_else(|| print(&sections, LEAST));
    (!text.is_empty()).then_some(text)
}

/// The line of a change that has no fields.
fn headline(
    ObjectChange { object, change }: &ObjectChange,
    all: &[ObjectChange],
    spec: &Spec,
) -> Option<(Section, String)> {
    let is_stopped = |one: &ObjectChange| {
        one.object == *object && matches!(one.change, Change::Shrink { to: 0, .. })
    };
    Some(match change {
        Change::Delete
            if object.kind == "CustomResourceDefinition"
                && !spec.options.delete_foreign_objects =>
        {
            (
                Section::Deletes,
                format!("- {object}, which holds no one else's objects"),
            )
        }
        Change::Delete => (Section::Deletes, format!("- {object}{}", contents(object))),
        Change::Replace => (
            Section::Deletes,
            format!("-/+ {object}, made anew because an immutable field changes"),
        ),
        Change::Shrink { from, to: 0 } => (
            Section::Stops,
            format!("! {object}: from {} to none", count(*from, "pod")),
        ),
        Change::Shrink { from, to } => (
            Section::Stops,
            format!("! {object}: from {} to {to}", count(*from, "pod")),
        ),
        Change::Unplaced => (
            Section::Stops,
            format!("! {object}: no node takes its new pods"),
        ),
        Change::Restart if !all.iter().any(is_stopped) => {
            (Section::Restarts, format!("! {object}"))
        }
        Change::NoReaderRestarts(readers) if readers.is_empty() => {
            (Section::Unread, format!("~ {object}"))
        }
        Change::NoReaderRestarts(readers) => (
            Section::Unread,
            format!("~ {object}, read by {}", names(readers)),
        ),
        Change::Adopt => (Section::Adopted, format!("= {object}")),
        Change::Keep | Change::Occupied(_) => (Section::Kept, format!("= {object}")),
        Change::Restart
        | Change::Add
        | Change::Hook { .. }
        | Change::Update(_)
        | Change::Regenerate(_) => return None,
    })
}

/// What is lost with an object, besides itself.
pub fn contents(object: &ObjectRef) -> &'static str {
    match object.kind.as_str() {
        "PersistentVolumeClaim" | "PersistentVolume" => ", with its data",
        "CustomResourceDefinition" => ", with every object of its kind",
        "Namespace" => ", with all that is in it",
        _ => "",
    }
}

/// Takes out the changes that several objects have alike, and returns them by those objects.
fn take_shared<'a, 'b>(
    edits: impl Iterator<Item = (&'a ObjectRef, &'b mut Vec<&'a FieldChange>)>,
) -> BTreeMap<Vec<ObjectRef>, Vec<&'a FieldChange>>
where
    'a: 'b,
{
    let identity = |field: &FieldChange| {
        (
            field.path.clone(),
            field.before.to_string(),
            field.after.to_string(),
        )
    };
    let edits: Vec<_> = edits.collect();
    let mut alike: BTreeMap<_, (Vec<ObjectRef>, &FieldChange)> = BTreeMap::new();
    for (object, fields) in &edits {
        // To fold two Secrets' data would tell that it is equal.
        for field in fields
            .iter()
            .filter(|field| object.kind != "Secret" || field.path.is_within(&["metadata"]))
        {
            alike
                .entry(identity(field))
                .or_insert((Vec::new(), field))
                .0
                .push((*object).clone());
        }
    }
    alike.retain(|_, (objects, _)| objects.len() >= REPEATS);
    for (object, fields) in edits {
        fields.retain(|field| {
            !alike
                .get(&identity(field))
                .is_some_and(|(objects, _)| objects.contains(object))
        });
    }
    let mut shared: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (objects, field) in alike.into_values() {
        shared.entry(objects).or_default().push(field);
    }
    shared
}

/// The lines of each field, with one for a change that repeats, such as an image in every container.
fn folded(
    object: &ObjectRef,
    fields: &[&FieldChange],
    disclosure: Option<&Disclosure>,
) -> Vec<Vec<String>> {
    let identity = |field: &FieldChange| {
        (
            field.path.segments().last().cloned(),
            field.before.to_string(),
            field.after.to_string(),
        )
    };
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for field in fields {
        *counts.entry(identity(field)).or_default() += 1;
    }
    let lines = |field: &&FieldChange| {
        let remark = match *counts.get(&identity(field))? {
            ..REPEATS => String::new(),
            _ => format!(
                " (and in {} more places)",
                counts.remove(&identity(field))? - 1
            ),
        };
        Some(fields::lines(object, field, &remark, disclosure))
    };
    fields.iter().filter_map(lines).collect()
}

/// Indented, since the CLI wraps every other line anew.
fn print(
    sections: &BTreeMap<Section, Vec<Block>>,
    (most_objects, most_lines): (usize, usize),
) -> String {
    let mut lines = Vec::new();
    for (section, blocks) in sections {
        lines.push(format!("{}:", section.title()));
        let shown = if *section <= Section::Restarts {
            blocks.len()
        } else {
            blocks.len().min(most_objects)
        };
        for Block(head, fields) in &blocks[..shown] {
            lines.push(format!("  {head}"));
            // Every field is named before any has more than a few lines.
            let (named, each) = (
                fields.len().min(most_lines),
                (most_lines / fields.len().max(1)).max(1),
            );
            for field in &fields[..named] {
                lines.extend(field.iter().take(each).map(|line| format!("      {line}")));
                lines.extend(
                    (field.len() > each).then(|| {
                        format!("          and {}", count(field.len() - each, "more line"))
                    }),
                );
            }
            lines.extend(
                (fields.len() > named)
                    .then(|| format!("      and {}", count(fields.len() - named, "more field"))),
            );
        }
        lines
            .extend((blocks.len() > shown).then(|| format!("  and {} more", blocks.len() - shown)));
    }
    lines.join("\n")
}

fn names(objects: &[ObjectRef]) -> String {
    capped(objects.iter().map(ToString::to_string).collect(), 3).join(", ")
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
