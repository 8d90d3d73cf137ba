//! The API server's answer to one request.

use std::{collections::BTreeMap, sync::Arc};

use manifest::{Json, Object};
use serde_json::{Value, json};

use super::{CRD, Cluster, daemons, fields, key};
use crate::event::Subject;

/// The API version, the kind, and whether it is namespaced.
type Kind = (&'static str, &'static str, bool);

const EVERYWHERE: &[Kind] = &[
    ("v1", "Namespace", false),
    ("v1", "Secret", true),
    ("v1", "ConfigMap", true),
    ("v1", "Event", true),
    ("coordination.k8s.io/v1", "Lease", true),
];
const FOR_RELEASES: &[Kind] = &[
    ("v1", "PersistentVolumeClaim", true),
    ("v1", "Node", false),
    ("v1", "Pod", true),
    ("apps/v1", "Deployment", true),
    ("apps/v1", "DaemonSet", true),
    ("batch/v1", "Job", true),
    ("rbac.authorization.k8s.io/v1", "ClusterRole", false),
    ("apiextensions.k8s.io/v1", CRD, false),
];
pub const CORE: &str = "cluster.x-k8s.io/v1beta2";
pub const PLANES: &str = "controlplane.cluster.x-k8s.io/v1beta2";
pub const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1beta2";
const FOR_FLEETS: &[Kind] = &[
    (CORE, "Cluster", true),
    (CORE, "ClusterClass", true),
    (CORE, "Machine", true),
    (CORE, "MachineDeployment", true),
    (CORE, "MachineSet", true),
    (PLANES, "KubeadmControlPlane", true),
    (PLANES, "KubeadmControlPlaneTemplate", true),
    (INFRASTRUCTURE, "DevCluster", true),
    (INFRASTRUCTURE, "DevClusterTemplate", true),
    (INFRASTRUCTURE, "DevMachineTemplate", true),
];

pub fn built_in(subject: Subject) -> impl Iterator<Item = &'static Kind> {
    EVERYWHERE.iter().chain(match subject {
        Subject::Release | Subject::Canary => FOR_RELEASES,
        Subject::Fleet | Subject::Waves => FOR_FLEETS,
    })
}

pub fn plural(kind: &str) -> String {
    kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" }
}

pub struct Request {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub is_apply: bool,
    pub is_metadata_only: bool,
    pub body: Value,
}

pub struct Refusal {
    pub code: u16,
    pub status: String,
}

pub fn refusal(code: u16, message: &str, details: &Value) -> Refusal {
    let status = json!({"kind": "Status", "code": code, "message": message, "details": details});
    Refusal {
        code,
        status: status.to_string(),
    }
}

fn not_found(name: &str) -> Refusal {
    refusal(404, &format!("{name:?} not found"), &json!({"name": name}))
}

fn conflict(name: &str) -> Refusal {
    refusal(409, "the object has been modified", &json!({"name": name}))
}

impl Request {
    pub fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    /// Dry runs and renewals of a Lease are not counted, as in the lab's proxy.
    pub fn is_write(&self) -> bool {
        self.method != "GET"
            && self.parameter("dryRun").is_empty()
            && !(self.method == "PATCH" && self.path.contains("/leases/"))
    }

