//! Everything around the template engine, judged by the real Helm where Helm has a say.
//!
//! The seeded tests run one round each. `ROUNDS=100 cargo test --test charts` searches further.

mod dependencies;
mod judge;
mod limits;
mod loading;
mod postrender;
mod provenance;
mod random;
mod registry;
mod repository;
mod resolve;
mod server;
mod set;
mod unread;
mod version;
mod yaml;
