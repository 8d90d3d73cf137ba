//! Follows the user's values through templates, taking every branch once.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    calls::{self, Argument},
    flow::{self, Flow, Flows},
};
use crate::template::{
    lossy,
    syntax::{Command, Literal, Node, Operand, Pipeline, Source, Span, Term, Tree, Variable},
};

/// Past this much work, nothing is reported.
const STEPS: usize = 5_000_000;

pub struct Tracer<'v> {
    pub flows: Flows<'v>,
    /// All that have a name, since it does not matter here which of them wins.
    pub templates: BTreeMap<String, Vec<Arc<Tree>>>,
    /// Each template that has been called, with its scope and its dot.
    called: BTreeSet<(String, usize, Flow)>,
    /// A call gives only text, so it can be followed later, and the stack stays shallow.
    waiting: Vec<(String, usize, Flow)>,
    /// The constants that may be given to `tpl`.
    pub texts: BTreeSet<String>,
    /// Whether an `include` has computed the name of a definition.
    pub computes_names: bool,
    steps: usize,
}

struct Frame<'t> {
    source: &'t Source,
    variables: Vec<(Variable, Flow)>,
}

impl<'v> Tracer<'v> {
    pub fn new(flows: Flows<'v>) -> Self {
        Self {
            flows,
            templates: BTreeMap::new(),
            called: BTreeSet::new(),
            waiting: Vec::new(),
            texts: BTreeSet::new(),
            computes_names: false,
            steps: 0,
        }
    }

