//! Parsed files, kept for the next render. A fleet renders one chart hundreds of times.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Parsed, Source, parse};
use crate::template::error::Error;

/// Enough for several charts of Cilium's size. Past it, all are forgotten.
const MOST_BYTES: usize = 32 << 20;

/// Clones share their trees.
#[derive(Clone, Default)]
pub struct Trees(Arc<Mutex<Kept>>);

#[derive(Default)]
struct Kept {
    files: FxHashMap<Source, Arc<Parsed>>,
    size: usize,
}

impl Trees {
    pub(crate) fn parse(&self, name: &str, text: &[u8]) -> Result<Arc<Parsed>, Error> {
        let (name, text) = (name.to_owned(), text.into());
        let source = Source { name, text };
        // The lock is held through the parse, so that renders which start together do not each make one.
        let mut kept = self.0.lock();
        if let Some(parsed) = kept.files.get(&source) {
            return Ok(Arc::clone(parsed));
        }
        let parsed = Arc::new(parse(source.clone())?);
        if kept.size + parsed.size > MOST_BYTES {
            *kept = Kept::default();
        }
        kept.size += parsed.size;
        kept.files.insert(source, Arc::clone(&parsed));
        Ok(parsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_parsed_again_only_if_it_differs_or_others_have_taken_its_room() {
        let trees = Trees::default();
        let parse = |name: &str, text: &str| trees.clone().parse(name, text.as_bytes()).unwrap();
        let first = parse("a", "{{ 1 }}");
        assert!(!Arc::ptr_eq(&first, &parse("a", "{{ 2 }}")));
        assert!(!Arc::ptr_eq(&first, &parse("b", "{{ 1 }}")));
        assert!(Arc::ptr_eq(&first, &parse("a", "{{ 1 }}")));
        parse("large", &"x".repeat(MOST_BYTES));
        assert!(!Arc::ptr_eq(&first, &parse("a", "{{ 1 }}")));
    }
}
