//! A class and a cluster on Cluster API's in-memory infrastructure, in either API version.

use lab::Version;
use serde_json::{Value, json};

fn object(version: Version, kind: &str, name: &str, spec: &Value) -> Value {
    let group = match kind {
        _ if kind.starts_with("Dev") => "infrastructure.",
        _ if kind.starts_with("KubeadmConfig") => "bootstrap.",
        _ if kind.starts_with("KubeadmControlPlane") => "controlplane.",
        _ => "",
    };
    let version = if is_old(version) {
        "v1beta1"
    } else {
        "v1beta2"
    };
    json!({"apiVersion": format!("{group}cluster.x-k8s.io/{version}"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn is_old(version: Version) -> bool {
    matches!(version, Version::V1beta1)
}

fn template(version: Version, kind: &str, name: &str, spec: &Value) -> Value {
    object(version, kind, name, &json!({"template": {"spec": spec}}))
}

/// How long a machine takes to boot stands for its flavor.
fn machine(version: Version, name: &str, flavor: u32) -> Value {
    let stage = |seconds: u32| json!({"provisioning": {"startupDuration": format!("{seconds}s"), "startupJitter": "0"}});
    let backend = json!({"inMemory": {"vm": stage(flavor), "node": stage(1), "apiServer": stage(1), "etcd": stage(1)}});
    template(
        version,
        "DevMachineTemplate",
        name,
        &json!({"backend": backend}),
    )
}

fn bootstrap(version: Version, name: &str) -> Value {
    template(
        version,
        "KubeadmConfigTemplate",
        name,
        &json!({"preKubeadmCommands": ["true"]}),
    )
}

fn kubeadm() -> Value {
    json!({"clusterConfiguration": {"apiServer": {"certSANs": ["localhost", "127.0.0.1"]}}})
}

pub fn secret(name: &str, password: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"password": password}})
}

pub fn full_ref(target: &Value) -> Value {
    json!({"apiVersion": target["apiVersion"], "kind": target["kind"], "name": target["metadata"]["name"]})
}

/// A ref outside a class, which in v1beta2 names only the group.
pub fn contract_ref(version: Version, target: &Value) -> Value {
    let group = target["apiVersion"].as_str().unwrap().split('/').next();
    if is_old(version) {
        full_ref(target)
    } else {
        json!({"apiGroup": group, "kind": target["kind"], "name": target["metadata"]["name"]})
    }
}

#[derive(Clone)]
pub struct Class {
    pub control_plane_flavor: u32,
    /// Worker classes with their flavors.
    pub workers: Vec<(&'static str, u32)>,
    /// String variables, which are required unless they have a default.
    pub variables: Vec<(&'static str, Option<&'static str>)>,
    /// A patch gives the workers of class `small` this command.
    pub command: &'static str,
    pub extra: Vec<Value>,
}

impl Default for Class {
    fn default() -> Self {
        Self {
            control_plane_flavor: 1,
            workers: vec![("small", 1)],
            variables: vec![("site", None), ("motd", Some("hello"))],
            command: "echo {{ .site }}",
            extra: Vec::new(),
        }
    }
}

impl Class {
    pub fn with_flavor(flavor: u32) -> Self {
        Self {
            workers: vec![("small", flavor)],
            ..Self::default()
        }
    }

    /// The class comes last.
    pub fn documents(&self, version: Version) -> Vec<Value> {
        let slot = |target: &Value| json!({if is_old(version) { "ref" } else { "templateRef" }: full_ref(target)});
        let infrastructure = template(
            version,
            "DevClusterTemplate",
            "infra",
            &json!({"backend": {"inMemory": {}}}),
        );
        let plane = template(
            version,
            "KubeadmControlPlaneTemplate",
            "cp",
            &json!({"kubeadmConfigSpec": kubeadm()}),
        );
        let (plane_machine, join) = (
            machine(version, "cp-machine", self.control_plane_flavor),
            bootstrap(version, "join"),
        );
        let machines: Vec<_> = self
            .workers
            .iter()
            .map(|(name, flavor)| machine(version, name, *flavor))
            .collect();
        let workers = machines.iter().map(|machine| {
            let body = json!({"bootstrap": slot(&join), "infrastructure": slot(machine)});
            let mut worker = if is_old(version) {
                json!({"template": body})
            } else {
                body
            };
            worker["class"] = machine["metadata"]["name"].clone();
            worker
        });
        let variables = self.variables.iter().map(|(name, default)| {
            let schema = default.map_or(json!({"type": "string"}), |default| json!({"type": "string", "default": default}));
            json!({"name": name, "required": default.is_none(), "schema": {"openAPIV3Schema": schema}})
        });
        let mut spec = json!({
            "infrastructure": slot(&infrastructure),
            "controlPlane": slot(&plane),
            "workers": {"machineDeployments": workers.collect::<Vec<_>>()},
            "variables": variables.collect::<Vec<_>>(),
            "patches": [{"name": "command", "definitions": [{
                "selector": {"apiVersion": join["apiVersion"], "kind": join["kind"], "matchResources": {"machineDeploymentClass": {"names": ["small"]}}},
                "jsonPatches": [{"op": "add", "path": "/spec/template/spec/postKubeadmCommands", "valueFrom": {"template": json!([self.command]).to_string()}}],
            }]}],
        });
        spec["controlPlane"]["machineInfrastructure"] = slot(&plane_machine);
        let class = object(version, "ClusterClass", "k", &spec);
        [
            vec![infrastructure, plane, plane_machine, join],
            machines,
            self.extra.clone(),
            vec![class],
        ]
        .concat()
    }
}

/// The Cluster that [`crate::site::Site::tenant`] describes, with a second pool.
pub fn topology(version: Version) -> Value {
    let mut spec = json!({
        "clusterNetwork": {"pods": {"cidrBlocks": ["192.168.0.0/16"]}, "serviceDomain": "by-hand.local"},
        "topology": {
            "version": "v1.33.1",
            "controlPlane": {"replicas": 1},
            "variables": [{"name": "site", "value": "lab"}],
            "workers": {"machineDeployments": [{"name": "a", "class": "small", "replicas": 1}, {"name": "b", "class": "small", "replicas": 1}]},
        },
    });
    if is_old(version) {
        spec["topology"]["class"] = "k".into();
    } else {
        spec["topology"]["classRef"] = json!({"name": "k"});
    }
    object(version, "Cluster", "one", &spec)
}

/// A cluster without a class.
#[derive(Clone)]
pub struct Plain {
    pub version: &'static str,
    pub control_plane_flavor: u32,
    /// Pools of one machine, with their flavors.
    pub pools: Vec<(&'static str, u32)>,
    pub password: &'static str,
}

impl Default for Plain {
    fn default() -> Self {
        Self {
            version: "v1.33.1",
            control_plane_flavor: 1,
            pools: vec![("a", 1)],
            password: "hunter2-first",
        }
    }
}

impl Plain {
    pub fn with_flavor(flavor: u32) -> Self {
        Self {
            pools: vec![("a", flavor)],
            ..Self::default()
        }
    }

    /// The Cluster comes last.
    pub fn documents(&self, version: Version) -> Vec<Value> {
        let to = |target: &Value| contract_ref(version, target);
        let mut infrastructure = object(
            version,
            "DevCluster",
            "one",
            &json!({"backend": {"inMemory": {}}}),
        );
        // The in-memory provider of v1.13 panics on a DevCluster without annotations.
        infrastructure["metadata"]["annotations"] = json!({"example.com/any": ""});
        let plane_machine = machine(version, "one-cp", self.control_plane_flavor);
        let made_of = json!({"infrastructureRef": to(&plane_machine)});
        let made_of = if is_old(version) {
            made_of
        } else {
            json!({"spec": made_of})
        };
        let spec = json!({"replicas": 1, "version": self.version, "machineTemplate": made_of, "kubeadmConfigSpec": kubeadm()});
        let plane = object(version, "KubeadmControlPlane", "one-cp", &spec);
        let spec = json!({
            "clusterNetwork": {"pods": {"cidrBlocks": ["192.168.0.0/16"]}},
            "controlPlaneRef": to(&plane),
            "infrastructureRef": to(&infrastructure),
        });
        let mut documents = vec![
            secret("one-cloud", self.password),
            infrastructure,
            plane_machine,
            plane,
        ];
        for (name, flavor) in &self.pools {
            let name = format!("one-{name}");
            let (machine, join) = (machine(version, &name, *flavor), bootstrap(version, &name));
            let spec = json!({"clusterName": "one", "replicas": 1, "selector": {"matchLabels": {"pool": name}}, "template": {
                "metadata": {"labels": {"pool": name}},
                "spec": {"clusterName": "one", "version": self.version, "bootstrap": {"configRef": to(&join)}, "infrastructureRef": to(&machine)},
            }});
            let mut pool = object(version, "MachineDeployment", &name, &spec);
            pool["metadata"]["labels"] = json!({"cluster.x-k8s.io/cluster-name": "one"});
            documents.extend([machine, join, pool]);
        }
        documents.push(object(version, "Cluster", "one", &spec));
        documents
    }
}
