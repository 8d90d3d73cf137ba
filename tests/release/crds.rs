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
