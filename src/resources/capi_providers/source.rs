//! Where each provider's files are, and reading them.

use std::{
    io,
    path::{Path, PathBuf},
};

use helm::source::Fetcher;
use manifest::NameError;
use url::Url;

use super::{
    rules::{
        name::{Name, Role},
        package::Files,
        version::Version,
    },
    schema::{Provider, Providers},
};

/// Ten times the largest components that we know.
pub const MOST_BYTES: usize = 64 << 20;

pub struct Source {
    pub name: Name,
    pub version: Version,
    place: Place,
    components_file: String,
}

enum Place {
    Folder(PathBuf),
    Url(Url),
}

/// A mistake that shows without reading anything.
pub enum Invalid {
    Name(NameError),
    NotWellKnown,
    Url,
    FileName,
}

pub enum Unreadable {
    Download(helm::source::Error),
    File(PathBuf, io::Error),
    TooLarge,
    NotText,
}

/// The sources in the order of installation, or the first provider that has none.
pub fn all(providers: Providers) -> Result<Vec<Source>, (Name, Invalid)> {
    let by_role = [
        (Role::Bootstrap, providers.bootstrap),
        (Role::ControlPlane, providers.control_plane),
        (Role::Infrastructure, providers.infrastructure),
        (Role::Ipam, providers.ipam),
        (Role::RuntimeExtension, providers.runtime_extension),
        (Role::Addon, providers.addon),
    ];
    let named = by_role.into_iter().flat_map(|(role, providers)| {
        (providers.into_iter()).map(move |(short, provider)| (Name::new(role, &short), provider))
    });
    let all = [(Name::core(), providers.core)].into_iter().chain(named);
    all.map(|(name, provider)| Source::new(&name, provider).map_err(|invalid| (name, invalid)))
        .collect()
}

impl Source {
    fn new(name: &Name, provider: Provider) -> Result<Self, Invalid> {
        name.release().map_err(Invalid::Name)?;
        let source = provider.source.filter(|source| !source.is_empty());
        let source = source
            .or_else(|| name.well_known_source())
            .ok_or(Invalid::NotWellKnown)?;
        let place = if source.contains("://") {
            let url = Url::parse(&source)
                .ok()
                .filter(|url| ["http", "https"].contains(&url.scheme()));
            Place::Url(url.ok_or(Invalid::Url)?)
        } else {
            Place::Folder(source.into())
        };
        let components_file = provider
            .components_file
            .unwrap_or_else(|| name.components_file());
        if Path::new(&components_file).file_name() != Some(components_file.as_ref()) {
            return Err(Invalid::FileName);
        }
        Ok(Self {
            name: name.clone(),
            version: provider.version,
            place,
            components_file,
        })
    }

    /// Whether its files are on this machine, where they can change while the arguments stay the same.
    pub fn is_local(&self) -> bool {
        matches!(self.place, Place::Folder(_))
    }

    /// The files, or the name of one that cannot be read.
    pub async fn read(&self, fetcher: &Fetcher) -> Result<Files, (String, Unreadable)> {
        let text = async |file: &str| {
            self.text(fetcher, file)
                .await
                .map_err(|error| (file.to_owned(), error))
        };
        let (metadata, components) =
            tokio::join!(text("metadata.yaml"), text(&self.components_file));
        Ok(Files {
            name: self.name.clone(),
            version: self.version.clone(),
            metadata: metadata?,
            components: components?,
        })
    }

    async fn text(&self, fetcher: &Fetcher, file: &str) -> Result<String, Unreadable> {
        let version = self.version.to_string();
        let bytes = match &self.place {
            Place::Folder(folder) => read_file(folder.join(version).join(file)).await?.into(),
            Place::Url(base) => {
                let url = below(base, &version, file);
                (fetcher.file(url.as_str(), MOST_BYTES).await).map_err(Unreadable::Download)?
            }
        };
        let text = yaml::decode(&bytes).map_err(|_| Unreadable::NotText)?;
        Ok(text.replace("\r\n", "\n"))
    }
}

/// It keeps the query, which is how signed storage URLs carry their token.
fn below(base: &Url, version: &str, file: &str) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend([version, file]);
    }
    url
}

async fn read_file(path: PathBuf) -> Result<Vec<u8>, Unreadable> {
    let failed = |error| Unreadable::File(path.clone(), error);
    let found = tokio::fs::metadata(&path).await.map_err(failed)?;
    if !found.is_file() {
        return Err(failed(io::Error::other("it is not a regular file")));
    }
    if found.len() > MOST_BYTES as u64 {
        return Err(Unreadable::TooLarge);
    }
    tokio::fs::read(&path).await.map_err(failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_name_stays_text_in_its_url() {
        for (base, file, expected) in [
            (
                "https://a.test/m",
                "c.yaml",
                "https://a.test/m/v1.0.0/c.yaml",
            ),
            (
                "https://a.test/m/?sig=1",
                "c#?.yaml",
                "https://a.test/m/v1.0.0/c%23%3F.yaml?sig=1",
            ),
        ] {
            assert_eq!(
                below(&base.parse().unwrap(), "v1.0.0", file).as_str(),
                expected
            );
        }
    }
}
