//! The checks of a tenant, and what its plan keeps of what is live.

use super::*;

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
