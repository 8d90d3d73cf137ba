//! Splits a source into text and actions, and each action into tokens.

use memchr::memmem;

use super::{Source, Span};
use crate::template::{budget, error::Error, go::text};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A keyword, a function, `true`, `false` or `nil`.
    Word,
    Dot,
    Field,
    Variable,
    Number,
    Character,
    String,
    Declare,
    Assign,
    Comma,
    Pipe,
    Open,
    Close,
    /// The `}}` that ends every action.
    End,
}

#[derive(Debug, Clone, Copy)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
    /// Space separates operands, and its absence chains fields.
    pub spaced: bool,
}

pub enum Piece {
    Text(Span),
    /// The tokens in reverse, so that the parser pops them.
    Action(Vec<Token>),
}

pub struct Lexer<'a> {
    source: &'a Source,
    opening: memmem::Finder<'static>,
    at: usize,
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

fn is_word(rune: char) -> bool {
    rune == '_' || text::is_letter(rune) || text::is_digit(rune)
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self {
            source,
            opening: memmem::Finder::new("{{"),
            at: 0,
        }
    }

    fn rest(&self) -> &'a [u8] {
        self.source.text.get(self.at..).unwrap_or_default()
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|byte| wanted(**byte)).count();
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|b| any_of.contains(b));
        self.at += usize::from(found);
        found
    }

    /// The next piece, with comments and trimmed space left out.
    pub fn next(&mut self) -> Result<Option<Piece>, Error> {
        while !self.rest().is_empty() {
            let (start, rest) = (self.at, self.rest());
            let length = self.opening.find(rest).unwrap_or(rest.len());
            let (mut plain, action) = rest.split_at(length);
            let trims = matches!(action, [_, _, b'-', space, ..] if is_space(*space));
            while let (true, [before @ .., b' ' | b'\t' | b'\r' | b'\n']) = (trims, plain) {
                plain = before;
            }
            self.at += length;
            if !plain.is_empty() {
                let end = start + plain.len();
                return Ok(Some(Piece::Text(Span { start, end })));
            }
            let opened = self.at;
            self.at += if trims { 4 } else { 2 };
            if !self.rest().starts_with(b"/*") {
                return self.action(opened).map(|a| Some(Piece::Action(a)));
            }
            self.comment(opened)?;
        }
        Ok(None)
    }

    fn comment(&mut self, opened: usize) -> Result<(), Error> {
        self.at += 2;
        let length = memmem::find(self.rest(), b"*/")
            .ok_or_else(|| self.source.malformed(opened, "unclosed comment"))?;
        self.at += length + 2;
        if self.closes() {
            return Ok(());
        }
        let message = "a comment must end with `*/}}` or `*/ -}}`";
        Err(self.source.malformed(self.at, message))
    }

    /// Takes the closing delimiter, if it is next, and the space that it trims.
    fn closes(&mut self) -> bool {
        match self.rest() {
            [b'}', b'}', ..] => self.at += 2,
            [space, b'-', b'}', b'}', ..] if is_space(*space) => {
                self.at += 4;
                self.skip_while(is_space);
            }
            _ => return false,
        }
        true
    }

    fn action(&mut self, opened: usize) -> Result<Vec<Token>, Error> {
        let mut tokens = Vec::with_capacity(8);
        let mut spaced = false;
        loop {
            let start = self.at;
            let kind = match self.rest().first() {
                None => return Err(self.source.malformed(opened, "unclosed action")),
                Some(_) if self.closes() => Kind::End,
                Some(&byte) if is_space(byte) => {
                    self.at += 1;
                    spaced = true;
                    continue;
                }
                Some(_) => self.token().map_err(|m| self.source.malformed(start, m))?,
            };
            let (end, spaced) = (self.at, std::mem::take(&mut spaced));
            let span = Span { start, end };
            tokens.push(Token { kind, span, spaced });
            budget::items(tokens.len())
                .map_err(|_| self.source.malformed(opened, "the action is too long"))?;
            if kind == Kind::End {
                tokens.reverse();
                return Ok(tokens);
            }
        }
    }

    fn token(&mut self) -> Result<Kind, String> {
        let (kind, length) = match self.rest() {
            [b':', b'=', ..] => (Kind::Declare, 2),
            [b'=', ..] => (Kind::Assign, 1),
            [b',', ..] => (Kind::Comma, 1),
            [b'|', ..] => (Kind::Pipe, 1),
            [b'(', ..] => (Kind::Open, 1),
            [b')', ..] => (Kind::Close, 1),
            [b'"', ..] => (Kind::String, self.quoted(b'"')?),
            [b'\'', ..] => (Kind::Character, self.quoted(b'\'')?),
            [b'`', raw @ ..] => {
                let length = memchr::memchr(b'`', raw).ok_or("unterminated raw string")?;
                (Kind::String, length + 2)
            }
            [b'.', b'0'..=b'9', ..] | [b'+' | b'-' | b'0'..=b'9', ..] => return Ok(self.number()),
            [b'.', ..] => match self.name(1)? {
                1 => (Kind::Dot, 1),
                length => (Kind::Field, length),
            },
            [b'$', ..] => (Kind::Variable, self.name(1)?),
            _ => match self.name(0)? {
                0 => return Err(self.stray(0)),
                length => (Kind::Word, length),
            },
        };
        self.at += length;
        Ok(kind)
    }

    /// The length of the name that follows a sigil of `length` bytes, with that sigil.
    fn name(&self, mut length: usize) -> Result<usize, String> {
        let rest = self.rest();
        while let Some((_, size)) = text::first_rune(&rest[length..]).filter(|r| is_word(r.0)) {
            length += size;
        }
        match rest[length..] {
            [] | [b'.' | b',' | b'|' | b':' | b'(' | b')', ..] | [b'}', b'}', ..] => Ok(length),
            [byte, ..] if is_space(byte) => Ok(length),
            [b'-', ..] if length > 1 && rest.starts_with(b".") => {
                Err(self.stray(length) + "; use `index` for a key with a dash")
            }
            _ => Err(self.stray(length)),
        }
    }

    fn stray(&self, offset: usize) -> String {
        let rune = text::runes(&self.rest()[offset..]).next();
        format!("unexpected character {:?}", rune.unwrap_or_default())
    }

    fn quoted(&self, quote: u8) -> Result<usize, &'static str> {
        let mut escaped = false;
        let line = self.rest().iter().take_while(|byte| **byte != b'\n');
        for (index, &byte) in line.enumerate().skip(1) {
            if byte == quote && !escaped {
                return Ok(index + 1);
            }
            escaped = byte == b'\\' && !escaped;
        }
        Err("unterminated quoted string")
    }

    /// Takes all that could belong to a number. The parser decides whether it is one.
    fn number(&mut self) -> Kind {
        self.eat(b"+-");
        loop {
            self.skip_while(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
            if !self.eat(b"+-") {
                return Kind::Number;
            }
        }
    }
}
