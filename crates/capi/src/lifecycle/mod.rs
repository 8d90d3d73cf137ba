//! The engine for classes and tenants: observe, plan on plain values, execute.
//!
//! Each has a *root*, a ClusterClass or a Cluster, and the *parts* that its manifests bring.
//! All that a retry must know is on the root, so that any state, or none, can go on from there.

mod cache;
mod context;
mod diagnose;
mod error;
mod execute;
mod forecast;
mod holds;
mod import;
pub mod observe;
pub mod plan;
mod preflight;
mod prune;
mod record;
mod refresh;
mod spec;
mod watch;

pub use cache::Cache;
pub use context::Context;
pub use diagnose::grace;
pub use error::{Drift, Error, Event, Positions, Skip, Stall};
pub use execute::{Outcome, apply, destroy::destroy, preview};
pub use forecast::check_replacement;
pub use import::{class_documents, import};
pub use record::{Owner, Record, Role};
pub use refresh::{Refreshed, refresh, running_version};
pub use spec::{LastRefresh, Phase, Prior, Request, Spec, Wave, Written};
pub use watch::{api_version, expected_nodes, family, kubeconfig_secret};
