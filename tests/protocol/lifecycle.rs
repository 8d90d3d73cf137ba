//! The sample provider under both real CLIs, which check every plan and result against their rules.

use std::{fs, os::unix::fs::PermissionsExt};

use lab::{Cli, Folder, Workspace, eventually};
use serde_json::{Value, json};

use crate::sample;

const NOTE: &str = "kaas_note.it";

struct Bench {
    cli: Workspace,
    folder: Folder,
}

impl Bench {
    fn write(&self, blocks: &str) {
        let folder = json!(self.folder.path());
        self.cli.write(&format!(
            "provider \"kaas\" {{ folder = {folder} }}\n{blocks}"
        ));
    }

    fn note(&self, body: &str) {
        self.write(&format!("resource \"kaas_note\" \"it\" {{\n{body}\n}}\n"));
    }

    fn script(&self, script: &str) {
        self.folder.write("script", script);
    }

    fn journal(&self) -> Vec<String> {
        sample::journal(self.folder.path())
    }

    /// What the resource's code was given.
    fn received(&self, name: &str) -> Value {
        let file = fs::read(self.folder.path().join(format!("{name}.json")));
        serde_json::from_slice(&file.unwrap()).unwrap()
    }

    fn is_tainted(&self) -> bool {
        self.cli.instance(NOTE).unwrap()["status"] == "tainted"
    }
}

fn under_both(test: impl Fn(&Bench)) {
    for cli in Cli::BOTH {
        println!("under {cli:?}");
        let folder = Folder::new();
        let launcher = folder.write("launcher", sample::launcher());
        fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)).unwrap();
        let cli = Workspace::new(cli, launcher);
        test(&Bench { cli, folder });
    }
}

#[test]
fn every_shape_survives_a_saved_plan_with_unknowns_and_then_plans_empty() {
    under_both(|bench| {
        bench.write(
            r#"
            resource "terraform_data" "later" { input = "late" }
            locals { late = terraform_data.later.output }
            resource "kaas_note" "it" {
              name  = "one"
              tags  = ["a", local.late]
              pools = { cpu = { class = local.late }, gpu = { class = "big", replicas = 0 } }
              set   = [{ name = "a" }, local.late == "" ? null : { name = "b", type = "literal" }]
              link  = { token = "t", pool = { class = local.late } }
              values = {
                numbers = [1, -1.5, 0.1, 1 / 3, 18446744073709551615, 1e40]
                digits  = "12"
                deep    = { late = local.late, set = toset(["y", "x"]), map = tomap({ k = 1 }) }
                nothing = [null, tostring(null), [], {}, tolist([])]
                "odd \"key\" 1" = "ünï\\\n 2"
              }
            }
            resource "kaas_note" "whole" {
              name   = local.late
              values = jsondecode("[\"${local.late}\"]")
              pools  = { (local.late) = { class = "c" } }
            }
            resource "kaas_note" "bare" {
              name   = "bare"
              values = tostring(null)
            }
            "#,
        );
        let plan = bench.cli.plan_json();
        let changes = plan["resource_changes"].as_array().unwrap();
        let change = &changes.iter().find(|c| c["address"] == NOTE).unwrap()["change"];
        assert_eq!(change["after"]["size"], 3);
        assert_eq!(change["after"]["pools"]["cpu"], json!({ "replicas": 3 }));
        assert_eq!(change["after"]["edition"], "first");
        assert_eq!(change["after_unknown"]["id"], true);
        assert_eq!(change["after_unknown"]["values"]["deep"]["late"], true);
        assert_eq!(change["after_sensitive"]["link"]["token"], true);

        bench.cli.run(&["apply", "saved.tfplan"]).assert_success();
        let expected = json!({
            "size": 3,
            "tags": ["a", "late"],
            "pools": {
                "cpu": { "class": "late", "replicas": 3 },
                "gpu": { "class": "big", "replicas": 0 },
            },
            "set": [{ "name": "a", "type": "auto" }, { "name": "b", "type": "literal" }],
            "set_wo": [],
            "link": { "token": "t", "password": null, "pool": { "class": "late", "replicas": 3 } },
            "values": {
                "numbers": [1, -1.5, 0.1, 1.0 / 3.0, u64::MAX, 1e40],
                "digits": "12",
                "deep": { "late": "late", "set": ["x", "y"], "map": { "k": 1 } },
                "nothing": [null, null, [], {}, []],
                "odd \"key\" 1": "ünï\\\n 2",
            },
        });
        assert_eq!(bench.received("one"), expected);
        assert_eq!(bench.received("late")["values"], json!(["late"]));
        assert_eq!(bench.received("bare")["values"], Value::Null);
        bench.cli.assert_empty_plan();
    });
}

