//! `${VAR}` in manifests, as `clusterctl` fills it, except that a value can never break the YAML.
//!
//! Each variable is swapped for a marker before the text is parsed, and the markers for values
//! afterwards. A variable that is a whole unquoted scalar takes the type that its value spells, as
//! `replicas: ${COUNT}` and `cidrBlocks: ${CIDRS}` need. Anywhere else it is text.

mod functions;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde_json::Value;

use crate::terraform::Secret;

/// A private-use character, which YAML takes as plain text and no manifest has.
const MARK: char = '\u{f8fe}';

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let operators = r":?[=-]|##?|%%?|/[/#%]?|\^\^?|,,?|:";
    let argument = r"(?:[^{}]|\{[^{}]*\})*";
    let variable = format!(r"\$\{{ *(#)?([A-Za-z_]\w*) *(?:({operators})({argument}))?\}}");
    Regex::new(&format!(r"\$\$|{variable}|\$\{{")).expect("the pattern is valid")
});

static ASSIGNS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\$\{ *\w+ *)=").expect("the pattern is valid"));

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "it uses ${{{0}}}, which `substitutions` does not set. If that is a shell's own variable, write $${{{0}}}"
    )]
    Unset(String),
    #[error(
        "it has a `${{` that is not ${{VAR}}, ${{VAR:=default}} or one of clusterctl's functions on a variable. If that is a shell's own, write `$${{`"
    )]
    Unsupported,
}

enum Slot {
    Text(String),
    /// Typed if it turns out to be a whole scalar.
    Bare(String),
    /// All that stands between `[` and `]`, so that it may hold several items.
    Items(String),
    /// An error only if it survives parsing, which one in a comment does not.
    Faulty(Error),
}

/// The variables of one text, between marking and filling.
pub struct Slots<'a> {
    variables: &'a BTreeMap<String, Secret>,
    marked: Vec<Slot>,
    /// Every variable that was met.
    pub used: BTreeSet<String>,
}

impl<'a> Slots<'a> {
    pub fn new(variables: &'a BTreeMap<String, Secret>) -> Self {
        Self {
            variables,
            marked: Vec::new(),
            used: BTreeSet::new(),
        }
    }

    /// YAML text with markers in place of its variables. Lines stay where they are.
    pub fn mark(&mut self, text: &str) -> String {
        VARIABLE
            .replace_all(text, |found: &Captures| self.marker(text, found))
            .into_owned()
    }

    fn marker(&mut self, text: &str, found: &Captures) -> String {
        let whole = found.get_match();
        if whole.as_str() == "$$" {
            return "$".to_owned();
        }
        let [length, name, operator, argument] =
            [1, 2, 3, 4].map(|group| found.get(group).map(|text| text.as_str()));
        self.used.extend(name.map(str::to_owned));
        let value = name
            .and_then(|name| self.variables.get(name))
            .map(Secret::expose);
        let value = match (name, value, length, operator.zip(argument)) {
            (None, ..) | (_, _, Some(_), Some(_)) => Err(Error::Unsupported),
            (_, None, _, Some(("=" | "-" | ":=" | ":-", default)))
            | (_, Some(""), _, Some(("=" | ":=" | ":-", default))) => return self.mark(default),
            // clusterctl takes a function's arguments for a default, and published files count on that.
            (_, None, None, Some((operator, argument))) if !argument.is_empty() => {
                self.function("", operator, argument)
            }
            (Some(name), None, ..) => Err(Error::Unset(name.to_owned())),
            (_, Some(value), Some(_), _) => Ok(value.len().to_string()),
            (_, Some(value), _, None | Some(("=" | "-" | ":=" | ":-", _))) => Ok(value.to_owned()),
            (_, Some(value), _, Some((operator, argument))) => {
                self.function(value, operator, argument)
            }
        };
        let (before, after) = (
            text[..whole.start()].trim_end(),
            text[whole.end()..].trim_start(),
        );
        let slot = match value {
            Err(error) => Slot::Faulty(error),
            Ok(value)
                if ["\"", "'", "|-", ">-"]
                    .iter()
                    .any(|start| before.ends_with(start)) =>
            {
                Slot::Text(value)
            }
            Ok(value) if before.ends_with('[') && after.starts_with(']') => Slot::Items(value),
            Ok(value) => Slot::Bare(value),
        };
        self.marked.push(slot);
        format!("{MARK}{}{MARK}", self.marked.len() - 1)
    }

    fn function(&mut self, value: &str, operator: &str, text: &str) -> Result<String, Error> {
        let arguments = functions::arguments(operator, text).into_iter();
        let arguments: Result<Vec<_>, _> = arguments.map(|text| self.substitute(&text)).collect();
        functions::apply(value, operator, &arguments?).ok_or(Error::Unsupported)
    }

    fn substitute(&mut self, text: &str) -> Result<String, Error> {
        let marked = self.mark(text);
        self.fill_text(&marked)
    }

