//! Fail, edit, and run again: a corrected configuration converges, and a destroy ends.

use lab::{Fault, Image, When, chart};
use serde_json::json;

use crate::site::{RELEASE, Site, path, plain_chart, pool_definition};

fn job(name: &str, annotations: &str) -> String {
    format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: {name}, annotations: {{ {annotations} }} }}\nspec:\n  backoffLimit: 0\n  \
         template:\n    spec: {{restartPolicy: Never, containers: [{{name: c, image: '{{{{ .Values.image }}}}'}}]}}\n"
    )
}

#[test]
fn a_retry_that_fails_before_it_writes_forgets_nothing_and_a_corrected_job_runs() {
    let mut site = Site::new("mended");
    let proxy = site.proxy();
    site.cluster.set_image("mended-bad", Image::Crashes);
    let chart = chart::write(
        "job",
        "1.0.0",
        &[("templates/job.yaml", &job("migrate", ""))],
    );
    let configure = |image: &str| {
        site.configure(
            path(&chart),
            &format!("wait_for_jobs = true\nvalues = {{ image = {image:?} }}"),
        );
    };
    configure("mended-bad");
    site.apply_fails().assert_says("Job mended/migrate failed");

    let denial = proxy.inject(When::matching(lab::Request::is_write), Fault::Status(403));
    site.apply_fails().assert_says("HTTP 403");
    denial.lift();
    assert_eq!(site.instance(RELEASE).unwrap()["status"], "tainted");

    configure("mended-good");
    site.apply();
    site.cluster
        .wait_for_condition("Job", "mended/migrate", "Complete");

    // A Job that a deployed revision has run is not run again unasked, and that refusal blocks no destroy.
    configure("mended-other");
    site.plan().assert_says("changes immutable fields");
    site.destroy();
    assert!(site.records().is_empty());
}

#[test]
fn a_retry_with_other_manifests_is_not_told_that_it_will_be_refused() {
    let mut site = Site::new("unlike");
    let proxy = site.proxy();
    let configure = |name: &str| {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
        site.configure_bare(&format!("manifests = [{map}]"));
    };
    let is_first = |request: &lab::Request| request.is_write() && request.path.contains("/first");
    proxy.inject(When::matching(is_first), Fault::Status(400));
    configure("first");
    site.apply_fails();
    configure("second");
    site.apply()
        .assert_says("The next apply resumes it")
        .assert_never_says("will refuse");
    assert!(site.has("ConfigMap", "second"));
}

#[test]
fn a_retry_under_a_name_that_is_unknown_at_plan_leaves_no_ghost() {
    let site = Site::new("renamed");
    site.cluster.set_image("renamed-bad", Image::Crashes);
    let chart = chart::write("job", "1.0.0", &[("templates/job.yaml", &job("first", ""))]);
    site.configure(
        path(&chart),
        "wait_for_jobs = true\nvalues = { image = \"renamed-bad\" }",
    );
    site.apply_fails();
    site.write(&format!(
        "{}\nresource \"terraform_data\" \"name\" {{ input = \"second\" }}\nresource \"kaas_cni_release\" \"it\" {{\n\
         name = terraform_data.name.output\nnamespace = \"renamed\"\nchart = {:?}\nvalues = {{ image = \"good\" }}\n}}",
        site.cluster.provider_block(),
        path(&chart)));
    site.apply();
    assert_eq!(site.records(), ["sh.helm.release.v1.second.v1"]);
}

#[test]
fn a_hook_may_delete_what_cannot_be_updated_and_an_object_outlives_the_hook_of_its_name() {
    let hook = |event: &str, name: &str| {
        format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  annotations: \
         {{helm.sh/hook: {event}, helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'}}\n"
        )
    };
    let objects = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: fixed}\nimmutable: true\ndata: {a: '{{ .Values.a }}'}\n\
                   ---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: before}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: after}\n";
    let hooks = hook("pre-upgrade", "fixed")
        + &hook("pre-upgrade", "before")
        + &hook("post-upgrade", "after");
    let chart = chart::write(
        "twins",
        "1.0.0",
        &[
            ("templates/objects.yaml", objects),
            ("templates/hooks.yaml", &hooks),
        ],
    );
    let site = Site::new("twins");
    for value in [1, 2] {
        site.configure(path(&chart), &format!("values = {{ a = {value} }}"));
        site.apply();
    }
    assert_eq!(site.data("fixed")["a"], "2");
    assert!(site.has("ConfigMap", "before") && site.has("ConfigMap", "after"));
    site.assert_empty_plan();
}

