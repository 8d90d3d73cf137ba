//! What it takes to get from the live release to the wanted one. A preview prints this, and an apply runs it.
//!
//! Nothing here waits, asks the cluster, reads the clock or draws a random number.

mod changes;
mod crds;
mod diff;
mod effects;
mod hooks;
mod ownership;
mod revise;
pub(crate) mod rollback;
pub(crate) mod rollout;
mod state;
mod steps;
#[cfg(test)]
mod tests;
mod uninstall;
mod writes;

pub use crate::verb::Verb;
pub use changes::{Change, ObjectChange};
pub(crate) use effects::{deletes_claims, is_moved};
pub(crate) use hooks::{hook_objects, hook_order};
pub(crate) use ownership::Claim;
pub(crate) use revise::{Planner, Stamp};
pub use state::Action;
pub use steps::Plan;
pub(crate) use steps::{Namespace, Step};
pub(crate) use uninstall::{outline, uninstall};
