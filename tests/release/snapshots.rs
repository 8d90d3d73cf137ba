//! Whole diagnostics, drift entries and the order of writes. `INSTA_UPDATE=always` rewrites the snapshots.

use std::fmt::Write;

use insta::assert_snapshot;
use lab::{Cli, Fault, Folder, Image, Proxy, Request, Transcript, When, Workspace, chart};
use serde_json::json;

use crate::site::{PROVIDER, RELEASE, Site, path, plain_chart, pool_definition};

const OBJECTS: &str = r#"
apiVersion: v1
kind: ServiceAccount
metadata: {name: app}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {mode: "{{ .Values.mode }}", fixed: same}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: only-{{ .Values.mode }}}
---
apiVersion: v1
kind: Secret
metadata: {name: password}
stringData: {password: "hunter2-{{ .Values.mode }}"}
---
apiVersion: v1
kind: Service
metadata: {name: only-{{ .Values.mode }}}
spec: {clusterIP: None}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: app}
{{- range $name, $image := dict "reader" "app" "rolled" (print "app:" .Values.mode) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  selector: {matchLabels: {app: {{ $name }}{{ $.Values.suffix }}}}
  template:
    metadata: {labels: {app: {{ $name }}{{ $.Values.suffix }}}}
    spec:
      containers:
      - name: app
        image: {{ $image }}
        {{- if eq $name "reader" }}
        envFrom: [{configMapRef: {name: settings}}]
        {{- end }}
{{- end }}
---
apiVersion: {{ .Release.Name }}.example.com/v1
kind: Pool
metadata: {name: one}
spec: {size: 1}
"#;

const HOOKS: &str = r#"
{{- range $when := list "pre" "post" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: hook-{{ $when }}
  annotations:
    helm.sh/hook: {{ $when }}-install,{{ $when }}-upgrade,{{ $when }}-rollback,{{ $when }}-delete
    helm.sh/hook-delete-policy: {{ eq $when "pre" | ternary "hook-succeeded" "before-hook-creation" }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: hook, image: "{{ $.Release.Name }}-{{ $when }}-{{ $.Values.mode }}"}]
{{- end }}
"#;

/// Objects of most stages, hooks for every event, and `crds/`.
fn full_chart(release: &str) -> Folder {
    let files = [
        ("crds/pool.yaml", &*pool_definition(release)),
        ("templates/objects.yaml", OBJECTS),
        ("templates/hooks.yaml", HOOKS),
        ("values.yaml", "mode: one\nsuffix: ''"),
    ];
    chart::write("full", "1.0.0", &files)
}

fn transcript() -> Transcript {
    let mut transcript = Transcript::default();
    transcript.mask(r"(Pod \S+/(hook-)?[a-z]+)-[a-z0-9-]+", "$1-[id]");
    transcript.mask(
        r"(kubectl logs -n \S+ (hook-)?[a-z]+)-[a-z0-9-]+",
        "$1-[id]",
    );
    transcript.mask(r"node-\d", "node-[n]");
    // A Job's event may come after its status.
    transcript.mask(r"(backoff limit) \(latest event: .*", "$1");
    transcript
}

/// Notes the writes since the last call. `newest` is the revision whose record must be deleted last.
fn note_writes(transcript: &mut Transcript, proxy: &Proxy, newest: u32) {
    let stage = |write: &Request| {
        let (collection, name) = write.path.rsplit_once('/')?;
        if name.starts_with("sh.helm.release") {
            let is_older = !name.ends_with(&format!(".v{newest}"));
            return (write.method == "DELETE" && is_older).then_some(0);
        }
        match collection.rsplit('/').next()? {
            "configmaps" | "secrets" => Some(1),
            "deployments" => Some(2),
            _ => None,
        }
    };
    transcript.writes(proxy.writes(), stage);
    proxy.clear();
}

#[test]
fn install_upgrade_repair_and_destroy() {
    let (mut site, chart) = (Site::new("pin-life"), full_chart("pin-life"));
    let (proxy, mut transcript) = (site.proxy(), transcript());
    site.configure(path(&chart), "");
    transcript.apply("Install", &site);
    note_writes(&mut transcript, &proxy, 1);

    site.configure(path(&chart), r#"values = { mode = "two" }"#);
    transcript.apply("Upgrade", &site);
    note_writes(&mut transcript, &proxy, 2);

    let cluster = &site.cluster;
    cluster.delete("Role", &site.id("app"));
    let edit = json!({"data": {"fixed": "by-hand", "added": "by-hand"}});
    cluster.patch("ConfigMap", &site.id("settings"), &edit);
    let edit = json!({"stringData": {"password": "by-hand"}});
    cluster.patch("Secret", &site.id("password"), &edit);
    let image = "/spec/template/spec/containers/0/image";
    let edit = json!([{"op": "replace", "path": image, "value": "by-hand"}]);
    cluster.patch("Deployment", &site.id("rolled"), &edit);
    transcript.drift("Edits by hand", &site, &[RELEASE]);
    transcript.apply("Repair", &site);
    note_writes(&mut transcript, &proxy, 2);

    site.configure(path(&chart), r#"values = { mode = "two", suffix = "-x" }"#);
    transcript.plan("An immutable field", &site);

    site.configure(path(&chart), r#"values = { mode = "two" }"#);
    transcript.destroy("Destroy", &site);
    note_writes(&mut transcript, &proxy, 2);
    assert_snapshot!(transcript.text());
}

#[test]
fn failure_resume_and_rollback() {
    let (mut site, chart) = (Site::new("pin-fail"), full_chart("pin-fail"));
    let (proxy, mut transcript) = (site.proxy(), transcript());
    site.cluster.set_image("pin-fail-post", Image::Crashes);
    site.configure(path(&chart), "");
    transcript.apply("An install whose last hook fails", &site);
    note_writes(&mut transcript, &proxy, 1);

    site.cluster.set_image("pin-fail-post-one", Image::Works);
    transcript.apply("Resume", &site);
    note_writes(&mut transcript, &proxy, 1);

    site.configure(path(&chart), "values = { mode = \"two\" }\natomic = true");
    transcript.apply("An atomic upgrade that fails", &site);
    note_writes(&mut transcript, &proxy, 3);

    site.configure(path(&chart), r#"values = { mode = "two" }"#);
    transcript.apply("An upgrade that fails", &site);
    note_writes(&mut transcript, &proxy, 4);
    transcript.drift("What it leaves", &site, &[RELEASE]);

    site.cluster.set_image("pin-fail-post", Image::Works);
    transcript.apply("Resume the upgrade", &site);
    note_writes(&mut transcript, &proxy, 4);
    assert_snapshot!(transcript.text());
}

#[test]
fn other_owners() {
    let (mut site, chart) = (Site::new("pin-owners"), plain_chart());
    let (proxy, mut transcript) = (site.proxy(), transcript());
    let (rival, values) = (site.rival(), r#"values = { maps = { m = { a = "1" } } }"#);
    let metadata = json!({"name": "m", "namespace": site.namespace});
    site.cluster.create(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "0"}}),
    );
    site.configure(path(&chart), values);
    transcript.apply("An object exists", &site);
    note_writes(&mut transcript, &proxy, 1);
    let taking = format!("{values}\ntake_ownership = true");
    site.configure(path(&chart), &taking);
    transcript.apply("It is taken", &site);
    note_writes(&mut transcript, &proxy, 1);

    site.helm(&["upgrade", &site.name, path(&chart), "--reuse-values"]);
    transcript.drift("Helm upgrades", &site, &[RELEASE]);
    site.helm(&["uninstall", &site.name]);
    site.helm(&["install", &site.name, path(&chart)]);
    transcript.drift("Helm installs it again", &site, &[RELEASE]);
    transcript.apply("That is undone", &site);
    note_writes(&mut transcript, &proxy, 2);

    rival.configure(path(&chart), "");
    transcript.apply("Another state, with other values", &rival);
    rival.configure(path(&chart), values);
    transcript.apply("Another state, with the same values", &rival);
    site.configure(path(&chart), "");
    transcript.plan("The first state changes", &site);
    site.configure(path(&chart), &taking);
    transcript.destroy("The first state destroys", &site);
    note_writes(&mut transcript, &proxy, 2);
    assert_snapshot!(transcript.text());
}

#[test]
fn a_cluster_that_refuses_or_is_away() {
    let (mut site, chart) = (Site::new("pin-away"), plain_chart());
    let (proxy, mut transcript) = (site.proxy(), transcript());
    site.configure(path(&chart), "values = { maps = { m = {} } }");
    let records = || When::matching(|request| request.path.contains("/secrets"));
    let fault = proxy.inject(records(), Fault::Status(403));
    transcript.apply("The records may not be read", &site);
    fault.lift();

    let objects = When::matching(|request| request.is_write() && request.path.ends_with("/m"));
    let fault = proxy.inject(objects, Fault::Status(400));
    transcript.apply("A write is refused", &site);
    note_writes(&mut transcript, &proxy, 1);
    fault.lift();
    site.apply();

    // Any of the first reads may be the first to fail.
    transcript.mask(
        "Could not .*: Unauthorized",
        "Could not [read]: Unauthorized",
    );
    let fault = proxy.inject(When::always(), Fault::Status(401));
    transcript.plan("The credentials are refused", &site);
    fault.lift();
    let deletes =
        When::matching(|request| request.method == "DELETE" && request.path.ends_with("/m"));
    proxy.inject(deletes, Fault::Status(400));
    proxy.clear();
    transcript.destroy("A delete is refused", &site);
    note_writes(&mut transcript, &proxy, 1);
    transcript.drift("What that leaves", &site, &[RELEASE]);
    assert_snapshot!(transcript.text());
}

#[test]
fn a_wait_that_times_out() {
    let (site, mut transcript) = (Site::new("pin-wait"), transcript());
    site.cluster.set_image("pin-wait", Image::NeverPulls);
    let labels = json!({"app": "web"});
    let pods = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "pin-wait"}]}});
    let workload = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": labels}, "template": pods},
    });
    site.configure_bare(&format!("manifests = [{workload}]\ntimeout = 8"));
    transcript.apply("An image that never pulls", &site);
    assert_snapshot!(transcript.text());
}

