//! Splits what the templates printed into documents, sets the hooks apart, and sorts by kind.

use std::{collections::BTreeMap, fmt::Write as _};

use manifest::order::install_rank;
use serde_json::Value;

use super::Error;
use crate::record::Hook;

/// The manifest and the hooks of the rendered files.
pub fn assemble(outputs: &BTreeMap<String, Vec<u8>>) -> Result<(String, Vec<Hook>), Error> {
    let (mut documents, mut budget) = (Vec::new(), yaml::Budget::default());
    for (path, output) in outputs {
        let output = str::from_utf8(output).map_err(|_| Error::Encoding { path: path.clone() })?;
        for (number, text) in (1..).zip(split(output)) {
            documents.push((Head::read(text, path, number, &mut budget)?, path, text));
        }
    }
    // Stable, so that ties keep the order of paths, then of places in a file.
    documents.sort_by_cached_key(|(head, ..)| {
        let rank = install_rank(&head.kind);
        (rank.unwrap_or(usize::MAX), head.kind.clone())
    });
    let (mut manifest, mut hooks) = (String::new(), Vec::new());
    for (head, path, text) in documents {
        head.sort_in(path, text, &mut manifest, &mut hooks);
    }
    Ok((manifest, hooks))
}

/// Adds one document to the hooks if its annotations make it one, and otherwise to the manifest.
pub fn sort_in(
    path: &str,
    document: &Value,
    manifest: &mut String,
    hooks: &mut Vec<Hook>,
) -> Result<(), String> {
    let text = yaml::write(document);
    // Only the one line break, since a block of text at the end may keep more.
    let text = text.strip_suffix('\n').unwrap_or(&text);
    Head::of(document).map(|head| head.sort_in(path, text, manifest, hooks))
}

/// Helm cuts at any line that starts with `---`, and lets that separator swallow the space after
/// it. So of two in a row, the second starts the next document.
fn split(output: &str) -> Vec<&str> {
    let space = [' ', '\t', '\n', '\r', '\x0c'];
    let output = output.trim();
    let mut rest = output
        .strip_prefix("---")
        .map_or(output, |r| r.trim_start_matches(space));
    let mut pieces = Vec::new();
    while let Some((piece, after)) = rest.split_once("\n---") {
        pieces.push(piece);
        rest = after.trim_start_matches(space);
    }
    pieces.push(rest);
    pieces
        .into_iter()
        .filter(|piece| !piece.is_empty())
        .map(str::trim)
        .collect()
}

/// The little that Helm reads of a document before it sends it.
struct Head {
    kind: String,
    name: String,
    annotations: BTreeMap<String, String>,
}

impl Head {
    fn read(
        text: &str,
        path: &str,
        document: usize,
        budget: &mut yaml::Budget,
    ) -> Result<Self, Error> {
        let value = budget.first(text).map_err(|error| Error::Yaml {
            path: path.to_owned(),
            document,
            line: error.line,
            problem: error.problem,
        })?;
        Self::of(&value).map_err(|problem| Error::Manifest {
            path: path.to_owned(),
            document,
            problem,
        })
    }

    fn of(document: &Value) -> Result<Self, String> {
        let top = |name| field(document, name).ok_or("the top level is not a map");
        let metadata = top("metadata")?;
        let meta = |name| field(metadata, name).ok_or("metadata is not a map");
        text(top("apiVersion")?, "apiVersion")?;
        let annotations = match meta("annotations")? {
            Value::Null => BTreeMap::new(),
            Value::Object(annotations) => (annotations.iter())
                .map(|(key, value)| Ok((key.clone(), text(value, "an annotation")?)))
                .collect::<Result<_, String>>()?,
            _ => return Err("metadata.annotations is not a map".to_owned()),
        };
        Ok(Self {
            kind: text(top("kind")?, "kind")?,
            name: text(meta("name")?, "metadata.name")?,
            annotations,
        })
    }

    fn sort_in(self, path: &str, text: &str, manifest: &mut String, hooks: &mut Vec<Hook>) {
        if self.annotations.contains_key("helm.sh/hook") {
            hooks.extend(self.into_hook(path, text));
        } else {
            write_document(manifest, path, text);
        }
    }

    fn words(&self, annotation: &str) -> Vec<String> {
        let words = self.annotations.get(annotation).into_iter();
        let words = words.flat_map(|list| list.split(','));
        words.map(|word| word.trim().to_lowercase()).collect()
    }

    /// Helm drops a hook that names an event it does not know, such as `crd-install`.
    fn into_hook(self, path: &str, text: &str) -> Option<Hook> {
        let events = self.words("helm.sh/hook").into_iter().map(|event| {
            match event.split_once('-').unwrap_or((&event, "")) {
                ("pre" | "post", "install" | "upgrade" | "rollback" | "delete") => Some(event),
                _ => matches!(&*event, "test" | "test-success").then(|| "test".to_owned()),
            }
        });
        let weight = self.annotations.get("helm.sh/hook-weight");
        Some(Hook {
            events: events.collect::<Option<_>>()?,
            weight: weight.and_then(|weight| weight.parse().ok()).unwrap_or(0),
            delete_policies: self.words("helm.sh/hook-delete-policy"),
            output_log_policies: self.words("helm.sh/hook-output-log-policy"),
            name: self.name,
            kind: self.kind,
            path: path.to_owned(),
            manifest: text.to_owned(),
            ..Hook::default()
        })
    }
}

/// A field as Go's decoder finds it, in any case of letters. None if the owner cannot have fields.
fn field<'a>(owner: &'a Value, name: &str) -> Option<&'a Value> {
    if owner.is_null() {
        return Some(owner);
    }
    let mut entries = owner.as_object()?.iter();
    let found = entries.rfind(|(key, _)| key.eq_ignore_ascii_case(name));
    Some(found.map_or(&Value::Null, |(_, value)| value))
}

fn text(value: &Value, what: &str) -> Result<String, String> {
    match value {
        Value::Null => Ok(String::new()),
        _ => yaml::text_of(value).ok_or_else(|| format!("{what} is not a string")),
    }
}

pub fn write_document(out: &mut String, path: &str, content: &str) {
    let _ = writeln!(out, "---\n# Source: {path}\n{content}");
}
