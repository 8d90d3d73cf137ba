//! The built binary: who may call it, what it says, and how it ends.

use std::{os::unix::fs::PermissionsExt, process::Command};

use kaas::{
    plugin::{msgpack, proto},
    terraform::value::Value,
};
use lab::{Folder, Run};
use nix::{
    sys::signal::{SIGHUP, SIGINT, SIGTERM, kill},
    unistd::Pid,
};
use serde_json::json;
use tonic::{Code, Status};

use crate::client::{Caller, Connection, PROVIDER, Plugin};

async fn schemas(connection: &Connection) -> Result<proto::Schemas, Status> {
    connection.call("GetProviderSchema", ()).await
}

async fn shut_down(plugin: &Plugin) {
    let connection = plugin.connect();
    let reply = connection.call::<()>("/plugin.GRPCController/Shutdown", ());
    reply.await.unwrap();
}

async fn configure(connection: &Connection, config: Value) -> Vec<proto::Diagnostic> {
    let request = proto::ConfigureRequest {
        cli_version: "1.11.0".into(),
        config: Some(config.into()),
    };
    let verdict = connection.call::<proto::Verdict>("ConfigureProvider", request);
    verdict.await.unwrap().diagnostics
}

#[tokio::test]
async fn every_attribute_of_the_provider_is_soundly_declared() {
    let plugin = Plugin::start(&[]);
    let schemas = schemas(&plugin.connect()).await.unwrap();
    assert_eq!(schemas.diagnostics, []);
    assert!(
        !schemas
            .provider
            .unwrap()
            .block
            .unwrap()
            .attributes
            .is_empty()
    );
}

#[tokio::test]
async fn only_the_holder_of_the_clis_key_is_answered() {
    let plugin = Plugin::start(&[]);
    let other = Caller::new();
    let _silent = tokio::net::UnixStream::connect(&plugin.socket)
        .await
        .unwrap();
    for (who, identity) in [
        ("no certificate", None),
        (
            "another certificate",
            Some((&other.certificate, &other.key)),
        ),
        (
            "the certificate without its key",
            Some((&plugin.cli.certificate, &other.key)),
        ),
    ] {
        let reply = schemas(&plugin.connect_as(identity)).await;
        assert!(reply.is_err(), "a caller with {who} was answered");
    }
    schemas(&plugin.connect()).await.unwrap();
}

#[tokio::test]
async fn signals_and_a_stop_leave_it_serving() {
    let plugin = Plugin::start(&[]);
    for signal in [SIGINT, SIGINT, SIGTERM, SIGHUP] {
        kill(Pid::from_raw(plugin.child.id().cast_signed()), signal).unwrap();
    }
    let connection = plugin.connect();
    connection.call::<()>("StopProvider", ()).await.unwrap();
    schemas(&connection).await.unwrap();
}

