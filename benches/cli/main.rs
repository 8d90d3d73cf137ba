//! Whole CLI commands, ours and hashicorp's in turn, on fresh lab clusters.
//!
//! It prints the tables of `docs/guides/performance.md`. Every command must succeed and say what it
//! should, but no figure is asserted.

mod meter;
mod releases;
mod rendering;
mod table;
mod tenants;
mod waits;

use std::{path::PathBuf, time::Duration};

use clap::{Parser, ValueEnum};
use lab::Cli;

use crate::meter::Subject;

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
    /// Added round trips, in milliseconds. Growth and waits use the last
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
    /// Install 200, and change one
    ConfigMaps,
    /// Plan 100
    Tenants,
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

    fn round_trips(&self) -> impl Iterator<Item = Duration> {
        self.round_trips.iter().copied().map(Duration::from_millis)
    }

    fn last_round_trip(&self) -> Duration {
        self.round_trips().last().unwrap_or_default()
    }

    fn subjects(&self, peer: Subject) -> impl Iterator<Item = Subject> {
        std::iter::once(Subject::Kaas).chain((!self.ours).then_some(peer))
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
    let cilium = options.cilium("1.17.5").zip(options.cilium("1.17.6"));
    for &part in Part::value_variants() {
        if !options.asks_for(part) {
            continue;
        }
        match (part, &cilium) {
            (Part::Floor, _) => meter::floor(options),
            (Part::Cilium, Some((old, new))) => releases::cilium(options, old, new),
            (Part::Render, Some((old, _))) => rendering::compare(options, old),
            (Part::Cilium | Part::Render, None) => println!(
                "\nSkipped a part that needs Cilium: `helm pull` 1.17.5 and 1.17.6, and name their folder in CHARTS."
            ),
            (Part::ConfigMaps, _) => releases::config_maps(options),
            (Part::Tenants, _) => tenants::compare(options),
            (Part::Growth, _) => {
                releases::growth(options);
                tenants::growth(options);
            }
            (Part::Wait, _) => waits::growth(options),
            (Part::LongWait, _) => waits::long(options),
        }
    }
}
