//! What a wait shows while it lasts, what it reads, and what a destroy waits for.

use lab::{Cli, Fault, Image, Node, When, chart, eventually};
use serde_json::json;

use crate::site::{Site, path, pool_definition};

pub fn wait_until_lease_says(site: &Site, text: &str) -> String {
    let lease = site.id(&format!("kaas.release.{}", site.name));
    let note = |lease: &serde_json::Value| {
        lease["metadata"]["annotations"]["terraform-provider-kaas/waiting-on"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    note(
        &site
            .cluster
            .wait("Lease", &lease, |lease| note(lease).contains(text)),
    )
}

#[test]
fn a_wait_shows_its_cause_with_no_secret_and_believes_no_pod_between_crashes() {
    let mut site = Site::new("shown");
    let proxy = site.proxy();
    site.env("TF_LOG_PROVIDER", "info");
    site.cluster.set_image("s3cret-tag", Image::NeverPulls);
    site.configure_cni(r#"set_sensitive = [{ name = "image.tag", value = "s3cret-tag" }]"#);
    let apply = site.spawn_apply();
    let note = wait_until_lease_says(&site, "is in ImagePullBackOff");
    assert!(
        note.contains("agent:(sensitive)") && !note.contains("s3cret"),
        "{note}"
    );
    site.cluster.set_image("s3cret-tag", Image::BetweenCrashes);
    wait_until_lease_says(
        &site,
        "has restarted after it exited with code 1 (Error), and has to stay up for 10 s",
    );
    (apply.wait().assert_success())
        .assert_says("waiting on: DaemonSet shown/shown has 0 of 2 pods ready")
        .assert_says("is in ImagePullBackOff")
        .assert_never_says("s3cret");

    let is_collection = |path: &str| {
        ["/pods", "/events", "/daemonsets", "/deployments"]
            .iter()
            .any(|kind| path.ends_with(kind))
    };
    for request in proxy
        .requests()
        .iter()
        .filter(|request| is_collection(&request.path))
    {
        assert!(
            request.query.contains("Selector=") && !request.query.contains("managed-by"),
            "{request:?}"
        );
    }
}

#[test]
fn nodes_that_may_not_be_read_stop_the_apply_before_any_write_and_pods_need_no_permission() {
    let mut site = Site::new("denied");
    let proxy = site.proxy();
    let is_denied = |request: &lab::Request| {
        ["/nodes", "/pods", "/events"]
            .iter()
            .any(|kind| request.path.ends_with(kind))
    };
    proxy.inject(When::matching(is_denied), Fault::Status(403));
    site.configure_cni("");
    site.apply_fails()
        .assert_says("Nothing was changed")
        .assert_says("`wait_for_nodes = false`");
    assert!(proxy.writes().is_empty());
    site.configure_cni("wait_for_nodes = false");
    site.apply();
    site.destroy();
}

#[test]
fn a_daemon_set_left_with_no_pods_warns_and_a_destroy_waits_for_pods_even_after_ctrl_c() {
    let template = "apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: app}\nspec:\n  selector: {matchLabels: {app: app}}\n  template:\n    \
                    metadata: {labels: {app: app}}\n    spec: {nodeSelector: {kubernetes.io/os: {{ .Values.os }}}, containers: [{name: app, image: lingering}]}\n";
    let (site, chart) = (
        Site::new("lingering"),
        chart::write("app", "1.0.0", &[("templates/app.yaml", template)]),
    );
    let apply = |os: &str| {
        site.configure(path(&chart), &format!("values = {{ os = {os:?} }}"));
        site.apply()
    };
    apply("linux");
    apply("linx").assert_says("DaemonSet lingering/app ran on 2 nodes, and now runs on none");
    apply("linux");

    site.cluster.set_image("lingering", Image::NeverEnds);
    let destroy = || {
        let run = site.spawn(&["destroy", "-auto-approve"]);
        wait_until_lease_says(&site, "the pods of DaemonSet lingering/app");
        run
    };
    destroy().interrupt().assert_says("Pod lingering/app-");
    eventually("the Lease is given up", || {
        (!site.has("Lease", "kaas.release.lingering")).then_some(())
    });
    let again = destroy();
    site.cluster.set_image("lingering", Image::Works);
    again.wait().assert_success();
    assert_eq!(site.cluster.names("Pod", "lingering", ""), [""; 0]);
}

#[test]
fn a_timeout_names_the_hook_that_is_yet_to_run_and_the_object_that_holds_a_crd() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: app}\nspec: {containers: [{name: app, image: needs-hook}]}\n---\n\
               apiVersion: v1\nkind: Secret\nmetadata: {name: seed, annotations: {helm.sh/hook: post-install}}\n---\n";
    let chart = chart::write(
        "app",
        "1.0.0",
        &[(
            "templates/all.yaml",
            &(pod.to_owned() + &pool_definition("causes")),
        )],
    );
    let site = Site::new("causes");
    site.cluster.set_image("needs-hook", Image::Hangs);
    site.configure(path(&chart), "timeout = 15\ndelete_foreign_objects = true");
    site.apply_fails()
        .assert_says("kubectl logs -n causes app -c app")
        .assert_says("post-install hooks, which run only after the wait: Secret seed");

    site.cluster.apply(&json!({
        "apiVersion": "causes.example.com/v1", "kind": "Pool",
        "metadata": {"name": "held", "namespace": "default", "finalizers": ["example.com/keep"]},
    }));
    site.destroy_fails()
        .assert_says("Pool default/held is held by the finalizers example.com/keep");
}

#[test]
fn a_hook_that_needs_a_cni_and_a_node_that_stops_a_rollout_are_named() {
    let template = "apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: app}\nspec:\n  selector: {matchLabels: {app: app}}\n  template:\n    \
                    metadata: {labels: {app: app}}\n    spec: {containers: [{name: app, image: 'app:{{ .Values.tag }}'}]}\n---\n\
                    apiVersion: batch/v1\nkind: Job\nmetadata: {name: first, annotations: {helm.sh/hook: pre-install}}\n\
                    spec: {template: {spec: {restartPolicy: Never, containers: [{name: hook, image: hook}]}}}\n";
    let (site, chart) = (
        Site::alone(Cli::Tofu, 1),
        chart::write("app", "1.0.0", &[("templates/app.yaml", template)]),
    );
    site.configure(path(&chart), "timeout = 15");
    site.apply_fails()
        .assert_says("It needs the pod network, which no node has yet")
        .assert_says("give the hook's pod `hostNetwork`");

    site.cluster.delete("Node", "node-1");
    for name in ["node-2", "node-3"] {
        site.cluster.add_node(&Node::new(name).networked());
    }
    site.configure(path(&chart), "");
    site.apply();
    site.cluster.disconnect_node("node-3");
    site.cluster.wait("DaemonSet", "kube-system/app", |set| {
        set["status"]["numberReady"] == 1
    });
    site.configure(path(&chart), "values = { tag = 2 }");
    let apply = site.spawn_apply();
    wait_until_lease_says(
        &site,
        "use up all that may be unavailable (1): node-3. Bring those nodes back, delete their Node objects",
    );
    site.cluster.delete("Node", "node-3");
    apply.wait().assert_success();
}
