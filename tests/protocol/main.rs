//! The plugin as a CLI meets it: the built binary over gRPC, and a sample provider that puts every
//! feature of `kaas::terraform` under the real CLIs with no cluster involved.

mod client;
mod declaration;
mod lifecycle;
mod process;
mod rules;
mod sample;
