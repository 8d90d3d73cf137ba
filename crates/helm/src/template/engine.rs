//! The set of named templates, and running their blocks.

use std::{rc::Rc, sync::Arc};

use rustc_hash::FxHashMap;

use super::{
    budget::{self, Claim, Limit},
    chance::{Chance, Entropy},
    error::{Error, Fault},
    go::{fmt, text},
    host::{Cache, Host, Lookup},
    syntax::{self, Node, Parsed, Pipeline, Source, Span, Text, Tree, Trees, Variable},
    value::{Str, Value},
};

pub(super) type Running<T> = Result<T, Error>;

/// What Go prints for a missing value. Helm removes it from files and from the result of `tpl`.
const NO_VALUE: &[u8] = b"<no value>";
/// How much source text the cache of `tpl` may stand for.
const TPL_CACHE: usize = 1 << 20;

pub struct Engine<'a> {
    templates: FxHashMap<Text, Arc<Tree>>,
    sizes: Vec<Claim>,
    /// How many `include` calls of each tree are under way.
    includes: FxHashMap<*const Tree, u32>,
    /// The `tpl` calls under way, whose definitions hide the chart's.
    overlays: Vec<Rc<Inline>>,
    parsed_texts: FxHashMap<Str, Rc<Inline>>,
    parsed_size: usize,
    /// One buffer serves all templates under way: `include` takes back the end of it.
    output: Vec<u8>,
    printed: usize,
    depth: usize,
    pub trees: Trees,
    pub host: Host<'a>,
}

/// A text that was given to `tpl`.
struct Inline {
    parsed: Parsed,
    _size: Claim,
}

/// One run of one template.
pub(super) struct Frame<'t> {
    pub source: &'t Source,
    pub variables: Vec<(Variable, Value)>,
}

impl Frame<'_> {
    pub fn variable(&mut self, name: Variable, at: Span) -> Running<&mut Value> {
        let mut innermost_first = self.variables.iter_mut().rev();
        let found = innermost_first.find_map(|(n, value)| (*n == name).then_some(value));
        found.ok_or_else(|| self.source.blame(at, "the variable is not declared here"))
    }
}

enum Flow {
    Onward,
    Break,
    Continue,
}

impl<'a> Engine<'a> {
    pub fn new(lookup: &'a Lookup<'a>, entropy: Entropy) -> Self {
        Self {
            templates: FxHashMap::default(),
            sizes: Vec::new(),
            includes: FxHashMap::default(),
            overlays: Vec::new(),
            parsed_texts: FxHashMap::default(),
            parsed_size: 0,
            output: Vec::new(),
            printed: 0,
            depth: 0,
            trees: Trees::default(),
            host: Host {
                lookup,
                asked_cluster: false,
                chance: Chance::new(entropy),
                patterns: Cache::default(),
                ranges: Cache::default(),
            },
        }
    }

    /// Adds a file and the templates that it defines. A later definition replaces an earlier one.
    pub fn add(&mut self, path: &str, text: &[u8]) -> Running<()> {
        let parsed = self.trees.parse(path, text)?;
        self.sizes.push(Claim::new(parsed.size));
        let file = (path.as_bytes().into(), Arc::clone(&parsed.body));
        for (name, tree) in parsed.definitions.iter().cloned().chain([file]) {
            if !tree.is_blank() || !self.templates.contains_key(&name) {
                self.templates.insert(name, tree);
            }
        }
        Ok(())
    }

    /// Runs a file that was added.
    pub fn render(&mut self, path: &str, dot: Value) -> Running<Vec<u8>> {
        self.host.asked_cluster = false;
        if let Some(tree) = self.templates.get(path.as_bytes()).cloned() {
            self.run(&tree, dot)?;
        }
        self.printed += self.output.len();
        Ok(self.take_clean(0))
    }

    pub(super) fn include(&mut self, name: &[u8], dot: Value) -> Result<Value, Fault> {
        let tree = self.find(name)?;
        let key = Arc::as_ptr(&tree);
        let includes = self.includes.get(&key).copied().unwrap_or_default();
        if includes > budget::INCLUDES {
            return Err(Limit::Includes.into());
        }
        let start = self.output.len();
        self.includes.insert(key, includes + 1);
        self.run(&tree, dot)?;
        self.includes.insert(key, includes);
        let text = self.output[start..].into();
        self.output.truncate(start);
        Ok(text)
    }

