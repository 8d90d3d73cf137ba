//! `kaas_kubeconfig`: a tenant's admin credentials, for other providers.

use std::time::Duration;

use async_trait::async_trait;
use manifest::Id;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    clusters::{
        Clusters, Tenant, TenantError, TenantKubeconfig, kubeconfig_secret, tenant_kubeconfig,
    },
    report::{Message, Reporter, sentence},
};
use crate::terraform::{Attributes, Context, Diagnostic, Lookup, Schema, Secret};

/// How long an outage of the management cluster is ridden out.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Kubeconfig;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The tenant's `id`: `namespace/name` of its Cluster.
    tenant: Id,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    /// The whole kubeconfig.
    raw: Secret,
    /// The URL of the tenant's API server.
    host: String,
    /// The tenant's CA certificate in PEM.
    cluster_ca_certificate: Option<String>,
    /// The admin's certificate in PEM.
    client_certificate: Option<Secret>,
    /// The admin's key in PEM.
    client_key: Option<Secret>,
    /// The admin's bearer token, where the control plane issues one in place of a certificate.
    token: Option<Secret>,
}

impl From<TenantKubeconfig> for Output {
    fn from(TenantKubeconfig { text, settings }: TenantKubeconfig) -> Self {
        Self {
            raw: text.into(),
            host: settings.cluster.server,
            cluster_ca_certificate: settings.cluster.authority,
            client_certificate: settings.user.certificate.map(Secret::from),
            client_key: settings.user.key.map(Secret::from),
            token: settings.user.token.map(Secret::from),
        }
    }
}

#[async_trait]
impl Lookup<Clusters> for Kubeconfig {
    const NAME: &'static str = "kaas_kubeconfig";
    type Output = Output;

    fn schema() -> Schema {
        Schema::new(
            "A tenant's admin kubeconfig, read from its Secret in the management cluster. The \
             ephemeral resource stores nothing. The data source stores the keys in state and in \
             saved plans.",
        )
        .arguments::<Arguments>()
    }

    async fn read(cx: &Context<Clusters>, config: &Attributes) -> Result<Output, Diagnostic> {
        let Arguments { tenant } = config.get()?;
        let summary = format!("Cannot read the kubeconfig of {tenant}");
        let failed = |detail: String| Diagnostic::error(&summary, detail).at("tenant");
        let management = cx.provider.management()?.ok_or_else(|| {
            failed(
                "The provider's connection is unknown until apply. Take `tenant` from the `id` of a \
                 kaas_tenant_cluster, or add `depends_on`, so that this read waits for it."
                    .into(),
            )
        })?;
        let session = management.session(Instant::now() + READ_TIMEOUT, cx.cancel.clone());
        match tenant_kubeconfig(&session, &tenant).await {
            Ok(Tenant::Reachable(found)) => Ok(found.into()),
            Ok(Tenant::Gone) => Err(failed(format!(
                "There is no Cluster {tenant} at {}.",
                management.server()
            ))),
            Ok(Tenant::NoKubeconfig) => Err(failed(format!(
                "The {} does not exist. It appears with the control plane, which a tenant awaits \
                 unless its `wait_for` is \"none\".",
                kubeconfig_secret(&tenant)
            ))),
            Err(TenantError::Api(error)) => {
                Err(Reporter::new(cx).redact(Message::failure(&summary, &error)))
            }
            Err(error @ TenantError::Kubeconfig { .. }) => {
                Err(failed(sentence(&error.to_string())))
            }
        }
    }
}
