//! Builds documents from events: anchors, merges, keys, and the limits on all three.

use std::collections::HashMap;

use libyaml_safer::{EventData, ScalarStyle};
use serde_json::{Map, Value};

use super::{
    Document, Error, MAX_ALIAS_BYTES, MAX_BYTES, MAX_DEPTH, Problem, error::Located,
    events::Events, json, scalar::Scalar,
};

/// Reads every document that is not empty. Whole numbers come out as integers.
///
/// Like `kubectl`, it also takes JSON that is not YAML: escaped surrogate pairs, a tab before the
/// first brace, or several objects in a row.
pub fn documents(text: &str) -> Result<Vec<Document>, Error> {
    Budget::default().documents(text)
}

/// Reads the first document, even an empty one, and ignores the rest, as `fromYaml` does.
pub fn first(text: &str) -> Result<Value, Error> {
    Budget::default().first(text)
}

/// Reads texts that share one [`MAX_ALIAS_BYTES`], since many small ones can each expand to it.
#[derive(Default)]
pub struct Budget {
    copied: usize,
}

impl Budget {
    /// As [`documents`].
    pub fn documents(&mut self, text: &str) -> Result<Vec<Document>, Error> {
        let mut reader = Reader::new(text, &mut self.copied);
        let all = std::iter::from_fn(|| reader.next_document().transpose());
        let filled = all.filter(|read| !read.as_ref().is_ok_and(|read| read.value.is_null()));
        filled
            .collect::<Result<_, _>>()
            .or_else(|error| match error.problem {
                Problem::Syntax(_) | Problem::Unfinished { .. } | Problem::Tab => {
                    json::documents(text).ok_or(error)
                }
                _ => Err(error),
            })
    }

    /// As [`first`].
    pub fn first(&mut self, text: &str) -> Result<Value, Error> {
        let document = Reader::new(text, &mut self.copied).next_document()?;
        Ok(document.map_or(Value::Null, |document| document.value))
    }
}

/// A scalar stays unconverted until it is known to be a key or a value.
#[derive(Clone)]
enum Content {
    Scalar(Scalar),
    Collection(Value),
}

#[derive(Clone)]
struct Node {
    content: Content,
    size: Size,
}

#[derive(Clone, Copy)]
struct Size {
    /// An estimate of the memory that a copy takes.
    bytes: usize,
    height: usize,
}

impl Size {
    const LIST: Self = Self {
        bytes: 160,
        height: 1,
    };
    /// A B-tree allocates room for eleven entries at once.
    const MAP: Self = Self {
        bytes: 640,
        height: 1,
    };

    fn hold(&mut self, child: Self) {
        self.bytes += child.bytes;
        self.height = self.height.max(child.height + 1);
    }
}

