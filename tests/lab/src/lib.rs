//! Real Kubernetes control planes on loopback, and the real CLIs to drive against them.
//!
//! Everything blocks, panics on failure, and cleans up when dropped or when the process dies, so
//! it suits plain `#[test]` functions and statics that many tests share.
//!
//! ```ignore
//! let cluster = Cluster::with_nodes(2);
//! let workspace = Workspace::new(Cli::Tofu, env!("CARGO_BIN_EXE_terraform-provider-kaas"));
//! workspace.write(&format!("{} resource ...", cluster.provider_block()));
//! workspace.apply().assert_says("1 added");
//! workspace.assert_empty_plan();
//! assert_eq!(cluster.object("DaemonSet", "kube-system/cni")["status"]["numberReady"], 2);
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Start a control plane, and issue credentials for it | [`Cluster`] |
//! | Read, write and await objects as JSON | [`Client`], to which a cluster dereferences |
//! | Add and break nodes, and make images fail | [`Node`], [`Image`] |
//! | Run containers and route packets, as root | [`RealNodes`] |
//! | Start a management cluster, whose tenants come to life | [`Management`] |
//! | Count, delay and break requests | [`Proxy`], [`When`], [`Fault`] |
//! | Run `tofu` or `terraform` with the provider | [`Workspace`], [`Run`], [`Output`] |
//! | Pin whole diagnostics and the order of writes | [`Transcript`] |
//! | Run Helm 4 or 3 | [`Helm`] |
//! | Find, pack and serve charts | [`chart`], [`Repository`] |
//! | Wait for anything else | [`eventually`] |

mod api;
pub mod chart;
mod client;
mod cluster;
mod helm;
mod kubelet;
mod management;
mod mirror;
mod pki;
mod port;
mod process;
mod proxy;
pub mod published;
mod real_nodes;
mod repository;
mod runtime;
mod servers;
pub mod tools;
mod transcript;
mod workspace;

pub use client::{Client, documents, eventually};
pub use cluster::Cluster;
pub use helm::Helm;
pub use kubelet::{Image, Node};
pub use management::{Hold, Management, Provider, Version};
pub use pki::Certificate;
pub use port::Port;
pub use process::{Folder, Output, Run, Signals};
pub use proxy::{Fault, Injected, Proxy, Request, When};
pub use real_nodes::RealNodes;
pub use repository::Repository;
pub use transcript::Transcript;
pub use workspace::{Cli, Workspace};
