//! What holds for any Kubernetes object: identity, order, drift and readiness. Nothing here does I/O.

mod access;
pub mod diff;
pub mod drift;
pub mod field_owners;
mod field_path;
pub mod health;
mod names;
mod object;
pub mod order;
mod ownership;
mod quantity;
mod readiness;
pub mod redact;
mod reference;
mod snapshot;

pub use access::{Condition, Json};
pub use field_path::{FieldPath, Segment};
pub use names::{DnsLabel, DnsSubdomain, Id, NameError};
pub use object::{Object, ShapeError};
pub use ownership::{OWNER_LABEL, Ownership, Token, has_same_owner};
pub use readiness::{Readiness, Reason};
pub use reference::{ObjectKey, ObjectRef, group_of};
pub use snapshot::Snapshot;
