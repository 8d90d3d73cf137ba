//! State that earlier releases wrote must load and plan empty.
//!
//! Each folder in `tests/fixtures/states` holds a configuration, and the state that the release of
//! that name made of it. Neither is ever edited. `RECORD_STATE=1` fills in a state that is missing.

use std::fs;
use std::path::Path;

use lab::tools::checkout;
use lab::{Cli, Management, Version, Workspace};
use serde_json::Value;

/// Values that belong to the cluster of one run, and are taken from today's.
const OF_THE_RUN: [&str; 5] = [
    "uid",
    "cluster_uid",
    "owner_token",
    "endpoint",
    "cluster_ca_certificate",
];

/// Hashes. If one came out differently, an upgrade of the provider would roll users' machines or
/// upgrade their releases.
const HASHES: [&str; 2] = ["templates", "chart_digest"];

fn copy(folder: &Path, below: &Path, workspace: &Workspace) {
    for entry in fs::read_dir(folder.join(below)).unwrap() {
        let name = below.join(entry.unwrap().file_name());
        if folder.join(&name).is_dir() {
            copy(folder, &name, workspace);
        } else {
            workspace.file(
                name.to_str().unwrap(),
                fs::read(folder.join(&name)).unwrap(),
            );
        }
    }
}

fn check(folder: &Path) {
    let management = Management::objects_only(Version::V1beta2);
    let [today, other] = Cli::BOTH.map(|cli| {
        let workspace = Workspace::new(cli, env!("CARGO_BIN_EXE_terraform-provider-kaas"));
        workspace.env("KUBE_CONFIG_PATH", management.kubeconfig());
        copy(folder, Path::new(""), &workspace);
        workspace
    });
    today.apply();

    let file = folder.join("state.json");
    if !file.exists() && std::env::var_os("RECORD_STATE").is_some() {
        fs::write(&file, format!("{:#}\n", today.state())).unwrap();
    }
    let mut state: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    for resource in state["resources"].as_array_mut().unwrap() {
        let address = ["type", "name"]
            .map(|key| resource[key].as_str().unwrap())
            .join(".");
        let fresh = today.attributes(&address);
        let attributes = resource["instances"][0]["attributes"].as_object_mut();
        for (name, value) in attributes.unwrap() {
            if OF_THE_RUN.contains(&name.as_str()) {
                *value = fresh[name].clone();
            } else if HASHES.contains(&name.as_str()) {
                assert_eq!(fresh[name], *value, "{address}.{name}");
            }
        }
    }
    for workspace in [today, other] {
        workspace.file("terraform.tfstate", state.to_string());
        workspace.assert_empty_plan().assert_never_says("Warning");
    }
}

#[test]
fn the_state_of_every_release_plans_empty() {
    let states = checkout("tests/fixtures/states");
    assert!(
        states.join(env!("CARGO_PKG_VERSION")).exists(),
        "a new version needs a folder of its own in tests/fixtures/states"
    );
    for folder in fs::read_dir(states).unwrap() {
        check(&folder.unwrap().path());
    }
}