struct Reader<'a> {
    events: Events<'a>,
    anchors: HashMap<String, Node>,
    copied: &'a mut usize,
    built: usize,
    finished: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, copied: &'a mut usize) -> Self {
        Self {
            events: Events::new(text),
            anchors: HashMap::new(),
            copied,
            built: 0,
            finished: 0,
        }
    }

    fn next_document(&mut self) -> Result<Option<Document>, Error> {
        let document = self.finished + 1;
        self.document().map_err(|(line, problem)| Error {
            document,
            line,
            problem,
        })
    }

    fn document(&mut self) -> Result<Option<Document>, Located> {
        self.anchors.clear();
        let root = loop {
            match self.events.next()? {
                EventData::StreamEnd => return Ok(None),
                EventData::StreamStart { .. } | EventData::DocumentStart { .. } => {}
                root => break root,
            }
        };
        let line = self.events.line();
        let node = self.node(root, 0)?;
        let value = self.value(node)?;
        self.events.next()?;
        self.finished += 1;
        Ok(Some(Document {
            number: self.finished,
            line,
            value,
        }))
    }

    fn node(&mut self, event: EventData, depth: usize) -> Result<Node, Located> {
        let (anchor, node) = match event {
            EventData::Alias { anchor } => return self.alias(&anchor, depth),
            EventData::Scalar {
                anchor,
                tag,
                value,
                style,
                ..
            } => {
                let size = Size {
                    bytes: 48 + value.len(),
                    height: 0,
                };
                let scalar = Scalar::read(value, tag.as_deref(), style == ScalarStyle::Plain);
                let content = Content::Scalar(scalar.map_err(|problem| self.here(problem))?);
                (anchor, Node { content, size })
            }
            _ if depth >= MAX_DEPTH => return Err(self.here(Problem::Depth)),
            EventData::SequenceStart { anchor, .. } => (anchor, self.list(depth + 1)?),
            EventData::MappingStart { anchor, .. } => (anchor, self.map(depth + 1)?),
            _ => return Err(self.here(Problem::Syntax("did not find expected node content"))),
        };
        self.built += match &node.content {
            Content::Scalar(_) => node.size.bytes,
            Content::Collection(Value::Object(_)) => Size::MAP.bytes,
            Content::Collection(_) => Size::LIST.bytes,
        };
        if self.built > MAX_BYTES {
            return Err(self.here(Problem::Size));
        }
        if let Some(anchor) = anchor {
            self.charge(node.size)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: &str, depth: usize) -> Result<Node, Located> {
        let unknown = self.here(Problem::UnknownAnchor);
        let size = self.anchors.get(anchor).ok_or(unknown.clone())?.size;
        if depth + size.height > MAX_DEPTH {
            return Err(self.here(Problem::Depth));
        }
        self.charge(size)?;
        self.anchors.get(anchor).cloned().ok_or(unknown)
    }

    fn list(&mut self, depth: usize) -> Result<Node, Located> {
        let (mut items, mut size) = (Vec::new(), Size::LIST);
        loop {
            let item = match self.events.next()? {
                EventData::SequenceEnd => break,
                event => self.node(event, depth)?,
            };
            size.hold(item.size);
            items.push(self.value(item)?);
        }
        Ok(Node {
            content: Content::Collection(Value::Array(items)),
            size,
        })
    }

    fn map(&mut self, depth: usize) -> Result<Node, Located> {
        let (mut entries, mut size) = (Map::new(), Size::MAP);
        loop {
            let (merges, key) = match self.events.next()? {
                EventData::MappingEnd => break,
                event => (is_merge_key(&event), self.node(event, depth)?),
            };
            size.hold(key.size);
            let key = match key.content {
                Content::Scalar(scalar) => scalar.into_key(),
                Content::Collection(_) => Err(Problem::Key),
            };
            let key = key.map_err(|problem| self.here(problem))?;
            let event = self.events.next()?;
            let node = self.node(event, depth)?;
            size.hold(node.size);
            let value = self.value(node)?;
            if merges {
                merge(&mut entries, value).map_err(|problem| self.here(problem))?;
            } else {
                entries.insert(key, value);
            }
        }
        Ok(Node {
            content: Content::Collection(Value::Object(entries)),
            size,
        })
    }

    fn value(&self, node: Node) -> Result<Value, Located> {
        match node.content {
            Content::Scalar(scalar) => scalar.into_value().map_err(|problem| self.here(problem)),
            Content::Collection(value) => Ok(value),
        }
    }

    fn charge(&mut self, size: Size) -> Result<(), Located> {
        *self.copied += size.bytes;
        if *self.copied > MAX_ALIAS_BYTES {
            return Err(self.here(Problem::Expansion));
        }
        Ok(())
    }

    fn here(&self, problem: Problem) -> Located {
        (self.events.line(), problem)
    }
}

fn is_merge_key(event: &EventData) -> bool {
    matches!(event, EventData::Scalar { value, tag, plain_implicit, .. }
        if value == "<<" && (*plain_implicit || tag.as_deref() == Some("tag:yaml.org,2002:merge")))
}

/// A merge acts where it stands, so unlike in the YAML specification it overwrites earlier keys.
fn merge(entries: &mut Map<String, Value>, merged: Value) -> Result<(), Problem> {
    let sources = match merged {
        Value::Array(sources) => sources,
        single => vec![single],
    };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else {
            return Err(Problem::Merge);
        };
        entries.extend(source);
    }
    Ok(())
}