    pub(super) fn tpl(&mut self, text: &Str, dot: Value) -> Result<Value, Fault> {
        let start = self.output.len();
        if text::contains(text, b"{{") {
            let inline = self.parse_text(text)?;
            let defines = !inline.parsed.definitions.is_empty();
            self.overlays.extend(defines.then(|| Rc::clone(&inline)));
            self.run(&inline.parsed.body, dot)?;
            self.overlays.pop_if(|_| defines);
        } else {
            self.output.extend_from_slice(text);
        }
        Ok(self.take_clean(start).into())
    }

    fn parse_text(&mut self, text: &Str) -> Result<Rc<Inline>, Fault> {
        if let Some(parsed) = self.parsed_texts.get(text) {
            return Ok(Rc::clone(parsed));
        }
        let parsed = syntax::parse(Source {
            name: "(text given to tpl)".to_owned(),
            text: (**text).into(),
        })?;
        let parsed = Rc::new(Inline {
            _size: Claim::new(parsed.size),
            parsed,
        });
        self.parsed_size += text.len();
        if self.parsed_size > TPL_CACHE {
            self.parsed_texts.clear();
            self.parsed_size = text.len();
        }
        self.parsed_texts.insert(text.clone(), Rc::clone(&parsed));
        Ok(parsed)
    }

    fn take_clean(&mut self, start: usize) -> Vec<u8> {
        let pieces: Vec<_> = text::split(&self.output[start..], NO_VALUE).collect();
        let clean = pieces.concat();
        self.output.truncate(start);
        clean
    }

    fn find(&self, name: &[u8]) -> Result<Arc<Tree>, Fault> {
        let mut found = self.templates.get(name);
        for (defined, tree) in self
            .overlays
            .iter()
            .flat_map(|text| &text.parsed.definitions)
        {
            if **defined == *name && (found.is_none() || !tree.is_blank()) {
                found = Some(tree);
            }
        }
        let missing = || format!("no template is named {:?}", text::lossy(name)).into();
        found.cloned().ok_or_else(missing)
    }

    fn run(&mut self, tree: &Tree, dot: Value) -> Running<()> {
        let dot = if dot.is_nil() { Value::Absent } else { dot };
        let mut frame = Frame {
            source: &tree.source,
            variables: vec![(Variable::ROOT, dot.clone())],
        };
        self.block(&mut frame, &tree.nodes, &dot).map(drop)
    }

