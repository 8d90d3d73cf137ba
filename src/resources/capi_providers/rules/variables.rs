//! `${VAR}` in components, which is filled in the text, as clusterctl fills it.
//!
//! Unlike a class, components rely on that: one of AWS's variables expands to a key and its value.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::{resources::substitution::Slots, terraform::Secret};

pub type Values = BTreeMap<String, Secret>;

static USE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\$|\$\{ *#?([A-Za-z_][A-Za-z0-9_]*) *(:?[=-]|[#%/:])?")
        .expect("the pattern is valid")
});

/// What becomes of a variable that has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unset {
    Missing,
    /// Each of its uses has a default.
    Defaulted,
    Empty,
}

/// The variables of a text. To clusterctl one is optional if its first use takes any argument.
pub fn used(text: &str) -> BTreeMap<&str, Unset> {
    let mut found = BTreeMap::new();
    for captures in USE.captures_iter(text) {
        let Some(name) = captures.get(1) else {
            continue;
        };
        let unset = match captures.get(2).map(|operator| operator.as_str()) {
            None => Unset::Missing,
            Some(operator) if operator.ends_with(['=', '-']) => Unset::Defaulted,
            Some(_) => Unset::Empty,
        };
        let first = found.entry(name.as_str()).or_insert(unset);
        if *first == Unset::Defaulted && unset != Unset::Defaulted {
            *first = Unset::Empty;
        }
    }
    found
}

/// A line break could end the scalar that the value is meant for, and begin another field or object.
pub fn has_line_break(value: &Secret) -> bool {
    let breaks = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
    value
        .expose()
        .trim_end_matches(['\r', '\n'])
        .contains(breaks)
}

/// A value loses the line break that ends it, as it does in a shell's `$(cat file)`.
pub fn fill(text: &str, values: &Values) -> Result<String, String> {
    let given = used(text).into_iter().filter_map(|(name, unset)| {
        let value = values.get(name).map(Secret::expose);
        let value = value.or((unset == Unset::Empty).then_some(""))?;
        let value = value.trim_end_matches(['\r', '\n']);
        Some((name.to_owned(), value.to_owned().into()))
    });
    let given: Values = given.collect();
    match Slots::new(&given).fill_object(&text.into()) {
        Ok(Value::String(text)) => Ok(text),
        Ok(other) => Ok(other.to_string()),
        Err(error) => Err(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_first_use_makes_a_variable_required() {
        let found = used("${A} ${ B } ${C:=x} ${D:=${E}} ${D} ${F/#a/b} $${G} ${A:=x} ${H^^}");
        let required = found.iter().filter(|(_, unset)| **unset == Unset::Missing);
        assert_eq!(
            required.map(|(name, _)| *name).collect::<Vec<_>>(),
            ["A", "B", "E", "H"]
        );
        assert!(!found.contains_key("G"));
    }

    #[test]
    fn a_variable_can_expand_to_a_key_and_its_value_or_to_nothing() {
        let text = r#"${ROLE/#arn/role-arn: arn}|${ROLE:=""}|${GATE:=false}|$$(POD)"#;
        let role = Values::from([("ROLE".into(), "arn:x\n".to_owned().into())]);
        assert_eq!(
            fill(text, &role).unwrap(),
            "role-arn: arn:x|arn:x|false|$(POD)"
        );
        assert_eq!(fill(text, &Values::new()).unwrap(), r#"|""|false|$(POD)"#);
    }
}