#[test]
fn a_hook_that_is_deleted_has_not_passed_and_a_destroy_can_skip_it() {
    let site = Site::new("skipped");
    site.cluster.set_image("skipped-hangs", Image::Hangs);
    let hook = job("last", "helm.sh/hook: pre-delete")
        .replace("backoffLimit: 0", "ttlSecondsAfterFinished: 0");
    let chart = chart::write("hooked", "1.0.0", &[("templates/hook.yaml", &hook)]);
    let values = "values = { image = \"skipped-hangs\" }";
    site.configure(path(&chart), values);
    site.apply();
    let destroying = site.spawn(&["destroy", "-auto-approve"]);
    site.cluster
        .wait("Job", "skipped/last", |job| job["status"]["active"] == 1);
    site.cluster.delete("Job", "skipped/last");
    destroying
        .wait()
        .assert_failure()
        .assert_says("was deleted before it was seen to succeed")
        .assert_says("disable_webhooks = true");

    site.configure(path(&chart), &format!("{values}\ndisable_webhooks = true"));
    site.apply();
    site.destroy();
    assert!(site.records().is_empty());
}

#[test]
fn a_webhook_of_its_own_that_is_down_blocks_no_destroy() {
    let site = Site::new("guarded");
    let labels = json!({"guarded": "yes"});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m", "labels": labels}});
    let webhook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "guarded"},
        "webhooks": [{
            "name": "guarded.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "objectSelector": {"matchLabels": labels},
            "clientConfig": {"service": {"namespace": "guarded", "name": "absent"}},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["DELETE"]}],
        }],
    });
    let pool = json!({"apiVersion": "guarded.example.com/v1", "kind": "Pool", "metadata": {"name": "p", "labels": labels}});
    site.configure_bare(&format!(
        "manifests = {}",
        json!([pool_definition("guarded"), map, webhook, pool])
    ));
    site.apply();
    site.destroy();
    assert!(!site.has("ConfigMap", "m"));
}

#[test]
fn an_object_gets_its_namespace_although_a_hook_brings_its_kind() {
    let crd = pool_definition("hooked").replace(
        "example.com}",
        "example.com, annotations: {helm.sh/hook: pre-install}}",
    );
    let pool = "apiVersion: hooked.example.com/v1\nkind: Pool\nmetadata: {name: p}";
    let chart = chart::write(
        "hooked",
        "1.0.0",
        &[("templates/crd.yaml", &crd), ("templates/pool.yaml", pool)],
    );
    let site = Site::new("hook-crd");
    site.configure(path(&chart), "");
    site.apply();
    assert!(site.has("Pool.hooked.example.com", "p"));
}

#[test]
fn a_deleted_crd_of_the_chart_is_made_again() {
    let chart = chart::write(
        "crds",
        "1.0.0",
        &[("crds/pool.yaml", &pool_definition("remade"))],
    );
    let site = Site::new("remade");
    site.configure(path(&chart), "");
    site.apply();
    site.cluster
        .delete("CustomResourceDefinition", "pools.remade.example.com");
    site.cluster
        .wait_until_gone("CustomResourceDefinition", "pools.remade.example.com");
    site.apply().assert_says("1 changed");
    site.cluster
        .object("CustomResourceDefinition", "pools.remade.example.com");
}

#[test]
fn a_write_only_value_that_is_a_key_stays_out_of_drift_and_previews() {
    let template =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata:\n  {{ .Values.key }}: a";
    let (site, chart) = (
        Site::new("keyed"),
        chart::write("keyed", "1.0.0", &[("templates/m.yaml", template)]),
    );
    site.configure(
        path(&chart),
        r#"set_wo = [{ name = "key", value = "hunter-two" }]"#,
    );
    site.apply();
    site.cluster.patch(
        "ConfigMap",
        "keyed/m",
        &json!({"data": {"hunter-two": "b"}}),
    );
    site.run(&["apply", "-refresh-only", "-auto-approve"])
        .assert_success();
    assert_eq!(
        site.release()["drift"],
        json!(["ConfigMap keyed/m: data.(sensitive)"])
    );

    site.configure(
        path(&chart),
        "set_wo = [{ name = \"key\", value = \"hunter-three\" }]\nset_wo_revision = 2",
    );
    site.apply()
        .assert_says("Changes: ~ ConfigMap keyed/m")
        .assert_never_says("hunter");
}

