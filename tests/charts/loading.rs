//! Folders and archives.

use std::os::unix::fs::symlink;

use helm::{
    chart::{self, Chart},
    resolve::resolve,
    values::Values,
};
use lab::{Folder, Helm};
use serde_json::{Value, json};

use crate::judge;

fn files_in_helm(folder: &Folder) -> Value {
    let listing = "{{ $f := dict }}{{ range $name, $data := .Files }}{{ $_ := set $f $name (toString $data) }}{{ end }}";
    folder.write(
        "templates/files.yaml",
        format!("{listing}{}", judge::reporting("$f")),
    );
    judge::report(&judge::template(folder, &[]))
}

fn files(chart: &Chart) -> Value {
    chart
        .files
        .iter()
        .map(|file| {
            (
                file.name.clone(),
                String::from_utf8(file.data.to_vec()).unwrap(),
            )
        })
        .collect()
}

#[test]
fn helmignore_leaves_the_same_files_as_in_helm() {
    for rules in [
        "",
        "\u{feff}*.txt\r\n# a comment\r\n\r\n  docs/  \r\n",
        "/a.txt\ndocs/*.md\n.*",
        "a.txt/\n/deep\n*/deep/",
        "[a-b].???\n[^a-z]*.md\n\\[x]",
        "!*[^d]",
    ] {
        let folder = lab::chart::write(
            "chart",
            "1.0.0",
            &[(".helmignore", rules), ("templates/.hidden", "{{ broken")],
        );
        for name in [
            "a.txt",
            "b.txt",
            "c.md",
            "README.md",
            "[x]",
            "docs/a.txt",
            "docs/c.md",
            "docs/deep/c.md",
            ".git/HEAD",
            "crds/é.yaml",
        ] {
            folder.write(name, format!("\u{feff}{name}"));
        }
        let helm = files_in_helm(&folder);
        let chart = chart::load(folder.path()).unwrap();
        assert_eq!(files(&chart), helm, "{rules:?}");
        assert_eq!(chart.templates.len(), 1);
    }
}

#[test]
fn links_are_followed_as_in_helm() {
    let (folder, elsewhere) = (lab::chart::write("chart", "1.0.0", &[]), Folder::new());
    symlink(
        elsewhere.write("shared/a.txt", "a"),
        folder.path().join("file"),
    )
    .unwrap();
    symlink(
        elsewhere.path().join("shared"),
        folder.path().join("folder"),
    )
    .unwrap();
    let expected = json!({"file": "a", "folder/a.txt": "a"});
    assert_eq!(files_in_helm(&folder), expected);
    assert_eq!(files(&chart::load(folder.path()).unwrap()), expected);
}

#[test]
fn an_old_chart_packaged_by_helm_loads_as_its_folder_does() {
    let sub = lab::chart::write("packed", "2.0.0", &[("values.yaml", "from: archive")]);
    let long_name = format!("files/{}/{}.txt", "d".repeat(120), "f".repeat(120));
    let folder = lab::chart::write(
        "old",
        "1.0.0",
        &[
            ("Chart.yaml", "name: old\nversion: 1.0.0\n"),
            (
                "requirements.yaml",
                "dependencies:\n- {name: packed, version: ^2, alias: renamed}\n",
            ),
            ("charts/_skipped/Chart.yaml", "{ broken"),
            ("charts/packed-2.0.0.tgz.prov", "signature"),
            (&long_name, "long"),
        ],
    );
    folder.write("charts/packed-2.0.0.tgz", lab::chart::archive(sub.path()));
    let helm_files = files_in_helm(&folder);
    let out = Folder::new();
    Helm::v4().run(&[
        "package",
        folder.path().to_str().unwrap(),
        "--destination",
        out.path().to_str().unwrap(),
    ]);
    for path in [folder.path(), &out.path().join("old-1.0.0.tgz")] {
        let chart = chart::load(path).unwrap();
        assert_eq!(files(&chart), helm_files);
        let values = resolve(&chart, &Values::new()).unwrap().values;
        assert_eq!(
            Value::Object(values),
            json!({"renamed": {"from": "archive", "global": {}}})
        );
    }
}

#[test]
fn metadata_is_read_and_written_as_helm_does() {
    let metadata = "apiVersion: v2\nName: odd\nversion: 1.10\nappVersion: 20240101.5\ndescription: \"two\\nlines\\u200b\"\nunknown: 1\n\
        type: application\nicon:\ndeprecated: true\nkubeVersion: '>=1.21-0'\nhome: h\nsources: [s]\nkeywords: [1, yes]\ncondition: c\ntags: t\n\
        annotations: {a: 1, b: \"kept\\n\"}\nmaintainers: [{name: 7, email: e, url: u}]\n\
        dependencies: [{name: sub, version: 1, tags: [a], condition: c, alias: b, enabled: true, import-values: [x]}]\n";
    let folder = lab::chart::write("odd", "1.0.0", &[("Chart.yaml", metadata)]);
    let shown = Helm::v4().run(&["show", "chart", folder.path().to_str().unwrap()]);
    let ours = serde_json::to_value(chart::load(folder.path()).unwrap().metadata).unwrap();
    assert_eq!(yaml::write(&ours).trim_end(), shown.stdout.trim_end());
}

#[test]
fn what_helm_cannot_load_is_refused_with_the_file_and_the_cause() {
    for (file, content, message) in [
        (
            "Chart.yaml",
            "version: 1.0.0",
            "Chart.yaml: name is required",
        ),
        (
            "Chart.yaml",
            "{name: a/b, version: 1.0.0}",
            r#"Chart.yaml: name "a/b" is not valid"#,
        ),
        (
            "Chart.yaml",
            "{name: a, version: latest}",
            r#"Chart.yaml: version "latest" is not valid"#,
        ),
        (
            "Chart.yaml",
            "{name: a, version: 1, type: plugin}",
            "type must be application or library",
        ),
        (
            "Chart.yaml",
            "{name: a, version: 1, keywords: one}",
            "keywords must be a list",
        ),
        (
            "requirements.yaml",
            "dependencies: [{name: a}, {name: b, alias: a}]",
            r#"the name or alias "a""#,
        ),
        (
            "Chart.lock",
            "generated: yesterday",
            r#"Chart.lock: generated "yesterday" is not valid"#,
        ),
        (
            "values.yaml",
            "a:\n\tb: 1",
            "values.yaml: document 1, line 2: a tab",
        ),
        (
            "values.yaml",
            "- a",
            "values.yaml: document 1, line 1: values must be a map",
        ),
        (
            ".helmignore",
            "a\n**/b",
            ".helmignore, line 2: Helm does not support **",
        ),
        (
            "charts/README.md",
            "text",
            "charts/README.md: Chart.yaml is missing",
        ),
        (
            "charts/sub.tgz",
            "version https://git-lfs",
            "charts/sub.tgz: this is not a gzipped tar archive",
        ),
    ] {
        let folder = lab::chart::write("chart", "1.0.0", &[(file, content)]);
        judge::template(&folder, &[]).assert_failure();
        let error = chart::load(folder.path()).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
