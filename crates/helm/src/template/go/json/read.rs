//! Reads JSON into template values. Every number becomes a float.

use super::super::{quote, text};
use crate::template::{
    budget,
    error::Fault,
    value::{Map, MapType, Value},
};

/// A `Fault::Invalid` holds Go's own message.
pub fn read(source: &[u8]) -> Result<Value, Fault> {
    let mut reader = Reader { rest: source };
    let value = reader.value(0)?;
    match reader.next_token() {
        Ok(byte) => Err(invalid(byte, "after top-level value")),
        Err(_) => Ok(value),
    }
}

fn invalid(byte: u8, context: &str) -> Fault {
    let quoted = quote::quote_with(char::from(byte).to_string().as_bytes(), b'\'', false);
    format!("invalid character {} {context}", text::lossy(&quoted)).into()
}

struct Reader<'a> {
    rest: &'a [u8],
}

impl Reader<'_> {
    /// Go finds the end of the input inside a literal by trying a space there.
    fn peek(&self) -> u8 {
        self.rest.first().copied().unwrap_or(b' ')
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.rest.first().is_some_and(|byte| any_of.contains(byte));
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    /// The next byte that is not space, unread.
    fn next_token(&mut self) -> Result<u8, Fault> {
        while self.eat(b" \t\r\n") {}
        Ok(*self.rest.first().ok_or("unexpected end of JSON input")?)
    }

    fn expect(&mut self, any_of: &[u8], context: &str) -> Result<u8, Fault> {
        let byte = self.peek();
        self.eat(any_of)
            .then_some(byte)
            .ok_or_else(|| invalid(byte, context))
    }

    fn punctuation(&mut self, any_of: &[u8], context: &str) -> Result<u8, Fault> {
        self.next_token()?;
        self.expect(any_of, context)
    }

    fn value(&mut self, depth: usize) -> Result<Value, Fault> {
        let inner = budget::descend(depth)?;
        match self.next_token()? {
            b'-' | b'0'..=b'9' => self.number(),
            b't' => self.word("true", true.into()),
            b'f' => self.word("false", false.into()),
            b'n' => self.word("null", Value::Nil),
            _ => match self.expect(b"\"[{", "looking for beginning of value")? {
                b'"' => Ok(self.string()?.into()),
                b'[' => self.array(inner),
                _ => self.object(inner),
            },
        }
    }

    fn word(&mut self, word: &str, value: Value) -> Result<Value, Fault> {
        for letter in word.bytes() {
            if !self.eat(&[letter]) {
                let context = format!("in literal {word} (expecting '{}')", char::from(letter));
                return Err(invalid(self.peek(), &context));
            }
        }
        Ok(value)
    }

    fn digits(&mut self, context: &str) -> Result<(), Fault> {
        self.expect(b"0123456789", context)?;
        while self.eat(b"0123456789") {}
        Ok(())
    }

    fn number(&mut self) -> Result<Value, Fault> {
        let start = self.rest;
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits("in numeric literal")?;
        }
        if self.eat(b".") {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits("in exponent of numeric literal")?;
        }
        let literal = text::lossy(&start[..start.len() - self.rest.len()]);
        let finite = literal.parse().ok().filter(|value: &f64| value.is_finite());
        let too_large = || Fault::Unsupported("a number beyond a float64 is not supported".into());
        finite.map(Value::Float).ok_or_else(too_large)
    }

    fn string(&mut self) -> Result<Vec<u8>, Fault> {
        let mut out = Vec::new();
        loop {
            let (rune, length) =
                text::first_rune(self.rest).ok_or("unexpected end of JSON input")?;
            let byte = self.peek();
            self.rest = &self.rest[length..];
            match byte {
                b'"' => return Ok(out),
                ..b' ' => return Err(invalid(byte, "in string literal")),
                b'\\' => text::push(&mut out, self.escape()?),
                _ => text::push(&mut out, rune),
            }
        }
    }

    fn escape(&mut self) -> Result<char, Fault> {
        Ok(
            match self.expect(b"\"\\/bfnrtu", "in string escape code")? {
                b'b' => '\u{8}',
                b'f' => '\u{c}',
                b'n' => '\n',
                b'r' => '\r',
                b't' => '\t',
                b'u' => {
                    let first = self.code_unit()?;
                    char::from_u32(first.into()).unwrap_or_else(|| self.surrogate_pair(first))
                }
                literal => literal.into(),
            },
        )
    }

    fn code_unit(&mut self) -> Result<u16, Fault> {
        (0..4).try_fold(0, |sum, _| {
            let context = "in \\u hexadecimal character escape";
            let digit = self.expect(b"0123456789abcdefABCDEF", context)?;
            Ok(sum << 4 | u16::from((digit & 0xf) + (digit >> 6) * 9))
        })
    }

    /// Half of a pair, alone, reads as U+FFFD.
    fn surrogate_pair(&mut self, first: u16) -> char {
        let pair = self.rest.strip_prefix(b"\\u").and_then(|rest| {
            let mut ahead = Self { rest };
            let rune = char::decode_utf16([first, ahead.code_unit().ok()?]).next()?;
            Some((rune.ok()?, ahead))
        });
        pair.map_or(char::REPLACEMENT_CHARACTER, |(rune, ahead)| {
            *self = ahead;
            rune
        })
    }

    fn array(&mut self, depth: usize) -> Result<Value, Fault> {
        let mut items = Vec::new();
        self.next_token()?;
        let mut ended = self.eat(b"]");
        while !ended {
            items.push(self.value(depth)?);
            budget::items(items.len())?;
            ended = self.punctuation(b",]", "after array element")? == b']';
        }
        Ok(Value::list(items))
    }

    fn object(&mut self, depth: usize) -> Result<Value, Fault> {
        let map = Map::empty(MapType::Any);
        self.next_token()?;
        let mut ended = self.eat(b"}");
        while !ended {
            self.punctuation(b"\"", "looking for beginning of object key string")?;
            let key = self.string()?;
            self.punctuation(b":", "after object key")?;
            map.insert(key.as_slice().into(), self.value(depth)?);
            ended = self.punctuation(b",}", "after object key:value pair")? == b'}';
        }
        Ok(map.into())
    }
}
