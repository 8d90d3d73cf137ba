//! The arguments that say where a chart is.

use std::{fmt, path::PathBuf};

use secrecy::{ExposeSecret, SecretString};

use super::digest::Digest;

/// The fields mean what they do on `helm_release`. An empty string is the same as `None`.
#[derive(Clone, Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is an argument of its own"
)]
pub struct Request {
    pub chart: String,
    pub repository: Option<String>,
    /// A version or a range. Without one, the newest that is not a pre-release.
    pub version: Option<String>,
    pub username: Option<String>,
    pub password: Option<SecretString>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// Whether the repository's login goes to whichever server its index names.
    pub pass_credentials: bool,
    /// Without a `version`, whether a pre-release may be the newest.
    pub devel: bool,
    /// Whether the archive must be signed by a key in `keyring`.
    pub verify: bool,
    /// Without one, `pubring.gpg` in `$GNUPGHOME`.
    pub keyring: Option<PathBuf>,
    /// Whether a folder that lacks a dependency gets its dependencies from their repositories.
    pub dependency_update: bool,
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
            cert_file,
            key_file,
            pass_credentials,
            devel,
            verify,
            keyring,
            dependency_update,
            registries,
            installed,
        } = self;
        let password = password.as_ref().map(ExposeSecret::expose_secret);
        let logins = registries
            .iter()
            .map(|one| (&one.url, &one.username, one.password.expose_secret()));
        let what = (
            chart,
            repository,
            version,
            devel,
            installed,
            dependency_update,
        );
        let how = (
            ca_file,
            cert_file,
            key_file,
            pass_credentials,
            verify,
            keyring,
        );
        let who = (username, password, logins.collect::<Vec<_>>());
        Digest::of(format!("{what:?}{how:?}{who:?}").as_bytes())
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
