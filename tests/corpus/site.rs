//! One API server with no controllers, and the little that installers wait for.

use std::{collections::BTreeMap, thread, time::Duration};

use helm::record::Record;
use lab::{Cluster, Output, Run};
use manifest::{Json, Object};
use serde_json::{Value, json};

/// What would change how the server treats the next chart.
const EXTENSIONS: [&str; 5] = [
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
    "/apis/apiregistration.k8s.io/v1/apiservices?labelSelector=!kube-aggregator.kubernetes.io/automanaged",
    CRDS,
];
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// Objects by their paths on the server.
pub type Objects = BTreeMap<String, Value>;

pub struct Site(pub Cluster);

impl Site {
    pub fn get(&self, path: &str) -> Option<Value> {
        let (code, reply) = self.0.request("GET", path, &Value::Null);
        (code == 200).then_some(reply)
    }

    fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).unwrap_or_default().items("/items").to_vec()
    }

    /// Waits for a command, and meanwhile lets hooks succeed and deletes end.
    pub fn attend(&self, run: Run) -> Output {
        for turn in 1.. {
            if !run.is_running() {
                break;
            }
            thread::sleep(Duration::from_millis(25));
            if turn % 20 == 0 {
                self.stand_in_for_controllers();
            }
        }
        run.wait()
    }

    /// An object may go at any moment, so no answer is an error.
    fn stand_in_for_controllers(&self) {
        let put = |group: &str, plural: &str, object: &Value, part: &str| {
            let place = match object.text("/metadata/namespace") {
                "" => String::new(),
                namespace => format!("/namespaces/{namespace}"),
            };
            let name = object.text("/metadata/name");
            self.0.request(
                "PUT",
                &format!("{group}{place}/{plural}/{name}{part}"),
                object,
            );
        };
        for mut job in self.list("/apis/batch/v1/jobs?fieldSelector=status.successful=0") {
            let time = job.at("/metadata/creationTimestamp").clone();
            let met = ["SuccessCriteriaMet", "Complete"]
                .map(|kind| json!({"type": kind, "status": "True"}));
            job["status"] = json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": met});
            put("/apis/batch/v1", "jobs", &job, "/status");
        }
        for mut pod in self.list("/api/v1/pods?fieldSelector=status.phase=Pending") {
            pod["status"]["phase"] = "Succeeded".into();
            put("/api/v1", "pods", &pod, "/status");
        }
        for mut namespace in self.list("/api/v1/namespaces?fieldSelector=status.phase=Terminating")
        {
            namespace["spec"]["finalizers"] = json!([]);
            put("/api/v1", "namespaces", &namespace, "/finalize");
        }
        for plural in ["persistentvolumeclaims", "persistentvolumes"] {
            let all = self.list(&format!("/api/v1/{plural}")).into_iter();
            for mut volume in all.filter(is_terminating) {
                volume["metadata"]["finalizers"] = json!([]);
                put("/api/v1", plural, &volume, "");
            }
        }
    }

    /// The objects in a revision's record, for a release that has the name of its namespace.
    pub fn rendered(&self, name: &str, revision: u32) -> Objects {
        let path =
            format!("/api/v1/namespaces/{name}/secrets/sh.helm.release.v1.{name}.v{revision}");
        let secret = self.get(&path).map(Object::from);
        let Some(encoded) = secret.and_then(|secret| secret.secret_data("release")) else {
            return Objects::new();
        };
        let manifest = Record::decode(&encoded).unwrap().manifest;
        let documents = yaml::documents(&manifest).unwrap_or_default().into_iter();
        let objects = documents.flat_map(|one| Object::all_in(one.value).unwrap_or_default());
        let mut discovered = BTreeMap::new();
        let placed = objects.filter_map(|object| {
            let root = if object.group().is_empty() {
                "api"
            } else {
                "apis"
            };
            let group = format!("/{root}/{}", object.api_version());
            let served: &Value = discovered
                .entry(group.clone())
                .or_insert_with(|| self.get(&group).unwrap_or_default());
            let mut resources = served.items("/resources").iter();
            let resource = resources
                .find(|one| one["kind"] == object.kind() && !one.text("/name").contains('/'))?;
            let place = match object.namespace() {
                _ if !resource.flag("/namespaced") => String::new(),
                "" => format!("/namespaces/{name}"),
                own => format!("/namespaces/{own}"),
            };
            let path = format!(
                "{group}{place}/{}/{}",
                resource.text("/name"),
                object.name()
            );
            Some((path, object.into_json()))
        });
        placed.collect()
    }

    /// Those of `paths` that exist, and every CRD, since no record lists those of `crds/`.
    pub fn live<'a>(&self, paths: impl IntoIterator<Item = &'a String>) -> Objects {
        let listed = paths.into_iter().filter(|path| !path.starts_with(CRDS));
        let found = listed.filter_map(|path| Some((path.clone(), self.get(path)?)));
        let crds = self.list(CRDS).into_iter();
        let crds = crds.map(|crd| (format!("{CRDS}/{}", crd.text("/metadata/name")), crd));
        found
            .chain(crds)
            .filter(|(_, object)| !is_terminating(object))
            .collect()
    }

    /// Whether the server is now as good as new for the next chart.
    pub fn remove_extensions(&self) -> bool {
        for path in EXTENSIONS {
            self.0.request("DELETE", path, &Value::Null);
        }
        (0..100).any(|_| {
            let is_clear = self.list(CRDS).is_empty();
            thread::sleep(Duration::from_millis(if is_clear { 0 } else { 200 }));
            is_clear
        })
    }
}

fn is_terminating(object: &Value) -> bool {
    !object.at("/metadata/deletionTimestamp").is_null()
}
