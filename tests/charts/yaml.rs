//! The YAML reader and writer.

use helm::{
    chart,
    render::{Cluster, Entropy, Release, render},
    values,
};
use proptest::{collection::vec, prelude::*, sample::select};
use regex::Regex;
use serde_json::{Value, json};
use yaml::{self, Problem};

use crate::{
    judge::{self, assert_no_mismatch},
    random::{batches, check, damaged, join},
};

#[rustfmt::skip]
const NUMERIC: &[&str] = &[
    "0", "1", "7", "9", "12", "00", "-", "+", ".", "_", "e", "E", "0x", "0o", "0b", "0X", "F", ":", "30", "2001-", "02-", "29",
    "2004-02-29", "T10:20:30", " 1:2:3", "Z", "+01:00", "9223372036854775807", "18446744073709551615", "e400", "inf",
];
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "y", "N", "yes", "No", "nO", "on", "OFF", "true", "False", "null", "NULL", "~", "<<", "=", ".inf", "-.INF", ".nan", "", "a", "word",
];
#[rustfmt::skip]
const MARKS: &[&str] = &[
    " ", " ", "  ", "\n", "\n", "\n\n", "\t", "\r\n", "a", "word", "- ", "-", "? ", ": ", ":", " #", "#", ",", "[", "]", "{", "}", "&a", "*a",
    "!", "|", ">", "'", "\"", "\\", "%", "@", "`", "---", "...", "é", "日本", "😀", "\u{a0}", "\u{2028}",
];
const RARE: &[&str] = &[
    "\0", "\x07", "\x1b", "\x7f", "\u{85}", "\u{9f}", "\u{feff}", "\u{fffd}", "\u{ffff}",
    "\u{2029}", " ", "a",
];
const PROSE: &[&str] = &[
    "lorem ",
    "ipsum dolor ",
    "consectetur ",
    "x",
    " ",
    "it's ",
    "naïve ",
    "https://example.com/a/long/path ",
];

fn string() -> BoxedStrategy<String> {
    let mixed = (join(PROSE, 20), join(MARKS, 2), join(PROSE, 20), "(x\n?)?");
    prop_oneof![
        4 => join(NUMERIC, 4),
        2 => join(WORDS, 1),
        6 => join(MARKS, 5),
        1 => join(RARE, 4),
        3 => join(PROSE, 30).prop_map(|prose| prose + "end"),
        4 => mixed.prop_map(|parts| <[String; 4]>::from(parts).concat()),
    ]
    .boxed()
}

fn value(depth: u8) -> BoxedStrategy<Value> {
    let leaf = prop_oneof![
        1 => select(vec![json!(null), json!(true), json!([]), json!({}), json!(-0.0)]),
        1 => (-999..999, -9..23).prop_map(|(n, power)| json!(f64::from(n) * 10_f64.powi(power))),
        1 => (any::<i64>(), 0..64).prop_map(|(n, shift)| json!(n >> shift)),
        7 => string().prop_map(Value::from),
    ];
    let Some(inner) = depth.checked_sub(1).map(value) else {
        return leaf.boxed();
    };
    prop_oneof![
        10 => leaf,
        3 => vec(inner.clone(), 1..4).prop_map(Value::from),
        // Three arbitrary keys can form a cycle in go-yaml's order, which Helm then breaks at random.
        3 => vec((string(), inner), 2).prop_map(Value::from_iter),
        1 => vec(("[aB019_é٣-]{1,5}", Just(1)), 2).prop_map(Value::from_iter),
        2 => vec(("(a|A|_|a-|b)[1-9][0-9]{0,2}", value(0)), 6).prop_map(Value::from_iter),
    ]
    .boxed()
}

#[test]
fn both_writers_match_helm_to_the_byte() {
    for cases in batches(2500, value(3).prop_map(values::from_json)) {
        let answers = judge::each(&cases, "list (toYaml .) (toYamlPretty .)");
        let compare = |(case, helm): (&Value, Value)| {
            let ours = json!([
                yaml::to_yaml(case).unwrap_or_default(),
                yaml::to_yaml_pretty(case)
            ]);
            (ours != helm).then(|| format!("{case}\n  ours {ours}\n  Helm {helm}"))
        };
        assert_no_mismatch(cases.iter().zip(answers).filter_map(compare).collect());
    }
}

