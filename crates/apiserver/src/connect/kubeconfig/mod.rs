//! Reads and merges kubeconfigs by kubectl's rules, and picks one context's [`Settings`].

mod entry;
mod error;
mod format;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

pub use self::error::{Entry, Error};
use self::{
    entry::{Origin, read_text},
    format::{Document, Named},
};
use super::{Environment, Settings};

/// What to pick in place of the current context, or of that context's cluster or user.
#[derive(Clone, Copy, Default)]
pub struct Choice<'a> {
    pub context: Option<&'a str>,
    pub cluster: Option<&'a str>,
    pub user: Option<&'a str>,
    /// The caller brings credentials, so the user's own need not be usable.
    pub skip_credentials: bool,
}

/// Merges files. The first to define a name or a current context wins.
///
/// kubectl skips a file that does not exist. So do we, unless it might have changed the outcome:
/// a mistyped path must not select the next file's cluster.
pub fn from_files(
    paths: &[PathBuf],
    choice: Choice<'_>,
    environment: &Environment,
) -> Result<Settings, Error> {
    let mut documents = Vec::new();
    let mut absent = None;
    let mut decided = choice.context.is_some();
    for path in paths {
        let text = path.to_string_lossy();
        if text.contains('\n') || text.starts_with('{') || text.len() > 1024 {
            return Err(Error::NotAPath);
        }
        let path = environment.expand_home(path);
        let document = match read(&path) {
            Ok(document) => document,
            Err(error @ Error::Absent(_)) if decided => {
                absent.get_or_insert(error);
                continue;
            }
            Err(Error::Empty) if paths.len() > 1 => continue,
            Err(error @ (Error::Absent(_) | Error::Unreadable { .. })) => return Err(error),
            Err(source) => {
                return Err(Error::InFile {
                    path,
                    source: Box::new(source),
                });
            }
        };
        decided |= document.current_context.is_some();
        let path = std::path::absolute(&path).unwrap_or(path);
        let folder = path.parent().map(Path::to_owned).unwrap_or_default();
        documents.push((
            document,
            Origin::Local {
                folder,
                environment,
            },
        ));
    }
    match (select(&documents, choice), absent) {
        (Err(Error::Undefined { .. }), Some(absent)) => Err(absent),
        (selected, _) => selected,
    }
}

/// Reads text that the user supplied. Paths in it are relative to the working directory.
pub fn from_text(
    text: &str,
    choice: Choice<'_>,
    environment: &Environment,
) -> Result<Settings, Error> {
    let origin = Origin::Local {
        folder: PathBuf::new(),
        environment,
    };
    select(&[(parse(text)?, origin)], choice)
}

/// Reads text from a cluster. Whoever wrote it may neither run programs nor read files here.
pub fn from_untrusted(text: &str) -> Result<Settings, Error> {
    let document = parse(text)?;
    entry::refuse_local_access(&document)?;
    select(&[(document, Origin::Untrusted)], Choice::default())
}

fn read(path: &Path) -> Result<Document, Error> {
    parse(&read_text(path)?)
}

fn parse(text: &str) -> Result<Document, Error> {
    fn distinct<T>(list: &[Named<T>], what: &'static str) -> Result<(), Error> {
        let mut names = BTreeSet::new();
        let distinct = list.iter().all(|named| names.insert(&named.name));
        distinct.then_some(()).ok_or(Error::Duplicate(what))
    }
    let document = Document::parse(text)?;
    distinct(&document.contexts, "contexts")?;
    distinct(&document.clusters, "clusters")?;
    distinct(&document.users, "users")?;
    Ok(document)
}

fn select(documents: &[(Document, Origin<'_>)], choice: Choice<'_>) -> Result<Settings, Error> {
    let current = documents
        .iter()
        .find_map(|(document, _)| document.current_context.as_deref());
    let context = match choice.context.or(current) {
        Some(name) => Some(find(documents, |d| &d.contexts, name, Entry::Context)?.0),
        None => None,
    };
    let cluster = match (choice.cluster, context) {
        (Some(name), _) => name,
        (None, Some(context)) => context.cluster.as_deref().unwrap_or_default(),
        (None, None) => return Err(Error::NoContext),
    };
    let (cluster, origin) = find(documents, |d| &d.clusters, cluster, Entry::Cluster)?;
    let mut settings = Settings {
        cluster: origin.cluster(cluster)?,
        ..Settings::default()
    };
    if let Some(name) = choice.user.or_else(|| context?.user.as_deref()) {
        let (user, origin) = find(documents, |d| &d.users, name, Entry::User)?;
        settings.impersonation = entry::impersonation(user);
        if !choice.skip_credentials {
            settings.user = origin.user(user, cluster)?;
        }
    }
    Ok(settings)
}

fn find<'a, T>(
    documents: &'a [(Document, Origin<'a>)],
    list: fn(&Document) -> &Vec<Named<T>>,
    name: &str,
    entry: Entry,
) -> Result<(&'a T, &'a Origin<'a>), Error> {
    let found = documents.iter().find_map(|(document, origin)| {
        let named = list(document).iter().find(|named| named.name == name)?;
        Some((&named.entry, origin))
    });
    let all = documents.iter().flat_map(|(document, _)| list(document));
    found.ok_or_else(|| Error::Undefined {
        entry,
        chosen: name.to_owned(),
        defined: all.map(|named| named.name.clone()).collect(),
    })
}

#[cfg(test)]
mod tests;
