//! Everything around the template engine, judged by the real Helm where Helm has a say.
//!
//! The seeded tests run one round each. `ROUNDS=100 cargo test --test charts` searches further.

mod judge;
mod limits;
mod loading;
mod random;
mod registry;
mod repository;
mod resolve;
mod server;
mod set;
mod version;
mod yaml;
