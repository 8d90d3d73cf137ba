//! The cluster answers, but one kind of the release does not. The apply that mends that must get through.

use lab::{Fault, When};
use serde_json::{Value, json};

use crate::site::{Site, object, object_chart};

/// `Pool` in these versions, of which the first is stored. One that starts with `-` is not served.
fn definition(site: &Site, versions: &[&str]) -> Value {
    let group = format!("{}.example.com", site.name);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name: &&str| json!({"name": name.trim_start_matches('-'), "served": !name.starts_with('-'), "storage": *name == versions[0], "schema": schema});
    let spec = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": "Pool", "plural": "pools"},
        "versions": versions.iter().map(version).collect::<Value>(),
    });
    let kind = "CustomResourceDefinition.apiextensions.k8s.io/v1";
    object(kind, &format!("pools.{group}"), json!({"spec": spec}))
}

fn pool(site: &Site, version: &str, name: &str, count: u8) -> Value {
    let kind = format!("Pool.{}.example.com/{version}", site.name);
    object(&kind, name, json!({"spec": {"size": count}}))
}

fn live_size(site: &Site, name: &str) -> Option<Value> {
    let kind = format!("Pool.{}.example.com", site.name);
    let live = site.cluster.get(&kind, &site.id(name))?;
    Some(live["spec"]["size"].clone())
}

#[test]
fn an_upgrade_mends_a_conversion_webhook_that_is_down_and_then_writes_and_prunes() {
    let (site, chart) = (Site::new("unconverted"), object_chart());
    let good = definition(&site, &["v1alpha1", "v1"]);
    let [same, edited, dropped] = ["same", "edited", "dropped"].map(|it| pool(&site, "v1", it, 1));
    site.configure_objects(&chart, &[&good, &same, &edited, &dropped], "");
    site.apply();

    let mut broken = good.clone();
    let service = json!({"service": {"namespace": site.namespace, "name": "absent"}});
    let webhook = json!({"clientConfig": service, "conversionReviewVersions": ["v1"]});
    broken["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    site.configure_objects(&chart, &[&broken, &same, &edited, &dropped], "");
    site.apply();
    let url = "/apis/unconverted.example.com/v1/namespaces/unconverted/pools/same";
    lab::eventually("the kind is down", || {
        (site.cluster.request("GET", url, &Value::Null).0 == 500).then_some(())
    });

    let edited = pool(&site, "v1", "edited", 2);
    site.configure_objects(
        &chart,
        &[&good, &same, &edited],
        "timeouts = { read = \"9s\" }\nwait = false",
    );
    site.apply()
        .assert_says("Pool in unconverted.example.com/v1 cannot be read: conversion webhook")
        .assert_says("Deletes: - Pool unconverted/dropped")
        .assert_says("~ Pool unconverted/edited ~ spec.size");
    let sizes = ["same", "edited", "dropped"].map(|name| live_size(&site, name));
    assert_eq!(sizes, [Some(json!(1)), Some(json!(2)), None]);
    site.assert_empty_plan();
}

#[test]
fn an_api_service_that_is_down_is_named_and_an_upgrade_mends_it() {
    // While one is down, no namespace of its cluster can be deleted.
    let (site, chart) = (Site::alone(lab::Cli::Tofu, 0), object_chart());
    site.cluster.apply(&definition(&site, &["v1"]));
    let pool = pool(&site, "v1", "p", 1);
    // With no Service, the API server serves the group itself.
    let (kind, name) = ("APIService", "v1.cilium.example.com");
    let spec = json!({"group": "cilium.example.com", "version": "v1", "groupPriorityMinimum": 1000, "versionPriority": 100});
    let labels = json!({"kube-aggregator.kubernetes.io/automanaged": "false"});
    let fields = json!({"metadata": {"labels": labels}, "spec": spec});
    let good = object("APIService.apiregistration.k8s.io/v1", name, fields);
    site.cluster.wait_for_condition(kind, name, "Available");
    site.configure_objects(&chart, &[&good, &pool], "take_ownership = true");
    site.apply();

    let mut broken = good.clone();
    broken["spec"]["service"] = json!({"namespace": "default", "name": "absent"});
    broken["spec"]["insecureSkipTLSVerify"] = true.into();
    let brief = "wait = false\ntimeouts = { read = \"9s\", delete = \"9s\" }";
    site.configure_objects(&chart, &[&broken, &pool], brief);
    site.apply();
    site.cluster.wait(kind, name, |live| {
        live["status"]["conditions"][0]["status"] == "False"
    });
    site.destroy_fails()
        .assert_says("its APIService is not available")
        .assert_says("keep_on_destroy = true");

    // This server's discovery stays stale, so the test ends here. One with a real Service recovers.
    site.configure_objects(&chart, &[&good, &pool], brief);
    site.apply().assert_says("its APIService is not available");
    assert!(site.cluster.object(kind, name)["spec"]["service"].is_null());
}

#[test]
fn a_release_whose_objects_may_not_be_read_can_be_forgotten() {
    let (mut site, chart) = (Site::new("unread"), object_chart());
    let (proxy, map) = (site.proxy(), object("ConfigMap", "m", json!({})));
    site.configure_objects(&chart, &[&map], "");
    site.apply();
    let maps = When::matching(|request| request.path.contains("/configmaps"));
    let _denial = proxy.inject(maps, Fault::Status(403));
    site.configure_objects(&chart, &[&map], "keep_on_destroy = true");
    site.apply();
    site.destroy();
    assert!(site.has("ConfigMap", "m") && !site.is_in_state());
}

#[test]
fn one_apply_moves_an_object_off_the_version_that_it_retires() {
    let (site, chart) = (Site::new("retiring"), object_chart());
    for (versions, count) in [(&["v1alpha1"][..], 1), (&["v1", "-v1alpha1"], 2)] {
        let pool = pool(&site, versions[0], "p", count);
        site.configure_objects(&chart, &[&definition(&site, versions), &pool], "");
        site.apply();
    }
    assert_eq!(live_size(&site, "p"), Some(json!(2)));
}
