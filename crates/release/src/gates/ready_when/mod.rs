//! Waiting for a condition or a field of any object.

pub mod path;

use apiserver::{Discovery, Endpoint};
use manifest::{Json, Object, ObjectRef, Readiness, Reason, group_of};
use serde_json::Value;

use self::path::Path;

#[derive(Clone, Debug)]
pub struct ReadyWhen {
    pub api_version: Option<String>,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub test: Test,
}

#[derive(Clone, Debug)]
pub enum Test {
    Exists,
    Condition {
        name: String,
        status: String,
    },
    /// Without a value, the field must be neither absent, empty, zero nor false.
    Field {
        path: Path,
        value: Option<String>,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub enum Located {
    At(ObjectRef),
    Unserved,
    /// Each of these API versions has the kind.
    Ambiguous(Vec<String>),
}

impl ReadyWhen {
    /// What is left out is taken from the release's `own` object of that kind and name, or else from the cluster and `namespace`.
    pub fn locate(&self, discovery: &Discovery, own: &[Object], namespace: &str) -> Located {
        let is_it = |object: &&Object| {
            object.kind() == self.kind
                && object.name() == self.name
                && self
                    .namespace
                    .as_ref()
                    .is_none_or(|given| given == object.namespace())
                && self
                    .api_version
                    .as_ref()
                    .is_none_or(|given| group_of(given) == object.group())
        };
        let own = own
            .iter()
            .filter(is_it)
            .max_by_key(|object| object.namespace() == namespace);
        let candidates: Vec<&Endpoint> =
            match self.api_version.as_deref().or(own.map(Object::api_version)) {
                Some(api_version) => Vec::from_iter(discovery.find_any(api_version, &self.kind)),
                None => discovery
                    .stored_kinds()
                    .into_iter()
                    .filter(|served| served.kind == self.kind)
                    .collect(),
            };
        let built_in = candidates
            .iter()
            .find(|served| !group_of(&served.api_version).contains('.'));
        let endpoint = match (built_in, &candidates[..]) {
            (Some(endpoint), _) | (None, [endpoint]) => endpoint,
            (None, []) => return Located::Unserved,
            (None, all) => {
                return Located::Ambiguous(
                    all.iter()
                        .map(|served| served.api_version.clone())
                        .collect(),
                );
            }
        };
        let own_namespace = own.map(Object::namespace).filter(|own| !own.is_empty());
        let namespace = self
            .namespace
            .as_deref()
            .or(own_namespace)
            .unwrap_or(namespace);
        let namespace = if endpoint.namespaced { namespace } else { "" };
        Located::At(ObjectRef::new(
            &endpoint.api_version,
            &self.kind,
            namespace,
            &self.name,
        ))
    }
}

impl Test {
    /// A reason never quotes a field, which may be a Secret's.
    pub fn check(&self, reference: &ObjectRef, live: Option<&Object>) -> Readiness {
        let missing = match live {
            None => Some("does not exist".to_owned()),
            Some(live) if live.is_terminating() => Some("is being deleted".to_owned()),
            Some(live) => self.missing(live),
        };
        let reason = missing.map(|missing| Reason::at(reference, format!("{reference} {missing}")));
        Readiness::unless(Vec::from_iter(reason))
    }

    fn missing(&self, live: &Object) -> Option<String> {
        // Argo Rollouts writes it as text.
        let observed = (live.integer("/status/observedGeneration"))
            .or_else(|| live.text("/status/observedGeneration").parse().ok());
        let stale = |observed: Option<i64>| {
            let observed = observed.filter(|observed| *observed < live.generation())?;
            Some(format!(
                "has a status for generation {observed}, and is at {}",
                live.generation()
            ))
        };
        match self {
            Self::Exists => None,
            Self::Condition { name, status } => match live.condition(name) {
                None => {
                    let all: Vec<&str> = live
                        .items("/status/conditions")
                        .iter()
                        .map(|one| one.text("/type"))
                        .collect();
                    let others = if all.is_empty() {
                        String::new()
                    } else {
                        format!(", only {}", all.join(", "))
                    };
                    Some(format!("has no condition {name}{others}"))
                }
                Some(found) => stale(found.observed_generation.or(observed)).or_else(|| {
                    let mut words = vec![found.status, found.reason, found.message];
                    words.retain(|word| !word.is_empty());
                    (!found.status.eq_ignore_ascii_case(status))
                        .then(|| format!("has the condition {name} as {}", words.join(": ")))
                }),
            },
            Self::Field { path, value } => {
                stale(observed.filter(|_| path.is_in_status())).or_else(|| {
                    match (path.find(live.json()), value) {
                        (found, Some(value)) if path::is(found, value) => None,
                        (Value::Null, _) => Some(format!("has no {path}")),
                        (_, Some(_)) => Some(format!("has another value in {path}")),
                        (found, None) => {
                            is_empty(found).then(|| format!("has an empty, zero or false {path}"))
                        }
                    }
                })
            }
        }
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_counts_only_for_the_current_generation() {
        let ready = || Test::Condition {
            name: "Ready".into(),
            status: "True".into(),
        };
        let field = |path: &str, value: Option<&str>| Test::Field {
            path: path.parse().unwrap(),
            value: value.map(Into::into),
        };
        let condition = |status: &str, own: Option<i64>, all: Option<i64>| json!({"observedGeneration": all, "conditions": [{"type": "Ready", "status": status, "observedGeneration": own}]});
        let stale = "has a status for generation 1, and is at 2";
        for (test, status, missing) in [
            (ready(), condition("True", None, None), None),
            (ready(), condition("True", Some(2), Some(1)), None),
            (ready(), condition("True", Some(1), Some(2)), Some(stale)),
            (ready(), condition("True", None, Some(1)), Some(stale)),
            (
                field("status.n", None),
                json!({"n": 1, "observedGeneration": "1"}),
                Some(stale),
            ),
            (
                ready(),
                condition("False", None, None),
                Some("has the condition Ready as False"),
            ),
            (
                ready(),
                json!({"conditions": [{"type": "Available"}]}),
                Some("has no condition Ready, only Available"),
            ),
            (field("status.n", Some("3")), json!({"n": 3}), None),
            (field("status.n", Some("false")), json!({"n": false}), None),
            (
                field("status.n", Some("a")),
                json!({"n": "secret"}),
                Some("has another value in status.n"),
            ),
            (
                field("status.n", None),
                json!({"n": false}),
                Some("has an empty, zero or false status.n"),
            ),
            (field("status.n", None), json!({}), Some("has no status.n")),
            (
                field("status.n", None),
                json!({"n": 1, "observedGeneration": 1}),
                Some(stale),
            ),
            (
                field("metadata.generation", None),
                json!({"observedGeneration": 1}),
                None,
            ),
        ] {
            let live = json!({"metadata": {"generation": 2}, "status": status}).into();
            assert_eq!(test.missing(&live).as_deref(), missing, "{test:?} {status}");
        }
    }

    #[test]
    fn a_kind_is_the_releases_own_or_the_built_in_one_or_the_only_one() {
        let served = [
            ("v1", "Service"),
            ("k.dev/v1", "Service"),
            ("a.io/v1", "Cert"),
            ("k.dev/v1", "Cert"),
            ("t.io/v1", "Status"),
        ];
        let endpoint = |(api_version, kind): (&str, &str)| Endpoint {
            api_version: api_version.into(),
            kind: kind.into(),
            plural: String::new(),
            namespaced: kind != "Status",
        };
        let discovery: Discovery = served.into_iter().map(endpoint).collect();
        let own = [json!({"apiVersion": "a.io/v1", "kind": "Cert", "metadata": {"name": "own", "namespace": "far"}}).into()];
        let at = |api_version, kind, namespace, name| {
            Located::At(ObjectRef::new(api_version, kind, namespace, name))
        };
        for (api_version, kind, name, located) in [
            (None, "Service", "x", at("v1", "Service", "home", "x")),
            (
                Some("k.dev/v1"),
                "Service",
                "x",
                at("k.dev/v1", "Service", "home", "x"),
            ),
            (None, "Status", "x", at("t.io/v1", "Status", "", "x")),
            (None, "Cert", "own", at("a.io/v1", "Cert", "far", "own")),
            (
                None,
                "Cert",
                "x",
                Located::Ambiguous(vec!["a.io/v1".into(), "k.dev/v1".into()]),
            ),
            (None, "Pool", "x", Located::Unserved),
        ] {
            let when = ReadyWhen {
                api_version: api_version.map(Into::into),
                kind: kind.into(),
                namespace: None,
                name: name.into(),
                test: Test::Exists,
            };
            assert_eq!(when.locate(&discovery, &own, "home"), located);
        }
    }
}
