//! Subcharts, globals, imports and schemas.

use std::collections::BTreeSet;

use helm::{
    chart::{self, Chart},
    resolve::{Error, Resolved, resolve},
    values,
};
use lab::Folder;
use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::{judge, random::batches};

fn ours(folder: &Folder, user: &Value) -> Result<Resolved, Error> {
    resolve(
        &chart::load(folder.path()).unwrap(),
        &values::parse(&user.to_string()).unwrap(),
    )
}

fn helm(folder: &Folder, user: &Value) -> lab::Output {
    let scratch = Folder::new();
    judge::template(
        folder,
        &[
            "--values",
            scratch
                .write("user.json", user.to_string())
                .to_str()
                .unwrap(),
        ],
    )
}

/// Few keys, so that every layer collides with the others.
fn data(depth: u8) -> BoxedStrategy<Value> {
    let mut item = prop_oneof![
        1 => Just(Value::Null),
        2 => any::<bool>().prop_map(Value::from),
        1 => any::<u8>().prop_map(Value::from),
        1 => any::<[u8; 1]>().prop_map(Value::from),
    ]
    .boxed();
    if depth > 0 {
        item = prop_oneof![5 => item, 9 => data(depth - 1)].boxed();
    }
    vec(("[abc]", item), 0..4)
        .prop_map(Value::from_iter)
        .boxed()
}

fn chart_values(depth: u8) -> BoxedStrategy<Value> {
    let enabled = prop::bool::weighted(0.75).prop_map(Value::from).boxed();
    let mut fields = vec![
        ("global", data(2)),
        ("exports", data(2)),
        ("tags", data(0)),
        ("enabled", enabled),
    ];
    if depth > 0 {
        fields.extend(["one", "two", "alias"].map(|key| (key, chart_values(depth - 1))));
    }
    let maybe = |(key, value)| option::weighted(0.67, (Just(key), value));
    let fields: Vec<_> = fields.into_iter().map(maybe).collect();
    let values = (data(1), fields).prop_map(|(mut values, fields)| {
        for (key, value) in fields.into_iter().flatten() {
            values[key] = value;
        }
        values
    });
    values.boxed()
}

fn dependency(name: &'static str, alias: &'static str) -> impl Strategy<Value = Value> {
    let import = prop_oneof![
        "[ab]".prop_map(Value::from),
        ("[ab]", r"a|b\.c|\.")
            .prop_map(|(child, parent)| json!({"child": child, "parent": parent})),
    ];
    let condition = select(&["", "@.enabled", "global.a,@.enabled", "a.b, @.enabled"]);
    (condition, vec("[ab]", 0..3), vec(import, 0..3)).prop_map(move |(condition, tags, imports)| {
        let condition = condition.replace('@', if alias.is_empty() { name } else { alias });
        json!({
            "name": name, "alias": alias, "version": "1.x",
            "condition": condition, "tags": tags, "import-values": imports,
        })
    })
}

/// The files of a chart and its subcharts.
fn tree(name: &'static str, depth: u8) -> BoxedStrategy<Vec<(String, String)>> {
    let below = if depth == 0 {
        Just(Default::default()).boxed()
    } else {
        // Helm takes unlisted subcharts in random order, so at most one is left unlisted.
        let one = option::weighted(0.8, dependency("one", ""));
        let listed = (one, [dependency("two", ""), dependency("two", "alias")]);
        let listed = listed.prop_map(|(one, two)| one.into_iter().chain(two).collect::<Vec<_>>());
        (listed, ["one", "two"].map(|sub| tree(sub, depth - 1))).boxed()
    };
    let files = (chart_values(depth), below).prop_map(move |(values, (listed, subcharts))| {
        let metadata =
            json!({"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": listed});
        let mut files = vec![
            ("Chart.yaml".into(), metadata.to_string()),
            ("values.yaml".into(), values.to_string()),
            ("templates/here.yaml".into(), "here: true".into()),
        ];
        for (sub, inner) in ["one", "two"].into_iter().zip(subcharts) {
            files.extend(
                inner
                    .into_iter()
                    .map(|(path, text)| (format!("charts/{sub}/{path}"), text)),
            );
        }
        files
    });
    files.boxed()
}

