//! What users write. Each resource has a folder; the files beside them hold what resources share.

pub mod arguments;
pub mod capi_providers;
pub mod chart_template;
mod charts;
pub mod cluster_class;
pub mod clusters;
pub mod cni_release;
pub mod connection;
pub mod finding;
pub mod fleet;
pub mod kubeconfig;
pub mod manifests;
pub mod ownership;
pub mod report;
mod substitution;
pub mod tenant_cluster;
pub mod tenant_clusters;