#[test]
fn an_update_keeps_stable_values_and_restores_defaults_but_not_ignored_changes() {
    under_both(|bench| {
        bench.note("name = \"one\"\nsize = 9\ntags = [\"old\"]");
        bench.cli.apply();
        bench.note("name = \"one\"\ntags = [\"new\"]\nlifecycle { ignore_changes = [tags] }");
        bench
            .cli
            .apply()
            .assert_says("~ revision = 1 -> (known after apply)")
            .assert_says("~ size = 9 -> 3")
            .assert_never_says("~ id");
        assert_eq!(bench.received("one")["tags"], json!(["old"]));
        assert_eq!(bench.cli.attributes(NOTE)["revision"], 2);
    });
}

#[test]
fn refresh_hands_notes_to_the_plan_and_forgets_what_is_gone() {
    under_both(|bench| {
        bench.note("name = \"one\"");
        bench.cli.apply();
        let file = bench.folder.write("one.json", "edited");
        bench.cli.apply().assert_says("Refresh saw an edit");
        assert_eq!(bench.cli.instance(NOTE).unwrap().get("private"), None);
        fs::remove_file(file).unwrap();
        bench.cli.apply();
        assert_eq!(
            bench.journal(),
            ["write one 1", "write one 2", "write one 1"]
        );
    });
}

#[test]
fn delete_learns_what_will_take_the_place_of_its_object() {
    under_both(|bench| {
        bench.note("name = \"one\"");
        bench.script("fail late");
        bench.cli.apply_fails().assert_says("Scripted failure");
        assert!(bench.is_tainted());
        bench.script("");
        bench.cli.run(&["plan", "-out=saved"]).assert_success();
        bench.cli.run(&["apply", "saved"]).assert_success();
        bench.note("name = \"two\"");
        bench.cli.apply().assert_says("# forces replacement");
        bench.write(
            r#"
            resource "terraform_data" "later" { input = "three" }
            resource "kaas_note" "it" { name = terraform_data.later.output }
            "#,
        );
        bench.cli.run(&["plan", "-out=saved"]).assert_success();
        bench.cli.run(&["apply", "saved"]).assert_success();
        bench.cli.destroy();
        let mut deletes = bench.journal();
        deletes.retain(|line| line.starts_with("delete"));
        let expected = ["one Same", "one Other", "two Unknown", "three None"];
        assert_eq!(deletes, expected.map(|line| format!("delete {line}")));
    });
}

#[test]
fn failures_and_panics_leave_a_state_from_which_the_next_apply_goes_on() {
    under_both(|bench| {
        bench.note("name = \"one\"");
        bench.script("fail early");
        bench.cli.apply_fails();
        assert_eq!(bench.cli.instance(NOTE), None);
        bench.script("");
        bench.cli.apply();

        bench.note("name = \"one\"\nsize = 5");
        bench.script("panic");
        bench
            .cli
            .apply_fails()
            .assert_says("The provider panicked at tests/protocol/sample.rs:")
            .assert_says("Said before the panic")
            .assert_never_says("canary");
        let state = bench.cli.attributes(NOTE);
        assert_eq!([&state["size"], &state["revision"]], [3, 1]);

        bench.script("fail late");
        bench.cli.apply_fails().assert_says("~ size = 3 -> 5");
        let state = bench.cli.attributes(NOTE);
        assert_eq!([&state["size"], &state["revision"]], [3, 2]);

        for (script, error) in [("protect", "is protected"), ("fail early", "Scripted")] {
            bench.script(script);
            bench.cli.destroy_fails().assert_says(error);
            assert!(!bench.is_tainted());
        }
    });
}

#[test]
fn a_result_that_departs_from_the_plan_warns_and_does_not_taint() {
    under_both(|bench| {
        bench.note("name = \"one\"");
        bench.script("break the promise");
        let applied = bench.cli.apply();
        applied.assert_says("`edition` of a kaas_note changed after it was planned");
        assert!(!bench.is_tainted());
    });
}

#[test]
fn ctrl_c_ends_a_wait_and_saves_the_state() {
    under_both(|bench| {
        bench.note("name = \"one\"");
        bench.script("wait");
        let run = bench.cli.spawn_apply();
        eventually("the create is waiting", || bench.journal().pop());
        run.interrupt().assert_failure().assert_says("Scripted");
        assert_eq!(bench.journal(), ["write one 1", "cancelled"]);
        assert!(bench.is_tainted());
    });
}

#[test]
fn a_plugin_whose_cli_is_killed_cancels_its_work() {
    under_both(|bench| {
        bench.note("name = \"one\"");
        bench.script("wait");
        let _run = bench.cli.spawn_apply();
        eventually("the create is waiting", || bench.journal().pop());
        let parent = fs::read_to_string(bench.folder.path().join("parent")).unwrap();
        let cli = nix::unistd::Pid::from_raw(parent.parse().unwrap());
        nix::sys::signal::kill(cli, nix::sys::signal::SIGKILL).unwrap();
        eventually("the create is cancelled", || {
            bench.journal().pop().filter(|last| last == "cancelled")
        });
    });
}