fn chart_paths(chart: &Chart, above: &str) -> BTreeSet<String> {
    let path = format!("{above}{}", chart.metadata.name);
    let below = chart
        .dependencies
        .iter()
        .flat_map(|sub| chart_paths(sub, &format!("{path}/charts/")));
    below.chain([path.clone()]).collect()
}

/// The first place where two trees differ.
fn difference(ours: &Value, helm: &Value) -> Option<String> {
    let (Value::Object(left), Value::Object(right)) = (ours, helm) else {
        return (ours != helm).then(|| format!(": ours {ours}, Helm {helm}"));
    };
    let absent = json!("(absent)");
    left.keys().chain(right.keys()).find_map(|key| {
        let below = difference(
            left.get(key).unwrap_or(&absent),
            right.get(key).unwrap_or(&absent),
        )?;
        Some(format!(".{key}{below}"))
    })
}

#[test]
fn random_trees_of_charts_resolve_as_in_helm() {
    let mut mismatches = Vec::new();
    let case = |depth| (tree("top", depth), chart_values(depth));
    for cases in batches(40, prop_oneof![case(1), case(2)]) {
        for (number, (files, user)) in cases.into_iter().enumerate() {
            let folder = Folder::new();
            for (path, text) in files {
                folder.write(&path, text);
            }
            folder.write("templates/values.yaml", judge::reporting(".Values"));
            let (resolved, output) = (ours(&folder, &user).unwrap(), helm(&folder, &user));
            let sources = output.stdout.lines().filter_map(|line| {
                line.strip_prefix("# Source: ")?
                    .strip_suffix("/templates/here.yaml")
            });
            let helm = json!({"charts": sources.collect::<BTreeSet<_>>(), "values": values::from_json(judge::report(&output))});
            let ours =
                json!({"charts": chart_paths(&resolved.chart, ""), "values": resolved.values});
            mismatches
                .extend(difference(&ours, &helm).map(|place| format!("case {number}: {place}")));
        }
    }
    judge::assert_no_mismatch(mismatches);
}

fn with_schema(schema: &Value) -> Folder {
    lab::chart::write(
        "chart",
        "1.0.0",
        &[("values.schema.json", &schema.to_string())],
    )
}

#[test]
fn schemas_pass_and_fail_the_same_values_as_in_helm() {
    let draft = |name: &str| format!("http://json-schema.org/{name}schema#");
    let of_a = |dialect: &str, rule: Value| json!({"$schema": draft(dialect), "properties": {"a": rule}, "definitions": {"n": {"type": "number"}}});
    let mut mismatches = Vec::new();
    for (schema, good, bad) in [
        (of_a("", json!({"type": "integer"})), json!(3), json!(3.5)),
        (
            of_a(
                "draft-04/",
                json!({"type": "integer", "maximum": 4, "exclusiveMaximum": true}),
            ),
            json!(3),
            json!(4),
        ),
        (
            of_a("draft-07/", json!({"format": "ipv4"})),
            json!("10.0.0.1"),
            json!("ten"),
        ),
        (
            of_a("", json!({"format": "ipv4", "type": "string"})),
            json!("ten"),
            json!(10),
        ),
        (
            of_a(
                "draft-07/",
                json!({"$ref": "#/definitions/n", "minimum": 5}),
            ),
            json!(1),
            json!("1"),
        ),
        (
            of_a("draft-07/", json!({"enum": [1, null]})),
            json!(1),
            json!(2),
        ),
        (
            of_a("draft-07/", json!({"multipleOf": 0.1})),
            json!(0.3),
            json!(0.35),
        ),
        (
            of_a(
                "draft-07/",
                json!({"pattern": r"^[\w-\.]+\_[[:digit:]]{2}\z"}),
            ),
            json!("a-b_12"),
            json!("é_12"),
        ),
        (
            of_a("", json!({"pattern": r"(?i)^{a}\pL$"})),
            json!("{A}é"),
            json!("{A}1"),
        ),
        (
            of_a(
                "draft-07/",
                json!({"patternProperties": {r"^[\w-\.]+$": true}, "additionalProperties": false}),
            ),
            json!({"a.b": 1}),
            json!({"a b": 1}),
        ),
        (
            json!({"$id": "https://example.com/values.json", "$defs": {"default": {"pattern": r"^\d$"}}, "properties": {"a": {"$ref": "#/$defs/default"}}}),
            json!("3"),
            json!("٣"),
        ),
        (
            of_a("draft-07/", json!({"const": {"pattern": "a"}})),
            json!({"pattern": "a"}),
            json!({"pattern": "b"}),
        ),
        (
            json!({"properties": {"a": {"$ref": "urn:example:other", "type": "string"}}}),
            json!("x"),
            json!(1),
        ),
    ] {
        let folder = with_schema(&schema);
        for (value, passes) in [(good, true), (bad, false)] {
            let user = json!({"a": value});
            assert_eq!(helm(&folder, &user).succeeded(), passes, "{schema} {user}");
            match ours(&folder, &user) {
                Ok(_) if passes => {}
                Err(Error::Violations(_)) if !passes => {}
                other => mismatches.push(format!("{schema} {user}: {:?}", other.err())),
            }
        }
    }
    judge::assert_no_mismatch(mismatches);
}

