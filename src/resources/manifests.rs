//! The `manifests` argument: YAML or JSON text and HCL objects, as Kubernetes objects.

use std::collections::{BTreeMap, BTreeSet};

use manifest::Object;
use serde_json::{Value, json};

use super::substitution::{self, Slots};
use crate::terraform::{Diagnostic, Dynamic, Secret};

#[derive(Default)]
pub struct Parsed {
    /// In the order written.
    pub objects: Vec<Object>,
    pub has_skipped: bool,
    /// The keys of `substitutions` that nothing uses.
    pub unused: BTreeSet<String>,
    /// Without `substitutions`: the variables that have a default, and were surely meant to be filled.
    pub unfilled: BTreeSet<String>,
}

/// The objects, in the order written. Null items are skipped, so that a module can switch one off.
pub fn parse(
    manifests: &Dynamic,
    substitutions: Option<&BTreeMap<String, Secret>>,
) -> Result<Vec<Object>, Diagnostic> {
    Ok(parse_without(manifests, substitutions, |_| false)?.objects)
}

/// As [`parse`], less each document that `is_skipped`. Such a one needs no values for its variables.
pub fn parse_without(
    manifests: &Dynamic,
    substitutions: Option<&BTreeMap<String, Secret>>,
    is_skipped: fn(&Object) -> bool,
) -> Result<Parsed, Diagnostic> {
    let items = match &manifests.0 {
        Value::Array(items) => items.as_slice(),
        Value::Null => &[],
        _ => {
            let detail = "`manifests` is a list of YAML or JSON texts and of objects. Put a single one in brackets.";
            return Err(Diagnostic::error("Invalid manifests", detail).at("manifests"));
        }
    };
    let mut reader = Reader {
        slots: substitutions.map(Slots::new),
        is_skipped,
        budget: yaml::Budget::default(),
        unset: BTreeSet::new(),
        parsed: Parsed::default(),
    };
    for (index, item) in items.iter().enumerate() {
        reader.item(item).map_err(|cause| {
            let detail = format!("In manifests[{index}], {cause}.");
            Diagnostic::error("Invalid manifest", detail)
                .at("manifests")
                .index(index)
        })?;
    }
    if let Some(first) = reader.unset.first() {
        let names: Vec<_> = reader
            .unset
            .iter()
            .map(|name| format!("${{{name}}}"))
            .collect();
        let detail = format!(
            "`manifests` uses {}, which `substitutions` does not set. A shell's own variable is written $${{{first}}}.",
            names.join(", ")
        );
        return Err(Diagnostic::error("Missing substitutions", detail).at("manifests"));
    }
    if let Some((given, slots)) = substitutions.zip(reader.slots) {
        let unused = given.keys().filter(|name| !slots.used.contains(*name));
        reader.parsed.unused = unused.cloned().collect();
    }
    Ok(reader.parsed)
}

struct Reader<'a> {
    slots: Option<Slots<'a>>,
    is_skipped: fn(&Object) -> bool,
    budget: yaml::Budget,
    /// Gathered over all documents, so that one run names them all.
    unset: BTreeSet<String>,
    parsed: Parsed,
}

impl Reader<'_> {
    fn item(&mut self, item: &Value) -> Result<(), String> {
        match item {
            Value::Null => Ok(()),
            Value::String(text) => self.text(text),
            Value::Object(_) => {
                let marked = self.mark(&item.to_string());
                let outcome = self.document(item, &marked, |slots| slots.fill_object(item));
                outcome.map_err(|cause| format!("the object cannot be used: {cause}"))
            }
            Value::Array(_) => Err("there is another list. Use flatten() or concat()".to_owned()),
            Value::Bool(_) | Value::Number(_) => {
                Err("there is neither text nor an object".to_owned())
            }
        }
    }

    fn mark(&mut self, text: &str) -> String {
        (self.slots.as_mut()).map_or_else(|| text.to_owned(), |slots| slots.mark(text))
    }

    fn text(&mut self, text: &str) -> Result<(), String> {
        let text = self.mark(text);
        for document in self
            .budget
            .documents(&text)
            .map_err(|error| error.to_string())?
        {
            let (number, line, value) = (document.number, document.line, document.value);
            let marked = value.to_string();
            // Published templates come as text. In an object, as an import generates it, a default is a script's.
            if self.slots.is_none() && !self.skips(&value) {
                (self.parsed.unfilled).extend(substitution::with_defaults(&marked));
            }
            let outcome = if value.is_string() && !text.trim().contains('\n') {
                Err("it is a single line of text. To read a file, use file(\"path\")".to_owned())
            } else {
                self.document(&value, &marked, |slots| slots.fill(value.clone()))
            };
            outcome.map_err(|cause| {
                format!("document {number} (line {line}) cannot be used: {cause}")
            })?;
        }
        Ok(())
    }

    /// `marked` is the document as JSON, with markers for its variables.
    fn document(
        &mut self,
        document: &Value,
        marked: &str,
        fill: impl FnOnce(&mut Slots) -> Result<Value, substitution::Error>,
    ) -> Result<(), String> {
        if self.skips(document) {
            return Ok(());
        }
        let filled = if let Some(slots) = &mut self.slots {
            self.unset.extend(slots.unset_in(marked));
            if !self.unset.is_empty() {
                return Ok(());
            }
            fill(slots).map_err(|error| error.to_string())?
        } else {
            document.clone()
        };
        for object in named(filled)? {
            if !self.skips(object.json()) {
                self.parsed.objects.push(object);
            }
        }
        Ok(())
    }

    fn skips(&mut self, document: &Value) -> bool {
        let kind = json!({"apiVersion": document["apiVersion"], "kind": document["kind"]});
        let is_skipped = (self.is_skipped)(&kind.into());
        self.parsed.has_skipped |= is_skipped;
        is_skipped
    }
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
    fn variables_that_are_missing_unused_or_unfilled_are_all_named() {
        let text = format!(
            "{MAP}data: {{a: '${{A}}', c: '${{C:=x}}'}} # ${{NOTE}}\n---\n{MAP}data: {{b: '${{B^^}}'}}"
        );
        let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "${NAME}"}, "type": "${HOME:=x}"});
        let parsed = |keys: Option<&[&str]>| {
            let value = |key: &&str| ((*key).to_owned(), "v".to_owned().into());
            let given = keys.map(|keys| keys.iter().map(value).collect());
            parse_without(&Dynamic(json!([text, object])), given.as_ref(), |_| false)
        };
        let error = parsed(Some(&[])).err().unwrap();
        assert!(
            error.detail.contains("uses ${A}, ${B}, ${NAME}, which"),
            "{error}"
        );
        let unused = parsed(Some(&["A", "B", "NAME", "TYPO"])).unwrap().unused;
        assert_eq!(Vec::from_iter(unused), ["TYPO"]);
        assert_eq!(Vec::from_iter(parsed(None).unwrap().unfilled), ["C"]);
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
