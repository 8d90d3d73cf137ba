//! A workspace whose commands are measured.

use std::{
    fmt, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use lab::{Cluster, Folder, Output, Proxy, Run, Workspace, tools};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde_json::json;

use crate::{Options, table::median};

pub const APPLY: &[&str] = &["apply", "-auto-approve"];
pub const PLAN: &[&str] = &["plan", "-detailed-exitcode"];

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Kaas,
    Helm,
    Kubernetes,
    BothPeers,
}

impl Subject {
    pub fn providers(self) -> &'static [&'static str] {
        match self {
            Self::Kaas => &["kaas"],
            Self::Helm => &["helm"],
            Self::Kubernetes => &["kubernetes"],
            Self::BothPeers => &["kubernetes", "helm"],
        }
    }
}

/// The way from the CLI to a cluster.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Network {
    pub round_trip: Duration,
    pub is_http1: bool,
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = if self.is_http1 { ", HTTP/1.1" } else { "" };
        write!(f, "{} ms{protocol}", self.round_trip.as_millis())
    }
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub wall: Duration,
    /// Of the CLI and its plugins.
    pub cpu: Duration,
    pub plugin_cpu: Duration,
    /// Of the largest plugin process.
    pub peak_kib: u32,
    pub requests: usize,
    /// From the clusters.
    pub bytes: usize,
}

pub struct Meter<'a> {
    pub proxy: Proxy,
    /// Those of other clusters, which count as well.
    pub tenants: Vec<Proxy>,
    options: &'a Options,
    subject: Subject,
    workspace: Workspace,
    mirror: Folder,
}

impl<'a> Meter<'a> {
    pub fn new(options: &'a Options, subject: Subject, cluster: &Cluster) -> Self {
        let mirror = Folder::new();
        for name in subject.providers() {
            offer(&mirror, name, &binary(options, name));
        }
        // A new cluster's controllers take both cores while they start.
        std::thread::sleep(Duration::from_secs(2));
        Self {
            proxy: Proxy::start(cluster),
            tenants: Vec::new(),
            workspace: as_users_run_it(Workspace::with_mirror(options.cli(), mirror.path())),
            options,
            subject,
            mirror,
        }
    }

    fn proxies(&self) -> impl Iterator<Item = &Proxy> {
        std::iter::once(&self.proxy).chain(&self.tenants)
    }

    pub fn set_network(&self, network: Network) {
        for proxy in self.proxies() {
            proxy.set_round_trip(network.round_trip);
            if network.is_http1 {
                proxy.speak_only_http1();
            }
        }
    }

