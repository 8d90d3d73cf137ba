//! Parses the block structure: `define`, `if`, `with`, `range`, `template` and `block`.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{
    Node, Parsed, Source, Span, Text, Tree, Variable,
    lex::{Kind, Lexer, Piece, Token},
};
use crate::template::{
    budget::{Claim, NESTING},
    error::Error,
    go::{quote, text},
};

/// About how many bytes of tree a token becomes.
const TOKEN: usize = 150;

pub(super) type Parsing<T> = Result<T, Error>;

/// Unknown functions and variables are errors here, even in a branch that never runs.
pub fn parse(source: Source) -> Parsing<Parsed> {
    let source = Arc::new(source);
    let mut parser = Parser {
        source: &source,
        lexer: Lexer::new(&source),
        tokens: Vec::new(),
        names: FxHashMap::from_iter([(&b"$"[..], Variable::ROOT)]),
        declared: vec![Variable::ROOT],
        definitions: FxHashMap::default(),
        size: Claim::default(),
        loops: 0,
        depth: 0,
    };
    let (nodes, closer) = parser.nodes()?;
    if let Closer::End(span) | Closer::Else(span) = closer {
        let word = source.excerpt(span);
        return Err(source.malformed(span.start, format!("`{word}` has no block to belong to")));
    }
    Ok(Parsed {
        body: parser.tree(nodes),
        definitions: parser.definitions.into_iter().collect(),
        size: parser.size.bytes() + source.text.len(),
    })
}

pub(super) struct Parser<'a> {
    pub source: &'a Arc<Source>,
    lexer: Lexer<'a>,
    /// What is left of the current action, in reverse.
    pub tokens: Vec<Token>,
    pub names: FxHashMap<&'a [u8], Variable>,
    pub declared: Vec<Variable>,
    definitions: FxHashMap<Text, Arc<Tree>>,
    size: Claim,
    loops: usize,
    depth: usize,
}

/// What ended a run of nodes. After `Else`, the rest of its action is still to be read.
enum Closer {
    End(Span),
    Else(Span),
    EndOfSource,
}

impl<'a> Parser<'a> {
    pub fn peek(&self) -> Token {
        self.tokens.last().copied().unwrap_or(Token {
            kind: Kind::End,
            span: Span { start: 0, end: 0 },
            spaced: false,
        })
    }

    /// Never moves past the end of the action.
    pub fn take(&mut self) -> Token {
        let token = self.peek();
        if token.kind != Kind::End {
            self.tokens.pop();
        }
        token
    }

