//! `kaas_cluster_class` and `kaas_tenant_cluster` under the real CLIs, and their predicates against recordings.
//!
//! API servers are real. Cluster API is the lab's stand-in, except in [`real`].

mod checks;
mod clusterctl;
mod deletion;
mod faults;
mod fixtures;
mod forecast;
mod ownership;
mod providers;
mod real;
mod replay;
mod retries;
mod rollouts;
mod scenarios;
mod site;
mod snapshots;
mod topology;
mod waves;
