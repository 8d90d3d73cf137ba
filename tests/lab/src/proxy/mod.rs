//! A proxy in front of an API server that counts, delays and breaks requests.

mod fault;
mod server;
mod wire;

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

pub use fault::{Fault, Injected, Request, When};
use serde_json::json;
use server::Server;
use tokio_rustls::TlsAcceptor;

use crate::{
    client::Client,
    cluster::{self, Cluster},
    port::Port,
    process::Folder,
};

/// It serves HTTP/1.1 and HTTP/2 under the cluster's own CA, and passes bearer tokens on. Client
/// certificates cannot cross it.
///
/// ```ignore
/// let proxy = Proxy::start(&cluster);
/// let fault = proxy.inject(When::write(3), Fault::LoseReply(Duration::from_secs(3)));
/// workspace.write(&format!("{} resource ...", proxy.provider_block()));
/// workspace.apply();
/// fault.assert_fired();
/// ```
pub struct Proxy {
    server: Arc<Server>,
    folder: Folder,
    kubeconfig: String,
}

impl Proxy {
    pub fn start(cluster: &Cluster) -> Self {
        let anonymous = Client::new(&cluster.kubeconfig_for(&json!({})));
        Self::in_front_of(cluster, cluster.authority.acceptor(), anonymous.0.client)
    }

    /// One more proxy for the same `cluster`, at an address of its own. The two share their
    /// connections to the API server, which would otherwise shake hands with each of a fleet.
    #[must_use]
    pub fn twin(&self, cluster: &Cluster) -> Self {
        Self::in_front_of(
            cluster,
            self.server.tls.clone(),
            self.server.upstream.clone(),
        )
    }

    fn in_front_of(cluster: &Cluster, tls: TlsAcceptor, upstream: kube::Client) -> Self {
        let port = Port::reserve();
        let url = format!("https://{}", port.address());
        let proxy = Self {
            server: Server::new(port, tls, upstream),
            folder: Folder::new(),
            kubeconfig: cluster::kubeconfig(
                &url,
                &cluster.ca(),
                &json!({"token": cluster.token()}),
            ),
        };
        proxy.folder.write("kubeconfig", &proxy.kubeconfig);
        proxy.come_up();
        proxy
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.server.port.address())
    }

    /// The path of an admin's kubeconfig that leads through the proxy.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    pub fn kubeconfig_text(&self) -> &str {
        &self.kubeconfig
    }

    /// A `provider "kaas"` block that leads through the proxy.
    pub fn provider_block(&self) -> String {
        cluster::provider_block(&self.kubeconfig())
    }

    /// If several faults fit a request, the one injected first strikes.
    pub fn inject(&self, when: When, fault: Fault) -> Injected {
        let injected = Injected::new(when, fault);
        self.server.state().faults.push(injected.clone());
        injected
    }

    /// Cuts every connection, and refuses new ones until [`Self::come_up`].
    pub fn go_down(&self) {
        crate::runtime::block_on(self.server.close());
    }

    /// Ends any outage.
    pub fn come_up(&self) {
        crate::runtime::block_on(self.server.open());
    }

    /// Adds to the round trip of new connections.
    pub fn set_round_trip(&self, added: Duration) {
        self.server.state().round_trip = added;
    }

    /// Offers new connections no HTTP/2, as many gateways do.
    pub fn speak_only_http1(&self) {
        self.server.state().is_http1_only = true;
    }

    /// The requests since the last [`Self::clear`], in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.requests_after(0)
    }

    /// The same, less the first `count`.
    pub fn requests_after(&self, count: usize) -> Vec<Request> {
        let state = self.server.state();
        state.requests[state.cleared + count..].to_vec()
    }

    /// The bytes that clients have been sent since the last [`Self::clear`], with those of TLS.
    pub fn bytes_delivered(&self) -> usize {
        self.server.delivered.load(Ordering::Relaxed)
    }

    pub fn writes(&self) -> Vec<Request> {
        self.requests()
            .into_iter()
            .filter(Request::is_write)
            .collect()
    }

    /// Forgets the requests and the bytes so far.
    pub fn clear(&self) {
        self.server.delivered.store(0, Ordering::Relaxed);
        let mut state = self.server.state();
        state.cleared = state.requests.len();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.go_down();
    }
}
