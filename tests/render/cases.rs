//! The templates in `fixtures/render/cases`, one a line, each compared with Helm.
//!
//! `⏎` stands for a line break, and a leading `!` marks a template that must fail. No expected
//! output is stored: Helm supplies it. All cases share one chart, so none may change `.Values`.

use std::{collections::BTreeSet, fs};

use helm::{render::Entropy, template::function_names};
use regex::Regex;

use crate::{job::fixture, probe};

pub struct Case {
    pub source: String,
    pub fails: bool,
}

pub fn all() -> Vec<Case> {
    let files = fs::read_dir(fixture("cases")).unwrap();
    let files: BTreeSet<_> = files.map(|entry| entry.unwrap().path()).collect();
    let text: String = files
        .iter()
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let case = |line: &str| Case {
        source: line.trim_start_matches("! ").replace('⏎', "\n"),
        fails: line.starts_with("! "),
    };
    lines.map(case).collect()
}

#[test]
fn every_case_prints_what_helm_prints_or_fails_where_helm_fails() {
    let mut mislabelled = Vec::new();
    let trials: Vec<_> = (all().into_iter())
        .map(|Case { source, fails }| {
            let ours = probe::ours(&source, Entropy::Real);
            if ours.is_err() != fails {
                mislabelled.push((source.clone(), ours.clone().err()));
            }
            (source, ours)
        })
        .collect();
    probe::assert_helm_agrees(&trials);
    assert_eq!(mislabelled, []);
}

#[test]
fn every_function_is_called_by_a_case() {
    let literal = Regex::new(r#""(\\.|[^"\\])*"|`[^`]*`|[.$]\w+"#).unwrap();
    let word = Regex::new(r"\w+").unwrap();
    let mut uncalled: BTreeSet<_> = function_names().collect();
    for case in all() {
        for called in word.find_iter(&literal.replace_all(&case.source, " ")) {
            // No call of these two can succeed.
            if !case.fails || ["fail", "call"].contains(&called.as_str()) {
                uncalled.remove(called.as_str());
            }
        }
    }
    assert_eq!(uncalled, BTreeSet::new());
}

/// Helm knows every name that a case calls, so with the right number of names we have them all:
/// 19 of Go's, 211 of Sprig's less `env` and `expandenv`, and 12 more of Helm's. `slice` is in two.
#[test]
fn we_have_as_many_functions_as_helm() {
    assert_eq!(function_names().count(), 19 + 209 + 12 - 1);
}
