//! Seeded fuzzers whose oracle is Helm. What they find goes into `fixtures/render/cases/found.tpl`.
//!
//! `FUZZ_SEED` picks another run, and `FUZZ_SCALE` multiplies its length.

use std::sync::LazyLock;

use fastrand::Rng;
use helm::{render::Entropy, template::function_names};
use regex::Regex;

use crate::{
    cases,
    probe::{self, Outcome},
};

/// Expressions of every type. `$v` is a private copy of the probe's values.
const OPERANDS: &str = r#"nil ; true ; false ; 0 ; 1 ; 2 ; 3 ; 7 ; -1 ; -4 ; 0.5 ; -2.5 ; 1e6 ; 1e21 ; 123.456 ; (int64 90) ;
    $v.nope ; ($v.nope) ; $v.three ; $v.text ; $v.none ; $v.letters ; $v.mixed ; $v.bare ; $v.nested ; $v.tables ;
    (dict "name" "" "inner" (dict "hole" 1 "list" nil)) ; (until 3) ; (splitList "," "b,a") ; (split "," "b,a") ;
    (concat) ; (fromJson "null") ; (semver "1.2.3-a") ; (toDate "2006-01-02" "2024-02-29") ; (.Files.GetBytes "files/b.conf")"#;

const EXTREMES: &str = r#"9223372036854775807 ; -9223372036854775808 ; (int64 9223372036854775807) ; (int64 -9223372036854775808) ;
    1.7e308 ; -5e-324 ; (float64 "nan") ; (float64 "-inf") ; 1i ; "" ; "\xff\xc3" ; "\x00" ; "a: |\n b" ; "-2562047h47m16.854775808s" ;
    (toDate "" "") ; (genCA "" 9223372036854775807) ; (semver "18446744073709551615.0.0") ; (list nil (list nil)) ; $ ; .Files"#;

/// Strings are built from one of these alphabets, each split at its spaces.
const PROSE: &str = r"a b ab A B HTTP é É ß 中 1 20 _ - \x20 \x20 . , $ / \n \t ' < \\";
const NUMBERS: &str = "0 1 7 9 00 . . - + _ e x 0x p b o inf h m s ms v";
const FORMATS: &str = r"% % % % s d v q x X f e g t c U o b T # + - 0 \x20 3 12 . .2 * [1] [2] |";
const PATTERNS: &str = r"a b . * + ? | ( ) (?: (?i) (?P<n> [ ] [^ - ^ $ { } {2} {1,} , \\d \\w \\S \\b \\. \\ [:alpha:] é $1 ${n} \\Q \\E";
const URLS: &str = r"http: // / a b.c : 80 @ ? # %20 %z %C3 [ ] [::1] \x20 é + .. =";
const JSON: &str = r#"{ } [ ] , : \"a\" \" \\ u00e9 1 - .5 e true null \x20 \n"#;
const ENCODED: &str = r"A MF QQ a1 = == ==== \n + _ 7";
const LAYOUTS: &str = r"2006 06 01 1 02 _2 002 15 3 04 05 Jan Mon MST PM Z07:00 -0700 .000 .9 - : \x20 T 2024 12 Z UTC";
const GLOBS: &str = "files/ files/ files/ deep/ * * ** ** / .txt .conf a c ? {txt,conf} {a,b} {*.txt,*.conf} {deep/*,empty} {empty,deep/*} [a-c] [!a]";
const ALPHABETS: [&str; 6] = [PROSE, PROSE, NUMBERS, PATTERNS, URLS, ENCODED];

fn setting(name: &str, default: u16) -> u16 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Fuzzer {
    random: Rng,
    trials: Vec<(String, Outcome)>,
}

impl Fuzzer {
    fn new() -> Self {
        Self {
            random: Rng::with_seed(setting("FUZZ_SEED", 1).into()),
            trials: Vec::new(),
        }
    }

