//! `postrender`, `patches` and subcharts' notes.

use helm::{
    chart,
    postrender::{Change, Patch, PostRender, Program, Target},
    render::Rendered,
};
use lab::{Cli, Folder, Helm, Workspace, documents};
use serde_json::{Value, json};

use crate::dependencies::rendered;

const UNTOUCHED: &str = "apiVersion: v1 # as written\nkind: Secret\nmetadata: {name: key}\nstringData: {key: hunter2}\n";

fn sample() -> Folder {
    let map = |name: &str, more: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}{more}}}, data: {{a: old, b: old}}}}\n"
        )
    };
    let list = "{apiVersion: v1, kind: ServiceList, items: [{metadata: {name: web}, spec: {ports: [{port: 80}]}}]}\n";
    let files = [
        (
            "templates/a.yaml",
            &*format!("{}---\n{}", map("one", ""), map("two", ", namespace: far")),
        ),
        (
            "templates/hook.yaml",
            &map("hook", ", annotations: {helm.sh/hook: pre-install}"),
        ),
        ("templates/key.yaml", UNTOUCHED),
        ("templates/list.yaml", list),
        ("templates/NOTES.txt", "top"),
        ("charts/sub/Chart.yaml", "{name: sub, version: 1.0.0}"),
        ("charts/sub/templates/NOTES.txt", "below"),
    ];
    lab::chart::write("top", "1.0.0", &files)
}

async fn rewritten(folder: &Folder, with: PostRender) -> Result<Rendered, String> {
    let rendered = rendered(&chart::load(folder.path()).unwrap());
    with.apply(rendered, "default")
        .await
        .map_err(|error| error.to_string())
}

/// Each as `[kind, name, namespace, patch]`.
async fn patched(patches: Value) -> Result<Rendered, String> {
    let patch = |one: &Value| {
        let text = |index: usize| one[index].as_str().map(str::to_owned);
        let target = Target {
            kind: text(0).unwrap(),
            name: text(1),
            namespace: text(2),
            api_version: None,
        };
        Patch {
            target,
            change: Change::read(&one[3]).unwrap(),
        }
    };
    let patches = patches.as_array().unwrap().iter().map(patch).collect();
    rewritten(
        &sample(),
        PostRender {
            program: None,
            patches,
        },
    )
    .await
}

async fn through(folder: &Folder, path: &str, args: &[&str]) -> Result<Rendered, String> {
    let args = args.iter().map(|&arg| arg.to_owned()).collect();
    let program = Some(Program {
        path: path.into(),
        args,
    });
    rewritten(
        folder,
        PostRender {
            program,
            patches: Vec::new(),
        },
    )
    .await
}

#[test]
fn the_notes_of_subcharts_follow_the_top_charts() {
    let rendered = rendered(&chart::load(sample().path()).unwrap());
    assert_eq!(
        [&rendered.notes, &rendered.all_notes()],
        ["top", "top\nbelow"]
    );
}

#[tokio::test]
async fn patches_apply_in_order_to_objects_hooks_and_the_items_of_lists() {
    let found = patched(json!([
        ["ConfigMap", null, null, {"data": {"a": "new", "z": "ends\n\n"}}],
        ["ConfigMap", null, "default", {"data": {"b": null}}],
        ["ConfigMap", "one", null, [{"op": "test", "path": "/data/a", "value": "new"}, {"op": "move", "from": "/data/a", "path": "/data/c"}]],
        ["ConfigMap", "hook", null, {"metadata": {"annotations": {"helm.sh/hook-weight": "5"}}}],
        ["Service", "web", null, "- {op: add, path: /spec/ports/-, value: {port: 443}}"],
    ]));
    let found = found.await.unwrap();
    assert!(found.manifest.contains(UNTOUCHED));
    assert_eq!(
        found
            .manifest
            .matches("# Source: top/templates/a.yaml\n")
            .count(),
        2
    );
    assert_eq!((found.hooks.len(), found.hooks[0].weight), (1, 5));
    let objects = documents(&found.printed(false));
    let named = |name: &str| {
        objects
            .iter()
            .find(|one| one["metadata"]["name"] == name)
            .unwrap()
    };
    assert_eq!(named("one")["data"], json!({"c": "new", "z": "ends\n\n"}));
    assert_eq!(
        named("two")["data"],
        json!({"a": "new", "b": "old", "z": "ends\n\n"})
    );
    assert_eq!(named("hook")["data"]["a"], "new");
    assert_eq!(
        named("web")["spec"]["ports"],
        json!([{"port": 80}, {"port": 443}])
    );

    let unhooked =
        patched(json!([["ConfigMap", "hook", null, {"metadata": {"annotations": null}}]]));
    let unhooked = unhooked.await.unwrap();
    assert!(unhooked.hooks.is_empty() && unhooked.manifest.contains("name: hook"));
}

