//! The rules of the layout that Cargo cannot check.

mod source;

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use source::{Source, Workspace};

/// Each module at the top of the root package, and those that it may import.
const LAYERS: &[(&str, &[&str])] = &[
    ("main", &[]),
    ("provider", &["resources", "terraform"]),
    ("resources", &["terraform"]),
    ("plugin", &["terraform"]),
    ("terraform", &[]),
];

/// The modules under `resources/` that each define one type for users. None imports another.
const TYPES: &[&str] = &[
    "cluster_class",
    "tenant_cluster",
    "cni_release",
    "chart_template",
    "kubeconfig",
    "capi_providers",
    "tenant_clusters",
];

/// The one exception: each Cluster API provider is a release, and is told of as one.
const BORROWER: (&str, &str) = ("src/resources/capi_providers/engine.rs", "cni_release");

/// Patterns, and the only paths below which they may appear.
const CONFINED: &[(&str, &[&str])] = &[
    (r"\b(tonic|tonic_prost|prost|rmpv)::", &["src/plugin/"]),
    (r"\b(kube|hyper)::", &["crates/apiserver/"]),
    (r"\breqwest::", &["crates/helm/src/source/"]),
    (
        r"\bimpl (Server|Client)CertVerifier\b|\bCommand::new\b",
        &["crates/net/"],
    ),
    // Unknown values stop at the edge, along with the type that can hold them.
    (
        r"\bValue::Unknown\b|\bterraform::(\{[^;]*)?\bvalue\b",
        &["src/plugin/", "src/terraform/"],
    ),
    // Stdout belongs to the handshake, and stderr to the log.
    (
        r"\b(e?print(ln)?|dbg)!|\bio::std(out|err)\(",
        &["src/plugin/"],
    ),
    // State has an owner. Each of these files says why its own cannot have one.
    (
        r"\bthread_local!",
        &[
            "src/plugin/panic.rs",
            "crates/helm/src/template/budget.rs",
            "crates/helm/src/template/value/heap.rs",
        ],
    ),
];

/// All that a `static` may be made of. A type with a lock or a cell inside does not belong here.
const CONSTANT: &[&str] = &[
    "LazyLock",
    "Arc",
    "FxHashMap",
    "Regex",
    "Encoding",
    "Function",
    "RootCertStore",
    "CryptoProvider",
];

/// Those outside the engines' `plan` modules.
const OTHER_PLANNERS: &[&str] = &[
    "src/resources/capi_providers/rules/",
    "src/resources/capi_providers/steps.rs",
];

/// A planner is given the time and its tokens, and reads nothing.
const IMPURE: &str = r"\b(async|await|Session|Instant|SystemTime|tokio|fastrand|rand|env|fs)\b(::| |,|;|\}|\)|\?)|::(now|random)\b";

fn is_below(file: &Source, paths: &[&str]) -> bool {
    paths.iter().any(|path| file.path.starts_with(path))
}

fn layers(workspace: &Workspace) -> Vec<String> {
    let mut found = Vec::new();
    for file in workspace.files() {
        let ["src", layer, below @ ..] = &names(file)[..] else {
            continue;
        };
        let Some((_, allowed)) = LAYERS.iter().find(|(name, _)| name == layer) else {
            found.push(format!("{} is not on the map", file.path));
            continue;
        };
        for (other, _) in workspace.imports(file) {
            let is_allowed = match &names(other)[1..] {
                ["resources", kind, ..] if *layer == "resources" && TYPES.contains(kind) => {
                    below.first() == Some(kind) || (file.path.as_str(), *kind) == BORROWER
                }
                [other, ..] => other == layer || allowed.contains(other),
                [] => false,
            };
            found.extend((!is_allowed).then(|| format!("{} imports {}", file.path, other.path)));
        }
    }
    found
}

fn names(file: &Source) -> Vec<&str> {
    file.module.iter().map(String::as_str).collect()
}

/// Where `pattern` appears in a file that `applies`.
fn uses(workspace: &Workspace, pattern: &str, applies: impl Fn(&Source) -> bool) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    let files = workspace.files().filter(|file| applies(file));
    let describe = |file: &Source| {
        let text = pattern.find(&file.code)?.as_str().trim();
        Some(format!("{} uses {text}", file.path))
    };
    files.filter_map(describe).collect()
}

fn confinement(workspace: &Workspace) -> Vec<String> {
    let outside = |(pattern, homes): &(&str, &[&str])| {
        uses(workspace, pattern, |file| !is_below(file, homes))
    };
    CONFINED.iter().flat_map(outside).collect()
}

