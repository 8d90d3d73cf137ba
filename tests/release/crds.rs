//! The CRDs of a chart's `crds/` folder, from one version of the chart to the next.

use lab::chart;
use serde_json::{Value, json};

use crate::{
    fields::route_definition,
    site::{Site, object, path},
};

#[test]
fn a_stale_crd_is_a_warning_until_it_may_be_upgraded() {
    let site = Site::new("stale");
    let version = |served: &str, spec: Value| {
        let properties = spec
            .as_object()
            .unwrap()
            .keys()
            .map(|key| (key.clone(), json!({"type": "string"})));
        let crd = route_definition("stale", &[served], &properties.collect()).to_string();
        let route = object(
            &format!("Route.stale.example.com/{served}"),
            "r",
            json!({"spec": spec}),
        )
        .to_string();
        chart::write(
            "app",
            "1.0.0",
            &[("crds/route.yaml", &crd), ("templates/route.yaml", &route)],
        )
    };
    let (old, new, other) = (
        version("v1", json!({"a": "1"})),
        version("v1", json!({"a": "1", "b": "2"})),
        version("v2", json!({"a": "1"})),
    );
    let spec = || {
        site.cluster
            .object("Route.stale.example.com", &site.id("r"))["spec"]
            .clone()
    };
    site.configure(path(&old), "wait = false");
    site.apply().assert_never_says("Stale");

    site.configure(path(&new), "wait = false");
    site.apply()
        .assert_says("Stale CRDs")
        .assert_says("- CustomResourceDefinition routes.stale.example.com");
    assert_eq!(spec(), json!({"a": "1"}));
    site.assert_empty_plan();

    site.configure(path(&new), "wait = false\nupgrade_crds = true");
    site.apply()
        .assert_never_says("Stale")
        .assert_says("spec.properties.b.type");
    assert_eq!(spec(), json!({"a": "1", "b": "2"}));

    site.configure(path(&other), "wait = false\nupgrade_crds = true");
    site.plan_fails()
        .assert_says("may still store objects as v1");
}

#[test]
fn upgrade_crds_covers_the_names_and_the_conversion_too() {
    let site = Site::new("converted");
    let version = |edit: &dyn Fn(&mut Value)| {
        let mut crd = route_definition("converted", &["v1"], &json!({}));
        edit(&mut crd["spec"]);
        chart::write("app", "1.0.0", &[("crds/route.yaml", &crd.to_string())])
    };
    let client = json!({"service": {"namespace": "converted", "name": "hook"}});
    let webhook = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    let old = version(&|spec| spec["conversion"] = webhook.clone());
    let new = version(&|spec| spec["names"]["shortNames"] = json!(["cvt"]));
    site.configure(path(&old), "wait = false");
    site.apply();
    site.configure(path(&new), "wait = false");
    site.plan().assert_says("Stale CRDs");

    site.configure(path(&new), "wait = false\nupgrade_crds = true");
    site.apply().assert_says("- spec.conversion.strategy");
    let live = site
        .cluster
        .object("CustomResourceDefinition", "routes.converted.example.com");
    assert_eq!(
        (
            &live["spec"]["names"]["shortNames"],
            &live["spec"]["conversion"]
        ),
        (&json!(["cvt"]), &json!({"strategy": "None"}))
    );
}
