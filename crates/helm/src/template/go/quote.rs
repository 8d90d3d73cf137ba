//! Go's string and character literals, in both directions.

use std::borrow::Cow;

use super::text;

const ESCAPES: [(u8, u8); 8] = [
    (7, b'a'),
    (8, b'b'),
    (12, b'f'),
    (b'\n', b'n'),
    (b'\r', b'r'),
    (b'\t', b't'),
    (11, b'v'),
    (b'\\', b'\\'),
];

/// `%q`.
pub fn quote(content: &[u8]) -> Vec<u8> {
    quote_with(content, b'"', false)
}

pub fn quote_with(content: &[u8], mark: u8, ascii_only: bool) -> Vec<u8> {
    let mut out = Vec::with_capacity(content.len() + 2);
    out.push(mark);
    for (rune, bytes) in text::spans(content) {
        match *bytes {
            [byte] if byte == mark => out.extend([b'\\', mark]),
            [byte @ b' '..=b'~'] if byte != b'\\' => out.push(byte),
            [byte] => match ESCAPES.iter().find(|(raw, _)| *raw == byte) {
                Some((_, letter)) => out.extend([b'\\', *letter]),
                None => out.extend(format!("\\x{byte:02x}").bytes()),
            },
            _ if !ascii_only && text::is_printable(rune) => out.extend(bytes),
            [_, _, _, _] => out.extend(format!("\\U{:08x}", u32::from(rune)).bytes()),
            _ => out.extend(format!("\\u{:04x}", u32::from(rune)).bytes()),
        }
    }
    out.push(mark);
    out
}

pub fn can_backquote(content: &[u8]) -> bool {
    let fits = |rune: char| rune == '\t' || !rune.is_ascii_control() && !"`\u{feff}".contains(rune);
    str::from_utf8(content).is_ok_and(|content| content.chars().all(fits))
}

/// The content of a `"…"` or backquoted literal.
pub fn unquote(literal: &[u8]) -> Option<Cow<'_, [u8]>> {
    match literal {
        [b'`', raw @ .., b'`'] => Some(raw.iter().copied().filter(|b| *b != b'\r').collect()),
        [b'"', plain @ .., b'"'] if plain.is_ascii() && !plain.contains(&b'\\') => {
            Some(plain.into())
        }
        [b'"', escaped @ .., b'"'] => {
            let (mut rest, mut out) = (escaped, Vec::new());
            while !rest.is_empty() {
                match unit(&mut rest, b'"')? {
                    Unit::Byte(byte) => out.push(byte),
                    Unit::Rune(rune) => text::push(&mut out, rune),
                }
            }
            Some(out.into())
        }
        _ => None,
    }
}

pub fn unquote_character(literal: &[u8]) -> Option<u32> {
    let mut rest = literal.strip_prefix(b"'")?.strip_suffix(b"'")?;
    let code = match unit(&mut rest, b'\'')? {
        Unit::Byte(byte) => byte.into(),
        Unit::Rune(rune) => rune.into(),
    };
    rest.is_empty().then_some(code)
}

enum Unit {
    Byte(u8),
    Rune(char),
}

fn unit(rest: &mut &[u8], mark: u8) -> Option<Unit> {
    let [b'\\', letter, ..] = **rest else {
        let (rune, length) = text::first_rune(rest)?;
        *rest = &rest[length..];
        return Some(Unit::Rune(rune));
    };
    let mut code = |skip: usize, count: usize, radix: u32| {
        let digits = &rest.split_off(..skip + count)?[skip..];
        let add = |sum: u32, byte: &u8| Some(sum * radix + char::from(*byte).to_digit(radix)?);
        digits.iter().try_fold(0, add)
    };
    match letter {
        b'x' => code(2, 2, 16)?.try_into().ok().map(Unit::Byte),
        b'0'..=b'7' => code(1, 3, 8)?.try_into().ok().map(Unit::Byte),
        b'u' => char::from_u32(code(2, 4, 16)?).map(Unit::Rune),
        b'U' => char::from_u32(code(2, 8, 16)?).map(Unit::Rune),
        _ => {
            *rest = &rest[2..];
            let mut escapes = ESCAPES.into_iter().chain([(mark, mark)]);
            escapes.find_map(|(raw, name)| (name == letter).then_some(Unit::Byte(raw)))
        }
    }
}
