//! What a release waits for, and what it says meanwhile: the real CLIs, real control planes and simulated kubelets.

mod canary;
mod network_check;
mod ready_when;
#[expect(dead_code, reason = "it also serves tests/release")]
#[path = "../release/site.rs"]
mod site;
mod waits;
