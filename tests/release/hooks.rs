//! A chart's hooks.

use lab::{Image, chart};
use serde_json::json;

use crate::site::{Site, path};

fn job(name: &str, events: &str, weight: i32, policy: &str) -> String {
    format!(
        "---\napiVersion: batch/v1\nkind: Job\nmetadata:\n  name: {name}\n  annotations:\n    helm.sh/hook: {events}\n    \
         helm.sh/hook-weight: '{weight}'\n    helm.sh/hook-delete-policy: {policy}\nspec:\n  backoffLimit: 0\n  template:\n    \
         spec: {{restartPolicy: Never, containers: [{{name: hook, image: '{{{{ .Release.Name }}}}-{name}'}}]}}\n"
    )
}

const CONFIG: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: config}\ndata: {a: '{{ .Values.a }}'}";

/// The Jobs and ConfigMaps that were written, in order.
fn steps(proxy: &lab::Proxy) -> Vec<String> {
    let writes = proxy
        .writes()
        .into_iter()
        .filter(|write| write.path.contains("/jobs/") || write.path.contains("/configmaps/"));
    let steps = writes
        .map(|write| {
            format!(
                "{} {}",
                write.method,
                write.path.rsplit('/').next().unwrap()
            )
        })
        .collect();
    proxy.clear();
    steps
}

#[test]
fn hooks_run_by_event_and_weight_and_go_by_their_policy() {
    let hooks = [
        job("a-late", "pre-install", 5, "hook-succeeded"),
        job("z-early", "pre-install", -5, "hook-succeeded"),
        job(
            "after",
            "post-install,post-upgrade",
            0,
            "before-hook-creation",
        ),
        job("last-words", "pre-delete", 0, "hook-succeeded"),
        job("unrun", "test", 0, "hook-succeeded"),
    ];
    let chart = chart::write(
        "hooks",
        "1.0.0",
        &[
            ("templates/hooks.yaml", &hooks.concat()),
            ("templates/config.yaml", CONFIG),
        ],
    );
    let mut site = Site::new("hooks");
    let proxy = site.proxy();
    site.configure(path(&chart), "");
    site.apply();
    assert_eq!(
        steps(&proxy),
        [
            "PATCH z-early",
            "PATCH a-late",
            "DELETE a-late",
            "DELETE z-early",
            "PATCH config",
            "PATCH after"
        ]
    );
    site.helm(&["get", "hooks", "hooks"])
        .assert_says("last-words");
    site.configure(path(&chart), "values = { a = 1 }");
    site.apply();
    assert_eq!(
        steps(&proxy),
        ["PATCH config", "DELETE after", "PATCH after"]
    );
    site.destroy();
    assert_eq!(
        steps(&proxy),
        ["PATCH last-words", "DELETE last-words", "DELETE config"]
    );
}

#[test]
fn a_retry_runs_the_hook_that_failed_and_not_the_event_before_it() {
    let hooks = job("migrate", "pre-install", 0, "hook-succeeded")
        + &job("check", "post-install", 0, "hook-succeeded");
    let chart = chart::write(
        "hooks",
        "1.0.0",
        &[
            ("templates/hooks.yaml", &hooks),
            ("templates/config.yaml", CONFIG),
        ],
    );
    let mut site = Site::new("bad-hook");
    let proxy = site.proxy();
    site.cluster.set_image("bad-hook-check", Image::Crashes);
    site.configure(path(&chart), "");
    site.apply_fails()
        .assert_says("Job bad-hook/check failed")
        .assert_says("exited with code 1");
    site.cluster.set_image("bad-hook-check", Image::Works);
    proxy.clear();
    site.apply();
    assert_eq!(
        steps(&proxy),
        [
            "PATCH config",
            "DELETE check",
            "PATCH check",
            "DELETE check"
        ]
    );
}

#[test]
fn a_plan_shows_the_data_that_a_hook_deletes() {
    let hook = |kind: &str, name: &str, rest: &str| {
        format!(
            "---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: {name}, annotations: {{helm.sh/hook: 'pre-install,pre-upgrade'}}}}\n{rest}\n"
        )
    };
    let claim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let hooks = hook("PersistentVolumeClaim", "data", claim) + &hook("Secret", "theirs", "");
    let files = [
        ("templates/hooks.yaml", &*hooks),
        ("templates/config.yaml", CONFIG),
    ];
    let (site, chart) = (
        Site::new("hook-data"),
        chart::write("hooks", "1.0.0", &files),
    );
    site.cluster
        .apply_yaml("apiVersion: v1\nkind: Secret\nmetadata: {name: theirs, namespace: hook-data}");
    let review = "review = { forbid = [\"delete:PersistentVolumeClaim\"] }";
    site.configure(path(&chart), &format!("values = {{ a = 1 }}\n{review}"));
    site.apply()
        .assert_says("Deletes: - Secret hook-data/theirs");

    site.configure(path(&chart), &format!("values = {{ a = 2 }}\n{review}"));
    site.plan_fails()
        .assert_says("- PersistentVolumeClaim hook-data/data, with its data")
        .assert_says("`review.forbid` forbids")
        .assert_never_says("- Secret");
}

#[test]
fn the_hook_of_a_rollback_replaces_no_data() {
    let hook = "apiVersion: v1\nkind: Secret\nmetadata: {name: theirs, annotations: {helm.sh/hook: pre-rollback}}";
    let files = [
        ("templates/hook.yaml", hook),
        ("templates/config.yaml", CONFIG),
    ];
    let (site, chart) = (
        Site::new("hook-back"),
        chart::write("hooks", "1.0.0", &files),
    );
    site.configure(path(&chart), "values = { a = 1 }");
    site.apply();
    let theirs = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "theirs", "namespace": "hook-back"}});
    let theirs = site.cluster.create(&theirs);
    let never = "ready_when = [{ kind = \"ConfigMap\", name = \"config\", field = \"data.b\" }]";
    site.configure(
        path(&chart),
        &format!("values = {{ a = 2 }}\natomic = true\ntimeout = 10\n{never}"),
    );
    site.apply_fails()
        .assert_says("The release has been rolled back")
        .assert_says("be someone else's: - Secret hook-back/theirs");
    assert_eq!(site.cluster.object("Secret", "hook-back/theirs"), theirs);
}
