//! Go's `encoding/json`. Helm hands its error messages to templates, so they are part of the output.

mod read;
mod write;

pub use read::read;
pub use write::{Dialect, Style, Unwritable, tree, write};
