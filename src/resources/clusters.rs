//! The configured provider: every way in which a resource reaches a cluster.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use apiserver::{
    self, Api, Session,
    connect::{self, Environment, Invalid, Renewal, Settings, kubeconfig},
};
use capi::lifecycle;
pub use capi::lifecycle::kubeconfig_secret;
use futures::FutureExt;
use helm::source::{self, Fetcher};
use manifest::{Id, ObjectRef};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::connection::Connection;
pub use super::connection::Unusable;
use crate::terraform::{Diagnostic, Secret};

/// Makes the client for a connection.
type Connect = Box<dyn Fn(&Settings) -> Result<Api, Invalid> + Send + Sync>;

pub struct Clusters {
    /// None while it is unknown.
    management: Option<Connection>,
    registries: Option<Vec<Registry>>,
    environment: Environment,
    pub charts: Fetcher,
    connect: Connect,
    /// Keyed by content, so a file that is rewritten during an apply gives a new client.
    apis: Mutex<HashMap<Settings, Api>>,
    pub fleet: lifecycle::Cache,
    /// The status of each failed release whose delete has done nothing, until its retry takes it up.
    pub spared: Mutex<HashMap<String, serde_json::Value>>,
    /// The releases that have been seen in a state. If one is then planned as new, it is being replaced.
    pub tracked: Mutex<HashSet<String>>,
    /// The same for those whose create has failed. If one is then planned as new, it is being resumed.
    pub unfinished: Mutex<HashSet<String>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Registry {
    /// The registry, such as `oci://registry.example.com`.
    pub url: String,
    /// The user name.
    pub username: String,
    /// The password or access token.
    pub password: Secret,
}

/// What the management cluster holds of a tenant.
pub enum Tenant<T = Api> {
    /// There is no such Cluster.
    Gone,
    /// The Cluster has no kubeconfig Secret yet, or no longer.
    NoKubeconfig,
    Reachable(T),
}

/// A tenant's kubeconfig, which runs no program and names no file.
pub struct TenantKubeconfig {
    pub text: String,
    pub settings: Settings,
}

#[derive(Debug, thiserror::Error)]
pub enum TenantError {
    #[error(transparent)]
    Api(#[from] apiserver::Error),
    #[error("cannot use {secret}: {problem}")]
    Kubeconfig { secret: ObjectRef, problem: String },
}

impl Clusters {
    /// Fails if the block is at fault, since only now can an error point into it. A file that is
    /// absent, or a fault in the variables alone, waits until the management cluster is needed.
    pub fn new(
        block: Option<Connection>,
        registries: Option<Vec<Registry>>,
        environment: Environment,
    ) -> Result<Self, Diagnostic> {
        let is_written = block.as_ref().is_some_and(Connection::names_a_cluster);
        let clusters = Self {
            management: block
                .map(|block| block.with_variables(&environment))
                .transpose()?,
            registries,
            charts: Fetcher::new(source::Settings::of(&environment)),
            connect: over_network(environment.clone(), lease_duration(&environment)?),
            environment,
            apis: Mutex::default(),
            fleet: lifecycle::Cache::default(),
            spared: Mutex::default(),
            tracked: Mutex::default(),
            unfinished: Mutex::default(),
        };
        if let Some(connection) = clusters.management.as_ref().filter(|_| is_written)
            && let Err(Unusable::Invalid(error)) = clusters.open(connection)
        {
            return Err(error);
        }
        Ok(clusters)
    }

    /// The same provider with other clients, such as the simulator's.
    #[must_use]
    pub fn connecting(self, connect: impl Fn(&Settings) -> Api + Send + Sync + 'static) -> Self {
        Self {
            connect: Box::new(move |settings| Ok(connect(settings))),
            apis: Mutex::default(),
            ..self
        }
    }

    /// The provider's cluster, or `None` while its connection is unknown.
    pub fn management(&self) -> Result<Option<Api>, Unusable> {
        let opened = self
            .management
            .as_ref()
            .map(|connection| self.open(connection));
        opened.transpose().map_err(|unusable| {
            unusable.map(|error| {
                let place = "Check the provider block and the KUBE_* variables.";
                Diagnostic::error(error.summary, format!("{} {place}", error.detail))
            })
        })
    }

    /// The cluster behind a release's `kubernetes`, where errors point.
    pub fn direct(&self, connection: &Connection) -> Result<Api, Unusable> {
        self.open(connection)
            .map_err(|unusable| unusable.map(|error| error.within("kubernetes")))
    }

    /// Reads the tenant's kubeconfig afresh, since its certificate is rotated.
    pub async fn tenant(&self, management: &Session, id: &Id) -> Result<Tenant, TenantError> {
        Ok(match self.tenant_at(management, id, None).await? {
            Tenant::Gone => Tenant::Gone,
            Tenant::NoKubeconfig => Tenant::NoKubeconfig,
            Tenant::Reachable((api, _)) => Tenant::Reachable(api),
        })
    }

