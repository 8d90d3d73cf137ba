//! The attributes. Those that `helm_release` also has mean the same here.

use manifest::DnsSubdomain;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::terraform::{Dynamic, Secret};

#[derive(Deserialize, JsonSchema)]
pub struct Name {
    /// Name of the release: at most 53 characters.
    #[schemars(extend("x-replace" = true))]
    pub name: DnsSubdomain<53>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ChartSource {
    /// A chart's name in `repository`, or a folder, an archive, an archive's URL or an `oci://` reference.
    pub chart: Option<String>,
    /// URL of the chart repository: `https://`, `http://` or `oci://`.
    pub repository: Option<String>,
    /// The chart's version, or a range such as `~1.17`. With a range or none, the newest that fits is
    /// chosen, and an installed version stays while it fits.
    pub version: Option<String>,
    /// Without a `version`, let a pre-release be the newest.
    #[serde(default)]
    pub devel: bool,
    /// Refuse the chart unless a key in `keyring` has signed its archive, as `helm --verify` does.
    #[serde(default)]
    pub verify: bool,
    /// Path of a file with the public keys that `verify` trusts, as `gpg --export` writes it. The default is `~/.gnupg/pubring.gpg`.
    pub keyring: Option<String>,
    /// If the chart is a folder that lacks a dependency, get its dependencies as `helm dependency update`
    /// does. Nothing is written to the folder.
    #[serde(default)]
    pub dependency_update: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct RepositoryAccess {
    /// User name for the repository.
    pub repository_username: Option<String>,
    /// Password for the repository.
    pub repository_password: Option<Secret>,
    /// Path of a PEM file with the certificate authority of the repository.
    pub repository_ca_file: Option<String>,
    /// Path of a PEM file with a client certificate for the repository.
    pub repository_cert_file: Option<String>,
    /// Path of a PEM file with the key of that certificate.
    pub repository_key_file: Option<String>,
    /// Send the repository's user name and password also to another server that its index names.
    #[serde(default)]
    pub pass_credentials: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct ValueArguments {
    /// Values for the chart: an object, YAML text, or a list of either, in which later items win.
    pub values: Option<Dynamic>,
    /// Values in the form of `helm --set`, applied after `values`.
    #[serde(default)]
    pub set: Vec<SetEntry>,
    /// Lists in the form of `helm --set name={a,b}`, applied after `set`.
    #[serde(default)]
    pub set_list: Vec<SetList>,
    /// As `set`, applied after `set_list`, with values that are hidden in plans and errors. They are stored in state.
    #[serde(default)]
    pub set_sensitive: Vec<SetSensitive>,
    /// Cilium values for a kind of cluster, which all other values override. Both presets restart
    /// agents and operator when their configuration changes. `talos` adds what Talos documents for
    /// Cilium without kube-proxy. `kubeadm` fills in `k8sServiceHost` and `k8sServicePort` when
    /// `kubeProxyReplacement` is on. It takes a tenant's endpoint, or else the first of these that nodes can use:
    /// `kube-public/cluster-info`, the connection, the only endpoint of the Service `kubernetes`.
    pub preset: Option<Preset>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct PostRenderArguments {
    /// A program that rewrites what the chart renders, as Helm 3's `--post-renderer` does. It does not see hooks.
    pub postrender: Option<PostRenderer>,
    /// Changes to what the chart renders, made in order after `postrender`: a list of `{ kind, name, patch }`.
    /// Without `name`, an entry is for every object of its kind; `namespace` and `api_version` narrow it.
    /// A `patch` that is an object is a merge patch, and one that is a list is a JSON Patch.
    pub patches: Option<Dynamic>,
}

#[derive(Deserialize, JsonSchema)]
pub struct PostRenderer {
    /// The program's path, or its name on `PATH`. It reads the manifest on stdin, and prints the new one.
    pub binary_path: String,
    /// Its arguments.
    #[serde(default)]
    pub args: Vec<Option<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    Talos,
    Kubeadm,
}

#[derive(Deserialize, JsonSchema)]
pub struct SetEntry {
    /// The path, such as `a.b[0].c`. A backslash makes the next character literal.
    pub name: String,
    /// The value. As with `--set`, a comma starts another pair unless it is escaped, and `{a,b}` is a list.
    pub value: Option<String>,
    /// `auto` reads booleans, null and integers; `string` reads none; `literal` reads the value as
    /// YAML, under the name as one key.
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SetSensitive {
    /// The path, as in `set`.
    pub name: String,
    /// The value, as in `set`.
    pub value: Secret,
    /// As in `set`.
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SetList {
    /// The path, as in `set`.
    pub name: String,
    /// The items.
    pub value: Vec<Option<String>>,
}
