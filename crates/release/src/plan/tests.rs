//! The planner on plain values: a history, what is live, and what is wanted.

mod claims;
mod undoing;

use apiserver::{Discovery, Endpoint};
use helm::record::{Hook, Record, Status};
use manifest::{Id, OWNER_LABEL, Object, Ownership, Token};
use serde_json::json;

use super::{Action, Change, Claim, Namespace, Plan, Planner, Stamp, Step, rollback, uninstall};
use crate::{
    error::{Conflict, Error},
    history::{Entry, History},
    objects,
    observe::Observed,
    revision::Revision,
    spec::{Options, Spec},
};

fn id() -> Id {
    "home/app".parse().unwrap()
}

fn token(text: &str) -> Token {
    Token::parse(text).unwrap()
}

fn discovery() -> Discovery {
    let endpoint = |kind: &str| Endpoint {
        api_version: "v1".into(),
        kind: kind.into(),
        plural: String::new(),
        namespaced: kind != "Namespace",
    };
    ["ConfigMap", "Namespace"]
        .into_iter()
        .map(endpoint)
        .collect()
}

/// A revision, from words such as `a=1` for a ConfigMap, `ns:home` for a Namespace and `hook:pre-install`.
fn revision(words: &str) -> Revision {
    let mut record = Record {
        chart: json!({"metadata": {"name": "app"}}).into(),
        ..Record::default()
    };
    for word in words.split_whitespace() {
        let object = match word.split_once([':', '=']).unwrap() {
            ("hook", event) => {
                record.hooks.push(Hook {
                    events: vec![event.into()],
                    ..Hook::default()
                });
                continue;
            }
            ("webhook", policy) => json!({
                "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": "webhook"}, "webhooks": [{"name": "w", "failurePolicy": policy}],
            }),
            ("agent", name) => {
                json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name, "namespace": "home"}})
            }
            ("ns", name) => {
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
            }
            (name, value) => {
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}})
            }
        };
        record.manifest += &["---\n", &yaml::write(&object)].concat();
    }
    Spec::default().sign(&mut record, None);
    let objects = objects::written(&record.manifest, &id(), Some(&discovery())).unwrap();
    Revision {
        record,
        objects,
        ..Revision::default()
    }
}

/// Revisions such as `deployed a=1`, oldest first and stamped `owner`, and the objects that are live.
fn observed(revisions: &[&str], owner: Option<&str>, live: &str) -> Observed {
    let mut history = History::default();
    for (number, line) in (1..).zip(revisions) {
        let (status, words) = line.split_once(' ').unwrap();
        let labels = json!({"version": format!("{number}"), "status": status, OWNER_LABEL: owner});
        let secret = json!({"metadata": {"name": format!("v{number}"), "labels": labels}});
        history
            .entries
            .insert(number, Entry::of(secret.into()).unwrap());
        let mut record = revision(words).record;
        (record.revision, record.info.status) = (number, Status::from_label(status));
        history.records.insert(number, record);
    }
    Observed {
        live: revision(live).objects.into_iter().collect(),
        ..Observed::new(&id(), history, &discovery()).unwrap()
    }
}

fn spec() -> Spec {
    Spec {
        options: Options {
            wait: true,
            ..Options::default()
        },
        ..Spec::default()
    }
}

fn with_planner<T>(spec: &Spec, observed: &Observed, work: impl FnOnce(Planner) -> T) -> T {
    let stamp = Stamp {
        now: jiff::Timestamp::UNIX_EPOCH,
        random: 7,
    };
    work(Planner {
        id: &id(),
        spec,
        observed,
        stamp,
    })
}

fn plan(
    spec: &Spec,
    ownership: &Ownership,
    observed: &Observed,
    wanted: &str,
) -> Result<Plan, Error> {
    with_planner(spec, observed, |planner| {
        planner.plan(ownership, revision(wanted), None)
    })
}

fn owned_plan(revisions: &[&str], live: &str, wanted: &str) -> Plan {
    let observed = observed(revisions, Some("1-a"), live);
    plan(&spec(), &Ownership::Owned(token("1-a")), &observed, wanted).unwrap()
}

