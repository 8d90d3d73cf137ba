//! The CRDs of Cluster API and its providers: ours with open schemas, or upstream's.

use std::path::Path;

use serde_json::{Value, json};

use super::shape::Version;
use crate::{api::items, client::Client, runtime::block_on, tools};

const CORE: &str = "cluster.x-k8s.io";
const BOOTSTRAP: &str = "bootstrap.cluster.x-k8s.io";
const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

/// Providers whose kinds can be served. One stand-in plays them all.
#[derive(Clone, Copy, Debug)]
pub enum Provider {
    /// At v1alpha2.
    Kamaji,
    KamajiV1alpha1,
    /// At v1alpha3.
    Talos,
    /// At v1beta1.
    OpenStack,
    /// At v1alpha2.
    Proxmox,
}

/// Kinds that are released together.
pub struct Package {
    /// Their folder under `LAB_CRDS`.
    folder: &'static str,
    group: &'static str,
    version: &'static str,
    contract: Version,
    kinds: Vec<String>,
}

fn package(
    folder: &'static str,
    (group, version): (&'static str, &'static str),
    contract: Version,
    kinds: &str,
) -> Package {
    // `Kind+` stands for a kind and its template.
    let kinds = kinds
        .split(' ')
        .flat_map(|kind| match kind.strip_suffix('+') {
            Some(kind) => vec![kind.to_owned(), format!("{kind}Template")],
            None => vec![kind.to_owned()],
        });
    Package {
        folder,
        group,
        version,
        contract,
        kinds: kinds.collect(),
    }
}

pub fn standard(contract: Version) -> Vec<Package> {
    let core = match contract {
        Version::V1beta1 => "cluster-api-v1.10",
        Version::V1beta2 => "cluster-api-v1.13",
    };
    [
        (
            core,
            CORE,
            "Cluster ClusterClass Machine MachineDeployment MachinePool MachineSet",
        ),
        ("kubeadm-bootstrap-v1.13", BOOTSTRAP, "KubeadmConfig+"),
        (
            "kubeadm-control-plane-v1.13",
            CONTROL_PLANE,
            "KubeadmControlPlane+",
        ),
        (
            "dev-infrastructure-v1.13",
            INFRASTRUCTURE,
            "DevCluster+ DevMachine+",
        ),
    ]
    .map(|(folder, group, kinds)| package(folder, (group, contract.name()), contract, kinds))
    .into()
}

impl Provider {
    pub(super) fn packages(self) -> Vec<Package> {
        use Version::{V1beta1, V1beta2};
        let kamaji = |folder, version, contract| {
            vec![package(
                folder,
                (CONTROL_PLANE, version),
                contract,
                "KamajiControlPlane+",
            )]
        };
        let machines = |folder, version, contract, kinds| {
            vec![package(folder, (INFRASTRUCTURE, version), contract, kinds)]
        };
        match self {
            Self::Kamaji => kamaji("kamaji-control-plane-v0.20", "v1alpha2", V1beta2),
            Self::KamajiV1alpha1 => kamaji("kamaji-control-plane-v0.19", "v1alpha1", V1beta1),
            Self::Talos => vec![
                package(
                    "talos-bootstrap",
                    (BOOTSTRAP, "v1alpha3"),
                    V1beta1,
                    "TalosConfig+",
                ),
                package(
                    "talos-control-plane",
                    (CONTROL_PLANE, "v1alpha3"),
                    V1beta1,
                    "TalosControlPlane",
                ),
            ],
            Self::OpenStack => machines(
                "capo-v0.14",
                "v1beta1",
                V1beta1,
                "OpenStackCluster+ OpenStackMachine+",
            ),
            Self::Proxmox => machines(
                "capmox-v0.9",
                "v1alpha2",
                V1beta2,
                "ProxmoxCluster+ ProxmoxMachine+",
            ),
        }
    }
}

pub fn install(client: &Client, packages: &[Package]) {
    let crds = definitions(packages);
    for crd in &crds {
        block_on(client.0.create(crd)).expect("create a CRD");
    }
    for crd in &crds {
        client.wait_until_served(crd);
    }
}

pub fn definitions(packages: &[Package]) -> Vec<Value> {
    let folder = std::env::var("LAB_CRDS")
        .ok()
        .filter(|folder| !folder.is_empty());
    let mut crds = Vec::new();
    for package in packages {
        for kind in &package.kinds {
            let mut crd = match &folder {
                Some(folder) => upstream(&tools::checkout(folder), package, kind),
                None => open(package, kind),
            };
            if package.group != CORE {
                let contract = format!("{CORE}/{}", package.contract.name());
                crd["metadata"]["labels"][contract] = package.version.into();
            }
            crds.push(crd);
        }
    }
    crds
}

fn plural(kind: &str) -> String {
    let ending = if kind.ends_with('s') { "es" } else { "s" };
    kind.to_lowercase() + ending
}

/// With one version only, because no webhook is there to convert between them.
fn upstream(folder: &Path, package: &Package, kind: &str) -> Value {
    let path = folder.join(format!(
        "{}/{}_{}.yaml",
        package.folder,
        package.group,
        plural(kind)
    ));
    let text = std::fs::read_to_string(&path);
    let text = text.unwrap_or_else(|error| panic!("LAB_CRDS: {}: {error}", path.display()));
    // The provider's own parser is the one that test builds optimise.
    let mut crd = yaml::documents(&text).expect("valid YAML").remove(0).value;
    let versions = items(&crd["spec"]["versions"]);
    let version = versions
        .iter()
        .find(|version| version["name"] == package.version);
    let mut version = version.expect("the CRD has the version").clone();
    version["storage"] = true.into();
    drop_descriptions(&mut version["schema"]["openAPIV3Schema"]);
    crd["spec"]["versions"] = json!([version]);
    crd
}

/// They are most of a CRD, decide nothing, and are copied at each write of its status.
fn drop_descriptions(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    keywords.remove("description");
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(drop_descriptions);
            }
            ("items" | "additionalProperties", inner) => drop_descriptions(inner),
            _ => {}
        }
    }
}

fn open(package: &Package, kind: &str) -> Value {
    let object = |properties: Value| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let mut schema = object(json!({}));
    if kind == "Cluster" {
        // Who owns a defaulted variable or a pool depends on these lists merging by name.
        let mut named = object(json!({"name": {"type": "string"}}));
        named["required"] = json!(["name"]);
        let list = json!({
            "type": "array", "items": named,
            "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
        });
        let workers = object(json!({"machineDeployments": list, "machinePools": list}));
        let topology = object(json!({"variables": list, "workers": workers}));
        schema = object(json!({"spec": object(json!({"topology": topology}))}));
    }
    let plural = plural(kind);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{}", package.group)},
        "spec": {
            "group": package.group, "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": package.version, "served": true, "storage": true,
                "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}
