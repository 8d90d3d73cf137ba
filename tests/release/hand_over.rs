//! Installing a release once, and leaving it to Helm or Argo CD.

use lab::{Cli, Repository, chart};
use serde_json::json;

use crate::site::{RELEASE, Site, path};

/// A release of version 1.0.0 with the value `a`, and the folder of version 2.0.0.
fn installed(site: &Site, arguments: &str) -> (impl Fn(&str), lab::Folder) {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\n\
                    data: {version: '{{ .Chart.Version }}', a: '{{ .Values.a }}', b: '{{ .Values.b }}', fixed: x}\n";
    let [one, two] = ["1.0.0", "2.0.0"]
        .map(|version| chart::write("app", version, &[("templates/m.yaml", template)]));
    let repository = Repository::start();
    repository.publish(one.path());
    repository.publish(two.path());
    let configure = move |arguments: &str| {
        let source = format!("repository = {:?}\nversion = \"1.0.0\"", repository.url());
        site.configure(
            "app",
            &format!("{source}\nvalues = {{ a = \"ours\" }}\nwait = false\n{arguments}"),
        );
    };
    configure(arguments);
    site.apply();
    (configure, two)
}

fn edit(site: &Site) {
    site.edit_as("argocd-controller", "/api/v1/NS/configmaps/m", |map| {
        map["data"]["fixed"] = "edited".into();
    });
}

#[test]
fn ignore_changes_leaves_alone_what_it_names() {
    for (cli, name) in Cli::BOTH.into_iter().zip(["ignore-a", "ignore-b"]) {
        let site = Site::with(cli, name);
        let (configure, two) = installed(&site, "");
        site.helm(&["upgrade", name, path(&two), "--set", "a=theirs"]);
        site.plan()
            .assert_says(r#"version = "2.0.0" -> "1.0.0""#)
            .assert_never_says("theirs");

        let both = "lifecycle { ignore_changes = [version, values] }";
        configure(both);
        site.assert_empty_plan();
        configure(&format!(
            "set = [{{ name = \"b\", value = \"new\" }}]\n{both}"
        ));
        site.apply();
        assert_eq!(
            site.data("m"),
            json!({"version": "2.0.0", "a": "theirs", "b": "new", "fixed": "x"})
        );

        edit(&site);
        site.plan().assert_says("data.fixed");
        configure("lifecycle { ignore_changes = all }");
        site.apply().assert_says("0 added, 0 changed");

        configure("");
        site.apply();
        assert_eq!(
            site.data("m"),
            json!({"version": "1.0.0", "a": "ours", "b": "", "fixed": "x"})
        );
        site.assert_empty_plan();
    }
}

#[test]
fn an_ignored_entry_keeps_what_helm_has_set_through_a_repair() {
    for (cli, name, argument, value) in [
        (Cli::Tofu, "entry-a", "set", "\"ours\""),
        (Cli::Terraform, "entry-b", "set_sensitive", "\"private\""),
        (Cli::Tofu, "entry-c", "set_list", "[\"ours\"]"),
    ] {
        let site = Site::with(cli, name);
        let entry = format!("{argument} = [{{ name = \"b\", value = {value} }}]");
        let ignoring = format!("{entry}\nlifecycle {{ ignore_changes = [version, {argument}] }}");
        let (configure, two) = installed(&site, &ignoring);
        site.helm(&["upgrade", name, path(&two), "--set", "a=ours,b=theirs"]);
        site.assert_empty_plan();
        edit(&site);
        site.apply().assert_never_says("theirs");
        assert_eq!(
            site.data("m"),
            json!({"version": "2.0.0", "a": "ours", "b": "theirs", "fixed": "x"})
        );
        site.assert_empty_plan();
        assert!(!site.state().to_string().contains("theirs"));

        configure(&entry);
        site.apply();
        assert_ne!(site.data("m")["b"], "theirs");
    }
}

#[test]
fn an_ignored_version_stands_although_the_local_chart_is_another() {
    let site = Site::new("local-version");
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: '{{ .Chart.Version }}', fixed: x}\n";
    let [one, two] = ["1.0.0", "2.0.0"]
        .map(|version| chart::write("app", version, &[("templates/m.yaml", template)]));
    site.configure(path(&one), "lifecycle { ignore_changes = [version] }");
    site.apply();
    site.helm(&["upgrade", "local-version", path(&two)]);
    edit(&site);
    site.assert_empty_plan();
    site.configure(
        path(&one),
        "values = { b = 1 }\nlifecycle { ignore_changes = [version] }",
    );
    site.apply()
        .assert_says(r#"chart_version = "2.0.0" -> "1.0.0""#);
    assert_eq!(site.data("m"), json!({"a": "1.0.0", "fixed": "x"}));
    site.assert_empty_plan();
    site.destroy();
}

#[test]
fn an_import_with_ignored_values_keeps_helms() {
    for (cli, name) in Cli::BOTH.into_iter().zip(["kept-a", "kept-b"]) {
        let site = Site::with(cli, name);
        let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: '{{ .Values.a }}', b: '{{ .Values.b }}'}\n";
        let chart = chart::write("app", "1.0.0", &[("templates/m.yaml", template)]);
        site.helm(&["install", name, path(&chart), "--set", "a=theirs"]);
        site.file(
            "import.tf",
            format!("import {{\nto = {RELEASE}\nid = \"{name}/{name}\"\n}}\n"),
        );
        for b in ["1", "2"] {
            site.configure(
                path(&chart),
                &format!("values = {{ a = \"ours\" }}\nset = [{{ name = \"b\", value = {b} }}]\nlifecycle {{ ignore_changes = [values] }}"),
            );
            site.apply();
            assert_eq!(site.data("m"), json!({"a": "theirs", "b": b}));
            site.assert_empty_plan();
        }
    }
}

