//! What an expression in a template may stand for, as far as the user's values go.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::reads::{Id, Reads};

const GLOBAL: &str = "global";
/// A template that wraps its argument in a `dict` and calls itself would never settle.
const DEEPEST_DICT: usize = 6;

/// All that an expression may be. Anything that is not a map of the user's is left out.
pub type Flow = BTreeSet<Thing>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Thing {
    Map(Id),
    /// An item of `.Values` under a computed key. Printing it does not count, or one such line
    /// would excuse every value.
    Guess(Id),
    /// `.Values` in a scope.
    Values(usize),
    /// `$` in a scope.
    Context(usize),
    /// A `dict`, with how deep it nests.
    Dict(usize, Rc<BTreeMap<String, Flow>>),
}

/// The values of one chart, or of one alias of a subchart.
#[derive(Default)]
struct Scope {
    own: Option<Id>,
    /// Its own `global` and those of the charts above it.
    globals: Vec<Id>,
    subcharts: BTreeMap<String, Flow>,
}

/// What can be done with a flow. Each operation notes what it reads.
pub struct Flows<'v> {
    pub reads: Reads<'v>,
    scopes: Vec<Scope>,
    /// The scope whose template is being followed.
    pub current: usize,
}

impl<'v> Flows<'v> {
    pub fn new(reads: Reads<'v>) -> Self {
        Self {
            reads,
            scopes: Vec::new(),
            current: 0,
        }
    }

    /// Adds the scope of the top chart, or of a subchart with its parent's scope and its name there.
    pub fn add_scope(&mut self, place: Option<(usize, &str)>) -> usize {
        let (number, mut scope) = (self.scopes.len(), Scope::default());
        if let Some((parent, name)) = place {
            let parent = &mut self.scopes[parent];
            parent
                .subcharts
                .insert(name.into(), [Thing::Context(number)].into());
            scope.own = parent.own.and_then(|map| self.reads.key(map, name));
            scope.globals.clone_from(&parent.globals);
        } else {
            scope.own = Some(Id::TOP);
        }
        if let Some(global) = scope.own.and_then(|map| self.reads.key(map, GLOBAL)) {
            // Users give one `global` to many charts, each of which reads a part.
            self.reads.open(global);
            scope.globals.push(global);
        }
        self.scopes.push(scope);
        number
    }

    pub fn has_values(&self, scope: usize) -> bool {
        let scope = &self.scopes[scope];
        scope.own.is_some() || !scope.globals.is_empty()
    }

    pub fn field(&mut self, of: &Flow, key: &str) -> Flow {
        let mut found = Flow::new();
        for thing in of {
            match (thing, key) {
                (Thing::Values(_), "AsMap") => found.extend([thing.clone()]),
                (Thing::Values(_), "YAML" | "Table" | "PathValue") => self.consume_one(thing),
                (Thing::Values(scope), GLOBAL) => {
                    found.extend(self.scopes[*scope].globals.iter().copied().map(Thing::Map));
                }
                (Thing::Context(scope), "Values") => found.extend([Thing::Values(*scope)]),
                (Thing::Context(scope), "Subcharts") => {
                    found.extend([Thing::Dict(1, self.scopes[*scope].subcharts.clone().into())]);
                }
                (Thing::Dict(_, entries), _) => {
                    found.extend(entries.get(key).into_iter().flatten().cloned());
                }
                _ => found.extend(
                    self.map(thing)
                        .and_then(|map| self.reads.key(map, key))
                        .map(Thing::Map),
                ),
            }
        }
        // Charts pass `$` around in lists and merged maps, where we lose sight of it.
        if key == "Values" && found.is_empty() {
            found.insert(Thing::Values(self.current));
        }
        found
    }

    pub fn path<'k>(&mut self, of: Flow, keys: impl IntoIterator<Item = &'k str>) -> Flow {
        keys.into_iter()
            .fold(of, |flow, key| self.field(&flow, key))
    }

    /// The items that `range` visits.
    pub fn items(&mut self, of: &Flow) -> Flow {
        let mut found = Flow::new();
        for thing in of {
            match thing {
                Thing::Dict(_, entries) => found.extend(entries.values().flatten().cloned()),
                Thing::Guess(map) => {
                    found.extend(self.reads.open(*map).into_iter().map(Thing::Guess));
                }
                _ => {
                    let inner = self.map(thing).map(|map| self.reads.every_key(map));
                    found.extend(inner.into_iter().flatten().map(Thing::Map));
                }
            }
        }
        found
    }

    /// The item under a key that is computed.
    pub fn any_item(&mut self, of: &Flow) -> Flow {
        let (tops, rest): (Flow, Flow) =
            (of.iter().cloned()).partition(|thing| matches!(thing, Thing::Values(_)));
        let mut found = self.items(&rest);
        for top in &tops {
            let inner = self.map(top).map(|map| self.reads.open(map));
            found.extend(inner.into_iter().flatten().map(Thing::Guess));
        }
        found
    }

    pub fn dict(&mut self, entries: BTreeMap<String, Flow>) -> Flow {
        let depths = entries.values().flatten().map(|thing| match thing {
            Thing::Dict(depth, _) => *depth,
            _ => 0,
        });
        let Some(depth) = depths.max() else {
            return Flow::new();
        };
        let dict = Thing::Dict(depth + 1, entries.into());
        if depth < DEEPEST_DICT {
            return [dict].into();
        }
        self.consume_one(&dict);
        Flow::new()
    }

    /// For what is printed, or goes where we cannot follow.
    pub fn consume(&mut self, flow: &Flow) {
        for thing in flow {
            self.consume_one(thing);
        }
    }

    fn consume_one(&mut self, thing: &Thing) {
        match thing {
            Thing::Map(map) => self.reads.read_whole(*map),
            Thing::Values(scope) => {
                let Scope { own, globals, .. } = &self.scopes[*scope];
                for map in own.iter().chain(globals) {
                    self.reads.read_whole(*map);
                }
            }
            Thing::Dict(_, entries) => entries.values().for_each(|flow| self.consume(flow)),
            Thing::Guess(_) | Thing::Context(_) => {}
        }
    }

    fn map(&self, thing: &Thing) -> Option<Id> {
        match thing {
            Thing::Map(map) | Thing::Guess(map) => Some(*map),
            Thing::Values(scope) => self.scopes[*scope].own,
            Thing::Context(_) | Thing::Dict(..) => None,
        }
    }
}

/// How many things a flow holds at every depth, which is what comparing or consuming it costs.
pub fn size(flow: &Flow) -> usize {
    let of = |thing: &Thing| match thing {
        Thing::Dict(_, entries) => 1 + entries.values().map(size).sum::<usize>(),
        _ => 1,
    };
    flow.iter().map(of).sum()
}
