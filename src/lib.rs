//! A Terraform and OpenTofu provider for Cluster API tenants and their CNI.
//!
//! Imports point only downward in this map, and `tests/architecture.rs` holds them to it.
//!
//! ```text
//! provider       the provider block
//! resources      what users write; the only code that sees both Terraform and Kubernetes
//! ├─ plugin      the wire: handshake, TLS, gRPC, msgpack
//! │  └─ terraform   Terraform's rules: values, schemas, plans, diagnostics
//! ├─ apiserver   Kubernetes I/O: connect, discover, read, apply, wait
//! ├─ helm        charts, values, templates and release records
//! └─ capi        Cluster API shapes and the meaning of their conditions (pure)
//! manifest       any object: identity, order, drift, readiness (pure)
//! yaml           YAML as Kubernetes tools read and write it (pure)
//! ```

pub mod apiserver;
pub mod capi;
pub mod helm;
pub mod manifest;
pub mod plugin;
pub mod provider;
pub mod resources;
pub mod terraform;
pub mod yaml;