    pub fn text(&self, token: Token) -> &'a [u8] {
        self.source.slice(token.span)
    }

    pub fn unexpected(&self, token: Token) -> Error {
        let message = match token.kind {
            Kind::End => "the action ends too early".to_owned(),
            Kind::String => "unexpected string".to_owned(),
            _ => format!("unexpected `{}`", self.source.excerpt(token.span)),
        };
        self.source.malformed(token.span.start, message)
    }

    pub fn nested<T>(
        &mut self,
        at: Span,
        inner: impl FnOnce(&mut Self) -> Parsing<T>,
    ) -> Parsing<T> {
        if self.depth == NESTING {
            let message = format!("blocks and parentheses are nested more than {NESTING} deep");
            return Err(self.source.malformed(at.start, message));
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    pub fn string(&self, token: Token) -> Parsing<Text> {
        let text = quote::unquote(self.text(token));
        let invalid = || (self.source).malformed(token.span.start, "invalid escape in a string");
        text.map(|text| Text::from(&*text)).ok_or_else(invalid)
    }

    fn end_of_action(&mut self) -> Parsing<()> {
        match self.take() {
            token if token.kind == Kind::End => Ok(()),
            token => Err(self.unexpected(token)),
        }
    }

    fn tree(&self, nodes: Vec<Node>) -> Arc<Tree> {
        Arc::new(Tree {
            source: Arc::clone(self.source),
            nodes,
        })
    }

    fn nodes(&mut self) -> Parsing<(Vec<Node>, Closer)> {
        let mut nodes = Vec::new();
        while let Some(piece) = self.lexer.next()? {
            match piece {
                Piece::Text(span) => {
                    nodes.push(Node::Text(span));
                    continue;
                }
                Piece::Action(tokens) => self.tokens = tokens,
            }
            self.size.grow(self.tokens.len() * TOKEN).map_err(|limit| {
                (self.source).malformed(self.peek().span.start, limit.to_string())
            })?;
            let first = self.take();
            nodes.push(match self.text(first) {
                b"end" => {
                    return self
                        .end_of_action()
                        .map(|()| (nodes, Closer::End(first.span)));
                }
                b"else" => return Ok((nodes, Closer::Else(first.span))),
                b"define" if self.depth == 0 => {
                    let name = self.template_name()?;
                    self.end_of_action()?;
                    self.definition(first, name)?;
                    continue;
                }
                b"if" | b"with" => self.scoped(first, Self::choice)?,
                b"range" => self.scoped(first, Self::range)?,
                b"template" | b"block" => self.template(first)?,
                b"break" => self.jump(first, Node::Break)?,
                b"continue" => self.jump(first, Node::Continue)?,
                _ => {
                    self.tokens.push(first);
                    Node::Action(self.pipeline(Kind::End, 1)?)
                }
            });
        }
        Ok((nodes, Closer::EndOfSource))
    }

    fn scoped(
        &mut self,
        keyword: Token,
        block: fn(&mut Self, Token) -> Parsing<Node>,
    ) -> Parsing<Node> {
        let outer = self.declared.len();
        let node = self.nested(keyword.span, |parser| block(parser, keyword));
        self.declared.truncate(outer);
        node
    }

    /// The nodes up to `end` or `else`, and where that `else` is.
    fn section(&mut self, keyword: Token) -> Parsing<(Vec<Node>, Option<Span>)> {
        match self.nodes()? {
            (nodes, Closer::End(_)) => Ok((nodes, None)),
            (nodes, Closer::Else(span)) => Ok((nodes, Some(span))),
            (_, Closer::EndOfSource) => {
                let message = format!("this `{}` has no `end`", text::lossy(self.text(keyword)));
                Err(self.source.malformed(keyword.span.start, message))
            }
        }
    }

    fn last_section(&mut self, keyword: Token) -> Parsing<Vec<Node>> {
        match self.section(keyword)? {
            (nodes, None) => Ok(nodes),
            (_, Some(span)) => {
                Err((self.source).malformed(span.start, "expected `end`, not `else`"))
            }
        }
    }

    fn choice(&mut self, keyword: Token) -> Parsing<Node> {
        let mut arms = Vec::new();
        let otherwise = loop {
            let condition = self.pipeline(Kind::End, 1)?;
            let (body, more) = self.section(keyword)?;
            arms.push((condition, body));
            if more.is_none() {
                break Vec::new();
            }
            if self.text(self.peek()) != self.text(keyword) {
                self.end_of_action()?;
                break self.last_section(keyword)?;
            }
            self.take();
        };
        Ok(Node::Choice {
            sets_dot: self.text(keyword) == b"with",
            arms,
            otherwise,
        })
    }

    fn range(&mut self, keyword: Token) -> Parsing<Node> {
        let over = self.pipeline(Kind::End, 2)?;
        self.loops += 1;
        let (body, more) = self.section(keyword)?;
        self.loops -= 1;
        let mut otherwise = Vec::new();
        if more.is_some() {
            self.end_of_action()?;
            otherwise = self.last_section(keyword)?;
        }
        Ok(Node::Range {
            over,
            body,
            otherwise,
        })
    }

    fn jump(&mut self, keyword: Token, node: Node) -> Parsing<Node> {
        self.end_of_action()?;
        if self.loops > 0 {
            return Ok(node);
        }
        let message = format!("`{}` outside `range`", text::lossy(self.text(keyword)));
        Err(self.source.malformed(keyword.span.start, message))
    }

    fn template_name(&mut self) -> Parsing<Text> {
        let token = self.take();
        if token.kind == Kind::String {
            return self.string(token);
        }
        let message = "a template's name must be a quoted string; `include` takes a computed one";
        Err(self.source.malformed(token.span.start, message))
    }

    fn template(&mut self, keyword: Token) -> Parsing<Node> {
        let span = keyword.span.to(self.peek().span);
        let name = self.template_name()?;
        let defines = self.text(keyword) == b"block";
        let mut argument = None;
        if defines || self.peek().kind != Kind::End {
            argument = Some(self.pipeline(Kind::End, 1)?);
        }
        if defines {
            self.definition(keyword, name.clone())?;
        }
        Ok(Node::Template {
            name,
            argument,
            span,
        })
    }

    /// A definition sees none of the variables and loops around it.
    fn definition(&mut self, keyword: Token, name: Text) -> Parsing<()> {
        let declared = std::mem::replace(&mut self.declared, vec![Variable::ROOT]);
        let loops = std::mem::take(&mut self.loops);
        let nodes = self.nested(keyword.span, |parser| parser.last_section(keyword))?;
        (self.declared, self.loops) = (declared, loops);
        let tree = self.tree(nodes);
        if (self.definitions.get(&name)).is_none_or(|earlier| earlier.is_blank()) {
            self.definitions.insert(name, tree);
        } else if !tree.is_blank() {
            let name = text::lossy(&name);
            let message = format!("template {name:?} is defined twice in this file");
            return Err(self.source.malformed(keyword.span.start, message));
        }
        Ok(())
    }
}
