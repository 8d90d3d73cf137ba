//! Go's `text/template` with the functions that Helm gives it.
//!
//! ```text
//! engine      the set of templates, and running their blocks
//! evaluate    pipelines, fields and calls
//! functions   Go's built-ins, Sprig and Helm's own, each with its Go signature
//! host        what those may use of the render: the cluster, chance and caches
//! syntax      source text to trees
//! go          what those functions inherit from Go's standard library
//! value       Go values: typed, shared and mutable
//! budget      limits on memory, depth and time
//! ```
//!
//! Values are not `Send`: all work happens inside [`isolated`].

mod budget;
mod chance;
mod engine;
mod error;
mod evaluate;
mod functions;
mod go;
mod host;
mod key_search;
pub(super) mod syntax;
mod value;

pub use chance::Entropy;
pub(super) use engine::Engine;
pub use error::Error;
pub use functions::names as function_names;
pub(super) use go::{regexp, text::lossy};
pub use host::Lookup;
pub use key_search::KeySearch;
pub use syntax::Trees;
pub(super) use value::{Access, List, ListType, Map, MapType, Shape, Value};

/// Runs `work` on a thread of its own, with a fresh budget and a stack that fits the depth limits.
pub(super) fn isolated<T: Send>(work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("render".to_owned());
        let thread = builder.stack_size(budget::STACK).spawn_scoped(scope, || {
            budget::start();
            let result = work();
            value::break_cycles();
            result
        })?;
        let crashed = |_| std::io::Error::other("the template engine crashed; please report this");
        thread.join().map_err(crashed)
    })
}
