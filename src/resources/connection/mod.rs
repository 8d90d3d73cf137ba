//! The connection that users write, in the provider block or in a release's `kubernetes`.
//!
//! Exactly one attribute says where the cluster is: its [`Form`]. The others refine that form.

mod resolve;
mod variables;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::resolve::Unusable;
use crate::terraform::{Diagnostic, Secret};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Connection {
    /// Address of the API server: a URL, which may have a path, or `host:port`.
    pub host: Option<String>,
    /// Path of a kubeconfig file. A leading `~` is the home folder. The file is read when it is
    /// needed, so another resource may write it in the same apply.
    pub config_path: Option<String>,
    /// Paths of kubeconfig files, merged as kubectl merges `KUBECONFIG`.
    pub config_paths: Option<Vec<String>>,
    /// The text of a kubeconfig.
    pub config_raw: Option<Secret>,
    /// Connect to the cluster that Terraform runs in, as its pod's service account.
    pub in_cluster: Option<bool>,
    /// The kubeconfig's context to use in place of its current one.
    pub config_context: Option<String>,
    /// The kubeconfig's cluster to use in place of the context's.
    pub config_context_cluster: Option<String>,
    /// The kubeconfig's user to use in place of the context's.
    pub config_context_auth_info: Option<String>,
    /// CA certificates in PEM, or the server's own certificate. The default is the kubeconfig's,
    /// or else the system's.
    pub cluster_ca_certificate: Option<String>,
    /// The name to expect in the server's certificate, if it is not the one in the address.
    pub tls_server_name: Option<String>,
    /// Accept any server certificate.
    pub insecure: Option<bool>,
    /// An `http://`, `https://` or `socks5://` proxy. Without it, `HTTPS_PROXY` and `NO_PROXY`
    /// apply.
    pub proxy_url: Option<Secret>,
    /// A bearer token.
    pub token: Option<Secret>,
    /// A client certificate in PEM.
    pub client_certificate: Option<Secret>,
    /// The client certificate's key in PEM: SEC1, PKCS#1 or PKCS#8.
    pub client_key: Option<Secret>,
    /// A credential plugin. It runs with no terminal, and again when its credentials expire.
    pub exec: Option<Exec>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Exec {
    /// `client.authentication.k8s.io/v1` or `client.authentication.k8s.io/v1beta1`.
    pub api_version: String,
    /// The program: a path, or a name to look for on `PATH`.
    pub command: String,
    /// Its arguments.
    pub args: Option<Vec<String>>,
    /// Variables to add to its environment.
    pub env: Option<BTreeMap<String, Secret>>,
}

/// The attribute that says where the cluster is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Host,
    ConfigPath,
    ConfigPaths,
    ConfigRaw,
    InCluster,
}

impl Form {
    const ALL: &str = "`host`, `config_path`, `config_paths`, `config_raw` and `in_cluster`";

    fn attribute(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::ConfigPath => "config_path",
            Self::ConfigPaths => "config_paths",
            Self::ConfigRaw => "config_raw",
            Self::InCluster => "in_cluster",
        }
    }

    fn is_kubeconfig(self) -> bool {
        matches!(self, Self::ConfigPath | Self::ConfigPaths | Self::ConfigRaw)
    }
}

/// Modules often pass `""` for what they do not use.
fn text(attribute: Option<&String>) -> Option<&str> {
    attribute
        .map(String::as_str)
        .filter(|text| !text.is_empty())
}

fn secret(attribute: Option<&Secret>) -> Option<&str> {
    attribute
        .map(Secret::expose)
        .filter(|text| !text.is_empty())
}

impl Connection {
    /// Attributes that contradict each other. Paths are relative to the connection.
    pub fn check(&self) -> Vec<Diagnostic> {
        let conflict = |at: &str, detail: String| {
            Diagnostic::error("Conflicting connection settings", detail).at(at)
        };
        let mut found = Vec::new();
        let forms = self.forms(|filled| filled);
        if let [first, others @ ..] = forms.as_slice() {
            let first_name = first.attribute();
            for other in others.iter().map(|form| form.attribute()) {
                let detail = format!(
                    "`{first_name}` and `{other}` both say where the cluster is. Keep one of them."
                );
                found.push(conflict(other, detail));
            }
            if !forms.iter().any(|form| form.is_kubeconfig()) {
                for (name, _) in self
                    .choices()
                    .into_iter()
                    .filter(|(_, choice)| choice.is_some())
                {
                    let detail = format!(
                        "`{name}` chooses within a kubeconfig, and `{first_name}` uses none."
                    );
                    found.push(conflict(name, detail));
                }
            }
        }
        if self.insecure == Some(true) && text(self.cluster_ca_certificate.as_ref()).is_some() {
            let detail = "`insecure` would ignore `cluster_ca_certificate`. Keep one of them.";
            found.push(conflict("insecure", detail.into()));
        }
        found
    }

    /// Whether some attribute says where the cluster is, even if its value is empty.
    pub fn names_a_cluster(&self) -> bool {
        self.form().is_some()
    }

    /// An empty value is the form only when there is no other. It is then an error, and never a
    /// reason to look elsewhere.
    fn form(&self) -> Option<Form> {
        let (filled, written) = (self.forms(|filled| filled), self.forms(|_| true));
        filled.first().or(written.first()).copied()
    }

    /// The forms that are written and that `wanted` accepts, given whether their value is filled.
    fn forms(&self, wanted: fn(bool) -> bool) -> Vec<Form> {
        [
            (Form::Host, self.host.as_ref().map(String::is_empty)),
            (
                Form::ConfigPath,
                self.config_path.as_ref().map(String::is_empty),
            ),
            (
                Form::ConfigPaths,
                self.config_paths.as_ref().map(Vec::is_empty),
            ),
            (
                Form::ConfigRaw,
                self.config_raw.as_ref().map(|raw| raw.expose().is_empty()),
            ),
            (
                Form::InCluster,
                (self.in_cluster == Some(true)).then_some(false),
            ),
        ]
        .into_iter()
        .filter_map(|(form, empty)| wanted(!empty?).then_some(form))
        .collect()
    }

    fn choices(&self) -> [(&'static str, Option<&str>); 3] {
        [
            ("config_context", text(self.config_context.as_ref())),
            (
                "config_context_cluster",
                text(self.config_context_cluster.as_ref()),
            ),
            (
                "config_context_auth_info",
                text(self.config_context_auth_info.as_ref()),
            ),
        ]
    }

    fn has_credentials(&self) -> bool {
        let secrets = [&self.token, &self.client_certificate, &self.client_key];
        self.exec.is_some() || secrets.iter().any(|value| secret(value.as_ref()).is_some())
    }
}

#[cfg(test)]
mod tests;
