//! `kaas_tenant_clusters`: the Clusters that exist, and which of them lag.

use std::collections::{BTreeMap, BTreeSet};

use apiserver::Query;
use async_trait::async_trait;
use capi::api::{cluster, has_reached};
use futures::future::try_join_all;
use manifest::{Condition, Json, Object, ObjectKey};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    clusters::Clusters,
    finding::{
        self,
        roots::{self, OfClass, Scope},
    },
};
use crate::terraform::{Attributes, Context, Diagnostic, Lookup, Schema};

pub struct TenantClusters;

#[derive(Serialize, JsonSchema)]
pub struct Output {
    /// The clusters by `id`, which is `namespace/name`.
    clusters: BTreeMap<String, Summary>,
}

#[derive(Serialize, JsonSchema)]
struct Summary {
    /// The Cluster's name.
    name: String,
    /// The Cluster's namespace.
    namespace: String,
    /// The Cluster's labels.
    labels: BTreeMap<String, String>,
    /// The name of its class, if it has one.
    class: Option<String>,
    /// The version that it is asked to run.
    kubernetes_version: Option<String>,
    /// The version that its control plane reports.
    running_version: Option<String>,
    /// Whether Cluster API finds it available. One that is being deleted is not.
    available: bool,
    /// Whether it is paused, by a person or while it waits for its wave.
    paused: bool,
    /// Whether Cluster API has confirmed that every machine matches its class and its version. Nothing confirms that while it is paused, so then this is false.
    up_to_date: bool,
    /// The URL of its API server.
    endpoint: Option<String>,
}

#[async_trait]
impl Lookup<Clusters> for TenantClusters {
    const NAME: &'static str = "kaas_tenant_clusters";
    type Output = Output;

    fn schema() -> Schema {
        Schema::new(
            "The Clusters in the management cluster, whoever made them, and how far each has come. \
             It reads no credentials.",
        )
        .arguments::<Scope>()
        .arguments::<OfClass>()
    }

    async fn read(cx: &Context<Clusters>, config: &Attributes) -> Result<Output, Diagnostic> {
        let session = finding::management(cx)?;
        let clusters = roots::clusters(cx, &session, config).await?;
        let queries = control_planes(&clusters);
        let lists: Vec<_> = queries
            .iter()
            .map(|query| finding::list(cx, &session, query))
            .collect();
        let planes = try_join_all(lists).await?.into_iter().flatten();
        let planes: BTreeMap<ObjectKey, Object> =
            planes.map(|plane| (plane.key(), plane)).collect();
        let entry = |cluster: &Object| {
            let plane = cluster::control_plane(cluster).and_then(|plane| planes.get(&plane.target));
            (
                format!("{}/{}", cluster.namespace(), cluster.name()),
                summary(cluster, plane),
            )
        };
        let clusters = clusters.iter().map(entry).collect();
        Ok(Output { clusters })
    }
}

/// One list for each kind of control plane, however large the fleet.
fn control_planes(clusters: &[Object]) -> BTreeSet<Query> {
    let namespaces: BTreeSet<&str> = clusters.iter().map(Object::namespace).collect();
    let only = namespaces.first().filter(|_| namespaces.len() == 1);
    let planes = clusters.iter().filter_map(cluster::control_plane);
    // A version that is not served falls back to the preferred one.
    let all = planes.map(|plane| {
        Query::all(
            &format!("{}/preferred", plane.target.group),
            &plane.target.kind,
        )
    });
    all.map(|query| query.within(only.copied().unwrap_or_default()))
        .collect()
}

fn condition<'a>(cluster: &'a Object, kind: &str) -> Option<Condition<'a>> {
    (cluster.condition_in("/status/v1beta2/conditions", kind)).or_else(|| cluster.condition(kind))
}

fn summary(cluster: &Object, plane: Option<&Object>) -> Summary {
    let of_plane = |pointer| plane.and_then(|plane| plane.at(pointer).as_str());
    let wanted = cluster
        .at("/spec/topology/version")
        .as_str()
        .or(of_plane("/spec/version"));
    let running = of_plane("/status/version");
    let is = |kind, status| condition(cluster, kind).is_some_and(|found| found.status == status);
    let (class, paused) = (cluster::class_of(cluster), cluster::is_paused(cluster));
    let is_reconciled = class.is_none() || is("TopologyReconciled", "True");
    let is_rolling = is("RollingOut", "True")
        || is("ControlPlaneMachinesUpToDate", "False")
        || is("WorkerMachinesUpToDate", "False");
    let runs_wanted = match wanted.zip(running) {
        Some((wanted, running)) => has_reached(running, wanted),
        None => cluster::is_initialized(cluster),
    };
    let availability = condition(cluster, "Available").or_else(|| cluster.condition("Ready"));
    Summary {
        name: cluster.name().to_owned(),
        namespace: cluster.namespace().to_owned(),
        labels: serde_json::from_value(cluster.at("/metadata/labels").clone()).unwrap_or_default(),
        class: class.map(|class| class.name),
        kubernetes_version: wanted.map(str::to_owned),
        running_version: running.map(str::to_owned),
        available: !cluster.is_terminating()
            && availability.is_some_and(|found| found.status == "True"),
        paused,
        up_to_date: cluster.is_observed() && is_reconciled && runs_wanted && !is_rolling && !paused,
        endpoint: cluster::endpoint(cluster),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cluster_is_up_to_date_only_when_nothing_says_that_it_may_lag() {
        let conditions = |more: &[(&str, &str)]| {
            let all = more.iter().chain(&[("TopologyReconciled", "True")]);
            all.map(|(kind, status)| json!({"type": kind, "status": status}))
                .collect::<serde_json::Value>()
        };
        let status = ["status", "conditions"].as_slice();
        for (path, value, running, expected) in [
            (status, conditions(&[]), "v1.33.1", true),
            (status, conditions(&[]), "1.33", true),
            (status, conditions(&[]), "v1.32.9", false),
            (
                status,
                conditions(&[("TopologyReconciled", "False")]),
                "v1.33.1",
                false,
            ),
            (
                status,
                conditions(&[("WorkerMachinesUpToDate", "False")]),
                "v1.33.1",
                false,
            ),
            (
                &["status", "v1beta2", "conditions"],
                conditions(&[("RollingOut", "True")]),
                "v1.33.1",
                false,
            ),
            (&["metadata", "generation"], json!(2), "v1.33.1", false),
            (
                &["metadata", "annotations", "cluster.x-k8s.io/paused"],
                json!(""),
                "v1.33.1",
                false,
            ),
        ] {
            let mut cluster = Object::from(json!({
                "metadata": {"generation": 1},
                "spec": {"topology": {"classRef": {"name": "k"}, "version": "v1.33.1"}},
                "status": {"observedGeneration": 1, "conditions": conditions(&[])},
            }));
            cluster.set(path, value.clone());
            let plane = json!({"status": {"version": running}}).into();
            assert_eq!(
                summary(&cluster, Some(&plane)).up_to_date,
                expected,
                "{value} {running}"
            );
        }
    }
}
