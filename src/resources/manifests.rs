//! The `manifests` argument: YAML or JSON text and HCL objects, as Kubernetes objects.

use std::collections::BTreeMap;

use manifest::Object;
use serde_json::{Value, json};

use super::substitution::Slots;
use crate::terraform::{Diagnostic, Dynamic, Secret};

/// The objects, in the order written. Null items are skipped, so that a module can switch one off.
pub fn parse(
    manifests: &Dynamic,
    substitutions: Option<&BTreeMap<String, Secret>>,
) -> Result<Vec<Object>, Diagnostic> {
    Ok(parse_without(manifests, substitutions, |_| false)?.0)
}

/// As [`parse`], and also returns whether a document `is_skipped`. Such a one needs no values for its variables.
pub fn parse_without(
    manifests: &Dynamic,
    substitutions: Option<&BTreeMap<String, Secret>>,
    is_skipped: fn(&Object) -> bool,
) -> Result<(Vec<Object>, bool), Diagnostic> {
    let mut has_skipped = false;
    let mut skip = |document: &Value| {
        let kind = json!({"apiVersion": document["apiVersion"], "kind": document["kind"]});
        let is_skipped = is_skipped(&kind.into());
        has_skipped |= is_skipped;
        is_skipped
    };
    let items = match &manifests.0 {
        Value::Array(items) => items.as_slice(),
        Value::Null => &[],
        _ => {
            let detail = "`manifests` is a list of YAML or JSON texts and of objects. Put a single one in brackets.";
            return Err(Diagnostic::error("Invalid manifests", detail).at("manifests"));
        }
    };
    let (mut objects, mut budget) = (Vec::new(), yaml::Budget::default());
    for (index, item) in items.iter().enumerate() {
        objects.extend(
            parse_item(item, substitutions, &mut skip, &mut budget).map_err(|cause| {
                Diagnostic::error(
                    "Invalid manifest",
                    format!("In manifests[{index}], {cause}."),
                )
                .at("manifests")
                .index(index)
            })?,
        );
    }
    objects.retain(|object| !skip(object.json()));
    Ok((objects, has_skipped))
}

fn parse_item(
    item: &Value,
    substitutions: Option<&BTreeMap<String, Secret>>,
    skip: &mut impl FnMut(&Value) -> bool,
    budget: &mut yaml::Budget,
) -> Result<Vec<Object>, String> {
    let mut slots = substitutions.map(Slots::new);
    let text = match item {
        Value::Null => return Ok(Vec::new()),
        Value::String(text) => slots
            .as_mut()
            .map_or_else(|| text.clone(), |slots| slots.mark(text)),
        Value::Object(_) if skip(item) => return Ok(Vec::new()),
        Value::Object(_) => {
            let filled =
                slots.map_or_else(|| Ok(item.clone()), |mut slots| slots.fill_object(item));
            let wrong =
                |cause: &dyn std::fmt::Display| format!("the object cannot be used: {cause}");
            return named(filled.map_err(|error| wrong(&error))?).map_err(|cause| wrong(&cause));
        }
        Value::Array(_) => {
            return Err("there is another list. Use flatten() or concat()".to_owned());
        }
        Value::Bool(_) | Value::Number(_) => {
            return Err("there is neither text nor an object".to_owned());
        }
    };
    let mut objects = Vec::new();
    for document in budget.documents(&text).map_err(|error| error.to_string())? {
        if skip(&document.value) {
            continue;
        }
        let (number, line) = (document.number, document.line);
        let wrong = |cause: &dyn std::fmt::Display| {
            format!("document {number} (line {line}) cannot be used: {cause}")
        };
        if document.value.is_string() && !text.trim().contains('\n') {
            return Err(wrong(
                &"it is a single line of text. To read a file, use file(\"path\")",
            ));
        }
        let filled = match &slots {
            Some(slots) => slots.fill(document.value).map_err(|error| wrong(&error))?,
            None => document.value,
        };
        objects.extend(named(filled).map_err(|cause| wrong(&cause))?);
    }
    Ok(objects)
}

fn named(document: Value) -> Result<Vec<Object>, String> {
    let objects = Object::all_in(document).map_err(|error| error.to_string())?;
    if objects.iter().any(|object| object.name().is_empty()) {
        return Err(
            "it has only a generateName, and an object that is managed needs a fixed metadata.name"
                .to_owned(),
        );
    }
    Ok(objects)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: größe\n";

    #[test]
    fn text_as_people_save_it_gives_the_same_objects_as_hcl() {
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "größe"}});
        for text in [
            format!("\u{feff}{}", MAP.replace('\n', "\r\n")),
            format!("---\n# nothing\n---\n{MAP}---\n"),
            format!("{object:#}"),
            json!({"apiVersion": "v1", "kind": "List", "items": [object]}).to_string(),
        ] {
            let parsed = parse(&Dynamic(json!([text, null, object])), None).unwrap();
            assert_eq!(
                parsed,
                [object.clone().into(), object.clone().into()],
                "{text:?}"
            );
        }
    }

    #[test]
    fn an_error_names_item_document_and_line() {
        let error = parse(
            &Dynamic(json!([MAP, format!("{MAP}---\nkind: Secret\n")])),
            None,
        )
        .unwrap_err();
        assert!(
            error
                .detail
                .starts_with("In manifests[1], document 2 (line "),
            "{error}"
        );
        assert!(error.detail.ends_with("it has no apiVersion."), "{error}");
    }

    #[test]
    fn a_path_given_for_a_files_text_is_pointed_out() {
        let error = parse(&Dynamic(json!(["calico.yaml"])), None).unwrap_err();
        assert!(error.detail.contains("file(\"path\")"), "{error}");
    }

    #[test]
    fn aliases_are_bounded_over_all_items() {
        let text = format!(
            "{MAP}a: &a {}\nb: [{}]",
            "x".repeat(100_000),
            "*a,".repeat(100)
        );
        assert!(parse(&Dynamic(json!([text])), None).is_ok());
        let error = parse(&Dynamic(vec![text; 200].into()), None).unwrap_err();
        assert!(
            error.detail.contains("manifests[6]") && error.detail.contains("more than 64 MiB"),
            "{error}"
        );
    }
}
