//! `substitutions` against the real `clusterctl generate yaml`, on templates that providers publish.
//!
//! It needs `clusterctl` on `PATH`, and a folder of templates in `TEMPLATES`.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use kaas::{resources::manifests, terraform::Dynamic};
use manifest::diff::changed_fields;
use regex::Regex;
use serde_json::json;

/// A value for each variable that somewhere has no default.
fn values(text: &str) -> BTreeMap<String, String> {
    let variable = Regex::new(r"\$\{ *(\w+) *(:?=[^}]|:-[^}])?").unwrap();
    let needed = variable
        .captures_iter(text)
        .filter(|found| found.get(2).is_none());
    let value = |name: &str| match name {
        _ if name.ends_with("COUNT") => "3".to_owned(),
        _ if name.ends_with("VERSION") => "v1.33.1".to_owned(),
        _ => name.to_lowercase().replace('_', "-"),
    };
    needed
        .map(|found| (found[1].to_owned(), value(&found[1])))
        .collect()
}

/// `None` if clusterctl itself cannot use the file.
fn differences(file: &Path) -> Option<Vec<String>> {
    let text = fs::read_to_string(file).unwrap();
    let (values, home) = (values(&text), tempfile::tempdir().unwrap());
    let output = Command::new("clusterctl")
        .args(["generate", "yaml", "--from"])
        .arg(file)
        .envs(&values)
        .env("HOME", home.path())
        .env("CLUSTERCTL_DISABLE_VERSIONCHECK", "true")
        .output()
        .expect("clusterctl on PATH");
    let theirs =
        Some(String::from_utf8(output.stdout).unwrap()).filter(|_| output.status.success())?;
    let theirs = manifests::parse(&Dynamic(json!([theirs])), None).ok()?;
    let values = values
        .into_iter()
        .map(|(name, value)| (name, value.into()))
        .collect();
    Some(
        match manifests::parse(&Dynamic(json!([text])), Some(&values)) {
            Ok(ours) => {
                let [ours, theirs] = [ours, theirs].map(|all| json!({"documents": all}));
                changed_fields(&theirs, &ours)
                    .iter()
                    .map(ToString::to_string)
                    .collect()
            }
            Err(error) => vec![error.detail],
        },
    )
}

#[test]
#[ignore = "needs clusterctl and templates"]
fn published_templates_come_out_as_from_clusterctl() {
    let folder = std::env::var("TEMPLATES").expect("a folder in TEMPLATES");
    let (mut same, mut different) = (0, Vec::new());
    for file in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        match differences(&file) {
            None => eprintln!("clusterctl cannot use {}", file.display()),
            Some(found) if found.is_empty() => same += 1,
            Some(found) => different.push(format!("{}: {}", file.display(), found.join(", "))),
        }
    }
    eprintln!("{same} are the same");
    assert!(same > 0 && different.is_empty(), "{}", different.join("\n"));
}
