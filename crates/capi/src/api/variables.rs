//! A cluster's variables, checked against the definitions in its class.

use jsonschema::error::ValidationErrorKind;
use manifest::{Json, Object};
use serde_json::Value;

pub(super) struct Definitions<'a> {
    /// Each name, with the part that holds `required` and `schema`.
    known: Vec<(&'a str, &'a Value)>,
    /// A runtime extension may define more, which only an up-to-date status lists.
    is_complete: bool,
}

impl<'a> Definitions<'a> {
    pub fn of(class: &'a Object) -> Self {
        let mut known: Vec<_> = class
            .items("/spec/variables")
            .iter()
            .map(|v| (v.text("/name"), v))
            .collect();
        let discovers = class
            .items("/spec/patches")
            .iter()
            .any(|p| !p.at("/external/discoverVariablesExtension").is_null());
        let is_listed = class.generation() > 0 && class.is_observed();
        if discovers && is_listed {
            known = class
                .items("/status/variables")
                .iter()
                .map(|v| (v.text("/name"), v.at("/definitions/0")))
                .collect();
        }
        Self {
            known,
            is_complete: !discovers || is_listed,
        }
    }

    pub fn lacks(&self, name: &str) -> bool {
        self.is_complete && !self.known.iter().any(|(known, _)| *known == name)
    }

    /// The required variables that have no default and are not among `given`.
    pub fn missing(&self, given: &[Value]) -> Vec<String> {
        let is_needed = |definition: &Value| {
            definition.flag("/required")
                && definition.at("/schema/openAPIV3Schema/default").is_null()
        };
        let missing = self.known.iter().filter(|(name, definition)| {
            is_needed(definition) && !given.iter().any(|v| v["name"] == *name)
        });
        missing
            .map(|(name, _)| format!("the variable {name} is required and is not set"))
            .collect()
    }

    /// What is wrong with one `{name, value}`. Values are never quoted.
    pub fn faults(&self, variable: &Value) -> Vec<String> {
        let name = variable.text("/name");
        if self.lacks(name) {
            let names: Vec<_> = self.known.iter().map(|(name, _)| *name).collect();
            return vec![format!(
                "there is no variable {name}; the class has {}",
                listed(&names)
            )];
        }
        let Some((_, definition)) = self.known.iter().find(|(known, _)| *known == name) else {
            return Vec::new();
        };
        let mut schema = definition.at("/schema/openAPIV3Schema").clone();
        as_json_schema(&mut schema);
        // What this library cannot compile is left to the server, as are formats and CEL rules.
        let Ok(validator) = jsonschema::draft4::options()
            .should_validate_formats(false)
            .build(&schema)
        else {
            return Vec::new();
        };
        let faults = validator.iter_errors(&variable["value"]).map(|error| {
            let path = format!("{name}{}", error.instance_path().as_str().replace('/', "."));
            match error.kind() {
                ValidationErrorKind::AdditionalProperties { unexpected } => format!(
                    "the variable {path} has no field {}",
                    unexpected.join(" or ")
                ),
                _ => format!(
                    "the variable {path} does not fit its schema: {}",
                    error.masked_with("the value")
                ),
            }
        });
        faults.collect()
    }
}

/// Spells out what Cluster API adds to JSON Schema: unknown fields are refused, and defaults are filled in first.
fn as_json_schema(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    if let Some(properties) = keywords.get("properties").cloned() {
        if let Some(Value::Array(required)) = keywords.get_mut("required") {
            required.retain(|name| properties[name.text("")]["default"].is_null());
        }
        if keywords.get("x-kubernetes-preserve-unknown-fields") != Some(&Value::Bool(true)) {
            keywords
                .entry("additionalProperties")
                .or_insert(false.into());
        }
    }
    keywords.retain(|keyword, value| match keyword.as_str() {
        "required" => !value.items("").is_empty(),
        // These check the value with its defaults, which only the server has.
        "allOf" | "anyOf" | "oneOf" | "not" | "minProperties" => false,
        _ => true,
    });
    for (keyword, below) in keywords {
        match (keyword.as_str(), below) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(as_json_schema);
            }
            ("items" | "additionalProperties", below) => as_json_schema(below),
            _ => {}
        }
    }
}

pub(super) fn listed(names: &[&str]) -> String {
    if names.is_empty() {
        "none".to_owned()
    } else {
        names.join(", ")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::object;

    const CLASS: &str = "spec:
      variables:
      - {name: site, required: true, schema: {openAPIV3Schema: {type: string, pattern: '^[a-z]+$'}}}
      - {name: motd, required: true, schema: {openAPIV3Schema: {type: string, default: hello}}}
      - name: disk
        schema: {openAPIV3Schema: {type: object, required: [size, bus], properties: {
          size: {type: integer, maximum: 10, exclusiveMaximum: true}, bus: {type: string, default: scsi}}}}";

    fn faults(name: &str, value: &Value) -> String {
        Definitions::of(&object(CLASS))
            .faults(&json!({"name": name, "value": value}))
            .join("\n")
    }

    #[test]
    fn defaults_stand_in_for_required_values_at_any_depth() {
        assert_eq!(
            Definitions::of(&object(CLASS)).missing(&[]),
            ["the variable site is required and is not set"]
        );
        assert_eq!(faults("disk", &json!({"size": 9})), "");
    }

    #[test]
    fn faults_name_the_path_and_never_the_value() {
        assert_eq!(
            faults("disk", &json!({"size": "hunter2"})),
            r#"the variable disk.size does not fit its schema: the value is not of type "integer""#
        );
        assert_eq!(
            faults("disk", &json!({"size": 1, "sise": 1})),
            "the variable disk has no field sise"
        );
        assert!(faults("disk", &json!({"size": 10})).contains("disk.size"));
        let mismatch = faults("site", &json!("hunter2"));
        assert!(
            mismatch.contains("does not match") && !mismatch.contains("hunter2"),
            "{mismatch}"
        );
        assert_eq!(
            faults("sight", &json!(1)),
            "there is no variable sight; the class has site, motd, disk"
        );
    }

    #[test]
    fn a_variable_may_come_from_an_extension_that_has_not_answered_yet() {
        let class = object(
            "{metadata: {generation: 1}, spec: {patches: [{external: {discoverVariablesExtension: x}}]}}",
        );
        assert!(!Definitions::of(&class).lacks("any"));
    }
}
