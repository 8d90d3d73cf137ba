//! Credentials and secrets, against a real API server and through proxies on loopback.

mod atlantis;
mod exec;
mod identity;
mod network;
mod pki;
mod provider;
mod release;
mod secrets;
mod servers;
mod support;
mod tenants;
mod trust;
