//! Seeded input. `ROUNDS` multiplies the number of cases.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    strategy::ValueTree,
    test_runner::{RngAlgorithm, TestRng, TestRunner},
};

fn rounds() -> u32 {
    std::env::var("ROUNDS").map_or(1, |rounds| rounds.parse().expect("ROUNDS is a number"))
}

fn runner(cases: u32) -> TestRunner {
    let config = ProptestConfig {
        cases,
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::XorShift))
}

/// Fails with the smallest input for which `property` panics.
#[track_caller]
pub fn check<S: Strategy>(cases: u32, input: S, property: impl Fn(S::Value)) {
    let result = runner(cases * rounds()).run(&input, |value| {
        property(value);
        Ok(())
    });
    result.unwrap();
}

/// A batch for each round, since one run of Helm judges thousands of cases in the time of one.
pub fn batches<S: Strategy>(size: usize, case: S) -> impl Iterator<Item = Vec<S::Value>> {
    let mut runner = runner(1);
    let mut next = move || case.new_tree(&mut runner).unwrap().current();
    (0..rounds()).map(move |_| (0..size).map(|_| next()).collect())
}

/// Up to `most` pieces, joined.
pub fn join(pieces: &'static [&str], most: usize) -> BoxedStrategy<String> {
    let pieces = vec(select(pieces), 1..=most);
    pieces.prop_map(|pieces| pieces.concat()).boxed()
}

/// The text with a piece inserted, a few characters dropped, or its end cut off.
pub fn damaged(
    text: impl Strategy<Value = String> + 'static,
    pieces: &'static [&str],
) -> BoxedStrategy<String> {
    let edit = prop_oneof![
        1 => (Just(""), Just(usize::MAX)),
        1 => (Just(""), 1..4_usize),
        3 => (select(pieces), 0..2_usize),
    ];
    let apply = |(text, at, (inserted, dropped)): (String, Index, (&str, usize))| {
        let at = at.index(text.chars().count() + 1);
        let rest = text.chars().skip(at).skip(dropped);
        text.chars()
            .take(at)
            .chain(inserted.chars())
            .chain(rest)
            .collect()
    };
    (text, any::<Index>(), edit).prop_map(apply).boxed()
}
