//! A workspace with a namespace of its own on a management cluster.

use std::{
    fmt::Write,
    ops::Deref,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use lab::{Cli, Client, Management, Provider, Proxy, Version, Workspace};
use serde_json::Value;

use crate::fixtures::{Class, Plain};

pub const CLASS: &str = "kaas_cluster_class.k";
pub const TENANT: &str = "kaas_tenant_cluster.one";

static NEW: LazyLock<Management> = LazyLock::new(|| {
    let management = Management::objects_only(Version::V1beta2);
    for provider in [
        Provider::Kamaji,
        Provider::Talos,
        Provider::OpenStack,
        Provider::Proxmox,
    ] {
        management.install(provider);
    }
    management
});
static OLD: LazyLock<Management> = LazyLock::new(|| Management::objects_only(Version::V1beta1));

pub struct Site {
    pub workspace: Workspace,
    pub client: Client,
    pub namespace: String,
    pub version: Version,
    provider_block: String,
    /// `None` on real controllers.
    lab: Option<(&'static Management, Proxy)>,
}

impl Deref for Site {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if let Some((management, _)) = &self.lab {
            management.abandon(&self.namespace);
        }
    }
}

pub fn workspace(cli: Cli) -> Workspace {
    Workspace::new(cli, env!("CARGO_BIN_EXE_terraform-provider-kaas"))
}

impl Site {
    pub fn new() -> Self {
        Self::on_lab(Cli::Tofu, Version::V1beta2)
    }

    /// The tenant `one` behaves as if it had a CNI.
    pub fn on_lab(cli: Cli, version: Version) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let management: &Management = match version {
            Version::V1beta1 => &OLD,
            Version::V1beta2 => &NEW,
        };
        let namespace = format!("site-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        management.pretend_cni(&format!("{namespace}/one"));
        let proxy = Proxy::start(management);
        Self {
            workspace: workspace(cli),
            client: Client::new(&management.kubeconfig_text()),
            namespace,
            version,
            provider_block: proxy.provider_block(),
            lab: Some((management, proxy)),
        }
    }

    pub fn on_real_controllers(cli: Cli, version: Version) -> Self {
        let path =
            std::env::var("TESTACC_KUBECONFIG").expect("run `make testacc KUBECONFIG=<file>`");
        Self {
            workspace: workspace(cli),
            client: Client::new(&std::fs::read_to_string(&path).unwrap()),
            namespace: format!("kaas-testacc-{:08x}", fastrand::u32(..)),
            version,
            provider_block: format!("provider \"kaas\" {{ config_path = {path:?} }}\n"),
            lab: None,
        }
    }

    /// The same namespace on the lab's other management cluster.
    pub fn elsewhere(&self) -> Self {
        let mut site = Self::on_lab(Cli::Tofu, Version::V1beta1);
        site.namespace.clone_from(&self.namespace);
        site
    }

    pub fn management(&self) -> &Management {
        self.lab.as_ref().expect("a site on the lab").0
    }

    /// The stand-in, unless the controllers are real.
    pub fn stand_in(&self) -> Option<&Management> {
        self.lab.as_ref().map(|(management, _)| *management)
    }

    pub fn proxy(&self) -> &Proxy {
        &self.lab.as_ref().expect("a site on the lab").1
    }

    pub fn id(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace)
    }

    pub fn configure(&self, blocks: &[&str]) {
        self.configure_in(&self.workspace, blocks);
    }

    /// Another state on the same cluster.
    pub fn configure_in(&self, workspace: &Workspace, blocks: &[&str]) {
        workspace.write(&format!("{}\n{}", self.provider_block, blocks.join("\n")));
    }

    /// A block in the site's namespace. `more` adds arguments, one on each line.
    pub fn resource(&self, address: &str, more: &str) -> String {
        let (kind, name) = address.split_once('.').unwrap();
        let mut block = format!(
            "resource {kind:?} {name:?} {{\nnamespace = {:?}\ncreate_namespace = true\n{more}\n",
            self.namespace
        );
        if !more.lines().any(|line| line.starts_with("name =")) {
            writeln!(block, "name = {name:?}").unwrap();
        }
        if !more.contains("timeouts") {
            block.push_str("timeouts = { create = \"8m\", update = \"8m\", delete = \"8m\" }\n");
        }
        block + "}\n"
    }

    pub fn class(&self, class: &Class, more: &str) -> String {
        self.resource(
            CLASS,
            &format!("{}\n{more}", manifests(&class.documents(self.version))),
        )
    }

    /// The tenant `one` of the class `k`. Lines of `more` replace the usual arguments.
    pub fn tenant(&self, more: &str) -> String {
        let usual = [
            "class = kaas_cluster_class.k.name",
            "kubernetes_version = \"v1.33.1\"",
            "control_plane_replicas = 1",
            "workers = { a = { class = \"small\", replicas = 1 } }",
            "variables = { site = \"lab\" }",
            "pod_cidrs = [\"192.168.0.0/16\"]",
            "wait_for = \"available\"",
        ];
        let key = |line: &str| line.split(" =").next().map(str::to_owned);
        let kept = usual
            .into_iter()
            .filter(|line| !more.lines().any(|other| key(other) == key(line)));
        self.resource(TENANT, &kept.chain([more]).collect::<Vec<_>>().join("\n"))
    }

    pub fn plain_tenant(&self, plain: &Plain, more: &str) -> String {
        self.resource(
            TENANT,
            &format!(
                "{}\nwait_for = \"available\"\n{more}",
                manifests(&plain.documents(self.version))
            ),
        )
    }

    /// Writes documents as another tool would.
    pub fn install(&self, documents: Vec<Value>) {
        self.client.namespace(&self.namespace);
        for mut document in documents {
            document["metadata"]["namespace"] = self.namespace.as_str().into();
            self.client.apply_as("kubectl", &document);
        }
    }

    pub fn cluster(&self) -> Value {
        self.client.object("Cluster", &self.id("one"))
    }

    pub fn names(&self, kind: &str) -> Vec<String> {
        self.client.names(kind, &self.namespace, "")
    }

    /// The objects of a kind that the provider wrote, without clusters' copies.
    pub fn ours(&self, kind: &str) -> Vec<String> {
        self.client.names(
            kind,
            &self.namespace,
            "terraform-provider-kaas/part-of,!topology.cluster.x-k8s.io/owned",
        )
    }

    pub fn workers(&self) -> Vec<String> {
        self.client.names(
            "Machine",
            &self.namespace,
            "!cluster.x-k8s.io/control-plane",
        )
    }

    pub fn control_planes(&self) -> Vec<String> {
        self.client
            .names("Machine", &self.namespace, "cluster.x-k8s.io/control-plane")
    }

    /// Right now there are exactly these many Machines, each with a Node, of this version and staying.
    #[track_caller]
    pub fn assert_machines(&self, count: usize, version: &str) {
        let machines = self.client.list("Machine", &self.namespace, "");
        assert_eq!(machines.len(), count, "{:?}", self.names("Machine"));
        for machine in machines {
            assert_eq!(machine["spec"]["version"], version);
            assert!(
                machine["status"]["nodeRef"].is_object()
                    && machine["metadata"]["deletionTimestamp"].is_null(),
                "{machine}"
            );
        }
    }

    /// Waits for a tenant that the provider did not make.
    pub fn await_machines(&self, count: usize) {
        lab::eventually("the Machines have joined", || {
            let machines = self.client.list("Machine", &self.namespace, "");
            (machines
                .iter()
                .filter(|machine| machine["status"]["nodeRef"].is_object())
                .count()
                == count)
                .then_some(())
        });
        self.client.wait_for_condition(
            "Cluster",
            &self.id("one"),
            if matches!(self.version, Version::V1beta1) {
                "Ready"
            } else {
                "Available"
            },
        );
    }

    #[track_caller]
    pub fn assert_nothing_left(&self) {
        for kind in ["Cluster", "ClusterClass", "Machine"] {
            assert_eq!(self.names(kind), [""; 0], "{kind}");
        }
        for kind in [
            "DevMachineTemplate",
            "DevClusterTemplate",
            "KubeadmConfigTemplate",
            "KubeadmControlPlaneTemplate",
            "Secret",
        ] {
            assert_eq!(self.ours(kind), [""; 0], "{kind}");
        }
    }

    /// The paths that were written to since the proxy was cleared, with their methods.
    pub fn writes(&self) -> Vec<String> {
        self.proxy()
            .writes()
            .iter()
            .map(ToString::to_string)
            .collect()
    }
}

/// The `manifests` argument.
pub fn manifests(documents: &[Value]) -> String {
    let texts: Vec<_> = documents
        .iter()
        .map(|document| document.to_string().replace("${", "$${"))
        .collect();
    format!("manifests = {}", Value::from(texts))
}

#[track_caller]
pub fn assert_all_replaced(before: &[String], after: &[String]) {
    assert!(
        before.len() == after.len() && !after.iter().any(|name| before.contains(name)),
        "{before:?} became {after:?}"
    );
}
