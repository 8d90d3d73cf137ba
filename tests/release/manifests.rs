//! Plain manifests, alone and beside a chart.

use serde_json::json;

use crate::site::{Site, pool_definition};

#[test]
fn manifests_alone_have_a_record_pruning_and_drift_even_with_their_own_namespace() {
    let mut site = Site::new("alone");
    site.namespace = "alone-own".into();
    let home = "\u{feff}# saved on Windows\r\n---\r\napiVersion: v1\r\nkind: Namespace\r\nmetadata:\r\n  name: alone-own\r\n---\r\n";
    site.file("all.yaml", format!("{home}{}", pool_definition("alone")));
    let pool = |name: &str| {
        format!(
            r#"{{ apiVersion = "alone.example.com/v1", kind = "Pool", metadata = {{ name = "{name}" }}, spec = {{ size = 3, text = "{{{{ on }}}} \u0085\u007f\u2028" }} }}"#
        )
    };
    site.configure_bare(&format!(
        "manifests = [file(\"all.yaml\"), {}, {}]",
        pool("one"),
        pool("two")
    ));
    site.apply();
    assert_eq!(
        site.cluster
            .object("Pool.alone.example.com", "alone-own/one")["spec"],
        json!({"size": 3, "text": "{{ on }} \u{85}\u{7f}\u{2028}"})
    );
    site.helm(&["get", "manifest", "alone"])
        .assert_says("kind: Pool");
    site.assert_empty_plan();

    site.cluster.patch(
        "Pool.alone.example.com",
        "alone-own/one",
        &json!({"spec": {"size": 4}}),
    );
    site.configure_bare(&format!(
        "manifests = [file(\"all.yaml\"), {}]",
        pool("one")
    ));
    site.apply().assert_says("Pool alone-own/one: spec.size");
    assert!(!site.has("Pool.alone.example.com", "two"));
    site.destroy();
    assert!(site.cluster.get("Namespace", "alone-own").is_none());
    assert!(
        site.cluster
            .get("CustomResourceDefinition", "pools.alone.example.com")
            .is_none()
    );
}

#[test]
fn an_object_waits_for_the_crd_that_the_charts_operator_creates() {
    let site = Site::new("late");
    site.configure_cni(r#"manifests = [{ apiVersion = "late.example.com/v1", kind = "Pool", metadata = { name = "one" } }]"#);
    let running = site.spawn_apply();
    site.cluster
        .wait("Deployment", "late/late-operator", |operator| {
            operator["status"]["readyReplicas"] == 2
        });
    site.cluster.apply_yaml(&pool_definition("late"));
    running
        .wait()
        .assert_success()
        .assert_says("not served yet");
    assert!(site.has("Pool.late.example.com", "one"));
    site.assert_empty_plan();
}

#[test]
fn a_version_that_is_not_served_is_refused_before_any_write() {
    let site = Site::new("unserved");
    site.configure_bare(r#"manifests = [{ apiVersion = "policy/v1beta1", kind = "PodDisruptionBudget", metadata = { name = "old" } }]"#);
    site.apply_fails()
        .assert_says("does not serve PodDisruptionBudget in policy/v1beta1, only in policy/v1");
    assert!(site.records().is_empty());
}
