//! Whose a root or a part is.

use super::{deletes::destroying, *};

#[test]
fn a_create_takes_what_is_finished_only_if_asked_to_or_if_it_is_the_same_class() {
    for (spec, before, take_ownership, expected) in [
        (class(1), class(1), false, Some(State::Untracked)),
        (class(2), class(1), false, None),
        (class(2), class(1), true, Some(State::OutOfSync)),
        (plain(1), plain(1), false, None),
        (plain(2), plain(1), true, Some(State::OutOfSync)),
    ] {
        let spec = Spec {
            take_ownership,
            ..spec
        };
        let plan = World::after(&before)
            .plan(&spec, None, Phase::Apply, Related::default())
            .ok();
        assert_eq!(plan.as_ref().map(|plan| plan.state), expected);
        if let Some(plan) = plan {
            assert!(plan.token.unwrap().supersedes(Token::parse(OURS).as_ref()));
            assert_eq!(
                plan.record.token,
                Token::parse(OURS),
                "the last write changes hands"
            );
        }
    }
}

#[test]
fn a_part_that_is_not_ours_is_an_objection() {
    for (take_ownership, objections) in [(false, 1), (true, 0)] {
        let world = World {
            parts: vec![secret("cloud")],
            ..World::default()
        };
        let plan = world.create(&Spec {
            take_ownership,
            ..plain(1)
        });
        assert_eq!(plan.objections.len(), objections);
    }
}

#[test]
fn a_create_resumes_only_what_no_state_tracks_or_what_is_the_same() {
    use State::{Begun, Foreign, Interrupted};
    for (row, (spec, unfinished, is_noted, lease, expected)) in [
        // It timed out, and left a state.
        (
            plain as fn(u8) -> Spec,
            true,
            true,
            None,
            [Interrupted, Begun],
        ),
        (class, true, true, None, [Interrupted; 2]),
        // That state has let go of it, or an earlier release wrote it.
        (plain, true, false, None, [Interrupted; 2]),
        // It was killed, and then perhaps its retry too.
        (plain, true, true, Some("first"), [Interrupted; 2]),
        (plain, true, true, Some("later"), [Interrupted; 2]),
        // It was killed after its last write of the root.
        (plain, false, true, Some("first"), [Interrupted; 2]),
        (class, false, true, Some("first"), [Interrupted; 2]),
        // It finished, and then perhaps an update was killed.
        (plain, false, true, None, [Foreign; 2]),
        (plain, false, true, Some("later"), [Foreign; 2]),
        (plain, false, false, Some("later"), [Foreign; 2]),
    ]
    .into_iter()
    .enumerate()
    {
        let world = World::after(&spec(1)).record(|record| {
            let (lease, digest) = ("first".into(), spec(1).digest);
            record.create = is_noted.then_some(Create { lease, digest });
            (record.unfinished, record.protected) = (unfinished, !unfinished);
        });
        let world = World { lease, ..world };
        for (spec, expected) in [spec(1), spec(2)].iter().zip(expected) {
            match world.plan(spec, None, Phase::Apply, Related::default()) {
                Ok(plan) => assert_eq!(
                    (plan.state, plan.record.protected),
                    (expected, false),
                    "row {row}"
                ),
                Err(Error::Begun) => assert_eq!(expected, Begun, "row {row}"),
                Err(error) => assert!(
                    matches!((expected, error), (Foreign, Error::Exists)),
                    "row {row}"
                ),
            }
        }
    }
}

#[test]
fn another_management_cluster_counts_only_if_it_has_the_root_with_our_token() {
    let with =
        |token: &str| World::after(&plain(1)).record(|record| record.token = Token::parse(token));
    for (world, stored, live, is_refused) in [
        (World::default(), Some("home"), Some("other"), true),
        (with("1-ef"), Some("home"), Some("other"), true),
        (with(""), Some("home"), Some("other"), true),
        (with(OURS), Some("home"), Some("other"), false),
        (World::default(), Some("home"), Some("home"), false),
        (World::default(), Some("home"), None, false),
        (World::default(), None, Some("other"), false),
    ] {
        let world = World {
            cluster_uid: live,
            ..world
        };
        let prior = Prior {
            cluster_uid: stored.map(str::to_owned),
            ..prior(LastRefresh::Lost)
        };
        for phase in [Phase::Plan, Phase::Apply] {
            let plan = world.plan(&plain(1), Some(&prior), phase, Related::default());
            assert_eq!(
                matches!(plan, Err(Error::Elsewhere)),
                is_refused,
                "{plan:?}"
            );
        }
        for is_resumed in [false, true] {
            let remains = Remains {
                root: world.root.clone(),
                cluster_uid: live.map(str::to_owned),
                ..Remains::default()
            };
            assert_eq!(
                destroying(&plain(1), &prior, is_resumed, remains) == "Elsewhere",
                is_refused
            );
        }
    }
}

#[test]
fn a_secret_is_shared_by_those_who_give_it_the_same_content() {
    let theirs = |part: usize, edit: fn(&mut Object)| {
        let mut part = World::after(&plain(1)).parts.swap_remove(part);
        class(1).owner.mark(&mut part);
        edit(&mut part);
        vec![part]
    };
    let (same, rotated) = (
        theirs(2, |_| {}),
        theirs(2, |secret| secret.set(&["data", "key"], "dHdv")),
    );
    for (parts, objections) in [
        (same.clone(), 0),
        (rotated.clone(), 1),
        (theirs(2, |secret| secret.set(&["data", "more"], "dHdv")), 1),
        (theirs(0, |_pool| {}), 1),
    ] {
        let world = World {
            parts,
            ..World::default()
        };
        assert_eq!(world.create(&plain(1)).objections.len(), objections);
    }
    // Once it is shared, their marks are no drift. Their other value is, and either may write it.
    for (secret, state) in [(same, State::InSync), (rotated, State::OutOfSync)] {
        let mut world = World::after(&plain(1));
        world.parts.splice(2.., secret);
        let plan = world.update(&plain(1), Related::default());
        assert_eq!((plan.state, plan.objections.len()), (state, 0));
    }
}

#[test]
fn only_a_root_that_lists_a_secret_inherits_it() {
    let world = World::after(&class(1));
    let roots = Snapshot::from_iter(world.root);
    assert_eq!(
        destroy::heir(&secret("cloud"), &roots),
        Some(class(1).owner)
    );
    assert_eq!(destroy::heir(&secret("other"), &roots), None);
    assert_eq!(destroy::heir(&world.parts[0], &roots), None);
}
