//! Proving that packets flow, through the Kubernetes API alone.
//!
//! Each chosen node gets a server pod with a Service, and then a client pod that is aimed at the
//! next node's. A client has a container for each step, whose status is the result.

pub(crate) mod method;
pub(crate) mod objects;
pub(crate) mod ring;
#[cfg(test)]
mod tests;
pub(crate) mod verdict;

use std::time::Duration;

pub use self::verdict::{Finding, Step};

#[derive(Clone, Debug)]
pub struct NetworkCheck {
    pub image: Option<String>,
    pub namespace: Option<String>,
    pub nodes: usize,
    pub timeout: Duration,
}

/// What could not be checked, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skipped {
    /// All of it: no node is ready to run a pod.
    NoNodes,
    /// All of it: there is no `image`, and no `CoreDNS` to take one from.
    NoImage,
    /// All of it: this `CoreDNS` also passes a probe that must fail.
    Inconclusive,
    DnsAbsent,
    /// No node can run the DNS pods yet.
    DnsUnplaced,
}
