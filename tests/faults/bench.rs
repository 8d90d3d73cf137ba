//! A cluster behind a proxy, and a workspace with one release, which cases use one after another.

use lab::{Cli, Cluster, Proxy, Run, Workspace, chart, eventually};
use serde_json::json;

use crate::{case::Operation, inspect};

pub const NODES: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Kaas,
    HashicorpHelm,
}

impl Subject {
    fn resource_type(self) -> &'static str {
        match self {
            Self::Kaas => "kaas_cni_release",
            Self::HashicorpHelm => "helm_release",
        }
    }
}

pub struct Bench {
    pub workspace: Workspace,
    pub proxy: Proxy,
    pub cluster: Cluster,
    subject: Subject,
    /// The operation that can run next, unless a case has left a mess.
    pub ready_for: Option<Operation>,
}

/// The agent's image tag once the operation is done.
pub fn tag(operation: Operation) -> &'static str {
    match operation {
        Operation::Install => "before",
        Operation::Upgrade | Operation::Destroy => "after",
    }
}

impl Bench {
    pub fn new(subject: Subject, cli: Cli) -> Self {
        let cluster = Cluster::with_nodes(NODES);
        Self {
            workspace: Workspace::new(cli, env!("CARGO_BIN_EXE_terraform-provider-kaas")),
            proxy: Proxy::start(&cluster),
            cluster,
            subject,
            ready_for: Some(Operation::Install),
        }
    }

    /// Runs, undisturbed, whatever must come before the operation, and writes its configuration.
    pub fn prepare(&mut self, operation: Operation) {
        let next = self
            .ready_for
            .take()
            .filter(|next| *next <= operation)
            .unwrap_or_else(|| {
                self.wipe();
                Operation::Install
            });
        for earlier in Operation::ALL
            .into_iter()
            .filter(|step| (next..operation).contains(step))
        {
            self.configure(earlier);
            self.start(earlier).wait().assert_success();
            eventually("the agents run", || {
                inspect::agents(&self.cluster, earlier).ok()
            });
        }
        if operation == Operation::Install {
            self.cluster
                .names("Node", "", "")
                .iter()
                .for_each(|node| self.cluster.reset_node(node));
        }
        self.configure(operation);
        self.proxy.clear();
    }

    /// Notes that the operation has left all as it should be.
    pub fn completed(&mut self, operation: Operation) {
        self.ready_for = Some(Operation::ALL[(operation as usize + 1) % Operation::ALL.len()]);
    }

    /// On either chart the upgrade replaces the agents, adds objects and drops others.
    fn configure(&self, operation: Operation) {
        let is_first = operation == Operation::Install;
        let dropped = if chart::cilium().is_some() {
            "envoy"
        } else {
            "peerService"
        };
        let values = json!({
            "image": {"tag": tag(operation)},
            "hubble": {"relay": {"enabled": !is_first}},
            dropped: {"enabled": is_first},
        });
        let provider = match self.subject {
            Subject::Kaas => self.proxy.provider_block(),
            Subject::HashicorpHelm => format!(
                r#"provider "helm" {{ kubernetes = {{ config_path = {} }} }}"#,
                json!(self.proxy.kubeconfig())
            ),
        };
        self.workspace.write(&format!(
            r#"{provider}
            resource "{kind}" "cni" {{
              name      = "cilium"
              namespace = "kube-system"
              chart     = {chart}
              values    = [jsonencode({values})]
              timeout   = 120
            }}"#,
            kind = self.subject.resource_type(),
            chart = json!(chart::cilium().unwrap_or_else(chart::cni)),
        ));
    }

    pub fn start(&self, operation: Operation) -> Run {
        match operation {
            Operation::Install | Operation::Upgrade => self.workspace.spawn_apply(),
            Operation::Destroy => self.workspace.spawn(&["destroy", "-auto-approve"]),
        }
    }

    pub fn is_tracked(&self) -> bool {
        self.workspace
            .instance(&format!("{}.cni", self.subject.resource_type()))
            .is_some()
    }

    fn wipe(&self) {
        self.workspace.file("terraform.tfstate", "");
        eventually("the cluster is empty", || {
            let written = inspect::written(&self.cluster);
            for (kind, id) in &written {
                self.cluster.delete(kind, id);
            }
            (written.is_empty() && self.cluster.list("Pod", "", "").is_empty()).then_some(())
        });
    }
}