    /// `None` once the steps are spent.
    pub fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps += steps;
        (self.steps < STEPS).then_some(())
    }

    /// Follows a template, and all that it calls.
    pub fn follow(&mut self, name: &str, dot: Flow) -> Option<()> {
        self.call(name, dot);
        while let Some((name, scope, dot)) = self.waiting.pop() {
            self.flows.current = scope;
            for tree in self.templates.get(&name).cloned().unwrap_or_default() {
                let variables = vec![(Variable::ROOT, dot.clone())];
                let mut frame = Frame {
                    source: &tree.source,
                    variables,
                };
                self.block(&mut frame, &tree.nodes, &dot)?;
            }
        }
        self.spend(1)
    }

    fn call(&mut self, name: &str, dot: Flow) {
        let call = (name.to_owned(), self.flows.current, dot);
        if self.called.insert(call.clone()) {
            self.waiting.push(call);
        }
    }

    fn block(&mut self, frame: &mut Frame, nodes: &[Node], dot: &Flow) -> Option<()> {
        let start = frame.variables.len();
        for node in nodes {
            let outer = frame.variables.len();
            match node {
                Node::Text(_) | Node::Break | Node::Continue => {}
                Node::Action(pipeline) => {
                    let flow = self.pipeline(frame, pipeline, dot)?;
                    if pipeline.variables.is_empty() {
                        self.flows.consume(&flow);
                    }
                    continue;
                }
                Node::Template { name, argument, .. } => {
                    let flow = match argument {
                        Some(pipeline) => self.pipeline(frame, pipeline, dot)?,
                        None => Flow::new(),
                    };
                    self.call(&lossy(name), flow);
                    continue;
                }
                Node::Choice {
                    sets_dot,
                    arms,
                    otherwise,
                } => {
                    for (condition, body) in arms {
                        let flow = self.pipeline(frame, condition, dot)?;
                        self.block(frame, body, if *sets_dot { &flow } else { dot })?;
                    }
                    self.block(frame, otherwise, dot)?;
                }
                Node::Range {
                    over,
                    body,
                    otherwise,
                } => {
                    let subject = self.commands(frame, &over.commands, dot)?;
                    let items = self.flows.items(&subject);
                    frame.bind(over, &items);
                    let before = frame.variables.clone();
                    self.block(frame, body, &items)?;
                    // The next turn sees what this one has assigned.
                    if frame.variables != before {
                        self.block(frame, body, &items)?;
                    }
                    self.block(frame, otherwise, dot)?;
                }
            }
            frame.variables.truncate(outer);
        }
        frame.variables.truncate(start);
        self.spend(1 + start)
    }

    fn pipeline(&mut self, frame: &mut Frame, pipeline: &Pipeline, dot: &Flow) -> Option<Flow> {
        let flow = self.commands(frame, &pipeline.commands, dot)?;
        frame.bind(pipeline, &flow);
        Some(flow)
    }

    fn commands(&mut self, frame: &mut Frame, commands: &[Command], dot: &Flow) -> Option<Flow> {
        let mut piped = None;
        for Command {
            head,
            arguments,
            span,
        } in commands
        {
            let arguments =
                (arguments.iter()).map(|one| self.operand(frame, one, &[], one.span, dot));
            let mut arguments: Vec<_> = arguments.collect::<Option<_>>()?;
            arguments.extend(piped);
            piped = Some(self.operand(frame, head, &arguments, *span, dot)?);
        }
        Some(piped.unwrap_or_default().flow)
    }

    fn operand(
        &mut self,
        frame: &mut Frame,
        operand: &Operand,
        arguments: &[Argument],
        command: Span,
        dot: &Flow,
    ) -> Option<Argument> {
        let (source, mut found) = (frame.source, Argument::default());
        match &operand.term {
            Term::Dot => found.flow.clone_from(dot),
            Term::Variable(name) => found.flow = frame.variable(*name).cloned().unwrap_or_default(),
            Term::Constant(Literal::Str(text)) => {
                let text = lossy(text).into_owned();
                self.spend(text.len() / 16)?;
                self.flows.reads.note_words(&text);
                self.texts.extend(text.contains("{{").then(|| text.clone()));
                found.text = Some(text);
            }
            Term::Nil | Term::Constant(_) | Term::Number(_) => {}
            Term::Group(inner) => {
                found.flow = self.pipeline(frame, inner, dot)?;
                found.is_new = inner
                    .commands
                    .last()
                    .is_some_and(|last| makes_a_map(source, &last.head));
            }
            Term::Function(_) => {
                found.is_new = makes_a_map(source, operand);
                found.flow = match (&*function_name(source, operand), arguments) {
                    (
                        "include",
                        [
                            Argument {
                                text: Some(name), ..
                            },
                            given,
                        ],
                    ) => {
                        self.call(name, given.flow.clone());
                        Flow::new()
                    }
                    (function, arguments) => {
                        // Files, whose names start with `BasePath`, are all followed anyway.
                        self.computes_names |= function == "include"
                            && !lossy(source.slice(command)).contains("BasePath");
                        calls::call(&mut self.flows, function, arguments)
                    }
                };
            }
        }
        for field in &operand.fields {
            found.flow = self.flows.field(&found.flow, &lossy(source.slice(*field)));
            found.is_new = false;
        }
        self.spend(1 + flow::size(&found.flow))?;
        Some(found)
    }
}

impl Frame<'_> {
    fn variable(&mut self, name: Variable) -> Option<&mut Flow> {
        let found = self.variables.iter_mut().rfind(|(own, _)| *own == name);
        found.map(|(_, flow)| flow)
    }

    /// An assignment may lie in a branch that is not taken, so the old flow stays.
    fn bind(&mut self, pipeline: &Pipeline, flow: &Flow) {
        for (position, name) in pipeline.variables.iter().rev().enumerate() {
            // The first of two is a key.
            let flow = if position == 0 {
                flow.clone()
            } else {
                Flow::new()
            };
            match self.variable(*name).filter(|_| pipeline.assigns) {
                Some(held) => held.extend(flow),
                None => self.variables.push((*name, flow)),
            }
        }
    }
}

fn function_name(source: &Source, operand: &Operand) -> String {
    let written = source.slice(operand.span).iter().copied();
    written
        .take_while(u8::is_ascii_alphanumeric)
        .map(char::from)
        .collect()
}

fn makes_a_map(source: &Source, operand: &Operand) -> bool {
    matches!(operand.term, Term::Function(_))
        && ["dict", "deepCopy", "mustDeepCopy", "fromYaml", "fromJson"]
            .contains(&&*function_name(source, operand))
}