fn planners(workspace: &Workspace) -> Vec<String> {
    uses(workspace, IMPURE, |file| {
        let is_engine = is_below(file, &["crates/release/", "crates/capi/"]);
        (is_engine && names(file).contains(&"plan")) || is_below(file, OTHER_PLANNERS)
    })
}

fn statics(workspace: &Workspace) -> Vec<String> {
    let local = Regex::new(r"(?ms)^thread_local! \{.*?^\}").unwrap();
    let declaration = Regex::new(r"[^']\bstatic (\w+): ([^=]+)=").unwrap();
    let type_name = Regex::new(r"\b[A-Z]\w+").unwrap();
    let mut found = Vec::new();
    for file in workspace.files() {
        for item in declaration.captures_iter(&local.replace_all(&file.code, "")) {
            if !(type_name.find_iter(&item[2])).all(|name| CONSTANT.contains(&name.as_str())) {
                found.push(format!("{} has a static {}", file.path, &item[1]));
            }
        }
    }
    found
}

/// Each import from which others lead back to the file that makes it.
fn circles(workspace: &Workspace) -> Vec<String> {
    let graph: BTreeMap<_, _> = (workspace.files())
        .map(|file| (&file.path, workspace.imports(file)))
        .collect();
    let leads = |from, to| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(path) = next.pop() {
            if seen.insert(path) {
                next.extend(
                    graph
                        .get(path)
                        .into_iter()
                        .flatten()
                        .map(|(to, _)| &to.path),
                );
            }
        }
        seen.contains(to)
    };
    let mut found = Vec::new();
    for (&path, imports) in &graph {
        let back = imports.iter().filter(|(other, _)| leads(&other.path, path));
        found.extend(back.map(|(other, item)| format!("{path} takes {item} from {}", other.path)));
    }
    found
}

fn violations(workspace: &Workspace) -> Vec<String> {
    let rules = [layers, confinement, planners, statics, circles];
    rules.iter().flat_map(|rule| rule(workspace)).collect()
}

#[test]
fn the_source_keeps_the_rules() {
    let workspace = Workspace::read();
    assert!(
        workspace
            .files()
            .any(|file| file.path == "crates/net/src/lib.rs")
    );
    let found = violations(&workspace);
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn each_way_around_a_rule_is_noticed() {
    let around = [
        ("src/lib.rs", ""),
        ("src/terraform/mod.rs", "pub use b::B;"),
        ("src/terraform/b.rs", "use super::a::A;"),
        ("src/resources/mod.rs", ""),
        ("src/resources/cni_release/mod.rs", ""),
    ];
    let upward = "imports src/resources/mod.rs";
    let circle = "takes B from src/terraform/b.rs";
    let (a, plan) = ("src/terraform/a.rs", "crates/release/src/plan/a.rs");
    for (path, code, expected) in [
        (a, "use crate::resources::R;", upward),
        (a, "use crate::{terraform::{x, y}, resources::*};", upward),
        (a, "let x = super::super::resources::f();", upward),
        (a, "use super::B;", circle),
        (a, "use crate::terraform as t; fn f(_: t::B) {}", circle),
        (
            a,
            "use super::b::{self}; const C: char = '\"'; b::B::new(\"\")",
            circle,
        ),
        (a, "use super::b; // b::B\n const C: &str = \"b::B\";", ""),
        (a, "println!(\"x\");", "uses println!"),
        (a, "thread_local! {}", "uses thread_local!"),
        (a, " static S: LazyLock<Fetcher> = x;", "has a static S"),
        (a, " static S: LazyLock<[Regex; 2]> = x;", ""),
        (plan, "async fn f() {}", "uses async"),
        (plan, "Timestamp::now()", "uses ::now"),
        (plan, "fastrand::u8(..)", "uses fastrand::"),
        (
            "src/resources/a.rs",
            "fn f(c: kube::Client) {}",
            "uses kube::",
        ),
        (
            "src/resources/kubeconfig.rs",
            "use super::{R, cni_release::C};",
            "imports src/resources/cni_release/mod.rs",
        ),
        ("src/extra.rs", "", "is not on the map"),
    ] {
        let found = violations(&Workspace::of(around.into_iter().chain([(path, code)])));
        let first = found.first().map(|found| &found[path.len() + 1..]);
        assert_eq!(first.unwrap_or_default(), expected, "{code}");
    }
}
