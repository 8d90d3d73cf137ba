//! What the clients of clusters and of chart servers have in common.

mod address;
mod cause;
mod chain;
mod environment;
mod helper;
mod identity;
mod proxy;
mod single_flight;
mod trust;

pub use address::{bare_host, is_loopback, parse_url};
pub use cause::{causes, root_cause};
pub use environment::Environment;
pub use helper::{Helper, Unfinished};
pub use identity::{CRYPTO, Identity, Unusable, certificates};
pub use single_flight::{Kept, SingleFlight, Turn};
pub use trust::Trust;
