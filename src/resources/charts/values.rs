//! The values arguments as one map, merged in the order that `helm_release` uses.

use helm::{
    set::{self, Typing},
    values::{self, Values},
};
use manifest::{FieldPath, redact::Redactor};
use serde_json::Value;

use super::{SetEntry, ValueArguments, preset};
use crate::{resources::report::sentence, terraform::Diagnostic};

const COMMA: &str = r#"the value has a comma, or text after a list, which starts a new name=value pair as it does in `helm --set`. For a comma in a string, write "a\\,b" or use `values`. For a list, use `set_list`"#;

pub struct UserValues {
    pub values: Values,
    /// Knows every value, and which of them are secret.
    pub redactor: Redactor,
}

/// One for all the arguments, since each of many entries could fill its own.
#[derive(Default)]
struct Budget {
    yaml: yaml::Budget,
    set: set::Budget,
}

impl UserValues {
    /// `server` is the API server's URL, which a preset may need.
    pub fn new(
        arguments: &ValueArguments,
        write_only: &[SetEntry],
        server: Option<&str>,
    ) -> Result<Self, Diagnostic> {
        let mut redactor = Redactor::default();
        let budget = &mut Budget::default();
        let mut merged = arguments.values.as_ref().map_or_else(
            || Ok(Values::new()),
            |given| files(&given.0, &mut budget.yaml),
        )?;
        for (index, entry) in arguments.set.iter().enumerate() {
            Pair::of(entry).apply(&mut merged, "set", index, budget)?;
        }
        for (index, list) in arguments.set_list.iter().enumerate() {
            let items: Vec<&str> = list.value.iter().flatten().map(String::as_str).collect();
            let pair = Pair {
                name: &list.name,
                value: &format!("{{{}}}", items.join(",")),
                kind: None,
            };
            pair.apply(&mut merged, "set_list", index, budget)?;
        }
        for (index, entry) in arguments.set_sensitive.iter().enumerate() {
            let pair = Pair {
                name: &entry.name,
                value: entry.value.expose(),
                kind: entry.kind.as_deref(),
            };
            pair.apply(&mut merged, "set_sensitive", index, budget)?;
            pair.hide(&mut redactor);
        }
        // `helm_release` reads these into a map of their own, so that their lists replace.
        let mut hidden = Values::new();
        for (index, pair) in write_only.iter().map(Pair::of).enumerate() {
            pair.apply(&mut hidden, "set_wo", index, budget)?;
            pair.hide(&mut redactor);
        }
        values::merge(&mut merged, hidden);
        for (key, value) in &merged {
            redactor.add_values(value, &FieldPath::default().field(key));
        }
        let mut values = arguments
            .preset
            .map(|preset| preset::values(preset, &merged, server))
            .unwrap_or_default();
        values::merge(&mut values, merged);
        Ok(Self { values, redactor })
    }
}

fn files(given: &Value, budget: &mut yaml::Budget) -> Result<Values, Diagnostic> {
    let invalid = |detail: String| Diagnostic::error("Invalid values", detail).at("values");
    let Value::Array(items) = given else {
        return file(given, budget).map_err(|cause| invalid(format!("In values, {cause}.")));
    };
    let mut merged = Values::new();
    for (index, item) in items.iter().enumerate() {
        let next = file(item, budget)
            .map_err(|cause| invalid(format!("In values[{index}], {cause}.")).index(index))?;
        values::merge(&mut merged, next);
    }
    Ok(merged)
}

fn file(item: &Value, budget: &mut yaml::Budget) -> Result<Values, String> {
    match values::from_json(item.clone()) {
        Value::Null => Ok(Values::new()),
        Value::String(text) => {
            values::parse_within(&text, budget).map_err(|error| not_values(&text, &error))
        }
        Value::Object(map) => Ok(map),
        Value::Bool(_) | Value::Number(_) | Value::Array(_) => {
            Err("there is neither an object nor YAML text".to_owned())
        }
    }
}

