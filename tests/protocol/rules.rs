//! Validation, planning and state upgrades, called directly.

use std::sync::Arc;

use kaas::{
    plugin::msgpack,
    terraform::{
        Context, Diagnostic, Instance, Managed, Provider, Step,
        value::{Number, Type, Value},
    },
};
use serde_json::{Value as Json, json};
use tokio_util::sync::CancellationToken;

use crate::sample::Sample;

fn note() -> Box<dyn Managed<Sample>> {
    Sample::catalog().resources.remove("kaas_note").unwrap()
}

/// A value in which `"?"` stands for an unknown.
fn value(json: Json) -> Value {
    match json {
        Json::String(text) if text == "?" => Value::Unknown,
        Json::Array(items) => Value::List(items.into_iter().map(value).collect()),
        Json::Object(map) => Value::Map(map.into_iter().map(|(k, v)| (k, value(v))).collect()),
        other => other.into(),
    }
}

fn field<'a>(value: &'a Value, name: &str) -> &'a Value {
    let Value::Map(fields) = value else {
        panic!("{value:?} is not an object");
    };
    &fields[name]
}

fn validate(mut config: Json) -> Vec<Diagnostic> {
    let fields = config.as_object_mut().unwrap();
    fields.entry("name").or_insert("?".into());
    note().validate(value(config))
}

#[test]
fn a_bad_value_is_named_with_its_place_and_its_cause() {
    for (config, place, cause) in [
        (
            json!({ "name": "A" }),
            "name",
            "\"A\" is not a lower-case word",
        ),
        (json!({ "name": null }), "name", "it must not be null"),
        (
            json!({ "size": 1.5 }),
            "size",
            "it must be a whole number from 0 to 65535",
        ),
        (
            json!({ "tags": ["a", null] }),
            "tags[1]",
            "it must not be null",
        ),
        (
            json!({ "tags": ["?", "?", null] }),
            "tags[2]",
            "it must not be null",
        ),
        (json!({ "set": [null] }), "set[0]", "it must not be null"),
        (
            json!({ "pools": { "a": null } }),
            "pools[\"a\"]",
            "it must not be null",
        ),
        (
            json!({ "pools": { "A": { "class": "c" } } }),
            "pools[\"A\"]",
            "\"A\" is not a lower-case word",
        ),
        (
            json!({ "link": { "token": "?", "pool": { "class": null } } }),
            "link.pool.class",
            "it is required and must not be null",
        ),
        (
            json!({ "set": ["?", { "name": "?", "type": "other" }] }),
            "set[1].type",
            "it must be one of \"auto\", \"literal\"",
        ),
    ] {
        let details: Vec<_> = validate(config).into_iter().map(|d| d.detail).collect();
        assert_eq!(
            details,
            [format!("The value of `{place}` is not valid: {cause}.")]
        );
    }
}

#[test]
fn a_path_tells_attributes_from_map_keys() {
    let found = validate(json!({ "pools": { "class": { "class": "C" } } }));
    let attribute = |name: &str| Step::Attribute(name.into());
    let expected = [
        attribute("pools"),
        Step::Key("class".into()),
        attribute("class"),
    ];
    assert_eq!(found[0].path, expected);
}

#[test]
fn a_path_that_is_cut_for_the_cli_is_spelled_in_the_detail() {
    let error = Diagnostic::error("No such file", "It is absent.").at("link");
    assert_eq!(error.clone().locatable(), error);
    let cut = error.clone().attribute("path").locatable();
    assert_eq!(cut.path, error.path);
    assert_eq!(cut.detail, "In `link.path`: It is absent.");
}

#[test]
fn every_bad_attribute_is_reported_at_once() {
    assert_eq!(
        validate(json!({ "name": "A", "size": -1, "tags": [null] })).len(),
        3
    );
}

#[test]
fn unknown_values_are_never_faults() {
    let config = json!({
        "size": "?", "values": { "a": ["?"] }, "pools": { "a": "?", "b": { "class": "?" } },
        "set": "?", "set_wo": [{ "name": "?" }], "link": { "pool": { "class": "?" } },
    });
    assert_eq!(validate(config), []);
}

#[test]
fn no_error_repeats_a_sensitive_or_write_only_value() {
    for config in [
        json!({ "link": { "password": "CANARY" } }),
        json!({ "link": { "password": "CANARY", "token": "?" } }),
        json!({ "set_wo": [{ "name": "CANARY" }] }),
        json!({ "set_wo": [{ "name": "a", "type": "CANARY" }] }),
        json!({ "set": [{ "name": "a", "type": "CANARY" }] }),
    ] {
        let found = validate(config);
        assert_eq!(found.len(), 1);
        assert!(!format!("{found:?}").contains("CANARY"), "{found:?}");
    }
}

#[test]
fn an_infinite_number_is_refused_and_not_read_as_null() {
    let infinite = Value::List(vec![Value::Number(Number::Float(f64::INFINITY))]);
    let config = [("name".into(), Value::Unknown), ("values".into(), infinite)];
    let found = note().validate(Value::Map(config.into()));
    assert!(found[0].detail.contains("infinite"), "{found:?}");
}

#[test]
fn rules_across_attributes_run_on_what_is_certain() {
    let found = validate(json!({ "tags": ["?"], "link": { "token": "?" } }));
    assert_eq!(found[0].summary, "Tags and a link need values");
    assert_eq!(validate(json!({ "tags": "?", "link": {} })), []);
}

