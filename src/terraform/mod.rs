//! Terraform's rules: values, schemas, plans, lifecycles and diagnostics.
//!
//! A resource declares each attribute once, as a field of a plain struct, and sees only plain Rust
//! values. Its arguments are split into *parts*: structs that each hold a group of top-level
//! attributes and are decoded alone, as soon as their own attributes are known.
//!
//! | Field | Attribute |
//! |---|---|
//! | plain | required |
//! | `Option`, or a default that is empty | optional |
//! | any other `#[serde(default)]` | optional, and the plan shows the default |
//! | of a resource's `Status` or a lookup's `Output` | computed |
//! | a struct, or a `Vec` or map of structs | nested |
//! | a unit enum, or `#[serde(try_from = "String")]` | a string, checked by `validate` |
//! | [`Dynamic`] | any HCL value |
//! | [`Secret`] | a sensitive string |
//!
//! The doc comment is the description. `#[schemars(extend("x-…" = true))]` adds the rest:
//! `x-sensitive`, and at the top level `x-replace`, `x-write-only` and `x-stable` (a computed value
//! that updates leave alone, once it is not null).

mod attributes;
mod catalog;
mod decode;
mod derive;
mod diagnostic;
mod field;
mod lifecycle;
mod listing;
mod plan;
mod resource;
mod schema;
pub mod shape;
mod stored;
pub mod value;

pub use attributes::{Attributes, Part};
pub use catalog::{Catalog, Provider, Query};
pub use diagnostic::{Diagnostic, Severity, Step};
pub use field::{Dynamic, Secret};
pub use lifecycle::{Applied, Instance, Managed, Planned};
pub use listing::{Identifier, Identity, Listed, Lister, Listing, Search};
pub use plan::Plan;
pub use resource::{Context, Lookup, Moved, Outcome, Resource, State, Successor};
pub use schema::Schema;