    fn run(rounds: usize, mut round: impl FnMut(&mut Self)) {
        let mut fuzzer = Self::new();
        for _ in 0..rounds * usize::from(setting("FUZZ_SCALE", 1)) {
            round(&mut fuzzer);
        }
        let printed = fuzzer
            .trials
            .iter()
            .filter(|(_, ours)| ours.is_ok())
            .count();
        assert!(
            printed * 10 > fuzzer.trials.len(),
            "hardly any case gets as far as printing"
        );
        probe::assert_helm_agrees(&fuzzer.trials);
    }

    fn pick<'a>(&mut self, choices: impl Iterator<Item = &'a str>) -> &'a str {
        self.random.choice(choices.collect::<Vec<_>>()).unwrap()
    }

    fn string(&mut self, alphabet: &str) -> String {
        let pieces = (0..self.random.usize(..8)).map(|_| self.pick(alphabet.split(' ')));
        format!("\"{}\"", pieces.collect::<String>())
    }

    fn operand(&mut self) -> String {
        if self.random.bool() {
            return self.pick(OPERANDS.split(';')).trim().to_owned();
        }
        let alphabet = self.pick(ALPHABETS.into_iter());
        self.string(alphabet)
    }

    /// A call of a function. Our own complaints steer towards arguments that get into its body.
    fn call(&mut self, name: &str, operand: fn(&mut Self) -> String) -> (String, Outcome) {
        static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"takes (?:at least )?(\d) argument|argument (\d) must be an? ").unwrap()
        });
        let mut arguments: Vec<_> = (0..self.random.usize(1..4))
            .map(|_| operand(self))
            .collect();
        loop {
            let case = shown(&format!("{name} {}", arguments.join(" ")));
            let ours = probe::ours(&case, Entropy::StandIn(0));
            let hint = ours
                .as_ref()
                .err()
                .and_then(|error| COMPLAINT.captures(error));
            let Some(hint) = hint.filter(|_| self.random.u8(..30) > 0) else {
                return (case, ours);
            };
            let number = |group| {
                hint.get(group)
                    .map(|n| n.as_str().parse::<usize>().unwrap())
            };
            match (number(1), number(2)) {
                (Some(count), _) => arguments.resize_with(count, || operand(self)),
                (_, position) => arguments[position.unwrap() - 1] = operand(self),
            }
        }
    }

    /// Keeps the case, unless it meets one of the documented differences from Helm.
    fn keep(&mut self, case: String, ours: Outcome) {
        assert_has_a_place(&case, &ours);
        let comparable = match &ours {
            Ok(output) => {
                // An address, or the name of the case's file, which is numbered for Helm.
                let output = String::from_utf8_lossy(output);
                !output.contains("0xc000000000")
                    && !output.contains("case-0")
                    && ours == probe::ours(&case, Entropy::StandIn(1))
            }
            Err(error) => !["not supported", "limit of", "contains itself"]
                .iter()
                .any(|e| error.contains(e)),
        };
        if comparable {
            self.trials.push((case, ours));
        }
    }

    fn expression(&mut self, expression: &str) {
        let case = shown(expression);
        self.keep(case.clone(), probe::ours(&case, Entropy::StandIn(0)));
    }
}

/// A crash is caught at the edge of the render, where it has no place.
fn assert_has_a_place(case: &str, ours: &Outcome) {
    if let Err(error) = ours {
        assert!(
            error.starts_with("probe/") || error.starts_with("(text given to tpl)"),
            "{case}: {error}"
        );
    }
}

