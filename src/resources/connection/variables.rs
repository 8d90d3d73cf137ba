//! The `KUBE_*` variables of hashicorp/kubernetes, which complete the provider block.

use apiserver::connect::Environment;

use super::{Connection, Form};
use crate::terraform::Diagnostic;

impl Connection {
    /// Fills in what the block leaves null.
    ///
    /// The place and the credentials are each taken whole, from the block or else from the
    /// variables, so that a variable left in a shell cannot redirect or rename what is written.
    pub fn with_variables(mut self, environment: &Environment) -> Result<Self, Diagnostic> {
        let text = |name| environment.get(name).map(str::to_owned);
        let secret = |name| text(name).map(Into::into);
        if !self.names_a_cluster() {
            self.host = text("KUBE_HOST");
            self.config_path = text("KUBE_CONFIG_PATH");
            if self.config_path.is_none() {
                self.config_paths = environment.get("KUBE_CONFIG_PATHS").map(|list| {
                    let paths = std::env::split_paths(list);
                    paths
                        .map(|path| path.to_string_lossy().into_owned())
                        .collect()
                });
            }
        }
        if self.form().is_some_and(Form::is_kubeconfig)
            && self.choices().iter().all(|(_, c)| c.is_none())
        {
            self.config_context = text("KUBE_CTX");
            self.config_context_cluster = text("KUBE_CTX_CLUSTER");
            self.config_context_auth_info = text("KUBE_CTX_AUTH_INFO");
        }
        if !self.has_credentials() {
            self.token = secret("KUBE_TOKEN");
            self.client_certificate = secret("KUBE_CLIENT_CERT_DATA");
            self.client_key = secret("KUBE_CLIENT_KEY_DATA");
        } else if self.client_certificate.is_some() {
            // The certificate is public, and may be written where its key may not.
            self.client_key = self.client_key.or_else(|| secret("KUBE_CLIENT_KEY_DATA"));
        }
        if self.cluster_ca_certificate.is_none() && self.insecure != Some(true) {
            self.cluster_ca_certificate = text("KUBE_CLUSTER_CA_CERT_DATA");
            if self.insecure.is_none() {
                self.insecure = environment.get("KUBE_INSECURE").map(boolean).transpose()?;
            }
        }
        self.tls_server_name = self
            .tls_server_name
            .or_else(|| text("KUBE_TLS_SERVER_NAME"));
        self.proxy_url = self.proxy_url.or_else(|| secret("KUBE_PROXY_URL"));
        Ok(self)
    }
}

fn boolean(text: &str) -> Result<bool, Diagnostic> {
    match text.to_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err(Diagnostic::error(
            "Invalid KUBE_INSECURE",
            "The variable KUBE_INSECURE must be true or false.",
        )),
    }
}
