//! One test's corner of a cluster: a namespace, a release of the same name, and a workspace.

use std::{
    collections::BTreeSet,
    ops::Deref,
    sync::{Arc, LazyLock},
};

use lab::{Cli, Cluster, Folder, Helm, Node, Proxy, Workspace, chart};
use serde_json::{Value, json};

pub const PROVIDER: &str = env!("CARGO_BIN_EXE_terraform-provider-kaas");
pub const RELEASE: &str = "kaas_cni_release.it";

static SHARED: LazyLock<Arc<Cluster>> = LazyLock::new(|| {
    let cluster = Cluster::with_nodes(0);
    cluster.add_node(&Node::new("node-1").networked());
    cluster.add_node(&Node::new("node-2").networked());
    Arc::new(cluster)
});

pub struct Site {
    pub cluster: Arc<Cluster>,
    pub name: String,
    pub namespace: String,
    provider: String,
    workspace: Workspace,
}

impl Deref for Site {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl Site {
    /// On the cluster that tests share, whose two nodes already have a network.
    pub fn new(name: &str) -> Self {
        Self::with(Cli::Tofu, name)
    }

    pub fn with(cli: Cli, name: &str) -> Self {
        Self::on(Arc::clone(&SHARED), cli, name, name)
    }

    /// On a cluster of its own, whose nodes await a CNI, under the name that Cilium goes by.
    pub fn alone(cli: Cli, nodes: usize) -> Self {
        Self::on(
            Arc::new(Cluster::with_nodes(nodes)),
            cli,
            "kube-system",
            "cilium",
        )
    }

    fn on(cluster: Arc<Cluster>, cli: Cli, namespace: &str, name: &str) -> Self {
        cluster.namespace(namespace);
        let (provider, workspace) = (cluster.provider_block(), Workspace::new(cli, PROVIDER));
        Self {
            cluster,
            name: name.into(),
            namespace: namespace.into(),
            provider,
            workspace,
        }
    }

    /// Another state for the same release.
    pub fn rival(&self) -> Self {
        Self::on(
            Arc::clone(&self.cluster),
            Cli::Terraform,
            &self.namespace,
            &self.name,
        )
    }

    /// Sends the provider's requests through a proxy from now on.
    pub fn proxy(&mut self) -> Proxy {
        let proxy = Proxy::start(&self.cluster);
        self.provider = proxy.provider_block();
        proxy
    }

    pub fn configure(&self, chart: &str, arguments: &str) {
        self.configure_bare(&format!("chart = {chart:?}\n{arguments}"));
    }

    pub fn configure_cni(&self, arguments: &str) {
        self.configure(&chart::cni(), arguments);
    }

    /// With [`object_chart`], and no wait unless `arguments` ask for one.
    pub fn configure_objects(&self, chart: &Folder, objects: &[&Value], arguments: &str) {
        self.file("objects.json", json!({"objects": objects}).to_string());
        let wait = if arguments.contains("timeout") {
            ""
        } else {
            "wait = false"
        };
        self.configure(
            path(chart),
            &format!("values = [file(\"objects.json\")]\n{wait}\n{arguments}"),
        );
    }

    /// Reads an object, edits it, and writes it back as the field manager `manager`.
    pub fn edit_as(&self, manager: &str, url: &str, edit: impl FnOnce(&mut Value)) {
        let url = url.replace("NS", &format!("namespaces/{}", self.namespace));
        let mut object = self.cluster.request("GET", &url, &Value::Null).1;
        // A Deployment's status keeps changing, and only custom resources insist on the version.
        if url.contains("/deployments/") {
            object["metadata"]["resourceVersion"].take();
            object["metadata"]["managedFields"].take();
        }
        edit(&mut object);
        let (code, reply) =
            self.cluster
                .request("PUT", &format!("{url}?fieldManager={manager}"), &object);
        assert_eq!(code, 200, "{reply}");
    }

    pub fn configure_bare(&self, arguments: &str) {
        let Self {
            provider,
            name,
            namespace,
            ..
        } = self;
        self.write(&format!("{provider}\nresource \"kaas_cni_release\" \"it\" {{\nname = {name:?}\nnamespace = {namespace:?}\n{arguments}\n}}\n"));
    }

    /// The id of an object in the site's namespace.
    pub fn id(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace)
    }

