//! Cluster API.

pub mod api;
