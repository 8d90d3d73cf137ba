//! Whether a set of applied objects is ready, and if not, why.
//!
//! The checks read a [`View`] of the objects, their pods and the cluster's nodes. If the view also
//! holds Events, each reason ends with the latest one.

mod containers;
mod counters;
mod daemon_set;
mod events;
mod explain;
mod nodes;
mod owned;
mod placement;
mod pods;
mod replicas;
mod roles;
mod rollout;
mod sandbox;
mod store;
mod teardown;
#[cfg(test)]
mod tests;
mod uptime;
mod view;
mod workloads;

pub use containers::Log;
pub use counters::pace;
pub use nodes::Node;
pub use placement::{may_run_on, runs_on, targets};
pub use pods::{DNS_LABEL, Phase, Pod, TEMPLATE_GENERATION, has_current_template};
pub use roles::is_cni_agent;
pub use rollout::{Expectations, Rollout, Verdict, check};
pub use sandbox::{SANDBOX_FAILED, Sandboxes, sandbox_failures};
pub use store::{Fields, Store};
pub use teardown::check_gone;
pub use uptime::Uptimes;
pub use view::View;
pub use workloads::{check_hook, is_crd, is_fleeting, is_workload};