    /// The id of an object that is named after the release.
    pub fn own(&self, suffix: &str) -> String {
        self.id(&format!("{}{suffix}", self.name))
    }

    pub fn release(&self) -> Value {
        self.attributes(RELEASE)
    }

    pub fn is_in_state(&self) -> bool {
        self.instance(RELEASE).is_some()
    }

    pub fn helm(&self, arguments: &[&str]) -> lab::Output {
        self.helm_as(Helm::v4(), arguments)
    }

    pub fn helm_as(&self, helm: Helm, arguments: &[&str]) -> lab::Output {
        helm.on(self.cluster.kubeconfig())
            .run(&[arguments, &["--namespace", &self.namespace]].concat())
    }

    /// The status of each revision, oldest first, as the real Helm reads them.
    pub fn history(&self) -> Vec<String> {
        let history = self.helm(&["history", &self.name, "-o", "json"]).json();
        history
            .as_array()
            .unwrap()
            .iter()
            .map(|revision| revision["status"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn records(&self) -> Vec<String> {
        self.cluster.names("Secret", &self.namespace, "owner=helm")
    }

    /// The UIDs of the pods that are not on their way out.
    pub fn pods(&self) -> BTreeSet<String> {
        let pods = self.cluster.list("Pod", &self.namespace, "");
        let living = pods
            .iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        living
            .map(|pod| pod["metadata"]["uid"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The data of every Secret but Helm's records.
    pub fn certificates(&self) -> Vec<Value> {
        let secrets = self.cluster.list("Secret", &self.namespace, "owner!=helm");
        assert!(!secrets.is_empty(), "the chart made no Secret");
        secrets
            .iter()
            .map(|secret| secret["data"].clone())
            .collect()
    }

    pub fn data(&self, config_map: &str) -> Value {
        self.cluster.object("ConfigMap", &self.id(config_map))["data"].clone()
    }

    pub fn has(&self, kind: &str, name: &str) -> bool {
        self.cluster.get(kind, &self.id(name)).is_some()
    }
}

/// The real Cilium if `CHART` names it, or else our own chart.
pub fn any_cni() -> String {
    chart::cilium().unwrap_or_else(chart::cni)
}

/// A chart with a ConfigMap for each entry of `maps`, and a Secret of `secret`.
pub fn plain_chart() -> Folder {
    let template = "{{ range $name, $data := .Values.maps }}\n---\napiVersion: v1\nkind: ConfigMap\n\
                    metadata: {name: {{ $name }}}\ndata: {{ toJson $data }}\n{{ end }}\n{{ with .Values.secret }}\n---\n\
                    apiVersion: v1\nkind: Secret\nmetadata: {name: secret}\nstringData: {{ toJson . }}\n{{ end }}\n";
    chart::write("plain", "1.0.0", &[("templates/all.yaml", template)])
}

pub fn path(folder: &Folder) -> &str {
    folder.path().to_str().unwrap()
}

/// A CRD for `Pool` objects in `<group>.example.com`, as YAML.
pub fn pool_definition(group: &str) -> String {
    format!(
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: pools.{group}.example.com}}\nspec:\n  \
         group: {group}.example.com\n  scope: Namespaced\n  names: {{kind: Pool, plural: pools}}\n  versions:\n  - name: v1\n    \
         served: true\n    storage: true\n    schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}\n"
    )
}

/// A chart that renders the values' `objects` as they are.
pub fn object_chart() -> Folder {
    let template = "{{ range .Values.objects }}\n---\n{{ toJson . }}\n{{ end }}\n";
    chart::write("objects", "1.0.0", &[("templates/all.yaml", template)])
}

/// An object of a built-in kind, or of `Kind.group/version`.
pub fn object(kind: &str, name: &str, mut fields: Value) -> Value {
    let (kind, api_version) = kind.split_once('.').unwrap_or((kind, "v1"));
    (fields["apiVersion"], fields["kind"]) = (api_version.into(), kind.into());
    fields["metadata"]["name"] = name.into();
    fields
}

/// A Deployment or a DaemonSet with one container, to which `container` adds.
pub fn workload(kind: &str, name: &str, mut container: Value) -> Value {
    (container["name"], container["image"]) = ("main".into(), "app:1".into());
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    object(
        &format!("{kind}.apps/v1"),
        name,
        json!({"spec": {"selector": {"matchLabels": {"app": name}}, "template": template}}),
    )
}
