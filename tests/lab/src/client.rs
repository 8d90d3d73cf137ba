//! Blocking helpers with which a test reads, writes and awaits objects.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

use crate::{
    api::{self, Api},
    runtime::block_on,
};

/// Generous, because tests share their cores with several control planes.
const PATIENCE: Duration = Duration::from_mins(3);

/// Objects as JSON.
///
/// A `kind` is `Pod`, or if that is ambiguous `Cluster.cluster.x-k8s.io` or `apps/v1/Deployment`.
/// An `id` is `namespace/name`; a name alone is cluster-scoped or in `default`.
#[derive(Clone)]
pub struct Client(pub(crate) Api);

impl Client {
    /// A client for the current context of a kubeconfig, given as text.
    #[track_caller]
    pub fn new(kubeconfig: &str) -> Self {
        Self(must(Api::new(kubeconfig)))
    }

    #[track_caller]
    pub fn get(&self, kind: &str, id: &str) -> Option<Value> {
        must(self.0.get(kind, id))
    }

    /// An object that must exist.
    #[track_caller]
    pub fn object(&self, kind: &str, id: &str) -> Value {
        let Some(object) = self.get(kind, id) else {
            panic!("{kind} {id} does not exist");
        };
        object
    }

    /// An empty namespace or label selector matches all.
    #[track_caller]
    pub fn list(&self, kind: &str, namespace: &str, labels: &str) -> Vec<Value> {
        must(self.0.list(kind, namespace, labels))
    }

    /// The names of what [`Self::list`] finds, sorted.
    #[track_caller]
    pub fn names(&self, kind: &str, namespace: &str, labels: &str) -> Vec<String> {
        let objects = self.list(kind, namespace, labels);
        let mut names: Vec<_> = objects.iter().map(|o| api::name(o).to_owned()).collect();
        names.sort();
        names
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        must(self.0.create(object))
    }

    /// A forced server-side apply by the field manager `lab`. A CRD is awaited until it is served.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.apply_as("lab", object)
    }

    #[track_caller]
    pub fn apply_as(&self, manager: &str, object: &Value) -> Value {
        let applied = must(self.0.apply(manager, object));
        if object["kind"] == "CustomResourceDefinition" {
            self.wait_until_served(object);
        }
        applied
    }

    #[track_caller]
    pub(crate) fn wait_until_served(&self, crd: &Value) {
        let spec = &crd["spec"];
        let kind = format!(
            "{}.{}",
            api::text(&spec["names"]["kind"]),
            api::text(&spec["group"])
        );
        eventually(&format!("{kind} is served"), || {
            block_on(self.0.resolve(&kind)).ok()
        });
    }

    /// Applies each document in turn.
    #[track_caller]
    pub fn apply_yaml(&self, yaml: &str) {
        for object in documents(yaml) {
            self.apply(&object);
        }
    }

    /// Creates a namespace unless it exists.
    #[track_caller]
    pub fn namespace(&self, name: &str) {
        self.apply(&serde_json::json!({
            "apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name},
        }));
    }

    /// A JSON merge patch, or a JSON patch if `patch` is a list.
    #[track_caller]
    pub fn patch(&self, kind: &str, id: &str, patch: &Value) -> Value {
        must(self.0.patch(kind, id, "", patch))
    }

    /// Merges `status` into the object's status.
    #[track_caller]
    pub fn patch_status(&self, kind: &str, id: &str, status: &Value) -> Value {
        must(
            self.0
                .patch(kind, id, "/status", &serde_json::json!({"status": status})),
        )
    }

    /// Asks for deletion in the background, and succeeds if the object is already gone.
    #[track_caller]
    pub fn delete(&self, kind: &str, id: &str) {
        must(self.0.delete(kind, id));
    }

    /// Any request, with a JSON body unless that is null. Returns the status code and the reply.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let method = method.parse().expect("an HTTP method");
        must(self.0.send(method, path, "application/json", body))
    }

    /// Waits until the object exists and passes the test, and returns it.
    #[track_caller]
    pub fn wait(&self, kind: &str, id: &str, test: impl Fn(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        let passed = poll(|| {
            last = self.get(kind, id)?;
            test(&last).then_some(())
        });
        assert!(
            passed.is_some(),
            "{kind} {id} never passed the test; last seen: {last:#}"
        );
        last
    }

    /// Waits until a condition of the object is `True`.
    #[track_caller]
    pub fn wait_for_condition(&self, kind: &str, id: &str, condition: &str) -> Value {
        self.wait(kind, id, |object| {
            api::condition(object, condition) == "True"
        })
    }

    #[track_caller]
    pub fn wait_until_gone(&self, kind: &str, id: &str) {
        eventually(&format!("{kind} {id} is gone"), || {
            self.get(kind, id).is_none().then_some(())
        });
    }
}

#[track_caller]
fn must<T>(request: impl Future<Output = Result<T>>) -> T {
    match block_on(request) {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}

/// Tries until `attempt` gives a value. `claim` says what should come true.
#[track_caller]
pub fn eventually<T>(claim: &str, attempt: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(attempt) else {
        panic!("not true after {PATIENCE:?}: {claim}");
    };
    value
}

fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if let Some(value) = attempt() {
            return Some(value);
        }
        let pause = started.elapsed() / 8;
        std::thread::sleep(pause.clamp(Duration::from_millis(20), Duration::from_millis(400)));
    }
    None
}

/// The documents in YAML text that are not empty, read by another parser than the provider's.
#[track_caller]
pub fn documents(yaml: &str) -> Vec<Value> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).expect("valid YAML");
    documents
        .into_iter()
        .filter(|document| !document.is_null())
        .collect()
}