#[tokio::test]
async fn a_patch_that_matches_nothing_or_fails_is_named() {
    let doubling: Vec<_> = (0..60)
        .map(|n| json!({"op": "copy", "from": "/data", "path": format!("/data/k{n}")}))
        .collect();
    let sink = [
        json!({"op": "add", "path": "/x", "value": {}}),
        json!({"op": "move", "from": "/data", "path": "/x/y"}),
        json!({"op": "move", "from": "/x", "path": "/data"}),
    ];
    let sinking: Vec<_> = sink.iter().cycle().take(600).collect();
    for (patch, words) in [
        (
            json!(["ConfigMap", "three", null, {}]),
            "no ConfigMap named three. It renders ConfigMap one, ConfigMap far/two, ConfigMap hook",
        ),
        (
            json!(["ConfigMap", "two", "default", {}]),
            "named two in the namespace default",
        ),
        (json!(["secret", "x", null, {}]), "It renders Secret key"),
        (
            json!(["Secret", "key", null, [{"op": "remove", "path": "/spec/a"}]]),
            "to Secret key: operation 0, at /spec/a, finds no such place",
        ),
        (
            json!(["Secret", "key", null, [{"op": "test", "path": "/stringData/key", "value": 1}]]),
            "finds another value",
        ),
        (
            json!(["Secret", "key", null, {"kind": null}]),
            "with no kind",
        ),
        (
            json!(["Secret", "key", null, {"metadata": "x"}]),
            "metadata is not a map",
        ),
        (
            json!(["ConfigMap", "one", null, doubling]),
            "larger than 32 MiB",
        ),
        (
            json!(["ConfigMap", "one", null, sinking]),
            "more than 120 deep",
        ),
    ] {
        let error = patched(json!([["Service", null, null, {}], patch]))
            .await
            .unwrap_err();
        assert!(
            error.contains("patches[1]") && error.contains(words) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_program_may_stream_more_than_a_pipe_holds_and_its_failures_are_explained() {
    let folder = sample();
    folder.write(
        "templates/large.yaml",
        "{{ range until 30000 }}# a comment that makes a line of some length\n{{ end }}",
    );
    let same = through(&folder, "cat", &[]).await.unwrap().manifest;
    assert!(same.len() > 1 << 20);
    assert_eq!(
        same,
        rendered(&chart::load(folder.path()).unwrap()).manifest
    );
    let folder = sample();
    let json = through(&folder, "printf", &[r#"{"a": 1}{"b": 2}"#]).await;
    assert_eq!(json.unwrap().manifest, "---\na: 1\n---\nb: 2\n");
    for (path, args, words) in [
        ("./absent", &[][..], "./absent was not found"),
        ("true", &[], "printed no object"),
        ("echo", &["done"], "no object, at line 1"),
        ("echo", &["a: ["], "printed invalid YAML"),
        ("yes", &["a comment"], "more than 32 MiB"),
        (
            "sh",
            &["-c", "grep stringData >&2; exit 3"],
            "(exit status: 3). Its stderr:\nstringData: {key: (sensitive)}",
        ),
    ] {
        let error = through(&folder, path, args).await.unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_template_is_post_rendered_as_by_helm_3_then_patched() {
    let folder = sample();
    folder.write(
        "crds/a.yaml",
        "kind: CustomResourceDefinition\nmetadata: {name: old}\n",
    );
    let path = folder.path().to_str().unwrap();
    let flags = [
        "--include-crds",
        "--post-renderer=/bin/sed",
        "--post-renderer-args=s/old/new/g",
    ];
    let printed = Helm::v3().run(&[&["template", "release", path], &flags[..]].concat());
    let workspace = Workspace::new(Cli::Tofu, env!("CARGO_BIN_EXE_terraform-provider-kaas"));
    let configure = |more: &str| {
        workspace.write(&format!(
            "data \"kaas_chart_template\" \"it\" {{\nname = \"release\"\nchart = {path:?}\ninclude_crds = true\n\
             postrender = {{ binary_path = \"/bin/sed\", args = [\"s/old/new/g\"] }}\n{more}\n}}\n\
             output \"manifest\" {{\nvalue = data.kaas_chart_template.it.manifest\nsensitive = true\n}}"
        ));
    };
    configure("values = { replicas = 2 }");
    workspace
        .apply()
        .assert_says("The chart never reads replicas.");
    assert_eq!(workspace.output("manifest"), printed.stdout);
    configure(
        r#"patches = [
          { kind = "ConfigMap", name = "one", patch = { data = { b = null }, immutable = true } },
          { kind = "Service", patch = [{ op = "replace", path = "/spec/ports/0/port", value = 8080 }] },
        ]"#,
    );
    workspace.apply();
    let manifest = workspace.output("manifest");
    let manifest = manifest.as_str().unwrap();
    assert!(
        manifest.contains("data:\n  a: new\nimmutable: true\n")
            && manifest.contains("port: 8080\n"),
        "{manifest}"
    );
    configure(r#"patches = [{ kind = "Job", name = "x", patch = {} }]"#);
    workspace
        .plan_fails()
        .assert_says("patches[0] matches no object: the chart renders no Job named x.");
}
