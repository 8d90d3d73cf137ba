//! Holds the schema to its snapshot. An addition needs only `make docs`; a break is refused.

use std::{collections::BTreeMap, fs};

use kaas::terraform::{
    shape::{Block, OnChange, Presence},
    value::{Number, Value},
};
use lab::tools::checkout;

use crate::{Kind, is_current, reference::type_name, subjects};

const FILE: &str = "tests/fixtures/schema.txt";

/// The facts about each block and attribute, by dotted path.
type Snapshot = BTreeMap<String, Vec<String>>;

fn current() -> Snapshot {
    let mut snapshot = Snapshot::new();
    for subject in subjects() {
        let keyword = match subject.kind {
            Kind::Provider => "provider",
            Kind::Resource => "resource",
            Kind::DataSource => "data",
            Kind::Ephemeral => "ephemeral",
            Kind::List => "list",
            Kind::Identity => "identity",
        };
        let path = format!("{keyword}.{}", subject.name);
        add(&mut snapshot, &path, &subject.schema.attributes);
        let version = subject.version.map(|version| format!("version {version}"));
        snapshot.insert(path, ["Block".into()].into_iter().chain(version).collect());
    }
    snapshot
}

fn add(snapshot: &mut Snapshot, parent: &str, block: &Block) {
    for (name, attribute) in block {
        let mut facts = vec![type_name(&attribute.shape)];
        facts.push(match &attribute.presence {
            Presence::Required => "required".into(),
            Presence::Optional => "optional".into(),
            Presence::Computed => "computed".into(),
            Presence::Default(Value::Bool(value)) => format!("default {value}"),
            Presence::Default(Value::Number(Number::Integer(value))) => format!("default {value}"),
            Presence::Default(Value::String(value)) => format!("default {value:?}"),
            Presence::Default(value) => format!("default {value:?}"),
        });
        facts.extend(attribute.sensitive.then(|| "sensitive".into()));
        facts.extend(match attribute.on_change {
            OnChange::Update => None,
            OnChange::Replace => Some("replaces".into()),
            OnChange::Stable => Some("stable".into()),
            OnChange::WriteOnly => Some("write-only".into()),
        });
        let path = format!("{parent}.{name}");
        if let Some(nested) = attribute.shape.nested() {
            add(snapshot, &path, nested);
        }
        snapshot.insert(path, facts);
    }
}

fn print(snapshot: &Snapshot) -> String {
    let lines = snapshot.iter();
    let lines: Vec<_> = lines
        .map(|(path, facts)| format!("{path}: {}", facts.join("; ")))
        .collect();
    lines.join("\n") + "\n"
}

fn parse(text: &str) -> Snapshot {
    let lines = text.lines().map(|line| line.split_once(": ").unwrap());
    lines
        .map(|(path, facts)| (path.into(), facts.split("; ").map(String::from).collect()))
        .collect()
}

/// The changes after which a configuration or a state that worked may fail, or mean something else.
fn breaks(old: &Snapshot, new: &Snapshot) -> Vec<String> {
    let mut found = Vec::new();
    for (path, before) in old {
        match new.get(path) {
            None => found.push(format!("{path} was removed")),
            Some(after) if is_compatible(before, after) => {}
            Some(after) => found.push(format!("{path} went from {before:?} to {after:?}")),
        }
    }
    for (path, facts) in new {
        let (parent, _) = path.rsplit_once('.').unwrap();
        let required = facts.iter().any(|fact| fact == "required");
        if required && !old.contains_key(path) && old.contains_key(parent) {
            found.push(format!("{path} is new and required"));
        }
    }
    found
}

fn is_compatible(before: &[String], after: &[String]) -> bool {
    let version = |facts: &[String]| {
        let mut numbers = facts
            .iter()
            .filter_map(|fact| fact.strip_prefix("version "));
        numbers.next().map(|number| number.parse::<i64>().unwrap())
    };
    let relaxed = before.iter().any(|fact| fact == "required");
    let may_go =
        |fact: &str| ["required", "replaces"].contains(&fact) || fact.starts_with("version ");
    let may_come = |fact: &str| {
        fact == "stable"
            || fact.starts_with("version ")
            || (relaxed && (fact == "optional" || fact.starts_with("default ")))
    };
    version(before) <= version(after)
        && before
            .iter()
            .all(|fact| after.contains(fact) || may_go(fact))
        && after
            .iter()
            .all(|fact| before.contains(fact) || may_come(fact))
}

#[test]
fn the_schema_keeps_what_its_snapshot_promised() {
    let current = current();
    let promised = parse(&fs::read_to_string(checkout(FILE)).unwrap_or_default());
    let breaks = breaks(&promised, &current);
    assert!(
        breaks.is_empty(),
        "these changes break users: {breaks:#?}\n\
         If what they change was never released, delete {FILE} and run `make docs`."
    );
    let recorded = is_current(&checkout(FILE), &print(&current));
    assert!(recorded, "the schema has grown: run `make docs`");
}

#[test]
fn a_break_is_told_from_an_addition() {
    for (old, new, is_break) in [
        ("", "r.x.a: String; optional", false),
        (
            "",
            "r.x.a: Attributes; optional\nr.x.a.b: String; required",
            false,
        ),
        ("", "r.y: Block\nr.y.a: String; required", false),
        (
            "r.x.a: String; required",
            "r.x.a: String; default \"v\"",
            false,
        ),
        (
            "r.x.a: String; optional; replaces",
            "r.x.a: String; optional",
            false,
        ),
        ("r.y: Block; version 9", "r.y: Block; version 10", false),
        ("r.y: Block; version 1", "r.y: Block; version 0", true),
        ("", "r.x.a: String; required", true),
        ("r.x.a: String; computed", "", true),
        ("r.x.a: String; optional", "r.x.a: Number; optional", true),
        ("r.x.a: String; optional", "r.x.a: String; required", true),
        ("r.x.a: String; required", "r.x.a: String; computed", true),
        ("r.x.a: Number; default 1", "r.x.a: Number; default 2", true),
        ("r.x.a: Number; optional", "r.x.a: Number; default 2", true),
        (
            "r.x.a: String; optional",
            "r.x.a: String; optional; replaces",
            true,
        ),
        (
            "r.x.a: String; computed",
            "r.x.a: String; computed; sensitive",
            true,
        ),
        (
            "r.x.a: String; optional; sensitive",
            "r.x.a: String; optional",
            true,
        ),
    ] {
        let [old, new] = [old, new].map(|lines| parse(&format!("r.x: Block\n{lines}")));
        assert_eq!(
            !breaks(&old, &new).is_empty(),
            is_break,
            "{old:?} to {new:?}"
        );
    }
}
