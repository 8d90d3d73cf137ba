//! Puts every example before the real CLIs.
//!
//! Each folder of `.tf` files under `examples/`, and each block fenced as `hcl` in a page, must pass
//! `validate` by itself. A fragment is fenced as `terraform`, and only has to be well formatted.

use std::{collections::BTreeSet, fs, path::Path};

use lab::{Cli, Workspace, tools::checkout};
use regex::Regex;

use crate::{files, pages, relative};

const REQUIREMENTS: &str = r#"terraform {
  required_providers {
    kaas = { source = "terraform.local/kaas/kaas" }
  }
}
"#;

/// Examples that are copied into reference pages, and so cannot bring files along.
const SNIPPETS: [&str; 4] = [
    "provider",
    "resources",
    "data-sources",
    "ephemeral-resources",
];

fn workspace(cli: Cli) -> Workspace {
    Workspace::new(cli, env!("CARGO_BIN_EXE_terraform-provider-kaas"))
}

/// The blocks fenced as `language` in all pages, each named for its page and line.
fn blocks(language: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (page, text) in pages() {
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            if let Some((indent, tag)) = line.split_once("```")
                && indent.trim().is_empty()
                && tag == language
            {
                let code = lines.by_ref().take_while(|(line, _)| line.trim() != "```");
                let code = code.map(|(line, _)| line.strip_prefix(indent).unwrap_or(line));
                let code = code.collect::<Vec<_>>().join("\n") + "\n";
                found.push((format!("{}/line-{number}", page.replace('/', "-")), code));
            }
        }
    }
    found
}

/// Makes the content of each file that a snippet reads unknown, since the reader supplies those.
fn without_files(code: &str) -> String {
    let read = Regex::new(r#"\bfile(base64)?\(("[^"]*"|pathexpand\("[^"]*"\))\)"#).unwrap();
    read.replace_all(code, "timestamp()").into_owned()
}

/// Puts a snippet that has only arguments into a release.
fn whole(code: &str) -> String {
    if Regex::new(r"^\w+ *=").unwrap().is_match(code) {
        format!(
            "resource \"kaas_cni_release\" \"it\" {{\nname = \"it\"\nchart = \"it\"\n{code}}}\n"
        )
    } else {
        code.to_owned()
    }
}

fn is_configuration(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "tf")
}

fn all_pass_validate(cli: Cli) {
    let workspace = workspace(cli);
    let mut folders = BTreeSet::new();
    for file in files(&checkout("examples")) {
        let name = relative(&file);
        let mut content = fs::read(&file).unwrap();
        if is_configuration(&file) {
            folders.insert(relative(file.parent().unwrap()));
            if SNIPPETS.contains(&name.split('/').nth(1).unwrap()) {
                content = without_files(str::from_utf8(&content).unwrap()).into();
            }
        }
        workspace.file(&name, content);
    }
    for (folder, code) in blocks("hcl") {
        workspace.file(&format!("{folder}/main.tf"), without_files(&whole(&code)));
        folders.insert(folder);
    }
    assert!(folders.contains("examples/provider"));
    for folder in &folders {
        let declared = files(&workspace.path().join(folder)).iter().any(|file| {
            is_configuration(file)
                && fs::read_to_string(file)
                    .unwrap()
                    .contains("required_providers")
        });
        if !declared {
            workspace.file(&format!("{folder}/required_providers.tf"), REQUIREMENTS);
        }
    }
    let failures = folders.iter().filter_map(|folder| {
        let run =
            |command: &[&str]| workspace.run(&[&[&*format!("-chdir={folder}")], command].concat());
        let init = run(&["init", "-backend=false"]);
        let last = if init.succeeded() {
            run(&["validate"])
        } else {
            init
        };
        (!last.succeeded() || last.says("Warning:") && last.says("Success!"))
            .then(|| last.to_string())
    });
    let failures: Vec<_> = failures.collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn all_pass_validate_under_opentofu() {
    all_pass_validate(Cli::Tofu);
}

#[test]
fn all_pass_validate_under_terraform() {
    all_pass_validate(Cli::Terraform);
}

#[test]
fn all_are_formatted() {
    let workspace = workspace(Cli::Tofu);
    for file in files(&checkout("examples")) {
        if is_configuration(&file) {
            workspace.file(&relative(&file), fs::read(file).unwrap());
        }
    }
    for (folder, code) in [blocks("hcl"), blocks("terraform")].concat() {
        workspace.file(&format!("{folder}/main.tf"), code);
    }
    workspace
        .run(&["fmt", "-check", "-recursive"])
        .assert_success();
}
