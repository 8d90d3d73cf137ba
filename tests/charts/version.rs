//! Versions and ranges.

use helm::version::{self, Constraint, Version};
use proptest::{prelude::*, string::string_regex};
use serde_json::{Value, json};

use crate::{
    judge::{self, assert_no_mismatch},
    random::{batches, damaged},
};

/// The pattern of a version that is made of such numbers.
fn version(number: &str) -> String {
    let suffix = r"(|||||-0|-rc\.1|-rc\.10|-rc\.2\.x|-eks-1|-1|\+build|-rc\.1\+b)";
    format!(r"(||v)({number})(\.({number})|(\.({number})){{0,2}}|(\.({number})){{2}}){suffix}")
}

fn range() -> impl Strategy<Value = String> {
    let bound = version(r"0|0|0|1|1|2|01|x|\*");
    let operator = r"(|=|!=|>|<|>=|=>|<=|=<|~|~>|\^|\^) ?";
    let term = format!(r"({operator}|{operator}|{operator}|{bound} - ){bound}");
    string_regex(&format!(
        r"{term}(( |,|, | \|\| |\|\|){term}){{0,2}}|{term}"
    ))
    .unwrap()
}

#[test]
fn ranges_and_order_agree_with_helm() {
    let plain = || string_regex(&version("0|0|1|2")).unwrap();
    for cases in batches(3000, (range(), plain(), plain())) {
        let cases: Vec<Value> = cases
            .into_iter()
            .filter(|(range, ..)| range.parse::<Constraint>().is_ok())
            .map(|(range, a, b)| json!({"range": range, "a": a, "b": b}))
            .collect();
        let answers = judge::each(
            &cases,
            "list (semverCompare .range .a) ((semver .a).Compare (semver .b)) (semver .a).String",
        );
        let compare = |(case, helm): (&Value, Value)| {
            let [range, a, b] = ["range", "a", "b"].map(|key| case[key].as_str().unwrap());
            let [first, second] = [a, b].map(|text| text.parse::<Version>().unwrap());
            let ours = json!([
                version::fits(a, range),
                first.cmp(&second) as i8,
                first.to_string()
            ]);
            (ours != helm).then(|| format!("{case}: ours {ours}, Helm {helm}"))
        };
        assert_no_mismatch(cases.iter().zip(answers).filter_map(compare).collect());
    }
}

/// A bad range stops a template, but only keeps a dependency from getting its alias.
#[test]
fn the_same_ranges_are_well_formed_as_in_helm() {
    let marks = &[" ", ",", "-", ".", "||", ">", "=", "v", "x", "+", "0", "a"];
    for ranges in batches(
        600,
        damaged(range(), marks).prop_map(|range| range + " || *"),
    ) {
        let listed = ranges
            .iter()
            .enumerate()
            .map(|(n, range)| json!({"name": "sub", "version": range, "alias": format!("a{n}")}));
        let metadata = json!({"apiVersion": "v2", "name": "top", "version": "1.0.0", "dependencies": listed.collect::<Value>()});
        let chart = lab::chart::write(
            "top",
            "1.0.0",
            &[
                ("Chart.yaml", &metadata.to_string()),
                ("charts/sub/Chart.yaml", "{name: sub, version: 1.0.0}"),
                ("templates/values.yaml", &judge::reporting(".Values")),
            ],
        );
        let helm = judge::report(&judge::template(&chart, &[]));
        let differs = |(n, range): &(usize, String)| {
            range.parse::<Constraint>().is_ok() != helm.get(format!("a{n}")).is_some()
        };
        assert_no_mismatch(
            ranges
                .into_iter()
                .enumerate()
                .filter(differs)
                .map(|(_, range)| range)
                .collect(),
        );
    }
}

#[test]
fn the_same_versions_are_well_formed_as_in_helm() {
    for text in [
        "01.2",
        "1.2.3-0a",
        "1.2.3+01",
        "1.2.3-01",
        "1.2.3.4",
        "V1",
        "1.+2",
        "1.2.3-",
        "1.2.3-a..b",
        "18446744073709551616",
    ] {
        let chart = lab::chart::write("chart", &format!("'{text}'"), &[]);
        assert_eq!(
            text.parse::<Version>().is_ok(),
            judge::template(&chart, &[]).succeeded(),
            "{text}"
        );
    }
}
