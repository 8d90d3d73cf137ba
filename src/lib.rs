//! A Terraform and OpenTofu provider for Cluster API tenants and their CNI.
//!
//! This package holds all that knows Terraform. The engines are in `crates/`, and cannot import it.
//!
//! ```text
//! provider    the provider block
//! resources   what users write: schemas, state and messages
//! plugin      the wire: handshake, TLS, gRPC, msgpack
//! terraform   Terraform's rules: values, schemas, plans, diagnostics
//! ```

pub mod plugin;
pub mod provider;
pub mod resources;
pub mod terraform;
