//! The engine for Helm releases. Each operation is observe, render, a pure plan, and execute.
//!
//! ```text
//! operations           preview, apply, uninstall and refresh: the calls below, in order
//! observe, render      read the cluster, and choose or make the revision to bring about
//! plan/                decides on plain values
//! check                asks the server whether a plan's writes can succeed
//! execute/             runs a plan's steps
//! storage, history     Helm's records, and what they say
//! ```

mod chart;
mod check;
mod compare;
mod context;
mod decoy;
mod disclosure;
mod drift;
mod error;
mod event;
mod execute;
pub mod gates;
mod history;
mod lookup;
mod objects;
mod observe;
mod occupants;
mod operations;
pub mod plan;
mod render;
mod reviewed;
mod revision;
mod spec;
mod storage;
mod verb;

pub use chart::{Chart, fetch};
pub use context::{Context, NodeCount};
pub use decoy::open_notes;
pub use disclosure::{Decoy, Disclosure, HIDDEN, decoys};
pub use drift::Drift;
pub use error::{Conflict, Error, FetchError};
pub use event::Event;
pub use observe::prefetch;
pub use occupants::Occupants;
pub use operations::{
    apply::{Outcome, Reached, Stopped, apply},
    preview::{preview, preview_offline},
    refresh::{Refreshed, deployed_values, newest, refresh},
    uninstall::{outline_uninstall, preview_uninstall, uninstall},
};
pub use reviewed::Reviewed;
pub use spec::{IgnoredFields, Options, Spec, is_interrupted};
