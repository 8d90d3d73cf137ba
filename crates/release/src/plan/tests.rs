//! The planner on plain values: a history, what is live, and what is wanted.

mod claims;
mod pruning;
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
