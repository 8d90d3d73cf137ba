//! The configurations that states apply: a few settings, and the resources that they stand for.

use std::{collections::BTreeMap, path::PathBuf};

use lab::Folder;
use serde_json::{Value, json};

use crate::{
    cluster::{
        CRD,
        api::{CORE, INFRASTRUCTURE, PLANES},
        key,
        units::SOAK,
    },
    event::Subject,
};

/// Each setting with its values. The first is its default.
type Settings = &'static [(&'static str, &'static [&'static str])];

const OFF_ON: &[&str] = &["off", "on"];
const OF_RELEASE: Settings = &[
    ("name", &["app", "other"]),
    // `moved` is the next version of `one`, which has its CRD in `crds/`.
    ("chart", &["one", "two", "moved"]),
    ("agent", &["good", "bad"]),
    ("map", &["1", "2", "off"]),
    ("claim", &["on", "off"]),
    ("crd", OFF_ON),
    ("space", OFF_ON),
    ("job", &["off", "good", "bad"]),
    (
        "hook",
        &["off", "good", "twin", "bad-first", "bad-last", "bad-delete"],
    ),
    ("atomic", OFF_ON),
    ("disable_webhooks", OFF_ON),
    ("take_ownership", OFF_ON),
    ("create_before_destroy", OFF_ON),
];
const VALUES: [&str; 7] = ["agent", "map", "claim", "crd", "space", "job", "hook"];
const OF_FLEET: Settings = &[
    ("name", &["one", "two"]),
    ("class", &["1", "2", "off"]),
    ("tenant", &["topology", "plain", "off"]),
    ("label", &["1", "2"]),
    // The class lists this Secret, and so does a plain tenant.
    ("secret", &["1", "2", "off"]),
    // The tenant sets a variable that its class does not have.
    ("typo", OFF_ON),
    ("deletion_protection", OFF_ON),
    ("take_ownership", OFF_ON),
    ("create_before_destroy", OFF_ON),
];

/// Of a DaemonSet's pods, or of a class's machines. `bad-later` fails only during a soak.
pub const EDITIONS: &[&str] = &["1", "2", "3", "bad", "bad-later"];
const OF_CANARY: Settings = &[
    ("name", &["app"]),
    ("chart", &["one"]),
    ("daemon", EDITIONS),
    // How many of the three nodes it selects. `bad` selects none.
    ("canary", &["one", "two", "off", "bad"]),
    // `ignored` is the default, with the field in `ignore_fields`.
    ("strategy", &["default", "rolling", "on-delete", "ignored"]),
    ("agent", &["good", "bad"]),
    ("map", &["1", "2", "off"]),
    ("hook", &["off", "good", "bad-first", "bad-last"]),
    ("atomic", OFF_ON),
    ("keep_drift", OFF_ON),
];
const OF_WAVES: Settings = &[
    ("name", &["one"]),
    ("class", EDITIONS),
    // The tenant `red` goes first, and then the others one by one.
    ("rollout", &["on", "off"]),
    ("tenant", &["topology", "off"]),
    ("label", &["1", "2"]),
];

pub fn settings(subject: Subject) -> Settings {
    match subject {
        Subject::Release => OF_RELEASE,
        Subject::Fleet => OF_FLEET,
        Subject::Canary => OF_CANARY,
        Subject::Waves => OF_WAVES,
    }
}

/// In the order in which they depend on each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Class,
    Tenant,
    Release,
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Class, Self::Tenant, Self::Release];

    pub fn type_name(self) -> &'static str {
        match self {
            Self::Class => "kaas_cluster_class",
            Self::Tenant => "kaas_tenant_cluster",
            Self::Release => "kaas_cni_release",
        }
    }

    /// The same words as [`crate::rules::owner_of`] finds on its objects.
    pub fn owner(self, site: &Site, name: &str) -> String {
        let kind = match self {
            Self::Class => "ClusterClass",
            Self::Tenant => "Cluster",
            Self::Release => "release",
        };
        key(kind, &site.name, name)
    }
}

/// A namespace, and the charts whose cluster-wide objects are named after it.
pub struct Site {
    pub name: String,
    /// Seconds for each create, update and delete.
    pub timeout: u32,
    charts: Folder,
}

