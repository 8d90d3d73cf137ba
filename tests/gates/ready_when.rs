//! `ready_when`.

use lab::Cli;
use serde_json::json;

use crate::{
    site::{Site, pool_definition},
    waits::wait_until_lease_says,
};

const SERVICE: &str = r#"manifests = [{
  apiVersion = "v1", kind = "Service", metadata = { name = "ingress" }, spec = { type = "LoadBalancer", ports = [{ port = 80 }] }
}]"#;

#[test]
fn it_waits_for_a_kind_an_object_its_generation_and_a_field_also_when_added_later() {
    let site = Site::with(Cli::Terraform, "when");
    site.configure_bare(SERVICE);
    site.apply();
    site.configure_bare(&format!(
        r#"{SERVICE}
        ready_when = [
          {{ kind = "Pool", name = "main", condition = "Ready" }},
          {{ kind = "Service", name = "ingress", field = "status.loadBalancer.ingress[0].ip" }},
        ]"#
    ));
    let apply = site.spawn_apply();
    wait_until_lease_says(&site, "Pool main, whose kind the cluster does not serve");
    site.cluster.apply_yaml(&pool_definition("when"));
    let pool = |size: u8, observed: u8| {
        let ready = json!({"type": "Ready", "status": "True", "observedGeneration": observed});
        site.cluster.apply(&json!({
            "apiVersion": "when.example.com/v1", "kind": "Pool", "metadata": {"name": "main", "namespace": "when"},
            "spec": {"size": size}, "status": {"conditions": [ready]},
        }));
    };
    pool(1, 0);
    wait_until_lease_says(
        &site,
        "Pool when/main has a status for generation 0, and is at 1\nService when/ingress has no status.loadBalancer",
    );
    site.cluster.patch_status(
        "Service",
        "when/ingress",
        &json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}),
    );
    pool(2, 2);
    apply.wait().assert_success();
    assert_eq!(site.history(), ["deployed"]);
    site.assert_empty_plan();
}

#[test]
fn bad_settings_of_any_gate_are_refused_with_the_way_to_write_them() {
    let site = Site::new("bad-gates");
    site.configure_bare(&format!(
        r#"{SERVICE}
        ready_when    = [{{ kind = "Pod", name = "a" }}, {{ kind = "Pod", name = "a", field = "status.ips[*]" }}]
        network_check = {{ nodes = 0 }}
        canary        = {{ node_selector = {{ a = "b" }}, soak = "10m" }}"#
    ));
    site.plan_fails()
        .assert_says("`field` cannot be read from character 11 on")
        .assert_says("`nodes` must be from 1 to 20")
        .assert_says("The soak takes 600 s, but an update may take only 300 s");
}
