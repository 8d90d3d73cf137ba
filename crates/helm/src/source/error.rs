//! Why a chart could not be fetched. URLs appear without credentials, folders or query, and of a
//! server's own words only a registry's errors do, cleared of what we sent.

use std::{path::PathBuf, sync::Arc};

use reqwest::StatusCode;
use url::Url;

use super::address::shown;
use crate::chart;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("{argument} {problem}")]
    Argument {
        argument: &'static str,
        problem: &'static str,
    },
    #[error(
        "there is no folder or archive at {0}. If this is a chart's name, set repository to the URL of its repository"
    )]
    NoSuchPath(String),
    #[error("the repository {repository} has no chart named {name:?}")]
    NoSuchChart { name: String, repository: String },
    #[error("no version of {name} fits {wanted}; the newest are: {newest}")]
    NoSuchVersion {
        name: String,
        wanted: String,
        newest: String,
    },
    #[error(
        "version {version} of {name} is installed, but is not in the repository. Set version to one that is; the newest are: {newest}"
    )]
    InstalledIsGone {
        name: String,
        version: String,
        newest: String,
    },
    #[error("the registry has no {0}")]
    NoSuchTag(String),
    #[error("version is {wanted:?}, but chart leads to version {found}")]
    OtherVersion { wanted: String, found: String },
    #[error("cannot use {} as a {role}: {problem}", path.display())]
    File {
        argument: &'static str,
        role: &'static str,
        path: PathBuf,
        problem: String,
    },
    #[error("cannot fetch {url}: {failure}")]
    Fetch {
        argument: &'static str,
        url: String,
        failure: Failure,
    },
    #[error("{url} answered {status}: {credentials}")]
    Denied {
        url: String,
        status: StatusCode,
        credentials: String,
    },
    #[error("{url} is not the index of a chart repository: {problem}")]
    NotAnIndex { url: String, problem: String },
    #[error("cannot use {url}: {problem}")]
    Unusable { url: String, problem: String },
    #[error("{url} has the digest {found}, not {expected} as promised; it was damaged or replaced")]
    Digest {
        url: String,
        expected: String,
        found: String,
    },
    #[error("cannot load the chart at {origin}: {cause}")]
    Chart {
        origin: String,
        cause: Arc<chart::Error>,
    },
    #[error("cannot verify {archive}: {reason}")]
    Unverified { archive: String, reason: Unverified },
    #[error("cannot get the dependency {name}: {error}{}", login_advice(error))]
    Dependency { name: String, error: Box<Error> },
    #[error("{error}. The registry says: {words}")]
    Explained { error: Box<Error>, words: String },
    #[error("loading the chart was interrupted")]
    Interrupted,
}

/// Why `verify` refuses a chart.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unverified {
    #[error("it is a folder, and only an archive can be signed")]
    Folder,
    #[error("it has no provenance (.prov) file, which `helm package --sign` writes")]
    Unsigned,
    #[error("its provenance file is not what `helm package --sign` writes")]
    Malformed,
    #[error("it is signed by the key {id}, which is not in {}", keyring.display())]
    UnknownKey { id: String, keyring: PathBuf },
    #[error("its provenance file was changed after it was signed")]
    Altered,
    #[error("the key that signed it has been revoked")]
    Revoked,
    #[error("it is signed by a subkey that its key has not approved for signing")]
    NotASigningKey,
    #[error("it is signed with MD5 or SHA-1, which can be forged")]
    WeakHash,
    #[error("the signature is for an archive with another name: {}", .0.join(", "))]
    OtherName(Vec<String>),
    #[error("the archive that was signed has another digest, so this one was changed or replaced")]
    OtherDigest,
}

fn login_advice(error: &Error) -> &'static str {
    match error {
        Error::Explained { error, .. } => login_advice(error),
        Error::Denied { .. } => {
            ". For a dependency, repository_username and repository_password are not sent; its login comes from `helm repo add`, `helm registry login` or the provider's `registries`"
        }
        _ => "",
    }
}

/// How one request went wrong.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Network(String),
    #[error("the server stopped answering")]
    Silent,
    #[error("the TLS handshake failed: {0}")]
    Handshake(String),
    #[error("{0}. If the server has a private certificate authority, set repository_ca_file")]
    Certificate(String),
    #[error(
        "{0}. The server wants a client certificate that it trusts, in repository_cert_file and repository_key_file"
    )]
    ClientCertificate(String),
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("the reply is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the server redirects {0}")]
    Redirect(&'static str),
}

impl Error {
    /// The resource's argument to point the user at.
    pub fn argument(&self) -> &'static str {
        match self {
            Self::Explained { error, .. } => error.argument(),
            Self::Fetch {
                failure: Failure::ClientCertificate(_),
                ..
            } => "repository_cert_file",
            Self::Fetch {
                failure: Failure::Certificate(_),
                ..
            } => "repository_ca_file",
            Self::Argument { argument, .. }
            | Self::File { argument, .. }
            | Self::Fetch { argument, .. } => argument,
            Self::NoSuchVersion { .. }
            | Self::InstalledIsGone { .. }
            | Self::NoSuchTag(_)
            | Self::OtherVersion { .. } => "version",
            Self::Denied { .. } => "repository_password",
            Self::NotAnIndex { .. } => "repository",
            Self::Unverified { .. } => "verify",
            Self::Dependency { .. } => "dependency_update",
            Self::NoSuchPath(_)
            | Self::NoSuchChart { .. }
            | Self::Unusable { .. }
            | Self::Digest { .. }
            | Self::Chart { .. }
            | Self::Interrupted => "chart",
        }
    }

    pub(super) fn unusable(url: &Url, problem: impl Into<String>) -> Self {
        Self::Unusable {
            url: shown(url),
            problem: problem.into(),
        }
    }

    pub(super) fn fetching(url: &Url, failure: Failure) -> Self {
        Self::Fetch {
            argument: "repository",
            url: shown(url),
            failure,
        }
    }

    /// For a server that `chart` names, where there is no `repository` to blame.
    pub(super) fn in_chart_url(mut self) -> Self {
        match &mut self {
            Self::Fetch { argument, .. } => *argument = "chart",
            Self::Explained { error, .. } => **error = error.clone().in_chart_url(),
            _ => {}
        }
        self
    }
}
