//! Where an API server is and who we are to it, whatever the source.
//!
//! These types hold credentials, so none of them implements `Debug`.

use std::{
    collections::BTreeMap,
    hash::{Hash, Hasher},
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::future::BoxFuture;
use net::parse_url;
use url::Url;

use super::{Environment, Invalid, Setting};

/// Where the kubelet mounts a pod's credentials.
pub const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    pub cluster: Cluster,
    pub user: User,
    pub impersonation: Impersonation,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Cluster {
    /// A URL, which may have a path, or `host:port`.
    pub server: String,
    /// PEM: CA certificates or the server's own. Without it the system's roots are trusted.
    pub authority: Option<String>,
    pub server_name: Option<String>,
    pub insecure: bool,
    /// Without it the proxy variables decide.
    pub proxy_url: Option<String>,
}

/// As in kubectl, the exec plugin runs only if nothing else here identifies the user.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct User {
    /// PEM, leaf first.
    pub certificate: Option<String>,
    /// PEM: SEC1, PKCS#1 or PKCS#8.
    pub key: Option<String>,
    pub token: Option<String>,
    /// Preferred to `token`, and read again as it rotates.
    pub token_file: Option<PathBuf>,
    /// User name and password.
    pub basic: Option<(String, String)>,
    pub exec: Option<Exec>,
    /// Asked for a new `token` once the server has refused the last.
    pub renewal: Option<Renewal>,
}

/// It takes no part in comparisons: settings that are equal otherwise come from the same place.
#[derive(Clone)]
pub struct Renewal(pub Arc<dyn Fn() -> BoxFuture<'static, Option<String>> + Send + Sync>);

impl PartialEq for Renewal {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Renewal {}

impl Hash for Renewal {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// A program that prints an `ExecCredential`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Exec {
    pub api_version: String,
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub install_hint: Option<String>,
    /// If set, the plugin is told about the cluster, with this as its `config`.
    pub cluster_config: Option<serde_json::Value>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Impersonation {
    pub user: Option<String>,
    pub uid: Option<String>,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl Settings {
    /// The cluster that this pod runs in, with the service account mounted at `account`.
    pub fn in_cluster(environment: &Environment, account: &Path) -> Result<Self, Invalid> {
        let variable = |name| {
            environment.get(name).ok_or_else(|| {
                Setting::Server.invalid(format!("is unknown: {name} is not set, so this is no pod"))
            })
        };
        let host = variable("KUBERNETES_SERVICE_HOST")?;
        let port = variable("KUBERNETES_SERVICE_PORT")?;
        let server = if host.contains(':') {
            format!("https://[{host}]:{port}")
        } else {
            format!("https://{host}:{port}")
        };
        let file = account.join("ca.crt");
        let authority = std::fs::read_to_string(&file).map_err(|error| {
            Setting::Authority.invalid(format!(
                "cannot be read from {}: {error}. Does the pod mount its service account?",
                file.display()
            ))
        })?;
        Ok(Self {
            cluster: Cluster {
                server,
                authority: Some(authority),
                ..Cluster::default()
            },
            user: User {
                token_file: Some(account.join("token")),
                ..User::default()
            },
            ..Self::default()
        })
    }
}

impl Cluster {
    /// Reaches the same server at another address. Its certificate must still be for the first.
    pub fn redirect(&mut self, server: &str) -> Result<(), Invalid> {
        let name = self
            .url()?
            .host_str()
            .map(|host| host.trim_matches(['[', ']']).to_owned());
        self.server_name = self.server_name.take().or(name);
        server.clone_into(&mut self.server);
        self.url().map(drop)
    }

    pub(super) fn url(&self) -> Result<Url, Invalid> {
        let invalid = |problem: &str| Setting::Server.invalid(problem);
        let server = self.server.trim();
        if server.is_empty() {
            return Err(invalid("is empty"));
        }
        let url = parse_url(server, "https")
            .map_err(|error| invalid(&format!("is neither a URL nor host:port: {error}")))?;
        if !matches!(url.scheme(), "https" | "http") {
            return Err(invalid("must start with https:// or http://"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("must not hold a user name or password"));
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(invalid("must not have a query or a fragment"));
        }
        Ok(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(server: &str) -> Result<String, String> {
        let cluster = Cluster {
            server: server.into(),
            ..Cluster::default()
        };
        cluster.url().map(String::from).map_err(|e| e.to_string())
    }

    #[test]
    fn an_address_without_a_scheme_is_https() {
        assert_eq!(url("192.0.2.1:6443").unwrap(), "https://192.0.2.1:6443/");
        assert_eq!(
            url("[2001:db8::1]:6443\n").unwrap(),
            "https://[2001:db8::1]:6443/"
        );
    }

    #[test]
    fn a_bad_address_is_explained_without_being_quoted() {
        for (server, problem) in [
            (" ", "is empty"),
            ("https://", "empty host"),
            ("https://canary:99999", "invalid port"),
            ("ftp://canary", "must start with"),
            ("https://me:canary@example.test", "password"),
            ("https://example.test/?canary", "query"),
        ] {
            let error = url(server).unwrap_err();
            assert!(
                error.contains(problem) && !error.contains("canary"),
                "{error}"
            );
        }
    }
}
