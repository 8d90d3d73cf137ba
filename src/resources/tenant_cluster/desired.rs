//! From arguments to documents, and for an import from a Cluster back to arguments. No I/O.

use std::collections::BTreeMap;

use capi::api::{
    ApiVersion,
    bundle::Bundle,
    cluster::{self, AUTOSCALER_MAX, AUTOSCALER_MIN},
    owners,
};
use manifest::{Id, Json, Object};
use serde_json::{Map, Value, json};

use super::model::{Documents, Metadata, Pool, Protection, Topology, Variables};
use crate::{
    resources::{
        fleet::{Role, Wanted, in_manifests},
        manifests,
    },
    terraform::{Attributes, Diagnostic, Dynamic},
};

/// `None` while the shape of the cluster is unknown, and after the import of a cluster without a class.
/// Unknown variables, labels and annotations are left out: see [`is_whole`].
pub fn wanted(
    arguments: &Attributes,
    id: &Id,
    version: ApiVersion,
) -> Result<Option<Wanted>, Diagnostic> {
    let Some((topology, documents)) = arguments
        .known::<Topology>()?
        .zip(arguments.known::<Documents>()?)
    else {
        return Ok(None);
    };
    let variables = arguments.known::<Variables>()?.unwrap_or_default();
    let metadata = arguments.known::<Metadata>()?.unwrap_or_default();
    let bundle = |documents| {
        let mut bundle = Bundle::new(Role::Tenant.kind(), id, documents)
            .map_err(|error| in_manifests(&error))?;
        metadata
            .labels
            .iter()
            .for_each(|(key, value)| bundle.root.set_label(key, value));
        metadata
            .annotations
            .iter()
            .for_each(|(key, value)| bundle.root.set_annotation(key, value));
        Ok::<_, Diagnostic>(bundle)
    };
    let (bundle, digest) = match &documents.manifests {
        Some(manifests) => {
            let bundle = bundle(manifests::parse(
                manifests,
                documents.substitutions.as_ref(),
            )?)?;
            let digest = bundle.digest();
            (bundle, digest)
        }
        None if topology.class.is_none() => return Ok(None),
        None => {
            // The digest is of one version, so that an upgrade of Cluster API is no drift.
            let newest = bundle(vec![from_class(&topology, &variables, ApiVersion::V1Beta2)])?;
            let digest = newest.digest();
            (
                if version == ApiVersion::V1Beta2 {
                    newest
                } else {
                    bundle(vec![from_class(&topology, &variables, version)])?
                },
                digest,
            )
        }
    };
    Ok(Some(Wanted {
        bundle,
        digest,
        protected: arguments
            .known::<Protection>()?
            .unwrap_or_default()
            .deletion_protection,
        inputs: vec![
            json!(documents.substitutions),
            json!(variables.variables),
            json!(variables.worker_variables),
        ],
    }))
}

pub fn is_whole(arguments: &Attributes) -> Result<bool, Diagnostic> {
    Ok(arguments.known::<Variables>()?.is_some() && arguments.known::<Metadata>()?.is_some())
}

fn from_class(topology: &Topology, variables: &Variables, version: ApiVersion) -> Object {
    let mut cluster = Object::from(json!({"apiVersion": version.as_str(), "kind": "Cluster"}));
    let (class, class_namespace): (&[&str], &[&str]) = match version {
        ApiVersion::V1Beta1 => (
            &["spec", "topology", "class"],
            &["spec", "topology", "classNamespace"],
        ),
        ApiVersion::V1Beta2 => (
            &["spec", "topology", "classRef", "name"],
            &["spec", "topology", "classRef", "namespace"],
        ),
    };
    let overrides = |pool: &str| {
        variables
            .worker_variables
            .as_ref()
            .and_then(|all| all.0.get(pool))
    };
    let pools: Vec<_> = topology
        .workers
        .iter()
        .map(|(name, pool)| pool_entry(name, pool, overrides(name)))
        .collect();
    put(&mut cluster, class, json!(topology.class));
    put(
        &mut cluster,
        class_namespace,
        json!(topology.class_namespace),
    );
    put(
        &mut cluster,
        &["spec", "topology", "version"],
        json!(topology.kubernetes_version),
    );
    put(
        &mut cluster,
        &["spec", "topology", "controlPlane", "replicas"],
        json!(topology.control_plane_replicas),
    );
    put(
        &mut cluster,
        &["spec", "topology", "workers", "machineDeployments"],
        pools.into(),
    );
    put(
        &mut cluster,
        &["spec", "topology", "variables"],
        variable_list(variables.variables.as_ref().map(|given| &given.0)),
    );
    put(
        &mut cluster,
        &["spec", "clusterNetwork", "pods", "cidrBlocks"],
        json!(topology.pod_cidrs),
    );
    put(
        &mut cluster,
        &["spec", "clusterNetwork", "services", "cidrBlocks"],
        json!(topology.service_cidrs),
    );
    cluster
}

fn pool_entry(name: &str, pool: &Pool, overrides: Option<&Value>) -> Value {
    let mut entry = Object::from(json!({"name": name, "class": pool.class}));
    put(&mut entry, &["replicas"], json!(pool.replicas));
    put(&mut entry, &["failureDomain"], json!(pool.failure_domain));
    put(&mut entry, &["metadata", "labels"], json!(pool.labels));
    put(
        &mut entry,
        &["metadata", "annotations"],
        json!(pool.annotations),
    );
    for (key, bound) in [
        (AUTOSCALER_MIN, pool.min_replicas),
        (AUTOSCALER_MAX, pool.max_replicas),
    ] {
        put(
            &mut entry,
            &["metadata", "annotations", key],
            json!(bound.map(|bound| bound.to_string())),
        );
    }
    put(
        &mut entry,
        &["variables", "overrides"],
        variable_list(overrides),
    );
    entry.into_json()
}