impl Site {
    pub fn new(name: &str, timeout: u32) -> Self {
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": CRD, "metadata": {"name": format!("pools.{name}.example.com")},
            "spec": {
                "group": format!("{name}.example.com"), "scope": "Namespaced", "names": {"kind": "Pool", "plural": "pools"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        });
        let (definition, charts) = (yaml::write(&definition), Folder::new());
        for (folder, chart, version) in [("one", "one", 1), ("two", "two", 1), ("moved", "one", 2)]
        {
            let is_moved = folder == "moved";
            let template = include_str!("chart.yaml")
                .replace("SITE", name)
                .replace("DEFINITION", if is_moved { "" } else { &definition });
            let metadata = format!("apiVersion: v2\nname: {chart}\nversion: {version}.0.0\n");
            charts.write(&format!("{folder}/Chart.yaml"), metadata);
            charts.write(&format!("{folder}/templates/all.yaml"), template);
        }
        charts.write("moved/crds/pool.yaml", definition);
        Self {
            name: name.into(),
            timeout,
            charts,
        }
    }

    pub fn chart(&self, folder: &str) -> PathBuf {
        self.charts.path().join(folder)
    }
}

#[derive(Clone)]
pub struct Config {
    pub subject: Subject,
    settings: BTreeMap<&'static str, &'static str>,
}

impl Config {
    pub fn new(subject: Subject) -> Self {
        let defaults = settings(subject)
            .iter()
            .map(|(name, values)| (*name, values[0]));
        Self {
            subject,
            settings: defaults.collect(),
        }
    }

