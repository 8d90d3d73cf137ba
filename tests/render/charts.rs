//! Whole charts: subcharts, the order of files and documents, hooks, CRDs, notes and the cluster.

use std::{fs, sync::Mutex};

use helm::{
    chart,
    render::{self, Cluster, Entropy, Rendered},
    values,
    values::Values,
};
use serde_json::{Value, json};

use crate::{
    job::{self, Job, fixture},
    probe,
};

fn umbrella(cluster: &Cluster) -> Result<Rendered, render::Error> {
    let chart = chart::load(&fixture("umbrella")).unwrap();
    render::render(
        &chart,
        &Values::new(),
        &job::release(),
        cluster,
        Entropy::Real,
    )
}

#[test]
fn a_chart_with_subcharts_prints_what_helm_prints() {
    let plain = Job::new(fixture("umbrella"));
    let varied = Job {
        values: Some(fixture("umbrella-values.yaml")),
        kube_version: Some("1.33.2-gke.1"),
        api_versions: vec!["example.com/v1/Pool".to_owned()],
        is_upgrade: true,
        ..plain.clone()
    };
    let short = Job {
        kube_version: Some("v1.30+"),
        ..plain.clone()
    };
    for job in [plain, varied, short] {
        assert_eq!(job.by_us().unwrap(), job.by_helm().unwrap());
    }
}

#[test]
fn a_kubernetes_version_that_is_too_old_or_malformed_is_refused_as_by_helm() {
    let refusals = [
        (
            "1.28.9",
            "requires kubeVersion >=1.29.0, which Kubernetes v1.28.9 does not meet",
        ),
        ("1", "is not a Kubernetes version"),
        ("01.30", "is not a Kubernetes version"),
        ("latest", "is not a Kubernetes version"),
    ];
    for (version, reason) in refusals {
        let job = Job {
            kube_version: Some(version),
            ..Job::new(fixture("umbrella"))
        };
        assert!(job.by_helm().is_err(), "{version}");
        assert!(job.by_us().unwrap_err().contains(reason), "{version}");
    }
}

#[test]
fn documents_are_taken_or_refused_as_by_helm() {
    let documents: [(&[u8], _); 10] = [
        (b"", Ok(())),
        (b"null", Ok(())),
        (b"metadata: null\nkind: true", Ok(())),
        (b"\xef\xbb\xbfkind: A", Ok(())),
        (b"just text", Err("the top level is not a map")),
        (b"kind: [a]", Err("kind is not a string")),
        (b"metadata: a", Err("metadata is not a map")),
        (
            b"metadata: {annotations: {a: {b: c}}}",
            Err("an annotation is not a string"),
        ),
        (
            b"kind: A\n---\na: b\nc: d: e",
            Err("document 2, line 2: mapping values"),
        ),
        (b"kind: \xff", Err("does not render to UTF-8")),
    ];
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("templates")).unwrap();
    let metadata = "apiVersion: v2\nname: one\nversion: 1.0.0";
    fs::write(folder.path().join("Chart.yaml"), metadata).unwrap();
    for (document, expected) in documents {
        fs::write(folder.path().join("templates/a.yaml"), document).unwrap();
        let job = Job::new(folder.path());
        let ours = job.by_us();
        assert_eq!(
            ours.clone().ok(),
            job.by_helm().ok(),
            "{}",
            document.escape_ascii()
        );
        match (ours, expected) {
            (Ok(_), Ok(())) => {}
            (Err(error), Err(reason)) if error.contains(reason) => {
                assert!(error.starts_with("one/templates/a.yaml"), "{error}");
            }
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn hooks_and_notes_are_those_of_helms_record() {
    let mut install = job::command();
    install.args([
        "install",
        "demo",
        "--namespace=system",
        "--dry-run=client",
        "--output=json",
    ]);
    let output = install.arg(fixture("umbrella")).output().unwrap();
    let record: Value = serde_json::from_slice(&output.stdout).unwrap();
    let ours = umbrella(&Cluster::offline(None, &[])).unwrap();
    assert_eq!(ours.manifest, record["manifest"]);
    assert_eq!(ours.notes, record["info"]["notes"]);
    assert_eq!(ours.hooks.len(), 2);
    assert_eq!(
        ours.hooks,
        serde_json::from_value::<Vec<_>>(record["hooks"].clone()).unwrap()
    );
    assert!(!ours.volatile);
}

#[test]
fn crds_are_known_before_the_render_and_follow_the_enabled_subcharts() {
    let chart = chart::load(&fixture("umbrella")).unwrap();
    let rendered = umbrella(&Cluster::offline(None, &[])).unwrap();
    assert_eq!(render::crds(&chart, &Values::new()).unwrap(), rendered.crds);
    assert!(!rendered.printed(false).contains("CustomResourceDefinition"));
    let values = values::parse(&fs::read_to_string(fixture("umbrella-values.yaml")).unwrap());
    let crds = render::crds(&chart, &values.unwrap()).unwrap();
    let has = |part: &str| crds.iter().any(|file| file.name.contains(part));
    assert!(has("umbrella/charts/spare/crds/") && !has("/east/"));
}

#[test]
fn lookup_reads_the_cluster_and_keeps_its_integers() {
    let asked = Mutex::new(Vec::new());
    let lookup = |version: &str, kind: &str, namespace: &str, name: &str| {
        asked
            .lock()
            .unwrap()
            .push([version, kind, namespace, name].join(" "));
        match name {
            "agent" => Ok(json!({"spec": {"replicas": 1_000_000}})),
            "denied" => Err("forbidden".to_owned()),
            _ => Ok(Value::Null),
        }
    };
    let cluster = Cluster {
        lookup: &lookup,
        ..Cluster::offline(None, &[])
    };
    let render = |name: &str| {
        let source = format!(r#"# {{{{ lookup "apps/v1" "Deployment" "cni" "{name}" }}}}"#);
        let rendered = probe::render_with([("templates/a.yaml", source)], &cluster, Entropy::Real);
        rendered
            .map(|rendered| rendered.manifest)
            .map_err(|error| error.to_string())
    };
    assert!(
        render("agent")
            .unwrap()
            .ends_with("# map[spec:map[replicas:1000000]]\n")
    );
    assert!(render("absent").unwrap().ends_with("# map[]\n"));
    assert!(
        render("denied")
            .unwrap_err()
            .contains("a.yaml:1:6: lookup: forbidden")
    );
    assert_eq!(asked.lock().unwrap()[0], "apps/v1 Deployment cni agent");
}

#[test]
fn only_a_file_that_asked_the_cluster_may_have_failed_because_of_it() {
    let offline = Cluster::offline(None, &[]);
    let may_depend = |earlier: &str, failing: &str| {
        let files = [("templates/z.yaml", earlier), ("templates/a.yaml", failing)];
        let error = probe::render_with(files, &offline, Entropy::Real).unwrap_err();
        error.may_depend_on_cluster()
    };
    let has = r#"{{ if not (.Capabilities.APIVersions.Has "x/v1") }}{{ fail "no x" }}{{ end }}"#;
    assert!(may_depend("", has));
    assert!(may_depend(
        "",
        r#"{{ (lookup "v1" "Secret" "a" "b").data.key }}"#
    ));
    assert!(!may_depend(
        r#"# {{ lookup "v1" "Secret" "a" "b" }}"#,
        r#"{{ fail "always" }}"#
    ));
    let too_old = umbrella(&Cluster::offline(Some("1.20.0"), &[]));
    assert!(too_old.unwrap_err().may_depend_on_cluster());
}