fn variable_list(values: Option<&Value>) -> Value {
    let values = values
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null());
    values
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect()
}

/// Sets a field unless it is empty: v1beta2 refuses an empty list or object.
fn put(object: &mut Object, path: &[&str], value: Value) {
    if !is_empty(&value) {
        object.set(path, value);
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

/// The arguments that describe a live cluster, as far as arguments can. One without a class needs its manifests.
pub fn imported(cluster: &Object) -> Attributes {
    let mut arguments = Attributes::empty()
        .with("name", cluster.name())
        .with("namespace", cluster.namespace());
    let Some(class) = cluster::class_of(cluster) else {
        return arguments;
    };
    let pools = cluster.items("/spec/topology/workers/machineDeployments");
    let workers: BTreeMap<_, _> = pools
        .iter()
        .map(|pool| (pool.text("/name"), imported_pool(pool)))
        .collect();
    let overrides = pools.iter().map(|pool| {
        (
            pool.text("/name").to_owned(),
            variable_object(pool.items("/variables/overrides")),
        )
    });
    for (name, value) in [
        ("class", json!(class.name)),
        (
            "class_namespace",
            json!(Some(&class.namespace).filter(|namespace| *namespace != cluster.namespace())),
        ),
        (
            "kubernetes_version",
            cluster.at("/spec/topology/version").clone(),
        ),
        (
            "control_plane_replicas",
            cluster.at("/spec/topology/controlPlane/replicas").clone(),
        ),
        ("workers", json!(workers)),
        (
            "variables",
            variable_object(owners::written_variables(cluster)),
        ),
        (
            "worker_variables",
            overrides.filter(|(_, values)| !is_empty(values)).collect(),
        ),
        (
            "pod_cidrs",
            cluster.at("/spec/clusterNetwork/pods/cidrBlocks").clone(),
        ),
        (
            "service_cidrs",
            cluster
                .at("/spec/clusterNetwork/services/cidrBlocks")
                .clone(),
        ),
        ("labels", json!(users_own(cluster.at("/metadata/labels")))),
        (
            "annotations",
            json!(users_own(cluster.at("/metadata/annotations"))),
        ),
    ] {
        if !is_empty(&value) {
            arguments = arguments.with(name, Dynamic(value));
        }
    }
    arguments
}

/// The part of a live cluster that arguments can describe.
pub fn as_it_is(cluster: &Object, id: &Id) -> Result<Option<Object>, Diagnostic> {
    Ok(wanted(&imported(cluster), id, ApiVersion::of(cluster))?.map(|wanted| wanted.bundle.root))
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

#[cfg(test)]
mod tests {
    use super::*;

    fn minimal() -> Attributes {
        Attributes::empty()
            .with("class", "k")
            .with("kubernetes_version", "1.33.1")
    }

    fn root(arguments: &Attributes, version: ApiVersion) -> Object {
        wanted(arguments, &"ns/c".parse().unwrap(), version)
            .unwrap()
            .unwrap()
            .bundle
            .root
    }

    #[test]
    fn nothing_empty_is_written_in_either_version() {
        let arguments = minimal().with("variables", json!({"unset": null}));
        let spec = |version| root(&arguments, version).at("/spec").clone();
        assert_eq!(
            spec(ApiVersion::V1Beta2),
            json!({"topology": {"classRef": {"name": "k"}, "version": "v1.33.1"}})
        );
        assert_eq!(
            spec(ApiVersion::V1Beta1),
            json!({"topology": {"class": "k", "version": "v1.33.1"}})
        );
    }

    #[test]
    fn an_import_gives_back_what_was_written() {
        let pool = json!({"class": "w", "min_replicas": 1, "max_replicas": 3, "failure_domain": "a", "labels": {"l": "1"}, "annotations": {"a": "1"}});
        let arguments = minimal()
            .with("class_namespace", "shared")
            .with("control_plane_replicas", 3)
            .with(
                "workers",
                json!({"p": pool, "q": {"class": "w", "replicas": 0}}),
            )
            .with("variables", json!({"list": [], "nested": {"n": 1.5}}))
            .with("worker_variables", json!({"p": {"list": ["x"]}}))
            .with("pod_cidrs", ["10.0.0.0/16"])
            .with("labels", json!({"team": "a"}));
        for version in ApiVersion::NEWEST_FIRST {
            let cluster = root(&arguments, version);
            assert_eq!(root(&imported(&cluster), version).json(), cluster.json());
            assert_eq!(
                cluster.at("/spec/topology/workers/machineDeployments/0/metadata/annotations")
                    [AUTOSCALER_MAX],
                "3"
            );
        }
    }

    /// A change here would show as drift on every tenant that exists.
    #[test]
    fn the_digest_is_the_same_in_both_versions_and_never_changes() {
        for version in ApiVersion::NEWEST_FIRST {
            assert_eq!(
                wanted(&minimal(), &"ns/c".parse().unwrap(), version)
                    .unwrap()
                    .unwrap()
                    .digest,
                "3a18e7e6d5"
            );
        }
    }
}
