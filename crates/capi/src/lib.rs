//! Cluster API: its shapes, and the engine for classes and tenants.

pub mod api;
pub mod lifecycle;
