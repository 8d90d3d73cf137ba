//! The rules that span a tenant's arguments.

use capi::{
    api::{
        ApiVersion, checks,
        topology::{Pool, Topology},
    },
    lifecycle::Role,
};
use serde_json::Value;

use super::{schema::Variables, state};
use crate::{
    resources::fleet::{self, messages},
    terraform::{Attributes, Diagnostic, Dynamic},
};

const OF_A_CLASS: [&str; 8] = [
    "class_namespace",
    "kubernetes_version",
    "control_plane_replicas",
    "workers",
    "variables",
    "worker_variables",
    "pod_cidrs",
    "service_cidrs",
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
    let mut found = Vec::new();
    let topology = config.known::<Topology>()?;
    for (name, pool) in topology.iter().flat_map(|topology| &topology.workers) {
        found.extend(pool_fault(name, pool).map(|detail| {
            Diagnostic::error("Invalid worker pool", detail)
                .at("workers")
                .key(name)
        }));
    }
    if let Some(Variables {
        variables,
        worker_variables,
    }) = config.known()?
    {
        let invalid = |attribute: &str, detail: String| {
            Diagnostic::error("Invalid variables", detail).at(attribute)
        };
        for (attribute, value) in [
            ("variables", &variables),
            ("worker_variables", &worker_variables),
        ] {
            if value
                .as_ref()
                .is_some_and(|Dynamic(value)| !value.is_object())
            {
                found.push(invalid(
                    attribute,
                    format!("`{attribute}` must be an object."),
                ));
            }
        }
        for (pool, values) in worker_variables
            .iter()
            .filter_map(|Dynamic(all)| all.as_object())
            .flatten()
        {
            if topology
                .as_ref()
                .is_some_and(|topology| !topology.workers.contains_key(pool))
            {
                found.push(invalid(
                    "worker_variables",
                    format!("`workers` has no pool {pool:?}."),
                ));
            } else if !matches!(values, Value::Object(_) | Value::Null) {
                found.push(invalid(
                    "worker_variables",
                    format!("The variables of pool {pool:?} must be an object."),
                ));
            }
        }
    }
    if let Some(owner) = fleet::state::owner(Role::Tenant, config)?.filter(|_| found.is_empty())
        && let Some(spec) = state::spec(config, &owner, ApiVersion::V1Beta2)?
    {
        let invalid = |problem| {
            messages::problems(format!("Invalid {owner}"), &[problem], spec.is_from_class)
        };
        found.extend(checks::documents(&spec.bundle).into_iter().map(invalid));
    }
    Ok(found)
}

fn pool_fault(name: &str, pool: &Pool) -> Option<&'static str> {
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
    match (pool.min_replicas, pool.max_replicas) {
        (Some(min), Some(max)) if min > max => {
            Some("`min_replicas` is greater than `max_replicas`.")
        }
        (Some(_), None) | (None, Some(_)) if pool.replicas.is_none() => {
            Some("The autoscaler needs both `min_replicas` and `max_replicas`.")
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
