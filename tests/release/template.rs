//! `kaas_chart_template`.

use lab::{Cli, Helm, Workspace, chart};

use crate::site::{PROVIDER, path, pool_definition};

#[test]
fn the_manifest_is_what_helm_template_prints_and_needs_no_cluster() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}\ndata:\n  \
                    kube: {{ .Capabilities.KubeVersion }}\n  x: '{{ .Capabilities.APIVersions.Has \"x/v1\" }}'\n  a: '{{ .Values.a }}'\n";
    let hook = "apiVersion: v1\nkind: Secret\nmetadata: {name: hook, annotations: {helm.sh/hook: pre-install}}\n";
    let files = [
        ("templates/a.yaml", template),
        ("templates/hook.yaml", hook),
        ("crds/pool.yaml", &pool_definition("template")),
    ];
    let chart = chart::write("any", "1.0.0", &files);
    let options = [
        "-n",
        "kube-system",
        "--kube-version",
        "v1.31.2",
        "--api-versions",
        "x/v1",
        "--include-crds",
        "--set",
        "a=1000000",
    ];
    let printed = Helm::v4().run(&[&["template", "cni", path(&chart)], &options[..]].concat());
    for cli in Cli::BOTH {
        let workspace = Workspace::new(cli, PROVIDER);
        workspace.write(&format!(
            "data \"kaas_chart_template\" \"it\" {{\nname = \"cni\"\nnamespace = \"kube-system\"\nchart = {:?}\nkube_version = \"v1.31.2\"\n\
             api_versions = [\"x/v1\"]\ninclude_crds = true\nset = [{{ name = \"a\", value = 1000000 }}]\n}}\n\
             output \"manifest\" {{\nvalue = data.kaas_chart_template.it.manifest\nsensitive = true\n}}",
            path(&chart)
        ));
        workspace.apply();
        assert_eq!(workspace.output("manifest"), printed.stdout);
    }
}
