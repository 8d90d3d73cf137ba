//! Install, upgrade and destroy when nothing goes wrong.

use lab::{Cli, Folder, Repository, chart};
use serde_json::json;

use crate::site::{Site, path, plain_chart, pool_definition};

#[test]
fn an_upgrade_writes_what_changed_and_prunes_what_is_gone() {
    let (mut site, chart) = (Site::new("upgrade"), plain_chart());
    let proxy = site.proxy();
    site.configure(path(&chart), r#"values = { maps = { same = { a = "1" }, edited = { a = "1", old = "x" }, dropped = {} } }"#);
    site.apply();
    site.configure(
        path(&chart),
        r#"values = { maps = { same = { a = "1" }, edited = { a = "2 größe" } } }"#,
    );
    proxy.clear();
    site.apply();
    assert_eq!(site.data("edited"), json!({"a": "2 größe"}));
    assert!(!site.has("ConfigMap", "dropped"));
    assert!(
        !proxy
            .writes()
            .iter()
            .any(|write| write.path.contains("/same")),
        "{:?}",
        proxy.writes()
    );
    assert_eq!(site.history(), ["superseded", "deployed"]);
    site.assert_empty_plan();
    site.destroy();
    assert!(!site.has("ConfigMap", "same") && !site.has("ConfigMap", "edited"));
    assert_eq!(
        (
            site.records().len(),
            site.cluster.list("Lease", "upgrade", "").len()
        ),
        (0, 0)
    );
}

#[test]
fn settings_alone_write_nothing_and_history_is_cut() {
    let (mut site, chart) = (Site::new("settings"), plain_chart());
    let proxy = site.proxy();
    let configure = |value: u32, settings: &str| {
        site.configure(
            path(&chart),
            &format!(
                "values = {{ maps = {{ m = {{ a = \"{value}\" }} }} }}\nmax_history = 2\n{settings}"
            ),
        );
        site.apply();
    };
    (1..=3).for_each(|value| configure(value, ""));
    assert_eq!(
        site.records(),
        [
            "sh.helm.release.v1.settings.v2",
            "sh.helm.release.v1.settings.v3"
        ]
    );
    proxy.clear();
    configure(
        3,
        "timeouts = { update = \"1m\" }\nwait_for_jobs = true\nkeep_on_destroy = true",
    );
    assert_eq!(proxy.writes().len(), 0);
    assert_eq!(site.release()["revision"], 3);
}

#[test]
fn crds_come_first_and_outlive_the_release_as_does_what_is_kept() {
    let pool = "{{ if .Capabilities.APIVersions.Has \"crds.example.com/v1/Pool\" }}\n\
                apiVersion: crds.example.com/v1\nkind: Pool\nmetadata: {name: one}\n{{ end }}";
    let kept = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}";
    let files = [
        ("crds/pool.yaml", &*pool_definition("crds")),
        ("templates/pool.yaml", pool),
        ("templates/kept.yaml", kept),
        // Helm's uninstall leaves it, whatever the policy says.
        (
            "templates/odd.yaml",
            &kept.replace("kept", "odd").replace("keep", "nil"),
        ),
    ];
    let (mut site, chart) = (Site::new("crds"), chart::write("crds", "1.0.0", &files));
    site.namespace = "crds-made".into();
    site.configure(path(&chart), "");
    site.apply_fails().assert_says("create_namespace = true");
    site.configure(path(&chart), "create_namespace = true");
    site.apply();
    assert!(site.has("Pool.crds.example.com", "one"));
    site.assert_empty_plan();
    site.destroy().assert_says("ConfigMap crds-made/kept");
    assert!(!site.has("Pool.crds.example.com", "one") && site.has("ConfigMap", "kept"));
    assert!(site.has("ConfigMap", "odd"));
    site.cluster
        .object("CustomResourceDefinition", "pools.crds.example.com");
}

fn versioned(version: &str, content: &str) -> Folder {
    let template =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: m}}\ndata: {{a: {content}}}");
    chart::write("versioned", version, &[("templates/m.yaml", &template)])
}