/// One release for each case, so that one command shows them all. Lines of a case replace the `usual` ones.
fn releases(usual: &[&str], cases: &[(&str, &str)]) -> String {
    let key = |line: &str| line.split(" =").next().map(str::to_owned);
    let mut blocks = String::new();
    for (label, case) in cases {
        let name = format!("name = {label:?}");
        let mut lines = [usual, &[&name]].concat();
        lines.retain(|line| !case.lines().any(|other| key(other) == key(line)));
        let lines = lines.join("\n");
        writeln!(
            blocks,
            "resource \"kaas_cni_release\" {label:?} {{\n{lines}\n{case}\n}}"
        )
        .unwrap();
    }
    blocks
}

fn one_template(template: &str) -> Folder {
    chart::write("one", "1.0.0", &[("templates/a.yaml", template)])
}

fn chart_argument(chart: &Folder) -> String {
    format!("chart = {:?}", path(chart))
}

#[test]
fn what_the_cluster_shows_to_be_wrong() {
    let (site, chart) = (Site::new("pin-wrong"), plain_chart());
    let mut transcript = transcript();
    let configure = |cases: &[(&str, &str)], more: &str| {
        let usual = ["namespace = \"pin-wrong\"", &chart_argument(&chart)];
        let provider = site.cluster.provider_block();
        site.write(&format!("{provider}{}{more}", releases(&usual, cases)));
    };
    let manifest = |api_version: &str, kind: &str| {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}});
        format!("manifests = [{object}]")
    };
    let many = r#"values = { maps = { for n in range(10, 55) : "m${n}" => {} } }"#;
    let import = |label: &str, id: &str| {
        format!("import {{\nto = kaas_cni_release.{label}\nid = {id:?}\n}}\n")
    };
    configure(
        &[
            ("absent", ""),
            ("bad-id", ""),
            ("invalid", r#"values = { maps = { m = { "a b" = "c" } } }"#),
            ("many", many),
            ("no-crd", &manifest("absent.example.com/v1", "Pool")),
            ("no-proxy", "values = { kubeProxyReplacement = true }"),
        ],
        &(import("absent", "pin-wrong/absent") + &import("bad-id", "a/b/c")),
    );
    transcript.plan("At plan", &site);

    let metadata = json!({
        "name": "sh.helm.release.v1.damaged.v1", "namespace": site.namespace,
        "labels": {"owner": "helm", "name": "damaged", "version": "1", "status": "deployed"},
    });
    site.cluster.create(&json!({
        "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
        "metadata": metadata, "stringData": {"release": "not a record"},
    }));
    configure(&[("damaged", "")], "");
    transcript.plan("A damaged record", &site);
    let retired = manifest("policy/v1beta1", "PodDisruptionBudget");
    configure(&[("old-api", &retired)], "");
    transcript.plan("A removed API", &site);

    configure(
        &[
            ("no-namespace", "namespace = \"pin-absent\""),
            ("no-tenant", "tenant = \"pin-wrong/absent\""),
        ],
        "",
    );
    transcript.apply("At apply", &site);
    assert_snapshot!(transcript.text());
}

