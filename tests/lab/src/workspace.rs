//! A working folder in which a real CLI runs the provider.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::{Value, json};

use crate::{
    api::items,
    process::{Folder, Output, Run},
    tools,
};

const REQUIREMENTS: &str = r#"terraform {
  required_providers {
    kaas = { source = "terraform.local/kaas/kaas" }
  }
}
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cli {
    Tofu,
    Terraform,
}

impl Cli {
    pub const BOTH: [Self; 2] = [Self::Tofu, Self::Terraform];

    pub fn program(self) -> PathBuf {
        tools::program(match self {
            Self::Tofu => "tofu",
            Self::Terraform => "terraform",
        })
    }
}

/// One configuration and its state.
///
/// Commands get a home of their own, nothing on `PATH` and none of our environment. `init` runs
/// when it is needed, offline, and finds `terraform.local/kaas/kaas` and `hashicorp/helm`.
pub struct Workspace {
    cli: Cli,
    folder: Folder,
    environment: Mutex<BTreeMap<String, OsString>>,
    needs_init: AtomicBool,
}

impl Workspace {
    /// `provider` is the binary to test: `env!("CARGO_BIN_EXE_terraform-provider-kaas")`.
    pub fn new(cli: Cli, provider: impl AsRef<Path>) -> Self {
        let workspace = Self::bare(cli);
        workspace.offer("terraform.local/kaas/kaas", "0.1.0", provider.as_ref());
        for address in tools::full_sources() {
            workspace.offer(&address, "0.1.0", provider.as_ref());
        }
        let peer =
            tools::checkout("target/tools/plugins/registry.terraform.io/hashicorp/helm").join(
                format!("3.1.2/{}/terraform-provider-helm_v3.1.2", tools::platform()),
            );
        workspace.offer("registry.terraform.io/hashicorp/helm", "3.1.2", &peer);
        workspace.offer("registry.opentofu.org/hashicorp/helm", "3.1.2", &peer);
        workspace.install_from(&workspace.folder.path().join("mirror"));
        workspace
    }

    /// With the provider that `make install` put in the user's home, and no other.
    pub fn with_installed_provider(cli: Cli) -> Self {
        let home = std::env::home_dir().expect("a home folder");
        Self::with_mirror(cli, &home.join(".terraform.d/plugins"))
    }

    /// With the providers in this folder, laid out as a filesystem mirror.
    pub fn with_mirror(cli: Cli, mirror: &Path) -> Self {
        let workspace = Self::bare(cli);
        workspace.install_from(mirror);
        workspace
    }

    fn bare(cli: Cli) -> Self {
        let workspace = Self {
            cli,
            folder: Folder::new(),
            environment: Mutex::default(),
            needs_init: true.into(),
        };
        workspace.env("HOME", workspace.home());
        workspace.env("PATH", workspace.folder.path().join("nothing"));
        workspace.env("TMPDIR", workspace.folder.path());
        workspace.env("TF_CLI_ARGS", "-no-color");
        workspace.env("TF_INPUT", "0");
        workspace.env("TF_IN_AUTOMATION", "1");
        workspace.env("CHECKPOINT_DISABLE", "1");
        // Most commands end before they need to collect garbage.
        workspace.env("GOGC", "2000");
        workspace.write("");
        workspace
    }

    /// Naming one source keeps `init` from asking any registry.
    fn install_from(&self, mirror: &Path) {
        let source = format!("filesystem_mirror {{ path = {} }}", json!(mirror));
        let settings = format!("provider_installation {{\n  {source}\n}}\n");
        self.env(
            "TF_CLI_CONFIG_FILE",
            self.folder.write("home/settings.tfrc", settings),
        );
    }

    /// The CLIs hash a provider at every command, so they get a two-line script in its place.
    fn offer(&self, address: &str, version: &str, binary: &Path) {
        let name = address.rsplit('/').next().unwrap_or(address);
        let path = format!(
            "mirror/{address}/{version}/{}/terraform-provider-{name}",
            tools::platform()
        );
        let quoted = binary.to_string_lossy().replace('\'', r"'\''");
        let script = format!("#!/bin/sh\nunset GOGC\nexec '{quoted}' \"$@\"\n");
        let script = self.folder.write(&path, script);
        fs::set_permissions(script, fs::Permissions::from_mode(0o755)).expect("mark a script");
    }