#[test]
fn whatever_is_written_reads_back_the_same() {
    check(2500, value(3).prop_map(values::from_json), |case| {
        let text = yaml::write(&case);
        assert_eq!(
            yaml::first(&text).map(values::from_json),
            Ok(case),
            "{text}"
        );
    });
}

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "|\n  one\n   two\n\n", ">-\n  one\n  two\n\n  three", "|+\n  kept\n\n", "|2-\n    deep", "|\n  last\n  ", "'it''s\n  folded'",
    r#""\x41\u00e9\t\'\\' \_""#, r"'a\' ", "[a, b: c, {d: e}, [fd00::], 'f',]", "{a: 1, b, c:, \"d\":2}", "[hi!, a !b, c]", "[\n1,\n2\n]",
    "\n  - a\n  - b: 1\n    c: 2\n  -\n  - - d", "\n- a\n- b", "\n  ? p\n  : q", "*base", "*one", "\n  p: 0\n  <<: *base\n  q: 3",
    "\n  <<: [*base, {p: 9, r: 9}]", "\n  '<<': *base", "!!str 12", "!!int '12'", "!!float 1", "!!bool yes", "!!null ''", "!!binary aGk=",
    "!local text", "! 12", "!!set {a, b}", "&one two", "plain\n  continued # comment", "a:b#c", "!!timestamp 2001-02-03",
    "\n  p: {a: 1}\n  p: {b: 2}",
];

fn document() -> BoxedStrategy<String> {
    let key = prop_oneof![join(NUMERIC, 3), join(WORDS, 1)];
    let value = prop_oneof![
        2 => join(NUMERIC, 4),
        1 => join(WORDS, 1),
        1 => key.prop_map(|key| format!("\n  {key}: key")),
        4 => join(FRAGMENTS, 1),
    ];
    let head = select(&["", "", "---\n", "# note\n", "\u{feff}", "%YAML 1.1\n---\n"]);
    let tail = select(&["", "\n", "\n...\n", "\n---\nsecond: 1\n"]);
    let line_end = prop_oneof![7 => Just("\n"), 1 => Just("\r\n")];
    let parts = (head, vec(value, 1..4), tail, line_end);
    let documents = parts.prop_map(|(head, values, tail, line_end)| {
        let mut text = format!("{head}base: &base {{p: &one 1, q: 2}}");
        for (key, value) in ["k", "l", "m"].into_iter().zip(values) {
            text.extend(["\n", key, ": ", &value]);
        }
        (text + tail).replace('\n', line_end)
    });
    documents.boxed()
}

fn differs_on_purpose(text: &str, we_read_it: bool, helm_reads_it: bool) -> bool {
    // A tag with a comma or a bracket in it.
    let odd_tag = || Regex::new(r"[\s,\[{]!\S*[,\[\]]").unwrap().is_match(text);
    match (we_read_it, helm_reads_it) {
        // go-yaml refuses a `?` in a flow scalar.
        (true, false) if text.contains('?') => true,
        (false, true) if odd_tag() => true,
        // It takes a byte order mark on a later line for part of the key.
        _ => text.contains("\n\u{feff}"),
    }
}

#[test]
fn the_reader_agrees_with_helm_on_sound_and_damaged_documents() {
    let text = prop_oneof![document(), damaged(document(), MARKS)];
    for cases in batches(3000, text.prop_map(Value::from)) {
        let compare = |(case, helm): (&Value, Value)| {
            let text = case.as_str().unwrap();
            let helm = helm.get("Error").is_none().then(|| values::from_json(helm));
            let ours = match yaml::first(text) {
                Ok(Value::Null) => Some(json!({})),
                other => other.ok().filter(Value::is_object).map(values::from_json),
            };
            let known = differs_on_purpose(text, ours.is_some(), helm.is_some());
            (ours != helm && !known)
                .then(|| format!("{case}\n  ours {:?}\n  Helm {helm:?}", yaml::first(text)))
        };
        assert_no_mismatch(
            cases
                .iter()
                .zip(judge::each(&cases, "fromYaml ."))
                .filter_map(compare)
                .collect(),
        );
    }
}

#[test]
fn no_input_makes_the_parser_panic() {
    // The reader turns a panic into this error, but by then the panic has been printed.
    let caught = Problem::Syntax("the text after this is not valid YAML");
    let tags = &["!", "<", ">", ",", "[", "%", "a", " ", "%41"];
    for pieces in [MARKS, RARE, FRAGMENTS, tags] {
        let start = prop_oneof![document(), join(pieces, 10)].boxed();
        let text = (0..3).fold(start, |text, _| damaged(text, pieces));
        check(5000, text, |text| {
            let problem = yaml::documents(&text).err().map(|error| error.problem);
            assert_ne!(problem.as_ref(), Some(&caught));
        });
    }
}

