//! What is published beside the binary: reference pages, examples and the schema's promises.
//!
//! With `KAAS_WRITE_DOCS=1`, which `make docs` sets, generated files are rewritten and not compared.

mod address;
mod examples;
mod links;
mod reference;
mod snapshot;

use std::{
    fs,
    path::{Path, PathBuf},
};

use kaas::{
    resources::clusters::Clusters,
    terraform::{Provider, Schema},
};
use lab::tools::checkout;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Provider,
    Resource,
    DataSource,
    Ephemeral,
    List,
    /// It has no page of its own.
    Identity,
}

/// A block that users can write.
struct Subject {
    kind: Kind,
    name: &'static str,
    schema: Schema,
    /// Of the stored state, which only resources have.
    version: Option<i64>,
}

fn subjects() -> Vec<Subject> {
    let subject = |kind, name, schema: &Schema, version| Subject {
        kind,
        name,
        schema: schema.clone(),
        version,
    };
    let catalog = Clusters::catalog();
    let mut all = vec![subject(Kind::Provider, "kaas", &Clusters::schema(), None)];
    for (name, resource) in &catalog.resources {
        let version = Some(resource.version());
        all.push(subject(Kind::Resource, name, resource.schema(), version));
    }
    for (name, query) in &catalog.data_sources {
        all.push(subject(Kind::DataSource, name, query.schema(), None));
    }
    for (name, query) in &catalog.ephemerals {
        all.push(subject(Kind::Ephemeral, name, query.schema(), None));
    }
    for (name, list) in &catalog.lists {
        all.push(subject(Kind::List, name, list.schema(), None));
    }
    for (name, identifier) in &catalog.identities {
        all.push(subject(Kind::Identity, name, &identifier.schema, None));
    }
    all
}

fn updating() -> bool {
    std::env::var_os("KAAS_WRITE_DOCS").is_some_and(|value| value == "1")
}

/// Whether a generated file holds `content`, as it always does after an update.
fn is_current(path: &Path, content: &str) -> bool {
    let same = fs::read_to_string(path).is_ok_and(|found| found == content);
    if !same && updating() {
        // Other tests are reading these folders, so the file must appear whole.
        let folder = path.parent().unwrap();
        fs::create_dir_all(folder).unwrap();
        let draft = folder.join(format!(".{}", path.file_name().unwrap().display()));
        fs::write(&draft, content).unwrap();
        fs::rename(draft, path).unwrap();
    }
    same || updating()
}

/// The files below a folder, hidden ones aside, in order.
fn files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry.unwrap().path();
        if path
            .file_name()
            .unwrap()
            .as_encoded_bytes()
            .starts_with(b".")
        {
            continue;
        }
        found.extend(if path.is_dir() {
            files(&path)
        } else {
            vec![path]
        });
    }
    found.sort();
    found
}

/// Every Markdown page, by its path in the checkout, with its text.
fn pages() -> Vec<(String, String)> {
    let all = [files(&checkout("docs")), files(&checkout("examples"))];
    all.into_iter()
        .flatten()
        .chain([checkout("README.md")])
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        // Notes are read as part of the reference page that they are copied into.
        .filter(|path| !path.ends_with("notes.md"))
        .filter_map(|path| Some((relative(&path), fs::read_to_string(path).ok()?)))
        .collect()
}

fn relative(path: &Path) -> String {
    let path = path.strip_prefix(checkout("")).unwrap();
    path.display().to_string()
}