    /// The variables without a value whose markers are in `text`.
    pub fn unset_in(&self, text: &str) -> Vec<String> {
        let markers = text.split(MARK).skip(1).step_by(2);
        let unset = |marker: &str| match self.marked.get(marker.parse::<usize>().ok()?)? {
            Slot::Faulty(Error::Unset(name)) => Some(name.clone()),
            _ => None,
        };
        markers.filter_map(unset).collect()
    }

    /// Fills the markers in parsed YAML.
    pub fn fill(&self, value: Value) -> Result<Value, Error> {
        Ok(match value {
            Value::String(text) => match self.whole(&text) {
                Some(Slot::Bare(value)) => typed(value),
                _ => Value::String(self.fill_text(&text)?),
            },
            Value::Array(items) => {
                if let [Value::String(only)] = &items[..]
                    && let Some(Slot::Items(value)) = self.whole(only)
                    && let list @ Value::Array(_) = typed(&format!("[{value}]"))
                {
                    return Ok(list);
                }
                items
                    .into_iter()
                    .map(|item| self.fill(item))
                    .collect::<Result<_, _>>()?
            }
            Value::Object(map) => {
                let entries = map
                    .into_iter()
                    .map(|(key, item)| Ok((self.fill_text(&key)?, self.fill(item)?)));
                Value::Object(entries.collect::<Result<_, Error>>()?)
            }
            scalar => scalar,
        })
    }

    /// Substitutes in an HCL object, whose strings are always text.
    pub fn fill_object(&mut self, value: &Value) -> Result<Value, Error> {
        Ok(match value {
            Value::String(string) => Value::String(self.substitute(string)?),
            Value::Array(items) => items
                .iter()
                .map(|item| self.fill_object(item))
                .collect::<Result<_, _>>()?,
            Value::Object(map) => {
                let entries = map
                    .iter()
                    .map(|(key, item)| Ok((self.substitute(key)?, self.fill_object(item)?)));
                Value::Object(entries.collect::<Result<_, Error>>()?)
            }
            scalar => scalar.clone(),
        })
    }

    fn whole(&self, text: &str) -> Option<&Slot> {
        self.marked.get(
            text.strip_prefix(MARK)?
                .strip_suffix(MARK)?
                .parse::<usize>()
                .ok()?,
        )
    }

    fn fill_text(&self, text: &str) -> Result<String, Error> {
        let mut filled = String::new();
        for (position, piece) in text.split(MARK).enumerate() {
            let slot = piece
                .parse::<usize>()
                .ok()
                .filter(|_| position % 2 == 1)
                .and_then(|index| self.marked.get(index));
            filled += match slot {
                Some(Slot::Text(value) | Slot::Bare(value) | Slot::Items(value)) => value,
                Some(Slot::Faulty(error)) => return Err(error.clone()),
                None => piece,
            };
        }
        Ok(filled)
    }
}

/// The variables that `text` gives a default in clusterctl's usual way, which few scripts use.
pub fn with_defaults(text: &str) -> impl Iterator<Item = String> {
    VARIABLE.captures_iter(text).filter_map(|found| {
        let (name, operator) = (found.get(2)?.as_str(), found.get(3)?.as_str());
        (operator == ":=" && name == name.to_uppercase()).then(|| name.to_owned())
    })
}

/// Whether [`in_first_grammar`] may give another result.
pub fn may_differ(manifests: &Value) -> bool {
    let text = manifests.to_string();
    text.replace("$${", "").contains("$$") || ASSIGNS.is_match(&text)
}

/// `manifests` rewritten to give what the first release gave. There only `$${` was an escape, and `${V=d}` kept an empty value.
pub fn in_first_grammar(manifests: Value) -> Value {
    let keep = |text: &str| {
        let pieces = text.split("$${").map(|piece| {
            let piece = piece.replace('$', "$$").replace("$${", "${");
            ASSIGNS.replace_all(&piece, "$1-").into_owned()
        });
        pieces.collect::<Vec<_>>().join("$${")
    };
    match manifests {
        Value::String(text) => keep(&text).into(),
        Value::Array(items) => items.into_iter().map(in_first_grammar).collect(),
        Value::Object(map) => (map.into_iter())
            .map(|(key, item)| (keep(&key), in_first_grammar(item)))
            .collect(),
        scalar => scalar,
    }
}

