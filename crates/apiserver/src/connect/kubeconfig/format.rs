//! The kubeconfig file format. Unknown fields are ignored, as kubectl ignores them.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::Error;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Document {
    pub current_context: Option<String>,
    pub contexts: Vec<Named<Context>>,
    pub clusters: Vec<Named<Cluster>>,
    pub users: Vec<Named<User>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named<T> {
    pub name: String,
    #[serde(
        alias = "context",
        alias = "cluster",
        alias = "user",
        alias = "extension"
    )]
    pub entry: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub cluster: Option<String>,
    pub user: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: String,
    pub tls_server_name: Option<String>,
    pub insecure_skip_tls_verify: bool,
    pub certificate_authority: Option<PathBuf>,
    pub certificate_authority_data: Option<String>,
    pub proxy_url: Option<String>,
    pub extensions: Vec<Named<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub client_certificate: Option<PathBuf>,
    pub client_certificate_data: Option<String>,
    pub client_key: Option<PathBuf>,
    pub client_key_data: Option<String>,
    pub token: Option<String>,
    #[serde(rename = "tokenFile")]
    pub token_file: Option<PathBuf>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub exec: Option<Exec>,
    pub auth_provider: Option<AuthProvider>,
    pub r#as: Option<String>,
    pub as_uid: Option<String>,
    pub as_groups: Vec<String>,
    pub as_user_extra: BTreeMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    pub api_version: String,
    pub command: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<Variable>,
    pub install_hint: Option<String>,
    pub provide_cluster_info: bool,
    pub interactive_mode: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AuthProvider {
    pub name: String,
    pub config: BTreeMap<String, String>,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut value = yaml::first(text)?;
        match value {
            Value::Null => return Err(Error::Empty),
            Value::Object(_) => drop_unset(&mut value),
            _ => return Err(Error::NotAMapping),
        }
        // serde's own message would quote the value.
        serde_path_to_error::deserialize(value)
            .map_err(|error| Error::WrongType(error.path().to_string()))
    }
}

/// To Go, a null or an empty string is a field that is not set.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null() && field != "");
            let ours = fields.iter_mut().filter(|(name, _)| *name != "extension");
            ours.for_each(|(_, field)| drop_unset(field));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}