    /// A setting that the subject does not have is off.
    pub fn get(&self, name: &str) -> &'static str {
        self.settings.get(name).unwrap_or(&"off")
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name) != "off"
    }

    pub fn set(&mut self, name: &'static str, value: &'static str) {
        self.settings.insert(name, value);
    }

    /// The resource that commands such as `import` take.
    pub fn main(&self) -> Resource {
        match self.subject {
            Subject::Release | Subject::Canary => Resource::Release,
            Subject::Fleet | Subject::Waves => Resource::Tenant,
        }
    }

    pub fn name(&self, resource: Resource) -> &'static str {
        match resource {
            Resource::Class => "k",
            Resource::Tenant | Resource::Release => self.get("name"),
        }
    }

    pub fn has(&self, resource: Resource) -> bool {
        match resource {
            Resource::Class => self.is_on("class"),
            Resource::Tenant => self.is_on("tenant"),
            Resource::Release => self.main() == resource,
        }
    }

    pub fn values(&self) -> serde_json::Map<String, Value> {
        let value = |name: &str| (name.to_owned(), self.get(name).into());
        let staged = ["daemon", "strategy"].into_iter();
        let staged = staged.filter(|_| self.subject == Subject::Canary);
        VALUES.into_iter().chain(staged).map(value).collect()
    }

    pub fn arguments(&self, resource: Resource, site: &Site) -> Value {
        let (name, timeout) = (self.name(resource), format!("{}s", site.timeout));
        let soak = format!("{}s", SOAK / 1000);
        let mut arguments = match resource {
            Resource::Release => json!({
                "chart": site.chart(self.get("chart")), "values": self.values(), "max_history": 3,
                "wait_for_nodes": false, "wait_for_jobs": true,
                "atomic": self.is_on("atomic"), "disable_webhooks": self.is_on("disable_webhooks"),
            }),
            Resource::Class => json!({"manifests": self.class()}),
            Resource::Tenant if self.get("tenant") == "plain" => {
                json!({"manifests": self.plain(name)})
            }
            Resource::Tenant => json!({
                "class": "k", "kubernetes_version": "v1.33.1", "control_plane_replicas": 1,
                "labels": {"edition": self.get("label")},
                "variables": self.is_on("typo").then(|| json!({"unheard": "of"})),
            }),
        };
        if resource == Resource::Tenant {
            arguments["deletion_protection"] = self.is_on("deletion_protection").into();
        }
        if resource == Resource::Class && self.is_on("rollout") {
            let timeout = format!("{}s", site.timeout / 3);
            let first = json!({"selector": {"by-hand": "red"}, "soak": soak, "timeout": timeout});
            let rest = json!({"max_concurrent": 1, "timeout": timeout});
            arguments["rollout"] = json!({"waves": [first, rest]});
        }
        if self.is_on("canary") {
            arguments["canary"] =
                json!({"node_selector": {self.get("canary"): "yes"}, "soak": soak});
        }
        if self.get("strategy") == "ignored" {
            let paths = ["spec.updateStrategy"];
            arguments["ignore_fields"] = json!([{"kind": "DaemonSet", "paths": paths}]);
        }
        if self.is_on("keep_drift") {
            arguments["on_drift"] = "report".into();
        }
        arguments["name"] = name.into();
        arguments["namespace"] = site.name.as_str().into();
        arguments["create_namespace"] = true.into();
        arguments["take_ownership"] = self.is_on("take_ownership").into();
        arguments["timeouts"] = json!({"create": timeout, "update": timeout, "delete": timeout});
        arguments
    }

    /// The objects that an apply must leave, each with a field and its value if one tells the edition.
    pub fn wanted(
        &self,
        resource: Resource,
        site: &Site,
    ) -> Vec<(String, &'static str, &'static str)> {
        let (site, name) = (site.name.as_str(), self.name(resource));
        let own = |kind, suffix| key(kind, site, &format!("{name}{suffix}"));
        let has_secret =
            self.is_on("secret") && (resource == Resource::Class || self.get("tenant") == "plain");
        let all = match resource {
            Resource::Release => vec![
                (
                    true,
                    key("ClusterRole", "", &format!("{site}-{name}")),
                    "",
                    "",
                ),
                (true, own("Deployment", "-agent"), "", ""),
                (
                    self.is_on("daemon") && !self.is_on("keep_drift"),
                    own("DaemonSet", "-daemon"),
                    "",
                    "",
                ),
                (
                    self.is_on("map"),
                    own("ConfigMap", "-map"),
                    "/data/key",
                    self.get("map"),
                ),
                (self.is_on("job"), own("Job", "-job"), "", ""),
                (self.is_on("crd"), own("Pool", "-pool"), "", ""),
                (
                    self.is_on("claim"),
                    key("PersistentVolumeClaim", site, "data"),
                    "",
                    "",
                ),
                (
                    self.is_on("space"),
                    key("Namespace", "", &format!("{site}-space")),
                    "",
                    "",
                ),
            ],
            Resource::Class => vec![(true, own("ClusterClass", ""), "", "")],
            Resource::Tenant => vec![(
                true,
                own("Cluster", ""),
                "/metadata/labels/edition",
                self.get("label"),
            )],
        };
        let all = all
            .into_iter()
            .chain([(has_secret, key("Secret", site, "cloud"), "", "")]);
        all.filter_map(|(is_wanted, key, pointer, value)| {
            is_wanted.then_some((key, pointer, value))
        })
        .collect()
    }

    fn secret(&self) -> Option<Value> {
        let data = json!({"password": format!("password-{}", self.get("secret"))});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cloud"}, "stringData": data});
        self.is_on("secret").then_some(secret)
    }

    fn class(&self) -> Vec<Value> {
        let infrastructure = template(
            INFRASTRUCTURE,
            "DevClusterTemplate",
            "infra",
            &json!({"backend": {"inMemory": {}}}),
        );
        let plane = template(
            PLANES,
            "KubeadmControlPlaneTemplate",
            "cp",
            &json!({"kubeadmConfigSpec": kubeadm()}),
        );
        let machine = machine("machine", self.get("class"));
        let slot = |target: &Value| json!({"templateRef": {"apiVersion": target["apiVersion"], "kind": target["kind"], "name": target["metadata"]["name"]}});
        let mut spec =
            json!({"infrastructure": slot(&infrastructure), "controlPlane": slot(&plane)});
        spec["controlPlane"]["machineInfrastructure"] = slot(&machine);
        let class = object(CORE, "ClusterClass", "k", &spec);
        [infrastructure, plane, machine, class]
            .into_iter()
            .chain(self.secret())
            .collect()
    }

    fn plain(&self, name: &str) -> Vec<Value> {
        let to = |target: &Value| {
            let group = manifest::group_of(target["apiVersion"].as_str().unwrap());
            json!({"apiGroup": group, "kind": target["kind"], "name": target["metadata"]["name"]})
        };
        let infrastructure = object(
            INFRASTRUCTURE,
            "DevCluster",
            name,
            &json!({"backend": {"inMemory": {}}}),
        );
        let machine = machine(&format!("{name}-machine"), self.get("label"));
        let spec = json!({
            "replicas": 1, "version": "v1.33.1", "kubeadmConfigSpec": kubeadm(),
            "machineTemplate": {"spec": {"infrastructureRef": to(&machine)}},
        });
        let plane = object(PLANES, "KubeadmControlPlane", &format!("{name}-cp"), &spec);
        let spec = json!({"controlPlaneRef": to(&plane), "infrastructureRef": to(&infrastructure)});
        let mut cluster = object(CORE, "Cluster", name, &spec);
        cluster["metadata"]["labels"] = json!({"edition": self.get("label")});
        [infrastructure, machine, plane, cluster]
            .into_iter()
            .chain(self.secret())
            .collect()
    }
}

fn object(version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn template(version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    object(version, kind, name, &json!({"template": {"spec": spec}}))
}

fn machine(name: &str, edition: &str) -> Value {
    let vm = json!({"provisioning": {"startupDuration": format!("{edition}s")}});
    template(
        INFRASTRUCTURE,
        "DevMachineTemplate",
        name,
        &json!({"backend": {"inMemory": {"vm": vm}}}),
    )
}

fn kubeadm() -> Value {
    json!({"preKubeadmCommands": ["true"]})
}
