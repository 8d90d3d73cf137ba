//! YAML as Kubernetes tools read and write it, which is go-yaml's dialect of YAML 1.1.
//!
//! Documents are JSON values, because every Kubernetes tool converts them to JSON first.

mod encoding;
mod error;
mod events;
mod json;
mod key_order;
mod reader;
mod scalar;
mod style;
mod writer;

pub use encoding::decode;
pub use error::{Error, Problem};
pub use reader::{Budget, documents, first};
pub use scalar::text_of;
pub use writer::{to_yaml, to_yaml_pretty, write};

/// How deep lists and maps may nest, aliases included. With the levels that a release record
/// adds, it stays within the 128 that the JSON parser reads back.
pub const MAX_DEPTH: usize = 120;

/// How much memory the copies made for the anchors and aliases of one [`Budget`] may take.
pub const MAX_ALIAS_BYTES: usize = 64 << 20;

/// How much memory all else in one text may take. Nested maps take far more than their text.
pub const MAX_BYTES: usize = 256 << 20;

/// One document of a stream.
#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    /// Its place in the stream, from 1. Empty documents count.
    pub number: usize,
    /// The line on which its content starts, from 1.
    pub line: usize,
    pub value: serde_json::Value,
}
