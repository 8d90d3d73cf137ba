//! Values that a chart never reads.

use helm::{chart, unread::unread, values};

/// Each as `path` or `path>nearest`.
fn found(files: &[(&str, &str)], given: &str) -> String {
    let chart = chart::load(lab::chart::write("top", "1.0.0", files).path()).unwrap();
    let all = unread(
        &chart,
        &values::parse(given).unwrap(),
        &helm::render::Trees::default(),
    )
    .into_iter();
    let lines = all.map(|one| match one.nearest {
        Some(nearest) => format!("{}>{nearest}", one.path),
        None => one.path.to_string(),
    });
    lines.collect::<Vec<_>>().join(" ")
}

const HELPERS: &str = r#"
{{ define "port" }}{{ .port }}{{ end }}
{{ define "wrapped" }}{{ include "port" .inner }}{{ .context.Values.on }}{{ end }}
{{ define "endless" }}{{ .port }}{{ include "endless" (dict "a" . "b" .) }}{{ end }}"#;

fn in_template(template: &str) -> String {
    let files = [
        ("templates/a.yaml", template),
        ("templates/_helpers.tpl", HELPERS),
    ];
    found(&files, "{web: {port: 1, prot: 2}}")
}

#[test]
fn a_map_is_followed_through_branches_variables_calls_and_functions() {
    for template in [
        "{{ .Values.web.port }}",
        "{{ if false }}{{ $.Values.web.port }}{{ end }}",
        "{{ with .Values.web }}{{ .port }}{{ end }}",
        "{{ $w := dict }}{{ if .x }}{{ $w = .Values.web }}{{ end }}{{ $w.port }}",
        "{{ $w := 0 }}{{ range list 1 2 }}{{ $w.port }}{{ $w = $.Values.web }}{{ end }}",
        "{{ if and .Values.web (not (empty .Values.web)) }}{{ (.Values.web | default dict).port }}{{ end }}",
        r#"{{ index .Values "web" "port" }}"#,
        r#"{{ dig "web" "port" 80 .Values.AsMap }}"#,
        r#"{{ if hasKey .Values.web "port" }}{{ end }}"#,
        r#"{{ pick .Values.web "port" | toYaml }}"#,
        r#"{{ template "port" .Values.web }}"#,
        r#"{{ include "wrapped" (dict "inner" .Values.web "context" $) | indent 2 }}"#,
        "{{ (first (list $)).Values.web.port }}",
        "{{ (merge (dict) .Values.web .Values.other).port }}",
        "{{ range $name, $one := .Values }}{{ $name }}{{ $one.port }}{{ end }}",
        "{{ (index .Values .Release.Name).port }}{{ .Values.web.x }}",
        r#"{{ tpl "{{ .Values.web.port }}" . }}"#,
    ] {
        assert_eq!(in_template(template), "web.prot>web.port", "{template}");
    }
}

#[test]
fn a_map_that_is_printed_or_lost_sight_of_is_read_whole() {
    for template in [
        "{{ toYaml .Values.web }}",
        "{{ .Values.web }}",
        "{{ .Values | toJson | sha256sum }}",
        "{{ toYaml $ }}",
        "{{ .Values.YAML }}",
        "{{ range $key, $_ := .Values.web }}{{ $key }}{{ end }}",
        "{{ keys .Values.web }}",
        "{{ index .Values.web .Release.Name }}",
        r#"{{ omit .Values.web "port" | toYaml }}"#,
        r#"{{ $d := dict }}{{ $_ := set $d "a" .Values.web }}{{ toYaml $d }}"#,
        "{{ $d := dict }}{{ $_ := merge $d .Values.web }}{{ toYaml $d }}",
        "{{ include .Release.Name .Values.web }}",
        "{{ tpl .Values.text .Values.web }}",
        r#"{{ dict "a" .Values.web | toYaml }}"#,
        r#"{{ include "endless" .Values.web }}"#,
        r#"{{ index .Values (first (splitList "." "web.prot")) }}"#,
        "{{ does not parse",
    ] {
        let template = format!("{{{{ .Values.web.port }}}}{template}");
        assert_eq!(in_template(&template), "", "{template}");
    }
}

#[test]
fn subcharts_globals_conditions_and_texts_for_tpl_all_count() {
    let metadata = "{apiVersion: v2, name: top, version: 1.0.0, dependencies: [{name: sub, version: 1.0.0, alias: db, condition: db.enabled, tags: [data]}]}";
    let files = [
        ("Chart.yaml", metadata),
        (
            "values.yaml",
            "{idle: 1, replicaCount: 1, agent: {image: {tag: a}}, db: {enabled: false}}",
        ),
        ("files/config", "{{ .Values.inFile }}"),
        (
            "templates/a.yaml",
            "{{ tpl .Values.text . }}{{ .Subcharts.db.Values.forParent }}",
        ),
        ("charts/sub/Chart.yaml", "{name: sub, version: 1.0.0}"),
        (
            "charts/sub/templates/a.yaml",
            "{{ .Values.size }}{{ .Values.global.registry }}",
        ),
    ];
    let read = "{idle: 2, inFile: 1, text: '{{ .Values.mine.a }}', mine: {a: 1}, tags: {data: true}, x-anchors: 1,
        db: {enabled: true, size: 1, forParent: 1}, global: {registry: a, forAnotherChart: 1}}";
    assert_eq!(found(&files, read), "");
    for (given, expected) in [
        (
            "db: {enable: true, Size: 1}",
            "db.Size>db.size db.enable>db.enabled",
        ),
        ("sub: {size: 1}", "sub"),
        ("global: {regsitry: a}", "global.regsitry>global.registry"),
        ("tags: {date: true}", "tags.date>tags.data"),
        ("replicas: 2", "replicas>replicaCount"),
        ("image: {tag: b}", "image>agent.image"),
        (
            "agent.image.tag: b",
            "[\"agent.image.tag\"]>agent.image.tag",
        ),
    ] {
        assert_eq!(found(&files, given), expected);
    }
}
