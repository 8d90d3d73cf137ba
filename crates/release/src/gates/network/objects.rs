//! The objects of one run of the check. They pass Pod Security `restricted`.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use manifest::{Id, Object};
use serde_json::{Value, json};

use super::method::{FOLDER, PORT, Workload};

/// Its value is the same for all runs of one release's check.
pub const LABEL: &str = "terraform-provider-kaas/network-check";
const POD_LABEL: &str = "terraform-provider-kaas/pod";

pub fn label_of(release: &Id) -> String {
    hex::encode(&digest(&SHA256, release.to_string().as_bytes()).as_ref()[..8])
}

pub struct Run<'a> {
    pub namespace: &'a str,
    pub label: &'a str,
    pub name: String,
    /// The UID of [`Self::owner`], once that exists.
    pub owner: Option<String>,
    pub pull_secrets: Value,
}

impl Run<'_> {
    fn object(&self, api_version: &str, kind: &str, name: &str, spec: Value) -> Object {
        let owner = (self.owner.as_ref()).map(|uid| {
            [json!({"apiVersion": "batch/v1", "kind": "Job", "name": self.name, "uid": uid})]
        });
        let mut object = Object::from(json!({
            "apiVersion": api_version, "kind": kind,
            "metadata": {"namespace": self.namespace, "name": name, "labels": {LABEL: self.label}, "ownerReferences": owner},
        }));
        object.set(&["spec"], spec);
        object
    }

    /// A Job that runs no pod, and owns all the rest. If we are killed, the cluster deletes it after `life`.
    pub fn owner(&self, server: &Workload, life: Duration) -> Object {
        let spec = json!({
            "parallelism": 0, "activeDeadlineSeconds": life.as_secs(), "ttlSecondsAfterFinished": 0,
            "template": {"spec": pod_spec(server)},
        });
        self.object("batch/v1", "Job", &self.name, spec)
    }

    pub fn pod(&self, suffix: &str, node: &str, workload: &Workload) -> Object {
        let name = format!("{}-{suffix}", self.name);
        let mut pod = self.object("v1", "Pod", &name, pod_spec(workload));
        pod.set(&["spec", "nodeName"], node);
        pod.set(&["spec", "imagePullSecrets"], self.pull_secrets.clone());
        pod.set_label(POD_LABEL, &name);
        // A mesh's proxy would accept connections that go nowhere.
        pod.set_label("sidecar.istio.io/inject", "false");
        pod.set_annotation("linkerd.io/inject", "disabled");
        for (file, content) in &workload.files {
            pod.set_annotation(&annotation(file), content);
        }
        pod
    }

    pub fn service(&self, server: &Object) -> Object {
        let spec = json!({"selector": {POD_LABEL: server.name()}, "ports": [{"port": PORT}]});
        self.object("v1", "Service", server.name(), spec)
    }
}

fn annotation(file: &str) -> String {
    format!("terraform-provider-kaas/{file}")
}

fn pod_spec(workload: &Workload) -> Value {
    let item = |file: &String| json!({"path": file, "fieldRef": {"fieldPath": format!("metadata.annotations['{}']", annotation(file))}});
    let volume = if workload.files.is_empty() {
        json!({"name": "check", "emptyDir": {}})
    } else {
        json!({"name": "check", "downwardAPI": {"items": workload.files.keys().map(item).collect::<Vec<_>>()}})
    };
    let complete = |container: &Value| {
        let mut container = container.clone();
        container["imagePullPolicy"] = "IfNotPresent".into();
        container["securityContext"]["allowPrivilegeEscalation"] = false.into();
        container["securityContext"]["readOnlyRootFilesystem"] = true.into();
        container["volumeMounts"] = json!([{"name": "check", "mountPath": FOLDER}]);
        // It has no `resources`. A kubelet without QoS cgroups can crash when a pod that has some is deleted at once.
        container
    };
    json!({
        "containers": workload.containers.iter().map(complete).collect::<Vec<_>>(),
        "volumes": [volume],
        "restartPolicy": "Never",
        // So that it is gone at once, even where a broken CNI cannot take it down.
        "terminationGracePeriodSeconds": 0,
        "tolerations": [{"operator": "Exists"}],
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "runAsGroup": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
    })
}
