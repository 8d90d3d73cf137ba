//! What the provider asks of the engine.

pub mod apply;
mod prepare;
pub mod preview;
mod recover;
pub mod refresh;
mod replan;
mod side_deletes;
mod strays;
mod undo;
pub mod uninstall;