#[test]
fn the_retry_of_a_failed_install_hides_the_write_only_value_that_it_rotates() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: 'x-{{ .Values.key }}'}";
    let chart = chart::write("keyed", "1.0.0", &[("templates/m.yaml", template)]);
    let mut site = Site::new("rekeyed");
    let proxy = site.proxy();
    let configure = |secret: &str| {
        let set = format!("set_wo = [{{ name = \"key\", value = {secret:?} }}]\nreview = {{}}");
        site.configure(path(&chart), &set);
    };
    configure("hunter-two");
    let last =
        When::matching(|request| request.method == "PATCH" && request.path.contains("/secrets/"));
    let refusal = proxy.inject(last, Fault::Status(400));
    site.apply_fails();
    refusal.lift();

    configure("hunter-three");
    site.apply()
        .assert_says("Deletes: - ConfigMap rekeyed/x-(sensitive)")
        .assert_never_says("hunter");
    assert!(!site.state().to_string().contains("hunter"));
}

#[test]
fn a_failed_replacement_that_goes_first_leaves_the_release_to_its_state() {
    let (mut site, chart) = (Site::new("overlap"), plain_chart());
    let proxy = site.proxy();
    let configure = |value: u8| {
        let settings = "take_ownership = true\nlifecycle { create_before_destroy = true }";
        site.configure(
            path(&chart),
            &format!("values = {{ maps = {{ m = {{ a = \"{value}\" }} }} }}\n{settings}"),
        );
    };
    configure(1);
    site.apply();
    configure(2);
    let maps =
        When::matching(|request| request.is_write() && request.path.contains("/configmaps/"));
    let denial = proxy.inject(maps, Fault::Status(403));
    site.run(&["apply", "-auto-approve", &format!("-replace={RELEASE}")])
        .assert_failure();
    denial.lift();
    site.apply();
    assert_eq!(site.data("m")["a"], "2");
}

#[test]
fn an_install_that_is_killed_after_its_last_record_is_taken_up_with_other_values() {
    let (mut site, chart) = (Site::new("unsaved"), plain_chart());
    let proxy = site.proxy();
    site.shorten_leases();
    let release =
        When::matching(|request| request.method == "DELETE" && request.path.contains("/leases/"));
    let stall = proxy.inject(release, Fault::Stall);
    site.configure(path(&chart), r#"values = { maps = { m = { a = "1" } } }"#);
    let running = site.spawn_apply();
    lab::eventually("the install gives up its Lease", || {
        stall.fired().then_some(())
    });
    running.kill();
    stall.lift();
    assert_eq!(site.history(), ["deployed"]);

    site.configure(path(&chart), r#"values = { maps = { m = { a = "2" } } }"#);
    // Neither a retry that cannot write the record, nor one that cannot take the Lease, shuts the next out.
    for (resource, is_claimed) in [("/secrets", false), ("/leases", true)] {
        let is_it =
            move |request: &lab::Request| request.is_write() && request.path.contains(resource);
        let refusal = proxy.inject(When::matching(is_it), Fault::Status(400));
        let failed = site.apply_fails();
        failed.assert_never_says("will refuse");
        if is_claimed {
            failed.assert_says("killed just before it ended");
        }
        assert_eq!(site.is_in_state(), is_claimed);
        refusal.lift();
    }
    site.apply().assert_never_says("will refuse");
    assert_eq!(site.data("m")["a"], "2");
}

#[test]
fn a_corrected_image_gets_past_a_stuck_stateful_set_and_a_failed_pod() {
    let (site, chart) = (Site::new("unstuck"), crate::site::object_chart());
    let configure = |image: &str, timeout: u16| {
        let mut set = crate::site::workload("StatefulSet", "db", json!({}));
        set["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        let container = json!({"name": "main", "image": "task:1", "args": [image]});
        let pod = crate::site::object("Pod", "task", json!({"spec": {"containers": [container]}}));
        site.configure_objects(&chart, &[&set, &pod], &format!("timeout = {timeout}"));
    };
    site.cluster.set_image("unstuck-bad", Image::Crashes);
    configure("unstuck-bad", 5);
    site.apply_fails();
    configure("unstuck-good", 120);
    site.apply();
    let pod = site.cluster.object("Pod", &site.id("db-0"));
    assert_eq!(pod["spec"]["containers"][0]["image"], "unstuck-good");
}
