//! What people do beside Terraform, with kubectl and Helm. Their release is always `app`.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use helm::{
    record::{Record, Status, stored_chart},
    render::{self, Entropy, Release},
};
use manifest::{OWNER_LABEL, Object};
use serde_json::{Value, json};

use crate::{
    cluster::{CRD, Cluster, PAUSED, api::CORE, fields, key},
    config::{Config, Site},
    event::Subject,
};

pub const HELM: [&str; 4] = ["upgrade", "upgrade-more", "fail-other-chart", "uninstall"];

pub fn chores(subject: Subject) -> &'static [&'static str] {
    match subject {
        Subject::Release => &[
            "delete-map",
            "edit-map",
            "delete-agent",
            "delete-job",
            "make-claim",
            "take-claim",
            "return-claim",
            "delete-claim",
            "make-pool",
            "fill-space",
            "delete-crd",
            "delete-namespace",
        ],
        Subject::Fleet => &[
            "delete-one",
            "delete-two",
            "edit-one",
            "make-secret",
            "delete-secret",
            "delete-namespace",
        ],
        Subject::Canary => &[
            "delete-daemon",
            "delete-pod-1",
            "delete-pod-2",
            "delete-pod-3",
        ],
        Subject::Waves => &[
            "make-red",
            "make-green",
            "pause-red",
            "pause-green",
            "unpause-red",
            "unpause-green",
            "delete-red",
            "delete-green",
        ],
    }
}

/// One use of kubectl. It does nothing where the server would refuse it.
pub struct Chore {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub verb: Verb,
}

pub enum Verb {
    Create(Value),
    Patch(Value),
    Delete,
}

impl Chore {
    pub fn named(chore: &str, site: &Site) -> Self {
        let site = site.name.as_str();
        let (space, crd) = (format!("{site}-space"), format!("pools.{site}.example.com"));
        let patch = |metadata: Value| Verb::Patch(json!({"metadata": metadata}));
        let create = || Verb::Create(json!({"apiVersion": "v1"}));
        let tenant = |verb| ("Cluster", site, chore.split_once('-').unwrap().1, verb);
        let (kind, namespace, name, mut verb) = match chore {
            "delete-map" => ("ConfigMap", site, "app-map", Verb::Delete),
            "edit-map" => (
                "ConfigMap",
                site,
                "app-map",
                Verb::Patch(json!({"data": {"key": "edited"}})),
            ),
            "delete-agent" => ("Deployment", site, "app-agent", Verb::Delete),
            "delete-job" => ("Job", site, "app-job", Verb::Delete),
            "make-claim" => {
                let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
                (
                    "PersistentVolumeClaim",
                    site,
                    "data",
                    Verb::Create(json!({"apiVersion": "v1", "spec": spec})),
                )
            }
            "delete-claim" => ("PersistentVolumeClaim", site, "data", Verb::Delete),
            "take-claim" | "return-claim" => {
                let release = if chore == "take-claim" {
                    "theirs"
                } else {
                    "app"
                };
                let marks = json!({"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": site});
                (
                    "PersistentVolumeClaim",
                    site,
                    "data",
                    patch(json!({"annotations": marks})),
                )
            }
            "make-pool" => (
                "Pool",
                site,
                "theirs",
                Verb::Create(json!({"apiVersion": format!("{site}.example.com/v1")})),
            ),
            "fill-space" => ("ConfigMap", space.as_str(), "theirs", create()),
            "delete-crd" => (CRD, "", crd.as_str(), Verb::Delete),
            "delete-namespace" => ("Namespace", "", site, Verb::Delete),
            "delete-daemon" => ("DaemonSet", site, "app-daemon", Verb::Delete),
            "delete-pod-1" => ("Pod", site, "app-daemon-node-1", Verb::Delete),
            "delete-pod-2" => ("Pod", site, "app-daemon-node-2", Verb::Delete),
            "delete-pod-3" => ("Pod", site, "app-daemon-node-3", Verb::Delete),
            "delete-one" | "delete-two" | "delete-red" | "delete-green" => tenant(Verb::Delete),
            "pause-red" | "pause-green" => {
                tenant(patch(json!({"annotations": {PAUSED: "by hand"}})))
            }
            "unpause-red" | "unpause-green" => {
                tenant(patch(json!({"annotations": {PAUSED: null}})))
            }
            "make-red" | "make-green" => {
                let topology = json!({"classRef": {"name": "k"}, "version": "v1.33.1", "controlPlane": {"replicas": 1}});
                tenant(Verb::Create(
                    json!({"apiVersion": CORE, "spec": {"topology": topology}}),
                ))
            }
            "edit-one" => tenant(patch(json!({"labels": {"edition": "edited"}}))),
            "make-secret" => ("Secret", site, "cloud", create()),
            "delete-secret" => ("Secret", site, "cloud", Verb::Delete),
            _ => unreachable!("there is no chore {chore}"),
        };
        if let Verb::Create(object) = &mut verb {
            object["kind"] = kind.into();
            object["metadata"] =
                json!({"name": name, "namespace": namespace, "labels": {"by-hand": name}});
        }
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
            verb,
        }
    }

    pub fn act(&self, cluster: &mut Cluster) {
        let key = key(self.kind, &self.namespace, &self.name);
        let is_served = match self.kind {
            "Pool" => !cluster.all(CRD).is_empty(),
            "Cluster" => !cluster.all("ClusterClass").is_empty(),
            _ => true,
        };
        cluster.aside(|cluster| match (&self.verb, cluster.get(&key).cloned()) {
            (Verb::Delete, _) => drop(cluster.delete(&key)),
            (Verb::Patch(patch), Some(live)) => {
                drop(cluster.put(fields::patch(Some(&live), patch, "lab")));
            }
            (Verb::Create(object), None) if is_served => {
                let object = fields::patch(None, object, "lab");
                if cluster.admit(None, &object).is_ok() {
                    cluster.put(object);
                }
            }
            _ => {}
        });
    }
}

