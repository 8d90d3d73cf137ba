//! Credentials and secrets, against a real API server and through proxies on loopback.

mod exec;
mod identity;
mod network;
mod pki;
mod provider;
mod servers;
mod support;
mod trust;
