//! The containers that do the checking: those of a busybox, or of the cluster's own `CoreDNS` image.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use manifest::{Json, Object};
use serde_json::{Value, json};

use super::verdict::{CONTROL, Step};

pub const PORT: u16 = 8080;
/// Where a pod's [`Workload::files`] are. A busybox may write there.
pub const FOLDER: &str = "/check";

pub enum Method {
    Busybox {
        image: String,
    },
    /// It has no shell. So the kubelet's probe asks a container over DNS-over-HTTPS, and that forwards the
    /// question to the peer. With no answer it keeps trying for 5 s, and the probe times out.
    CoreDns {
        image: String,
        command: Value,
        /// A throwaway certificate and its key, as PEM. No probe verifies them.
        tls: [String; 2],
    },
}

/// What a client is aimed at.
pub struct Peer {
    pub pod: IpAddr,
    pub service: IpAddr,
    /// The Service's name in DNS.
    pub host: String,
}

#[derive(Default)]
pub struct Workload {
    pub containers: Vec<Value>,
    pub files: BTreeMap<String, String>,
}

/// The `CoreDNS` container of one of the cluster's DNS pods.
pub fn coredns(pods: &[Object]) -> Option<&Value> {
    let mut containers = pods.iter().flat_map(|pod| pod.items("/spec/containers"));
    containers.find(|container| {
        container["name"] == "coredns" || container.text("/image").contains("coredns")
    })
}

impl Method {
    pub fn steps(&self, with_dns: bool) -> Vec<Step> {
        let large = matches!(self, Self::Busybox { .. }).then_some(Step::LargePackets);
        [
            Some(Step::Pod),
            large,
            Some(Step::Service),
            with_dns.then_some(Step::Dns),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    pub fn server(&self) -> Workload {
        let (mut workload, name) = (Workload::default(), Step::Start.container());
        match self {
            Self::Busybox { image } => workload.shell(name, image, &format!(
                "cd {FOLDER} && echo ok > small && head -c 262144 /dev/zero > large && exec httpd -f -p {PORT}"
            )),
            Self::CoreDns { image, command, .. } => {
                workload.coredns(name, image, command, format!(".:{PORT} {{\n  whoami\n}}\n"), &Value::Null);
            }
        }
        workload
    }

    pub fn client(&self, steps: &[Step], peer: &Peer, with_control: bool) -> Workload {
        let mut workload = Workload::default();
        let [pod, service] = [peer.pod, peer.service].map(|address| SocketAddr::new(address, PORT));
        match self {
            Self::Busybox { image } => {
                for step in steps {
                    let place = match step {
                        Step::Start | Step::Pod => format!("{pod}/small"),
                        Step::LargePackets => format!("{pod}/large"),
                        Step::Service => format!("{service}/small"),
                        Step::Dns => format!("{}:{PORT}/small", peer.host),
                    };
                    let script = format!(
                        "until timeout 3 wget -q -Y off -O /dev/null 'http://{place}'; do sleep 1; done"
                    );
                    workload.shell(step.container(), image, &script);
                }
            }
            Self::CoreDns {
                image,
                command,
                tls,
            } => {
                workload.files.extend(
                    ["tls.crt", "tls.key"]
                        .map(String::from)
                        .into_iter()
                        .zip(tls.clone()),
                );
                let closed = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), 1);
                let aims = steps.iter().map(|step| match step {
                    Step::Start | Step::Pod | Step::LargePackets => {
                        (step.container(), pod.to_string(), "force_tcp")
                    }
                    Step::Service => (step.container(), service.to_string(), "force_tcp"),
                    Step::Dns => (
                        step.container(),
                        "/etc/resolv.conf".to_owned(),
                        "prefer_udp",
                    ),
                });
                let control = with_control.then(|| (CONTROL, closed.to_string(), "force_tcp"));
                for (port, (name, upstream, transport)) in
                    (8443..).zip(control.into_iter().chain(aims))
                {
                    let corefile = format!(
                        "https://.:{port} {{\n  tls {FOLDER}/tls.crt {FOLDER}/tls.key\n  forward . {upstream} {{\n    max_fails 0\n    {transport}\n  }}\n}}\n"
                    );
                    let path = format!("/dns-query?dns={}", reverse_query(peer.service));
                    let probe = json!({"httpGet": {"scheme": "HTTPS", "port": port, "path": path}, "periodSeconds": 1, "timeoutSeconds": 2});
                    workload.coredns(name, image, command, corefile, &probe);
                }
            }
        }
        workload
    }
}

impl Workload {
    fn shell(&mut self, name: &str, image: &str, script: &str) {
        self.containers.push(json!({
            "name": name, "image": image, "command": ["sh", "-c", script],
            "securityContext": {"capabilities": {"drop": ["ALL"]}},
        }));
    }

    fn coredns(
        &mut self,
        name: &str,
        image: &str,
        command: &Value,
        corefile: String,
        probe: &Value,
    ) {
        self.files.insert(name.to_owned(), corefile);
        let program = command.items("").first().map(|program| [program]);
        self.containers.push(json!({
            "name": name, "image": image, "command": program, "args": ["-conf", format!("{FOLDER}/{name}")],
            "readinessProbe": probe,
            // Some builds carry this as a file capability, and cannot be executed without it.
            "securityContext": {"capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}},
        }));
    }
}

/// The question for a Service's name. The cluster's DNS answers it by itself, whatever the cluster's domain.
pub(super) fn reverse_query(address: IpAddr) -> String {
    let (labels, zone): (Vec<String>, _) = match address {
        IpAddr::V4(address) => (
            address.octets().iter().map(u8::to_string).collect(),
            "in-addr",
        ),
        IpAddr::V6(address) => (
            hex::encode(address.octets())
                .chars()
                .map(String::from)
                .collect(),
            "ip6",
        ),
    };
    // An ID of 0, recursion desired, and one question.
    let mut message = vec![0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    for label in labels
        .iter()
        .rev()
        .map(String::as_str)
        .chain([zone, "arpa", ""])
    {
        message.push(u8::try_from(label.len()).unwrap_or_default());
        message.extend(label.as_bytes());
    }
    // Of the type PTR and the class IN.
    message.extend([0, 12, 0, 1]);
    BASE64_URL_SAFE_NO_PAD.encode(message)
}