/// What a Helm command installs, or `None` if it uninstalls.
pub fn helm_config(command: &str) -> Option<Config> {
    let edits: &[_] = match command {
        "upgrade" => &[("map", "2"), ("claim", "off")],
        "upgrade-more" => &[("space", "on")],
        "fail-other-chart" => &[("chart", "two"), ("agent", "bad")],
        _ => return None,
    };
    let mut config = Config::new(Subject::Release);
    for (name, value) in edits {
        config.set(name, value);
    }
    Some(config)
}

/// `helm uninstall --no-hooks`, or `helm upgrade --install --create-namespace --force-conflicts`.
pub fn helm(command: &str, site: &Site, cluster: &mut Cluster) {
    let mut history: Vec<(Arc<Object>, Record)> = Vec::new();
    for secret in cluster.all("Secret") {
        if secret.label("name") == Some("app") {
            let record = Record::decode(&secret.secret_data("release").unwrap()).unwrap();
            history.push((secret, record));
        }
    }
    history.sort_by_key(|(_, record)| record.revision);
    cluster.aside(|cluster| match (helm_config(command), history.last()) {
        (Some(config), _) => drop(upgrade(&config, &history, site, cluster)),
        (None, None) => {}
        (None, Some((_, newest))) => {
            let secrets = history.iter().map(|(secret, _)| Object::clone(secret));
            for object in objects(newest).into_iter().chain(secrets) {
                cluster.delete(&object.to_string());
            }
        }
    });
}