/// The text is not quoted, since it may be a secret that was put in the wrong place.
fn not_values(text: &str, error: &values::Error) -> String {
    let text = text.trim();
    let is_one_line = matches!(error, values::Error::NotAMap { .. }) && !text.contains('\n');
    let is_file = [".yaml", ".yml", ".json", ".tpl", ".tftpl"]
        .iter()
        .any(|end| text.ends_with(end));
    if is_one_line && text.contains('=') && !text.contains("://") {
        "the text is a name=value pair, and not YAML. Write `name: value`, or move it to `set`"
            .into()
    } else if is_one_line && (is_file || text.contains(['/', '\\'])) {
        "the text looks like the name of a file, but `values` takes a file's content. Wrap the name in file(), as in values = [file(\"${path.module}/values.yaml\")]".into()
    } else {
        error.to_string()
    }
}

struct Pair<'a> {
    name: &'a str,
    value: &'a str,
    kind: Option<&'a str>,
}

impl<'a> Pair<'a> {
    fn of(entry: &'a SetEntry) -> Self {
        Self {
            name: &entry.name,
            value: entry.value.as_deref().unwrap_or_default(),
            kind: entry.kind.as_deref(),
        }
    }

    fn apply(
        &self,
        target: &mut Values,
        attribute: &str,
        index: usize,
        budget: &mut Budget,
    ) -> Result<(), Diagnostic> {
        self.assign(target, budget).map_err(|cause| {
            // A name with = holds a value too.
            let name = self.name.split_inclusive('=').next().unwrap_or_default();
            let name: String = name.chars().take(200).collect();
            let detail = sentence(&format!(
                "in {attribute}[{index}], named \"{name}\", {cause}"
            ));
            Diagnostic::error(format!("Invalid entry in {attribute}"), detail)
                .at(attribute)
                .index(index)
        })
    }

    fn assign(&self, target: &mut Values, budget: &mut Budget) -> Result<(), String> {
        let Self { name, value, kind } = self;
        let typing = match kind.unwrap_or_default() {
            "" | "auto" => Typing::Inferred,
            "string" => Typing::String,
            "literal" => {
                let mut parsed =
                    values::parse_within(&format!("{name}: {value}"), &mut budget.yaml)
                        .map_err(|error| error.to_string())?;
                target.insert(
                    (*name).to_owned(),
                    parsed.remove(*name).unwrap_or_else(|| (*value).into()),
                );
                return Ok(());
            }
            _ => return Err("`type` must be \"auto\", \"string\" or \"literal\"".to_owned()),
        };
        set::apply_within(target, &format!("{name}={value}"), typing, &mut budget.set).map_err(
            |error| match error {
                set::Error::NoValue if !name.contains([',', '=']) && !name.ends_with('\\') => {
                    COMMA.into()
                }
                error => error.to_string(),
            },
        )
    }

