//! The `--set` grammar.

use helm::{
    set::{self, Error, Typing},
    values::Values,
};
use lab::Folder;
use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use crate::{
    judge,
    random::{batches, check, damaged, join},
};

const STEPS: &[&str] = &[
    ".a", ".b", "[0]", "[1]", "[2]", "[+1]", r".c\.d", r".e\=f", ". ", ".é", "",
];
#[rustfmt::skip]
const VALUES: &[&str] = &[
    "", "", "x", "TRUE", "false", "Null", "0", "-0", "007", "-3", "+1", "1.5", "1e3", "9223372036854775808", "[]", "a=b", r"x\,y", r"\{x}", "{}",
    "{1,x,true,null,}", r"{a\,b\}}", " 1", "k==", "\\",
];
const MARKS: &[&str] = &[
    ",", ".", "=", "[", "]", "{", "}", "\\", "0", "-1", "a", "[0]", " ",
];

/// Pairs below one root, `@`, so that they often meet.
fn pairs() -> impl Strategy<Value = String> {
    let pair =
        (join(STEPS, 3), select(VALUES)).prop_map(|(path, value)| format!("@{path}={value}"));
    let text = vec(pair, 1..3).prop_map(|pairs| pairs.join(",")).boxed();
    prop_oneof![2 => text.clone(), 1 => damaged(text, MARKS)]
}

fn reporter() -> Folder {
    lab::chart::write(
        "set",
        "1.0.0",
        &[("templates/values.yaml", &judge::reporting(".Values"))],
    )
}

#[test]
fn what_we_accept_gives_the_values_that_helm_gives() {
    for texts in batches(900, pairs()) {
        for (flag, typing) in [
            ("--set", Typing::Inferred),
            ("--set-string", Typing::String),
        ] {
            let (mut values, mut arguments) = (Values::new(), Vec::new());
            for (case, text) in texts.iter().enumerate() {
                let text = text.replace('@', &format!("r{}", case / 3));
                let mut changed = values.clone();
                if set::apply(&mut changed, &text, typing).is_ok() {
                    values = changed;
                    arguments.push(format!("{flag}={text}"));
                }
            }
            assert!(
                arguments.len() > 300,
                "too few cases were accepted to prove anything"
            );
            let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
            let helm = judge::report(&judge::template(&reporter(), &arguments));
            for (key, value) in helm.as_object().unwrap() {
                let causes: Vec<_> = arguments
                    .iter()
                    .filter(|argument| argument.contains(key))
                    .collect();
                assert_eq!(values.get(key), Some(value), "{causes:?}");
            }
            assert_eq!(Value::Object(values), helm);
        }
    }
}

#[test]
fn what_we_refuse_helm_refuses_or_passes_over() {
    let too_deep = format!("{}a=1", "a.".repeat(31));
    for (text, error, helm_refuses) in [
        ("a=x,y", Error::NoValue, true),
        ("a,b=1", Error::NoValue, true),
        ("a..b=1", Error::EmptyName, true),
        ("a[-1]=1", Error::Index, true),
        ("a[65537]=1", Error::Index, true),
        ("a[0]b=1", Error::AfterIndex, true),
        ("a={x", Error::OpenList, true),
        ("a=1,a.b=2", Error::NotAMap, true),
        ("a=null,a[0]=2", Error::NotAList, true),
        (&too_deep, Error::Depth, true),
        ("=x", Error::EmptyName, false),
        ("a[0=x", Error::OpenIndex, false),
    ] {
        assert_eq!(
            set::apply(&mut Values::new(), text, Typing::Inferred),
            Err(error),
            "{text}"
        );
        let helm = judge::template(&reporter(), &["--set", text]);
        if helm_refuses {
            helm.assert_failure();
        } else {
            assert_eq!(judge::report(&helm), json!({}));
        }
    }
}

#[test]
fn integers_stay_apart_from_the_floats_of_a_values_file() {
    let mut values = helm::values::parse("file: 1").unwrap();
    set::apply(&mut values, "set=1", Typing::Inferred).unwrap();
    assert!(values["file"].is_f64() && values["set"].is_i64());
}

#[test]
fn no_input_makes_it_panic_or_repeat_the_value() {
    let verdicts = std::cell::RefCell::new(std::collections::BTreeSet::new());
    check(
        20_000,
        (join(MARKS, 4), join(MARKS, 6)),
        |(name, middle)| {
            let text = format!("{name}=hunter2{middle}hunter2");
            let result = set::apply(&mut Values::new(), &text, Typing::Inferred);
            let verdict = result.map_err(|error| error.to_string());
            assert!(!format!("{verdict:?}").contains("hunter2"));
            verdicts.borrow_mut().insert(verdict);
        },
    );
    assert!(verdicts.borrow().len() > 5, "{verdicts:?}");
}
