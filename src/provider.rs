//! The provider block, and the list of what the provider offers.

use apiserver::connect::Environment;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    resources::{
        capi_providers::CapiProviders,
        chart_template::ChartTemplate,
        cluster_class::ClusterClass,
        clusters::{Clusters, Registry},
        cni_release::CniRelease,
        connection::Connection,
        finding::{
            identity::{Named, OnlyOne, ReleaseIn},
            releases::Releases,
            roots::{Classes, Tenants},
        },
        kubeconfig::Kubeconfig,
        tenant_cluster::TenantCluster,
        tenant_clusters::TenantClusters,
    },
    terraform::{Attributes, Catalog, Diagnostic, Provider, Schema},
};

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
            .identified::<CapiProviders, OnlyOne>()
            .listed::<ClusterClass, Named, Classes>()
            .listed::<TenantCluster, Named, Tenants>()
            .listed::<CniRelease, ReleaseIn, Releases>()
            .data_source::<TenantClusters>()
            .data_source::<ChartTemplate>()
            .data_source::<Kubeconfig>()
            .ephemeral::<Kubeconfig>()
    }
}