fn shown(expression: &str) -> String {
    format!(r#"{{{{ $v := deepCopy .Values.AsMap }}}}{{{{ include "show" ({expression}) }}}}"#)
}

/// Functions whose results or error texts may differ from Helm's, or which are slow.
fn is_unfit(source: &str) -> bool {
    let words = [
        "keys",
        "values",
        "fromToml",
        "fromYaml",
        "derivePassword",
        "gen",
        "rand",
        "now",
        "ago",
        "shuffle",
        "crypt",
        "HelmVersion",
    ];
    words.iter().any(|word| source.contains(word))
}

#[test]
fn random_calls_of_every_function_agree_with_helm() {
    Fuzzer::run(3, |fuzzer| {
        for name in function_names().filter(|name| !is_unfit(name)) {
            let (case, ours) = fuzzer.call(name, Fuzzer::operand);
            fuzzer.keep(case, ours);
        }
    });
}

/// Helm is no oracle here: it would run out of memory, or draw other random numbers.
#[test]
fn no_function_crashes_on_extreme_arguments() {
    let mut fuzzer = Fuzzer::new();
    for _ in 0..6 * setting("FUZZ_SCALE", 1) {
        for name in function_names().filter(|name| *name != "derivePassword") {
            let (case, ours) = fuzzer.call(name, |fuzzer| match fuzzer.random.u8(..3) {
                0 => fuzzer.operand(),
                _ => fuzzer.pick(EXTREMES.split(';')).trim().to_owned(),
            });
            assert_has_a_place(&case, &ours);
        }
    }
}

#[test]
fn random_formats_patterns_and_encodings_agree_with_helm() {
    let calls = [
        ("printf @ ? ?", FORMATS),
        ("printf @ ? ?", FORMATS),
        (r#"regexReplaceAll @ "ab a.b{2}-é\n[aa]" @"#, PATTERNS),
        (r#"regexSplit @ "ab a.bé" -1"#, PATTERNS),
        ("urlParse @", URLS),
        (".Files.Glob @", GLOBS),
        (
            r#"urlJoin (dict "scheme" @ "host" @ "path" @ "fragment" @)"#,
            URLS,
        ),
        ("fromJson @", JSON),
        ("list (b64dec @) (b32dec @)", ENCODED),
        ("list (int @) (float64 @) (durationRound @)", NUMBERS),
        (
            "list (snakecase @) (camelcase @) (title @) (wrap 3 @) (wrapWith 2 @ @)",
            PROSE,
        ),
        (r#"dateInZone @ 1709622245 "Asia/Kolkata""#, LAYOUTS),
        (
            r#"toDate ($l := @) (dateInZone $l 1709622245 "Asia/Kolkata")"#,
            LAYOUTS,
        ),
    ];
    let holes = Regex::new("[@?]").unwrap();
    Fuzzer::run(50, |fuzzer| {
        for (call, alphabet) in calls {
            let expression = holes.replace_all(call, |hole: &regex::Captures| match &hole[0] {
                "@" => fuzzer.string(alphabet),
                _ => fuzzer.operand(),
            });
            fuzzer.expression(&expression);
        }
    });
}

#[test]
fn damaged_templates_parse_and_run_as_in_helm() {
    const SPLINTERS: &str = "{{ }} {{- -}} ( ) | . $ $a := = , \" ` ' /* */ - 0 .5 e nil if else end range with break \n é \\";
    // Cases share a chart in Helm, so those that define a template or change a map stay out.
    let shared = ["define", "block", "set", "merge", "Merge", "countdown"];
    let token = Regex::new(r"\{\{|\}\}|\w+|(?s:.)").unwrap();
    let mut sources: Vec<_> = cases::all().into_iter().map(|case| case.source).collect();
    sources
        .retain(|s| s.len() < 200 && !is_unfit(s) && !shared.iter().any(|word| s.contains(word)));
    Fuzzer::run(600, |fuzzer| {
        let source = fuzzer.pick(sources.iter().map(String::as_str));
        let mut tokens: Vec<_> = token.find_iter(source).map(|t| t.as_str()).collect();
        let (at, other) = (
            fuzzer.random.usize(..tokens.len()),
            fuzzer.random.usize(..tokens.len()),
        );
        match fuzzer.random.u8(..4) {
            0 => tokens[at] = "",
            1 => tokens.swap(at, other),
            2 => tokens[at] = fuzzer.pick(SPLINTERS.split(' ')),
            _ => tokens.insert(at, fuzzer.pick(SPLINTERS.split(' '))),
        }
        let case = tokens.concat();
        fuzzer.keep(case.clone(), probe::ours(&case, Entropy::StandIn(0)));
    });
}
