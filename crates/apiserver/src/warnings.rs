//! The warnings that a session has received, and the objects that they are about. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use manifest::ObjectRef;

#[derive(Default)]
pub(super) struct Warnings(BTreeMap<String, BTreeSet<ObjectRef>>);

impl Warnings {
    pub fn add(&mut self, text: String, object: Option<&ObjectRef>) {
        self.0.entry(text).or_default().extend(object.cloned());
    }

    /// One line for each text, since a deprecated version draws the same for every object of its kind.
    pub fn into_lines(self) -> Vec<String> {
        let line = |(text, objects): (String, BTreeSet<ObjectRef>)| match objects.first() {
            None => text,
            Some(only) if objects.len() == 1 => format!("{only}: {text}"),
            Some(first) => format!("{first} and {} more: {text}", objects.len() - 1),
        };
        self.0.into_iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_names_its_objects_once() {
        let mut warnings = Warnings::default();
        for (text, name) in [("a", "x"), ("a", "x"), ("b", "x"), ("b", "y")] {
            warnings.add(text.into(), Some(&ObjectRef::new("v1", "Pod", "ns", name)));
        }
        warnings.add("c".into(), None);
        assert_eq!(
            warnings.into_lines(),
            ["Pod ns/x: a", "Pod ns/x and 1 more: b", "c"]
        );
    }
}