#[test]
fn reported_drift_is_listed_and_never_mended() {
    let (site, report) = (Site::new("report"), "on_drift = \"report\"");
    let (configure, two) = installed(&site, report);
    edit(&site);
    site.apply().assert_says("0 added, 0 changed");
    assert_eq!(
        site.release()["drift"],
        json!(["ConfigMap report/m: data.fixed"])
    );
    configure(&format!(
        "{report}\nset = [{{ name = \"b\", value = \"new\" }}]"
    ));
    site.apply();
    assert_eq!(
        (&site.data("m")["fixed"], &site.data("m")["b"]),
        (&json!("edited"), &json!("new"))
    );

    site.helm(&[
        "upgrade",
        "report",
        path(&two),
        "--force-conflicts",
        "--set",
        "a=theirs",
    ]);
    site.apply().assert_says("0 added, 0 changed");
    configure(&format!(
        "{report}\nset = [{{ name = \"b\", value = \"new\" }}]\ntimeout = 99"
    ));
    site.apply().assert_says("0 added, 1 changed");
    site.plan()
        .assert_says("its chart is version 2.0.0, but this state applied 1.0.0")
        .assert_says("its values are not those that this state applied");
    assert_eq!(site.release()["metadata"]["version"], "2.0.0");
    site.helm(&["uninstall", "report"]);
    site.apply().assert_says("1 added");
}

#[test]
fn a_generated_configuration_keeps_the_version_and_the_values() {
    let site = Site::new("generated");
    let template =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: '{{ .Values.a }}'}\n";
    site.file(
        "app/Chart.yaml",
        "apiVersion: v2\nname: app\nversion: 1.2.3\n",
    );
    site.file("app/templates/m.yaml", template);
    site.helm(&[
        "install",
        "generated",
        site.path().join("app").to_str().unwrap(),
        "--set",
        "a=hunter2",
    ]);
    site.write(&format!(
        "{}\nimport {{\nto = {RELEASE}\nid = \"generated/generated\"\n}}\n",
        site.cluster.provider_block()
    ));
    site.run(&["plan", "-generate-config-out=generated.tf"])
        .assert_success()
        .assert_says("are not imported")
        .assert_never_says("hunter2");
    site.apply();
    assert_eq!(
        (site.data("m"), &site.release()["version"]),
        (json!({"a": "hunter2"}), &json!("1.2.3"))
    );
    assert!(!site.state().to_string().contains("hunter2"));
    site.assert_empty_plan();

    std::fs::remove_file(site.path().join("generated.tf")).unwrap();
    site.configure("./app", "");
    site.plan().assert_says("loses them in this apply: - a");
    let rival = site.rival();
    rival.configure(
        site.path().join("app").to_str().unwrap(),
        "take_ownership = true",
    );
    rival.plan().assert_says("loses them in this apply: - a");
}

