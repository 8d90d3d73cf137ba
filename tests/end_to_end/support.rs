//! The management cluster, stand-in charts, and workspaces that call a module.

use std::sync::LazyLock;

use lab::{Cli, Cluster, Helm, Management, Provider, Repository, Version, Workspace, chart, tools};
use serde_json::{Map, Value, json};

pub const PROVIDER: &str = env!("CARGO_BIN_EXE_terraform-provider-kaas");

/// Each test keeps to a namespace of its own.
pub static MANAGEMENT: LazyLock<Management> = LazyLock::new(|| {
    let management = Management::with_tenants(Version::V1beta2);
    for provider in [Provider::Proxmox, Provider::OpenStack, Provider::Kamaji] {
        management.install(provider);
    }
    management
});

/// Holds each character that Helm's `--set` would take for syntax.
pub const SECRET: &str = r"{canary,with\syntax==";

const ADDON: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      containers: [{name: main, image: registry.invalid/{{ .Release.Name }}:1}]
";

/// A module's `charts`, and the repository that serves them.
pub struct Charts {
    repository: Repository,
    sources: Map<String, Value>,
}

impl Charts {
    pub fn new() -> Self {
        Self {
            repository: Repository::start(),
            sources: Map::new(),
        }
    }

    pub fn with(mut self, key: &str, path: impl AsRef<std::path::Path>) -> Self {
        let metadata = chart::metadata(&chart::archive(&path));
        self.repository.publish(path);
        let source = json!({"repository": self.repository.url(), "name": metadata["name"], "version": metadata["version"]});
        self.sources.insert(key.into(), source);
        self
    }

    /// A chart with one Deployment, which needs the pod network.
    pub fn with_addon(self, key: &str) -> Self {
        let addon = chart::write(
            &key.replace('_', "-"),
            "1.0.0",
            &[("templates/addon.yaml", ADDON)],
        );
        self.with(key, addon.path())
    }

    pub fn source(&self, key: &str) -> &Value {
        &self.sources[key]
    }

    pub fn argument(&self) -> String {
        format!("charts = {}", json!(self.sources))
    }
}

/// Calls a copy of the module as `module.it`. `var.secret` is ephemeral and holds [`SECRET`].
pub fn calling(cli: Cli, module: &str, arguments: &str, rest: &str) -> Workspace {
    let workspace = Workspace::new(cli, PROVIDER);
    for entry in tools::checkout(&format!("examples/modules/{module}"))
        .read_dir()
        .unwrap()
    {
        let entry = entry.unwrap();
        let content = std::fs::read(entry.path()).unwrap();
        workspace.file(&format!("module/{}", entry.file_name().display()), content);
    }
    let source = tools::source();
    workspace.env("TF_VAR_secret", SECRET);
    workspace.write(&format!(
        r#"terraform {{
          required_providers {{ kaas = {{ source = "{source}" }} }}
        }}
        variable "secret" {{ ephemeral = true }}
        module "it" {{
          source = "./module"
          {arguments}
        }}
        {rest}"#
    ));
    workspace
}

/// The values of a release, as the real Helm reads them.
pub fn values(cluster: &Cluster, namespace: &str, release: &str) -> Value {
    let helm = Helm::v4().on(cluster.kubeconfig());
    helm.run(&[
        "get",
        "values",
        release,
        "--namespace",
        namespace,
        "--output=json",
    ])
    .json()
}

/// The templates of a kind that are the class's own, and not a tenant's copies.
pub fn class_templates(kind: &str, namespace: &str) -> Vec<Value> {
    MANAGEMENT.list(kind, namespace, "!cluster.x-k8s.io/cluster-name")
}

pub fn assert_secret_not_in_state(workspace: &Workspace) {
    // A release has an argument of that name.
    let state = workspace
        .state()
        .to_string()
        .replace(r#""canary":null"#, "");
    assert!(!state.contains("canary"));
}