    /// The value as written, and as it reads once escapes and lists are resolved.
    fn hide(&self, redactor: &mut Redactor) {
        redactor.add(self.value);
        // After a comma, a part of the value is a key, which a warning may name.
        for pair in self.value.split([',', '}']).skip(1) {
            let key = pair.split_once('=').map_or("", |(key, _)| key);
            key.split(['.', '[']).for_each(|part| redactor.add(part));
        }
        let mut alone = Values::new();
        if self.assign(&mut alone, &mut Budget::default()).is_ok() {
            redactor.add_all(&Value::Object(alone));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(arguments: Value, write_only: Value) -> Result<UserValues, Diagnostic> {
        let write_only: Vec<SetEntry> = serde_json::from_value(write_only).unwrap();
        UserValues::new(
            &serde_json::from_value(arguments).unwrap(),
            &write_only,
            Some("https://[2001:db8::1]:6443"),
        )
    }

    #[test]
    fn later_arguments_win_and_numbers_keep_helms_two_types() {
        let arguments = json!({
            "values": ["a: 1\nb: {x: 1, z: 1}\nlist: [1, 2]", null, {"b": {"z": 2}}],
            "set": [{"name": "c", "value": "3"}, {"name": "d", "value": "4", "type": "string"}, {"name": "e", "value": "set"},
                {"name": "f.g", "value": "[1]", "type": "literal"}],
            "set_list": [{"name": "e", "value": ["x", null, "5"]}],
            "set_sensitive": [{"name": "h\\.i[1]", "value": "s\\,t"}],
        });
        assert_eq!(
            Value::Object(
                merged(arguments, json!([{"name": "list[0]", "value": "w"}]))
                    .unwrap()
                    .values
            ),
            json!({"a": 1.0, "b": {"x": 1.0, "z": 2.0}, "c": 3, "d": "4", "e": ["x", 5], "f.g": [1.0], "h.i": [null, "s,t"], "list": ["w"]})
        );
    }

    #[test]
    fn a_secret_is_known_as_written_and_as_read() {
        let found = merged(
            json!({}),
            json!([{"name": "a[0].key", "value": "hunter\\,two"}]),
        )
        .unwrap();
        assert_eq!(
            found.redactor.clean("hunter\\,two hunter,two"),
            "(sensitive) (sensitive)"
        );
    }

    #[test]
    fn an_error_points_at_its_entry_without_the_value() {
        let error = merged(
            json!({"set_sensitive": [{"name": "a", "value": "hunter,two"}]}),
            json!([]),
        )
        .err()
        .unwrap();
        assert!(
            error
                .detail
                .starts_with("In set_sensitive[0], named \"a\", the value has a comma")
                && !error.detail.contains("two"),
            "{error}"
        );
    }

    #[test]
    fn text_that_is_no_map_is_explained_by_what_it_looks_like() {
        for (text, words) in [
            ("values.yaml", "Wrap the name in file()"),
            ("./config/hunter2\n", "Wrap the name in file()"),
            ("a.b=hunter2", "move it to `set`"),
            ("- hunter2", "must be a map"),
        ] {
            let detail = merged(json!({"values": [text]}), json!([]))
                .err()
                .unwrap()
                .detail;
            assert!(
                detail.contains(words) && !detail.contains("hunter2"),
                "{detail}"
            );
        }
    }

    #[test]
    fn a_preset_lies_below_the_users_values() {
        let talos = merged(
            json!({"preset": "talos", "values": {"cgroup": {"hostRoot": "/x"}}}),
            json!([]),
        )
        .unwrap()
        .values;
        assert_eq!(
            talos["cgroup"],
            json!({"autoMount": {"enabled": false}, "hostRoot": "/x"})
        );
        assert_eq!(talos["k8sServicePort"], 7445.0);
    }

    #[test]
    fn kubeadm_fills_the_endpoint_only_where_it_is_needed_and_missing() {
        let endpoint = |values: Value| {
            let merged = Value::Object(
                merged(json!({"preset": "kubeadm", "values": values}), json!([]))
                    .unwrap()
                    .values,
            );
            json!([merged["k8sServiceHost"], merged["k8sServicePort"]])
        };
        assert_eq!(
            endpoint(json!({"kubeProxyReplacement": true})),
            json!(["2001:db8::1", 6443.0])
        );
        assert_eq!(
            endpoint(json!({"kubeProxyReplacement": "true", "k8sServiceHost": "auto"})),
            json!(["auto", null])
        );
        assert_eq!(endpoint(json!({})), json!([null, null]));
    }

    #[test]
    fn indexes_and_aliases_are_bounded_over_all_entries() {
        let entries = |name: fn(usize) -> String| -> Value {
            (0..2000)
                .map(|n| json!({"name": name(n), "value": "x"}))
                .collect()
        };
        assert!(merged(json!({"set": entries(|n| format!("a[{n}]"))}), json!([])).is_ok());
        let sparse = entries(|n| format!("a{n}[65536]"));
        let flow = format!("[&a {}, {}]", "x".repeat(100_000), "*a,".repeat(100));
        let literal = json!({"name": "a", "value": flow, "type": "literal"});
        for (arguments, write_only, place, limit) in [
            (
                json!({"set": sparse}),
                json!([]),
                "set[15]",
                "1048576 list items",
            ),
            (
                json!({"set": [sparse[0]]}),
                sparse,
                "set_wo[14]",
                "1048576 list items",
            ),
            (
                json!({"values": vec![format!("a: {flow}"); 9]}),
                json!([]),
                "values[6]",
                "64 MiB",
            ),
            (
                json!({"set": vec![literal; 9]}),
                json!([]),
                "set[6]",
                "64 MiB",
            ),
        ] {
            let detail = merged(arguments, write_only).err().unwrap().detail;
            assert!(detail.contains(place) && detail.contains(limit), "{detail}");
        }
    }
}
