//! Kubernetes I/O.
//!
//! An [`Api`] is one cluster's connection and what is known about it. All requests go through a
//! [`Session`], which retries what may pass until its deadline and stops when it is cancelled.

mod cache;
mod collect;
pub mod connect;
mod discover;
mod discovery;
mod error;
mod exchange;
mod gone;
mod kind_down;
mod lease;
mod lenient;
mod logs;
mod progress;
mod query;
mod read;
mod reply;
mod request;
mod session;
mod stages;
mod tenure;
mod wait;
mod warnings;
mod watch;
mod write;

pub use collect::Unreadable;
pub use discovery::{Discovery, Endpoint};
pub use error::{Cause, Error, Status};
pub use lease::{LEASE_DURATION, Lease};
pub use query::Query;
pub use session::{Api, Session};
pub use stages::{FieldManager, Write};
pub use write::{Created, Deletion, Patch, Propagation};
