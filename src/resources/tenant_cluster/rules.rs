//! The rules that span a tenant's arguments.

use capi::{
    api::{
        ApiVersion, checks, merge,
        topology::{Metadata, Strategy, Topology, pinned_version},
    },
    lifecycle::Role,
};
use manifest::Json;
use serde_json::{Value, json};

use super::{
    schema::{Documents, FreeForm},
    state,
};
use crate::{
    resources::{
        fleet::{self, messages},
        manifests,
        report::bullets,
    },
    terraform::{Attributes, Diagnostic},
};

const OF_A_CLASS: [&str; 15] = [
    "class_namespace",
    "kubernetes_version",
    "control_plane_replicas",
    "control_plane",
    "workers",
    "machine_pools",
    "variables",
    "worker_variables",
    "control_plane_variables",
    "pod_cidrs",
    "service_cidrs",
    "service_domain",
    "api_server_port",
    "paused",
    "overlay",
];

pub fn validate(config: &Attributes) -> Vec<Diagnostic> {
    let mut found = form(config);
    if found.is_empty() {
        found = contents(config).unwrap_or_else(|error| vec![error]);
    }
    found
}

fn form(config: &Attributes) -> Vec<Diagnostic> {
    let error = |attribute: &str, detail: &str| {
        Diagnostic::error("Invalid combination of arguments", detail).at(attribute)
    };
    let mut found = Vec::new();
    if config.is_null("class") && config.is_null("manifests") {
        found.push(error(
            "class",
            "Set either `class`, to make the cluster from a ClusterClass, or `manifests`.",
        ));
    }
    if config.is_set("manifests") {
        let misplaced = ["class"]
            .into_iter()
            .chain(OF_A_CLASS)
            .filter(|name| config.is_set(name));
        found.extend(misplaced.map(|name| error(name, &format!("`{name}` cannot be set together with `manifests`, which describe the whole cluster."))));
    } else if config.is_set("class") {
        found.extend(config.is_null("kubernetes_version").then(|| {
            error(
                "kubernetes_version",
                "`kubernetes_version` is required with `class`.",
            )
        }));
        found.extend(config.is_set("substitutions").then(|| {
            error(
                "substitutions",
                "`substitutions` fills in `manifests`. With `class`, use `variables`.",
            )
        }));
    }
    found
}

fn contents(config: &Attributes) -> Result<Vec<Diagnostic>, Diagnostic> {
    let topology = config.known::<Topology>()?;
    let mut found: Vec<_> = topology.iter().flat_map(pools).collect();
    let values = json!(config.known::<FreeForm>()?);
    found.extend(variables(&values, topology.as_ref()));
    if let Some(fault) = overlay_fault(&values, topology.as_ref(), config.known()?) {
        found.push(Diagnostic::error("Invalid overlay", fault).at("overlay"));
    }
    if let Some(owner) = fleet::state::owner(Role::Tenant, config)?.filter(|_| found.is_empty())
        && let Some(spec) = state::spec(config, &owner, ApiVersion::V1Beta2)?
    {
        let invalid = |problem| {
            messages::problems(format!("Invalid {owner}"), &[problem], spec.is_from_class)
        };
        found.extend(checks::documents(&spec.bundle).into_iter().map(invalid));
    }
    if let Some(Documents {
        manifests: Some(given),
        substitutions,
    }) = config.known()?
        && let Ok(parsed) = manifests::parse_without(&given, substitutions.as_ref(), |_| false)
    {
        found.extend(messages::remarks(&parsed));
    }
    Ok(found)
}

fn pools(topology: &Topology) -> Vec<Diagnostic> {
    let workers = topology.workers.iter().map(|(name, pool)| {
        let is_contrary = pool.rollout.as_ref().is_some_and(|rollout| {
            rollout.strategy == Some(Strategy::OnDelete)
                && (rollout.max_surge.is_some() || rollout.max_unavailable.is_some())
        });
        let contrary =
            is_contrary.then_some("`max_surge` and `max_unavailable` do not apply to `OnDelete`.");
        let sizes = [pool.replicas, pool.min_replicas, pool.max_replicas];
        ("workers", name, pool_fault(name, sizes).or(contrary))
    });
    let machine_pools = topology.machine_pools.iter().map(|(name, pool)| {
        let sizes = [pool.replicas, pool.min_replicas, pool.max_replicas];
        ("machine_pools", name, pool_fault(name, sizes))
    });
    let error = |(argument, name, fault): (&str, &String, Option<&str>)| {
        Some(
            Diagnostic::error("Invalid worker pool", fault?)
                .at(argument)
                .key(name),
        )
    };
    workers.chain(machine_pools).filter_map(error).collect()
}

fn variables(values: &Value, topology: Option<&Topology>) -> Vec<Diagnostic> {
    let is_object = |value: &Value| value.is_object() || value.is_null();
    let mut faults = Vec::new();
    for argument in ["variables", "worker_variables", "control_plane_variables"] {
        if !is_object(&values[argument]) {
            faults.push((argument, format!("`{argument}` must be an object.")));
        }
    }
    for (pool, values) in values["worker_variables"].as_object().into_iter().flatten() {
        let lacks =
            |t: &Topology| !t.workers.contains_key(pool) && !t.machine_pools.contains_key(pool);
        let fault = if topology.is_some_and(lacks) {
            format!("`workers` has no pool {pool:?}, and nor has `machine_pools`.")
        } else if !is_object(values) {
            format!("The variables of pool {pool:?} must be an object.")
        } else {
            continue;
        };
        faults.push(("worker_variables", fault));
    }
    let error = |(argument, detail)| Diagnostic::error("Invalid variables", detail).at(argument);
    faults.into_iter().map(error).collect()
}

