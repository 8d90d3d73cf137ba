//! A cluster with no Cluster API, and a folder of providers to install in it.

use std::{collections::BTreeSet, ops::Deref};

use lab::{Cli, Cluster, Workspace};
use serde_json::{Value, json};

pub const ADDRESS: &str = "kaas_capi_providers.this";
pub const CRD: &str = "CustomResourceDefinition";

/// One version of a provider, which serves one kind.
#[derive(Clone, Copy)]
pub struct Published<'a> {
    pub label: &'a str,
    pub version: &'a str,
    pub contract: &'a str,
    /// The versions of its CRD. The last is stored.
    pub served: &'a [&'a str],
    /// Further documents.
    pub more: &'a str,
}

pub const CORE: Published = Published {
    label: "cluster-api",
    version: "v1.11.0",
    contract: "v1beta2",
    served: &["v1beta2"],
    more: "",
};
pub const METAL: Published = Published {
    label: "infrastructure-metal",
    version: "v0.1.0",
    ..CORE
};

impl<'a> Published<'a> {
    pub fn at(self, version: &'a str) -> Self {
        Self { version, ..self }
    }

    fn crd(&self) -> Value {
        let (group, kind, plural) = match self.label {
            "cluster-api" => ("cluster.x-k8s.io", "Cluster", "clusters"),
            _ => ("infrastructure.cluster.x-k8s.io", "Rack", "racks"),
        };
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let versions = self.served.iter().map(|name| {
            json!({"name": name, "served": true, "storage": Some(name) == self.served.last(), "schema": {"openAPIV3Schema": schema}})
        });
        let mut crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": CRD, "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions.collect::<Vec<_>>()},
        });
        if self.served.len() > 1 {
            // No test stores an object that it would have to convert.
            let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"name": "none", "namespace": "none"}}});
            crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        }
        crd
    }

    pub fn components(&self) -> String {
        let Self {
            label,
            version,
            more,
            ..
        } = self;
        format!(
            "apiVersion: v1
kind: Namespace
metadata: {{name: {label}}}
---
{crd}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{name: manager, namespace: {label}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: manager, namespace: {label}}}
spec:
  selector: {{matchLabels: {{app: manager}}}}
  template:
    metadata: {{labels: {{app: manager}}}}
    spec:
      serviceAccountName: manager
      hostNetwork: true
      tolerations: [{{operator: Exists}}]
      containers:
      - name: manager
        image: registry.invalid/{label}:{version}
        args:
        - --feature-gates=ClusterTopology=${{CLUSTER_TOPOLOGY:=false}}
---
{more}",
            crd = self.crd()
        )
    }
}

pub struct Site {
    workspace: Workspace,
    pub connection: String,
}

impl Site {
    pub fn new(cli: Cli, connection: String) -> Self {
        let workspace = Workspace::new(cli, env!("CARGO_BIN_EXE_terraform-provider-kaas"));
        Self {
            workspace,
            connection,
        }
    }

    pub fn publish(&self, provider: Published) {
        let Published {
            label,
            version,
            contract,
            ..
        } = provider;
        let numbers: Vec<&str> = version[1..].split('.').collect();
        let metadata = format!(
            "apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3\nreleaseSeries:\n- {{major: {}, minor: {}, contract: {contract}}}\n",
            numbers[0], numbers[1]
        );
        let role = if label == "cluster-api" {
            "core"
        } else {
            "infrastructure"
        };
        self.file(&format!("{label}/{version}/metadata.yaml"), metadata);
        self.file(
            &format!("{label}/{version}/{role}-components.yaml"),
            provider.components(),
        );
    }

    pub fn configure(&self, core: Published, metal: Option<Published>, rest: &str) {
        let argument = |provider: Published| {
            self.publish(provider);
            json!({"version": provider.version, "source": provider.label})
        };
        let infrastructure = json!(metal.map(|metal| json!({"metal": argument(metal)})));
        self.write(&format!(
            "{}resource \"kaas_capi_providers\" \"this\" {{\ncore = {}\ninfrastructure = {infrastructure}\n{rest}\n}}",
            self.connection,
            argument(core),
        ));
    }
}

impl Deref for Site {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

/// The label and version of each provider in clusterctl's inventory.
pub fn inventory(cluster: &Cluster) -> Vec<String> {
    let entries = cluster.list("Provider", "", "clusterctl.cluster.x-k8s.io/core=inventory");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let line = |entry: &Value| text(&entry["metadata"]["name"]) + " " + &text(&entry["version"]);
    entries.iter().map(line).collect()
}

pub fn manager(cluster: &Cluster, label: &str) -> Value {
    cluster.object("Deployment", &format!("{label}/manager"))
}

/// Every pod that has run, so that a restart shows.
pub fn pods_ever(cluster: &Cluster) -> BTreeSet<String> {
    cluster.pod_history().into_iter().collect()
}
