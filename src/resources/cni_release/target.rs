//! Reaching the cluster that a release is for.

use apiserver::{Api, Query, Session};
use manifest::{Id, Readiness};
use tokio::time::Instant;

use super::{
    job::{Fault, Job},
    model::Target,
};
use crate::{
    resources::clusters::{Tenant, kubeconfig_secret},
    terraform::Diagnostic,
};

pub struct Link {
    pub session: Session,
    /// The management cluster and the tenant's id, if the way led through them.
    pub tenant: Option<(Session, Id)>,
}

pub enum Reach {
    Open(Box<Link>),
    /// The provider's connection is unknown until apply.
    Unknown,
    TenantGone,
}

/// Finds the way to the target, without yet asking it anything.
pub async fn reach(job: &Job<'_>, target: &Target, deadline: Instant) -> Result<Reach, Fault> {
    let clusters = &job.cx.provider;
    let session = |api: Api| api.session(deadline, job.cx.cancel.clone());
    let open = |api, tenant| {
        Reach::Open(Box::new(Link {
            session: session(api),
            tenant,
        }))
    };
    if let Some(connection) = &target.kubernetes {
        return Ok(open(clusters.direct(connection)?, None));
    }
    let Some(management) = clusters.management()? else {
        return Ok(Reach::Unknown);
    };
    let Some(tenant) = &target.tenant else {
        return Ok(open(management, None));
    };
    let management = session(management);
    match clusters.tenant(&management, tenant).await? {
        Tenant::Reachable(api) => Ok(open(api, Some((management, tenant.clone())))),
        Tenant::Gone => Ok(Reach::TenantGone),
        Tenant::NoKubeconfig => {
            let detail = format!(
                "There is no {}. Its control plane is not up yet, or is being deleted.",
                kubeconfig_secret(tenant)
            );
            Err(Fault::NoWayYet(
                Diagnostic::error(format!("Tenant {tenant} has no kubeconfig"), detail)
                    .at("tenant"),
            ))
        }
    }
}

/// As [`reach`], waiting until a tenant has its kubeconfig or is gone.
pub async fn reach_patiently(
    job: &Job<'_>,
    target: &Target,
    deadline: Instant,
) -> Result<Reach, Fault> {
    let first = reach(job, target, deadline).await;
    let (Err(Fault::NoWayYet(_)), Some(tenant)) = (&first, &target.tenant) else {
        return first;
    };
    let Some(management) = job.cx.provider.management()? else {
        return first;
    };
    let secret = kubeconfig_secret(tenant);
    let cluster = Query::all("cluster.x-k8s.io/v1beta2", "Cluster")
        .within(&tenant.namespace)
        .field("metadata.name", &tenant.name);
    let queries = [cluster.metadata_only(), Query::one(&secret).metadata_only()];
    let session = management.session(deadline, job.cx.cancel.clone());
    session
        .wait(&queries, |seen| match seen.get(&secret) {
            None if !seen.is_empty() => {
                Readiness::pending(format!("{secret}, which the tenant's control plane writes"))
            }
            Some(_) | None => Readiness::Ready,
        })
        .await?;
    reach(job, target, deadline).await
}

impl Reach {
    /// The link, where nothing else will do.
    pub fn required(self, target: &Target) -> Result<Link, Diagnostic> {
        match (self, &target.tenant) {
            (Self::Open(link), _) => Ok(*link),
            (Self::TenantGone, Some(tenant)) => {
                let detail = format!("The provider's cluster has no Cluster {tenant}.");
                Err(Diagnostic::error("No such tenant", detail).at("tenant"))
            }
            (Self::TenantGone | Self::Unknown, _) => Err(Diagnostic::error(
                "The provider's connection is unknown",
                "It depends on something that has not been applied yet. Apply that first.",
            )),
        }
    }
}