#[test]
fn violations_name_the_path_and_the_rule_but_never_the_value() {
    let rules = json!({"properties": {
        "type": {"type": "integer"}, "enum": {"enum": ["a"]}, "const": {"const": "a"}, "pattern": {"pattern": "^a"}, "length": {"maxLength": 1},
        "any": {"anyOf": [{"type": "null"}, {"maxLength": 1}]}, "not": {"not": {"type": "string"}}, "false": false,
        "list": {"prefixItems": [{"type": "null"}], "unevaluatedItems": false, "uniqueItems": true},
    }});
    let folder = lab::chart::write(
        "top",
        "1.0.0",
        &[
            ("charts/sub/Chart.yaml", "{name: sub, version: 1.0.0}"),
            ("charts/sub/values.schema.json", &rules.to_string()),
        ],
    );
    let mut given: Value = rules["properties"]
        .as_object()
        .unwrap()
        .keys()
        .map(|key| (key.clone(), json!("hunter2")))
        .collect();
    given["list"] = json!(["hunter2", "hunter2"]);
    let message = ours(&folder, &json!({"sub": given}))
        .unwrap_err()
        .to_string();
    assert!(!message.contains("hunter2"), "{message}");
    assert!(
        message.contains(r#"- sub.type: the value is not of type "integer""#),
        "{message}"
    );
    assert!(
        message.contains("- sub.pattern: the value does not match ^a\n"),
        "{message}"
    );
    for path in [
        "enum", "const", "pattern", "length", "any", "not", "false", "list.0", "list",
    ] {
        assert!(message.contains(&format!("- sub.{path}: ")), "{message}");
    }
}

#[test]
fn a_schema_never_reaches_the_network_or_the_disk() {
    let server = crate::server::Server::start(|_| crate::server::Reply::ok("false"));
    let remote = with_schema(
        &json!({"properties": {"a": {"$ref": format!("{}/s.json#/x", server.url())}}, "required": ["a"]}),
    );
    assert!(ours(&remote, &json!({"a": 1})).is_ok());
    assert!(matches!(
        ours(&remote, &json!({})),
        Err(Error::Violations(_))
    ));
    assert!(server.seen().is_empty());

    let scratch = Folder::new();
    let on_disk = with_schema(
        &json!({"$ref": format!("file://{}", scratch.write("s.json", "true").display())}),
    );
    assert!(matches!(
        ours(&on_disk, &json!({})),
        Err(Error::Schema { .. })
    ));
}

#[test]
fn a_broken_schema_is_an_error_as_in_helm() {
    for schema in [
        "{",
        r#"{"type": "text"}"#,
        r#"{"required": true}"#,
        r#"{"pattern": "(?=a)"}"#,
        r##"{"$ref": "#/nowhere"}"##,
    ] {
        let folder = lab::chart::write("chart", "1.0.0", &[("values.schema.json", schema)]);
        helm(&folder, &json!({})).assert_failure();
        assert!(
            matches!(ours(&folder, &json!({})), Err(Error::Schema { .. })),
            "{schema}"
        );
    }
}

#[test]
fn a_schema_that_refers_to_itself_for_ever_ends() {
    let looped = with_schema(&json!({"allOf": [{"$ref": "#"}, {"$ref": "#"}], "required": ["a"]}));
    assert!(ours(&looped, &json!({})).is_err());
}

#[test]
fn charts_that_helm_will_not_install_are_refused_with_the_reason() {
    let metadata = "{apiVersion: v2, name: top, version: 1.0.0, ";
    for (rest, user, reason) in [
        ("type: library}", json!({}), "library chart"),
        (
            "dependencies: [{name: sub}, {name: gone, condition: no.way}]}",
            json!({}),
            "charts/: gone. Run `helm dependency build`",
        ),
        (
            "}",
            json!({"sub": "hunter2"}),
            "the value sub must be a map",
        ),
    ] {
        let folder = lab::chart::write(
            "top",
            "1.0.0",
            &[
                ("Chart.yaml", &format!("{metadata}{rest}")),
                ("charts/sub/Chart.yaml", "{name: sub, version: 1.0.0}"),
            ],
        );
        helm(&folder, &user).assert_failure();
        let message = ours(&folder, &user).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_schema_that_multiplies_its_errors_is_refused_and_still_passes_good_values() {
    let levels: [fn(Value) -> Value; 5] = [
        |next| json!({"anyOf": [next, next]}),
        |next| json!({"allOf": [next, next]}),
        |next| json!({"oneOf": [next, {"allOf": [next, false]}]}),
        |next| json!({"if": next, "then": next, "else": {"anyOf": [next, next]}}),
        |next| json!({"anyOf": [next, next], "unevaluatedProperties": false}),
    ];
    for (level, place) in levels
        .iter()
        .map(|level| (level, "$defs"))
        .chain([(&levels[0], "default")])
    {
        let to = |depth: usize| json!({"$ref": format!("#/{place}/d{depth}")});
        let mut all: Value = (0..40)
            .map(|n| (format!("d{n}"), level(to(n + 1))))
            .collect();
        all["d40"] = json!({"properties": {"b": {"type": "number"}}});
        let folder = with_schema(&json!({place: all, "properties": {"a": to(0)}}));
        ours(&folder, &json!({"a": {"b": 1}})).unwrap();
        let error = ours(&folder, &json!({"a": {"b": "x"}})).unwrap_err();
        assert!(
            error.to_string().contains("more than 256 MiB"),
            "{}: {error}",
            level(to(1))
        );
    }
}

#[test]
fn references_may_be_many_but_not_one_endless_chain() {
    let to = |n: usize| json!({"$ref": format!("#/$defs/d{n}")});
    let schema = |rule: &dyn Fn(usize) -> Value| {
        let all: Value = (0..2100).map(|n| (format!("d{n}"), rule(n))).collect();
        let properties: Value = (0..2100).map(|n| (format!("p{n}"), to(n))).collect();
        with_schema(&json!({"$defs": all, "properties": properties}))
    };
    let refusal = |folder| ours(&folder, &json!({"p7": 1})).unwrap_err().to_string();
    assert!(
        refusal(schema(&|_| json!({"type": "null"}))).contains("- p7: the value is not of type")
    );
    assert!(refusal(schema(&|n| to(n + 1))).contains("more than 2000 of its references"));
}

#[test]
fn the_way_to_each_error_counts_the_same_in_every_build() {
    let to = |n: usize| json!({"$ref": format!("#/$defs/d{n}")});
    let is_listed = |link: &dyn Fn(usize) -> Value, errors: usize| {
        let mut all: Value = (0..100).map(|n| (format!("d{n}"), link(n + 1))).collect();
        all["d100"] = json!({"type": "null"});
        let folder = with_schema(&json!({"$defs": all, "properties": {"a": {"items": to(0)}}}));
        match ours(&folder, &json!({"a": vec![1; errors]})).unwrap_err() {
            Error::Violations(listed) => listed.len() == errors,
            Error::TooManyViolations(_) => false,
            other => panic!("{other}"),
        }
    };
    assert!(is_listed(&to, 200) && !is_listed(&to, 400));
    // As in Kubernetes' own definitions, where each reference leads down into a field.
    let nested = |n| json!({"type": "object", "properties": {"b": to(n)}});
    assert!(is_listed(&nested, 10_000));
}
