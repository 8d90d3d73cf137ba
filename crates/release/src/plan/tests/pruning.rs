//! What a plan deletes or leaves alone, and when.

use super::*;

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
fn an_apply_deletes_nothing_that_may_have_come_after_its_plan() {
    let revision_of_b = revision("b=1");
    let added = ["superseded a=1", "deployed a=1 b=1"];
    let listed = ["deployed a=1 b=1", "failed a=3 b=1"];
    for (history, revision, was_whole, set_aside, is_deleted) in [
        (added, 1, true, false, false),
        (added, 2, true, false, true),
        (added, 2, false, false, true),
        (added, 2, false, true, false),
        (listed, 1, true, false, true),
        (listed, 1, true, true, false),
        // The plan may have found `b` missing, or someone else's.
        (listed, 1, false, false, false),
    ] {
        let b = revision_of_b.objects.iter().filter(|_| set_aside);
        let reviewed = Some(crate::Reviewed {
            revision,
            since: None,
            was_whole,
            set_aside: b.map(Object::to_string).collect(),
        });
        let (spec, seen) = (
            Spec { reviewed, ..spec() },
            observed(&history, None, "a=1 b=1"),
        );
        match plan(&spec, &Ownership::Imported, &seen, "a=2") {
            Ok(plan) if is_deleted => assert!(steps(&plan).contains("delete b")),
            Err(Error::Unreviewed(objects)) if !is_deleted => assert_eq!(objects[0].name, "b"),
            _ => panic!("{history:?} {revision} {was_whole} {set_aside}"),
        }
    }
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
