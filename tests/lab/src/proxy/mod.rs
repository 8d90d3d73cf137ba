//! A proxy in front of an API server that counts, delays and breaks requests.

mod fault;
mod server;
mod wire;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub use fault::{Fault, Injected, Request, When};
use serde_json::json;
use server::Server;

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
        let port = Port::reserve();
        let url = format!("https://{}", port.address());
        let proxy = Self {
            server: Server::new(port, cluster.authority.acceptor(), anonymous.0.client),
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

    /// The requests since the last [`Self::clear`], in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        let state = self.server.state();
        state.requests[state.cleared..].to_vec()
    }

    pub fn writes(&self) -> Vec<Request> {
        self.requests()
            .into_iter()
            .filter(Request::is_write)
            .collect()
    }

    /// Forgets the requests so far.
    pub fn clear(&self) {
        let mut state = self.server.state();
        state.cleared = state.requests.len();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.go_down();
    }
}
