//! A Cluster from a class as arguments describe it, and the way back from a live one.

use std::collections::BTreeMap;

use manifest::{DnsLabel, DnsSubdomain, Json, Object};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    ApiVersion, KubernetesVersion,
    bundle::Bundle,
    cluster::{self, AUTOSCALER_MAX, AUTOSCALER_MIN},
    owners,
};

const POOLS: &str = "/spec/topology/workers/machineDeployments";

#[derive(Default, Deserialize, JsonSchema)]
pub struct Topology {
    /// Name of the ClusterClass to make the cluster from. Set either this or `manifests`.
    pub class: Option<DnsSubdomain>,
    /// Namespace of the class, if it is not the cluster's.
    pub class_namespace: Option<DnsLabel>,
    /// Kubernetes version, such as `v1.33.1`. Required with `class`. It can only go up, one minor version at a time.
    pub kubernetes_version: Option<KubernetesVersion>,
    /// Size of the control plane. Leave it out for a control plane that has no replicas, or to take its provider's default.
    pub control_plane_replicas: Option<u32>,
    /// Worker pools by name.
    #[serde(default)]
    pub workers: BTreeMap<String, Pool>,
    /// Address ranges for pods. They cannot change later.
    #[serde(default)]
    pub pod_cidrs: Vec<Cidr>,
    /// Address ranges for Services. They cannot change later.
    #[serde(default)]
    pub service_cidrs: Vec<Cidr>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Pool {
    /// Name of a worker class in the ClusterClass.
    pub class: String,
    /// Number of machines. Left out, a new pool gets one, and scaling from outside is kept.
    pub replicas: Option<u32>,
    /// Lower bound for the cluster autoscaler. Set it with `max_replicas`, and without `replicas`.
    pub min_replicas: Option<u32>,
    /// Upper bound for the cluster autoscaler.
    pub max_replicas: Option<u32>,
    /// Failure domain to put the machines in.
    pub failure_domain: Option<String>,
    /// Labels for the pool and its Machines.
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the pool and its Machines.
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
pub struct Cidr(String);

impl TryFrom<String> for Cidr {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse::<ipnet::IpNet>()
            .map(|_| Self(text))
            .map_err(|_| "expected a CIDR, such as 10.244.0.0/16 or fd00::/56")
    }
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Metadata {
    /// Labels for the Cluster.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the Cluster.
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

impl Metadata {
    pub fn stamp(&self, cluster: &mut Object) {
        for (key, value) in &self.labels {
            cluster.set_label(key, value);
        }
        for (key, value) in &self.annotations {
            cluster.set_annotation(key, value);
        }
    }
}

impl Topology {
    /// `values` holds the arguments `variables` and `worker_variables`.
    pub fn cluster(&self, values: &Value, version: ApiVersion) -> Object {
        let pools = self.workers.iter();
        let pools = pools.map(|(name, pool)| pool.entry(name, &values["worker_variables"][name]));
        let mut topology = filled([
            ("version", json!(self.kubernetes_version)),
            (
                "controlPlane",
                filled([("replicas", json!(self.control_plane_replicas))]),
            ),
            ("workers", filled([("machineDeployments", pools.collect())])),
            ("variables", variable_list(&values["variables"])),
        ]);
        let (class, namespace) = (json!(self.class), json!(self.class_namespace));
        match version {
            ApiVersion::V1Beta1 => {
                topology = with(topology, [("class", class), ("classNamespace", namespace)]);
            }
            ApiVersion::V1Beta2 => {
                topology["classRef"] = filled([("name", class), ("namespace", namespace)]);
            }
        }
        let network = filled([
            ("pods", filled([("cidrBlocks", json!(self.pod_cidrs))])),
            (
                "services",
                filled([("cidrBlocks", json!(self.service_cidrs))]),
            ),
        ]);
        let spec = filled([("topology", topology), ("clusterNetwork", network)]);
        json!({"apiVersion": version.as_str(), "kind": "Cluster", "spec": spec}).into()
    }
}

impl Pool {
    fn entry(&self, name: &str, overrides: &Value) -> Value {
        let bounds = [
            (AUTOSCALER_MIN, self.min_replicas),
            (AUTOSCALER_MAX, self.max_replicas),
        ];
        let bounds = bounds.map(|(key, bound)| (key, json!(bound.map(|bound| bound.to_string()))));
        let annotations = with(json!(self.annotations), bounds);
        filled([
            ("name", json!(name)),
            ("class", json!(self.class)),
            ("replicas", json!(self.replicas)),
            ("failureDomain", json!(self.failure_domain)),
            (
                "metadata",
                filled([("labels", json!(self.labels)), ("annotations", annotations)]),
            ),
            (
                "variables",
                filled([("overrides", variable_list(overrides))]),
            ),
        ])
    }
}

fn variable_list(values: &Value) -> Value {
    let values = values.as_object().into_iter().flatten();
    values
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect()
}

/// Adds those of the fields that are not empty: v1beta2 refuses an empty list or object.
fn with<'a>(mut object: Value, fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    for (key, value) in fields.into_iter().filter(|(_, value)| !is_empty(value)) {
        object[key] = value;
    }
    object
}

fn filled<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    with(json!({}), fields)
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

/// The arguments that describe a live cluster, as far as arguments can. One without a class has none.
pub fn arguments(cluster: &Object) -> Map<String, Value> {
    let Some(class) = cluster::class_of(cluster) else {
        return Map::new();
    };
    let at = |pointer| cluster.at(pointer).clone();
    let pools = cluster.items(POOLS);
    let each_pool = |describe: fn(&Value) -> Value| {
        filled(
            pools
                .iter()
                .map(|pool| (pool.text("/name"), describe(pool))),
        )
    };
    let elsewhere = Some(&class.namespace).filter(|namespace| *namespace != cluster.namespace());
    let arguments = filled([
        ("class", json!(class.name)),
        ("class_namespace", json!(elsewhere)),
        ("kubernetes_version", at("/spec/topology/version")),
        (
            "control_plane_replicas",
            at("/spec/topology/controlPlane/replicas"),
        ),
        ("workers", each_pool(|pool| json!(imported_pool(pool)))),
        (
            "variables",
            variable_object(owners::written_variables(cluster)),
        ),
        (
            "worker_variables",
            each_pool(|pool| variable_object(pool.items("/variables/overrides"))),
        ),
        ("pod_cidrs", at("/spec/clusterNetwork/pods/cidrBlocks")),
        (
            "service_cidrs",
            at("/spec/clusterNetwork/services/cidrBlocks"),
        ),
        ("labels", json!(users_own(&at("/metadata/labels")))),
        (
            "annotations",
            json!(users_own(&at("/metadata/annotations"))),
        ),
    ]);
    arguments.as_object().cloned().unwrap_or_default()
}

/// The part of a live cluster that arguments can describe.
pub fn as_it_is(live: &Object) -> Option<Object> {
    let arguments = Value::from(arguments(live));
    let topology = Topology::deserialize(&arguments).ok()?;
    topology.class.as_ref()?;
    let cluster = topology.cluster(&arguments, ApiVersion::of(live));
    let mut cluster = Bundle::new("Cluster", &cluster::id(live)?, vec![cluster])
        .ok()?
        .root;
    keep_pool_order(&mut cluster, live);
    Metadata::deserialize(&arguments).ok()?.stamp(&mut cluster);
    Some(cluster)
}

/// Pools upgrade in the order of their list, which a map of arguments cannot give. So a list that
/// someone has put in another order than by name keeps it, and new pools go last.
pub fn keep_pool_order(wanted: &mut Object, live: &Object) {
    let order: Vec<_> = live.items(POOLS).iter().map(|pool| &pool["name"]).collect();
    if !order.is_sorted_by_key(|name| name.as_str())
        && let Some(Value::Array(pools)) = wanted.json_mut().pointer_mut(POOLS)
    {
        pools.sort_by_key(|pool| {
            order
                .iter()
                .take_while(|name| ***name != pool["name"])
                .count()
        });
    }
}

fn imported_pool(pool: &Value) -> Pool {
    let strings = |pointer| {
        serde_json::from_value::<BTreeMap<String, String>>(pool.at(pointer).clone())
            .unwrap_or_default()
    };
    let mut annotations = strings("/metadata/annotations");
    let [min_replicas, max_replicas] =
        [AUTOSCALER_MIN, AUTOSCALER_MAX].map(|key| annotations.remove(key)?.parse().ok());
    Pool {
        class: pool.text("/class").to_owned(),
        replicas: pool
            .integer("/replicas")
            .and_then(|replicas| replicas.try_into().ok()),
        min_replicas,
        max_replicas,
        failure_domain: pool["failureDomain"].as_str().map(str::to_owned),
        labels: Some(strings("/metadata/labels")).filter(|labels| !labels.is_empty()),
        annotations: Some(annotations).filter(|annotations| !annotations.is_empty()),
    }
}

fn variable_object<'a>(variables: impl IntoIterator<Item = &'a Value>) -> Value {
    variables
        .into_iter()
        .map(|variable| (variable.text("/name"), variable["value"].clone()))
        .collect()
}

/// Labels or annotations, less those that tools keep for themselves.
fn users_own(all: &Value) -> BTreeMap<&String, &Value> {
    let is_a_tools = |key: &str| {
        let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
        prefix.ends_with("cluster.x-k8s.io")
            || ["kubectl.kubernetes.io", "terraform-provider-kaas"].contains(&prefix)
    };
    all.as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !is_a_tools(key))
        .collect()
}
