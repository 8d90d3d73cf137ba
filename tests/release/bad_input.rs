//! Mistakes are errors at plan, and need no cluster. [`crate::snapshots`] has those in the arguments.

use lab::{Cli, Workspace, chart};

use crate::site::{PROVIDER, path};

#[test]
fn values_that_the_chart_refuses_are_named_but_not_shown() {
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
