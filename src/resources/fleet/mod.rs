//! What `kaas_cluster_class` and `kaas_tenant_cluster` share.
//!
//! Each manages a *root*, a ClusterClass or a Cluster, and the *parts* that its manifests bring.
//! All that a retry must know is on the root, so that any state, or none, can go on from there.

mod adopt;
mod claim;
pub(super) mod converge;
pub(super) mod diagnose;
pub(super) mod forecast;
mod job;
pub(super) mod preflight;
mod reader;
mod record;
pub(super) mod removal;
mod survey;
pub(super) mod watch;
mod writer;

pub(super) use claim::{Holding, Standing};
pub(super) use job::{Failure, Job, Wanted, in_manifests};
pub(super) use record::{Owner, Record, Role};
pub(super) use survey::{Refreshed, Survey, is_lost};
pub use watch::expected_nodes;
pub(super) use writer::{MANAGER, Writer};
