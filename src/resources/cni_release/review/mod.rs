//! What a reviewer gets of a plan: as text, as data, and as a refusal of what is forbidden. No I/O.

mod data;
mod fields;
mod text;

use std::{collections::BTreeSet, fmt};

pub use data::{Entry, Shown, entries, promised, uninstall_lines};
use manifest::ObjectRef;
use release::plan::{ObjectChange, Verb};
use schemars::JsonSchema;
use serde::Deserialize;
pub use text::text;

#[derive(Default, Deserialize, JsonSchema)]
pub struct ReviewArguments {
    /// Turns `changes` on, and says what a plan shows and what it refuses.
    pub review: Option<Review>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Review {
    /// Print each old and new value. A Secret's data, generated keys and whatever comes from
    /// `set_sensitive` or `set_wo` stay hidden. A value in `values`, `set`, `manifests` or `patches` is printed even if Terraform has it marked as sensitive.
    #[serde(default)]
    pub show_values: bool,
    /// Fail a plan that does one of these: `action:Kind` or `action:Kind/name`, where the action is
    /// `add`, `change`, `delete`, `restart` or `hook`, and the kind may be `*`.
    #[serde(default)]
    pub forbid: Vec<Rule>,
}

const VERBS: [(Verb, &str); 5] = [
    (Verb::Delete, "delete"),
    (Verb::Restart, "restart"),
    (Verb::Hook, "hook"),
    (Verb::Add, "add"),
    (Verb::Change, "change"),
];

pub fn word(verb: Verb) -> &'static str {
    VERBS
        .iter()
        .find(|(known, _)| *known == verb)
        .map_or("", |(_, word)| word)
}

fn verb(word: &str) -> Option<Verb> {
    VERBS
        .iter()
        .find(|(_, known)| *known == word)
        .map(|(verb, _)| *verb)
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", description = "")]
pub struct Rule {
    verb: Verb,
    kind: String,
    /// With or without its namespace.
    name: Option<String>,
}

impl TryFrom<String> for Rule {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let (action, rest) = text.split_once(':')?;
            let (kind, name) = rest
                .split_once('/')
                .map_or((rest, None), |(kind, name)| (kind, Some(name)));
            let is_kind = kind == "*"
                || (!kind.is_empty() && kind.chars().all(|c| c.is_ascii_alphanumeric()));
            let is_name = name.is_none_or(|name| !name.is_empty() && !name.contains([' ', '*']));
            let (verb, name) = (verb(action)?, name.map(str::to_owned));
            (is_kind && is_name).then(|| Self {
                verb,
                kind: kind.to_owned(),
                name,
            })
        };
        parse().ok_or("expected action:Kind or action:Kind/name, such as \"restart:DaemonSet/cilium\", where the action is add, change, delete, restart or hook")
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", word(self.verb), self.kind)?;
        self.name.iter().try_for_each(|name| write!(f, "/{name}"))
    }
}

impl Rule {
    fn covers(&self, object: &ObjectRef) -> bool {
        let is_named = |name: &String| {
            *name == object.name || *name == format!("{}/{}", object.namespace, object.name)
        };
        (self.kind == "*" || self.kind.eq_ignore_ascii_case(&object.kind))
            && self.name.as_ref().is_none_or(is_named)
    }
}

impl Review {
    /// The rules that would let anything pass: their kind is none that `exists`, or their name none of that kind among `objects`.
    pub fn idle_rules(&self, exists: impl Fn(&str) -> bool, objects: &[ObjectRef]) -> Vec<&Rule> {
        let is_idle = |rule: &&Rule| {
            let is_alike = |object: &ObjectRef| rule.kind.eq_ignore_ascii_case(&object.kind);
            // The others may be about what is yet to come.
            let is_misnamed = ![Verb::Add, Verb::Hook].contains(&rule.verb)
                && objects.iter().any(is_alike)
                && !objects.iter().any(|object| rule.covers(object));
            is_misnamed || (rule.kind != "*" && !exists(&rule.kind))
        };
        self.forbid.iter().filter(is_idle).collect()
    }

    /// Each object to which something forbidden happens, with the rule.
    pub fn breaches(&self, changes: &[ObjectChange]) -> BTreeSet<String> {
        let breach = |rule: &Rule, one: &ObjectChange| {
            (one.change.verbs().contains(&rule.verb) && rule.covers(&one.object))
                .then(|| format!("{} ({rule})", one.object))
        };
        (self.forbid.iter())
            .flat_map(|rule| changes.iter().filter_map(move |one| breach(rule, one)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use release::plan::Change;

    use super::*;

    #[test]
    fn a_rule_catches_its_action_on_its_objects_and_nothing_else() {
        let change = |kind: &str, change| ObjectChange {
            object: ObjectRef::new("v1", kind, "ns", "a"),
            change,
        };
        let changes = [
            change("Service", Change::Replace),
            change("DaemonSet", Change::Restart),
            change("ConfigMap", Change::Update(Vec::new())),
        ];
        for (rule, breaches) in [
            ("delete:Service", 1),
            ("add:service/a", 1),
            ("restart:*/ns/a", 1),
            ("restart:DaemonSet/b", 0),
            ("delete:DaemonSet", 0),
            ("change:*", 0),
        ] {
            let review = Review {
                show_values: false,
                forbid: vec![rule.to_owned().try_into().unwrap()],
            };
            assert_eq!(review.breaches(&changes).len(), breaches, "{rule}");
        }
        let objects = changes.map(|one| one.object);
        for (rule, is_idle) in [
            ("restart:DaemonSet/a", false),
            ("restart:DaemonSet/b", true),
            ("add:DaemonSet/b", false),
            ("delete:Secret/b", false),
            ("delete:Secrets", true),
        ] {
            let review = Review {
                show_values: false,
                forbid: vec![rule.to_owned().try_into().unwrap()],
            };
            let idle = review.idle_rules(|kind| kind != "Secrets", &objects);
            assert_eq!(!idle.is_empty(), is_idle, "{rule}");
        }
        for bad in [
            "",
            "delete",
            "remove:Service",
            "delete:",
            "delete:Service/",
            "delete: Service",
            "delete:Service/a*",
        ] {
            assert!(Rule::try_from(bad.to_owned()).is_err(), "{bad}");
        }
    }
}
