//! The provider block, and the list of what the provider offers.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::apiserver::connect::Environment;
use crate::resources::chart_template::ChartTemplate;
use crate::resources::clusters::{Clusters, Registry};
use crate::resources::cni_release::CniRelease;
use crate::resources::connection::Connection;
use crate::resources::kubeconfig::Kubeconfig;
use crate::resources::{cluster_class::ClusterClass, tenant_cluster::TenantCluster};
use crate::terraform::{Attributes, Catalog, Diagnostic, Provider, Schema};

/// A part of its own, so that a password that is unknown at plan does not hide the cluster.
#[derive(Deserialize, JsonSchema)]
struct Logins {
    /// Logins for the OCI registries that charts come from.
    #[serde(default)]
    registries: Vec<Registry>,
}

impl Provider for Clusters {
    fn schema() -> Schema {
        Schema::new(
            "Takes a Cluster API management cluster to tenant clusters with a working network in \
             one apply. The provider block connects to the management cluster. It may be empty if \
             every release has its own `kubernetes`.",
        )
        .arguments::<Connection>()
        .arguments::<Logins>()
    }

    fn validate(config: &Attributes) -> Vec<Diagnostic> {
        match config.known::<Connection>() {
            Ok(connection) => connection.iter().flat_map(Connection::check).collect(),
            Err(error) => vec![error],
        }
    }

    fn configure(config: &Attributes) -> Result<Self, Diagnostic> {
        let registries = config.known::<Logins>()?.map(|logins| logins.registries);
        Self::new(config.known()?, registries, Environment::current())
    }

    fn catalog() -> Catalog<Self> {
        Catalog::new()
            .resource::<ClusterClass>()
            .resource::<TenantCluster>()
            .resource::<CniRelease>()
            .data_source::<ChartTemplate>()
            .data_source::<Kubeconfig>()
            .ephemeral::<Kubeconfig>()
    }
}
