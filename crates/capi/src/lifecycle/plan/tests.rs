mod claims;
mod deletes;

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

#[test]
fn every_state_is_named() {
    use LastRefresh::{Drifted, InSync, Lost};
    use State as S;
    let (nothing, done) = (World::default(), World::after(&plain(1)));
    let with = |edit: fn(&mut Record)| done.clone().record(edit);
    let unfinished = with(|record| record.unfinished = true);
    let pending = with(|record| record.applied = None);
    let newer = with(|record| record.token = Token::parse("3-cd"));
    let restored = with(|record| record.token = Token::parse("1-ef"));
    let imported = with(|record| record.token = None);
    let namesake = imported
        .clone()
        .root(|root| root.set(&["metadata", "uid"], "other"));
    let moved = done
        .clone()
        .root(|root| root.set(&["metadata", "uid"], "other"));
    let going = done.clone().terminating();
    let mut rotated = done.clone();
    rotated.parts[2].set(&["data", "key"], "dHdv");
    for (row, (world, last_refresh, at_plan, at_apply)) in [
        (&nothing, None, S::Absent, S::Absent),
        (&unfinished, None, S::Undecided, S::Interrupted),
        (&done, None, S::Undecided, S::Foreign),
        (&going, None, S::Undecided, S::Terminating),
        (&nothing, Some(Lost), S::Absent, S::Absent),
        (&nothing, Some(InSync), S::Undecided, S::Deleted),
        (&going, Some(Lost), S::Undecided, S::Terminating),
        (&going, Some(Drifted), S::Undecided, S::Deleted),
        (&unfinished, Some(InSync), S::Interrupted, S::Interrupted),
        (&done, Some(InSync), S::InSync, S::InSync),
        (&moved, Some(InSync), S::InSync, S::InSync),
        (&restored, Some(InSync), S::InSync, S::InSync),
        (&done, Some(Drifted), S::OutOfSync, S::OutOfSync),
        (&pending, Some(InSync), S::OutOfSync, S::OutOfSync),
        (&rotated, Some(InSync), S::OutOfSync, S::OutOfSync),
        (&imported, Some(InSync), S::OutOfSync, S::OutOfSync),
        (&newer, Some(InSync), S::Superseded, S::Superseded),
        (&namesake, Some(InSync), S::Superseded, S::Superseded),
    ]
    .into_iter()
    .enumerate()
    {
        let (spec, prior) = (plain(1), last_refresh.map(prior));
        let request = |phase| Request {
            spec: &spec,
            prior: prior.as_ref(),
            phase,
        };
        let found = [Phase::Plan, Phase::Apply]
            .map(|phase| State::of(request(phase), &world.observe(&spec)));
        assert_eq!(found, [at_plan, at_apply], "row {row}");
        match (
            at_apply,
            plan(
                request(Phase::Apply),
                &world.observe(&spec),
                &Related::default(),
                (0, 7),
            ),
        ) {
            (S::Foreign, Err(Error::Exists))
            | (S::Deleted, Err(Error::Deleted))
            | (S::Superseded, Err(Error::Superseded)) => {}
            (state, Ok(plan)) if ![S::Foreign, S::Deleted, S::Superseded].contains(&state) => {
                assert_eq!(
                    plan.steps.last() == Some(&Step::Finish),
                    state.writes(),
                    "row {row}"
                );
                assert_eq!(plan.record.unfinished, state.creates(), "row {row}");
            }
            other => panic!("row {row}: {other:?}"),
        }
    }
}

#[test]
fn a_new_root_comes_after_its_parts_and_an_old_one_before_what_runs() {
    assert_eq!(
        outline(&World::default().create(&plain(1))),
        [
            "NoteLease",
            "TakeFields",
            "Apply Secret",
            "Apply DevMachineTemplate",
            "Apply MachineDeployment",
            "ApplyRoot",
            "Await Answering",
            "Finish"
        ]
    );
    let related = Related {
        families: vec![family(cluster("a", "v1.33.1"), true)],
        ..Related::default()
    };
    let update = World::after(&plain(1)).update(&plain(2), related);
    assert_eq!(
        outline(&update),
        [
            "TakeFields",
            "Apply DevMachineTemplate",
            "ApplyRoot",
            "Apply Secret",
            "Apply MachineDeployment",
            "Await RolledOut",
            "PruneOnceSettled DevMachineTemplate",
            "Finish"
        ]
    );
    let Record {
        token,
        applied,
        awaited,
        ..
    } = &update.record;
    assert_eq!((token, applied), (&Token::parse(OURS), &None));
    assert_eq!(Vec::from_iter(awaited), ["ns/a"]);
    assert_eq!(
        update.record.entries().len(),
        4,
        "the old template stays listed"
    );
}

#[test]
fn a_pool_is_pruned_before_the_wait_and_a_secret_after_it() {
    let bare = spec_of(
        Role::Tenant,
        vec![object(V2, "Cluster", "a", json!({})), template(1)],
    );
    let related = Related {
        families: vec![family(cluster("a", "v1.33.1"), false)],
        ..Related::default()
    };
    let plan = World::after(&plain(1)).update(&bare, related);
    assert_eq!(
        outline(&plan)[3..],
        [
            "Prune MachineDeployment",
            "Await ControlPlane",
            "PruneOnceSettled Secret",
            "Finish"
        ]
    );
    assert!(matches!(
        plan.warnings[..],
        [Event::OnlyControlPlaneAwaited]
    ));
}

#[test]
fn a_root_in_sync_is_written_only_to_change_its_protection() {
    let world = World::after(&plain(1));
    assert_eq!(world.update(&plain(1), Related::default()).steps, []);
    let protected = Spec {
        protected: true,
        ..plain(1)
    };
    assert_eq!(
        world.update(&protected, Related::default()).steps,
        [Step::Finish]
    );
}

