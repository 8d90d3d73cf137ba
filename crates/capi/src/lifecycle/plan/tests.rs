//! What the planner's tests share: documents, a cluster as a value, and a plan in words.

mod claims;
mod classes;
mod deletes;
mod states;
mod tenants;

use apiserver::Propagation;
use manifest::{Object, Snapshot, Token};
use serde_json::{Value, json};

use super::{
    destroy::{self, Destroy, Remains},
    *,
};
use crate::{
    api::{CLUSTER_NAME, bundle::Bundle, readiness::Goal},
    lifecycle::{Event, LastRefresh, Prior, Record, Skip, Spec, observe::Class, record::Create},
};

const V2: &str = "cluster.x-k8s.io/v1beta2";
const OURS: &str = "2-ab";

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Object {
    let metadata = json!({"namespace": "ns", "name": name});
    let mut object =
        Object::from(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}));
    object.set(&["spec"], spec);
    object
}

fn secret(name: &str) -> Object {
    let mut secret = object("v1", "Secret", name, Value::Null);
    secret.set(&["data", "key"], "b25l");
    secret
}

fn spec_of(role: Role, documents: Vec<Object>) -> Spec {
    let owner = Owner {
        role,
        id: "ns/a".parse().unwrap(),
    };
    let bundle = Bundle::new(role.kind(), &owner.id, documents).unwrap();
    Spec {
        is_from_class: role == Role::Tenant && bundle.others.is_empty(),
        goal: Some(Goal::Answering),
        ..Spec::new(owner, bundle)
    }
}

fn template_ref() -> Value {
    json!({"apiVersion": "i.io/v1", "kind": "DevMachineTemplate", "name": "t"})
}

fn template(flavor: u8) -> Object {
    object(
        "i.io/v1",
        "DevMachineTemplate",
        "t",
        json!({"flavor": flavor}),
    )
}

fn class(flavor: u8) -> Spec {
    let workers = json!([{"class": "w", "infrastructure": {"templateRef": template_ref()}}]);
    let class = object(
        V2,
        "ClusterClass",
        "a",
        json!({"workers": {"machineDeployments": workers}}),
    );
    spec_of(Role::Class, vec![class, template(flavor), secret("cloud")])
}

fn plain(flavor: u8) -> Spec {
    let pool = json!({"template": {"spec": {"infrastructureRef": template_ref()}}});
    let documents = vec![
        object(V2, "Cluster", "a", json!({})),
        object(V2, "MachineDeployment", "md", pool),
        template(flavor),
        secret("cloud"),
    ];
    spec_of(Role::Tenant, documents)
}

fn cluster(name: &str, version: &str) -> Object {
    let workers = json!({"machineDeployments": [{"name": "p", "class": "w"}]});
    let topology = json!({"classRef": {"name": "a"}, "version": version, "workers": workers});
    object(V2, "Cluster", name, json!({"topology": topology}))
}

fn tenant(version: &str) -> Spec {
    spec_of(Role::Tenant, vec![cluster("a", version)])
}

fn prior(last_refresh: LastRefresh) -> Prior {
    Prior {
        ownership: Ownership::Owned(Token::parse(OURS).unwrap()),
        uid: Some("u".into()),
        cluster_uid: Some("home".into()),
        unfinished: false,
        protected: false,
        last_refresh,
        documents: None,
    }
}

/// A management cluster.
#[derive(Clone, Default)]
struct World {
    root: Option<Object>,
    parts: Vec<Object>,
    cluster_uid: Option<&'static str>,
    lease: Option<&'static str>,
}

impl World {
    /// As a finished apply of `spec` leaves it.
    fn after(spec: &Spec) -> Self {
        let observed = Observed::new(spec, Record::default()).unwrap();
        let world = Self {
            root: Some(observed.wanted.root.clone()),
            parts: observed.wanted.others.clone(),
            ..Self::default()
        };
        world
            .root(|root| root.set(&["metadata", "uid"], "u"))
            .record(|record| {
                record.token = Token::parse(OURS);
                record.applied = Some(spec.digest.clone());
                record.inventory = Some(observed.inventory(&[]));
            })
    }

