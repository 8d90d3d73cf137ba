//! Where a login comes from: the arguments, the provider block, or Helm's and Docker's files.

use std::{collections::BTreeMap, path::Path, time::Duration};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use net::{Helper, Unfinished};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use super::{Request, Settings, oci::Reference};

/// Docker's user name for a password that is an OAuth refresh token.
const TOKEN_USER: &str = "<token>";

pub(super) struct Login {
    pub username: String,
    pub password: SecretString,
    /// For the message when it is refused.
    pub source: String,
}

impl Login {
    pub fn new(
        username: impl Into<String>,
        password: impl Into<SecretString>,
        source: impl Into<String>,
    ) -> Self {
        Self {
            username: username.into(),
            password: password.into(),
            source: source.into(),
        }
    }

    pub fn of_arguments(request: &Request) -> Option<Self> {
        let username = request.username.as_deref().unwrap_or_default();
        let password = request
            .password
            .as_ref()
            .map_or("", ExposeSecret::expose_secret);
        (!username.is_empty() || !password.is_empty()).then(|| {
            Self::new(
                username,
                password,
                "repository_username and repository_password",
            )
        })
    }

    /// The value of an `Authorization` header.
    pub fn basic(&self) -> SecretString {
        let pair = format!("{}:{}", self.username, self.password.expose_secret());
        format!("Basic {}", STANDARD.encode(pair)).into()
    }

    pub fn is_refresh_token(&self) -> bool {
        self.username == TOKEN_USER
    }
}

/// The login for a registry. A public chart needs none, so what went wrong while looking
/// is only the `Err` text, to be shown if the registry then refuses us.
pub(super) async fn for_registry(
    reference: &Reference,
    request: &Request,
    settings: &Settings,
) -> Result<Login, String> {
    if let Some(login) = Login::of_arguments(request).or_else(|| of_provider(reference, request)) {
        return Ok(login);
    }
    let mut absence = String::from(
        "no credentials were found. If the chart exists and is private, set repository_username and \
         repository_password, or the provider's registries, or run `helm registry login`",
    );
    for path in &settings.login_files {
        match in_file(path, &reference.host, settings).await {
            Ok(Some(login)) => return Ok(login),
            Ok(None) => {}
            Err(problem) => absence = format!("{absence}. {}: {problem}", path.display()),
        }
    }
    Err(absence)
}

/// The entry with the longest path that the chart lies below, or else any for its host.
fn of_provider(reference: &Reference, request: &Request) -> Option<Login> {
    let name = format!("{}/", reference.name);
    let candidates = request.registries.iter().filter_map(|registry| {
        let (host, path) = host_and_path(&registry.url);
        let covers = path.is_empty() || name.starts_with(&format!("{path}/"));
        (host == host_and_path(&reference.host).0)
            .then_some((covers.then_some(path.len()), registry))
    });
    let (_, registry) = candidates.max_by_key(|(closeness, _)| *closeness)?;
    Some(Login::new(
        &registry.username,
        registry.password.clone(),
        "the provider's registries",
    ))
}

fn host_and_path(address: &str) -> (String, &str) {
    let address = address.trim();
    let bare = address.split_once("://").map_or(address, |(_, rest)| rest);
    let (host, path) = bare.split_once('/').unwrap_or((bare, ""));
    let host = match &*host.to_ascii_lowercase() {
        "index.docker.io" | "registry-1.docker.io" => "docker.io".into(),
        host => host.strip_suffix(":443").unwrap_or(host).into(),
    };
    (host, path.trim_matches('/'))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LoginFile {
    auths: Option<BTreeMap<String, Value>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

async fn in_file(path: &Path, host: &str, settings: &Settings) -> Result<Option<Login>, String> {
    let bytes = match tokio::fs::read(path).await {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|error| error.to_string())?,
    };
    let text = yaml::decode(&bytes).map_err(|error| error.problem.to_string())?;
    let file: LoginFile = serde_json::from_str(&text)
        .map_err(|error| format!("line {} is not valid", error.line()))?;
    let (host, _) = host_and_path(host);
    let is_ours = |key: &str| host_and_path(key).0 == host;
    let entry = file.auths.iter().flatten().find(|(key, _)| is_ours(key));
    let mut helpers = file.cred_helpers.into_iter().flatten();
    let own_helper = helpers.find_map(|(key, helper)| is_ours(&key).then_some(helper));
    if let (Some(login), None) = (
        entry.and_then(|(_, entry)| stored(entry, path)),
        &own_helper,
    ) {
        return Ok(Some(login));
    }
    let helper = own_helper.or(file.creds_store);
    let Some(helper) = helper.filter(|helper| !helper.is_empty()) else {
        return Ok(None);
    };
    let program = format!("docker-credential-{helper}");
    let server = if host == "docker.io" {
        "https://index.docker.io/v1/"
    } else {
        &host
    };
    ask_helper(&program, server, settings.patience).await
}

fn stored(entry: &Value, path: &Path) -> Option<Login> {
    let field = |name: &str| entry.get(name)?.as_str().filter(|text| !text.is_empty());
    let login =
        |username: &str, password: &str| Login::new(username, password, path.display().to_string());
    if let Some(token) = field("identitytoken") {
        return Some(login(TOKEN_USER, token));
    }
    let Some(pair) = field("auth") else {
        return Some(login(field("username")?, field("password")?));
    };
    let pair = String::from_utf8(STANDARD.decode(pair).ok()?).ok()?;
    pair.split_once(':')
        .map(|(username, password)| login(username, password))
}

/// A helper that has nothing for this server says so in plain text, which reads as no login.
async fn ask_helper(program: &str, server: &str, time: Duration) -> Result<Option<Login>, String> {
    let mut helper = Helper::new(program, &["get"], []);
    helper.run(server, time).await.map_err(|end| match end {
        Unfinished::Start(error) | Unfinished::Read(error) => {
            format!("cannot run {program}: {error}")
        }
        Unfinished::Deadline => format!("{program} did not answer in time"),
    })?;
    let answer: Value = serde_json::from_slice(&helper.stdout).unwrap_or_default();
    let field = |name: &str| answer.get(name)?.as_str();
    Ok(field("Username")
        .zip(field("Secret"))
        .map(|(username, secret)| Login::new(username, secret, program)))
}
