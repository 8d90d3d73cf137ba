//! The behaviour of Go's standard library, as far as it shows in what a template prints.

pub mod base;
pub mod float;
pub mod fmt;
pub mod json;
pub mod number;
pub mod path;
pub mod quote;
pub mod regexp;
pub mod text;
pub mod time;
pub mod url;
