//! The real Helm, as the judge of what the provider renders and records.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    process::{Folder, Output, Run},
    tools,
};

/// Helm with a home of its own.
pub struct Helm {
    program: PathBuf,
    home: Folder,
    kubeconfig: PathBuf,
}

impl Helm {
    pub fn v4() -> Self {
        Self::new(tools::program("helm"))
    }

    pub fn v3() -> Self {
        Self::new(tools::installed("helm3/bin/helm"))
    }

    fn new(program: PathBuf) -> Self {
        let home = Folder::new();
        let kubeconfig = home.path().join("no-kubeconfig");
        Self {
            program,
            home,
            kubeconfig,
        }
    }

    /// Points it at a cluster: `Helm::v4().on(cluster.kubeconfig())`.
    #[must_use]
    pub fn on(mut self, kubeconfig: impl AsRef<Path>) -> Self {
        kubeconfig.as_ref().clone_into(&mut self.kubeconfig);
        self
    }

    /// Starts a command in the background.
    pub fn spawn(&self, arguments: &[&str]) -> Run {
        let mut command = Command::new(&self.program);
        command
            .args(arguments)
            .current_dir(self.home.path())
            .env_clear();
        Run::start(
            command
                .env("HOME", self.home.path())
                .env("KUBECONFIG", &self.kubeconfig),
        )
    }

    /// Runs a command that must succeed. For one that may fail, use `spawn(..).wait()`.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Output {
        let output = self.spawn(arguments).wait();
        output.assert_success();
        output
    }
}
