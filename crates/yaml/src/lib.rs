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
pub use reader::{Document, MAX_ALIAS_BYTES, MAX_BYTES, MAX_DEPTH, documents, first};
pub use scalar::text_of;
pub use writer::{to_yaml, to_yaml_pretty, write};
