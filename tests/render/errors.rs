//! What a user reads when a template fails.

use helm::render::{Cluster, Entropy};

use crate::probe;

fn error(source: &str) -> String {
    let files = [("templates/a.yaml", source)];
    let rendered = probe::render_with(files, &Cluster::offline(None, &[]), Entropy::Real);
    rendered.unwrap_err().to_string()
}

#[test]
fn an_error_gives_its_place_its_expression_and_the_calls_that_led_there() {
    assert_eq!(
        error("kind: A\nname: {{ tpl `{{ include \"field\" dict }}` . | quote }}"),
        "probe/templates/_helpers.tpl:2:26: .a is null or missing, so it has no field b
  in {{ .a.b }}
  called from (text given to tpl):1:4
  called from probe/templates/a.yaml:2:10"
    );
}

#[test]
fn each_kind_of_mistake_names_its_cause() {
    let mistakes = [
        (
            r#"{{ required "set a host" .Values.host }}"#,
            "1:4: set a host",
        ),
        ("é {{ nope }}", "1:6: function `nope` is not defined"),
        ("\n{{ if 1 }}\n\n", "2:4: this `if` has no `end`"),
        (
            "{{ .Values.a-b }}",
            "1:11: unexpected character '-'; use `index` for a key with a dash",
        ),
        (
            "{{ .Values.three | upper }}",
            "1:20: upper: argument 1 must be a string, but is float64",
        ),
        ("{{ trunc 1 }}", "1:4: trunc: takes 2 arguments, but got 1"),
        (
            "{{ eq .Values.three 3 }}",
            "1:4: eq: cannot compare float64 with int; numbers in values",
        ),
        (
            r#"{{ include "nope" . }}"#,
            r#"1:4: include: no template is named "nope""#,
        ),
    ];
    for (source, expected) in mistakes {
        let error = error(source);
        assert!(
            error.starts_with(&format!("probe/templates/a.yaml:{expected}")),
            "{error}"
        );
    }
}

#[test]
fn what_we_cannot_do_as_helm_does_is_an_error_that_names_the_function() {
    let unsupported = [
        (r#"printf "%p" .Values"#, "printf"),
        (r#"printf "%d" now"#, "printf"),
        ("toYamlPretty .Capabilities", "toYamlPretty"),
        ("toToml .Capabilities", "toToml"),
        (r#"fromToml "a = 2024-01-02""#, "fromToml"),
        (r#"fromJsonArray "[1e999]""#, "fromJsonArray"),
        ("now.ISOWeek", "ISOWeek"),
        (r#"regexMatch (repeat 20 `\pL{1000}`) "a""#, "regexMatch"),
    ];
    for (expression, function) in unsupported {
        let error = error(&format!("{{{{ {expression} }}}}"));
        let first = error.lines().next().unwrap();
        assert!(first.starts_with("probe/templates/a.yaml:1:4: "), "{error}");
        assert!(
            first.contains(function) && first.ends_with("is not supported"),
            "{error}"
        );
    }
}

#[test]
fn no_error_repeats_a_value() {
    let uses = [
        "range $s }}{{ end",
        "$s.field",
        "semver $s",
        r#"semverCompare $s "1.0.0""#,
        r#"regexFind (print $s "(") """#,
        r#"urlParse (print "http://" $s "%")"#,
        "mustFromJson $s",
        r#"mustToDate "2006" $s"#,
        "mustDateModify $s now",
        "genSelfSignedCert $s (list $s) nil 1",
        "genCAWithKey $s 1 $s",
        "eq (list $s) (list $s)",
        "print $s }}: a: {{ $s",
    ];
    for expression in uses {
        let error = error(&format!(
            "{{{{ $s := .Values.word }}}}{{{{ {expression} }}}}"
        ));
        assert!(!error.contains("alpha"), "{error}");
    }
}
