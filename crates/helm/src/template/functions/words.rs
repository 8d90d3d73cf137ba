//! Sprig's functions that shorten and wrap prose.

use super::{
    Function, Outcome,
    Param::{Int, Text},
    pure,
};
use crate::template::{go::number, value::Value};

const DOTS: &[u8] = b"...";

pub const FUNCTIONS: &[Function] = &[
    pure("abbrev", &[Int, Text], |a| {
        Ok(abbreviate(a.bytes(1), 0, a.int(0)))
    }),
    pure("abbrevboth", &[Int, Int, Text], |a| {
        Ok(abbreviate(a.bytes(2), a.int(0), a.int(1)))
    }),
    pure("wrap", &[Int, Text], |a| {
        wrap(a.bytes(1), a.int(0), b"", false)
    }),
    pure("wrapWith", &[Int, Text, Text], |a| {
        wrap(a.bytes(2), a.int(0), a.bytes(1), true)
    }),
    pure("nospace", &[Text], |a| {
        let kept: String = latin1(a.bytes(0)).filter(|c| !c.is_whitespace()).collect();
        let changed = kept.chars().count() < a.bytes(0).len();
        Ok(if changed {
            kept.into()
        } else {
            a.get(0).clone()
        })
    }),
    pure("initials", &[Text], |a| {
        let words: String = latin1(a.bytes(0)).collect();
        let initials = words
            .split_whitespace()
            .filter_map(|word| word.chars().next());
        Ok(initials.collect::<String>().into())
    }),
];

/// Sprig takes each byte for a character here, which garbles all but ASCII.
fn latin1(content: &[u8]) -> impl Iterator<Item = char> {
    content.iter().copied().map(char::from)
}

/// Shortens to `width` bytes, with dots for what is left out, and keeps the byte at `offset` in view.
fn abbreviate(content: &[u8], offset: i64, width: i64) -> Value {
    let least = if offset > 0 { 7 } else { 4 };
    let [offset, width] = [offset, width].map(|n| number::unsigned(n).unwrap_or_default());
    if width < least || content.len() <= width {
        return content.into();
    }
    let room = width - DOTS.len();
    let rest = &content[offset.min(content.len() - room)..];
    if content.len() - rest.len() <= 4 {
        [&content[..room], DOTS].concat().into()
    } else if rest.len() > room {
        [DOTS, &rest[..room - DOTS.len()], DOTS].concat().into()
    } else {
        [DOTS, rest].concat().into()
    }
}

fn wrap(mut rest: &[u8], width: i64, newline: &[u8], breaks_words: bool) -> Outcome {
    let width = number::unsigned(width).unwrap_or_default().max(1);
    let mut finished = false;
    let lines = std::iter::from_fn(|| {
        while rest.len() > width && rest[0] == b' ' {
            rest = &rest[1..];
        }
        let cut = rest
            .get(..=width)
            .and_then(|window| match memchr::memrchr(b' ', window) {
                Some(space) => Some((space, 1)),
                None if breaks_words => Some((width, 0)),
                None => memchr::memchr(b' ', rest).map(|space| (space, 1)),
            });
        let Some((end, gap)) = cut else {
            return (!std::mem::replace(&mut finished, true)).then_some(Ok(rest));
        };
        let line = &rest[..end];
        rest = &rest[end + gap..];
        Some(Ok(line))
    });
    let newline = if newline.is_empty() { b"\n" } else { newline };
    Ok(super::strings::joined(lines, newline)?.into())
}
