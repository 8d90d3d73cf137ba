//! The plugin's entry point.

use std::process::ExitCode;

use kaas::resources::clusters::Clusters;

fn main() -> ExitCode {
    kaas::plugin::run::<Clusters>()
}
