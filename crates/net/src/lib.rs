//! What the clients of clusters and of chart servers have in common.

mod single_flight;

pub use single_flight::{Kept, SingleFlight, Turn};