#[test]
fn without_a_cluster() {
    let (workspace, mut transcript) = (Workspace::new(Cli::Tofu, PROVIDER), transcript());
    let chart = full_chart("offline");
    let later = "kubernetes = { config_raw = terraform_data.cluster.id }";
    let mut plan = |title: &str, cases: &[(&str, &str)]| {
        let blocks = releases(&[&chart_argument(&chart), later], cases);
        workspace.write(&format!(
            "resource \"terraform_data\" \"cluster\" {{}}\n{blocks}"
        ));
        transcript.plan(title, &workspace);
    };
    let map = r#"{ apiVersion = "v1", kind = "ConfigMap", metadata = { name = "a" } }"#;
    plan(
        "Mistakes in the arguments",
        &[
            ("capital", "name = \"Cilium\""),
            ("long", &format!("name = \"{}\"", "a".repeat(54))),
            ("namespace", "namespace = \"a.b\""),
            ("version", "version = \"one\""),
            ("nothing", "chart = null"),
            (
                "idle",
                &format!("chart = null\nmanifests = [{map}]\nversion = \"1.0.0\""),
            ),
            ("tenant", "kubernetes = null\ntenant = \"one\""),
            (
                "targets",
                "tenant = \"a/b\"\nkubernetes = { config_path = \"a\" }",
            ),
            (
                "connections",
                "kubernetes = { host = \"https://127.0.0.1:1\", config_path = \"a\" }",
            ),
            ("values", r#"values = ["a: 1", "a: 1\n---\nb:\n\tc: 1"]"#),
            (
                "manifests",
                r#"manifests = ["kind: A\nmetadata: {name: a}"]"#,
            ),
            ("twice", &format!("manifests = [{map}, {map}]")),
            ("set", r#"set = [{ name = "a", value = "x,y" }]"#),
            ("preset", "preset = \"k3s\""),
            ("timeouts", "timeouts = { create = \"20\" }"),
            ("timeout", "timeout = -1"),
        ],
    );

    let nameless = one_template("apiVersion: v1\nkind: ConfigMap");
    let failing = one_template("{{ fail \"no mode\" }}");
    let repeated =
        one_template(&"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n".repeat(2));
    let needy = one_template(
        "{{ if not (.Capabilities.APIVersions.Has \"x.example.com/v1\") }}{{ fail \"install x first\" }}{{ end }}",
    );
    plan(
        "Previews, and mistakes in what the arguments name",
        &[
            ("offline", ""),
            ("absent", "chart = \"./absent\""),
            ("failing", &chart_argument(&failing)),
            (
                "kubeconfig",
                "kubernetes = { config_raw = \"clusters: [\" }",
            ),
            ("nameless", &chart_argument(&nameless)),
            ("needy", &chart_argument(&needy)),
            ("no-file", "kubernetes = { config_path = \"later\" }"),
            ("repeated", &chart_argument(&repeated)),
        ],
    );
    assert_snapshot!(transcript.text());
}
