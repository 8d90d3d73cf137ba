//! What the provider asks of the engine.

pub mod apply;
mod prepare;
pub mod preview;
mod recover;
pub mod refresh;
mod side_deletes;
mod strays;
pub mod uninstall;
