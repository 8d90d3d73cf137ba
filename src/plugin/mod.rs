//! The wire: the handshake, mutual TLS, gRPC and msgpack, and the life of the process.
//!
//! The CLI starts the binary, reads one line from its stdout that says where to connect, and ends
//! it with a call. One command does so several times, so memory carries nothing from plan to apply.

mod dispatch;
mod listener;
mod log;
pub mod msgpack;
mod panic;
mod process;
mod reply;
mod service;
mod tls;

pub use process::{Error, run, serve};

/// The messages and services of `proto/provider.proto`.
#[allow(clippy::pedantic, reason = "generated")]
pub mod proto {
    tonic::include_proto!("tfplugin6");
}

#[allow(clippy::pedantic, reason = "generated")]
mod controller {
    tonic::include_proto!("plugin");
}
