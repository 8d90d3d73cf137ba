pub mod cluster_class;
pub mod clusters;
pub mod cni_release;
pub mod connection;
pub mod fleet;
pub mod kubeconfig;
pub mod tenant_cluster;
