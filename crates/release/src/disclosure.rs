//! Which values a preview may show. No I/O.
//!
//! A chart can turn a secret into anything, so no search for it is enough. A new value is shown
//! only as far as a render with other secrets and other chance gives the same.

use std::collections::{BTreeMap, HashSet};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512, digest};
use helm::values::Values;
use manifest::{
    FieldPath, Object, ObjectKey, ObjectRef, Snapshot, diff::FieldChange, redact::Redactor,
};
use serde_json::Value;

pub const HIDDEN: &str = "(sensitive)";

/// A longer list or mapping is written as YAML, which can be compared line by line.
const ONE_LINE: usize = 80;

/// Renders with other secrets and other chance.
pub struct Decoy {
    pub(crate) objects: Snapshot,
    /// The same for the deployed revision: each of its objects, with the fields in which that differs.
    pub(crate) earlier: BTreeMap<ObjectKey, (Object, Vec<FieldPath>)>,
    /// Whether the deployed revision has values that the state does not show.
    pub(crate) had_secrets: bool,
}

pub struct Disclosure<'a> {
    decoy: Option<&'a Decoy>,
    redactor: Redactor,
}

impl<'a> Disclosure<'a> {
    /// Without a `decoy`, everything is hidden. `redactor` guards the old values that cannot be rendered again.
    pub fn new(decoy: Option<&'a Decoy>, redactor: &Redactor) -> Self {
        let digests = |secret: &str| {
            let algorithms = [&SHA1_FOR_LEGACY_USE_ONLY, &SHA256, &SHA512];
            let digests =
                algorithms.map(|algorithm| hex::encode(digest(algorithm, secret.as_bytes())));
            digests.into_iter().chain([hex::encode(secret)]).collect()
        };
        Self {
            decoy,
            redactor: redactor.for_values(digests),
        }
    }

    /// The old and the new value as text. `None` is an absent field.
    pub fn values(&self, object: &ObjectRef, field: &FieldChange) -> [Option<String>; 2] {
        let is_long = [&field.before, &field.after]
            .iter()
            .any(|value| value.to_string().len() > ONE_LINE);
        let text = |value: &Value| text(value, is_long);
        let [before, after] = [&field.before, &field.after].map(text);
        let is_secret = object.kind == "Secret" && !field.path.is_within(&["metadata"]);
        let decoy = self
            .decoy
            .and_then(|decoy| decoy.objects.get(object))
            .filter(|_| !is_secret);
        let Some(decoy) = decoy else {
            return [before, after].map(|value| value.map(|_| HIDDEN.to_owned()));
        };
        let earlier = (self
            .decoy
            .and_then(|decoy| decoy.earlier.get(&object.key())))
        .filter(|(_, tainted)| {
            tainted
                .iter()
                .any(|path| path.starts_with(&field.path) || field.path.starts_with(path))
        })
        .map(|(earlier, _)| text(field.path.find(earlier.json())).unwrap_or_default());
        let is_unchecked = (self.decoy)
            .is_some_and(|decoy| decoy.had_secrets && !decoy.earlier.contains_key(&object.key()));
        let decoy = text(field.path.find(decoy.json())).unwrap_or_default();
        let safe: HashSet<&str> = decoy.lines().collect();
        let (open, tainted): (Vec<&str>, Vec<&str>) = after
            .iter()
            .flat_map(|text| text.lines())
            .partition(|line| safe.contains(line));
        let [open, tainted] =
            [open, tainted].map(|lines| lines.into_iter().map(key_of).collect::<HashSet<_>>());
        // An old line may be the old form of a tainted one, unless it plainly sets something else.
        let was_open = |line: &str| {
            if let Some(earlier) = &earlier {
                return earlier.lines().any(|other| other == line);
            }
            let is_other_key = open.contains(key_of(line)) && !tainted.contains(key_of(line));
            safe.contains(line) || (!is_unchecked && (tainted.is_empty() || is_other_key))
        };
        [
            before.as_ref().map(|text| self.mask(text, was_open)),
            after
                .as_ref()
                .map(|text| self.mask(text, |line| safe.contains(line))),
        ]
    }

    /// The lines of `text` that `decoy` has too.
    pub(crate) fn beside(&self, text: &str, decoy: &str) -> String {
        self.mask(text, |line| {
            line.is_empty() || decoy.lines().any(|other| other == line)
        })
    }

    fn mask(&self, text: &str, is_open: impl Fn(&str) -> bool) -> String {
        // The second is how any PEM begins in base64.
        if text.contains("PRIVATE KEY-----") || text.contains("LS0tLS1CRUdJTi") {
            return HIDDEN.to_owned();
        }
        let lines = text
            .split_inclusive('\n')
            .map(|whole| match whole.lines().next() {
                Some(line) if !is_open(line) => [HIDDEN, &whole[line.len()..]].concat(),
                Some(_) | None => whole.to_owned(),
            });
        self.redactor.clean(&lines.collect::<String>())
    }
}