#[test]
fn input_that_trips_the_libyaml_port_reads_as_in_helm() {
    for (text, expected) in [
        ("a: |\n  no break", "no break"),
        ("a: >+\n  no\n  break", "no break"),
        ("a: |\n  break\n  ", "break\n"),
        ("a: |", ""),
        (r#"a: "it\'s \\'""#, r"it's \'"),
        (r"a: 'C:\'", r"C:\"),
        ("{a: fd00::}", "fd00::"),
        ("{a: é\n :}", "é :"),
        ("{a: hi!,b: c}", "hi!"),
    ] {
        assert_eq!(yaml::first(text).unwrap()["a"], expected, "{text:?}");
    }
    assert_eq!(yaml::first("ｋey: 1").unwrap(), json!({"ｋey": 1}));
    for text in ["[!tag,]", "[!<tag>,]", "[a!<,!tag,]"] {
        let error = yaml::first(text).unwrap_err().to_string();
        assert!(
            error.contains("must be followed by a space"),
            "{text}: {error}"
        );
    }
    assert!(matches!(
        yaml::first("a: \"\\").unwrap_err().problem,
        Problem::Syntax(_) | Problem::Unfinished { .. }
    ));
}

#[test]
fn files_as_people_save_them_give_the_same_values() {
    let clean = "name: café\nscript: |\n  a\n  b\nports: [80, 443]\n";
    let expected = values::parse(clean).unwrap();
    assert_eq!(
        Value::Object(expected.clone()),
        json!({"name": "café", "script": "a\nb\n", "ports": [80.0, 443.0]})
    );
    for saved in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.trim_end().into(),
        format!("# joined to a header\n\u{feff}{clean}"),
        format!("---\n{clean}---\n"),
        format!("# only a comment\n---\n---\n{clean}...\n"),
        format!("\u{feff}name: other\n---\n\u{feff}{clean}"),
        "{\n\t\"name\": \"caf\\u00e9\",\n\t\"script\": \"a\\nb\\n\",\n\t\"ports\": [80, 443]\n}\n"
            .into(),
        "<<: &all {name: café, script: \"a\\nb\\n\"}\nports: [80, 0x1bb]".into(),
    ] {
        assert_eq!(values::parse(&saved).as_ref(), Ok(&expected), "{saved:?}");
    }
}

#[test]
fn json_reads_as_json_even_where_yaml_would_refuse_it() {
    let text =
        "\t{\"smile\": \"\\ud83d\\ude00\", \"url\": \"a\\/b\", \"whole\": 2.0}\n\n{\"next\": 1}";
    assert_eq!(
        yaml::documents(text).unwrap()[1],
        yaml::Document {
            number: 2,
            line: 3,
            value: json!({"next": 1})
        }
    );
    let documents = yaml::documents(text).unwrap();
    assert_eq!(
        documents[0].value,
        json!({"smile": "😀", "url": "a/b", "whole": 2})
    );
}

#[test]
fn documents_know_their_place() {
    let documents = yaml::documents("a: 1\n---\n# nothing\n---\n\nb: 2.5\n").unwrap();
    let places: Vec<_> = documents
        .into_iter()
        .map(|d| (d.number, d.line, d.value))
        .collect();
    assert_eq!(places, [(1, 1, json!({"a": 1})), (3, 6, json!({"b": 2.5}))]);
}

#[test]
fn errors_give_the_line_and_never_the_content() {
    for (text, document, line, cause) in [
        ("a:\n\tb: hunter2\n", 1, 2, "tab"),
        ("a:\n  b: hunter2\n\tc: 1\n", 1, 3, "tab"),
        ("a: 1\n---\nb:\n  \t- hunter2\n", 2, 4, "tab"),
        ("a: |\n\thunter2\n", 1, 2, "tab"),
        ("a: 1\nb: *hunter2\n", 1, 2, "anchor"),
        ("a: 1\nb: \"hunter2\nc: 1\n", 1, 4, "starts on line 2"),
        ("a: 1\nb: hunter2\x01\n", 1, 2, "control"),
        ("a: !!int hunter2\n", 1, 1, "tag"),
        ("9223372036854775879: hunter2\n", 1, 1, "map key"),
        ("a: 1\nb: hunter2: x\n", 1, 2, "mapping values"),
    ] {
        let error = yaml::documents(text).unwrap_err();
        assert_eq!((error.document, error.line), (document, line), "{error}");
        assert!(
            error.to_string().contains(cause) && !error.to_string().contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn aliases_are_bounded_over_all_that_a_chart_renders() {
    let template = "{{ range until 200 }}\n---\nkind: A\na: &a {{ repeat 100000 \"x\" }}\nb: [{{ repeat 100 \"*a,\" }}]\n{{ end }}";
    let folder = lab::chart::write("many", "1.0.0", &[("templates/a.yaml", template)]);
    let release = Release {
        name: "many".into(),
        namespace: "default".into(),
        revision: 1,
        is_upgrade: false,
    };
    let (chart, cluster) = (
        chart::load(folder.path()).unwrap(),
        Cluster::offline(None, &[]),
    );
    let rendered = render(
        &chart,
        &values::Values::new(),
        &release,
        &cluster,
        Entropy::Real,
    );
    let error = rendered.map(drop).unwrap_err().to_string();
    assert!(
        error.contains("document 7") && error.contains("more than 64 MiB"),
        "{error}"
    );
}