#[tokio::test]
async fn shutdown_ends_it_silently_and_removes_its_private_socket() {
    let folder = Folder::new();
    let mut plugin = Plugin::start(&[("TMPDIR", folder.path().to_str().unwrap())]);
    let private = plugin.socket.parent().unwrap().to_owned();
    assert_eq!(
        private.metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    shut_down(&plugin).await;
    let (status, log) = plugin.finish();
    assert!(status.success());
    assert_eq!(log, "");
    assert!(!private.exists());
}

#[test]
fn it_ends_and_tidies_up_when_its_cli_is_gone() {
    let mut plugin = Plugin::start(&[]);
    plugin.stdout = None;
    assert!(plugin.finish().0.success());
    assert!(!plugin.socket.exists());
}

#[tokio::test]
async fn a_tmpdir_that_cannot_hold_a_socket_is_passed_over() {
    let folder = Folder::new();
    for name in ["long".repeat(30), "a|b".into()] {
        let unfit = folder.path().join(name);
        std::fs::create_dir(&unfit).unwrap();
        let plugin = Plugin::start(&[("TMPDIR", unfit.to_str().unwrap())]);
        schemas(&plugin.connect()).await.unwrap();
        assert_eq!(unfit.read_dir().unwrap().count(), 0);
    }
}

#[tokio::test]
async fn a_request_far_beyond_grpcs_default_limit_is_read() {
    let plugin = Plugin::start(&[]);
    let config = json!({ "host": "https://127.0.0.1:1", "token": "t".repeat(12 << 20) });
    assert_eq!(configure(&plugin.connect(), config.into()).await, []);
}

#[tokio::test]
async fn a_connection_that_is_unknown_is_accepted() {
    let plugin = Plugin::start(&[]);
    let config = Value::Map([("host".into(), Value::Unknown)].into());
    assert_eq!(configure(&plugin.connect(), config).await, []);
}

#[tokio::test]
async fn a_call_that_makes_no_sense_gets_an_error_and_not_a_crash() {
    let plugin = Plugin::start(&[]);
    let connection = plugin.connect();
    let wrong_type = msgpack::encode(json!({ "host": ["canary"] }).into());
    for msgpack in [vec![0x82, 0xa1], vec![0x91; 100_000], wrong_type] {
        let config = Some(proto::Encoded { msgpack });
        let request = proto::ValidateProviderRequest { config };
        let reply =
            connection.call::<proto::ValidateProviderReply>("ValidateProviderConfig", request);
        let diagnostics = reply.await.unwrap().diagnostics;
        assert_eq!(diagnostics[0].summary, "Cannot read a value");
        assert!(!diagnostics[0].detail.contains("canary"));
    }
    let request = proto::UpgradeRequest {
        type_name: "kaas_other".into(),
        ..Default::default()
    };
    let reply = connection.call::<proto::StateReply>("UpgradeResourceState", request);
    assert_eq!(
        reply.await.unwrap().diagnostics[0].summary,
        "Unknown type kaas_other"
    );
    let reply = connection.call::<()>("InvokeAction", ()).await;
    assert_eq!(reply.unwrap_err().code(), Code::Unimplemented);
}

#[tokio::test]
async fn the_log_is_json_from_this_crate_alone_at_the_level_asked_for() {
    for (settings, levels) in [
        (&[("TF_LOG", "TRACE")][..], &["debug", "info", "trace"][..]),
        (&[("TF_LOG", "json")], &["debug", "info", "trace"]),
        (
            &[("TF_LOG", "trace"), ("TF_LOG_PROVIDER", "info")],
            &["info"],
        ),
        (&[("TF_LOG", "trace"), ("TF_LOG_PROVIDER_KAAS", "off")], &[]),
    ] {
        let mut plugin = Plugin::start(settings);
        let connection = plugin.connect();
        let config = json!({ "host": "https://127.0.0.1:1", "token": "canary" });
        configure(&connection, config.into()).await;
        connection.call::<()>("StopProvider", ()).await.unwrap();
        shut_down(&plugin).await;
        let (_, log) = plugin.finish();
        assert!(!log.contains("canary"), "{log}");
        let mut seen = std::collections::BTreeSet::new();
        for line in log.lines() {
            let line: serde_json::Value = serde_json::from_str(line).unwrap();
            assert!(line["@module"].as_str().unwrap().starts_with("kaas::"));
            seen.insert(line["@level"].as_str().unwrap().to_owned());
        }
        assert_eq!(Vec::from_iter(seen), levels, "{settings:?}");
    }
}

#[test]
fn run_by_hand_it_explains_itself() {
    let run = |arguments: &[&str]| Run::start(Command::new(PROVIDER).args(arguments)).wait();
    run(&[])
        .assert_failure()
        .assert_says("This program is a plugin");
    run(&["--help"])
        .assert_success()
        .assert_says("required_providers");
    let version = concat!("terraform-provider-kaas ", env!("CARGO_PKG_VERSION"), "\n");
    assert_eq!(run(&["--version"]).assert_success().stdout, version);
}

#[test]
fn a_cli_that_cannot_be_served_is_told_why() {
    let cli = Caller::new();
    let refusal =
        |command: &mut Command| Run::start(command).wait().assert_failure().stdout.clone();
    assert!(refusal(cli.command().env("PLUGIN_PROTOCOL_VERSIONS", "5")).contains("protocol 6"));
    assert!(refusal(cli.command().env_remove("PLUGIN_CLIENT_CERT")).contains("TLS is required"));
    assert!(refusal(cli.command().env("PLUGIN_CLIENT_CERT", "text")).contains("not a PEM"));
}
