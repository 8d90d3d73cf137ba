//! The state that a plan names, and the order of its steps.

use super::*;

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
