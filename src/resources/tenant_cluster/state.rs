//! From a tenant's arguments to its spec, and for an import from a Cluster back to arguments.

use capi::{
    api::{
        ApiVersion, cluster,
        topology::{self, Metadata, Topology},
    },
    lifecycle::{Owner, Record, Spec, Written},
};
use manifest::Object;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::schema::{Documents, FreeForm, Status, Waiting};
use crate::{
    resources::{fleet, manifests},
    terraform::{Attributes, Diagnostic, Dynamic},
};

/// `None` while the shape of the cluster is unknown, and after the import of a cluster without a class.
/// Unknown variables, labels, annotations and `overlay` are left out.
pub fn spec(
    arguments: &Attributes,
    owner: &Owner,
    version: ApiVersion,
) -> Result<Option<Spec>, Diagnostic> {
    let (Some(topology), Some(documents)) = (
        arguments.known::<Topology>()?,
        arguments.known::<Documents>()?,
    ) else {
        return Ok(None);
    };
    let (variables, metadata) = (
        arguments.known::<FreeForm>()?,
        arguments.known::<Metadata>()?,
    );
    let is_whole = variables.is_some() && metadata.is_some();
    let (variables, metadata) = (json!(variables), metadata.unwrap_or_default());
    let goal = arguments
        .known::<Waiting>()?
        .and_then(|waiting| waiting.wait_for.goal());
    let spec = |documents| {
        let mut spec = fleet::state::spec(arguments, owner, documents)?;
        metadata.stamp(&mut spec.bundle.root);
        let digest = spec.bundle.digest();
        Ok::<_, Diagnostic>(Spec {
            digest,
            is_whole,
            goal,
            ..spec
        })
    };
    let from_class = |version| spec(vec![topology.cluster(&variables, version)]);
    Ok(Some(match &documents.manifests {
        Some(manifests) => spec(manifests::parse(
            manifests,
            documents.substitutions.as_ref(),
        )?)?,
        None if topology.class.is_none() => return Ok(None),
        None if version == ApiVersion::V1Beta2 => from_class(version)?,
        // The digest is of one version, so that an upgrade of Cluster API is no drift.
        None => Spec {
            digest: from_class(ApiVersion::V1Beta2)?.digest,
            ..from_class(version)?
        },
    }))
}

pub fn status(owner: &Owner, written: &Written, unfinished: bool) -> Status {
    Status {
        root: fleet::state::Status::new(owner, written, unfinished),
        endpoint: written.root.as_ref().and_then(cluster::endpoint),
        cluster_ca_certificate: None,
        running_version: None,
    }
}

/// Adds the arguments that describe a live cluster. One without a class needs its manifests.
pub fn imported(arguments: Attributes, cluster: &Object) -> Attributes {
    let arguments = arguments.with("deletion_protection", Record::on(cluster).protected);
    let described = topology::arguments(cluster).into_iter();
    described.fold(arguments, |all, (name, value)| {
        all.with(&name, Dynamic(value))
    })
}

/// The arguments with the sizes and the version that have been set outside, or `None` if there are none.
pub fn followed(arguments: &Attributes, live: &Object) -> Result<Option<Attributes>, Diagnostic> {
    let topology = arguments.get::<Topology>()?;
    if topology.class.is_none() {
        return Ok(None);
    }
    let written = topology.without_overlay(&Value::Null, ApiVersion::of(live));
    let changes = topology::followed(&json!(arguments.get::<AsWritten>()?), &written, live);
    let follow = |all: Attributes, (name, value): (String, Value)| all.with(&name, Dynamic(value));
    Ok((!changes.is_empty()).then(|| changes.into_iter().fold(arguments.clone(), follow)))
}

/// The arguments that a refresh may change, as the user spelled them.
#[derive(Serialize, Deserialize, JsonSchema)]
struct AsWritten {
    control_plane_replicas: Option<Dynamic>,
    kubernetes_version: Option<Dynamic>,
    machine_pools: Option<Dynamic>,
    paused: Option<Dynamic>,
    workers: Option<Dynamic>,
}

#[cfg(test)]
mod tests {
    use manifest::Json;

    use super::*;

    fn minimal() -> Attributes {
        Attributes::empty()
            .with("class", "k")
            .with("kubernetes_version", "1.33.1")
    }

    fn root(arguments: &Attributes, version: ApiVersion) -> Object {
        spec_of(arguments, version).bundle.root
    }

    fn spec_of(arguments: &Attributes, version: ApiVersion) -> Spec {
        let (role, id) = (capi::lifecycle::Role::Tenant, "ns/c".parse().unwrap());
        spec(arguments, &Owner { role, id }, version)
            .unwrap()
            .unwrap()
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
            let again = root(&imported(Attributes::empty(), &cluster), version);
            assert_eq!(again.json(), cluster.json());
            assert_eq!(
                topology::as_it_is(&cluster, &cluster).unwrap().json(),
                cluster.json()
            );
            assert_eq!(
                cluster.at("/spec/topology/workers/machineDeployments/0/metadata/annotations")
                    [cluster::AUTOSCALER_MAX],
                "3"
            );
        }
    }

    /// A change here would show as drift on every tenant that exists.
    #[test]
    fn the_digest_is_the_same_in_both_versions_and_never_changes() {
        for version in ApiVersion::NEWEST_FIRST {
            assert_eq!(spec_of(&minimal(), version).digest, "3a18e7e6d5");
        }
    }
}
