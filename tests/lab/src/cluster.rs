//! A cluster: its servers, its credentials and its nodes.

use std::{
    net::Ipv4Addr,
    ops::Deref,
    path::{Path, PathBuf},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde_json::{Value, json};

use crate::{
    api::text,
    client::{Client, eventually},
    kubelet::{self, Image, Kubelets, Node},
    pki::{Authority, Certificate},
    runtime::block_on,
    servers::Servers,
};

/// The controllers that make deletion work.
pub(crate) const COLLECTORS: &str = "garbagecollector,namespace";
pub(crate) const WORKLOADS: &str = "serviceaccount,daemonset,deployment,replicaset,statefulset,job";

/// A real control plane on loopback. It dereferences to a [`Client`] with admin rights.
pub struct Cluster {
    kubelets: Option<Kubelets>,
    client: Client,
    pub(crate) authority: Authority,
    pub(crate) servers: Servers,
    token: String,
}

impl Cluster {
    /// etcd and kube-apiserver alone, which is the cheapest form. Nothing acts on objects: no pod
    /// is made, no garbage is collected, and a deleted namespace never goes.
    pub fn api_only() -> Self {
        Self::start(false, Ipv4Addr::LOCALHOST)
    }

    /// A whole control plane with nodes `node-1` to `node-<count>`, which await a CNI.
    pub fn with_nodes(count: usize) -> Self {
        let mut cluster = Self::start(true, Ipv4Addr::LOCALHOST);
        cluster
            .servers
            .start_controllers(&format!("{COLLECTORS},{WORKLOADS}"));
        cluster.servers.start_scheduler();
        let kubelets = block_on(Kubelets::start(&cluster.client.0));
        cluster.kubelets = Some(kubelets.expect("start the kubelets"));
        for number in 1..=count {
            cluster.add_node(&Node::new(&format!("node-{number}")));
        }
        cluster.wait_until_found("/api/v1/namespaces/kube-system/serviceaccounts/default");
        cluster
    }

    pub(crate) fn start(runs_pods: bool, address: Ipv4Addr) -> Self {
        let authority = Authority::new();
        let token = format!("lab-{:032x}", fastrand::u128(..));
        let servers = Servers::start(&authority, &token, runs_pods, address);
        let text = kubeconfig(&servers.url(), &authority.pem(), &json!({"token": token}));
        servers.folder.write("kubeconfig", &text);
        let cluster = Self {
            kubelets: None,
            client: Client::new(&text),
            authority,
            servers,
            token,
        };
        for path in [
            "/readyz",
            "/api/v1/namespaces/kube-system",
            "/api/v1/namespaces/default",
        ] {
            cluster.wait_until_found(path);
        }
        cluster
    }

    fn wait_until_found(&self, path: &str) {
        eventually(&format!("the API server answers {path}"), || {
            self.servers.assert_running();
            let reply = block_on(self.client.0.send(Method::GET, path, "*/*", &Value::Null));
            matches!(reply, Ok((200, _))).then_some(())
        });
    }

    /// `https://127.0.0.1:<port>`. The certificate is also good for `localhost` and `kubernetes`.
    pub fn url(&self) -> String {
        self.servers.url()
    }

    /// The CA certificate, as PEM.
    pub fn ca(&self) -> String {
        self.authority.pem()
    }

    /// The CA's key as PKCS#8 PEM, for signing certificates of other kinds.
    pub fn ca_key(&self) -> String {
        self.authority.key_pem()
    }

    /// An admin's bearer token.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// The path of a kubeconfig that holds the admin's token.
    pub fn kubeconfig(&self) -> PathBuf {
        self.servers.kubeconfig()
    }

    pub fn kubeconfig_text(&self) -> String {
        self.kubeconfig_for(&json!({"token": self.token}))
    }

    /// Kubeconfig text with the given `user` entry, such as `{"token": "..."}`.
    pub fn kubeconfig_for(&self, user: &Value) -> String {
        kubeconfig(&self.url(), &self.ca(), user)
    }

    /// A `provider "kaas"` block for this cluster.
    pub fn provider_block(&self) -> String {
        provider_block(&self.kubeconfig())
    }

    /// A client certificate. The group `system:masters` makes its holder an admin.
    pub fn issue_certificate(&self, user: &str, group: &str) -> Certificate {
        self.authority.client(user, group)
    }

    /// A token for the service account `default/<name>`, which gets these RBAC rules cluster-wide.
    /// Deleting the account revokes it.
    pub fn issue_token(&self, name: &str, rules: &Value) -> String {
        let (rbac, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": name}));
        self.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
        self.apply(&json!({
            "apiVersion": rbac, "kind": "ClusterRole", "metadata": metadata, "rules": rules,
        }));
        self.apply(&json!({
            "apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": name}],
        }));
        let path = format!("/api/v1/namespaces/default/serviceaccounts/{name}/token");
        let (code, reply) = self.request("POST", &path, &json!({"spec": {}}));
        assert_eq!(code, 201, "{reply}");
        text(&reply["status"]["token"]).to_owned()
    }

    pub fn add_node(&self, node: &Node) {
        self.create(&node.object());
    }

    /// Cuts a node off: its pods stop being ready, and none starts or ends there.
    pub fn disconnect_node(&self, name: &str) {
        self.patch_status("Node", name, &kubelet::Health::Unreachable.status());
        self.wait("Node", name, |node| {
            kubelet::Health::Unreachable.has_tainted(node)
        });
    }

    /// Makes a node as it was when it joined: reachable, and not Ready until a CNI agent runs.
    /// Like a real node, one that has turned Ready otherwise stays so when its agent goes.
    pub fn reset_node(&self, name: &str) {
        self.patch_status("Node", name, &kubelet::Health::NoNetwork.status());
    }

    /// Decides what containers do whose image contains `part`, in existing pods too.
    /// The latest matching call wins.
    pub fn set_image(&self, part: &str, behaviour: Image) {
        let kubelets = self
            .kubelets
            .as_ref()
            .expect("only simulated kubelets can be told what to do");
        kubelets.set_image(part, behaviour);
    }

    /// The id of every pod that has ever reached a node, so that a test can count restarts.
    pub fn pod_history(&self) -> Vec<String> {
        self.kubelets
            .as_ref()
            .map(Kubelets::history)
            .unwrap_or_default()
    }

    /// Prints the servers' last errors. Dropping a cluster in a failing test does so unasked.
    pub fn print_logs(&self) {
        self.servers.print_logs();
    }
}

impl Deref for Cluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// JSON is YAML too, and is easier for a test to edit.
pub(crate) fn kubeconfig(url: &str, ca: &str, user: &Value) -> String {
    let cluster = json!({"server": url, "certificate-authority-data": BASE64_STANDARD.encode(ca)});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    });
    format!("{config:#}\n")
}

pub(crate) fn provider_block(kubeconfig: &Path) -> String {
    format!(
        "provider \"kaas\" {{\n  config_path = {}\n}}\n",
        json!(kubeconfig)
    )
}
