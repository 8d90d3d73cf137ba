//! Asks the real Helm.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use lab::{Folder, Helm, Output};
use serde_json::Value;

/// A template that reports an expression's value, beyond the reach of YAML's quoting.
pub fn reporting(expression: &str) -> String {
    format!("\nreport: x{{{{ {expression} | toJson | b64enc }}}}\n")
}

pub fn template(chart: &Folder, arguments: &[&str]) -> Output {
    let path = chart.path().to_str().unwrap();
    Helm::v4()
        .spawn(&[&["template", "release", path], arguments].concat())
        .wait()
}

#[track_caller]
pub fn report(output: &Output) -> Value {
    let mut lines = output.assert_success().stdout.lines();
    let encoded = lines
        .find_map(|line| line.strip_prefix("report: x"))
        .expect("a report");
    serde_json::from_slice(&STANDARD.decode(encoded).unwrap()).unwrap()
}

/// The value of `expression` with each case as the dot, from one run.
pub fn each(cases: &[Value], expression: &str) -> Vec<Value> {
    let template = format!(
        r#"{{{{ $all := list }}}}{{{{ range .Files.Get "cases.json" | fromJsonArray }}}}{{{{ $all = append $all ({expression}) }}}}{{{{ end }}}}{}"#,
        reporting("$all")
    );
    let cases_file = serde_json::to_string(cases).unwrap();
    let chart = lab::chart::write(
        "judge",
        "1.0.0",
        &[
            ("cases.json", &cases_file),
            ("templates/all.yaml", &template),
        ],
    );
    let answers: Vec<Value> = serde_json::from_value(report(&self::template(&chart, &[]))).unwrap();
    assert_eq!(answers.len(), cases.len());
    answers
}

/// Fails with the shortest few, which are the easiest to read.
#[track_caller]
pub fn assert_no_mismatch(mut mismatches: Vec<String>) {
    let count = mismatches.len();
    mismatches.sort_by_key(String::len);
    mismatches.truncate(10);
    assert!(
        count == 0,
        "{count} differ from Helm:\n{}",
        mismatches.join("\n")
    );
}
