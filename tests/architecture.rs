//! Holds the modules to the map in `src/lib.rs`.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

/// Each top-level module, and those that it may import.
const LAYERS: &[(&str, &[&str])] = &[
    ("provider", &["resources", "terraform"]),
    ("resources", &["terraform"]),
    ("plugin", &["terraform"]),
    ("terraform", &[]),
];

/// Patterns, and the only modules in which they may appear.
const CONFINED: &[(&str, &[&str])] = &[
    (r"\b(tonic|tonic_prost|prost|rmpv)::", &["plugin"]),
    (r"\bkube::", &["apiserver"]),
    // Unknown values stop at the edge, along with the type that can hold them.
    (
        r"\bValue::Unknown\b|\bterraform::(\{[^;]*)?\bvalue\b",
        &["plugin", "terraform"],
    ),
    // Stdout belongs to the handshake, and stderr to the log.
    (r"\b(e?print(ln)?|dbg)!|\bio::std(out|err)\(", &["plugin"]),
    // What decides does no I/O.
    (
        r"\b(tokio|reqwest|hyper)::",
        &["plugin", "resources", "apiserver", "helm"],
    ),
];

/// The modules under `resources/` that each define one type for users.
const TYPES: &[&str] = &[
    "cluster_class",
    "tenant_cluster",
    "cni_release",
    "chart_template",
    "kubeconfig",
];

struct Source {
    /// Relative to `src/`.
    path: PathBuf,
    /// Without comments and unit tests.
    code: String,
}

impl Source {
    fn new(path: &Path, text: &str) -> Self {
        let tests = Regex::new(r"(?m)^#\[cfg\((all\()?test\b.*\n(#.*\n)*mod \w+ \{").unwrap();
        let text = tests.split(text).next().unwrap();
        let lines = text.lines().filter(|line| !line.trim().starts_with("//"));
        Self {
            path: path.to_owned(),
            code: lines.collect::<Vec<_>>().join("\n"),
        }
    }

    /// The module's path, such as `["helm", "chart"]`.
    fn module(&self) -> Vec<&str> {
        let names = self.path.iter().map(|name| name.to_str().unwrap());
        let names = names.map(|name| name.trim_end_matches(".rs"));
        names.filter(|name| *name != "mod").collect()
    }

    /// The first two segments of each path into this crate, whether by `crate::` or `super::`.
    fn imports(&self) -> BTreeSet<Vec<String>> {
        let start = Regex::new(r"\bcrate::|\b(super::)+").unwrap();
        let module = self.module();
        let mut found = BTreeSet::new();
        for prefix in start.find_iter(&self.code) {
            let depth = match prefix.as_str().matches("super").count() {
                0 => 0,
                up => module.len().saturating_sub(up),
            };
            let base = module[..depth].iter().map(ToString::to_string).collect();
            for mut path in expand(base, &self.code[prefix.end()..]) {
                path.truncate(2);
                found.insert(path);
            }
        }
        found
    }

    fn violations(&self) -> Vec<String> {
        let module = self.module();
        let Some((_, allowed)) = LAYERS.iter().find(|(name, _)| *name == module[0]) else {
            return vec!["is not on the map".into()];
        };
        let mut found = Vec::new();
        for import in self.imports() {
            let import: Vec<_> = import.iter().map(String::as_str).collect();
            let sideways = matches!((&module[..], &import[..]),
                (["resources", own, ..], ["resources", other]) if own != other && TYPES.contains(other));
            if sideways || (import[0] != module[0] && !allowed.contains(&import[0])) {
                found.push(format!("imports {}", import.join("::")));
            }
        }
        for (pattern, homes) in CONFINED {
            if !homes.contains(&module[0])
                && let Some(text) = Regex::new(pattern).unwrap().find(&self.code)
            {
                found.push(format!("uses {}", text.as_str()));
            }
        }
        found
    }
}

/// The paths in the use-tree with which `text` starts.
fn expand(mut path: Vec<String>, text: &str) -> Vec<Vec<String>> {
    let text = text.trim_start();
    if let Some(group) = text.strip_prefix('{') {
        let mut paths = expand(path.clone(), group);
        let mut depth = 0;
        for (at, character) in group.char_indices() {
            match character {
                '{' => depth += 1,
                '}' if depth == 0 => break,
                '}' => depth -= 1,
                ',' if depth == 0 => paths.extend(expand(path.clone(), &group[at + 1..])),
                _ => {}
            }
        }
        return paths;
    }
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_');
    let (name, rest) = text.split_at(end.unwrap_or(text.len()));
    if name.is_empty() {
        return Vec::new();
    }
    path.push(name.to_owned());
    match rest.strip_prefix("::") {
        Some(rest) if !rest.starts_with(['*', '<']) => expand(path, rest),
        _ => vec![path],
    }
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|e| e.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                rust_files(&path)
            } else {
                vec![path]
            }
        })
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        .collect()
}

#[test]
fn imports_point_downward_and_libraries_stay_in_their_modules() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    for file in rust_files(&root) {
        let path = file.strip_prefix(&root).unwrap();
        let source = Source::new(path, &fs::read_to_string(&file).unwrap());
        let module = source.module();
        if !matches!(module[..], ["lib" | "main"]) && !module.contains(&"tests") {
            let violations = source.violations().into_iter();
            found.extend(violations.map(|what| format!("src/{} {what}", path.display())));
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn each_way_around_the_map_is_noticed() {
    for (path, code, expected) in [
        (
            "terraform/a.rs",
            "use crate::apiserver::Api;",
            "imports apiserver::Api",
        ),
        (
            "terraform/a.rs",
            "use crate::{terraform::{a, b}, capi};",
            "imports capi",
        ),
        (
            "terraform/a.rs",
            "let x = super::super::capi::f();",
            "imports capi::f",
        ),
        ("terraform/mod.rs", "use super::helm::*;", "imports helm"),
        (
            "resources/kubeconfig.rs",
            "use super::{report, cni_release};",
            "imports resources::cni_release",
        ),
        ("resources/a.rs", "fn f(c: kube::Client) {}", "uses kube::"),
        (
            "resources/a.rs",
            "use crate::terraform::{Plan, value::Value};",
            "uses terraform::{Plan, value",
        ),
        ("terraform/a.rs", "println!(\"x\");", "uses println!"),
        ("extra.rs", "", "is not on the map"),
    ] {
        assert_eq!(Source::new(Path::new(path), code).violations(), [expected]);
    }
}
