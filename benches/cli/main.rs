//! Whole CLI commands, ours and hashicorp's in turn, on fresh lab clusters.
//!
//! It prints the tables of `docs/guides/performance.md`. Every command must succeed and say what it
//! should, but no figure is asserted.

mod fleet;
mod meter;
mod neighbours;
mod releases;
mod rendering;
mod table;
mod tenants;
mod waits;
mod waves;

use std::{path::PathBuf, time::Duration};

use clap::{Parser, ValueEnum};
use lab::Cli;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::meter::{Network, Subject};

#[derive(Parser)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Options {
    /// What to measure. Without any, all but `long-wait`
    parts: Vec<Part>,
    /// The provider to measure
    #[arg(long, overrides_with = "provider", default_value = env!("CARGO_BIN_EXE_terraform-provider-kaas"))]
    provider: PathBuf,
    /// A folder with cilium-1.17.5.tgz and cilium-1.17.6.tgz
    #[arg(long)]
    charts: Option<PathBuf>,
    /// How many runs each median is taken from
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// The same for the peers, which are slow. By default, as many
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..))]
    peer_runs: Option<u8>,
    /// How many tenants a fleet has. Waves also run on ten times as many
    #[arg(long, default_value_t = 100)]
    tenants: usize,
    /// Added round trips, in milliseconds. HTTP/1.1, the fleet, growth and waits use the last
    #[arg(long, value_delimiter = ',', default_value = "0,40")]
    round_trips: Vec<u64>,
    /// Use Terraform in place of OpenTofu
    #[arg(long)]
    terraform: bool,
    /// Leave the peers out
    #[arg(long)]
    ours: bool,
    /// Print when each request of a measured command arrived
    #[arg(long)]
    trace: bool,
    /// Only render this chart to stdout, as the process that `render` times
    #[arg(long, hide = true)]
    print: Option<PathBuf>,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// The CLI applying an empty resource
    Floor,
    /// Install, plan and upgrade
    Cilium,
    /// The same through a proxy that speaks only HTTP/1.1
    Http1,
    /// Install 200, and change one
    ConfigMaps,
    /// Plan the tenants alone
    Tenants,
    /// Plan and upgrade the tenants with a Cilium release each
    Fleet,
    /// Roll an edit of a class through its tenants in waves
    Waves,
    /// Plan beside other people's objects, and beside other releases
    Neighbours,
    /// Render Cilium, against `helm template`
    Render,
    /// Ten times the objects, and ten times the tenants
    Growth,
    /// Wait on 3 and on 1,000 nodes
    Wait,
    /// Wait for 30 minutes
    LongWait,
}

impl Options {
    fn cli(&self) -> Cli {
        if self.terraform {
            Cli::Terraform
        } else {
            Cli::Tofu
        }
    }

    fn networks(&self) -> Vec<Network> {
        let network = |&milliseconds| Network {
            round_trip: Duration::from_millis(milliseconds),
            is_http1: false,
        };
        self.round_trips.iter().map(network).collect()
    }

    fn last_network(&self) -> Network {
        self.networks().pop().unwrap_or_default()
    }

    fn runs_of(&self, subject: Subject) -> u8 {
        let of_peer = self.peer_runs.filter(|_| subject != Subject::Kaas);
        of_peer.unwrap_or(self.runs)
    }

    fn subjects(&self, peer: Subject) -> impl Iterator<Item = Subject> {
        let lacks_schemas = peer != Subject::Helm && std::env::var_os("LAB_CRDS").is_none();
        if lacks_schemas && !self.ours {
            println!(
                "\nLeft the peers out: `kubernetes_manifest` needs upstream's CRDs, in the folder that LAB_CRDS names."
            );
        }
        std::iter::once(Subject::Kaas).chain((!self.ours && !lacks_schemas).then_some(peer))
    }

    fn cilium(&self, version: &str) -> Option<PathBuf> {
        let path = self.charts.as_ref()?.join(format!("cilium-{version}.tgz"));
        let found = path.canonicalize();
        Some(found.unwrap_or_else(|error| panic!("{}: {error}", path.display())))
    }

    fn asks_for(&self, part: Part) -> bool {
        self.parts.contains(&part) || (self.parts.is_empty() && part != Part::LongWait)
    }
}

fn main() {
    let options = &Options::parse();
    if let Some(chart) = &options.print {
        return rendering::print(chart);
    }
    // A fleet's proxies hold thousands of connections.
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, most.min(10_240), most).expect("allow more open files");
    }
    let cilium = options.cilium("1.17.5").zip(options.cilium("1.17.6"));
    for &part in Part::value_variants() {
        if !options.asks_for(part) {
            continue;
        }
        match (part, &cilium) {
            (Part::Floor, _) => meter::floor(options),
            (Part::Cilium, Some((old, new))) => {
                releases::cilium(options, &options.networks(), old, new);
            }
            (Part::Http1, Some((old, new))) => {
                let network = Network {
                    is_http1: true,
                    ..options.last_network()
                };
                releases::cilium(options, &[network], old, new);
            }
            (Part::Fleet, Some((old, new))) => fleet::compare(options, old, new),
            (Part::Render, Some((old, _))) => rendering::compare(options, old),
            (Part::Cilium | Part::Http1 | Part::Fleet | Part::Render, None) => println!(
                "\nSkipped a part that needs Cilium: `helm pull` 1.17.5 and 1.17.6, and name their folder in CHARTS."
            ),
            (Part::ConfigMaps, _) => releases::config_maps(options),
            (Part::Tenants, _) => tenants::compare(options),
            (Part::Waves, _) => waves::growth(options),
            (Part::Neighbours, _) => neighbours::measure(options),
            (Part::Growth, _) => {
                releases::growth(options);
                tenants::growth(options);
            }
            (Part::Wait, _) => waits::growth(options),
            (Part::LongWait, _) => waits::long(options),
        }
    }
}
