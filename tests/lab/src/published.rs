//! Stand-ins for what Cluster API's providers and cert-manager publish, for a cluster that starts with neither.
//!
//! Each provider has its CRDs and a manager that only has to be scheduled. [`Management`] plays the controllers.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    Cluster, Folder, Management, Node, Provider, Version, Workspace, api::text, chart, tools,
};

/// Each provider's label, its components file, the versions that the examples name, and how its kinds' names start.
const PROVIDERS: [(&str, &str, &str, &[&str]); 8] = [
    (
        "cluster-api",
        "core-components",
        "v1.13.4",
        &["Cluster", "Machine"],
    ),
    (
        "bootstrap-kubeadm",
        "bootstrap-components",
        "v1.13.4",
        &["KubeadmConfig"],
    ),
    (
        "control-plane-kubeadm",
        "control-plane-components",
        "v1.13.4",
        &["KubeadmControlPlane"],
    ),
    (
        "control-plane-kamaji",
        "control-plane-components",
        "v0.20.0",
        &["Kamaji"],
    ),
    (
        "infrastructure-docker",
        "infrastructure-components-development",
        "v1.13.4",
        &["Dev"],
    ),
    (
        "infrastructure-openstack",
        "infrastructure-components",
        "v0.14.7",
        &["OpenStack"],
    ),
    (
        "infrastructure-proxmox",
        "infrastructure-components",
        "v0.9.0",
        &["Proxmox"],
    ),
    ("ipam-in-cluster", "ipam-components", "v1.1.0", &[]),
];

/// A cluster with one node that has a network, and nothing else.
pub fn bare_cluster() -> Cluster {
    let cluster = Cluster::with_nodes(0);
    cluster.add_node(&Node::new("node-1").networked());
    cluster
}

fn manager(namespace: &str, arguments: &[&str]) -> Value {
    let labels = json!({"app": "manager"});
    let container = json!({"name": "manager", "image": format!("registry.invalid/{namespace}:1"), "args": arguments});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "manager", "namespace": namespace},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    })
}

/// A folder that holds `<label>/<version>/` for each provider.
pub fn providers() -> Folder {
    let more = [Provider::Kamaji, Provider::OpenStack, Provider::Proxmox];
    let (folder, crds) = (Folder::new(), Management::crds(Version::V1beta2, &more));
    for (label, file, version, kinds) in PROVIDERS {
        let is_own = |crd: &&Value| {
            kinds
                .iter()
                .any(|kind| text(&crd["spec"]["names"]["kind"]).starts_with(kind))
        };
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": label}});
        let manager = manager(
            label,
            &["--feature-gates=ClusterTopology=${CLUSTER_TOPOLOGY:=false}"],
        );
        let objects = crds.iter().filter(is_own).chain([&namespace, &manager]);
        let documents: Vec<String> = objects.map(Value::to_string).collect();
        folder.write(
            &format!("{label}/{version}/{file}.yaml"),
            documents.join("\n---\n"),
        );

        let numbers: Vec<u32> = version[1..].split('.').flat_map(str::parse).collect();
        let series = json!({"major": numbers[0], "minor": numbers[1], "contract": "v1beta2"});
        let metadata = json!({"apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "releaseSeries": [series]});
        folder.write(
            &format!("{label}/{version}/metadata.yaml"),
            metadata.to_string(),
        );
    }
    folder
}

/// A chart with one Deployment. No stand-in needs a certificate.
pub fn cert_manager() -> Folder {
    let deployment = manager("cert-manager", &[]).to_string();
    chart::write(
        "cert-manager",
        "1.0.0",
        &[
            ("templates/manager.yaml", &deployment),
            ("values.yaml", "crds: {enabled: false}"),
        ],
    )
}

/// Copies `examples/quickstart` into a workspace, for the cluster behind `kubeconfig`.
///
/// It installs Cluster API from the folders that are returned, for as long as those are kept.
pub fn quickstart(workspace: &Workspace, kubeconfig: &Path) -> [Folder; 2] {
    let example = tools::checkout("examples/quickstart");
    let read =
        |name| std::fs::read_to_string(example.join(name)).expect("a file of the quickstart");
    workspace.write(&read("main.tf"));
    for name in ["cluster-api.tf", "clusterclass.yaml", "templates.yaml"] {
        workspace.file(name, read(name));
    }
    let (providers, cert_manager) = (providers(), cert_manager());
    workspace.env("TF_VAR_kubeconfig", kubeconfig);
    workspace.env("TF_VAR_providers_mirror", providers.path());
    workspace.env("TF_VAR_cert_manager_chart", cert_manager.path());
    [providers, cert_manager]
}
