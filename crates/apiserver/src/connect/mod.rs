//! From a connection's settings to a client, accepting what kubectl accepts.
//!
//! kube's own client speaks only HTTP/1.1, runs exec plugins with no deadline and refuses pinned
//! server certificates, so the service under [`kube::Client`] is ours. It retries no outage and
//! sets no read timeout: both belong to the caller, who knows the deadline.

mod alert;
mod authorization;
mod credentials;
mod dial;
mod error;
mod exec;
pub mod kubeconfig;
mod link;
mod pool;
mod proxy;
mod service;
mod settings;
mod tls;

pub use error::{Failure, Invalid, Setting, describe, is_definite};
pub use net::Environment;
pub use settings::{Cluster, Exec, Impersonation, Renewal, SERVICE_ACCOUNT, Settings, User};

/// Builds a client and gives the URL of its server. No request is made and no plugin is run.
///
/// Must be called within a Tokio runtime.
pub fn client(
    settings: &Settings,
    environment: &Environment,
) -> Result<(kube::Client, String), Invalid> {
    let service = std::sync::Arc::new(service::Service::new(settings, environment)?);
    let server = service.server().to_owned();
    let send = tower::service_fn(move |request| {
        let service = service.clone();
        async move { service.send(request).await }
    });
    Ok((kube::Client::new(send, "default"), server))
}
