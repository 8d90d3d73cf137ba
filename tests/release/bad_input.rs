//! Mistakes are errors at plan, at their attribute, and need no cluster.

use lab::{Cli, Workspace, chart};

use crate::site::{PROVIDER, path};

#[test]
fn each_mistake_is_named_at_its_attribute() {
    let schema = r#"{"properties": {"size": {"type": "integer"}}}"#;
    let template = "{{ if .Values.mode }}{{ fail (print \"no mode \" .Values.mode) }}{{ end }}";
    let chart = chart::write(
        "strict",
        "1.0.0",
        &[
            ("values.schema.json", schema),
            ("templates/a.yaml", template),
        ],
    );
    let workspace = Workspace::new(Cli::Tofu, PROVIDER);
    let valid = [
        ("name", "\"a\"".to_owned()),
        ("chart", format!("{:?}", path(&chart))),
        ("kubernetes", "{ config_path = \"later\" }".to_owned()),
    ];
    for (attribute, value, cause) in [
        ("name", "\"Cilium\"", "this one has 'C'"),
        ("name", &format!("\"{}\"", "a".repeat(54)), "at most 53"),
        ("namespace", "\"a.b\"", "this one has '.'"),
        ("version", "\"one\"", "version"),
        ("chart", "\"./absent\"", "no folder or archive"),
        ("chart", "null", "Set `chart`, `manifests` or both"),
        ("tenant", "\"one\"", "namespace/name"),
        (
            "kubernetes",
            "{ config_raw = \"clusters: [\" }",
            "kubeconfig",
        ),
        (
            "kubernetes",
            "{ host = \"https://127.0.0.1:1\", config_path = \"a\" }",
            "Keep one of them",
        ),
        (
            "values",
            r#"["a: 1", "a: 1\n---\nb:\n\tc: 1"]"#,
            "In values[1], document 2, line 4",
        ),
        (
            "manifests",
            r#"["kind: A\nmetadata: {name: a}"]"#,
            "it has no apiVersion",
        ),
        (
            "set",
            r#"[{ name = "a", value = "x,y" }]"#,
            "a name has no value",
        ),
        ("preset", "\"k3s\"", "talos"),
        ("timeouts", "{ create = \"20\" }", "positive duration"),
        ("timeout", "0", "timeout"),
    ] {
        let others: Vec<String> = valid
            .iter()
            .filter(|(name, _)| *name != attribute)
            .map(|(name, value)| format!("{name} = {value}"))
            .collect();
        workspace.write(&format!(
            "resource \"kaas_cni_release\" \"it\" {{\n{}\n{attribute} = {value}\n}}",
            others.join("\n")
        ));
        workspace
            .plan_fails()
            .assert_says(cause)
            .assert_says(&format!("{attribute} = "));
    }

    let plan = |values: &str| {
        let arguments: Vec<String> = valid
            .iter()
            .map(|(name, value)| format!("{name} = {value}"))
            .collect();
        workspace.file("values.yaml", values);
        workspace.write(&format!("resource \"kaas_cni_release\" \"it\" {{\n{}\nvalues = sensitive(file(\"values.yaml\"))\n}}", arguments.join("\n")));
        workspace.run(&["plan"])
    };
    plan("size: 3").assert_success();
    plan("size: enormous")
        .assert_failure()
        .assert_says("size")
        .assert_never_says("enormous");
    plan("mode: hunter-two")
        .assert_failure()
        .assert_says("strict/templates/a.yaml")
        .assert_says("no mode (the value of mode)");
}

#[test]
fn a_chart_that_needs_the_cluster_to_render_is_planned_without_it() {
    let template = "{{ if not (.Capabilities.APIVersions.Has \"x.example.com/v1\") }}{{ fail \"install x first\" }}{{ end }}";
    let chart = chart::write("needy", "1.0.0", &[("templates/a.yaml", template)]);
    let workspace = Workspace::new(Cli::Terraform, PROVIDER);
    workspace.write(&format!(
        "resource \"terraform_data\" \"cluster\" {{}}\nresource \"kaas_cni_release\" \"it\" {{\nname = \"a\"\nchart = {:?}\n\
         kubernetes = {{ config_raw = terraform_data.cluster.id }}\n}}",
        path(&chart)
    ));
    workspace
        .plan()
        .assert_says("2 to add")
        .assert_says("install x first");
}
