//! What holds for any Kubernetes object: identity, order, drift and readiness. Nothing here does I/O.

mod access;
mod controllers;
pub mod diff;
pub mod drift;
pub mod field_owners;
mod field_path;
mod field_pattern;
pub mod health;
pub mod losses;
pub mod merge;
pub mod mistakes;
mod names;
mod object;
pub mod open_api;
pub mod order;
mod ownership;
pub mod plain;
mod quantity;
mod readiness;
pub mod redact;
mod reference;
mod snapshot;

pub use access::{Condition, Json};
pub use field_path::{FieldPath, Segment};
pub use field_pattern::{FieldPattern, PatternError};
pub use names::{DnsLabel, DnsSubdomain, Id, NameError};
pub use object::{Object, ShapeError};
pub use ownership::{OWNER_LABEL, Ownership, PART_OF, Token, has_same_owner};
pub use readiness::{Readiness, Reason};
pub use reference::{ObjectKey, ObjectRef, group_of, is_built_in};
pub use snapshot::Snapshot;