#[test]
fn ignore_changes_holds_an_edit_of_a_local_chart() {
    for (cli, name) in Cli::BOTH.into_iter().zip(["local-a", "local-b"]) {
        let site = Site::with(cli, name);
        let write = |version: &str| {
            site.file(
                "app/Chart.yaml",
                format!("apiVersion: v2\nname: app\nversion: {version}\n"),
            );
        };
        write("1.0.0");
        site.file(
            "app/templates/m.yaml",
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: '{{ .Chart.Version }}'}\n",
        );
        site.configure("./app", "timeout = 0\nlifecycle { ignore_changes = all }");
        site.apply();
        write("2.0.0");
        site.apply().assert_says("0 added, 0 changed");
        write("not a version");
        site.assert_empty_plan();

        write("2.0.0");
        site.configure("./app", "timeout = 0");
        site.apply();
        assert_eq!(site.data("m")["a"], "2.0.0");
        site.assert_empty_plan();
    }
}

#[test]
fn an_import_that_cannot_find_its_chart_changes_nothing_until_it_can() {
    for (cli, name) in Cli::BOTH.into_iter().zip(["lacking-a", "lacking-b"]) {
        let site = Site::with(cli, name);
        let template =
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: '{{ .Values.a }}'}\n";
        let chart = chart::write("app", "1.0.0", &[("templates/m.yaml", template)]);
        site.helm(&["install", name, path(&chart), "--set", "a=theirs"]);
        let import = format!("import {{\nto = {RELEASE}\nid = \"{name}/{name}\"\n}}\n");
        site.write(&format!("{}\n{import}", site.cluster.provider_block()));
        site.run(&["plan", "-generate-config-out=generated.tf"])
            .assert_success()
            .assert_says("Set `repository`");
        std::fs::remove_file(site.path().join("generated.tf")).unwrap();

        site.file("import.tf", import);
        let values = "values = { a = \"ours\" }";
        site.configure(
            path(&chart),
            &format!("{values}\nlifecycle {{ ignore_changes = all }}"),
        );
        site.apply().assert_says("1 imported, 0 added, 0 changed");
        assert_eq!(site.data("m")["a"], "theirs");
        site.configure(path(&chart), values);
        site.apply();
        assert_eq!(site.data("m")["a"], "ours");
        site.assert_empty_plan();
    }
}

#[test]
fn a_saved_destroy_refuses_what_helm_has_added_since() {
    let site = Site::new("late-destroy");
    let template = "{{ range .Values.names }}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: map-{{ len . }} }\n{{ end }}";
    let chart = chart::write("app", "1.0.0", &[("templates/m.yaml", template)]);
    site.configure(path(&chart), "values = { names = [\"a\"] }");
    site.apply();
    site.run(&["plan", "-destroy", "-out=saved"])
        .assert_success();
    site.helm(&[
        "upgrade",
        "late-destroy",
        path(&chart),
        "--set",
        "names={a,bb}",
    ]);
    site.run(&["apply", "saved"])
        .assert_says("may not have shown: - ConfigMap late-destroy/map-2");
    let left = || {
        site.cluster
            .names("ConfigMap", "late-destroy", "app.kubernetes.io/managed-by")
    };
    assert_eq!(left(), ["map-1", "map-2"]);

    site.run(&["plan", "-destroy", "-out=saved"])
        .assert_success();
    site.helm(&["uninstall", "late-destroy"]);
    // A release is told from its successor by the second of its install.
    std::thread::sleep(std::time::Duration::from_secs(1));
    site.helm(&[
        "install",
        "late-destroy",
        path(&chart),
        "--set",
        "names={ccc}",
    ]);
    site.run(&["apply", "saved"]).assert_failure();
    assert_eq!(left(), ["map-3"]);
    site.destroy();
    assert_eq!(left(), [""; 0]);
}
