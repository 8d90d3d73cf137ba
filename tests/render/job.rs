//! One chart and one set of values, rendered by the real Helm or by us.

use std::{
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use helm::{
    chart,
    render::{self, Cluster, Entropy, Release},
    values,
};

pub fn fixture(name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    root.join("tests/fixtures/render").join(name)
}

/// A proxy that hangs up on everyone. Helm would download whatever a chart's schema refers to.
static DEAD_END: LazyLock<String> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    url
});

/// Helm, with no cluster, no network and none of the user's configuration.
pub fn command() -> Command {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools/bin/helm");
    assert!(program.exists(), "Helm is missing: `make test` installs it");
    let mut command = Command::new(program);
    command.env_clear().env("HOME", env!("CARGO_TARGET_TMPDIR"));
    command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &*DEAD_END)));
    command.envs(std::env::var_os("TZ").map(|zone| ("TZ", zone)));
    command
}

pub fn release() -> Release {
    Release {
        name: "demo".to_owned(),
        namespace: "system".to_owned(),
        revision: 1,
        is_upgrade: false,
    }
}

#[derive(Debug, Clone, Default)]
pub struct Job {
    pub chart: PathBuf,
    pub values: Option<PathBuf>,
    pub kube_version: Option<&'static str>,
    pub api_versions: Vec<String>,
    pub is_upgrade: bool,
}

impl Job {
    pub fn new(chart: impl Into<PathBuf>) -> Self {
        Self {
            chart: chart.into(),
            ..Self::default()
        }
    }

    pub fn by_helm(&self) -> Result<String, String> {
        let Release {
            name, namespace, ..
        } = release();
        let mut helm = command();
        helm.args([
            "template",
            &name,
            "--namespace",
            &namespace,
            "--include-crds",
        ]);
        helm.arg(&self.chart);
        if let Some(values) = &self.values {
            helm.arg("--values").arg(values);
        }
        helm.args(self.kube_version.map(|v| format!("--kube-version={v}")));
        helm.args(
            self.api_versions
                .iter()
                .map(|v| format!("--api-versions={v}")),
        );
        helm.args(self.is_upgrade.then_some("--is-upgrade"));
        let mut output = helm.output().unwrap();
        // The templates of a chart whose schema needs the network can still be compared.
        if String::from_utf8_lossy(&output.stderr).contains("failing loading \"http") {
            output = helm.arg("--skip-schema-validation").output().unwrap();
        }
        if output.status.success() {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into_owned())
        }
    }

    pub fn by_us(&self) -> Result<String, String> {
        let chart = chart::load(&self.chart).map_err(|error| error.to_string())?;
        let values = self
            .values
            .as_ref()
            .map(|path| std::fs::read(path).unwrap());
        let values = values::parse(&String::from_utf8_lossy(&values.unwrap_or_default()));
        let values = values.map_err(|error| error.to_string())?;
        let release = Release {
            is_upgrade: self.is_upgrade,
            ..release()
        };
        let cluster = Cluster::offline(self.kube_version, &self.api_versions);
        let rendered = render::render(&chart, &values, &release, &cluster, Entropy::Real);
        Ok(rendered.map_err(|error| error.to_string())?.printed(true))
    }
}