    fn shown(&self, object: &Object) -> String {
        if self.is_metadata_only {
            format!(r#"{{"metadata":{}}}"#, object.json()["metadata"])
        } else {
            object.json().to_string()
        }
    }

    fn selects(&self, object: &Object) -> bool {
        let holds = |term: &str, value_of: &dyn Fn(&str) -> Option<String>| match (
            term.split_once("!="),
            term.split_once('='),
        ) {
            (Some((key, value)), _) => value_of(key).as_deref() != Some(value),
            (None, Some((key, value))) => value_of(key).as_deref() == Some(value),
            (None, None) => value_of(term).is_some(),
        };
        let label = |key: &str| object.label(key).map(str::to_owned);
        let field = |path: &str| {
            Some(
                object
                    .text(&format!("/{}", path.replace('.', "/")))
                    .to_owned(),
            )
        };
        let terms = |name| self.parameter(name).split_terminator(',');
        terms("labelSelector").all(|term| holds(term, &label))
            && terms("fieldSelector").all(|term| holds(term, &field))
    }
}

impl Cluster {
    pub fn answer(&mut self, request: &Request) -> Result<String, Refusal> {
        let segments: Vec<&str> = request.path[1..].split('/').collect();
        let rest = match &segments[..] {
            ["version"] => return Ok(r#"{"gitVersion":"v1.34.0"}"#.into()),
            ["openapi", ..] => return Err(refusal(403, "forbidden", &Value::Null)),
            [root] => return Ok(self.discovery(*root == "api")),
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => unreachable!("{} is not modelled", request.path),
        };
        let (namespace, resource, name) = match *rest {
            [resource] => ("", resource, ""),
            [resource, name] => ("", resource, name),
            ["namespaces", namespace, resource] => (namespace, resource, ""),
            ["namespaces", namespace, resource, name] => (namespace, resource, name),
            _ => unreachable!("{} is not modelled", request.path),
        };
        let Some(kind) = self.kind_of(resource) else {
            return Err(refusal(404, "no such resource", &Value::Null));
        };
        let live = self.get(&key(&kind, namespace, name)).cloned();
        match (request.method.as_str(), live) {
            ("GET", _) if name.is_empty() => Ok(self.list(&kind, namespace, request)),
            ("GET", Some(live)) => Ok(request.shown(&live)),
            ("DELETE", Some(live)) => self.answer_delete(&live, &request.body),
            ("POST", _) => {
                let name = request.body.text("/metadata/name");
                match self.get(&key(&kind, namespace, name)) {
                    Some(_) => Err(conflict(name)),
                    None => self.answer_write(None, request),
                }
            }
            ("PATCH", live) if live.is_some() || request.is_apply => {
                self.answer_write(live.as_deref(), request)
            }
            _ => Err(not_found(name)),
        }
    }

    fn list(&self, kind: &str, namespace: &str, request: &Request) -> String {
        let mut found = self.all(kind);
        found.retain(|one| {
            (namespace.is_empty() || one.namespace() == namespace) && request.selects(one)
        });
        let items: Vec<String> = found.iter().map(|one| request.shown(one)).collect();
        format!(
            r#"{{"kind":"List","metadata":{{"resourceVersion":"{}"}},"items":[{}]}}"#,
            self.version,
            items.join(",")
        )
    }

    fn answer_write(
        &mut self,
        live: Option<&Object>,
        request: &Request,
    ) -> Result<String, Refusal> {
        check_preconditions(live, &request.body["metadata"])?;
        let (manager, body) = (request.parameter("fieldManager"), &request.body);
        let mut next = if request.is_apply {
            fields::apply(live, &body.clone().into(), manager)
        } else {
            fields::patch(live, body, manager)
        };
        if !body.at("/spec/acquireTime").is_null() {
            let now = jiff::Timestamp::from_second(self.clock).unwrap();
            next.set(&["spec", "acquireTime"], now.to_string());
        }
        if !body.at("/metadata/labels/modifiedAt").is_null() {
            next.set_label("modifiedAt", &self.clock.to_string());
        }
        if next.kind() == "DaemonSet" {
            daemons::count_edits(live, &mut next);
        }
        self.admit(live, &next)?;
        if !request.parameter("dryRun").is_empty() {
            return Ok(request.shown(&next));
        }
        if next.kind() == CRD {
            let established = json!([{"type": "Established", "status": "True"}]);
            next.set(&["status", "conditions"], established);
        }
        Ok(request.shown(&self.put(next)))
    }

    pub fn admit(&self, live: Option<&Object>, next: &Object) -> Result<(), Refusal> {
        let cause = |code, cause: Value| {
            Err(refusal(
                code,
                "refused",
                &json!({"name": next.name(), "causes": [cause]}),
            ))
        };
        match (live, self.get(&key("Namespace", "", next.namespace()))) {
            (None, None) if !next.namespace().is_empty() => Err(not_found(next.namespace())),
            (None, Some(home)) if home.is_terminating() => {
                cause(403, json!({"reason": "NamespaceTerminating"}))
            }
            (Some(live), _)
                if live.kind() == "Job"
                    && live.at("/spec/template") != next.at("/spec/template") =>
            {
                let message = "Invalid value: {}: field is immutable";
                cause(422, json!({"field": "spec.template", "message": message}))
            }
            _ => Ok(()),
        }
    }

    fn answer_delete(&mut self, live: &Arc<Object>, options: &Value) -> Result<String, Refusal> {
        check_preconditions(Some(live), &options["preconditions"])?;
        if options["propagationPolicy"] == "Orphan" {
            for dependent in self.dependents(live) {
                let mut orphan = Object::clone(&dependent);
                orphan.remove(&["metadata", "ownerReferences"]);
                self.aside(|cluster| cluster.put(orphan));
            }
        }
        let lingering = self.delete(&live.to_string());
        Ok(lingering.map_or_else(|| "{}".into(), |object| object.json().to_string()))
    }

    /// The kind that is served under this plural.
    pub fn kind_of(&self, resource: &str) -> Option<String> {
        let is_it = |kind: &&str| {
            let (stem, ending) = resource.split_at_checked(kind.len()).unwrap_or_default();
            stem.eq_ignore_ascii_case(kind) && ["s", "es"].contains(&ending)
        };
        let built_in = built_in(self.subject).map(|(_, kind, _)| *kind).find(is_it);
        built_in.map(str::to_owned).or_else(|| {
            let crds = self.all(CRD);
            let mut custom = crds.iter().map(|crd| crd.text("/spec/names/kind"));
            custom.find(is_it).map(str::to_owned)
        })
    }

    fn kinds(&self) -> Vec<(String, String, bool)> {
        let built_in = built_in(self.subject)
            .map(|&(version, kind, is_namespaced)| (version.into(), kind.into(), is_namespaced));
        let custom = self.all(CRD).into_iter().map(|crd| {
            let version = format!("{}/v1", crd.text("/spec/group"));
            (version, crd.text("/spec/names/kind").into(), true)
        });
        built_in.chain(custom).collect()
    }

    fn discovery(&self, is_core: bool) -> String {
        let mut groups = BTreeMap::<String, Vec<String>>::new();
        for (version, kind, is_namespaced) in self.kinds() {
            let scope = if is_namespaced {
                "Namespaced"
            } else {
                "Cluster"
            };
            groups.entry(version).or_default().push(format!(
                r#"{{"resource":"{}","responseKind":{{"kind":"{kind}"}},"scope":"{scope}","verbs":["list","delete"]}}"#,
                plural(&kind)
            ));
        }
        groups.retain(|version, _| version.contains('/') != is_core);
        let groups = groups.iter().map(|(version, resources)| {
            let (group, version) = version.split_once('/').unwrap_or(("", version));
            format!(
                r#"{{"metadata":{{"name":"{group}"}},"versions":[{{"version":"{version}","resources":[{}]}}]}}"#,
                resources.join(",")
            )
        });
        format!(r#"{{"items":[{}]}}"#, groups.collect::<Vec<_>>().join(","))
    }
}

fn check_preconditions(live: Option<&Object>, given: &Value) -> Result<(), Refusal> {
    let differs = |field: &str| {
        given[field].is_string()
            && live.is_none_or(|live| live.json()["metadata"][field] != given[field])
    };
    if differs("uid") || differs("resourceVersion") {
        return Err(conflict(given.text("/name")));
    }
    Ok(())
}