#[test]
fn write_only_and_ephemeral_values_reach_the_resource_but_no_file_or_log() {
    under_both(|bench| {
        bench.write(
            r#"
            data "kaas_echo" "open" { name = "ab" }
            ephemeral "kaas_echo" "hidden" { name = "canary" }
            resource "kaas_note" "it" {
              name   = "one"
              tags   = [data.kaas_echo.open.twice]
              set_wo = [{ name = ephemeral.kaas_echo.hidden.twice }]
            }
            "#,
        );
        let plan = bench.cli.plan_json().to_string();
        bench.cli.env("TF_LOG_PROVIDER", "trace");
        bench
            .cli
            .run(&["apply", "saved.tfplan"])
            .assert_success()
            .assert_says("[DEBUG] provider.terraform-provider-kaas: ApplyResourceChange ends")
            .assert_never_says("timestamp=0001")
            .assert_never_says("a-library-spoke")
            .assert_never_says("canarycanary");
        let received = bench.received("one");
        assert_eq!(received["tags"], json!(["abab"]));
        let expected = json!([{ "name": "canarycanary", "type": "auto" }]);
        assert_eq!(received["set_wo"], expected);
        assert!(!plan.contains("canarycanary"));
        assert!(!bench.cli.state().to_string().contains("canarycanary"));
        bench.cli.assert_empty_plan();
    });
}

#[test]
fn validate_quotes_the_line_at_fault_while_its_neighbours_are_unknown() {
    under_both(|bench| {
        bench.write(
            r#"
            variable "later" { type = string }
            resource "kaas_note" "it" {
              name = var.later
              size = 70000
              pools = {
                cpu = { class = var.later, replicas = -1 }
              }
              set = [
                { name = "a" },
                { name = "B" },
              ]
              link = { pool = { class = "C" } }
            }
            resource "kaas_note" "odd" {
              name  = "odd"
              pools = { 1 = { class = "a" } }
              tags  = concat(["a"], [null])
            }
            "#,
        );
        bench
            .cli
            .run(&["validate"])
            .assert_failure()
            .assert_says("size = 70000 The value of `size` is not valid")
            .assert_says("The value of `pools[\"cpu\"].replicas`")
            .assert_says("{ name = \"B\" }, The value of `set[1].name`")
            .assert_says("{ class = \"C\" } } The value of `link.pool.class`")
            .assert_says("{ class = \"a\" } } The value of `pools[\"1\"]`")
            .assert_says("[null]) The value of `tags[1]`");
    });
}

#[test]
fn resources_are_planned_while_the_provider_block_is_unknown() {
    under_both(|bench| {
        bench.cli.write(&format!(
            r#"
            resource "terraform_data" "later" {{ input = {} }}
            provider "kaas" {{ folder = terraform_data.later.output }}
            resource "kaas_note" "it" {{ name = "one" }}
            "#,
            json!(bench.folder.path())
        ));
        bench.cli.apply();
        assert_eq!(bench.journal(), ["write one 1"]);
    });
}

#[test]
fn an_import_gets_the_defaults_and_types_that_a_configuration_would() {
    under_both(|bench| {
        bench.folder.write("one.json", "{}");
        bench.note("name = \"one\"\nvalues = { list = [1, \"two\", null], empty = {} }");
        bench.cli.import(NOTE, "one");
        bench.cli.assert_empty_plan();
    });
}

#[test]
fn state_moves_in_from_another_provider() {
    under_both(|bench| {
        bench.folder.write("one.json", "{}");
        let state = json!({
            "version": 4, "terraform_version": "1.11.0", "serial": 1, "lineage": "moved",
            "resources": [{
                "mode": "managed", "type": "helm_release", "name": "old",
                "provider": "provider[\"registry.terraform.io/hashicorp/helm\"]",
                "instances": [{
                    "schema_version": 2,
                    "attributes": { "name": "one", "chart": "c" },
                    "identity_schema_version": 1,
                    "identity": { "namespace": "default", "release_name": "one" },
                }],
            }],
        });
        bench.cli.file("terraform.tfstate", state.to_string());
        bench.write(
            r#"
            resource "kaas_note" "it" { name = "one" }
            moved {
              from = helm_release.old
              to   = kaas_note.it
            }
            "#,
        );
        bench.cli.apply().assert_says("0 added, 0 changed");
        assert_eq!(bench.cli.attributes(NOTE)["revision"], 7);
        bench.cli.assert_empty_plan();
    });
}
