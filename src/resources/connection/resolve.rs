//! Turns a connection into settings, and blames each fault on the attribute that caused it.

use std::path::{Path, PathBuf};

use apiserver::connect::{
    self, Environment, Invalid, Setting, Settings, User,
    kubeconfig::{self, Choice, Entry},
};

use super::{Connection, Form, secret, text};
use crate::terraform::{Diagnostic, Severity};

/// Why a connection gives no client.
#[derive(Clone, Debug)]
pub enum Unusable {
    /// A file does not exist. The same apply may write it, so a create plan can go on.
    Absent(Diagnostic),
    Invalid(Diagnostic),
}

impl Unusable {
    /// The warning for a plan that goes on without the connection.
    pub fn postponed(self) -> Diagnostic {
        let mut warning = Diagnostic::from(self);
        warning.severity = Severity::Warning;
        warning.detail +=
            " The cluster was not checked, and the apply fails unless it writes this file first.";
        warning
    }

    #[must_use]
    pub fn map(self, change: impl FnOnce(Diagnostic) -> Diagnostic) -> Self {
        match self {
            Self::Absent(error) => Self::Absent(change(error)),
            Self::Invalid(error) => Self::Invalid(change(error)),
        }
    }
}

impl From<Unusable> for Diagnostic {
    fn from(unusable: Unusable) -> Self {
        match unusable {
            Unusable::Absent(error) | Unusable::Invalid(error) => error,
        }
    }
}

impl Connection {
    /// Reads the files that the connection names. Paths in errors are relative to the connection.
    pub fn settings(&self, environment: &Environment) -> Result<Settings, Unusable> {
        if let Some(conflict) = self.check().into_iter().next() {
            return Err(Unusable::Invalid(conflict));
        }
        let form = self.form().ok_or_else(|| {
            let detail = format!(
                "None of {} is set. KUBECONFIG and ~/.kube/config are never read unasked.",
                Form::ALL
            );
            Unusable::Invalid(Diagnostic::error("No cluster is configured", detail))
        })?;
        let mut settings = self.base(form, environment)?;
        self.refine(&mut settings, environment);
        Ok(settings)
    }

    fn base(&self, form: Form, environment: &Environment) -> Result<Settings, Unusable> {
        let [context, cluster, user] = self.choices().map(|(_, choice)| choice);
        let choice = Choice {
            context,
            cluster,
            user,
            skip_credentials: self.has_credentials(),
        };
        let loaded = match form {
            Form::Host => {
                let mut settings = Settings::default();
                settings.cluster.server = self.host.clone().unwrap_or_default();
                return Ok(settings);
            }
            Form::InCluster => {
                return Settings::in_cluster(environment, Path::new(connect::SERVICE_ACCOUNT))
                    .map_err(|invalid| {
                        Unusable::Invalid(error("Invalid connection", form.attribute(), &invalid))
                    });
            }
            Form::ConfigRaw => kubeconfig::from_text(
                secret(self.config_raw.as_ref()).unwrap_or_default(),
                choice,
                environment,
            ),
            Form::ConfigPath | Form::ConfigPaths => {
                let paths = self
                    .config_path
                    .iter()
                    .chain(self.config_paths.iter().flatten());
                let paths: Vec<_> = paths
                    .filter(|path| !path.is_empty())
                    .map(PathBuf::from)
                    .collect();
                if paths.is_empty() {
                    return Err(Unusable::Invalid(error(
                        "Invalid connection",
                        form.attribute(),
                        &"no file is named",
                    )));
                }
                kubeconfig::from_files(&paths, choice, environment)
            }
        };
        loaded.map_err(|cause| self.blame_kubeconfig(form, &cause))
    }

    fn refine(&self, settings: &mut Settings, environment: &Environment) {
        let cluster = &mut settings.cluster;
        if let Some(pem) = text(self.cluster_ca_certificate.as_ref()) {
            (cluster.authority, cluster.insecure) = (Some(pem.to_owned()), false);
        }
        if self.insecure == Some(true) {
            (cluster.authority, cluster.insecure) = (None, true);
        }
        if let Some(name) = text(self.tls_server_name.as_ref()) {
            cluster.server_name = Some(name.to_owned());
        }
        if let Some(url) = secret(self.proxy_url.as_ref()) {
            cluster.proxy_url = Some(url.to_owned());
        }
        // Replaced whole: beside a kubeconfig's admin certificate, a token would count for nothing.
        if self.has_credentials() {
            settings.user = User {
                token: secret(self.token.as_ref()).map(str::to_owned),
                certificate: secret(self.client_certificate.as_ref()).map(str::to_owned),
                key: secret(self.client_key.as_ref()).map(str::to_owned),
                exec: self.exec.as_ref().map(|exec| connect::Exec {
                    api_version: exec.api_version.clone(),
                    command: environment.expand_home(Path::new(&exec.command)),
                    args: exec.args.clone().unwrap_or_default(),
                    env: (exec.env.iter().flatten())
                        .map(|(name, value)| (name.clone(), value.expose().to_owned()))
                        .collect(),
                    ..connect::Exec::default()
                }),
                ..User::default()
            };
        }
    }

    fn blame_kubeconfig(&self, form: Form, cause: &kubeconfig::Error) -> Unusable {
        let [context, cluster, user] = self.choices();
        let (attribute, chosen) = match cause {
            kubeconfig::Error::Absent(_) => {
                return Unusable::Absent(error("Kubeconfig not found", form.attribute(), cause));
            }
            kubeconfig::Error::Undefined {
                entry: Entry::Context,
                ..
            } => context,
            kubeconfig::Error::Undefined {
                entry: Entry::Cluster,
                ..
            } => cluster,
            kubeconfig::Error::Undefined {
                entry: Entry::User, ..
            } => user,
            _ => (form.attribute(), None),
        };
        let attribute = chosen.map_or(form.attribute(), |_| attribute);
        Unusable::Invalid(error("Invalid kubeconfig", attribute, cause))
    }

    /// Points at the attribute that gave a setting, or else at the form that it came with.
    pub fn blame(&self, invalid: &Invalid) -> Unusable {
        let own = match invalid.setting {
            Setting::Server | Setting::Impersonation => None,
            Setting::ServerName => text(self.tls_server_name.as_ref()).and(Some("tls_server_name")),
            Setting::Authority => {
                text(self.cluster_ca_certificate.as_ref()).and(Some("cluster_ca_certificate"))
            }
            Setting::Insecure => (self.insecure == Some(true)).then_some("insecure"),
            Setting::Proxy => secret(self.proxy_url.as_ref()).and(Some("proxy_url")),
            Setting::Certificate => {
                secret(self.client_certificate.as_ref()).and(Some("client_certificate"))
            }
            Setting::Key => secret(self.client_key.as_ref()).and(Some("client_key")),
            Setting::Token => secret(self.token.as_ref()).and(Some("token")),
            Setting::Exec => self.exec.as_ref().and(Some("exec")),
        };
        let attribute = own.unwrap_or(self.form().unwrap_or(Form::Host).attribute());
        Unusable::Invalid(error("Invalid connection", attribute, invalid))
    }
}

/// The detail names the attribute too, since a resource cannot point into the provider block.
fn error(summary: &str, attribute: &str, cause: &dyn std::fmt::Display) -> Diagnostic {
    let cause = cause.to_string();
    let stop = if cause.ends_with('?') { "" } else { "." };
    Diagnostic::error(summary, format!("`{attribute}`: {cause}{stop}")).at(attribute)
}
