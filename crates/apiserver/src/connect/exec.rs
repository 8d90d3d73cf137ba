//! Runs a credential plugin: with no terminal, under a deadline, and never showing its stdout.

use std::{io::ErrorKind, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use jiff::Timestamp;
use net::{Helper, Identity, Unfinished};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, Exec, Failure, Invalid, Setting, authorization::bearer, tls};

/// Shorter than the default `timeouts.read`, so that a plan blames the plugin and not the server.
const DEADLINE: Duration = Duration::from_secs(25);
const STDERR_SHOWN: usize = 1000;
const API_VERSIONS: [&str; 2] = [
    "client.authentication.k8s.io/v1",
    "client.authentication.k8s.io/v1beta1",
];

pub(super) struct Plugin {
    exec: Exec,
    /// The value of `KUBERNETES_EXEC_INFO`.
    request: String,
}

pub(super) struct Issued {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    pub expires: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredential {
    api_version: String,
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

impl Plugin {
    pub fn new(exec: &Exec, cluster: &Cluster) -> Result<Self, Invalid> {
        if exec.command.as_os_str().is_empty() {
            return Err(Setting::Exec.invalid("has no command"));
        }
        if !API_VERSIONS.contains(&exec.api_version.as_str()) {
            let versions = API_VERSIONS.join(" or ");
            return Err(Setting::Exec.invalid(format!("must have the API version {versions}")));
        }
        let mut spec = json!({ "interactive": false });
        if let Some(config) = &exec.cluster_config {
            let mut info = json!({
                "server": cluster.server,
                "tls-server-name": cluster.server_name,
                "insecure-skip-tls-verify": cluster.insecure,
                "certificate-authority-data": cluster.authority.as_ref().map(|pem| BASE64_STANDARD.encode(pem)),
                "proxy-url": cluster.proxy_url,
                "config": config,
            });
            if let Some(fields) = info.as_object_mut() {
                fields.retain(|_, value| !value.is_null());
            }
            spec["cluster"] = info;
        }
        let request =
            json!({ "apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec });
        Ok(Self {
            exec: exec.clone(),
            request: request.to_string(),
        })
    }

    pub async fn run(&self) -> Result<Issued, Failure> {
        let issued = self.output().await.and_then(|stdout| self.decode(&stdout));
        issued.map_err(|problem| {
            Failure::Credentials(format!(
                "the exec plugin {} {problem}",
                self.exec.command.display()
            ))
        })
    }

    async fn output(&self) -> Result<Vec<u8>, String> {
        let exec = &self.exec;
        let variables = exec.env.iter().map(|(name, value)| (&**name, &**value));
        let variables = variables.chain([("KUBERNETES_EXEC_INFO", &*self.request)]);
        let mut helper = Helper::new(&exec.command, &exec.args, variables);
        let problem = match helper.run("", DEADLINE).await {
            Ok(status) if status.success() => return Ok(helper.stdout),
            Ok(status) => format!("failed ({status})"),
            Err(Unfinished::Start(error)) => match (error.kind(), &exec.install_hint) {
                (ErrorKind::NotFound, Some(hint)) => format!("was not found. {}", hint.trim()),
                (ErrorKind::NotFound, None) => "was not found".into(),
                _ => format!("could not be started: {error}"),
            },
            Err(Unfinished::Read(error)) => format!("could not be read: {error}"),
            Err(Unfinished::Deadline) => format!(
                "did not finish in {} s. It has no terminal, so log in beforehand",
                DEADLINE.as_secs()
            ),
        };
        Err(match self.presentable(&helper.stderr) {
            said if said.is_empty() => problem,
            said => format!("{problem}. Its stderr: {said}"),
        })
    }

    /// The end of stderr, without the secrets that we handed to the plugin or that it issued.
    fn presentable(&self, stderr: &[u8]) -> String {
        let names_secret = |flag: &str| {
            let flag = flag.to_lowercase();
            flag.starts_with('-')
                && ["secret", "token", "password", "key"]
                    .iter()
                    .any(|word| flag.contains(word))
        };
        let args = &self.exec.args;
        let joined = args.iter().filter_map(|arg| arg.split_once('='));
        let apart = args.iter().zip(args.iter().skip(1));
        let apart = apart.filter(|(flag, _)| !flag.contains('='));
        let mut secrets: Vec<&str> = joined
            .chain(apart.map(|(flag, value)| (flag.as_str(), value.as_str())))
            .filter_map(|(flag, value)| names_secret(flag).then_some(value))
            .chain(self.exec.env.values().map(String::as_str))
            // Hiding `1` or `true` would garble the text and protect nothing.
            .filter(|value| value.len() > 5)
            .collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));

        let mut text = String::from_utf8_lossy(stderr).into_owned();
        for secret in secrets {
            text = text.replace(secret, "(hidden)");
        }
        // A script under `set -x` traces the credential that it prints.
        let lines = text.lines().filter(|line| !line.contains("ExecCredential"));
        let text = lines.collect::<Vec<_>>().join("\n");
        let start = text.ceil_char_boundary(text.len().saturating_sub(STDERR_SHOWN));
        text[start..].trim().to_owned()
    }

    /// serde's messages quote their input, so none is passed on.
    fn decode(&self, stdout: &[u8]) -> Result<Issued, String> {
        let printed: Option<Value> = serde_json::from_slice(stdout)
            .ok()
            .or_else(|| yaml::first(str::from_utf8(stdout).ok()?).ok());
        let ExecCredential {
            api_version,
            status,
        } = printed
            .and_then(|value| serde_json::from_value(value).ok())
            .ok_or("did not print an ExecCredential with a status (its output is never shown)")?;
        if api_version != self.exec.api_version {
            return Err(format!(
                "answered in another API version than {}",
                self.exec.api_version
            ));
        }
        let given = |field: Option<String>| field.filter(|text| !text.is_empty());
        let unusable = |invalid: Invalid| format!("printed unusable credentials: {invalid}");
        let authorization = given(status.token).map(|token| bearer(&token));
        let identity = tls::identity(
            given(status.client_certificate_data).as_deref(),
            given(status.client_key_data).as_deref(),
        );
        let expires = given(status.expiration_timestamp).map(|text| text.parse());
        let issued = Issued {
            authorization: authorization.transpose().map_err(unusable)?,
            identity: identity.map_err(unusable)?,
            expires: expires
                .transpose()
                .map_err(|_| "printed an expirationTimestamp that is not RFC 3339")?,
        };
        if issued.authorization.is_none() && issued.identity.is_none() {
            return Err("printed neither a token nor a client certificate".into());
        }
        Ok(issued)
    }
}
