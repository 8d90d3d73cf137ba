//! The plans of a rollback and of an uninstall.

use super::*;
use crate::gates::Failure;

#[test]
fn a_rollback_writes_the_deployed_revision_again_and_prunes_what_the_failure_added() {
    let seen = observed(
        &["deployed a=1 b=1", "failed a=2 b=1 c=1 adopted=1"],
        None,
        "a=2 b=1 c=1 adopted=1",
    );
    let plan = with_planner(&spec(), &seen, |planner| {
        planner.rollback(
            None,
            revision("a=1 b=1"),
            &[revision("adopted=1").objects[0].key()].into(),
        )
    });
    assert_eq!(
        steps(&plan),
        "create v3, apply a, wait, delete c, Rollback to 1, trim 1"
    );
    assert_eq!(plan.revision.record.info.status, Status::PendingRollback);
}

#[test]
fn a_plan_names_what_its_rollback_would_delete_of_earlier_attempts() {
    let wanted = "a=2 made=1 adopted=1 orphan=1 new=1";
    let mut seen = observed(
        &["deployed a=1", "failed a=2 made=1 adopted=1"],
        None,
        "a=2 made=1 adopted=1 orphan=1",
    );
    let created = ["metadata", "creationTimestamp"];
    let attempt = seen.history.entries.get_mut(&2).unwrap();
    attempt.secret.set(&created, "2026-01-02T00:00:00Z");
    for mut object in revision("made=1 adopted=1 orphan=1").objects {
        let day = if object.name() == "adopted" { 1 } else { 2 };
        object.set(&created, format!("2026-01-0{day}T00:00:00Z"));
        seen.live.insert(object);
    }
    let mut spec = spec();
    let mut upgrade = plan(&spec, &Ownership::Imported, &seen, wanted).unwrap();
    for (crds, expected) in [
        ("", &["a", "adopted", "orphan"][..]),
        ("made=1", &["a", "adopted", "made", "orphan"]),
    ] {
        upgrade.revision.crds = revision(crds).objects;
        let spared = rollback::spared(&id(), &seen, &upgrade).into_iter();
        assert_eq!(spared.map(|key| key.name).collect::<Vec<_>>(), expected);
    }

    for (atomic, expected) in [(false, &[][..]), (true, &["made"])] {
        spec.options.atomic = atomic;
        let plan = plan(&spec, &Ownership::Imported, &seen, wanted).unwrap();
        let at_stake = rollback::at_stake(&id(), &spec.options, &seen, &plan);
        let names: Vec<_> = at_stake.iter().map(|object| &object.name).collect();
        assert_eq!(names, expected);
    }
}

#[test]
fn only_a_failed_upgrade_that_may_still_write_is_undone() {
    use Status::{Deployed, Failed};
    use apiserver::Error::{Cancelled, LeaseLost, TimedOut};

    let late = || TimedOut { pending: vec![] };
    let canary = Error::Gate(Failure::Canary(Box::new(Failure::Cluster(late()))));
    let ctrl_c = Cancelled { pending: vec![] }.into();
    let lost = LeaseLost { lease: "l".into() }.into();
    let late = late().into();
    let (upgrade, install, both) = ("deployed a=1", "failed a=1", "atomic cleanup");
    for (before, after, error, set, expected) in [
        (upgrade, Failed, &late, "", (false, false)),
        (upgrade, Failed, &late, "atomic", (true, false)),
        (upgrade, Failed, &late, "cleanup", (false, true)),
        (upgrade, Failed, &late, both, (true, true)),
        (upgrade, Failed, &canary, "", (true, false)),
        (upgrade, Failed, &ctrl_c, both, (false, false)),
        (upgrade, Failed, &lost, both, (false, false)),
        // A repair writes no revision.
        (upgrade, Deployed, &late, both, (false, false)),
        (install, Failed, &late, both, (false, false)),
    ] {
        let options = Options {
            atomic: set.contains("atomic"),
            cleanup_on_fail: set.contains("cleanup"),
            ..Options::default()
        };
        let (history, mut record) = (observed(&[before], None, "").history, Record::default());
        record.info.status = after;
        let undo = rollback::Undo::after(error, &record, &history, &options);
        let found = (undo.rolls_back, undo.cleans_up);
        assert_eq!(found, expected, "{before}, {after}, {error:?}, {set}");
    }
}

#[test]
fn an_uninstall_deletes_the_newest_record_last() {
    let cases: [(&[&str], &str, bool, &str); 5] = [
        (
            &["superseded z=1", "deployed a=1", "failed b=1"],
            "a=1 b=1",
            true,
            "update v3, delete a b, delete v1 v2 v3",
        ),
        (
            &["deployed a=1", "uninstalling a=1"],
            "a=1",
            true,
            "delete a, delete v1 v2",
        ),
        (
            &["deployed a=1 hook:pre-delete hook:post-delete"],
            "a=1",
            true,
            "update v1, pre-delete, update v1, observe, delete a, post-delete, delete v1",
        ),
        (
            &["deployed a=1 hook:pre-delete hook:post-delete"],
            "a=1",
            false,
            "delete a, delete v1",
        ),
        (
            &["deployed ns:home a=1"],
            "ns:home a=1",
            true,
            "update v1, delete a, delete home",
        ),
    ];
    for (revisions, live, can_create, expected) in cases {
        let plan = uninstall(
            &id(),
            &observed(revisions, None, live),
            &spec().options,
            can_create,
        );
        assert_eq!(steps(&plan), expected, "{revisions:?}");
    }
}

#[test]
fn an_aggregated_role_is_deleted_before_its_members() {
    let role = |name: &str, rule: serde_json::Value| {
        manifest::Object::from(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}, "aggregationRule": rule,
        }))
    };
    let [whole, member] = [role("whole", json!({})), role("member", json!(null))];
    let Some(Step::Delete { stages, .. }) = Step::delete(vec![&member, &whole], true) else {
        panic!("nothing is deleted");
    };
    assert_eq!(stages, [[whole], [member]]);
}

#[test]
fn a_rollback_leaves_what_another_release_has_taken() {
    let mut seen = observed(&["deployed a=1 moved=1", "failed a=2"], None, "a=2");
    let mut moved = revision("moved=2").objects.remove(0);
    objects::mark(&mut moved, &"home/other".parse().unwrap());
    seen.live.insert(moved.clone());
    let plan = with_planner(&spec(), &seen, |planner| {
        planner.rollback(None, revision("a=1 moved=1"), &[].into())
    });
    assert_eq!(
        steps(&plan),
        "create v3, apply a, wait, Rollback to 1, trim 1"
    );
    assert_eq!(plan.left_alone, [moved.key()].into());
}
