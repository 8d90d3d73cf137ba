//! The maps in the user's values, and what the chart does with each.

use std::collections::{BTreeMap, BTreeSet};

use manifest::FieldPath;

use super::nearest;
use crate::values::Values;

/// Looking for the nearest key takes time, and nobody reads a longer list.
const MOST_SUGGESTIONS: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unread {
    /// Nothing at or below it is read.
    pub path: FieldPath,
    /// A key of the chart's that is spelled much like it, or that has its name in another place.
    pub nearest: Option<FieldPath>,
}

/// One map of the user's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(usize);

impl Id {
    pub const TOP: Self = Self(0);
}

#[derive(Default)]
struct Node<'v> {
    /// Each key, with the map that it holds.
    given: BTreeMap<&'v str, Option<Id>>,
    /// The keys that the chart knows here, whether or not they are given.
    known: BTreeSet<String>,
    /// It is printed, or goes where we cannot follow.
    is_read_whole: bool,
    /// Keys that we cannot foresee may be read at or below it.
    is_open: bool,
}

#[derive(Default)]
pub struct Reads<'v> {
    nodes: Vec<Node<'v>>,
    /// The words in the chart's and the user's strings, from which a template may compute a key.
    words: BTreeSet<String>,
}

impl<'v> Reads<'v> {
    pub fn of(values: &'v Values) -> Self {
        let mut reads = Self::default();
        reads.add(values);
        reads
    }

    fn add(&mut self, values: &'v Values) -> Id {
        let id = self.nodes.len();
        self.nodes.push(Node::default());
        for (key, value) in values {
            let inner = value.as_object().map(|inner| self.add(inner));
            self.nodes[id].given.insert(key, inner);
        }
        Id(id)
    }

    /// Notes that the chart knows a key, and returns the map that the user has put there.
    pub fn key(&mut self, map: Id, key: &str) -> Option<Id> {
        let node = &mut self.nodes[map.0];
        if !node.known.contains(key) {
            node.known.insert(key.into());
        }
        node.given.get(key).copied().flatten()
    }

    /// As [`Self::key`], for each key that is given.
    pub fn every_key(&mut self, map: Id) -> Vec<Id> {
        let keys: Vec<_> = self.nodes[map.0].given.keys().copied().collect();
        keys.into_iter()
            .filter_map(|key| self.key(map, key))
            .collect()
    }

    pub fn read_whole(&mut self, map: Id) {
        self.nodes[map.0].is_read_whole = true;
    }

    /// From here down, only a slip of a known key is reported. Returns the maps in this one.
    pub fn open(&mut self, map: Id) -> Vec<Id> {
        let node = &mut self.nodes[map.0];
        node.is_open = true;
        node.given.values().copied().flatten().collect()
    }

    pub fn note_words(&mut self, text: &str) {
        let words = text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
        self.words.extend(words.map(str::to_owned));
    }

    pub fn unread(&self, defaults: &Values) -> Vec<Unread> {
        let mut found = Vec::new();
        self.collect(Id::TOP, &FieldPath::default(), false, defaults, &mut found);
        found
    }

    fn collect(
        &self,
        map: Id,
        at: &FieldPath,
        is_open: bool,
        defaults: &Values,
        found: &mut Vec<Unread>,
    ) {
        let node = &self.nodes[map.0];
        // A map in which the chart knows no key is one that it only tests for.
        if node.is_read_whole || node.known.is_empty() {
            return;
        }
        let is_open = is_open || node.is_open;
        for (&key, inner) in &node.given {
            if node.known.contains(key) || is_open && self.words.contains(key) {
                if let Some(inner) = inner {
                    self.collect(*inner, &at.field(key), is_open, defaults, found);
                }
                continue;
            }
            // By custom these hold YAML anchors.
            if key.starts_with(['_', '.']) || key.starts_with("x-") {
                continue;
            }
            let known = || node.known.iter().map(String::as_str);
            let beside = |key| at.field(key);
            let nearest = (found.len() < MOST_SUGGESTIONS).then(|| {
                let slip = nearest::slip_of(key, known()).map(beside);
                slip.or_else(|| nearest::elsewhere(key, defaults).filter(|_| !is_open))
                    .or_else(|| {
                        nearest::akin_to(key, known())
                            .map(beside)
                            .filter(|_| !is_open)
                    })
            });
            let nearest = nearest.flatten();
            if !is_open || nearest.is_some() {
                found.push(Unread {
                    path: at.field(key),
                    nearest,
                });
            }
        }
    }
}
