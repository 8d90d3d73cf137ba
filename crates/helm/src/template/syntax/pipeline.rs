//! Parses the expressions inside an action.

use super::{
    Command, Literal, Number, Operand, Pipeline, Span, Term, Variable,
    lex::{Kind, Token},
    parse::{Parser, Parsing},
};
use crate::template::{budget, functions, go::text};

impl Parser<'_> {
    /// Reads up to `closer`, and leaves it unread. `range` may declare two variables, all else one.
    pub fn pipeline(&mut self, closer: Kind, most_variables: usize) -> Parsing<Pipeline> {
        let mut span = self.peek().span;
        let (variables, assigns) = self.declarations(most_variables)?;
        let mut commands = Vec::with_capacity(1);
        while commands.is_empty() || self.peek().kind != closer {
            if closer == Kind::Close && self.peek().kind == Kind::End {
                return Err(self.source.malformed(span.start, "unclosed parenthesis"));
            }
            let command = self.command()?;
            let inert = matches!(
                command.head.term,
                Term::Dot | Term::Nil | Term::Constant(_) | Term::Number(_)
            );
            if inert && command.head.fields.is_empty() && !commands.is_empty() {
                let message = "only a function can follow `|`";
                return Err(self.source.malformed(command.span.start, message));
            }
            span = span.to(command.span);
            commands.push(command);
        }
        Ok(Pipeline {
            variables,
            assigns,
            commands,
            span,
        })
    }

    fn declarations(&mut self, most: usize) -> Parsing<(Vec<Variable>, bool)> {
        let mut variables = Vec::new();
        while let [.., operator, name] = self.tokens[..]
            && name.kind == Kind::Variable
            && matches!(operator.kind, Kind::Declare | Kind::Assign | Kind::Comma)
        {
            self.tokens.truncate(self.tokens.len() - 2);
            let variable = self.variable(name);
            self.declared.push(variable);
            variables.push(variable);
            if operator.kind != Kind::Comma {
                return Ok((variables, operator.kind == Kind::Assign));
            }
            if variables.len() == most || self.peek().kind != Kind::Variable {
                return Err(self.unexpected(operator));
            }
        }
        Ok((variables, false))
    }

    fn variable(&mut self, name: Token) -> Variable {
        let unused = Variable(self.names.len());
        *self.names.entry(self.text(name)).or_insert(unused)
    }

    fn command(&mut self) -> Parsing<Command> {
        let head = self.operand()?;
        let mut span = head.span;
        let mut arguments = Vec::new();
        loop {
            let next = self.peek();
            match next.kind {
                Kind::End | Kind::Close => break,
                Kind::Pipe => {
                    self.take();
                    break;
                }
                _ if next.spaced => {
                    let argument = self.operand()?;
                    span = span.to(argument.span);
                    arguments.push(argument);
                }
                _ => return Err(self.unexpected(next)),
            }
        }
        Ok(Command {
            head,
            arguments,
            span,
        })
    }

    fn operand(&mut self) -> Parsing<Operand> {
        let first = self.take();
        let mut span = first.span;
        budget::step().map_err(|limit| self.source.malformed(span.start, limit.to_string()))?;
        let mut fields = Vec::new();
        let without_dot = |Span { start, end }| Span {
            start: start + 1,
            end,
        };
        let term = match first.kind {
            Kind::Field => {
                fields.push(without_dot(first.span));
                Term::Dot
            }
            Kind::Open => {
                let inner = self.nested(span, |parser| parser.pipeline(Kind::Close, 1))?;
                span = span.to(self.take().span);
                Term::Group(Box::new(inner))
            }
            _ => self.simple_term(first)?,
        };
        let has_fields = first.kind == Kind::Field
            || matches!(term, Term::Variable(_) | Term::Function(_) | Term::Group(_));
        while has_fields && self.peek().kind == Kind::Field && !self.peek().spaced {
            let field = self.take().span;
            fields.push(without_dot(field));
            span = span.to(field);
        }
        Ok(Operand { term, fields, span })
    }

    fn simple_term(&mut self, token: Token) -> Parsing<Term> {
        let (source, written) = (self.source, self.text(token));
        let refuse = |what: &str, problem: &str| {
            let message = format!("{what} `{}` {problem}", source.excerpt(token.span));
            source.malformed(token.span.start, message)
        };
        let number = |number: Option<Number>| {
            let term = number.map(|number| Term::Number(Box::new(number)));
            term.ok_or_else(|| refuse("the number", "is malformed or too large"))
        };
        match (token.kind, written) {
            (Kind::Dot, _) => Ok(Term::Dot),
            (Kind::String, _) => Ok(Term::Constant(Literal::Str(self.string(token)?))),
            (Kind::Number, _) => number(Number::parse(&text::lossy(written))),
            (Kind::Character, _) => number(Number::from_character(written)),
            (Kind::Variable, _) => match self.variable(token) {
                known if self.declared.iter().rev().any(|v| *v == known) => {
                    Ok(Term::Variable(known))
                }
                _ => Err(refuse("variable", "is not defined")),
            },
            (Kind::Word, b"nil") => Ok(Term::Nil),
            (Kind::Word, b"true" | b"false") => {
                Ok(Term::Constant(Literal::Bool(written == b"true")))
            }
            (Kind::Word, b"define") => Err(refuse("a", "cannot stand inside another block")),
            (Kind::Word, b"if" | b"else" | b"end" | b"range" | b"with" | b"template") => {
                Err(self.unexpected(token))
            }
            (Kind::Word, _) => functions::find(written)
                .map(Term::Function)
                .ok_or_else(|| refuse("function", "is not defined")),
            _ => Err(self.unexpected(token)),
        }
    }
}
