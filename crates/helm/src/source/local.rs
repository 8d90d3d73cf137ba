//! Charts on this machine. Nothing is ever written there.

use std::path::Path;

use futures::{StreamExt, TryStreamExt, stream};

use super::{
    Error, Fetched, Fetcher, Request, Unverified, address, blocking, dependencies, digest::Digest,
    load, location::Location, wanted::Wanted,
};
use crate::chart::{self, Chart, File};

const DEPENDENCIES_AT_ONCE: usize = 4;

impl Fetcher {
    /// A folder that the user named. As in `helm_release`, it is updated only if it lacks a dependency.
    pub(super) async fn folder(&self, path: &Path, request: &Request) -> Result<Fetched, Error> {
        let origin = path.display().to_string();
        if request.verify {
            return Err(Error::Unverified {
                archive: origin,
                reason: Unverified::Folder,
            });
        }
        let wanted = Wanted::of(request)?;
        let (found, files) = self.read_folder(path).await?;
        let found = wanted.admit(found)?;
        if !request.dependency_update || found.chart.missing_dependencies().is_empty() {
            return Ok(found);
        }
        let requests = dependencies::requests(&found.chart, request);
        let pending: Vec<_> = requests
            .iter()
            .map(|one| self.dependency(one, path))
            .collect();
        let fetched = stream::iter(pending).buffered(DEPENDENCIES_AT_ONCE);
        let fetched = fetched.try_collect().await?;
        load(&origin, move || {
            let own = Digest::of_files(&files);
            let chart = dependencies::without_outdated(files, &found.chart.metadata.dependencies)?;
            Ok(dependencies::completed(chart, own, fetched))
        })
        .await
    }

    async fn dependency(&self, request: &Request, folder: &Path) -> Result<Fetched, Error> {
        let fetched = match Location::of_dependency(request, folder, &self.settings) {
            Ok(location) => self.find(location, request).await,
            Err(error) => Err(error),
        };
        fetched.map_err(|error| Error::Dependency {
            name: request.chart.clone(),
            error: error.into(),
        })
    }

    /// A folder as it is, or an archive.
    pub(super) async fn local(&self, path: &Path, request: &Request) -> Result<Fetched, Error> {
        let origin = path.display().to_string();
        if path.is_dir() {
            return Ok(self.read_folder(path).await?.0);
        } else if matches!(path.try_exists(), Ok(false)) {
            return Err(Error::NoSuchPath(address::shown_path(&origin)));
        }
        let owned = path.to_owned();
        let archive = load(&origin, move || chart::read_archive(&owned)).await?;
        let fetched = self.unpacked(archive, &origin).await?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let beside = path.with_added_extension("prov");
        let provenance = blocking(move || beside.exists().then(|| chart::read_archive(&beside)));
        let provenance = async {
            provenance.await?.transpose().map_err(|cause| Error::Chart {
                origin,
                cause: cause.into(),
            })
        };
        self.verified(fetched, name.into(), provenance, request)
            .await
    }

    async fn read_folder(&self, path: &Path) -> Result<(Fetched, Vec<File>), Error> {
        let (origin, owned) = (path.display().to_string(), path.to_owned());
        let files = load(&origin, move || chart::read_folder(&owned)).await?;
        let (digest, copy) = (Digest::of_files(&files), files.clone());
        let parse = load(&origin, move || Chart::from_files(copy));
        Ok((self.parsed(digest, parse).await?, files))
    }
}