#[test]
fn an_installed_version_stays_while_it_fits_and_needs_no_repository() {
    let (site, repository) = (Site::with(Cli::Terraform, "ranges"), Repository::start());
    let configure = |range: &str| {
        site.configure(
            "versioned",
            &format!("repository = {:?}\nversion = {range:?}", repository.url()),
        );
    };
    repository.publish(versioned("1.0.0", "first").path());
    configure("~1");
    site.apply();
    repository.publish(versioned("1.1.0", "second").path());
    site.assert_empty_plan();
    configure(">=1.1");
    site.apply();
    assert_eq!(
        (&site.release()["chart_version"], &site.data("m")["a"]),
        (&json!("1.1.0"), &json!("second"))
    );

    drop(repository);
    site.env("XDG_CACHE_HOME", site.path().join("empty-cache"));
    site.assert_empty_plan();
    site.cluster.delete("ConfigMap", "ranges/m");
    site.apply();
    assert_eq!(site.data("m")["a"], "second");
    site.destroy();
}

#[test]
fn a_saved_plan_installs_the_chart_that_was_reviewed_or_nothing() {
    let (site, chart) = (Site::new("reviewed"), versioned("1.0.0", "first"));
    let edit = |content: &str| {
        chart.write(
            "templates/m.yaml",
            format!(
                "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: m}}\ndata: {{a: {content}}}"
            ),
        )
    };
    site.configure(path(&chart), "");
    site.apply();
    edit("reviewed");
    site.run(&["plan", "-out=saved.tfplan"])
        .assert_says("chart_digest")
        .assert_says("ConfigMap reviewed/m ~ data.a");
    edit("swapped");
    site.run(&["apply", "saved.tfplan"])
        .assert_failure()
        .assert_says("chart_digest");
    assert_eq!(site.data("m")["a"], "first");
}

#[test]
fn a_record_sheds_the_charts_files_to_fit_and_one_that_cannot_fit_is_refused() {
    let mut random = fastrand::Rng::with_seed(7);
    let noise: String = std::iter::repeat_with(|| random.alphanumeric())
        .take(700_000)
        .collect();
    let reversed: String = noise.chars().rev().collect();
    let template = "{{ range .Values.files }}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ . }}}\ndata: {a: {{ $.Files.Get . }}}\n{{ end }}";
    let chart = chart::write(
        "large",
        "1.0.0",
        &[
            ("one", &noise),
            ("two", &reversed),
            ("templates/all.yaml", template),
        ],
    );
    let site = Site::new("large");
    site.configure(path(&chart), r#"values = { files = ["one", "two"] }"#);
    site.plan_fails().assert_says("The release is too large");
    assert!(site.records().is_empty() && !site.has("ConfigMap", "one") && !site.is_in_state());
    site.configure(path(&chart), r#"values = { files = ["one"] }"#);
    site.apply();
    assert_eq!(site.history(), ["deployed"]);
}

#[test]
fn an_immutable_field_is_named_before_anything_changes() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: {{ .Values.app }}}\n---\napiVersion: apps/v1\nkind: Deployment\n\
                    metadata: {name: d}\nspec:\n  selector: {matchLabels: {app: {{ .Values.app }}}}\n  template:\n    \
                    metadata: {labels: {app: {{ .Values.app }}}}\n    spec: {containers: [{name: c, image: app}]}";
    let (site, chart) = (
        Site::new("immutable"),
        chart::write("app", "1.0.0", &[("templates/all.yaml", template)]),
    );
    site.configure(path(&chart), r#"values = { app = "one" }"#);
    site.apply();
    site.configure(path(&chart), r#"values = { app = "two" }"#);
    site.apply_fails()
        .assert_says("Deployment immutable/d: spec.selector");
    assert_eq!(
        (site.data("m"), site.records().len()),
        (json!({"a": "one"}), 1)
    );
    site.cluster.delete("Deployment", "immutable/d");
    site.apply();
}