#[test]
fn a_class_edit_awaits_only_the_clusters_that_can_take_it() {
    let mut paused = cluster("paused", "v1.33.1");
    paused.set(&["spec", "paused"], true);
    let mut misfit = cluster("misfit", "v1.33.1");
    misfit.set(
        &["spec", "topology", "variables"],
        json!([{"name": "unknown", "value": 1}]),
    );
    let related = || Related {
        families: vec![
            family(cluster("well", "v1.33.1"), true),
            family(cluster("ill", "v1.33.1"), false),
            family(paused.clone(), true),
            family(misfit.clone(), true),
        ],
        ..Related::default()
    };
    let plan = World::after(&class(1)).update(&class(2), related());
    assert_eq!(
        outline(&plan),
        [
            "TakeFields",
            "Apply DevMachineTemplate",
            "ApplyRoot",
            "Apply Secret",
            "AwaitClass",
            "Await ns/well",
            "Prune DevMachineTemplate",
            "Finish"
        ]
    );
    let [Event::NotAwaited(skipped, false)] = &plan.warnings[..] else {
        panic!("{plan:?}")
    };
    assert!(matches!(
        skipped.values().collect::<Vec<_>>()[..],
        [Skip::Unavailable, Skip::Misfit(_), Skip::Paused]
    ));
}

#[test]
fn a_class_keeps_a_worker_class_in_use_and_the_secret_that_it_may_need() {
    let empty = spec_of(
        Role::Class,
        vec![object(V2, "ClusterClass", "a", json!({}))],
    );
    let related = Related {
        clusters: vec![cluster("one", "v1.33.1")],
        ..Related::default()
    };
    let plan = World::after(&class(1)).update(&empty, related);
    assert_eq!(
        plan.root.text("/spec/workers/machineDeployments/0/class"),
        "w"
    );
    assert_eq!(Vec::from_iter(&plan.record.kept), ["worker class w"]);
    assert!(!outline(&plan).concat().contains("Secret"));
    let unused = World::after(&class(1)).update(&empty, Related::default());
    assert!(outline(&unused).contains(&"PruneOnceSettled Secret".to_owned()));
}

#[test]
fn a_tenant_is_checked_against_its_past_and_its_class() {
    let (world, prior) = (World::after(&tenant("v1.33.1")), prior(LastRefresh::InSync));
    let plan = |version, related| world.plan(&tenant(version), Some(&prior), Phase::Apply, related);
    assert!(matches!(
        plan("v1.32.0", with_class()),
        Err(Error::Transition(_))
    ));
    assert!(matches!(
        plan("v1.35.0", with_class()),
        Err(Error::Transition(_))
    ));
    let hidden = Related {
        class: Class::Hidden,
        ..Related::default()
    };
    assert!(plan("v1.35.0", hidden).unwrap().objections.is_empty());
    let classless = plan("v1.34.0", Related::default()).unwrap();
    assert!(matches!(classless.objections[..], [Error::Misfit(_)]));
}

#[test]
fn a_variable_that_the_class_has_dropped_is_taken_off_first() {
    let variables = json!([{"name": "dropped", "value": 1}]);
    let world = World::after(&tenant("v1.33.1"))
        .root(|root| root.set(&["spec", "topology", "variables"], variables));
    let plan = world.update(&tenant("v1.33.2"), with_class());
    assert_eq!(
        plan.steps[..3],
        [
            Step::SetVariables(Value::Null),
            Step::ApplyAsItIs,
            Step::UnshareFields
        ]
    );
    assert!(!plan.can_dry_run_root);
}

#[test]
fn pools_keep_an_order_that_someone_chose() {
    let with = |names: &[&str]| {
        let pools: Vec<_> = names
            .iter()
            .map(|name| json!({"name": name, "class": "w"}))
            .collect();
        let mut cluster = cluster("a", "v1.33.1");
        cluster.set(
            &["spec", "topology", "workers", "machineDeployments"],
            pools,
        );
        spec_of(Role::Tenant, vec![cluster])
    };
    for (live, expected) in [
        (&["staging", "gone", "prod"][..], ["staging", "prod", "new"]),
        (&["prod", "staging"], ["new", "prod", "staging"]),
    ] {
        let world = World::after(&with(live));
        let plan = world.update(&with(&["new", "prod", "staging"]), with_class());
        assert_eq!(
            plan.root.at("/spec"),
            with(&expected).bundle.root.at("/spec")
        );
        let root = world.root.unwrap();
        let as_it_is = crate::api::topology::as_it_is(&root, &root).unwrap();
        assert_eq!(as_it_is.at("/spec"), with(live).bundle.root.at("/spec"));
    }
}

#[test]
fn a_blank_that_a_provider_has_filled_stays_filled() {
    let with = |key: &str| {
        let plane = object(
            "cp.io/v1",
            "AzureManagedControlPlane",
            "cp",
            json!({"sshPublicKey": key, "labels": {"role": key}}),
        );
        spec_of(
            Role::Tenant,
            vec![object(V2, "Cluster", "a", json!({})), plane],
        )
    };
    for (before, wanted, expected) in [
        (Some(""), "", "live"),
        (None, "", "live"),
        (Some("live"), "", ""),
        (Some(""), "mine", "mine"),
    ] {
        let mut observed = World::after(&with("live")).observe(&with(wanted));
        observed.keep_filled(before.map(|key| with(key).bundle).as_ref());
        let expected = json!({"sshPublicKey": expected, "labels": {"role": wanted}});
        assert_eq!(
            *observed.wanted.others[0].at("/spec"),
            expected,
            "{before:?}"
        );
    }
}
