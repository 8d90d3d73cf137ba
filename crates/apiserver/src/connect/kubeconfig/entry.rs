//! Turns a kubeconfig's cluster and user entries into settings, reading the files that they name.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Error, format};
use crate::connect::{Cluster, Environment, Exec, Impersonation, User};

/// The cluster extension that an exec plugin receives as its `config`.
const EXEC_EXTENSION: &str = "client.authentication.k8s.io/exec";

/// Where an entry came from, which decides what its paths mean.
pub enum Origin<'a> {
    Local {
        folder: PathBuf,
        environment: &'a Environment,
    },
    Untrusted,
}

impl Origin<'_> {
    pub fn cluster(&self, entry: &format::Cluster) -> Result<Cluster, Error> {
        Ok(Cluster {
            server: entry.server.clone(),
            authority: self.pem(
                "certificate-authority-data",
                entry.certificate_authority_data.as_deref(),
                entry.certificate_authority.as_deref(),
            )?,
            server_name: entry.tls_server_name.clone(),
            insecure: entry.insecure_skip_tls_verify,
            proxy_url: entry.proxy_url.clone(),
        })
    }

    pub fn user(&self, entry: &format::User, cluster: &format::Cluster) -> Result<User, Error> {
        let id_token = entry.auth_provider.as_ref().map(id_token).transpose()?;
        let password = entry.password.clone().unwrap_or_default();
        Ok(User {
            renewal: None,
            certificate: self.pem(
                "client-certificate-data",
                entry.client_certificate_data.as_deref(),
                entry.client_certificate.as_deref(),
            )?,
            key: self.pem(
                "client-key-data",
                entry.client_key_data.as_deref(),
                entry.client_key.as_deref(),
            )?,
            token: entry.token.clone().or(id_token),
            token_file: entry
                .token_file
                .as_deref()
                .map(|path| self.locate(path))
                .transpose()?,
            basic: entry.username.clone().map(|name| (name, password)),
            exec: entry
                .exec
                .as_ref()
                .map(|exec| self.exec(exec, cluster))
                .transpose()?,
        })
    }

    fn exec(&self, entry: &format::Exec, cluster: &format::Cluster) -> Result<Exec, Error> {
        if entry.interactive_mode == "Always" {
            return Err(Error::Interactive);
        }
        let on_path = entry.command.components().count() <= 1;
        let extension = cluster
            .extensions
            .iter()
            .find(|named| named.name == EXEC_EXTENSION);
        Ok(Exec {
            api_version: entry.api_version.clone(),
            command: if on_path {
                entry.command.clone()
            } else {
                self.locate(&entry.command)?
            },
            args: entry.args.clone(),
            env: entry
                .env
                .iter()
                .map(|variable| (variable.name.clone(), variable.value.clone()))
                .collect(),
            install_hint: entry.install_hint.clone(),
            cluster_config: entry.provide_cluster_info.then(|| {
                extension
                    .map(|named| named.entry.clone())
                    .unwrap_or_default()
            }),
        })
    }

    fn pem(
        &self,
        field: &'static str,
        data: Option<&str>,
        file: Option<&Path>,
    ) -> Result<Option<String>, Error> {
        match (data, file) {
            (Some(data), _) => {
                let data: String = data.split_ascii_whitespace().collect();
                let bytes = BASE64_STANDARD
                    .decode(data)
                    .map_err(|_| Error::Base64(field))?;
                Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
            }
            (None, Some(file)) => read_text(&self.locate(file)?).map(Some),
            (None, None) => Ok(None),
        }
    }

    fn locate(&self, path: &Path) -> Result<PathBuf, Error> {
        // Errors show paths, so a key written where its path belongs must not pass for one.
        let text = path.to_string_lossy();
        if text.contains("-----BEGIN") || text.starts_with("LS0tLS1CRUdJT") {
            return Err(Error::PemAsPath);
        }
        match self {
            Self::Local {
                folder,
                environment,
            } => Ok(folder.join(environment.expand_home(path))),
            Self::Untrusted => Err(Error::Forbidden("a local file")),
        }
    }
}

/// The token is not refreshed here: that would use up the refresh token that kubectl holds.
fn id_token(provider: &format::AuthProvider) -> Result<String, Error> {
    let token = provider
        .config
        .get("id-token")
        .filter(|_| provider.name == "oidc");
    token.cloned().ok_or(Error::AuthProvider)
}

pub fn impersonation(entry: &format::User) -> Impersonation {
    Impersonation {
        user: entry.r#as.clone(),
        uid: entry.as_uid.clone(),
        groups: entry.as_groups.clone(),
        extra: entry.as_user_extra.clone(),
    }
}

/// Looks at every entry, used or not, because `kaas_kubeconfig` hands the text to other tools.
pub fn refuse_local_access(document: &format::Document) -> Result<(), Error> {
    let clusters = document.clusters.iter().map(|named| {
        (
            named.entry.certificate_authority.is_some(),
            "a local file (certificate-authority)",
        )
    });
    let users = document
        .users
        .iter()
        .flat_map(|format::Named { entry, .. }| {
            [
                (entry.exec.is_some(), "an exec plugin"),
                (entry.auth_provider.is_some(), "an auth-provider"),
                (entry.token_file.is_some(), "a local file (tokenFile)"),
                (
                    entry.client_certificate.is_some(),
                    "a local file (client-certificate)",
                ),
                (entry.client_key.is_some(), "a local file (client-key)"),
            ]
        });
    match clusters.chain(users).find(|(used, _)| *used) {
        Some((_, what)) => Err(Error::Forbidden(what)),
        None => Ok(()),
    }
}

pub fn read_text(path: &Path) -> Result<String, Error> {
    let bytes = std::fs::read(path).map_err(|source| match source.kind() {
        ErrorKind::NotFound => Error::Absent(path.to_owned()),
        _ => Error::Unreadable {
            path: path.to_owned(),
            source,
        },
    })?;
    Ok(yaml::decode(&bytes)
        .map_err(|_| Error::NotText)?
        .into_owned())
}