/// A number, a boolean, null, a quoted string or a flow collection if the value spells one; else the text itself.
fn typed(value: &str) -> Value {
    let is_enclosed = [('[', ']'), ('{', '}'), ('"', '"'), ('\'', '\'')]
        .iter()
        .any(|(open, close)| value.starts_with(*open) && value.ends_with(*close));
    let is_word = value
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
    match yaml::first(value) {
        Ok(parsed) if is_enclosed => parsed,
        Ok(scalar @ (Value::Bool(_) | Value::Number(_))) if is_word => scalar,
        _ if value.is_empty() || value == "null" => Value::Null,
        _ => value.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn substitute(text: &str, variables: &[(&str, &str)]) -> Result<Value, Error> {
        let variables = variables
            .iter()
            .map(|(name, value)| ((*name).to_owned(), (*value).to_owned().into()))
            .collect();
        let mut slots = Slots::new(&variables);
        let marked = slots.mark(text);
        slots.fill(yaml::first(&marked).unwrap())
    }

    #[test]
    fn only_a_whole_unquoted_scalar_takes_a_type() {
        let text =
            "a: ${N}\nb: \"${N}\"\nc: v${N}\nd: ${L}\ne: [${K}]\nf: |-\n  ${N}\n${N}-key: x\n";
        assert_eq!(
            substitute(
                text,
                &[
                    ("N", "3"),
                    ("L", "[10.0.0.0/8]"),
                    ("K", "ssh-rsa a, ssh-rsa b")
                ]
            )
            .unwrap(),
            json!({"a": 3, "b": "3", "c": "v3", "d": ["10.0.0.0/8"], "e": ["ssh-rsa a", "ssh-rsa b"], "f": "3", "3-key": "x"})
        );
    }

    #[test]
    fn a_value_cannot_change_the_documents_shape() {
        for value in [
            "p: w #1",
            "x\nadmin: true",
            "it's \"so\"",
            "*star",
            "1 # one",
            "---",
            "${N}",
        ] {
            let filled = substitute("a: ${V}\nb: \"${V}\"\n", &[("V", value)]);
            assert_eq!(filled.unwrap(), json!({"a": value, "b": value}));
        }
    }

    #[test]
    fn defaults_are_template_text_and_escapes_stay() {
        let text = "a: ${A:=[\"x\"]}\nb: ${E:=${N}}\nc: echo $${HOME} $PATH\n# ${UNSET}\nd: ${E=2}\n${MORE:-e:\n  f: ${N}\n}";
        assert_eq!(
            substitute(text, &[("E", ""), ("N", "1")]).unwrap(),
            json!({"a": ["x"], "b": 1, "c": "echo ${HOME} $PATH", "d": 2, "e": {"f": 1}})
        );
    }

    #[test]
    fn what_cannot_be_filled_is_an_error() {
        assert_eq!(
            substitute("a: ${FLAVOR}", &[]),
            Err(Error::Unset("FLAVOR".into()))
        );
        for bad in [
            "${F:x}",
            "${F/a}",
            "${F:?why}",
            "${F#[}",
            "${F:0:1}",
            "${#F%a}",
            "${1}",
        ] {
            let filled = substitute(&format!("a: '{bad}'"), &[("F", "é")]);
            assert_eq!(filled, Err(Error::Unsupported), "{bad}");
        }
    }

    #[test]
    fn each_function_cuts_or_replaces_its_part() {
        let variables = [
            ("V", "v1.33.1"),
            ("P", "a/b/c.tar.gz"),
            ("U", "ÄB"),
            ("N", "3"),
        ];
        for (text, expected) in [
            ("${V%.*}", "v1.33"),
            ("${V%%.*}", "v1"),
            ("${V#v}", "1.33.1"),
            ("${V#x}", "v1.33.1"),
            ("${V#v[0-9]?}", "33.1"),
            ("${P#*/}", "b/c.tar.gz"),
            ("${P##*/}", "c.tar.gz"),
            ("${P%%/*}", "a"),
            ("${V:1}", "1.33.1"),
            ("${V:0:54}", "v1.33.1"),
            ("${V:1:${N}}", "1.3"),
            ("${V:99}", ""),
            ("${UNSET/#arn/role: arn}", ""),
            ("${V/./-}", "v1-33.1"),
            ("${V//./-}", "v1-33-1"),
            ("${V//./}", "v1331"),
            ("${V/#v/kube-${N}-}", "kube-3-1.33.1"),
            ("${V/#1/x}", "v1.33.1"),
            ("${V/%.1/.x}", "v1.33.x"),
            (r"${P//\//-}", "a-b-c.tar.gz"),
            (
                "${P^} ${P^^} ${U,} ${U,,}",
                "A/b/c.tar.gz A/B/C.TAR.GZ äB äb",
            ),
            ("${#V}", "7"),
            ("$$PID $$$$ $$${N} $${N} $N", "$PID $$ $3 ${N} $N"),
        ] {
            let filled = substitute(&format!("a: '{text}'"), &variables);
            assert_eq!(filled, Ok(json!({"a": expected})), "{text}");
        }
    }

    #[test]
    fn the_first_releases_grammar_can_be_had_back() {
        let text = in_first_grammar("a: $$ $$$ $x $${N} $$${N} ${N}${E=d}".into());
        let filled = substitute(text.as_str().unwrap(), &[("N", "3"), ("E", "")]);
        assert_eq!(filled, Ok(json!({"a": "$$ $$$ $x ${N} $${N} 3"})));
    }
}
