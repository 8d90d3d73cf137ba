//! The syntax of Go's `text/template`: source text in, trees out.
//!
//! A tree holds no value of a render, so renders on several threads can share it.

mod cache;
mod lex;
mod literal;
mod number;
mod parse;
mod pipeline;

use std::sync::Arc;

pub use cache::Trees;
pub use literal::Literal;
pub use number::Number;
pub use parse::parse;

use super::{
    error::{Error, Fault, Place},
    functions::Function,
    go::text,
};

/// Any bytes, usually UTF-8.
pub type Text = Arc<[u8]>;

/// A template file, or the text given to `tpl`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub name: String,
    pub text: Text,
}

#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    fn to(self, last: Self) -> Self {
        let (start, end) = (self.start, last.end);
        Self { start, end }
    }
}

impl Source {
    pub fn slice(&self, span: Span) -> &[u8] {
        self.text.get(span.start..span.end).unwrap_or_default()
    }

    fn place(&self, offset: usize) -> Place {
        let before = self.text.get(..offset).unwrap_or_default();
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        Place {
            file: self.name.clone(),
            line: memchr::memchr_iter(b'\n', before).count() + 1,
            column: text::runes(&before[line_start..]).count() + 1,
        }
    }

    /// The source of an expression, on one short line.
    pub fn excerpt(&self, span: Span) -> String {
        let source = text::lossy(self.slice(span));
        let mut line = source.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((cut, _)) = line.char_indices().nth(100) {
            line.replace_range(cut.., "...");
        }
        line
    }

    /// An error in the syntax at `offset`.
    fn malformed(&self, offset: usize, message: impl Into<String>) -> Error {
        Error::new(self.place(offset), message.into(), None)
    }

    /// The error of evaluating the expression at `span`.
    pub fn blame(&self, span: Span, fault: impl Into<Fault>) -> Error {
        let place = self.place(span.start);
        match fault.into() {
            Fault::Invalid(message) | Fault::Unsupported(message) => {
                Error::new(place, message, Some(self.excerpt(span)))
            }
            Fault::Limit(limit) => Error::new(place, limit.to_string(), Some(self.excerpt(span))),
            Fault::Refused(message) => Error::new(place, message, None),
            Fault::Nested(error) => error.called_from(place),
        }
    }
}

/// One parsed source: its own body, and the templates that it defines.
pub struct Parsed {
    pub body: Arc<Tree>,
    pub definitions: Vec<(Text, Arc<Tree>)>,
    /// About how many bytes these trees and their source take.
    pub size: usize,
}

pub struct Tree {
    pub source: Arc<Source>,
    pub nodes: Vec<Node>,
}

impl Tree {
    /// A blank definition never replaces another.
    pub fn is_blank(&self) -> bool {
        self.nodes.iter().all(|node| match node {
            Node::Text(span) => text::trim_space(self.source.slice(*span)).is_empty(),
            _ => false,
        })
    }
}

pub enum Node {
    Text(Span),
    Action(Pipeline),
    /// `if` or `with`, with its `else if` or `else with` arms.
    Choice {
        sets_dot: bool,
        arms: Vec<(Pipeline, Vec<Node>)>,
        otherwise: Vec<Node>,
    },
    Range {
        over: Pipeline,
        body: Vec<Node>,
        otherwise: Vec<Node>,
    },
    Template {
        name: Text,
        argument: Option<Pipeline>,
        span: Span,
    },
    Break,
    Continue,
}

pub struct Pipeline {
    pub variables: Vec<Variable>,
    /// Whether the variables are assigned (`=`) rather than declared (`:=`).
    pub assigns: bool,
    pub commands: Vec<Command>,
    pub span: Span,
}

/// A variable's name, numbered while parsing. Whether it is in scope can depend on the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Variable(usize);

impl Variable {
    /// `$`.
    pub const ROOT: Self = Self(0);
}

pub struct Command {
    pub head: Operand,
    pub arguments: Vec<Operand>,
    pub span: Span,
}

/// A term and the chain of fields after it. `.a.b` is the dot with two fields.
pub struct Operand {
    pub term: Term,
    /// Each field's name, without its dot.
    pub fields: Vec<Span>,
    pub span: Span,
}

pub enum Term {
    Dot,
    Nil,
    /// A string or a boolean.
    Constant(Literal),
    Number(Box<Number>),
    Variable(Variable),
    Function(&'static Function),
    Group(Box<Pipeline>),
}
