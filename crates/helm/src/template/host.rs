//! What functions may use of the render that calls them.

use rustc_hash::FxHashMap;

use super::{
    chance::Chance,
    go::regexp::{self, Pattern},
    value::Str,
};
use crate::version::Constraint;

/// Reads from the cluster for `lookup`, given an API version, a kind, a namespace and a name.
///
/// It returns the object, the whole list if the name is empty, or an empty object if there is none.
pub type Lookup<'a> =
    dyn Fn(&str, &str, &str, &str) -> Result<serde_json::Value, String> + Sync + 'a;

pub struct Host<'a> {
    pub lookup: &'a Lookup<'a>,
    /// Whether the file being rendered has called `lookup` or `APIVersions.Has`.
    pub asked_cluster: bool,
    pub chance: Chance,
    pub patterns: Cache<Result<Pattern, regexp::Error>>,
    pub ranges: Cache<Option<Constraint>>,
}

/// What one render has compiled from strings. Charts use a few patterns and ranges, many times.
pub struct Cache<T>(FxHashMap<Str, T>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T> Cache<T> {
    const ENTRIES: usize = 64;

    pub fn get(&mut self, source: Str, compile: impl FnOnce(&Str) -> T) -> &T {
        if self.0.len() == Self::ENTRIES && !self.0.contains_key(&source) {
            self.0.clear();
        }
        self.0.entry(source).or_insert_with_key(compile)
    }
}