    /// The folder that holds the configuration.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("work")
    }

    pub fn home(&self) -> PathBuf {
        self.folder.path().join("home")
    }

    /// Sets an environment variable for all later commands.
    pub fn env(&self, name: &str, value: impl AsRef<OsStr>) {
        self.environment
            .lock()
            .unwrap()
            .insert(name.to_owned(), value.as_ref().to_owned());
    }

    /// Makes the provider's Leases last 3 s, so that the command after a kill waits less.
    ///
    /// Not for a test with a live rival, which a busy machine could then make look dead.
    pub fn shorten_leases(&self) {
        self.env("KAAS_LAB_LEASE_SECONDS", "3");
    }

    /// Replaces `main.tf`. Unless it has `required_providers`, that is supplied in another file.
    pub fn write(&self, configuration: &str) {
        let declared = configuration.contains("required_providers");
        self.file("requirements.tf", if declared { "" } else { REQUIREMENTS });
        self.file("main.tf", configuration);
        if configuration.contains("\"helm") || configuration.contains("module \"") {
            self.needs_init.store(true, Ordering::Relaxed);
        }
    }

    /// Writes any other file beside the configuration, and returns its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.folder.write(&format!("work/{name}"), content)
    }

    /// Starts a command in the background.
    #[track_caller]
    pub fn spawn(&self, arguments: &[&str]) -> Run {
        if self.needs_init.swap(false, Ordering::Relaxed) {
            self.run(&["init"]).assert_success();
        }
        let mut command = Command::new(self.cli.program());
        command.args(arguments).current_dir(self.path());
        Run::start(
            command
                .env_clear()
                .envs(self.environment.lock().unwrap().clone()),
        )
    }

    /// Runs a command, which may fail.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Output {
        self.spawn(arguments).wait()
    }

    #[track_caller]
    fn succeed(&self, arguments: &[&str]) -> Output {
        let output = self.run(arguments);
        output.assert_success();
        output
    }

    #[track_caller]
    fn fail(&self, arguments: &[&str]) -> Output {
        let output = self.run(arguments);
        output.assert_failure();
        output
    }

    #[track_caller]
    pub fn plan(&self) -> Output {
        self.succeed(&["plan"])
    }

    #[track_caller]
    pub fn plan_fails(&self) -> Output {
        self.fail(&["plan"])
    }

    /// The plan as `show -json` gives it. It stays in the file `saved.tfplan`.
    #[track_caller]
    pub fn plan_json(&self) -> Value {
        self.succeed(&["plan", "-out=saved.tfplan"]);
        self.succeed(&["show", "-json", "saved.tfplan"]).json()
    }

    #[track_caller]
    pub fn assert_empty_plan(&self) -> Output {
        let output = self.run(&["plan", "-detailed-exitcode"]);
        assert!(output.succeeded(), "expected an empty plan, but {output}");
        output
    }

    #[track_caller]
    pub fn apply(&self) -> Output {
        self.succeed(&["apply", "-auto-approve"])
    }

    #[track_caller]
    pub fn apply_fails(&self) -> Output {
        self.fail(&["apply", "-auto-approve"])
    }

    #[track_caller]
    pub fn spawn_apply(&self) -> Run {
        self.spawn(&["apply", "-auto-approve"])
    }

    #[track_caller]
    pub fn destroy(&self) -> Output {
        self.succeed(&["destroy", "-auto-approve"])
    }

    #[track_caller]
    pub fn destroy_fails(&self) -> Output {
        self.fail(&["destroy", "-auto-approve"])
    }

    #[track_caller]
    pub fn import(&self, address: &str, id: &str) -> Output {
        self.succeed(&["import", address, id])
    }

    /// The state file, or null if none has been written.
    pub fn state(&self) -> Value {
        match fs::read(self.path().join("terraform.tfstate")) {
            Ok(bytes) if !bytes.is_empty() => serde_json::from_slice(&bytes).expect("valid state"),
            _ => Value::Null,
        }
    }

    /// The first instance in state of `type.name` or `data.type.name`, with `status` and
    /// `attributes`.
    pub fn instance(&self, address: &str) -> Option<Value> {
        let (mode, address) = address
            .strip_prefix("data.")
            .map_or(("managed", address), |rest| ("data", rest));
        let (kind, name) = address.split_once('.')?;
        let state = self.state();
        let resource = items(&state["resources"]).iter().find(|found| {
            found["mode"] == mode && found["type"] == kind && found["name"] == name
        })?;
        items(&resource["instances"]).first().cloned()
    }

    /// The attributes of a resource that must be in state.
    #[track_caller]
    pub fn attributes(&self, address: &str) -> Value {
        let Some(mut instance) = self.instance(address) else {
            panic!("{address} is not in state");
        };
        instance["attributes"].take()
    }

    /// The value of a root output, sensitive or not.
    pub fn output(&self, name: &str) -> Value {
        self.state()["outputs"][name]["value"].clone()
    }
}
