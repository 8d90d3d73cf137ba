//! The attributes of `kaas_capi_providers`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::{images::Overrides, variables::Values, version::Version};

type ByName = BTreeMap<String, Provider>;

#[derive(Deserialize, JsonSchema)]
pub struct Providers {
    /// Cluster API itself.
    pub core: Provider,
    /// Bootstrap providers by name, such as `kubeadm` or `talos`. Unlike with clusterctl, none is implied.
    #[serde(default)]
    pub bootstrap: ByName,
    /// Control plane providers by name, such as `kubeadm` or `kamaji`. Unlike with clusterctl, none is implied.
    #[serde(default)]
    pub control_plane: ByName,
    /// Infrastructure providers by name, such as `openstack` or `proxmox`.
    #[serde(default)]
    pub infrastructure: ByName,
    /// IP address management providers by name, such as `in-cluster`.
    #[serde(default)]
    pub ipam: ByName,
    /// Runtime extension providers by name.
    #[serde(default)]
    pub runtime_extension: ByName,
    /// Add-on providers by name, such as `helm`.
    #[serde(default)]
    pub addon: ByName,
}

#[derive(Deserialize, JsonSchema)]
pub struct Provider {
    /// The exact tag of its release, such as `v1.13.4`.
    pub version: Version,
    /// A folder or an HTTP(S) URL under which `<version>/metadata.yaml` and the components file lie. A name that clusterctl knows needs none.
    pub source: Option<String>,
    /// The name of the components file, where it is not the usual one, such as `infrastructure-components.yaml`.
    pub components_file: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// Values for the variables in the components, which clusterctl takes from its environment. ClusterClasses need `CLUSTER_TOPOLOGY = "true"`.
    #[serde(default)]
    pub substitutions: Values,
    /// Other images for the providers' pods. A key is `all`, a provider's label such as `bootstrap-kubeadm`, or `<label>/<image name>`. The more exact key wins.
    #[serde(default)]
    pub image_overrides: Overrides,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Behaviour {
    /// Take over providers that clusterctl or another state has installed. With the same versions and variables, no pod restarts.
    #[serde(default)]
    pub take_ownership: bool,
    /// Leave a provider running when it is destroyed or taken out of the arguments. Apply this setting before a destroy.
    #[serde(default)]
    pub keep_on_destroy: bool,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// Always `cluster-api`, since a cluster has one set of providers.
    #[schemars(extend("x-stable" = true))]
    pub id: String,
    /// SHA-256 of each provider's `metadata.yaml` followed by its components, by label. A saved plan installs these files or none.
    pub digests: BTreeMap<String, String>,
    /// The providers that this state manages, by label.
    pub installed: BTreeMap<String, Installed>,
    /// What differs in the cluster from what was written, as `object: field path`. Refresh fills it and apply empties it.
    pub drift: Vec<String>,
    /// The UID of the cluster's `kube-system` namespace, which tells it from any other.
    pub cluster_uid: String,
    /// The URL at which that cluster was last seen. Another cluster at this URL is taken to have been rebuilt.
    pub cluster_address: String,
    /// Whether the create failed part of the way. The next apply resumes it and deletes nothing.
    pub unfinished: bool,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Installed {
    /// The version that last came up, or else the one that was begun.
    pub version: String,
    /// The namespace that it runs in.
    pub namespace: String,
    /// The revision of its Helm release, `kube-system/capi-<label>`.
    pub revision: u32,
    /// Marks this state as its manager. It is null after an import, until an apply takes the provider over.
    pub owner_token: Option<String>,
}

/// The files that a plan has promised.
#[derive(Deserialize, JsonSchema)]
pub struct Pin {
    pub digests: BTreeMap<String, String>,
}
