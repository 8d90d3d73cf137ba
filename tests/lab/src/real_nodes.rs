//! Real kubelets, container runtimes, kube-proxy and DNS, each node in Linux namespaces of its own.
//!
//! They need root, and run only under `tests/lab/nodes/isolate`, as `make test-nodes` has it.

use std::{
    fs,
    net::Ipv4Addr,
    ops::Deref,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU8, Ordering},
};

use serde_json::json;

use crate::{
    api::condition,
    client::eventually,
    cluster::{COLLECTORS, Cluster, WORKLOADS},
    process::{Folder, Output, Run},
    tools,
};

const CONTROLLERS: &str = "nodelifecycle,endpointslice,root-ca-cert-publisher,ttl-after-finished";
/// Each node's root is a host user from here on, with 65,536 IDs.
const FIRST_USER: u32 = 1 << 30;

static CLUSTERS: AtomicU8 = AtomicU8::new(0);

/// A cluster whose nodes `node-1` and `node-2` run containers, and await a CNI.
///
/// They have the images `lab.invalid/busybox:1` and `lab.invalid/coredns:1`, and can pull none.
pub struct RealNodes {
    nodes: Vec<RealNode>,
    cluster: Cluster,
}

struct RealNode {
    name: String,
    run: Run,
    folder: Folder,
}

impl RealNodes {
    pub fn start() -> Self {
        assert!(
            std::env::var_os("LAB_ISOLATED").is_some()
                && ip("route show default").stdout.is_empty(),
            "real nodes run only in a network with no way out: use `make test-nodes`"
        );
        let index = CLUSTERS.fetch_add(1, Ordering::Relaxed);
        let (bridge, gateway) = (format!("lab{index}"), Ipv4Addr::new(10, 200, index, 1));
        ip(&format!("link add {bridge} up type bridge"));
        ip(&format!("address add {gateway}/24 dev {bridge}"));
        let cluster = Cluster::start(true, gateway);
        cluster
            .servers
            .start_controllers(&format!("{COLLECTORS},{WORKLOADS},{CONTROLLERS}"));
        cluster.servers.start_scheduler();

        let start_node = |number: u8| {
            let (name, address) = (
                format!("node-{number}"),
                Ipv4Addr::new(10, 200, index, 10 + number),
            );
            let range = format!("10.{}.{number}.0/24", 100 + index);
            cluster.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"podCIDR": range}}));
            // For the API server's replies to pods.
            ip(&format!("route add {range} via {address}"));
            let folder = Folder::new();
            folder.write("kubeconfig", cluster.kubeconfig_text());
            let user = FIRST_USER + (u32::from(index * 2 + number) << 16);
            let mut command = Command::new(tools::checkout("tests/lab/nodes/start-node"));
            command
                .arg(tools::installed("node-root"))
                .arg(folder.path());
            command.args([
                &name,
                &bridge,
                &address.to_string(),
                &gateway.to_string(),
                &user.to_string(),
            ]);
            RealNode {
                name,
                run: Run::start(&mut command),
                folder,
            }
        };
        let lab = Self {
            nodes: vec![start_node(1), start_node(2)],
            cluster,
        };
        lab.apply_yaml(include_str!("../nodes/dns.yaml"));
        for RealNode { name, run, .. } in &lab.nodes {
            eventually(&format!("{name} has reported"), || {
                assert!(run.is_running(), "{name} has ended");
                (condition(&lab.object("Node", name), "Ready") == "False").then_some(())
            });
        }
        lab
    }

    fn node(&self, name: &str) -> &RealNode {
        self.nodes
            .iter()
            .find(|node| node.name == name)
            .expect("a node of that name")
    }

    /// Where a path of the node is on the host.
    pub fn path(&self, node: &str, path: &str) -> PathBuf {
        self.node(node).folder.path().join("root").join(path)
    }

    /// Runs a shell command as the node's root, in its network.
    #[track_caller]
    pub fn run_on(&self, node: &str, script: &str) -> Output {
        let holder = fs::read_to_string(self.node(node).folder.path().join("holder"))
            .expect("a started node");
        let mut command = Command::new("nsenter");
        command.args(["--target", holder.trim(), "--user", "--net", "chroot"]);
        succeed(
            command
                .arg(self.path(node, ""))
                .args(["/bin/sh", "-ec", script]),
        )
    }
}

#[track_caller]
fn succeed(command: &mut Command) -> Output {
    let output = Run::start(command).wait();
    output.assert_success();
    output
}

#[track_caller]
fn ip(arguments: &str) -> Output {
    succeed(Command::new("ip").args(arguments.split(' ')))
}

impl Deref for RealNodes {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for RealNodes {
    fn drop(&mut self) {
        for RealNode { name, run, .. } in self.nodes.iter().filter(|_| std::thread::panicking()) {
            let log = run.printed();
            let is_routine = |line: &&str| {
                line.starts_with('I')
                    || line.contains("level=info")
                    || line.contains("eviction_manager")
            };
            let lines: Vec<_> = log.lines().filter(|line| !is_routine(line)).collect();
            for line in &lines[lines.len().saturating_sub(8)..] {
                eprintln!("[{name}] {line:.400}");
            }
        }
    }
}
