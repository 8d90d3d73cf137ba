//! The plans of a delete.

use super::*;

pub fn destroying(spec: &Spec, prior: &Prior, is_resumed: bool, remains: Remains) -> String {
    let plan = format!(
        "{:?}",
        destroy::plan(&spec.owner, prior, is_resumed, remains)
    );
    plan.split(['(', ')', ' ']).nth(1).unwrap().to_owned()
}

#[test]
fn every_destroy_is_named() {
    let (nothing, done) = (World::default(), World::after(&plain(1)));
    let with = |edit: fn(&mut Record)| done.clone().record(edit);
    let protected = with(|record| record.protected = true);
    for (world, has_leftovers, is_resumed, expected) in [
        (nothing.clone(), false, false, "Gone"),
        (nothing.clone(), true, false, "Delete"),
        (nothing, true, true, "Resumed"),
        (done.clone(), false, false, "Delete"),
        (done.clone(), false, true, "Reopen"),
        (
            with(|record| record.unfinished = true),
            false,
            true,
            "Resumed",
        ),
        (
            with(|record| record.token = Token::parse("3-cd")),
            false,
            false,
            "Superseded",
        ),
        (protected.clone(), false, false, "Protected"),
        (protected.terminating(), false, false, "Delete"),
        (
            done.clone()
                .root(|root| root.set(&["spec", "paused"], true)),
            false,
            false,
            "Paused",
        ),
    ] {
        let remains = Remains {
            root: world.root,
            has_leftovers,
            ..Remains::default()
        };
        assert_eq!(
            destroying(&plain(1), &prior(LastRefresh::InSync), is_resumed, remains),
            expected
        );
    }
    for (unfinished, expected) in [(false, "Protected"), (true, "Delete")] {
        let prior = Prior {
            protected: true,
            unfinished,
            ..prior(LastRefresh::InSync)
        };
        let remains = Remains {
            root: done.root.clone(),
            ..Remains::default()
        };
        assert_eq!(destroying(&plain(1), &prior, false, remains), expected);
    }
}

#[test]
fn a_class_goes_after_its_clusters_and_without_the_templates_of_others() {
    let (spec, prior) = (class(1), prior(LastRefresh::InSync));
    let world = World::after(&spec);
    let plan = |clusters, template| {
        let remains = Remains {
            root: world.root.clone(),
            clusters,
            templates: Snapshot::from_iter([template]),
            ..Remains::default()
        };
        destroy::plan(&spec.owner, &prior, false, remains)
    };
    let (mut user, ours) = (cluster("one", "v1.33.1"), world.parts[0].clone());
    assert!(matches!(
        plan(vec![user.clone()], ours.clone()),
        Err(Error::InUse(_))
    ));
    user.set(&["metadata", "deletionTimestamp"], "now");
    assert!(
        matches!(plan(vec![user], ours), Ok(Destroy::Delete { leaving, propagation: Propagation::Background, .. }) if leaving.len() == 1)
    );
    assert!(matches!(
        plan(Vec::new(), template(1)),
        Ok(Destroy::Delete {
            propagation: Propagation::Orphan,
            ..
        })
    ));
}

#[test]
fn the_delete_before_a_retry_lets_go_of_the_root() {
    let world = World::after(&plain(1)).record(|record| {
        let (lease, digest) = ("first".into(), plain(1).digest);
        (record.create, record.unfinished) = (Some(Create { lease, digest }), true);
    });
    let remains = Remains {
        root: world.root.clone(),
        ..Remains::default()
    };
    let plan = destroy::plan(&plain(1).owner, &prior(LastRefresh::InSync), true, remains);
    let Ok(Destroy::Reopen(_, released)) = plan else {
        panic!("{plan:?}")
    };
    let retry = world.record(|record| *record = released).create(&plain(2));
    assert_eq!(retry.state, State::Interrupted);
}
