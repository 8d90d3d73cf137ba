use lab::{Cli, Cluster, Proxy};

use crate::site::{CORE, METAL, Published, Site};

#[test]
fn what_cannot_work_is_refused_before_any_write() {
    let cluster = Cluster::with_nodes(1);
    let proxy = Proxy::start(&cluster);
    let site = Site::new(Cli::Terraform, proxy.provider_block());

    let asking = |more| Some(Published { more, ..METAL });
    site.configure(
        Published {
            more: "# ${B} ${A}",
            ..CORE
        },
        asking("# ${C}"),
        "",
    );
    let output = site.plan_fails();
    output.assert_says("cluster-api needs these in `substitutions`: A, B");
    output.assert_says("infrastructure-metal needs these in `substitutions`: C");

    site.configure(
        Published {
            contract: "v1beta1",
            ..CORE
        },
        Some(METAL),
        "",
    );
    site.plan_fails()
        .assert_says("keeps the contract v1beta2, which a core of v1beta1 cannot drive");

    site.configure(
        CORE,
        None,
        r#"ipam = { in-clutser = { version = "v1.0.0" } }"#,
    );
    site.plan_fails()
        .assert_says("names that need none: in-cluster");

    let mirror = lab::Repository::start();
    let url = mirror.url().replace("//", "//user:canary@");
    site.configure(
        CORE,
        None,
        &format!(r#"addon = {{ helm = {{ version = "v1.0.0", source = "{url}/m" }} }}"#),
    );
    site.plan_fails()
        .assert_says("Cannot read metadata.yaml of addon-helm v1.0.0")
        .assert_says("404");
    assert!(
        mirror
            .requests()
            .contains(&"/m/v1.0.0/metadata.yaml".to_owned())
    );

    site.configure(
        CORE,
        asking("{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: own}}"),
        "",
    );
    let output = site.apply_fails();
    output.assert_says("Error: The cluster has no cert-manager");
    output.assert_says(r#"resource "kaas_cni_release" "cert_manager""#);

    site.configure(CORE, None, "");
    site.plan_json();
    site.publish(Published {
        more: "# edited",
        ..CORE
    });
    site.run(&["apply", "saved.tfplan"])
        .assert_failure()
        .assert_says("digests");
    assert_eq!(proxy.writes().len(), 0);

    site.apply();
    proxy.clear();
    for (core, words) in [
        (CORE.at("v1.15.0"), "Apply a `version` of v1.14 first"),
        (CORE.at("v1.10.0"), "cannot go back to v1.10.0"),
        (
            Published {
                served: &["v1"],
                ..CORE.at("v1.12.0")
            },
            "would drop v1beta2 from the CRD clusters.cluster.x-k8s.io",
        ),
    ] {
        site.configure(core, None, "");
        site.plan_fails().assert_says(words);
    }
    assert_eq!(proxy.writes().len(), 0);
}
