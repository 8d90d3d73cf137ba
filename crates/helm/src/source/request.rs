//! The arguments that say where a chart is.

use std::{fmt, path::PathBuf};

use secrecy::{ExposeSecret, SecretString};

use super::digest::Digest;

/// The fields mean what they do on `helm_release`. An empty string is the same as `None`.
#[derive(Clone, Default)]
pub struct Request {
    pub chart: String,
    pub repository: Option<String>,
    /// A version or a range. Without one, the newest that is not a pre-release.
    pub version: Option<String>,
    pub username: Option<String>,
    pub password: Option<SecretString>,
    pub ca_file: Option<PathBuf>,
    pub registries: Vec<Registry>,
    /// The version of this chart that is installed. It is kept while it fits `version`.
    pub installed: Option<String>,
}

/// Credentials for one OCI registry, or for the charts below one path in it.
#[derive(Debug, Clone)]
pub struct Registry {
    pub url: String,
    pub username: String,
    pub password: SecretString,
}

impl Request {
    pub(super) fn fingerprint(&self) -> Digest {
        let Self {
            chart,
            repository,
            version,
            username,
            password,
            ca_file,
            registries,
            installed,
        } = self;
        let optional = [repository, version, username, installed]
            .map(|text| text.as_deref().unwrap_or_default());
        let ca_file = ca_file
            .as_deref()
            .map(|path| path.to_string_lossy())
            .unwrap_or_default();
        let password = password.as_ref().map_or("", ExposeSecret::expose_secret);
        let registries = (registries.iter()).flat_map(|registry| {
            [
                &*registry.url,
                &registry.username,
                registry.password.expose_secret(),
            ]
        });
        Digest::of_parts(
            [chart, password, &ca_file]
                .into_iter()
                .chain(optional)
                .chain(registries),
        )
    }
}

/// `chart` and `repository` are left out, because a URL can hold a password.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("version", &self.version)
            .field("installed", &self.installed)
            .finish_non_exhaustive()
    }
}

/// An optional argument, trimmed, unless it is empty.
pub(super) fn given(argument: Option<&String>) -> Option<&str> {
    argument
        .map(|text| text.trim())
        .filter(|text| !text.is_empty())
}
