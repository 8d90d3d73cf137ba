//! A Cluster from a class as arguments describe it, and the way back from a live one.

mod arguments;
mod describe;
mod scalars;
mod settings;
#[cfg(test)]
mod tests;
mod write;

pub use arguments::{Metadata, Strategy, Topology};
pub use describe::{arguments, as_it_is, followed, left_alone};
pub use scalars::Seconds;
pub use write::{keep_live, misordered, pinned_version};