fn text(value: &Value, is_long: bool) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(_) | Value::Object(_) if is_long => Some(yaml::write(value)),
        other => Some(other.to_string()),
    }
}

/// What a line of a configuration file sets.
fn key_of(line: &str) -> &str {
    line.split_once(['=', ':']).map_or("", |(key, _)| key)
}

/// `values`, with each that is not among the `public` ones replaced by another of the same form.
pub fn decoys(values: &Values, public: &Values) -> Values {
    fn decoy(value: &Value, public: &Value) -> Value {
        let next = |character: char| match character {
            'z' => 'a',
            'Z' => 'A',
            '9' => '0',
            _ if character.is_ascii_alphanumeric() => char::from(character as u8 + 1),
            _ if character.is_ascii() => character,
            _ => 'x',
        };
        match value {
            _ if value == public => value.clone(),
            Value::String(text) if text.chars().all(|character| next(character) == character) => {
                format!("{text}x").into()
            }
            Value::String(text) => text.chars().map(next).collect::<String>().into(),
            Value::Bool(flag) => (!flag).into(),
            Value::Number(number) => (number.as_i64()).map_or_else(
                || number.as_f64().map(|float| float + 1.0).into(),
                |integer| (integer ^ 1).into(),
            ),
            Value::Array(items) => (0_usize..)
                .zip(items)
                .map(|(at, item)| decoy(item, &public[at]))
                .collect(),
            Value::Object(map) => Value::Object(
                map.iter()
                    .map(|(key, item)| (key.clone(), decoy(item, &public[key])))
                    .collect(),
            ),
            Value::Null => Value::Null,
        }
    }
    let pair = |(key, value): (&String, &Value)| {
        (
            key.clone(),
            decoy(value, public.get(key).unwrap_or(&Value::Null)),
        )
    };
    values.iter().map(pair).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(kind: &str, [before, after, decoy]: [Value; 3]) -> [String; 2] {
        let object = Object::from(
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, "data": decoy}),
        );
        let mut redactor = Redactor::default();
        redactor.add("hunter2 old");
        let field = FieldChange {
            path: FieldPath::default().field("data"),
            before,
            after,
        };
        let decoy = Decoy {
            objects: Snapshot::from_iter([object.clone()]),
            earlier: BTreeMap::new(),
            had_secrets: false,
        };
        let values = Disclosure::new(Some(&decoy), &redactor).values(&object.reference(), &field);
        values.map(|value| value.unwrap_or("absent".into()))
    }

    #[test]
    fn a_value_is_shown_only_as_far_as_no_secret_can_have_shaped_it() {
        let digest = hex::encode(digest(&SHA256, b"hunter2 old"));
        for (kind, values, expected) in [
            ("ConfigMap", [json!(1), json!(2), json!(2)], ["1", "2"]),
            (
                "Secret",
                [json!("a"), json!("b"), json!("b")],
                [HIDDEN, HIDDEN],
            ),
            (
                "ConfigMap",
                [json!("rot13"), json!("ebg13"), json!("other")],
                [HIDDEN, HIDDEN],
            ),
            (
                "ConfigMap",
                [
                    json!("mtu=1\nkey=x1\n"),
                    json!("mtu=2\nkey=x2\n"),
                    json!("mtu=2\nkey=y3\n"),
                ],
                ["mtu=1\n(sensitive)\n", "mtu=2\n(sensitive)\n"],
            ),
            (
                "ConfigMap",
                [json!(digest), Value::Null, Value::Null],
                [HIDDEN, "absent"],
            ),
            (
                "ConfigMap",
                [json!("db://u:hunter2+old@h"), json!("none"), json!("none")],
                ["db://u:(sensitive)@h", "none"],
            ),
            (
                "ConfigMap",
                [json!("dXNlcjpodW50ZXIyIG9sZA=="), Value::Null, Value::Null],
                ["dXNlcjpo(sensitive)ZA==", "absent"],
            ),
        ] {
            assert_eq!(shown(kind, values), expected);
        }
    }

    #[test]
    fn each_secret_gets_another_value_and_nothing_else_does() {
        let map = |value: Value| value.as_object().unwrap().clone();
        let values = map(json!({"a": {"open": "x", "key": "Az9-"}, "list": [1, 7], "marks": "--"}));
        let public = map(json!({"a": {"open": "x"}, "list": [1]}));
        assert_eq!(
            decoys(&values, &public),
            map(json!({"a": {"open": "x", "key": "Ba0-"}, "list": [1, 6], "marks": "--x"}))
        );
    }
}
