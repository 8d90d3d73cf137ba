//! Templates that would exhaust the stack, the memory or our patience are refused, with the reason.

use helm::render::Entropy;

use crate::probe;

fn assert_refused(reason: &str, sources: &[&str]) {
    for source in sources {
        let error = probe::ours(source, Entropy::Real)
            .map(drop)
            .expect_err(source);
        assert!(error.contains(reason), "{source:.200}: {error}");
        assert!(error.lines().count() < 12 && error.len() < 2_000, "{error}");
    }
}

#[test]
fn endless_recursion_is_refused() {
    assert_refused(
        "includes itself more than 1000 deep",
        &[r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#],
    );
    let parentheses = format!(
        r#"{{{{ define "a" }}}}{{{{ {}include "a" .{} }}}}{{{{ end }}}}{{{{ include "a" . }}}}"#,
        "print (".repeat(900),
        ").a".repeat(900)
    );
    assert_refused(
        "nested more than 10000 deep",
        &[
            r#"{{ define "a" }}{{ range 1 }}{{ template "a" }}{{ end }}{{ end }}{{ template "a" }}"#,
            r#"{{ tpl "{{ tpl . . }}" "{{ tpl . . }}" }}"#,
            &parentheses,
        ],
    );
}

#[test]
fn the_deepest_of_everything_at_once_fits_the_stack() {
    // At the bottom of 9,900 calls: a source, a value, a JSON text and a glob, each nearly 1,000 deep.
    let source = r#"{{ $deep := list }}{{ range 990 }}{{ $deep = list $deep }}{{ end }}
        {{- $work := print "{{ if false }}" (repeat 990 "{{ range 1 }}") (repeat 991 "{{ end }}")
            "{{ $_ := list (toYaml .deep) (toToml .deep) (print .deep) (deepEqual .deep (deepCopy .deep)) (toJson .deep | fromJsonArray) }}"
            `{{ .files.Glob (repeat 990 "{") | len }}` }}
        {{- $down := `{{ tpl (ternary .down .work (lt (set . "n" (add1 .n)).n 9900)) . }}` }}
        {{- tpl $down (dict "down" $down "work" $work "deep" $deep "files" .Files) }}"#;
    assert_eq!(probe::ours(source, Entropy::Real), Ok(b"0".to_vec()));
}

#[test]
fn deeply_nested_source_is_refused() {
    let sources = [
        "{{ if 1 }}".repeat(100_000),
        format!("{{{{ {}", "(".repeat(100_000) + "}}"),
    ];
    assert_refused("nested more than 1000 deep", &[&sources[0], &sources[1]]);
    let chain = format!(
        "{{{{ if 0 }}}}{}{{{{ else }}}}last{{{{ end }}}}",
        "{{ else if 0 }}".repeat(20_000)
    );
    assert_eq!(probe::ours(&chain, Entropy::Real), Ok(b"last".to_vec()));
}

#[test]
fn a_value_that_contains_itself_or_is_too_deep_is_refused() {
    let cycle =
        r#"{{ $a := dict }}{{ $_ := set $a "a" $a }}{{ $b := dict }}{{ $_ := set $b "a" $b }}"#;
    let deep = "{{ $a := list }}{{ range 100000 }}{{ $a = list $a }}{{ end }}";
    let uses = [
        (cycle, "$a"),
        (cycle, "deepCopy $a"),
        (cycle, "merge $a $b"),
        (cycle, "deepEqual $a $b"),
        (cycle, "toToml $a"),
        (deep, "toYaml $a"),
        (deep, "toJson $a"),
        ("", r#"fromJson (repeat 100000 "[")"#),
    ];
    for (setup, expression) in uses {
        let source = format!("{setup}{{{{ {expression} }}}}");
        assert_refused(
            "contains itself, or is nested more than 1000 deep",
            &[&source],
        );
    }
}

#[test]
fn text_beyond_the_limit_is_refused_before_it_is_built() {
    let uses = [
        r#"repeat 9000000000000000000 "ab""#,
        r#"indent 9000000000000000000 "a\nb""#,
        "randAlpha 100000000000",
        "randBytes 100000000000",
        r#"replace "" $big (repeat 9999 "a")"#,
        r#"regexReplaceAll "a" (repeat 9999 "a") $big"#,
        r#"wrapWith 1 $big (repeat 9999 "a")"#,
        "join $big (until 9999)",
        r#"printf (repeat 9999 "%1000000[1]d") 1"#,
        "range 40 }}{{ $big = print $big $big }}{{ end",
        "range 9999 }}{{ $big }}{{ end",
        "range 40 }}{{ $big = list $big $big }}{{ end }}{{ $big",
        "range 40 }}{{ $big = list $big $big }}{{ end }}{{ toYaml $big",
    ];
    for expression in uses {
        let source = format!(r#"{{{{ $big := repeat 1000000 "a" }}}}{{{{ {expression} }}}}"#);
        assert_refused("limit of 32 MiB", &[&source]);
    }
}

#[test]
fn lists_and_memory_beyond_the_limits_are_refused() {
    assert_refused(
        "limit of 2000000 items",
        &[
            "{{ until 100000000000 }}",
            "{{ untilStep -9000000000000000000 9000000000000000000 1 }}",
            "{{ seq 100000000000 }}",
            r#"{{ splitList "," (repeat 2000000 ",") }}"#,
            "{{ $l := list 1 }}{{ range 40 }}{{ $l = concat $l $l }}{{ end }}",
        ],
    );
    assert_refused(
        "limit of 256 MiB of memory",
        &[
            r#"{{ $l := list }}{{ range 99 }}{{ $l = append $l (repeat 30000000 "a") }}{{ end }}"#,
            r#"{{ $d := dict }}{{ range 40 }}{{ $d = dict "a" $d "b" $d }}{{ end }}{{ deepCopy $d }}"#,
            r#"{{ fromYaml (repeat 2000000 "- a\n") }}"#,
            r#"{{ tpl (repeat 6000000 "{{1}}") . }}"#,
        ],
    );
}

#[test]
fn memory_that_is_no_longer_held_does_not_count() {
    let source = r#"{{ range 40 }}{{ $_ := dict "a" (list (repeat 10000000 "a")) }}{{ end }}ok"#;
    assert_eq!(probe::ours(source, Entropy::Real), Ok(b"ok".to_vec()));
}

#[test]
fn an_endless_loop_is_refused() {
    assert_refused(
        "limit of 20000000 steps",
        &["{{ range 9000000000000000000 }}{{ end }}"],
    );
}
