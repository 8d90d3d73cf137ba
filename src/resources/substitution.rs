//! `${VAR}` in manifests, as `clusterctl` fills it, except that a value can never break the YAML.
//!
//! Each variable is swapped for a marker before the text is parsed, and the markers for values
//! afterwards. A variable that is a whole unquoted scalar takes the type that its value spells, as
//! `replicas: ${COUNT}` and `cidrBlocks: ${CIDRS}` need. Anywhere else it is text.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;

use crate::terraform::Secret;

/// A private-use character, which YAML takes as plain text and no manifest has.
const MARK: char = '\u{f8fe}';

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\$\{|\$\{ *([A-Za-z_]\w*) *(?:(:?[=-])((?:[^{}\n]|\{[^{}\n]*\})*))?\}|\$\{")
        .expect("the pattern is valid")
});

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "it uses ${{{0}}}, which `substitutions` does not set. If that is a shell's own variable, write $${{{0}}}"
    )]
    Unset(String),
    #[error(
        "it has a `${{` that is neither ${{VAR}} nor ${{VAR:=default}}. If that is a shell's own, write `$${{`"
    )]
    Unsupported,
}

enum Slot<'a> {
    Text(&'a str),
    /// Typed if it turns out to be a whole scalar.
    Bare(&'a str),
    /// All that stands between `[` and `]`, so that it may hold several items.
    Items(&'a str),
    /// An error only if it survives parsing, which one in a comment does not.
    Faulty(Option<String>),
}

/// The variables of one text, between marking and filling.
pub struct Slots<'a> {
    variables: &'a BTreeMap<String, Secret>,
    slots: Vec<Slot<'a>>,
}

impl<'a> Slots<'a> {
    pub fn new(variables: &'a BTreeMap<String, Secret>) -> Self {
        Self {
            variables,
            slots: Vec::new(),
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
        let name = found.get(1).map(|name| name.as_str());
        let value = name
            .and_then(|name| self.variables.get(name))
            .map(Secret::expose);
        let empty_is_unset = found
            .get(2)
            .is_some_and(|operator| operator.as_str().starts_with(':'));
        let (before, after) = (
            text[..whole.start()].trim_end(),
            text[whole.end()..].trim_start(),
        );
        let slot = match (
            value.filter(|value| !(empty_is_unset && value.is_empty())),
            found.get(3),
        ) {
            _ if whole.as_str() == "$${" => return "${".to_owned(),
            (None, Some(default)) => return self.mark(default.as_str()),
            (None, None) => Slot::Faulty(name.map(str::to_owned)),
            (Some(value), _)
                if ["\"", "'", "|-", ">-"]
                    .iter()
                    .any(|start| before.ends_with(start)) =>
            {
                Slot::Text(value)
            }
            (Some(value), _) if before.ends_with('[') && after.starts_with(']') => {
                Slot::Items(value)
            }
            (Some(value), _) => Slot::Bare(value),
        };
        self.slots.push(slot);
        format!("{MARK}{}{MARK}", self.slots.len() - 1)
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
        let text = |slots: &mut Self, text: &str| {
            let marked = slots.mark(text);
            slots.fill_text(&marked)
        };
        Ok(match value {
            Value::String(string) => Value::String(text(self, string)?),
            Value::Array(items) => items
                .iter()
                .map(|item| self.fill_object(item))
                .collect::<Result<_, _>>()?,
            Value::Object(map) => {
                let entries = map
                    .iter()
                    .map(|(key, item)| Ok((text(self, key)?, self.fill_object(item)?)));
                Value::Object(entries.collect::<Result<_, Error>>()?)
            }
            scalar => scalar.clone(),
        })
    }

    fn whole(&self, text: &str) -> Option<&Slot<'a>> {
        self.slots.get(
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
                .and_then(|index| self.slots.get(index));
            filled += match slot {
                Some(Slot::Text(value) | Slot::Bare(value) | Slot::Items(value)) => value,
                Some(Slot::Faulty(name)) => {
                    return Err(name.clone().map_or(Error::Unsupported, Error::Unset));
                }
                None => piece,
            };
        }
        Ok(filled)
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
        let text = "a: ${A:=[\"x\"]}\nb: ${E:=${N}}\nc: echo $${HOME} $PATH\n# ${UNSET}\n";
        assert_eq!(
            substitute(text, &[("E", ""), ("N", "1")]).unwrap(),
            json!({"a": ["x"], "b": 1, "c": "echo ${HOME} $PATH"})
        );
    }

    #[test]
    fn what_cannot_be_filled_is_an_error() {
        assert_eq!(
            substitute("a: ${FLAVOR}", &[]),
            Err(Error::Unset("FLAVOR".into()))
        );
        assert_eq!(
            substitute("a: ${F##*/}", &[("F", "x")]),
            Err(Error::Unsupported)
        );
    }
}
