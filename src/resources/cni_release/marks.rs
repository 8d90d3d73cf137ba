//! What stands in the state for values that Helm has set. Those are not copied, since they may be secret. No I/O.

use helm::values::{Values, as_stored};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    resources::charts::{SetEntry, UserValues, ValueArguments},
    terraform::{Attributes, Diagnostic, Dynamic},
};

/// Added to `values`.
const CHANGED: &str = "# Helm has changed the values of this release.";
/// All of `values`, after an import.
pub const IMPORTED: &str = "# The release keeps the values that Helm has stored.";
/// The value of an entry of `set`, `set_list` or `set_sensitive`.
const ENTRY: &str = "(changed by Helm)";

#[derive(Deserialize, JsonSchema)]
struct ValuesArgument {
    values: Option<Dynamic>,
}

/// Whether the deployed values stand in the place of `values`.
pub fn is_on_values(arguments: &Attributes) -> bool {
    let given = arguments.known::<ValuesArgument>().ok().flatten();
    (given.and_then(|given| given.values))
        .is_some_and(|values| values.0 == IMPORTED || values.0.to_string().contains(CHANGED))
}

/// For a local chart, which could not meet the version itself.
pub fn for_version(version: &str) -> String {
    format!("{version} {ENTRY}")
}

pub fn is_on_version(version: &str) -> bool {
    version.ends_with(ENTRY)
}

/// Returns whether the type of `values` has room for a mark.
pub fn put_on_values(arguments: &mut Attributes) -> bool {
    arguments.append("values", "#", CHANGED)
}

/// Marks each entry whose key has another value in `deployed` than in `stated`.
pub fn put_on_entries(
    arguments: &mut Attributes,
    stated: &Values,
    deployed: &Values,
) -> Result<(), Diagnostic> {
    let [stated, deployed] = [stated, deployed].map(|values| Value::from(as_stored(values)));
    let differs = |name: &str, kind: Option<&String>| {
        let entry = SetEntry {
            name: name.to_owned(),
            value: Some(ENTRY.to_owned()),
            kind: kind.cloned(),
        };
        UserValues::new(&ValueArguments::default(), &[entry], None).is_ok_and(|alone| {
            let key = Value::from(alone.values);
            filled(&key, Some(&stated)) != filled(&key, Some(&deployed))
        })
    };
    let given: ValueArguments = arguments.get()?;
    let set = (given.set.iter()).map(|entry| differs(&entry.name, entry.kind.as_ref()));
    let lists = (given.set_list.iter()).map(|entry| differs(&entry.name, None));
    let secrets =
        (given.set_sensitive.iter()).map(|entry| differs(&entry.name, entry.kind.as_ref()));
    for (name, which, mark) in [
        ("set", set.collect::<Vec<_>>(), json!(ENTRY)),
        ("set_list", lists.collect(), json!([ENTRY])),
        ("set_sensitive", secrets.collect(), json!(ENTRY)),
    ] {
        for index in (0..which.len()).filter(|index| which[*index]) {
            arguments.set_in_entry(name, index, "value", &mark);
        }
    }
    Ok(())
}

/// Whether some of `values` come from marked entries.
pub fn are_in(values: &Values) -> bool {
    fill(values, &Values::new()) != *values
}

/// `values`, with what is `deployed` in the place of each marked entry.
pub fn fill(values: &Values, deployed: &Values) -> Values {
    let pair =
        |(key, ours): (&String, &Value)| Some((key.clone(), filled(ours, deployed.get(key))?));
    values.iter().filter_map(pair).collect()
}

/// `None` where Helm has removed all that there was.
fn filled(ours: &Value, theirs: Option<&Value>) -> Option<Value> {
    match ours {
        Value::String(text) if text == ENTRY => theirs.cloned(),
        Value::Array(items) if items == &[ENTRY] => theirs.cloned(),
        Value::Array(items) => {
            let item = |(at, item)| filled(item, theirs.and_then(|list| list.get(at)));
            Some(
                items
                    .iter()
                    .enumerate()
                    .map(item)
                    .map(Option::unwrap_or_default)
                    .collect(),
            )
        }
        Value::Object(map) if !map.is_empty() => {
            let none = Values::new();
            let map = fill(map, theirs.and_then(Value::as_object).unwrap_or(&none));
            (!map.is_empty()).then(|| map.into())
        }
        other => Some(other.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_takes_what_is_deployed_and_all_else_stays() {
        let deployed = json!({"a": {"b": 2, "c": 2}, "list": [{"x": 2}, 2]});
        for (ours, expected) in [
            (
                json!({"a": {"b": ENTRY, "c": 1}}),
                json!({"a": {"b": 2, "c": 1}}),
            ),
            (json!({"a": ENTRY}), json!({"a": {"b": 2, "c": 2}})),
            (json!({"list": [ENTRY]}), json!({"list": [{"x": 2}, 2]})),
            (
                json!({"list": [{"x": ENTRY}, 1]}),
                json!({"list": [{"x": 2}, 1]}),
            ),
            (
                json!({"gone": {"b": ENTRY}, "empty": {}, "null": null}),
                json!({"empty": {}, "null": null}),
            ),
        ] {
            let [ours, deployed, expected] =
                [&ours, &deployed, &expected].map(|map| map.as_object().unwrap());
            assert_eq!(fill(ours, deployed), *expected);
            assert!(are_in(ours) && !are_in(expected));
        }
    }
}
