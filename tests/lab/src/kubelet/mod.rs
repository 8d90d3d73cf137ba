//! Simulated kubelets. No container runs: they write the status that real ones would.

mod node;
mod pod;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use futures::{FutureExt, StreamExt, stream};
pub(crate) use node::Health;
pub use node::Node;
pub use pod::Image;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::{
    api::{self, Api, text},
    mirror::{Mirror, Objects},
    runtime::Task,
};

/// One loop that plays the kubelet of every node in a cluster.
pub(crate) struct Kubelets {
    images: Arc<Mutex<Vec<(String, Image)>>>,
    /// The id of every pod that has been bound to a node, by UID.
    history: Arc<Mutex<HashMap<String, String>>>,
    changed: Arc<Notify>,
    _task: Task,
}

impl Kubelets {
    pub async fn start(api: &Api) -> Result<Self> {
        let changed = Arc::<Notify>::default();
        let images = Arc::<Mutex<Vec<_>>>::default();
        let nodes = Mirror::start(api, "Node", &changed).await?;
        let pods = Mirror::start(api, "Pod", &changed).await?;
        let (api, woken, rules) = (api.clone(), Arc::clone(&changed), Arc::clone(&images));
        let history = Arc::<Mutex<HashMap<_, _>>>::default();
        let seen = Arc::clone(&history);
        let task = Task::spawn(async move {
            loop {
                let images = rules.lock().unwrap().clone();
                let pods = pods.snapshot();
                let bound = pods
                    .iter()
                    .filter(|(_, pod)| pod["spec"]["nodeName"].is_string());
                seen.lock().unwrap().extend(
                    bound.map(|(id, pod)| (text(&pod["metadata"]["uid"]).to_owned(), id.clone())),
                );
                if sync(&api, &nodes.snapshot(), &pods, &images).await {
                    woken.notified().await;
                } else {
                    tokio::time::timeout(Duration::from_secs(1), woken.notified())
                        .await
                        .ok();
                }
            }
        });
        Ok(Self {
            images,
            history,
            changed,
            _task: task,
        })
    }

    pub fn history(&self) -> Vec<String> {
        self.history.lock().unwrap().values().cloned().collect()
    }

    pub fn set_image(&self, part: &str, behaviour: Image) {
        self.images
            .lock()
            .unwrap()
            .push((part.to_owned(), behaviour));
        self.changed.notify_one();
    }
}

/// One pass, and whether it all went through. Writes name the version that they were decided on,
/// so a stale mirror causes a conflict and never a wrong status.
async fn sync(api: &Api, nodes: &Objects, pods: &Objects, images: &[(String, Image)]) -> bool {
    let networked: HashSet<&str> = pods
        .values()
        .filter(|pod| pod::has_written_cni_config(pod))
        .map(|pod| text(&pod["spec"]["nodeName"]))
        .collect();
    let mut work = Vec::new();
    for (name, node) in nodes {
        work.push(sync_node(api, node, networked.contains(name.as_str())).boxed());
    }
    for pod in pods.values() {
        if let Some(name) = pod["spec"]["nodeName"].as_str() {
            work.push(sync_pod(api, pod, nodes.get(name).map(Arc::as_ref), images).boxed());
        }
    }
    let results: Vec<_> = stream::iter(work).buffer_unordered(8).collect().await;
    results.iter().all(Result::is_ok)
}

async fn sync_node(api: &Api, node: &Value, has_agent: bool) -> Result<()> {
    let health = Health::of(node);
    if health == Health::NoNetwork && has_agent {
        write(api, "Node", node, "status", &Health::Ready.status()).await
    } else if !health.has_tainted(node) {
        write(
            api,
            "Node",
            node,
            "spec",
            &json!({"taints": health.taints(node)}),
        )
        .await
    } else {
        Ok(())
    }
}

async fn sync_pod(
    api: &Api,
    pod: &Value,
    node: Option<&Value>,
    images: &[(String, Image)],
) -> Result<()> {
    let Some(node) = node else {
        let live = api.get("Node", text(&pod["spec"]["nodeName"])).await?;
        return if live.is_none() {
            remove(api, pod).await
        } else {
            Ok(())
        };
    };
    if api::is_deleting(pod) && pod::can_end(pod, Health::of(node), images) {
        return remove(api, pod).await;
    }
    if let Some(report) = pod::report(pod, node, images) {
        if let Some(event) = &report.event {
            api.apply("kubelet", event).await?;
        }
        write(api, "Pod", pod, "status", &report.status).await?;
    }
    Ok(())
}

async fn remove(api: &Api, pod: &Value) -> Result<()> {
    if pod["metadata"]["deletionGracePeriodSeconds"] == 0 {
        return Ok(());
    }
    let options =
        json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}});
    api.delete_with("Pod", &api::id(pod), &options).await
}

async fn write(api: &Api, kind: &str, object: &Value, field: &str, value: &Value) -> Result<()> {
    let version = &object["metadata"]["resourceVersion"];
    let patch = json!({"metadata": {"resourceVersion": version}, field: value});
    let part = if field == "status" { "/status" } else { "" };
    api.patch(kind, &api::id(object), part, &patch)
        .await
        .map(drop)
}
