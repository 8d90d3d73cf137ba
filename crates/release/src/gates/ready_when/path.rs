//! A path to a field of an object, as users write it.

use std::{fmt, str::FromStr};

use serde_json::Value;

/// As in `status.ingress[0].ip`, `status.conditions[type=Ready].reason` or `data["tls.crt"]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    text: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Step {
    Key(String),
    Index(usize),
    /// The first item whose field has this value.
    Item(String, String),
}

impl Path {
    pub(super) fn find<'a>(&self, object: &'a Value) -> &'a Value {
        self.steps.iter().fold(object, |value, step| match step {
            Step::Key(key) => &value[key],
            Step::Index(index) => &value[index],
            Step::Item(key, wanted) => (value.as_array().into_iter().flatten())
                .find(|item| is(&item[key], wanted))
                .unwrap_or(&Value::Null),
        })
    }

    pub(super) fn is_in_status(&self) -> bool {
        matches!(self.steps.first(), Some(Step::Key(key)) if key == "status")
    }
}

/// Whether a string, a number or a boolean is spelled `wanted`.
pub(super) fn is(value: &Value, wanted: &str) -> bool {
    match value {
        Value::String(text) => text == wanted,
        Value::Number(number) => wanted.parse().ok() == number.as_f64(),
        Value::Bool(flag) => wanted.parse() == Ok(*flag),
        Value::Null | Value::Array(_) | Value::Object(_) => false,
    }
}

/// The text is not a path from this byte on.
#[derive(Debug, PartialEq, Eq)]
pub struct Invalid(pub usize);

impl FromStr for Path {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (mut rest, mut steps) = (text, Vec::new());
        while !rest.is_empty() || steps.is_empty() {
            let step = match (rest.strip_prefix('['), rest.strip_prefix('.')) {
                (Some(inside), _) => bracket(inside),
                (None, Some(after)) => key(after),
                (None, None) => key(rest).filter(|_| steps.is_empty()),
            };
            let (step, after) = step.ok_or(Invalid(text.len() - rest.len()))?;
            steps.push(step);
            rest = after;
        }
        Ok(Self {
            text: text.to_owned(),
            steps,
        })
    }
}

fn word(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_alphanumeric() && !"-_/".contains(c));
    Some(text.split_at(end.unwrap_or(text.len()))).filter(|(word, _)| !word.is_empty())
}

fn key(text: &str) -> Option<(Step, &str)> {
    word(text).map(|(key, rest)| (Step::Key(key.to_owned()), rest))
}

fn quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|c| "\"'".contains(*c))?;
    let (inside, rest) = text[1..].split_once(quote)?;
    Some((inside, rest.strip_prefix(']')?))
}

/// What follows a `[`.
fn bracket(text: &str) -> Option<(Step, &str)> {
    if let Some((key, rest)) = quoted(text) {
        return Some((Step::Key(key.to_owned()), rest));
    }
    let (first, rest) = word(text)?;
    let Some(rest) = rest.strip_prefix('=') else {
        return Some((Step::Index(first.parse().ok()?), rest.strip_prefix(']')?));
    };
    let (value, rest) =
        quoted(rest).or_else(|| rest.split_once(']').filter(|_| !rest.starts_with('=')))?;
    Some((Step::Item(first.to_owned(), value.to_owned()), rest))
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_reach_keys_and_items_and_anything_else_is_refused_where_it_goes_wrong() {
        let object = json!({"a": [{"k": "x]", "v": 1}, {"k": 80, "v": 2}], "b": {"c.d/e": 3}});
        for (text, found) in [
            ("a[0].v", json!(1)),
            (".a[k=80].v", json!(2)),
            ("a[k='x]'].v", json!(1)),
            (r#"b["c.d/e"]"#, json!(3)),
            ("a[7].v.w", json!(null)),
            ("b[0]", json!(null)),
        ] {
            assert_eq!(
                *text.parse::<Path>().unwrap().find(&object),
                found,
                "{text}"
            );
        }
        for (text, at) in [
            ("", 0),
            ("{.a}", 0),
            ("a.", 1),
            ("a..b", 1),
            ("a[*]", 1),
            ("a[0", 1),
            ("a[0]b", 4),
            ("a[k==x]", 1),
            ("é b", 2),
        ] {
            assert_eq!(text.parse::<Path>(), Err(Invalid(at)), "{text}");
        }
    }
}