/// `None` where Helm refuses.
fn upgrade(
    config: &Config,
    history: &[(Arc<Object>, Record)],
    site: &Site,
    cluster: &mut Cluster,
) -> Option<()> {
    let (newest, is) = (history.last(), |status| {
        move |(_, record): &&(_, Record)| record.info.status == status
    });
    if newest.is_some_and(|(_, newest)| newest.info.status.is_pending()) {
        return None;
    }
    let deployed = history.iter().rfind(is(Status::Deployed));
    let current = deployed
        .or(newest.filter(is(Status::Failed)))
        .or(newest.filter(is(Status::Superseded)));
    (current.is_some() == newest.is_some()).then_some(())?;
    let mut record = render(
        config,
        site,
        newest.map_or(1, |(_, newest)| newest.revision + 1),
    );
    let now = jiff::Timestamp::from_second(cluster.clock).unwrap();
    let first = current.and_then(|(_, current)| current.info.first_deployed.clone());
    record.info.first_deployed = first.or(Some(now.to_string()));
    let (old, new) = (
        current
            .map(|(_, record)| objects(record))
            .unwrap_or_default(),
        objects(&record),
    );
    let has =
        |objects: &[Object], object: &Object| objects.iter().any(|one| one.key() == object.key());
    let is_foreign = |object: &Object| {
        let live = cluster
            .get(&object.to_string())
            .filter(|_| !has(&old, object));
        live.is_some_and(|live| live.annotation("meta.helm.sh/release-name") != Some("app"))
    };
    let home = cluster.get(&key("Namespace", "", &site.name));
    (!new.iter().any(is_foreign) && !home.is_some_and(|home| home.is_terminating()))
        .then_some(())?;
    if home.is_none() {
        cluster.put(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": site.name}})
                .into(),
        );
    }
    for object in &new {
        let live = cluster.get(&object.to_string()).cloned();
        cluster.put(fields::apply(live.as_deref(), object, "helm"));
    }
    for dropped in old.iter().filter(|object| !has(&new, object)) {
        cluster.delete(&dropped.to_string());
    }
    // An upgrade carries the labels of the newest record over.
    let token = newest.and_then(|(secret, _)| secret.label(OWNER_LABEL));
    if config.get("agent") == "bad" {
        store(record, Status::Failed, token, cluster);
        return Some(());
    }
    if let Some((secret, current)) = current {
        store(
            current.clone(),
            Status::Superseded,
            secret.label(OWNER_LABEL),
            cluster,
        );
    }
    store(record, Status::Deployed, token, cluster);
    Some(())
}

fn render(config: &Config, site: &Site, revision: u32) -> Record {
    let chart = helm::chart::load(&site.chart(config.get("chart"))).unwrap();
    let release = Release {
        name: "app".into(),
        namespace: site.name.clone(),
        revision,
        is_upgrade: revision > 1,
    };
    let offline = render::Cluster::offline(None, &[]);
    let rendered = render::render(
        &chart,
        &config.values(),
        &release,
        &offline,
        Entropy::StandIn(1),
    )
    .unwrap();
    let mut record = Record {
        name: release.name,
        namespace: release.namespace,
        revision,
        chart: Arc::new(stored_chart(&rendered.chart)),
        config: config.values(),
        manifest: rendered.manifest,
        apply_method: "ssa".into(),
        ..Record::default()
    };
    let verb = if revision > 1 { "Upgrade" } else { "Install" };
    record.info.description = format!("{verb} complete");
    record
}

fn objects(record: &Record) -> Vec<Object> {
    let mark = |mut object: Object| {
        if !["Namespace", "ClusterRole", CRD].contains(&object.kind()) {
            object.set_namespace(&record.namespace);
        }
        object.set_label("app.kubernetes.io/managed-by", "Helm");
        object.set_annotation("meta.helm.sh/release-name", &record.name);
        object.set_annotation("meta.helm.sh/release-namespace", &record.namespace);
        object
    };
    let documents = lab::documents(&record.manifest).into_iter();
    documents.map(Object::from).map(mark).collect()
}

fn store(mut record: Record, status: Status, token: Option<&str>, cluster: &mut Cluster) {
    record.info.status = status;
    let name = format!("sh.helm.release.v1.app.v{}", record.revision);
    let labels = json!({
        "owner": "helm", "name": "app", "status": status, "version": record.revision.to_string(),
        "modifiedAt": cluster.clock.to_string(), OWNER_LABEL: token,
    });
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
        "metadata": {"namespace": record.namespace, "name": name, "labels": labels},
        "data": {"release": BASE64_STANDARD.encode(record.encode().unwrap())},
    });
    let live = cluster
        .get(&key("Secret", &record.namespace, &name))
        .cloned();
    cluster.put(fields::patch(live.as_deref(), &secret, "helm"));
}