fn overlay_fault(
    values: &Value,
    topology: Option<&Topology>,
    metadata: Option<Metadata>,
) -> Option<String> {
    let overlay = &values["overlay"];
    let has_only = |pointer: &str, keys: &[&str]| match overlay.at(pointer) {
        Value::Object(fields) => {
            keys.is_empty() || fields.keys().all(|key| keys.contains(&key.as_str()))
        }
        other => other.is_null(),
    };
    if !(has_only("", &["apiVersion", "metadata", "spec"])
        && has_only("/metadata", &["labels", "annotations"])
        && ["/spec", "/metadata/labels", "/metadata/annotations"]
            .iter()
            .all(|map| has_only(map, &[])))
    {
        return Some("`overlay` is an object with any of `apiVersion`, `metadata.labels`, `metadata.annotations` and `spec`.".into());
    }
    let pinned = pinned_version(overlay);
    if pinned.is_none() && !overlay["apiVersion"].is_null() {
        let [new, old] = ApiVersion::NEWEST_FIRST.map(ApiVersion::as_str);
        return Some(format!("Its `apiVersion` must be {new} or {old}."));
    }
    let mut cluster = topology?.without_overlay(values, pinned.unwrap_or(ApiVersion::V1Beta2));
    metadata.unwrap_or_default().stamp(&mut cluster);
    let conflicts = merge::conflicts(cluster.json(), overlay);
    (!conflicts.is_empty()).then(|| {
        format!(
            "Arguments give these fields other values. Set each in one place:\n{}",
            bullets(conflicts)
        )
    })
}

fn pool_fault(name: &str, [replicas, min, max]: [Option<u32>; 3]) -> Option<&'static str> {
    let is_inner = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    if name.len() > 63
        || !name.chars().all(is_inner)
        || !name.starts_with(is_edge)
        || !name.ends_with(is_edge)
    {
        return Some(
            "A pool's name becomes a label value: at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end.",
        );
    }
    match (min, max) {
        (Some(min), Some(max)) if min > max => {
            Some("`min_replicas` is greater than `max_replicas`.")
        }
        (Some(_), None) | (None, Some(_)) if replicas.is_none() => {
            Some("The autoscaler needs both `min_replicas` and `max_replicas`.")
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(config: &Attributes) -> String {
        validate(config)
            .iter()
            .map(|diagnostic| diagnostic.detail.as_str())
            .collect()
    }

    fn from_class() -> Attributes {
        Attributes::empty()
            .with("name", "c")
            .with("class", "k")
            .with("kubernetes_version", "v1.33.1")
    }

    #[test]
    fn exactly_one_form_is_set() {
        assert_eq!(faults(&from_class()), "");
        assert!(faults(&Attributes::empty().with("name", "c")).contains("either"));
        assert!(
            faults(&from_class().with("manifests", [""; 0]))
                .contains("`kubernetes_version` cannot be set")
        );
        assert!(faults(&from_class().with("kubernetes_version", ())).contains("required"));
        assert_eq!(
            faults(&Attributes::empty().with("name", "c").with_unknown("class")),
            ""
        );
    }

    #[test]
    fn an_overlay_adds_to_the_arguments_and_never_overrules_them() {
        let with = |overlay: Value| faults(&from_class().with("overlay", overlay));
        assert_eq!(
            with(json!({"spec": {"availabilityGates": [{"conditionType": "A"}]}})),
            ""
        );
        assert!(
            with(json!({"spec": {"topology": {"version": "v1.34.0"}}}))
                .contains("spec.topology.version")
        );
        assert!(with(json!({"apiVersion": "v1"})).contains("must be cluster.x-k8s.io/v1beta2"));
        for misshapen in [
            json!("text"),
            json!({"metadata": {"name": "x"}}),
            json!({"spec": 1}),
            json!({"topology": {}}),
        ] {
            assert!(with(misshapen).contains("is an object with"));
        }
    }

    #[test]
    fn pools_and_their_variables_are_checked() {
        let pool = |pool: Value| faults(&from_class().with("workers", json!({"p": pool})));
        assert_eq!(
            pool(json!({"class": "w", "min_replicas": 0, "max_replicas": 2})),
            ""
        );
        assert!(
            pool(json!({"class": "w", "replicas": 1, "min_replicas": 1, "max_replicas": 2}))
                .contains("autoscaler bounds")
        );
        assert!(pool(json!({"class": "w", "min_replicas": 1})).contains("both"));
        assert!(
            pool(json!({"class": "w", "min_replicas": 3, "max_replicas": 2})).contains("greater")
        );
        assert!(
            faults(&from_class().with("workers", json!({"a b": {"class": "w"}})))
                .contains("label value")
        );
        assert!(
            faults(&from_class().with("worker_variables", json!({"typo": {}}))).contains("no pool")
        );
        assert!(faults(&from_class().with("variables", [1])).contains("must be an object"));
    }
}
