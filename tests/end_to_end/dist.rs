//! The files that `.ci/dist` packs, installed and used as a user would.
//!
//! `DIST=<folder>` names a real release. Otherwise the test build is packed in its place.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Command, sync::LazyLock};

use aws_lc_rs::digest::{SHA256, digest};
use lab::{Cli, Cluster, Folder, Repository, Run, Workspace, chart, published, tools::checkout};
use serde_json::{Value, json};

use crate::support::{MANAGEMENT, PROVIDER};

const PREFIX: &str = concat!("terraform-provider-kaas_", env!("CARGO_PKG_VERSION"));

/// The folder with the release's files.
fn release() -> PathBuf {
    static PACKED: LazyLock<Folder> = LazyLock::new(|| {
        let folder = Folder::new();
        let binary = fs::read(PROVIDER).unwrap();
        let platform = lab::tools::platform();
        folder.write(&format!("in/{platform}/terraform-provider-kaas"), binary);
        folder.write(
            "in/windows_amd64/terraform-provider-kaas.exe",
            "another platform",
        );
        let mut pack = Command::new(checkout(".ci/dist"));
        pack.args(["pack", "in", "out"]).current_dir(folder.path());
        Run::start(pack.env("ZIPOPT", "-1")).wait().assert_success();
        folder
    });
    match std::env::var("DIST") {
        Ok(folder) => checkout(&folder),
        Err(_) => PACKED.path().join("out"),
    }
}

fn file_names() -> Vec<String> {
    let entries = fs::read_dir(release()).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.collect()
}

#[test]
fn the_checksums_cover_every_archive_and_the_manifest() {
    let read = |name: &str| fs::read(release().join(name)).unwrap();
    let sums = String::from_utf8(read(&format!("{PREFIX}_SHA256SUMS"))).unwrap();
    let mut listed: Vec<_> = sums.lines().collect();
    let mut expected: Vec<_> = file_names()
        .iter()
        .filter(|name| !name.contains("SHA256SUMS"))
        .map(|name| format!("{}  {name}", hex::encode(digest(&SHA256, &read(name)))))
        .collect();
    listed.sort_unstable();
    expected.sort_unstable();
    assert_eq!(listed, expected);

    let manifest: Value =
        serde_json::from_slice(&read(&format!("{PREFIX}_manifest.json"))).unwrap();
    let protocols = json!({ "protocol_versions": ["6.0"] });
    assert_eq!(manifest, json!({ "version": 1, "metadata": protocols }));
}

/// The quickstart, initialised from a mirror that holds nothing but the release's archives.
fn quickstart(cli: Cli) -> Workspace {
    let workspace = Workspace::with_installed_provider(cli);
    let mirror = workspace.home().join("mirror");
    for address in lab::tools::full_sources() {
        let provider = mirror.join(address);
        fs::create_dir_all(&provider).unwrap();
        for name in file_names() {
            fs::copy(release().join(&name), provider.join(&name)).unwrap();
        }
    }
    let settings = format!(
        "provider_installation {{\n filesystem_mirror {{ path = {} }}\n}}\n",
        json!(mirror)
    );
    workspace.env(
        "TF_CLI_CONFIG_FILE",
        workspace.file("mirror.tfrc", settings),
    );
    published::quickstart(&workspace, &MANAGEMENT.kubeconfig());
    workspace.env("TF_VAR_install_cluster_api", "false");
    workspace.env("TF_VAR_chart", chart::cni());
    workspace
}

#[test]
fn both_clis_install_the_archive_and_run_the_quickstart_with_it() {
    let tofu = quickstart(Cli::Tofu);
    tofu.apply().assert_says("3 added");
    let lock = fs::read_to_string(tofu.path().join(".terraform.lock.hcl")).unwrap();
    assert!(lock.contains(env!("CARGO_PKG_VERSION")), "{lock}");
    let nodes = MANAGEMENT.tenant("kaas/cluster01").list("Node", "", "");
    assert_eq!(nodes.len(), 5);
    for node in nodes {
        assert_eq!(node["status"]["conditions"][0]["status"], "True");
    }

    let terraform = quickstart(Cli::Terraform);
    terraform.file("terraform.tfstate", tofu.state().to_string());
    terraform.assert_empty_plan();
    terraform.destroy().assert_says("3 destroyed");
}

/// The CLI needs a C library, so only the plugin is shut in. With no folder for its socket, it listens on loopback.
#[test]
#[ignore = "needs root on Linux, and a real release in DIST"]
fn the_archive_installs_a_chart_from_a_root_folder_that_has_no_c_library() {
    let (root, scripts) = (Folder::new(), Folder::new());
    let archive = release().join(format!("{PREFIX}_{}.zip", lab::tools::platform()));
    let mut unzip = Command::new("unzip");
    Run::start(unzip.arg(archive).current_dir(root.path()))
        .wait()
        .assert_success();
    // Linked against a static glibc, the hash tables of the schema validator take their seeds from these.
    let devices = "mkdir dev && mknod dev/random c 1 8 && mknod dev/urandom c 1 9";
    Run::start(
        Command::new("sh")
            .args(["-c", devices])
            .current_dir(root.path()),
    )
    .wait()
    .assert_success();
    // A name, because resolving one is where a static glibc would load a shared one.
    root.write("etc/hosts", "127.0.0.1 localhost\n");
    root.write("etc/nsswitch.conf", "hosts: files\n");
    let script = format!(
        "#!/bin/sh\nPATH=/usr/sbin:/usr/bin exec chroot '{}' /terraform-provider-kaas_v{}\n",
        root.path().display(),
        env!("CARGO_PKG_VERSION")
    );
    let script = scripts.write("provider", script);
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();

    let (cluster, repository) = (Cluster::with_nodes(1), Repository::start());
    let by_name = |text: &str| text.replace("127.0.0.1", "localhost");
    root.write("kubeconfig", by_name(&cluster.kubeconfig_text()));
    let url = repository.publish(chart::cilium().unwrap_or_else(chart::cni));
    let workspace = Workspace::new(Cli::Tofu, script);
    workspace.write(&format!(
        r#"provider "kaas" {{ config_path = "/kubeconfig" }}
        resource "kaas_cni_release" "it" {{
          name      = "cilium"
          namespace = "kube-system"
          chart     = "{}"
        }}"#,
        by_name(&url)
    ));
    workspace.apply().assert_says("1 added");
    cluster.wait_for_condition("Node", "node-1", "Ready");
    workspace.assert_empty_plan();
    workspace.destroy().assert_says("1 destroyed");
}
