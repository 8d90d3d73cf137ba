//! The scenarios on any management cluster that has Cluster API v1.11 or later, kubeadm's providers
//! and the in-memory test infrastructure. `make testacc KUBECONFIG=<file>` runs them.
//!
//! Each works in a new namespace `kaas-testacc-*`, which a failure leaves behind to be looked at.

use lab::{Cli, Version};

use crate::{
    fixtures::Class,
    forecast, scenarios,
    site::{Site, TENANT},
    topology, waves,
};

fn run(cli: Cli, version: Version, scenario: fn(&Site)) {
    let site = Site::on_real_controllers(cli, version);
    scenario(&site);
    site.client.delete("Namespace", &site.namespace);
}

#[test]
#[ignore = "needs real controllers"]
fn life_from_a_class() {
    run(Cli::Tofu, Version::V1beta2, scenarios::life_from_a_class);
}

#[test]
#[ignore = "needs real controllers"]
fn life_from_a_class_written_in_v1beta1() {
    run(
        Cli::Terraform,
        Version::V1beta1,
        scenarios::life_from_a_class,
    );
}

#[test]
#[ignore = "needs real controllers"]
fn life_from_manifests() {
    run(
        Cli::Terraform,
        Version::V1beta2,
        scenarios::life_from_manifests,
    );
}

#[test]
#[ignore = "needs real controllers"]
fn life_from_manifests_written_in_v1beta1() {
    run(Cli::Tofu, Version::V1beta1, scenarios::life_from_manifests);
}

#[test]
#[ignore = "needs real controllers"]
fn class_and_tenant_change_together() {
    run(
        Cli::Tofu,
        Version::V1beta2,
        scenarios::class_and_tenant_change_together,
    );
}

#[test]
#[ignore = "needs real controllers"]
fn import_from_a_class() {
    run(Cli::Tofu, Version::V1beta2, scenarios::import_from_a_class);
}

#[test]
#[ignore = "needs real controllers"]
fn import_from_manifests() {
    run(
        Cli::Terraform,
        Version::V1beta2,
        scenarios::import_from_manifests,
    );
}

#[test]
#[ignore = "needs real controllers"]
fn a_timeout_resumes_and_a_lasting_reconcile_failure_is_reported() {
    run(Cli::Tofu, Version::V1beta2, |site| {
        let class = site.class(&Class::default(), "");
        site.configure(&[&class, &site.tenant("timeouts = { create = \"6s\" }")]);
        site.apply_fails().assert_says("└─");
        let uid = site.cluster()["metadata"]["uid"].clone();
        site.configure(&[&class, &site.tenant("")]);
        site.apply();
        assert_eq!(site.attributes(TENANT)["uid"], uid);

        site.configure(&[
            &site.class(
                &Class {
                    command: "{{ fail `nonsense` }}",
                    ..Class::default()
                },
                "",
            ),
            &site.tenant(""),
        ]);
        site.apply_fails()
            .assert_says("cannot be reconciled")
            .assert_says("nonsense");
        site.configure(&[&class, &site.tenant("")]);
        site.apply();
        site.assert_empty_plan();
        site.destroy();
        site.assert_nothing_left();
    });
}

#[test]
#[ignore = "needs real controllers"]
fn pools_are_held_ordered_and_replaced() {
    run(
        Cli::Tofu,
        Version::V1beta2,
        topology::pools_are_held_ordered_and_replaced,
    );
}

#[test]
#[ignore = "needs real controllers"]
fn every_edit_takes_what_its_plan_said() {
    run(
        Cli::Tofu,
        Version::V1beta2,
        forecast::every_edit_takes_what_its_plan_said,
    );
}

#[test]
#[ignore = "needs real controllers"]
fn waves_through_a_halt_a_revert_and_a_kill() {
    run(
        Cli::Terraform,
        Version::V1beta2,
        waves::through_a_halt_a_revert_and_a_kill,
    );
}
