//! One chart's life: install, an empty plan, an upgrade of one value, and destroy.

use std::{collections::BTreeSet, fs, path::Path};

use helm::{
    chart::{self, Chart},
    render::{self, Entropy, Release},
    values::Values,
};
use lab::{Cli, Cluster, Helm, Output, Workspace};
use serde_json::{Value, json};

use crate::{
    compare::{Side, differences},
    site::Site,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Same,
    /// The same, but Helm could not upgrade it, so neither did we.
    SameWithoutUpgrade,
    /// The same until the end, where both fail to remove it.
    NeitherUninstalls,
    HelmRefuses,
    Different,
    Failed,
}

pub struct Bench {
    theirs: Site,
    ours: Site,
    helm: Helm,
    workspace: Workspace,
}

impl Bench {
    pub fn start() -> Self {
        let [theirs, ours] = [(); 2].map(|()| Site(Cluster::api_only()));
        Self {
            helm: Helm::v3().on(theirs.0.kubeconfig()),
            workspace: Workspace::new(Cli::Tofu, env!("CARGO_BIN_EXE_terraform-provider-kaas")),
            theirs,
            ours,
        }
    }

    /// `name` is that of the release and of its namespace.
    pub fn try_chart(&mut self, path: &Path, name: &str) -> (Verdict, String) {
        let trial = Trial {
            bench: self,
            path: path.to_str().unwrap(),
            name,
            chart: chart::load(path).unwrap_or_default(),
        };
        let outcome = trial
            .run()
            .unwrap_or_else(|failure| (Verdict::Failed, failure));
        fs::remove_file(self.workspace.path().join("terraform.tfstate")).ok();
        if !(self.theirs.remove_extensions() && self.ours.remove_extensions()) {
            *self = Self::start();
        }
        outcome
    }
}

struct Trial<'a> {
    bench: &'a Bench,
    path: &'a str,
    name: &'a str,
    chart: Chart,
}

