//! Two real nodes, and a workspace that installs the CNI in `cni/` on them.

use std::{collections::BTreeMap, ops::Deref};

use lab::{Cli, RealNodes, Workspace, tools};

pub const BUSYBOX: &str = "lab.invalid/busybox:1";

pub struct Site {
    workspace: Workspace,
    pub nodes: RealNodes,
}

impl Deref for Site {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl Site {
    pub fn new(cli: Cli) -> Self {
        Self {
            workspace: Workspace::new(cli, env!("CARGO_BIN_EXE_terraform-provider-kaas")),
            nodes: RealNodes::start(),
        }
    }

    pub fn configure(&self, arguments: &str) {
        self.write(&format!(
            "{}resource \"kaas_cni_release\" \"cni\" {{\nname = \"cni\"\nnamespace = \"kube-system\"\nchart = {}\n{arguments}\n}}\n",
            self.nodes.provider_block(),
            serde_json::json!(tools::checkout("tests/nodes/cni")),
        ));
    }

    /// By node, the `version` and the UID of its agent.
    pub fn agents(&self) -> BTreeMap<String, [String; 2]> {
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let pods = self.nodes.list("Pod", "kube-system", "app=cni");
        pods.iter()
            .map(|pod| {
                (
                    text(&pod["spec"]["nodeName"]),
                    [
                        &pod["metadata"]["labels"]["version"],
                        &pod["metadata"]["uid"],
                    ]
                    .map(text),
                )
            })
            .collect()
    }

    /// The names of all that a network check has made.
    pub fn leftovers(&self) -> Vec<String> {
        let names = |kind| {
            self.nodes
                .names(kind, "", "terraform-provider-kaas/network-check")
        };
        ["Pod", "Service", "Job"].map(names).concat()
    }
}