    /// The same at `host`, if one is given, and with the address that the kubeconfig has.
    pub async fn tenant_at(
        &self,
        management: &Session,
        id: &Id,
        host: Option<&str>,
    ) -> Result<Tenant<(Api, String)>, TenantError> {
        let mut settings = match tenant_kubeconfig(management, id).await? {
            Tenant::Gone => return Ok(Tenant::Gone),
            Tenant::NoKubeconfig => return Ok(Tenant::NoKubeconfig),
            Tenant::Reachable(found) => found.settings,
        };
        let endpoint = settings.cluster.server.clone();
        settings.user.renewal = Some(renewal(management, id));
        let redirected = host.map_or(Ok(()), |host| settings.cluster.redirect(host));
        let api = redirected.and_then(|()| self.api(settings));
        Ok(Tenant::Reachable((
            api.map_err(|error| unusable(id, &error))?,
            endpoint,
        )))
    }

    /// How long a plan tries a cluster that it has reason to think is not there.
    pub fn briefly(&self) -> Duration {
        // A cloud's credential plugin can take several seconds on a cold runner.
        let has_plugin = (self.apis.lock().keys()).any(|settings| settings.user.exec.is_some());
        Duration::from_secs(if has_plugin { 15 } else { 3 })
    }

    /// Logins for OCI registries, or `None` while they are unknown.
    pub fn registries(&self) -> Option<&[Registry]> {
        self.registries.as_deref()
    }

    fn open(&self, connection: &Connection) -> Result<Api, Unusable> {
        let settings = connection.settings(&self.environment)?;
        self.api(settings)
            .map_err(|invalid| connection.blame(&invalid))
    }

    fn api(&self, settings: Settings) -> Result<Api, Invalid> {
        let mut apis = self.apis.lock();
        if let Some(api) = apis.get(&settings) {
            return Ok(api.clone());
        }
        let api = (self.connect)(&settings)?;
        Ok(apis.entry(settings).or_insert(api).clone())
    }
}

/// A managed control plane's token lasts minutes, and its controller writes the next into the Secret.
fn renewal(management: &Session, id: &Id) -> Renewal {
    const PATIENCE: Duration = Duration::from_secs(30);
    let (management, id) = (management.clone(), id.clone());
    Renewal(std::sync::Arc::new(move || {
        let (management, id) = (management.grace(PATIENCE), id.clone());
        let read = async move {
            match tenant_kubeconfig(&management, &id).await.ok()? {
                Tenant::Reachable(found) => found.settings.user.token,
                Tenant::Gone | Tenant::NoKubeconfig => None,
            }
        };
        read.boxed()
    }))
}

fn over_network(environment: Environment, lease_duration: Duration) -> Connect {
    Box::new(move |settings| {
        let (client, server) = connect::client(settings, &environment)?;
        Ok(Api::new(client, server, lease_duration))
    })
}

/// Only the lab sets the variable, so that its tests wait less for a killed command's Lease.
fn lease_duration(environment: &Environment) -> Result<Duration, Diagnostic> {
    match environment.get("KAAS_LAB_LEASE_SECONDS").map(str::parse) {
        None => Ok(apiserver::LEASE_DURATION),
        Some(Ok(seconds @ 1..=15)) => Ok(Duration::from_secs(seconds)),
        Some(_) => Err(Diagnostic::error(
            "Invalid KAAS_LAB_LEASE_SECONDS",
            "It must be a whole number from 1 to 15. It is only for tests: unset it.",
        )),
    }
}

pub async fn tenant_kubeconfig(
    management: &Session,
    id: &Id,
) -> Result<Tenant<TenantKubeconfig>, TenantError> {
    // A read falls back to whichever version is served.
    let cluster = ObjectRef::new(
        "cluster.x-k8s.io/v1beta2",
        "Cluster",
        &id.namespace,
        &id.name,
    );
    let secret = kubeconfig_secret(id);
    let (cluster, secret) = tokio::join!(management.get(&cluster), management.get(&secret));
    if cluster?.is_none() {
        return Ok(Tenant::Gone);
    }
    let Some(secret) = secret? else {
        return Ok(Tenant::NoKubeconfig);
    };
    let bytes = secret
        .secret_data("value")
        .ok_or_else(|| unusable(id, &"it has no key `value`"))?;
    let text = String::from_utf8(bytes).map_err(|_| unusable(id, &kubeconfig::Error::NotText))?;
    let settings = kubeconfig::from_untrusted(&text).map_err(|error| unusable(id, &error))?;
    Ok(Tenant::Reachable(TenantKubeconfig { text, settings }))
}

fn unusable(id: &Id, problem: &dyn std::fmt::Display) -> TenantError {
    TenantError::Kubeconfig {
        secret: kubeconfig_secret(id),
        problem: problem.to_string(),
    }
}