impl Trial<'_> {
    fn run(&self) -> Result<(Verdict, String), String> {
        let installed = self.helm(&["install", self.name, self.path, "--create-namespace"]);
        if !installed.succeeded() {
            self.helm(&["uninstall", self.name, "--no-hooks"]);
            return Ok((Verdict::HelmRefuses, complaint(&installed)));
        }
        let (mut paths, mut found) = (BTreeSet::new(), Vec::new());
        self.configure(&json!([]));
        self.tofu("install", &["apply", "-auto-approve"])?;
        found.extend(self.compare("install", 1, &mut paths));
        self.tofu("plan", &["plan", "-detailed-exitcode"])?;

        let (key, value) = one_value(&self.chart.values);
        let upgraded = self.helm(&[
            "upgrade",
            self.name,
            self.path,
            "--set",
            &format!("{key}={value}"),
        ]);
        let mut outcome = if upgraded.succeeded() {
            self.configure(&json!([{"name": key, "value": value}]));
            self.tofu("upgrade", &["apply", "-auto-approve"])?;
            found.extend(self.compare("upgrade", 2, &mut paths));
            let [before, after] =
                [1, 2].map(|revision| self.bench.theirs.rendered(self.name, revision));
            let changed = after
                .iter()
                .filter(|(path, object)| before.get(*path) != Some(object));
            (
                Verdict::Same,
                format!(
                    "{} objects, {} changed with {key}",
                    after.len(),
                    changed.count()
                ),
            )
        } else {
            (Verdict::SameWithoutUpgrade, complaint(&upgraded))
        };

        let uninstalled = self.helm(&["uninstall", self.name]);
        let destroyed = self.tofu("destroy", &["destroy", "-auto-approve"]);
        if !uninstalled.succeeded() && destroyed.is_err() {
            outcome = (Verdict::NeitherUninstalls, complaint(&uninstalled));
        } else if uninstalled.succeeded() {
            destroyed?;
            let left = |site: &Site| site.live(&paths).into_keys().collect::<BTreeSet<_>>();
            let (theirs, ours) = (left(&self.bench.theirs), left(&self.bench.ours));
            found.extend(
                (&ours - &theirs)
                    .iter()
                    .map(|path| format!("destroy: only we leave {path}")),
            );
            found.extend(
                (&theirs - &ours)
                    .iter()
                    .map(|path| format!("destroy: only Helm leaves {path}")),
            );
        }
        Ok(if found.is_empty() {
            outcome
        } else {
            (
                Verdict::Different,
                format!("\n    {}", found.join("\n    ")),
            )
        })
    }

    fn helm(&self, arguments: &[&str]) -> Output {
        let arguments = [arguments, &["--namespace", self.name, "--timeout=2m"]].concat();
        self.bench.theirs.attend(self.bench.helm.spawn(&arguments))
    }

    fn tofu(&self, step: &str, arguments: &[&str]) -> Result<(), String> {
        let output = self
            .bench
            .ours
            .attend(self.bench.workspace.spawn(arguments));
        let said = if output.stderr.is_empty() {
            &output.stdout
        } else {
            &output.stderr
        };
        output
            .succeeded()
            .then_some(())
            .ok_or_else(|| format!("{step}:\n    {}", said.trim().replace('\n', "\n    ")))
    }

    fn configure(&self, set: &Value) {
        let Self { name, path, .. } = self;
        self.bench.workspace.write(&format!(
            "{}\nresource \"kaas_cni_release\" \"it\" {{\nname = {name:?}\nnamespace = {name:?}\ncreate_namespace = true\n\
             chart = {path:?}\nwait = false\ntimeout = 120\nset = {set}\n}}",
            self.bench.ours.0.provider_block()
        ));
    }

    fn compare(&self, step: &str, revision: u32, paths: &mut BTreeSet<String>) -> Vec<String> {
        let sites = [&self.bench.theirs, &self.bench.ours];
        let rendered = sites.map(|site| site.rendered(self.name, revision));
        paths.extend(rendered.iter().flat_map(|objects| objects.keys().cloned()));
        let [theirs, ours] = [0, 1].map(|side| Side {
            live: sites[side].live(&*paths),
            rendered: &rendered[side],
        });
        let is_random = rendered[0] != rendered[1] && self.draws_on_chance();
        let found = differences(&theirs, &ours, is_random).into_iter();
        found
            .map(|difference| format!("{step}: {difference}"))
            .collect()
    }

    fn draws_on_chance(&self) -> bool {
        let release = Release {
            name: self.name.into(),
            namespace: self.name.into(),
            revision: 1,
            is_upgrade: false,
        };
        let cluster = render::Cluster::offline(None, &[]);
        render::render(
            &self.chart,
            &Values::new(),
            &release,
            &cluster,
            Entropy::StandIn(1),
        )
        .is_ok_and(|rendered| rendered.volatile)
    }
}

fn complaint(output: &Output) -> String {
    let error = output.stderr.lines().find(|line| line.starts_with("Error"));
    error.unwrap_or_default().chars().take(200).collect()
}

/// A value that changes some object, from among those that most charts have at the top or one level down.
fn one_value(defaults: &Values) -> (String, &'static str) {
    let inner = defaults.iter().filter(|(key, _)| *key != "global");
    let inner = inner.filter_map(|(key, value)| Some((format!("{key}."), value.as_object()?)));
    for (prefix, map) in [(String::new(), defaults)].into_iter().chain(inner) {
        if map.get("enabled") == Some(&Value::Bool(false)) {
            continue;
        }
        for (key, below, value) in [
            ("commonAnnotations", ".corpus", "changed"),
            ("podAnnotations", ".corpus", "changed"),
            ("nodeSelector", ".corpus", "changed"),
            ("resources", ".limits.memory", "33Gi"),
            ("pullPolicy", "", "Never"),
        ] {
            if map
                .get(key)
                .is_some_and(|found| found.is_object() != below.is_empty())
            {
                return (format!("{prefix}{key}{below}"), value);
            }
        }
    }
    ("corpus".into(), "changed")
}