    fn root(mut self, edit: impl FnOnce(&mut Object)) -> Self {
        edit(self.root.as_mut().unwrap());
        self
    }

    fn record(self, edit: impl FnOnce(&mut Record)) -> Self {
        self.root(|root| {
            let mut record = Record::on(root);
            edit(&mut record);
            root.remove(&["metadata", "labels", manifest::OWNER_LABEL]);
            record.stamp(root);
        })
    }

    fn terminating(self) -> Self {
        self.root(|root| root.set(&["metadata", "deletionTimestamp"], "now"))
    }

    fn observe(&self, spec: &Spec) -> Observed {
        let record = self.root.as_ref().map(Record::on).unwrap_or_default();
        let mut observed = Observed::new(spec, record).unwrap();
        observed.live = self.root.iter().chain(&self.parts).cloned().collect();
        observed.cluster_uid = self.cluster_uid.map(str::to_owned);
        observed.lease = self.lease.map(str::to_owned);
        observed
    }

    fn plan(
        &self,
        spec: &Spec,
        prior: Option<&Prior>,
        phase: Phase,
        mut related: Related,
    ) -> Result<Plan, Error> {
        related.parts = self.parts.iter().cloned().collect();
        plan(
            Request { spec, prior, phase },
            &self.observe(spec),
            &related,
            (0, 7),
        )
    }

    fn create(&self, spec: &Spec) -> Plan {
        self.plan(spec, None, Phase::Apply, Related::default())
            .unwrap()
    }

    fn update(&self, spec: &Spec, related: Related) -> Plan {
        let prior = prior(LastRefresh::InSync);
        self.plan(spec, Some(&prior), Phase::Apply, related)
            .unwrap()
    }
}

/// The steps that do something, in short.
fn outline(plan: &Plan) -> Vec<String> {
    let kinds = |objects: Vec<&Object>| {
        objects
            .into_iter()
            .map(Object::kind)
            .collect::<Vec<_>>()
            .join("+")
    };
    let step = |step: &Step| match step {
        Step::ApplyParts(stages) => (stages.iter())
            .map(|stage| {
                format!(
                    "Apply {}",
                    kinds(stage.iter().map(|write| &write.object).collect())
                )
            })
            .collect(),
        Step::Prune(prune) => [
            ("Prune", &prune.now),
            ("PruneOnceSettled", &prune.once_settled),
        ]
        .into_iter()
        .filter(|(_, parts)| !parts.is_empty())
        .map(|(verb, parts)| format!("{verb} {}", kinds(parts.iter().collect())))
        .collect(),
        Step::AwaitRollout(_, ids) => ids.iter().map(|id| format!("Await {id}")).collect(),
        Step::AwaitTenant(goal) => vec![format!("Await {goal:?}")],
        other => vec![format!("{other:?}").split('(').next().unwrap().to_owned()],
    };
    plan.steps.iter().flat_map(step).collect()
}

/// A cluster that is available, with one Machine.
fn family(mut cluster: Object, is_ready: bool) -> (manifest::Id, Snapshot) {
    let holds = |kind: &str, status: bool| json!([{"type": kind, "status": if status { "True" } else { "False" }}]);
    cluster.set(&["status", "conditions"], holds("Available", true));
    let mut machine = object(V2, "Machine", "m", json!({}));
    machine.set_label(CLUSTER_NAME, cluster.name());
    machine.set(&["status", "conditions"], holds("Ready", is_ready));
    (
        crate::api::cluster::id(&cluster).unwrap(),
        [cluster, machine].into_iter().collect(),
    )
}

fn with_class() -> Related {
    let class = Class::Found {
        class: class(1).bundle.root,
        control_plane: None,
        is_planned: false,
    };
    Related {
        class,
        ..Related::default()
    }
}
