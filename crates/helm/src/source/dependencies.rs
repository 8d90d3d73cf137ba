//! What `helm dependency update` would put in a folder's `charts/`, worked out in memory.

use std::sync::Arc;

use super::{Fetched, Request, digest::Digest};
use crate::chart::{self, Chart, Dependency, File};

/// What to fetch for each dependency that names a repository. The login in `parent` is for
/// another server, so it stays behind.
pub(super) fn requests(chart: &Chart, parent: &Request) -> Vec<Request> {
    let remote = chart
        .metadata
        .dependencies
        .iter()
        .filter(|one| !is_vendored(one));
    remote
        .map(|dependency| Request {
            chart: dependency.name.clone(),
            repository: Some(dependency.repository.clone()),
            version: Some(dependency.version.clone()),
            ca_file: parent.ca_file.clone(),
            registries: parent.registries.clone(),
            ..Request::default()
        })
        .collect()
}

/// The chart of `files` without the archives in `charts/` that Helm would replace or delete.
pub(super) fn without_outdated(
    mut files: Vec<File>,
    listed: &[Dependency],
) -> Result<Chart, chart::Error> {
    let is_kept = |found: Chart| {
        (listed.iter()).any(|one| is_vendored(one) && one.name == found.metadata.name)
    };
    files.retain(|file| match file.name.split_once('/') {
        Some(("charts", name)) if !name.contains('/') => {
            Chart::from_archive(&file.data).map_or(true, is_kept)
        }
        _ => true,
    });
    Chart::from_files(files)
}

/// The digest covers the dependencies, so that a new one within a range shows in a plan.
pub(super) fn completed(mut chart: Chart, own: Digest, fetched: Vec<Fetched>) -> Fetched {
    let (mut digests, mut warning) = (vec![own.to_string()], None);
    for dependency in fetched {
        // Aliases may share one archive.
        if !digests.contains(&dependency.digest) {
            digests.push(dependency.digest);
            chart
                .dependencies
                .push(Arc::unwrap_or_clone(dependency.chart));
            warning = warning.or(dependency.warning);
        }
    }
    Fetched {
        chart: Arc::new(chart),
        digest: Digest::of_parts(digests).to_string(),
        warning,
    }
}

fn is_vendored(dependency: &Dependency) -> bool {
    dependency.repository.is_empty()
}
