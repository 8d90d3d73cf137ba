//! Applies patches to a manifest and its hooks. A document that none matches keeps its bytes.

use manifest::Json;
use serde_json::Value;

use super::{
    error::{Error, MAX_BYTES},
    patch::Patch,
};
use crate::{record::Hook, render, values::weight_of};

struct Piece<'a> {
    origin: Origin<'a>,
    objects: Vec<Value>,
    /// The last patch that matched.
    patched_by: Option<usize>,
}

enum Origin<'a> {
    Manifest(&'a str),
    Hook(Box<Hook>),
}

pub fn patched(
    manifest: &str,
    hooks: Vec<Hook>,
    patches: &[Patch],
    namespace: &str,
) -> Result<(String, Vec<Hook>), Error> {
    let mut budget = yaml::Budget::default();
    let origins = (split(manifest).into_iter().map(Origin::Manifest))
        .chain(hooks.into_iter().map(|hook| Origin::Hook(hook.into())));
    let mut pieces: Vec<_> = origins
        .map(|origin| Piece::read(origin, &mut budget))
        .collect();
    let mut added = 0;
    for (index, Patch { target, change }) in patches.iter().enumerate() {
        for piece in &mut pieces {
            let objects = piece.objects.iter_mut();
            for object in objects.filter(|object| target.matches(object, namespace)) {
                let (name, before) = (name_of(object), weight_of(object));
                let failed = |problem| Error::Patch {
                    index,
                    object: name.clone(),
                    problem,
                };
                change.apply(object).map_err(failed)?;
                added += weight_of(object).saturating_sub(before);
                if added > MAX_BYTES {
                    return Err(failed(format!(
                        "the patches add more than {} MiB",
                        MAX_BYTES >> 20
                    )));
                }
                piece.patched_by = Some(index);
            }
        }
        if pieces.iter().all(|piece| piece.patched_by != Some(index)) {
            let all = pieces.iter().flat_map(|piece| &piece.objects);
            return Err(Error::NoMatch {
                index,
                target: target.to_string(),
                others: all
                    .filter(|object| target.resembles(object))
                    .map(name_of)
                    .collect(),
            });
        }
    }
    let (mut manifest, mut hooks) = (String::new(), Vec::new());
    for piece in pieces {
        piece.write(&mut manifest, &mut hooks)?;
    }
    Ok((manifest, hooks))
}

impl<'a> Piece<'a> {
    fn read(origin: Origin<'a>, budget: &mut yaml::Budget) -> Self {
        let documents = match &origin {
            Origin::Manifest(text) => budget.documents(text),
            Origin::Hook(hook) => budget.documents(&hook.manifest),
        };
        // What does not parse is left for whoever installs it to report.
        let documents = documents.unwrap_or_default().into_iter();
        Self {
            origin,
            objects: documents.flat_map(|one| objects_in(one.value)).collect(),
            patched_by: None,
        }
    }

    fn write(self, manifest: &mut String, hooks: &mut Vec<Hook>) -> Result<(), Error> {
        let Some(index) = self.patched_by else {
            match self.origin {
                Origin::Manifest(text) => manifest.push_str(text),
                Origin::Hook(hook) => hooks.push(*hook),
            }
            return Ok(());
        };
        let path = match &self.origin {
            Origin::Manifest(text) => (text.lines())
                .find_map(|line| line.strip_prefix("# Source: "))
                .unwrap_or("postrender"),
            Origin::Hook(hook) => &hook.path,
        };
        // A patch may have changed the annotations that make a hook.
        self.objects.iter().try_for_each(|object| {
            render::sort_in(path, object, manifest, hooks).map_err(|problem| Error::Patch {
                index,
                object: name_of(object),
                problem: format!("after it, {problem}"),
            })
        })
    }
}

/// Cuts before each line that starts a document.
fn split(manifest: &str) -> Vec<&str> {
    let is_marker = |at: &usize| !manifest[at + 3..].starts_with(|c: char| !c.is_whitespace());
    let starts = manifest.match_indices("\n---").map(|(at, _)| at + 1);
    let ends = starts.filter(is_marker).chain([manifest.len()]);
    ends.scan(0, |start, end| {
        Some(&manifest[std::mem::replace(start, end)..end])
    })
    .collect()
}

/// A document, or the items of a list, which may leave their kind to the list.
fn objects_in(mut document: Value) -> Vec<Value> {
    let kind = document
        .text("/kind")
        .strip_suffix("List")
        .map(str::to_owned);
    let Some(kind) = kind.filter(|_| document.at("/items").is_array()) else {
        return vec![document];
    };
    let items = document["items"].as_array_mut().map(std::mem::take);
    let items = items.into_iter().flatten().flat_map(|mut item| {
        if let Some(fields) = item.as_object_mut().filter(|_| !kind.is_empty()) {
            fields.entry("kind").or_insert_with(|| kind.as_str().into());
            fields
                .entry("apiVersion")
                .or_insert_with(|| document["apiVersion"].clone());
        }
        objects_in(item)
    });
    items.collect()
}

fn name_of(object: &Value) -> String {
    let (kind, name) = (object.text("/kind"), object.text("/metadata/name"));
    match object.text("/metadata/namespace") {
        "" => format!("{kind} {name}"),
        namespace => format!("{kind} {namespace}/{name}"),
    }
}