#[test]
fn a_cli_that_would_store_write_only_values_is_refused_them() {
    let refused = |config| note().schema().refuse_write_only(&value(config)).len();
    assert_eq!(refused(json!({ "set_wo": [] })), 1);
    assert_eq!(refused(json!({ "set_wo": null, "set": [] })), 0);
}

fn upgrade(version: i64, json: &str) -> Result<Value, Diagnostic> {
    note().upgrade(version, json.as_bytes())
}

#[test]
fn state_loses_dropped_attributes_and_gains_added_ones_at_any_depth() {
    let stored = r#"{"name":"a","gone":[1],"pools":{"p":{"class":"c","gone":true}}}"#;
    let state = upgrade(1, stored).unwrap();
    assert_eq!(field(&state, "size"), &value(json!(3)));
    assert_eq!(field(&state, "link"), &Value::Null);
    let pools = json!({ "p": { "class": "c", "replicas": 3 } });
    assert_eq!(field(&state, "pools"), &value(pools));
    assert!(!format!("{state:?}").contains("gone"));
}

#[test]
fn state_keeps_every_digit_of_a_number() {
    let third = format!("0.{}", "3".repeat(150));
    let stored = format!(r#"{{"values":{{"value":{third},"type":"number"}}}}"#);
    let expected = Value::Typed(
        Type::Number,
        Box::new(Value::Number(Number::Decimal(third))),
    );
    assert_eq!(field(&upgrade(1, &stored).unwrap(), "values"), &expected);
}

#[test]
fn a_value_is_accepted_only_as_deep_as_its_state_can_be_read() {
    for (depth, accepted) in [(62, true), (63, false)] {
        let (mut json, mut kind) = (json!(true), Type::Bool);
        for _ in 0..depth {
            (json, kind) = (json!([json]), Type::Tuple(vec![kind]));
        }
        let stored = json!({ "values": { "value": json, "type": kind } });
        assert_eq!(upgrade(1, &stored.to_string()).is_ok(), accepted);
        let sent = msgpack::encode(Value::Typed(kind, Box::new(json.into())));
        assert_eq!(msgpack::decode(&sent, &Type::Dynamic).is_ok(), accepted);
    }
}

#[test]
fn older_state_goes_through_the_resource_and_newer_state_is_refused() {
    let state = upgrade(0, r#"{"title":"a"}"#).unwrap();
    assert_eq!(field(&state, "name"), &value(json!("a")));
    let error = upgrade(2, "{}").unwrap_err();
    assert_eq!(
        error.summary,
        "This kaas_note was saved by a newer provider"
    );
}

#[test]
fn damaged_state_is_refused_without_being_quoted() {
    for stored in [
        r#"{"size":"CANARY"}"#,
        r#"{"values":"CANARY"}"#,
        "CANARY",
        "",
    ] {
        let error = upgrade(1, stored).unwrap_err().to_string();
        assert!(
            error.contains("damaged") && !error.contains("CANARY"),
            "{error}"
        );
    }
}

/// The planned attributes, and those that force replacement.
async fn plan(mut prior: Json, config: Json) -> (Value, Vec<String>) {
    prior["id"] = "a".into();
    prior["revision"] = 1.into();
    let prior = Instance {
        value: upgrade(1, &prior.to_string()).unwrap(),
        private: Vec::new(),
    };
    let cx = Context::new(Arc::new(Sample { folder: None }), CancellationToken::new());
    let planned = note().plan(&cx, prior, value(config)).await.unwrap();
    (planned.instance.value, planned.replacing)
}

#[tokio::test]
async fn what_counts_as_a_change() {
    let prior = json!({ "name": "a", "edition": "first" });
    for (config, changes) in [
        (json!({ "name": "a" }), false),
        (json!({ "name": "a", "size": 3 }), false),
        (json!({ "name": "a", "set_wo": [{ "name": "b" }] }), false),
        (json!({ "name": "a", "size": 4 }), true),
        (json!({ "name": "a", "link": "?" }), true),
    ] {
        let (planned, replacing) = plan(prior.clone(), config.clone()).await;
        assert_eq!(!field(&planned, "revision").is_known(), changes, "{config}");
        assert!(field(&planned, "id").is_known() && replacing.is_empty());
        assert_eq!(field(&planned, "set_wo"), &Value::Null);
    }
}

#[tokio::test]
async fn a_new_promise_is_a_change_by_itself() {
    let (planned, _) = plan(
        json!({ "name": "a", "edition": "old" }),
        json!({ "name": "a" }),
    )
    .await;
    assert_eq!(field(&planned, "edition"), &value(json!("first")));
    assert_eq!(field(&planned, "revision"), &Value::Unknown);
}

#[tokio::test]
async fn an_unknown_name_replaces_but_one_that_an_import_left_out_does_not() {
    let (planned, replacing) = plan(
        json!({ "name": "a", "edition": "" }),
        json!({ "name": "?" }),
    )
    .await;
    assert_eq!(replacing, ["name"]);
    assert_eq!(field(&planned, "id"), &Value::Unknown);
    let (_, replacing) = plan(json!({ "edition": "" }), json!({ "name": "a" })).await;
    assert!(replacing.is_empty());
}
