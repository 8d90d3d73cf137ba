//! `import-values`: brings maps from a subchart's defaults into its parent's.
//!
//! Helm imports by reference. When two imports meet, the second is merged into the first
//! subchart's own map, and that subchart sees it. So the maps here are nodes of a [`Graph`].

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Budget, Error,
    coalesce::{self, Nulls},
};
use crate::{
    chart::Chart,
    values::{self, Values},
};

/// Works from the deepest subchart up, on defaults only. The parent's own win, then earlier imports.
pub(super) fn apply(chart: &mut Chart, budget: &mut Budget) -> Result<(), Error> {
    chart
        .dependencies
        .iter_mut()
        .try_for_each(|subchart| apply(subchart, budget))?;
    if chart.metadata.dependencies.is_empty() {
        return Ok(());
    }
    let defaults = coalesce::with_defaults(chart, &Values::new(), Nulls::Keep)?;
    let mut graph = Graph {
        maps: Vec::new(),
        budget,
    };
    let (root, imported) = (graph.add(&defaults), graph.push(Node::new()));
    for dependency in &mut chart.metadata.dependencies {
        let imports: Vec<_> = dependency.import_values.iter().filter_map(paths).collect();
        for (child, parent) in &imports {
            if let Some(map) = graph.find(root, &format!("{}.{child}", dependency.name)) {
                let placed = graph.nest(parent, map)?;
                graph.fill(imported, placed, 0)?;
            }
        }
        let spelled_out = |(child, parent)| json!({ "child": child, "parent": parent });
        dependency.import_values = imports.into_iter().map(spelled_out).collect();
    }
    chart.values = graph.copy(root, 0)?;
    coalesce::fill(&mut chart.values, &graph.copy(imported, 0)?, Nulls::Keep);
    Ok(())
}

/// Where an import reads in the child, and where it writes in the parent.
fn paths(import: &Value) -> Option<(String, String)> {
    let field = |name| {
        import
            .get(name)
            .and_then(yaml::text_of)
            .unwrap_or_else(|| "<nil>".into())
    };
    match import {
        Value::String(export) => Some((format!("exports.{export}"), ".".into())),
        Value::Object(_) => Some((field("child"), field("parent"))),
        _ => None,
    }
}

type Node<'a> = BTreeMap<String, Entry<'a>>;

#[derive(Clone, Copy)]
enum Entry<'a> {
    /// An index into [`Graph::maps`].
    Map(usize),
    Other(&'a Value),
}

struct Graph<'a> {
    maps: Vec<Node<'a>>,
    budget: &'a mut Budget,
}

impl<'a> Graph<'a> {
    fn push(&mut self, node: Node<'a>) -> usize {
        self.maps.push(node);
        self.maps.len() - 1
    }

    fn add(&mut self, values: &'a Values) -> usize {
        let entry = |(key, value): (&String, &'a Value)| match value {
            Value::Object(map) => (key.clone(), Entry::Map(self.add(map))),
            other => (key.clone(), Entry::Other(other)),
        };
        let node = values.iter().map(entry).collect();
        self.push(node)
    }

    fn find(&self, root: usize, path: &str) -> Option<usize> {
        path.split('.')
            .try_fold(root, |map, key| match self.maps[map].get(key)? {
                Entry::Map(inner) => Some(*inner),
                Entry::Other(_) => None,
            })
    }

    fn nest(&mut self, path: &str, map: usize) -> Result<usize, Error> {
        // An empty map is the one that Helm does not share.
        let map = if self.maps[map].is_empty() {
            self.push(Node::new())
        } else {
            map
        };
        path.rsplit('.')
            .filter(|_| path != ".")
            .try_fold(map, |inner, key| {
                self.budget.spend(values::MAP_WEIGHT)?;
                Ok(self.push(Node::from([(key.to_owned(), Entry::Map(inner))])))
            })
    }

    /// Adds what `target` lacks. Its nulls go the other way, into `source`.
    fn fill(&mut self, target: usize, source: usize, depth: usize) -> Result<(), Error> {
        for (key, entry) in self.entries(target, depth)? {
            if matches!(entry, Entry::Other(Value::Null)) {
                self.maps[source].insert(key, entry);
            }
        }
        for (key, offered) in self.entries(source, depth)? {
            if let (Entry::Map(held), Entry::Map(offered)) =
                (*self.maps[target].entry(key).or_insert(offered), offered)
                && held != offered
            {
                self.fill(held, offered, depth + 1)?;
            }
        }
        Ok(())
    }

    fn copy(&mut self, map: usize, depth: usize) -> Result<Values, Error> {
        let entries = self.entries(map, depth)?.into_iter();
        entries
            .map(|(key, entry)| match entry {
                Entry::Map(inner) => Ok((key, Value::Object(self.copy(inner, depth + 1)?))),
                Entry::Other(value) => self
                    .budget
                    .spend(values::weight_of(value))
                    .map(|()| (key, value.clone())),
            })
            .collect()
    }

    /// Every walk goes through here, because imports can make a map contain itself.
    fn entries(&mut self, map: usize, depth: usize) -> Result<Node<'a>, Error> {
        if depth > yaml::MAX_DEPTH {
            return Err(Error::ImportDepth);
        }
        let node = &self.maps[map];
        self.budget.spend(
            values::MAP_WEIGHT
                + node
                    .keys()
                    .map(|key| size_of::<String>() + key.len())
                    .sum::<usize>(),
        )?;
        Ok(node.clone())
    }
}