fn steps(plan: &Plan) -> String {
    let names = |objects: Vec<&Object>| {
        objects
            .into_iter()
            .map(Object::name)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let word = |step: &Step| match step {
        Step::CreateRecord => format!("create v{}", plan.revision.record.revision),
        Step::UpdateRecord => format!("update v{}", plan.revision.record.revision),
        Step::MarkDeployed(description) => description.clone(),
        Step::ApplyCrds { missing, .. } => format!("{} crds", missing.len()),
        Step::RunHooks(event) => event.clone(),
        Step::ObserveAgain => "observe".into(),
        Step::Apply(stages) => format!(
            "apply {}",
            names(stages.iter().flatten().map(|write| &write.object).collect())
        ),
        Step::Delete { stages, .. } => {
            format!("delete {}", names(stages.iter().flatten().collect()))
        }
        Step::DeleteUnread(objects) => format!("reread {}", names(objects.iter().collect())),
        Step::DeleteStuckPods(sets) => format!("unstick {}", names(sets.iter().collect())),
        Step::Wait => "wait".into(),
        Step::Gate(gate) => format!("{gate:?}"),
        Step::Stamp => "stamp".into(),
        Step::DeleteRecords(records) => format!(
            "delete {}",
            names(records.iter().map(|(entry, _)| &entry.secret).collect())
        ),
        Step::TrimHistory(trims) => format!("trim {}", trims.len()),
    };
    plan.steps.iter().map(word).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_state_has_its_action_and_its_steps() {
    let cases: [(&[&str], &str, &str, Action, &str); 12] = [
        (
            &[],
            "",
            "a=1",
            Action::Install,
            "create v1, apply a, wait, Install complete",
        ),
        (
            &["uninstalled a=1"],
            "",
            "a=1",
            Action::Install,
            "create v2, apply a, wait, Install complete",
        ),
        (
            &["failed a=1 b=1"],
            "a=1 b=1",
            "a=2",
            Action::Install,
            "create v2, apply a, wait, delete b, Install complete",
        ),
        (
            &["pending-install a=1 b=1"],
            "a=1",
            "a=1 b=1",
            Action::Resume,
            "update v1, apply a b, wait, Install complete",
        ),
        (
            &["deployed a=1 b=1", "failed a=2 b=1"],
            "a=2 b=1",
            "a=2 b=1",
            Action::Resume,
            "update v2, apply a, wait, Upgrade complete, trim 1",
        ),
        (
            &["deployed a=1 b=1 c=1"],
            "a=1 b=1 c=1",
            "a=2 b=1",
            Action::Upgrade,
            "create v2, apply a, wait, delete c, Upgrade complete, trim 1",
        ),
        (
            &["deployed a=1", "pending-upgrade a=2 b=1"],
            "a=2 b=1",
            "a=1",
            Action::Upgrade,
            "create v3, apply a, wait, delete b, Upgrade complete, trim 2",
        ),
        (
            &["deployed a=1 b=1"],
            "a=edited b=1",
            "a=1 b=1",
            Action::Repair,
            "apply a, wait",
        ),
        (
            &["deployed a=1 b=1"],
            "a=1",
            "a=1 b=1",
            Action::Repair,
            "apply b, wait",
        ),
        (&["deployed a=1"], "a=1", "a=1", Action::Keep, "wait"),
        (
            &["deployed a=1", "deployed a=2"],
            "a=2",
            "a=2",
            Action::Keep,
            "wait, trim 1",
        ),
        (
            &[],
            "",
            "a=1 hook:pre-install hook:post-install hook:pre-upgrade",
            Action::Install,
            "create v1, pre-install, update v1, observe, apply a, wait, post-install, Install complete",
        ),
    ];
    for (revisions, live, wanted, action, expected) in cases {
        let plan = owned_plan(revisions, live, wanted);
        assert_eq!(
            (plan.action, &*steps(&plan)),
            (action, expected),
            "{revisions:?}, {live}, {wanted}"
        );
    }
}

#[test]
fn the_namespace_of_the_records_comes_before_the_lease_and_is_never_pruned() {
    let install = owned_plan(&[], "", "ns:home");
    assert!(matches!(install.namespace, Some(Namespace::Apply(_))));
    let dropped = owned_plan(&["deployed ns:home"], "ns:home", "a=1");
    assert!(dropped.namespace.is_none() && !steps(&dropped).contains("delete"));
}

#[test]
fn only_what_can_hold_an_upgrade_up_goes_before_its_wait() {
    for (before, after, expected) in [
        ("a=1 webhook:Fail", "a=2", "delete webhook, apply a, wait"),
        (
            "a=1 webhook:Fail",
            "a=2 webhook:Ignore",
            "apply webhook, apply a, wait",
        ),
        (
            "a=1 webhook:Ignore",
            "a=2 webhook:Fail",
            "apply a webhook, wait",
        ),
        (
            "a=1 agent:old",
            "agent:new",
            "apply new, delete old, wait, delete a",
        ),
        ("a=1 agent:old", "a=2", "apply a, wait, delete old"),
    ] {
        let plan = owned_plan(&[&format!("deployed {before}")], before, after);
        assert_eq!(
            steps(&plan),
            format!("create v2, {expected}, Upgrade complete, trim 1")
        );
    }
}

#[test]
fn an_apply_deletes_nothing_that_came_after_its_plan() {
    let seen = observed(
        &["superseded a=1", "deployed a=1 late=1"],
        None,
        "a=1 late=1",
    );
    let outcome = |revision| {
        plan(
            &Spec {
                reviewed: Some(crate::Reviewed {
                    revision,
                    since: None,
                }),
                ..spec()
            },
            &Ownership::Imported,
            &seen,
            "a=2",
        )
    };
    assert!(matches!(outcome(1), Err(Error::Unreviewed(objects)) if objects[0].name == "late"));
    assert!(steps(&outcome(2).unwrap()).contains("delete late"));
}

#[test]
fn what_is_left_missing_is_not_awaited() {
    let (seen, mut spec) = (observed(&["deployed a=1 agent:b"], None, "a=1"), spec());
    for (keeps_drift, left) in [(false, &[][..]), (true, &["b"])] {
        spec.options.keeps_drift = keeps_drift;
        let plan = plan(&spec, &Ownership::Imported, &seen, "a=1 agent:b").unwrap();
        assert_eq!(
            plan.left_alone
                .iter()
                .map(|key| &key.name)
                .collect::<Vec<_>>(),
            left
        );
    }
}

#[test]
fn what_cannot_be_read_is_written_only_if_edited_and_pruned_last() {
    let mut seen = observed(&["deployed a=1 same=1 edited=1 dropped=1"], None, "a=1");
    let down = revision("same=1 edited=1 dropped=1").objects;
    seen.unreadable.objects = down.iter().map(Object::key).collect();
    let plan = plan(&spec(), &Ownership::Imported, &seen, "a=2 same=1 edited=2").unwrap();
    assert_eq!(
        steps(&plan),
        "create v2, apply a edited, wait, reread dropped, Upgrade complete, trim 1"
    );
    assert!(plan.creates().is_empty() && !plan.is_certain);
}

#[test]
fn a_failure_keeps_to_max_history_but_forgets_no_object() {
    let mut spec = spec();
    spec.options.max_history = 2;
    let history = [
        "superseded a=0",
        "deployed a=1",
        "failed a=2",
        "failed a=3 extra=1",
    ];
    let plan = plan(
        &spec,
        &Ownership::Imported,
        &observed(&history, None, ""),
        "a=4",
    )
    .unwrap();
    let spent: Vec<u32> = plan.spent.iter().map(|(entry, _)| entry.revision).collect();
    assert_eq!(spent, [1, 3]);
}

proptest::proptest! {
    #[test]
    fn the_preview_names_just_the_objects_that_the_steps_write(
        statuses in proptest::collection::vec("deployed|superseded|failed|pending-upgrade|uninstalling|uninstalled", 0..3),
        contents in proptest::collection::vec("(a=[12] )?(b=[12] )?(c=[12])?", 5),
    ) {
        let revisions: Vec<String> = (statuses.iter().zip(&contents)).map(|(status, words)| format!("{status} {words}")).collect();
        let plan = owned_plan(&revisions.iter().map(String::as_str).collect::<Vec<_>>(), &contents[3], &contents[4]);
        let shown = |is_wanted: fn(&Change) -> bool| {
            let changes = plan.changes.iter().filter(|one| is_wanted(&one.change));
            changes.map(|one| one.object.clone()).collect::<Vec<_>>()
        };
        let deleted = plan.deletes().into_iter();
        let written = plan.writes().map(|write| write.object.reference());
        assert_eq!(shown(|change| *change == Change::Delete), deleted.map(Object::reference).collect::<Vec<_>>());
        assert_eq!(shown(|change| matches!(change, Change::Add | Change::Update(_))), written.collect::<Vec<_>>());
    }
}

#[test]
fn each_option_changes_the_steps_in_its_own_way() {
    type Setting = fn(&mut Options, &mut Observed);
    let ignore: Setting = |options, _| {
        let paths = vec!["data.key".parse().unwrap()];
        options.ignore_fields = vec![crate::IgnoredFields {
            kind: "ConfigMap".into(),
            name: Some("a".into()),
            paths,
        }];
    };
    let report: Setting = |options, _| options.keeps_drift = true;
    let force: Setting =
        |_, seen| seen.immutable = seen.live.objects().take(1).map(Object::key).collect();
    let recreate: Setting = |options, _| options.recreate_pods = true;
    let describe: Setting = |options, _| options.description = Some("mine".into());
    for (set, live, wanted, expected) in [
        (ignore, "a=9 b=1 agent:x", "a=1 b=1 agent:x", "wait"),
        (
            ignore,
            "a=9 b=9 agent:x",
            "a=1 b=1 agent:x",
            "apply b, wait",
        ),
        (report, "a=9 agent:x", "a=1 b=1 agent:x", "wait"),
        (
            report,
            "a=9 b=1 agent:x",
            "a=1 b=2 agent:x",
            "create v2, apply b, wait, Upgrade complete, trim 1",
        ),
        (
            force,
            "a=1 b=1 agent:x",
            "a=2 b=1 agent:x",
            "create v2, delete a, apply a, wait, Upgrade complete, trim 1",
        ),
        (recreate, "a=1 b=1 agent:x", "a=1 b=1 agent:x", "wait"),
        (
            recreate,
            "a=1 b=1 agent:x",
            "a=2 b=1 agent:x",
            "create v2, apply a x, wait, Upgrade complete, trim 1",
        ),
        (
            describe,
            "a=1 b=1 agent:x",
            "a=1 b=1 agent:x",
            "wait, stamp",
        ),
    ] {
        let (mut spec, mut seen) = (
            spec(),
            observed(&["deployed a=1 b=1 agent:x"], Some("1-a"), live),
        );
        set(&mut spec.options, &mut seen);
        let plan = plan(&spec, &Ownership::Owned(token("1-a")), &seen, wanted).unwrap();
        assert_eq!(steps(&plan), expected, "{live} to {wanted}");
    }
}