    /// Runs `inner` one level deeper. All recursion passes through here, which bounds the stack.
    pub(super) fn deeper<T>(
        &mut self,
        source: &Source,
        at: Span,
        inner: impl FnOnce(&mut Self) -> Running<T>,
    ) -> Running<T> {
        if self.depth == budget::CALL_DEPTH {
            return Err(source.blame(at, Limit::CallDepth));
        }
        budget::step().map_err(|limit| source.blame(at, limit))?;
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    fn block(&mut self, frame: &mut Frame, nodes: &[Node], dot: &Value) -> Running<Flow> {
        for node in nodes {
            let outer = frame.variables.len();
            let flow = match node {
                Node::Text(span) => {
                    self.output.extend_from_slice(frame.source.slice(*span));
                    self.check_size(frame, *span)?;
                    continue;
                }
                Node::Action(pipeline) => {
                    self.action(frame, pipeline, dot)?;
                    continue;
                }
                Node::Template {
                    name,
                    argument,
                    span,
                } => {
                    self.template(frame, name, argument.as_ref(), *span, dot)?;
                    continue;
                }
                Node::Choice {
                    sets_dot,
                    arms,
                    otherwise,
                } => self.choice(frame, *sets_dot, arms, otherwise, dot)?,
                Node::Range {
                    over,
                    body,
                    otherwise,
                } => self.deeper(frame.source, over.span, |engine| {
                    engine.range(frame, over, body, otherwise, dot)
                })?,
                Node::Break => Flow::Break,
                Node::Continue => Flow::Continue,
            };
            frame.variables.truncate(outer);
            if !matches!(flow, Flow::Onward) {
                return Ok(flow);
            }
        }
        Ok(Flow::Onward)
    }

    fn check_size(&self, frame: &Frame, at: Span) -> Running<()> {
        let size = budget::text(self.printed + self.output.len());
        size.map_err(|limit| frame.source.blame(at, Fault::Refused(limit.to_string())))
    }

    fn action(&mut self, frame: &mut Frame, pipeline: &Pipeline, dot: &Value) -> Running<()> {
        let value = self.pipeline(frame, pipeline, dot)?;
        if !pipeline.variables.is_empty() {
            return Ok(());
        }
        fmt::print_action(&mut self.output, &value, NO_VALUE)
            .map_err(|fault| frame.source.blame(pipeline.span, fault))?;
        self.check_size(frame, pipeline.span)
    }

    fn template(
        &mut self,
        frame: &mut Frame,
        name: &[u8],
        argument: Option<&Pipeline>,
        span: Span,
        dot: &Value,
    ) -> Running<()> {
        let source = frame.source;
        let tree = self.find(name).map_err(|fault| source.blame(span, fault))?;
        let dot = match argument {
            Some(pipeline) => self.pipeline(frame, pipeline, dot)?,
            None => Value::Absent,
        };
        self.deeper(source, span, |engine| {
            engine.run(&tree, dot).map_err(|e| source.blame(span, e))
        })
    }

    fn choice(
        &mut self,
        frame: &mut Frame,
        sets_dot: bool,
        arms: &[(Pipeline, Vec<Node>)],
        otherwise: &[Node],
        dot: &Value,
    ) -> Running<Flow> {
        let mut at = Span { start: 0, end: 0 };
        for (condition, body) in arms {
            at = condition.span;
            let value = self.pipeline(frame, condition, dot)?;
            if value.is_true() {
                let dot = if sets_dot { &value } else { dot };
                return self.deeper(frame.source, at, |engine| engine.block(frame, body, dot));
            }
        }
        self.deeper(frame.source, at, |e| e.block(frame, otherwise, dot))
    }

    fn range(
        &mut self,
        frame: &mut Frame,
        over: &Pipeline,
        body: &[Node],
        otherwise: &[Node],
        dot: &Value,
    ) -> Running<Flow> {
        let source = frame.source;
        let subject = self.pipeline(frame, over, dot)?;
        let turns = turns(subject, over.variables.len() > 1);
        let mut turns = turns.map_err(|f| source.blame(over.span, f))?.peekable();
        if turns.peek().is_none() {
            // Go ends this loop at a `break` in its `else`, but lets a `continue` out.
            return Ok(match self.block(frame, otherwise, dot)? {
                Flow::Continue => Flow::Continue,
                Flow::Onward | Flow::Break => Flow::Onward,
            });
        }
        let outer = frame.variables.len();
        for (key, item) in turns {
            budget::step().map_err(|limit| source.blame(over.span, limit))?;
            let skipped = 2 - over.variables.len();
            for (name, value) in over.variables.iter().zip(&[&key, &item][skipped..]) {
                frame.variable(*name, over.span)?.clone_from(value);
            }
            if matches!(self.block(frame, body, &item)?, Flow::Break) {
                break;
            }
            frame.variables.truncate(outer);
        }
        Ok(Flow::Onward)
    }
}

type Turns = Box<dyn Iterator<Item = (Value, Value)>>;

/// The keys and items that `range` visits.
fn turns(subject: Value, wants_keys: bool) -> Result<Turns, Fault> {
    if let Some(list) = subject.as_list()? {
        let turn = move |index| Some((Value::count(index), list.get(index)?));
        return Ok(Box::new((0..usize::MAX).map_while(turn)));
    }
    Ok(match subject {
        Value::Absent | Value::Nil => Box::new(std::iter::empty()),
        Value::Map(map) => {
            // A list, unlike a bare vector, counts against the memory limit while the loop runs.
            let flat = map.snapshot().into_iter().flat_map(|(k, v)| [k.into(), v]);
            let flat = super::List::new(super::ListType::Any, flat);
            let turn = move |index| flat.get(index).zip(flat.get(index + 1));
            Box::new((0..usize::MAX).step_by(2).map_while(turn))
        }
        Value::Int(..) | Value::Uint(..) if wants_keys => {
            return Err("`range` over a number has only one variable".into());
        }
        Value::Int(end, of) => Box::new((0..end).map(move |n| (Value::Nil, Value::Int(n, of)))),
        Value::Uint(end, of) => Box::new((0..end).map(move |n| (Value::Nil, Value::Uint(n, of)))),
        other => return Err(format!("`range` cannot iterate over {}", other.described()).into()),
    })
}
