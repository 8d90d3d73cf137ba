//! Reads `postrender` and `patches`, and words their failures.

use helm::postrender::{Change, Error, Patch, PostRender, Program, Target};
use serde_json::Value;

use super::PostRenderArguments;
use crate::{
    resources::report::{Message, sentence},
    terraform::Diagnostic,
};

const KEYS: [&str; 5] = ["kind", "name", "namespace", "api_version", "patch"];

impl PostRenderArguments {
    pub fn read(self) -> Result<PostRender, Diagnostic> {
        let invalid =
            |detail: &str| Diagnostic::error("Invalid patches", sentence(detail)).at("patches");
        let entries = match self.patches.map(|given| given.0) {
            None | Some(Value::Null) => Vec::new(),
            Some(Value::Array(entries)) => entries,
            Some(_) => {
                return Err(invalid(
                    "expected a list, as in [{ kind = ..., name = ..., patch = ... }]",
                ));
            }
        };
        let patches = entries.iter().enumerate().map(|(index, entry)| {
            patch(entry)
                .map_err(|cause| invalid(&format!("in patches[{index}], {cause}")).index(index))
        });
        // `helm_release` takes an empty path for no program.
        let program = self
            .postrender
            .filter(|given| !given.binary_path.is_empty());
        Ok(PostRender {
            program: program.map(|given| Program {
                path: given.binary_path,
                args: given
                    .args
                    .into_iter()
                    .map(Option::unwrap_or_default)
                    .collect(),
            }),
            patches: patches.collect::<Result<_, _>>()?,
        })
    }
}

fn patch(entry: &Value) -> Result<Patch, String> {
    let fields = entry
        .as_object()
        .ok_or("expected an object with `kind`, `name` and `patch`")?;
    if let Some(stray) = fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
        return Err(format!(
            "{stray:?} is not one of the keys, which are {}",
            KEYS.join(", ")
        ));
    }
    let text = |key: &str| match &entry[key] {
        Value::Null => Ok(None),
        Value::String(text) if !text.is_empty() => Ok(Some(text.clone())),
        _ => Err(format!("`{key}` must be a string that is not empty")),
    };
    Ok(Patch {
        target: Target {
            kind: text("kind")?.ok_or("`kind` is missing")?,
            name: text("name")?,
            namespace: text("namespace")?,
            api_version: text("api_version")?,
        },
        change: Change::read(&entry["patch"])
            .map_err(|cause| format!("`patch` is not valid: {cause}"))?,
    })
}

pub fn post_render_failure(error: &Error) -> Message {
    let detail = sentence(&error.to_string());
    match error {
        Error::Program { .. } => Message {
            is_quoting: true,
            ..Message::error("The post-renderer failed", detail).at("postrender")
        },
        Error::NoMatch { index, .. } | Error::Patch { index, .. } => {
            let diagnostic = Diagnostic::error("Cannot patch the chart", detail);
            diagnostic.at("patches").index(*index).into()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(arguments: Value) -> Result<PostRender, Diagnostic> {
        serde_json::from_value::<PostRenderArguments>(arguments)
            .unwrap()
            .read()
    }

    #[test]
    fn empty_arguments_rewrite_nothing() {
        for arguments in [
            json!({}),
            json!({"patches": [], "postrender": {"binary_path": ""}}),
        ] {
            assert!(read(arguments).unwrap().is_empty());
        }
    }

    #[test]
    fn the_form_that_records_hash_is_fixed() {
        let found = read(json!({
            "postrender": {"binary_path": "sed", "args": ["s/a/b/"]},
            "patches": [{"kind": "Job", "patch": "- {op: remove, path: /a}"}, {"kind": "Job", "name": "j", "patch": {"a": null}}],
        }));
        let target =
            |name| json!({"kind": "Job", "name": name, "namespace": null, "api_version": null});
        assert_eq!(
            json!(found.unwrap()),
            json!({"program": {"path": "sed", "args": ["s/a/b/"]}, "patches": [
                {"target": target(None), "change": [{"op": "remove", "path": "/a"}]},
                {"target": target(Some("j")), "change": {"a": null}},
            ]})
        );
    }

    #[test]
    fn a_malformed_entry_is_named_without_its_values() {
        for (entry, words) in [
            (json!("hunter2"), "expected an object"),
            (json!({"patch": {}}), "`kind` is missing"),
            (
                json!({"kind": "Job", "name": "", "patch": {}}),
                "`name` must be a string",
            ),
            (
                json!({"kind": "Job", "nmae": "j", "patch": {}}),
                "\"nmae\" is not one of the keys",
            ),
            (json!({"kind": "Job"}), "it must be an object"),
            (
                json!({"kind": "Job", "patch": "hunter2"}),
                "it must be an object",
            ),
            (
                json!({"kind": "Job", "patch": "a: 1\n---\nb: 2"}),
                "one YAML document",
            ),
            (
                json!({"kind": "Job", "patch": [{"op": "add", "path": "spec", "value": "hunter2"}]}),
                "operation 0 needs",
            ),
            (
                json!({"kind": "Job", "patch": {"a": [{"$patch": "delete"}]}}),
                "strategic merge",
            ),
        ] {
            let patches = json!({"patches": [{"kind": "Job", "patch": {}}, entry]});
            let detail = read(patches).err().unwrap().detail;
            assert!(
                detail.starts_with("In patches[1], ")
                    && detail.contains(words)
                    && !detail.contains("hunter2"),
                "{detail}"
            );
        }
    }
}
