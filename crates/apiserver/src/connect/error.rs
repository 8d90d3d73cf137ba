//! What can go wrong with a connection, before a request and during one.
//!
//! No message here holds a credential or a piece of a kubeconfig.

use net::{causes, root_cause};

/// A setting that no request could be made with.
#[derive(Debug, thiserror::Error)]
#[error("{setting} {problem}")]
pub struct Invalid {
    pub setting: Setting,
    problem: String,
}

/// The part of [`Settings`](super::Settings) that is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Server,
    ServerName,
    Authority,
    Insecure,
    Proxy,
    Certificate,
    Key,
    Token,
    Exec,
    Impersonation,
}

impl Setting {
    pub(super) fn invalid(self, problem: impl Into<String>) -> Invalid {
        Invalid {
            setting: self,
            problem: problem.into(),
        }
    }
}

impl std::fmt::Display for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Server => "the server address",
            Self::ServerName => "the TLS server name",
            Self::Authority => "the CA certificate",
            Self::Insecure => "skipping TLS verification",
            Self::Proxy => "the proxy URL",
            Self::Certificate => "the client certificate",
            Self::Key => "the client key",
            Self::Token => "the token",
            Self::Exec => "the exec plugin",
            Self::Impersonation => "the identity to impersonate",
        })
    }
}

/// Why a request got no answer from the API server.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// An exec plugin or a token file gave nothing usable, or the server will not take it.
    #[error("{0}")]
    Credentials(String),
    /// The peer cannot be trusted, or a proxy will not let us through.
    #[error("{0}")]
    Refused(String),
    /// The network failed, and may recover.
    #[error("{0}")]
    Outage(String),
}

/// Whether no retry can cure an error from [`kube::Client::send`].
pub fn is_definite(error: &kube::Error) -> bool {
    match failure(error) {
        Some(Failure::Credentials(_) | Failure::Refused(_)) => true,
        Some(Failure::Outage(_)) | None => false,
    }
}

/// An error from [`kube::Client::send`] or from a response's body, in words for users.
pub fn describe(error: &kube::Error) -> String {
    failure(error).map_or_else(|| root_cause(error), ToString::to_string)
}

fn failure(error: &kube::Error) -> Option<&Failure> {
    causes(error).find_map(|cause| cause.downcast_ref())
}
