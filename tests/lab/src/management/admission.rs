//! The admission webhook: variable defaults, and the refusals that shape how a client must act.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use super::{
    class,
    shape::{self, Version},
};
use crate::{
    api::{self, Api, text},
    client::eventually,
    cluster::Cluster,
    port::Port,
    runtime::{Task, block_on},
};

const ANY_VERSION: &str = "unsafe.topology.cluster.x-k8s.io/disable-update-version-check";

pub struct Webhook {
    called: Arc<AtomicBool>,
    _server: Task,
    _port: Port,
}

impl Webhook {
    pub fn start(cluster: &Cluster) -> Self {
        let port = Port::reserve();
        let listener = block_on(TcpListener::bind(port.address())).expect("listen on loopback");
        let (api, tls) = (cluster.0.clone(), cluster.authority.acceptor());
        let called = Arc::<AtomicBool>::default();
        let flag = Arc::clone(&called);
        let server = Task::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                flag.store(true, Ordering::Relaxed);
                stream.set_nodelay(true).ok();
                let (api, tls) = (api.clone(), tls.clone());
                connections.spawn(async move {
                    let stream = TokioIo::new(tls.accept(stream).await?);
                    let service = service_fn(|request| answer(api.clone(), request));
                    auto::Builder::new(TokioExecutor::new())
                        .serve_connection(stream, service)
                        .await
                });
            }
        });
        cluster.create(&configuration(&port, &cluster.ca()));
        Self {
            called,
            _server: server,
            _port: port,
        }
    }

    /// The API server takes a moment to notice a new webhook.
    pub fn await_calls(&self, cluster: &Cluster, version: Version) {
        let path = format!(
            "/apis/{}/namespaces/default/clusters?dryRun=All",
            version.api_version()
        );
        let probe = json!({"apiVersion": version.api_version(), "kind": "Cluster", "metadata": {"name": "probe"}});
        eventually("the API server calls the webhook", || {
            cluster.request("POST", &path, &probe);
            self.called.load(Ordering::Relaxed).then_some(())
        });
    }
}

fn configuration(port: &Port, ca: &str) -> Value {
    let rule = |groups: &[&str], resource: &str, operations: &[&str]| json!({"apiGroups": groups, "apiVersions": ["*"], "resources": [resource], "operations": operations});
    let providers = [
        "infrastructure.cluster.x-k8s.io",
        "controlplane.cluster.x-k8s.io",
    ];
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "cluster-api"},
        "webhooks": [{
            "name": "lab.cluster.x-k8s.io", "sideEffects": "None", "timeoutSeconds": 30,
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": format!("https://{}", port.address()), "caBundle": BASE64_STANDARD.encode(ca)},
            "rules": [
                rule(&["cluster.x-k8s.io"], "clusters", &["CREATE", "UPDATE"]),
                rule(&["cluster.x-k8s.io"], "clusterclasses", &["UPDATE", "DELETE"]),
                rule(&providers, "*", &["UPDATE"]),
            ],
        }],
    })
}

async fn answer(api: Api, request: Request<Incoming>) -> Result<Response<String>> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let request = &review["request"];
    let (new, old) = (&request["object"], &request["oldObject"]);
    let verdict = match text(&request["kind"]["kind"]) {
        "Cluster" => match shape::class_id(new) {
            Some(id) if !api::is_deleting(new) => {
                admit_cluster(new, old, api.get("ClusterClass", &id).await?)
            }
            _ => Ok(json!({})),
        },
        "ClusterClass" => admit_class(new, old, &api.list("Cluster", "", "").await?),
        kind if kind.ends_with("Template") && new["spec"] != old["spec"] => Err(anyhow::anyhow!(
            "{kind} spec.template.spec field is immutable"
        )),
        _ => Ok(json!({})),
    };
    let (code, reason) = if new.is_null() {
        (403, "Forbidden")
    } else {
        (422, "Invalid")
    };
    let mut response = match verdict {
        Ok(extras) => shape::merged(&[&extras, &json!({"allowed": true})]),
        Err(error) => {
            json!({"allowed": false, "status": {"code": code, "reason": reason, "message": error.to_string()}})
        }
    };
    response["uid"] = request["uid"].clone();
    let review =
        json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
    Ok(Response::builder()
        .header("content-type", "application/json")
        .body(review.to_string())?)
}

fn admit_cluster(new: &Value, old: &Value, class: Option<Value>) -> Result<Value> {
    let version = |cluster: &Value| shape::version_numbers(&cluster["spec"]["topology"]["version"]);
    let is_unchecked = new["metadata"]["annotations"][ANY_VERSION].is_string();
    let (to, from) = (version(new), version(if is_unchecked { new } else { old }));
    ensure!(
        to >= from,
        "spec.topology.version: version cannot be decreased"
    );
    let may_skip = class
        .as_ref()
        .is_some_and(|class| class["spec"]["kubernetesVersions"].is_array());
    if let (Some(to), Some(from), false) = (to.get(1), from.get(1), may_skip) {
        ensure!(
            *to <= from + 1,
            "spec.topology.version: version cannot be increased by more than one minor"
        );
    }
    // Unlike the real webhook, this lets a finalizer be added while the class is missing.
    ensure!(
        class.is_some() || old.is_null() || new["spec"] == old["spec"],
        "the ClusterClass was not found"
    );
    let Some(class) = class.filter(class::is_observed) else {
        let warning = "Cluster refers to a ClusterClass that does not exist or has not been reconciled, \
            so its topology has not been fully validated";
        return Ok(json!({"warnings": [warning]}));
    };
    let variables = class::admit(&class, new)?;
    if variables.is_empty() {
        return Ok(json!({}));
    }
    let patch = json!([{"op": "add", "path": "/spec/topology/variables", "value": variables}]);
    Ok(json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())}))
}

fn admit_class(new: &Value, old: &Value, clusters: &[Value]) -> Result<Value> {
    for cluster in clusters
        .iter()
        .filter(|cluster| shape::class_id(cluster) == Some(api::id(old)))
    {
        let name = api::name(cluster);
        ensure!(
            !new.is_null(),
            "ClusterClass cannot be deleted because it is used by Cluster(s): {name}"
        );
        for worker in shape::pools(cluster).iter().map(|pool| &pool["class"]) {
            ensure!(
                shape::worker_class(new, worker).is_some()
                    || shape::worker_class(old, worker).is_none(),
                "MachineDeploymentClass {worker} cannot be deleted because it is used by Cluster {name:?}"
            );
        }
    }
    Ok(json!({}))
}
