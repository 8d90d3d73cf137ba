//! The arguments that come from `helm_release`, and `patches`.

use lab::Image;
use serde_json::{Value, json};

use crate::site::{Site, object, object_chart, workload};

#[test]
fn force_update_replaces_what_cannot_be_updated_but_never_a_claim() {
    let (site, chart) = (Site::new("forced"), object_chart());
    let secret = |kind: &str| {
        object(
            "Secret",
            "s",
            json!({"type": kind, "stringData": {"a": "b"}}),
        )
    };
    let claim = |mode: &str| {
        object(
            "PersistentVolumeClaim",
            "c",
            json!({"spec": {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}}),
        )
    };
    site.configure_objects(
        &chart,
        &[&secret("a"), &claim("ReadWriteOnce")],
        "force_update = true",
    );
    site.apply();
    site.configure_objects(
        &chart,
        &[&secret("b"), &claim("ReadWriteOnce")],
        "force_update = true",
    );
    site.apply().assert_says("Deletes: -/+ Secret forced/s");
    assert_eq!(site.cluster.object("Secret", &site.id("s"))["type"], "b");
    site.configure_objects(
        &chart,
        &[&secret("b"), &claim("ReadWriteMany")],
        "force_update = true",
    );
    site.apply_fails()
        .assert_says("PersistentVolumeClaim forced/c: spec");
}

#[test]
fn cleanup_on_fail_deletes_only_what_the_upgrade_made() {
    let (site, chart) = (Site::new("cleanup"), object_chart());
    let (old, mut new) = (
        object("ConfigMap", "old", json!({})),
        workload("Deployment", "new", json!({})),
    );
    new["spec"]["template"]["spec"]["containers"][0]["image"] = "cleanup-broken".into();
    site.cluster.set_image("cleanup-broken", Image::NeverPulls);
    site.configure_objects(&chart, &[&old], "");
    site.apply();
    site.configure_objects(&chart, &[&old, &new], "cleanup_on_fail = true\ntimeout = 8");
    site.apply_fails()
        .assert_says("had made: - Deployment cleanup/new");
    assert!(site.has("ConfigMap", "old") && !site.has("Deployment", "new"));
}

#[test]
fn the_other_arguments_do_what_they_do_in_helm_release() {
    let (site, chart) = (Site::new("parity"), object_chart());
    let (app, map) = (
        workload("Deployment", "app", json!({})),
        object("ConfigMap", "m", json!({"data": {"a": "before"}})),
    );
    let generation =
        || site.cluster.object("Deployment", &site.id("app"))["metadata"]["generation"].clone();
    let description =
        || site.helm(&["status", "parity", "-o", "json"]).json()["info"]["description"].clone();
    let idle = "lint = true\ndisable_crd_hooks = true\ndisable_openapi_validation = true\nreset_values = true\nreplace = true\nrecreate_pods = true";
    site.configure_objects(
        &chart,
        &[&app, &map],
        &format!("{idle}\ndescription = \"first\""),
    );
    site.apply();
    let metadata = site.release()["metadata"].clone();
    assert_eq!(
        [
            &metadata["chart"],
            &metadata["revision"],
            &metadata["values"],
            &description()
        ],
        [&json!("objects"), &json!(1), &json!(""), &json!("first")]
    );
    assert!(metadata["first_deployed"].as_i64() > Some(1_700_000_000));

    site.configure_objects(
        &chart,
        &[&app, &map],
        &format!("{idle}\ndescription = \"second\""),
    );
    site.apply();
    assert_eq!(
        (description(), generation(), site.records().len()),
        (json!("second"), json!(1), 1)
    );

    let rewrite = r#"postrender = { binary_path = "/usr/bin/sed", args = ["s/before/after/"] }
        patches = [{ kind = "ConfigMap", name = "m", patch = { data = { b = "patched" } } }]"#;
    site.configure_objects(&chart, &[&app, &map], &format!("{idle}\n{rewrite}"));
    site.apply()
        .assert_says("Restarts: ! Deployment parity/app");
    assert_eq!(
        (site.data("m"), generation()),
        (json!({"a": "after", "b": "patched"}), json!(2))
    );
    site.assert_empty_plan();
}

#[test]
fn an_empty_namespace_is_the_default_one_and_replaces_nothing() {
    let (mut site, chart) = (Site::new("no-namespace"), object_chart());
    let uid = |site: &Site| -> Value {
        site.cluster.object("ConfigMap", "default/no-namespace")["metadata"]["uid"].clone()
    };
    let mut uids = Vec::new();
    for namespace in ["", "default"] {
        site.namespace = namespace.into();
        site.configure_objects(
            &chart,
            &[&object("ConfigMap", "no-namespace", json!({}))],
            "",
        );
        site.apply();
        uids.push(uid(&site));
    }
    assert_eq!(
        (&uids[0], &site.release()["id"]),
        (&uids[1], &json!("default/no-namespace"))
    );
}