    /// The subject's first provider leads to the meter's own cluster.
    pub fn configure(&self, resources: &str) {
        let providers = self.subject.providers();
        let required: Vec<String> = (providers.iter())
            .map(|name| format!(r#"{name} = {{ source = "bench.local/bench/{name}" }}"#))
            .collect();
        self.workspace.write(&format!(
            "terraform {{\nrequired_providers {{\n{}\n}}\n}}\nprovider \"{}\" {{ {} }}\n{resources}",
            required.join("\n"),
            providers[0],
            connection(providers[0], &self.proxy),
        ));
    }

    /// Runs a command that must succeed and say `expected`.
    pub fn measure(&self, arguments: &[&str], expected: &str) -> Sample {
        self.measure_while(arguments, expected, |_| ()).0
    }

    /// The same, calling `meanwhile` once the command has started.
    pub fn measure_while<T>(
        &self,
        arguments: &[&str],
        expected: &str,
        meanwhile: impl FnOnce(&Run) -> T,
    ) -> (Sample, T) {
        let usage = self.mirror.write("usage", "");
        self.proxies().for_each(Proxy::clear);
        let run = self.workspace.spawn(arguments);
        let started = Instant::now();
        let ((output, result), cpu) = with_cpu(|| {
            let result = meanwhile(&run);
            (run.wait(), result)
        });
        output.assert_success().assert_says(expected);
        if self.options.trace {
            self.trace(started, &output);
        }
        let usage = fs::read_to_string(usage).expect("read the plugins' usage");
        let processes: Vec<(u32, Duration)> = usage.lines().map(parse_usage).collect();
        let peak = processes.iter().map(|(kib, _)| *kib).max();
        let sample = Sample {
            wall: output.elapsed,
            cpu,
            plugin_cpu: processes.iter().map(|(_, cpu)| *cpu).sum(),
            peak_kib: peak.expect("a plugin has run"),
            requests: self.proxies().map(|proxy| proxy.requests().len()).sum(),
            bytes: self.proxies().map(Proxy::bytes_delivered).sum(),
        };
        (sample, result)
    }

    /// The memory that the running plugin holds now.
    pub fn resident_kib(&self) -> u32 {
        let listing = Run::start(Command::new("ps").args(["-Awwo", "rss=,args="])).wait();
        let plugin = listing.stdout.lines().find_map(|line| {
            let (kib, command) = line.trim().split_once(' ')?;
            Path::new(command.trim())
                .starts_with(self.mirror.path())
                .then(|| kib.parse().ok())?
        });
        plugin.expect("the plugin is running")
    }

    fn trace(&self, started: Instant, output: &Output) {
        for request in self.proxies().take(2).flat_map(Proxy::requests) {
            let at = request.arrived.saturating_duration_since(started);
            eprintln!("{:6} ms  {request} {}", at.as_millis(), request.query);
        }
        eprintln!("{:6} ms  the command ends\n", output.elapsed.as_millis());
    }
}

/// The arguments of a provider's block.
pub fn connection(provider: &str, proxy: &Proxy) -> String {
    let path = json!(proxy.kubeconfig());
    match provider {
        "helm" => format!("kubernetes = {{ config_path = {path} }}"),
        _ => format!("config_path = {path}"),
    }
}

fn binary(options: &Options, name: &str) -> PathBuf {
    let (environment, version) = match name {
        "helm" => ("tools", "3.1.2"),
        "kubernetes" => ("bench", "3.1.0"),
        _ => return options.provider.clone(),
    };
    let platform = tools::platform();
    tools::installed(&format!(
        "{environment}/plugins/registry.terraform.io/hashicorp/{name}/{version}/{platform}/terraform-provider-{name}_v{version}"
    ))
}

/// Puts a provider in the mirror, behind a script that notes what each of its processes has used.
fn offer(mirror: &Folder, name: &str, binary: &Path) {
    let package = format!("bench.local/bench/{name}/1.0.0/{}", tools::platform());
    // The CLI hashes a package at every command, so the binary lies in it, as it does for users.
    let plugin = mirror.write(&format!("{package}/plugin"), "");
    fs::copy(binary, &plugin).expect("copy the plugin");
    let script = format!(
        "#!/bin/sh\nexec {} --append --quiet --output {} --format '%M %U %S' {}\n",
        quoted(&tools::installed("bench/bin/time")),
        quoted(&mirror.path().join("usage")),
        quoted(&plugin),
    );
    let script = mirror.write(&format!("{package}/terraform-provider-{name}"), script);
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).expect("mark a script");
}

/// What a command costs with no provider at all.
pub fn floor(options: &Options) {
    let apply = |_| {
        let workspace = as_users_run_it(Workspace::with_mirror(options.cli(), Path::new(".")));
        workspace.write(
            "terraform {\nrequired_providers {}\n}\nresource \"terraform_data\" \"empty\" {}",
        );
        let run = workspace.spawn(APPLY);
        let (output, cpu) = with_cpu(|| run.wait());
        (output.assert_success().assert_says("1 added").elapsed, cpu)
    };
    let (walls, cpus): (Vec<_>, Vec<_>) = (0..options.runs).map(apply).unzip();
    println!(
        "\nThe floor, an apply of an empty `terraform_data`: {:.2} s, with {:.2} s of CPU.",
        median(walls).as_secs_f32(),
        median(cpus).as_secs_f32()
    );
}

/// The lab tunes the CLI's garbage collector, for the sake of the tests.
fn as_users_run_it(workspace: Workspace) -> Workspace {
    workspace.env("GOGC", "100");
    workspace
}

/// Also gives the CPU time of the child processes that ended during `work`.
pub fn with_cpu<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let so_far = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("read the children's usage");
        (usage.user_time() + usage.system_time()).num_microseconds()
    };
    let before = so_far();
    let result = work();
    (result, Duration::from_micros(so_far().abs_diff(before)))
}

fn parse_usage(line: &str) -> (u32, Duration) {
    let (kib, times) = line.split_once(' ').expect("a line of `time`");
    let seconds = |text: &str| Duration::from_secs_f64(text.parse().expect("seconds"));
    let kib = kib.parse().expect("kibibytes");
    (kib, times.split(' ').map(seconds).sum())
}

fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}
