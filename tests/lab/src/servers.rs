//! The real control plane programs, with flags that make them start cheaply.

use std::{net::Ipv4Addr, path::PathBuf, process::Command, sync::Mutex};

use crate::{
    pki::{self, Authority},
    port::Port,
    process::{Folder, Run},
    tools,
};

pub struct Servers {
    running: Mutex<Vec<(&'static str, Run)>>,
    pub folder: Folder,
    etcd_ports: [Port; 2],
    api_port: Port,
    address: Ipv4Addr,
}

impl Servers {
    /// Starts etcd and kube-apiserver, and does not wait for them.
    pub fn start(
        authority: &Authority,
        admin_token: &str,
        runs_pods: bool,
        address: Ipv4Addr,
    ) -> Self {
        let servers = Self {
            running: Mutex::default(),
            folder: Folder::new(),
            etcd_ports: [Port::reserve(), Port::reserve()],
            api_port: Port::reserve(),
            address,
        };
        let [clients, peers] = servers.etcd_ports.each_ref().map(Port::address);
        servers.run(
            "etcd",
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --logger=zap --log-level=error
             --heartbeat-interval=50 --election-timeout=250
             --listen-client-urls=http://{clients} --advertise-client-urls=http://{clients}
             --listen-peer-urls=http://{peers} --initial-advertise-peer-urls=http://{peers}
             --initial-cluster=default=http://{peers}"
            ),
        );

        let (serving, signing) = (authority.server(address), pki::key());
        let folder = &servers.folder;
        folder.write("ca.crt", authority.pem());
        folder.write("server.crt", serving.certificate);
        folder.write("server.key", serving.key);
        folder.write("accounts.pub", signing.public_key_pem());
        folder.write("accounts.key", signing.serialize_pem());
        folder.write(
            "tokens.csv",
            format!("{admin_token},admin,admin,system:masters\n"),
        );
        // Without its controller no namespace has the default account that this plugin asks for.
        let admission = if runs_pods {
            ""
        } else {
            "--disable-admission-plugins=ServiceAccount"
        };
        // A Service cannot lead to a loopback address.
        let endpoints = if address.is_loopback() {
            "none"
        } else {
            "lease"
        };
        // With this etcd the watch cache fails any watch that names no resource version.
        servers.run(
            "kube-apiserver",
            &format!(
                "--etcd-servers=http://{clients} --secure-port={port} --bind-address={address}
             --advertise-address={address} --endpoint-reconciler-type={endpoints}
             --kubelet-preferred-address-types=InternalIP
             --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt
             --token-auth-file=tokens.csv --authorization-mode=RBAC
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
             --service-account-issuer=https://kubernetes.default.svc
             --service-cluster-ip-range=10.96.0.0/16 --allow-privileged
             --enable-priority-and-fairness=false --profiling=false --watch-cache=false
             --etcd-count-metric-poll-period=0 {admission}",
                port = servers.port(),
            ),
        );
        servers
    }

    pub fn port(&self) -> u16 {
        self.api_port.address().port()
    }

    pub fn url(&self) -> String {
        format!("https://{}:{}", self.address, self.port())
    }

    /// Starts kube-controller-manager, with a comma-separated list of controllers.
    pub fn start_controllers(&self, controllers: &str) {
        self.run(
            "kube-controller-manager",
            &format!("{COMPONENT} --root-ca-file=ca.crt --controllers={controllers}"),
        );
    }

    pub fn start_scheduler(&self) {
        self.run("kube-scheduler", COMPONENT);
    }

    fn run(&self, program: &'static str, flags: &str) {
        let mut command = Command::new(tools::program(program));
        command
            .args(flags.split_whitespace())
            .current_dir(self.folder.path());
        // Collecting garbage is much of a server's work.
        command.env_clear().env("GOGC", "600");
        self.running
            .lock()
            .unwrap()
            .push((program, Run::start(&mut command)));
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    #[track_caller]
    pub fn assert_running(&self) {
        let running = self.running.lock().unwrap();
        let ended = running
            .iter()
            .find(|(_, run)| !run.is_running())
            .map(|(name, _)| *name);
        drop(running);
        assert_eq!(ended, None, "a server has ended");
    }

    pub fn print_logs(&self) {
        for (program, run) in self.running.lock().unwrap().iter() {
            let log = run.printed();
            // klog starts its routine lines with I or W.
            let lines: Vec<_> = log
                .lines()
                .filter(|line| !line.starts_with(['I', 'W']))
                .collect();
            for line in &lines[lines.len().saturating_sub(5)..] {
                eprintln!("[{program}] {line:.300}");
            }
        }
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_logs();
        }
    }
}

const COMPONENT: &str = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0
    --kube-api-qps=500 --kube-api-burst=1000";
