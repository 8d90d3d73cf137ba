//! Reads the format string of `printf`. A mistake in it is reported in the result, as in Go.

use super::{
    super::{number, text},
    Flags, Spec, typed, write,
};
use crate::template::{budget, error::Fault, value::Value};

/// The widest field and the longest precision that Go takes.
const LARGEST: usize = 1_000_000;

pub fn printf(format: &[u8], values: &[Value]) -> Result<Vec<u8>, Fault> {
    let mut printer = Printer {
        out: Vec::with_capacity(format.len() + 32),
        rest: format,
        values,
        next: 0,
        indexed: false,
        bad_index: false,
    };
    while let Some((plain, rest)) = text::cut(printer.rest, b'%') {
        printer.out.extend_from_slice(plain);
        printer.rest = rest;
        printer.directive()?;
    }
    printer.finish()
}

struct Printer<'a> {
    out: Vec<u8>,
    rest: &'a [u8],
    values: &'a [Value],
    next: usize,
    /// Whether a directive has chosen its argument, as in `%[2]s`. Then none counts as left over.
    indexed: bool,
    bad_index: bool,
}

impl Printer<'_> {
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.rest.first() == Some(&byte);
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn directive(&mut self) -> Result<(), Fault> {
        budget::step()?;
        budget::text(self.out.len())?;
        self.bad_index = false;
        let mut spec = self.layout();
        let Some((verb, length)) = text::first_rune(self.rest) else {
            self.out.extend(b"%!(NOVERB)");
            return Ok(());
        };
        self.rest = &self.rest[length..];
        if matches!(verb, 'v' | 'w') {
            let meanings = [
                (Flags::SHARP, Flags::GO_SYNTAX),
                (Flags::PLUS, Flags::FIELD_NAMES),
            ];
            for (flag, meaning) in meanings {
                if spec.has(flag) {
                    spec = spec.without(flag).with(meaning);
                }
            }
        }
        match self.values.get(self.next) {
            _ if verb == '%' => self.out.push(b'%'),
            _ if self.bad_index => self.out.extend(format!("%!{verb}(BADINDEX)").bytes()),
            None => self.out.extend(format!("%!{verb}(MISSING)").bytes()),
            Some(value) => {
                self.next += 1;
                write(&mut self.out, value, spec.verb(verb), 0)?;
            }
        }
        Ok(())
    }

    /// All between the `%` and the verb.
    fn layout(&mut self) -> Spec {
        let mut spec = Spec::PLAIN;
        while let Some(flag) = self.flag() {
            spec = spec.with(flag);
        }
        let mut after_index = self.index();
        if self.eat(b'*') {
            after_index = false;
            match self.star() {
                Some((true, width)) => {
                    spec = Spec { width, ..spec }
                        .with(Flags::LEFT)
                        .without(Flags::ZERO);
                }
                Some((false, width)) => spec.width = width,
                None => self.out.extend(b"%!(BADWIDTH)"),
            }
        } else if let Some(width) = self.number() {
            spec.width = width;
            self.bad_index |= after_index;
        }
        if self.rest.len() > 1 && self.eat(b'.') {
            self.bad_index |= after_index;
            after_index = self.index();
            if self.eat(b'*') {
                after_index = false;
                match self.star() {
                    Some((false, precision)) => spec.precision = Some(precision),
                    _ => self.out.extend(b"%!(BADPREC)"),
                }
            } else {
                spec.precision = Some(self.number().unwrap_or_default());
            }
        }
        if !after_index {
            self.index();
        }
        spec
    }

    fn flag(&mut self) -> Option<u8> {
        let flag = match self.rest.first()? {
            b'-' => Flags::LEFT,
            b'0' => Flags::ZERO,
            b'+' => Flags::PLUS,
            b' ' => Flags::SPACE,
            b'#' => Flags::SHARP,
            _ => return None,
        };
        self.rest = &self.rest[1..];
        Some(flag)
    }

    /// A number that is far too large swallows the rest of the format.
    fn number(&mut self) -> Option<usize> {
        let mut number = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest {
            if number > Some(LARGEST) {
                self.rest = &[];
                return None;
            }
            number = Some(number.unwrap_or(0) * 10 + usize::from(digit - b'0'));
            self.rest = rest;
        }
        number
    }

    /// Takes a width or precision from the arguments: whether it is negative, and its size.
    fn star(&mut self) -> Option<(bool, usize)> {
        let value = self.values.get(self.next)?;
        self.next += 1;
        let number = match *value {
            Value::Int(number, _) => number,
            Value::Uint(number, _) => number.try_into().ok()?,
            _ => return None,
        };
        let size = number::unsigned(number.saturating_abs()).filter(|size| *size <= LARGEST)?;
        Some((number < 0, size))
    }

    /// Reads `[n]`, and says whether it was there and well formed.
    fn index(&mut self) -> bool {
        if !self.eat(b'[') {
            return false;
        }
        self.indexed = true;
        let mut position = None;
        if let Some((inside, rest)) = text::cut(self.rest, b']').filter(|_| self.rest.len() > 1) {
            self.rest = inside;
            position = self.number().filter(|_| self.rest.is_empty());
            self.rest = rest;
        }
        match position {
            Some(position) if (1..=self.values.len()).contains(&position) => {
                self.next = position - 1;
            }
            _ => self.bad_index = true,
        }
        position.is_some()
    }

    fn finish(mut self) -> Result<Vec<u8>, Fault> {
        self.out.extend_from_slice(self.rest);
        let unused = self.values.get(self.next..).unwrap_or_default();
        if !self.indexed && !unused.is_empty() {
            for (index, value) in unused.iter().enumerate() {
                self.out
                    .extend(if index == 0 { "%!(EXTRA " } else { ", " }.bytes());
                typed(&mut self.out, value, Spec::PLAIN)?;
            }
            self.out.push(b')');
        }
        Ok(self.out)
    }
}
