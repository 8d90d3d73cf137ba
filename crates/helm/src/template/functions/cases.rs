//! Sprig's functions that change the case of letters and the style of names.

use super::{Args, Function, Param::Text, pure};
use crate::template::{
    go::text::{self, to_lower, to_title, to_upper},
    value::Value,
};

pub const FUNCTIONS: &[Function] = &[
    pure("upper", &[Text], |a| {
        Ok(recase(a, |_, rune| to_upper(rune)))
    }),
    pure("lower", &[Text], |a| {
        Ok(recase(a, |_, rune| to_lower(rune)))
    }),
    pure("title", &[Text], |a| {
        Ok(recase(a, |before, rune| {
            if ends_word(before) {
                to_title(rune)
            } else {
                rune
            }
        }))
    }),
    pure("untitle", &[Text], |a| {
        Ok(recase(a, |before, rune| {
            if before.is_whitespace() {
                to_lower(rune)
            } else {
                rune
            }
        }))
    }),
    pure("swapcase", &[Text], |a| Ok(recase(a, swap))),
    pure("camelcase", &[Text], |a| Ok(pascal_case(&a.text(0)).into())),
    pure("snakecase", &[Text], |a| {
        Ok(connected(&a.text(0), '_').into())
    }),
    pure("kebabcase", &[Text], |a| {
        Ok(connected(&a.text(0), '-').into())
    }),
];

/// Maps each character, given the one before it. A space stands before the first.
fn recase(args: Args, change: fn(char, char) -> char) -> Value {
    let runes = text::runes(args.bytes(0));
    let pairs = std::iter::once(' ').chain(runes.clone()).zip(runes);
    pairs
        .map(|(before, rune)| change(before, rune))
        .collect::<String>()
        .into()
}

fn ends_word(rune: char) -> bool {
    rune.is_whitespace() || rune.is_ascii() && !rune.is_ascii_alphanumeric() && rune != '_'
}

fn swap(before: char, rune: char) -> char {
    if text::is_upper(rune) || text::is_title(rune) {
        to_lower(rune)
    } else if !text::is_lower(rune) {
        rune
    } else if before.is_whitespace() {
        to_title(rune)
    } else {
        to_upper(rune)
    }
}

fn is_connector(rune: char) -> bool {
    matches!(rune, '-' | '_') || rune.is_whitespace()
}

/// Between words one connector goes, and each word starts with exactly one capital.
fn pascal_case(name: &str) -> String {
    let words = name.trim_start_matches(is_connector);
    let mut out = name[..name.len() - words.len()].to_owned();
    let mut runes = words.chars();
    let Some(first) = runes.next() else {
        // Sprig repeats the last of a name that is all connectors.
        return name.chars().chain(name.chars().last()).collect();
    };
    out.push(to_upper(first));
    let mut in_capitals = text::is_upper(first);
    for (before, rune) in words.chars().zip(runes) {
        if is_connector(before) && !is_connector(rune) {
            out.pop();
            out.push(to_upper(rune));
            in_capitals = text::is_upper(rune);
        } else {
            in_capitals &= text::is_upper(rune);
            out.push(if in_capitals { to_lower(rune) } else { rune });
        }
    }
    out
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Capitalised,
    Letters,
    Number,
    Connector,
    Punctuation,
    Other,
}

impl Kind {
    fn of(rune: char) -> Self {
        let is_han = matches!(rune, '\u{3400}'..='\u{4d85}' | '\u{4e00}'..='\u{9fcc}' | '\u{20000}'..='\u{2b81d}');
        match rune {
            _ if is_connector(rune) => Self::Connector,
            _ if text::is_punctuation(rune) => Self::Punctuation,
            _ if text::is_upper(rune) => Self::Capitalised,
            _ if text::is_letter(rune) && !is_han => Self::Letters,
            _ if rune.is_numeric() => Self::Number,
            _ => Self::Other,
        }
    }
}

/// The first word of a name: `HTTPServer2` has `HTTP`, `Server` and `2`.
fn first_word(name: &str) -> Option<(Kind, &str)> {
    let run = |from: usize, belongs: &dyn Fn(char) -> bool| {
        name.len() - name[from..].trim_start_matches(belongs).len()
    };
    let first = name.chars().next()?;
    let kind = Kind::of(first);
    let mut end = match kind {
        Kind::Punctuation => run(0, &text::is_punctuation),
        _ => run(0, &|rune| Kind::of(rune) == kind),
    };
    if kind == Kind::Capitalised && name[end..].starts_with(|r| Kind::of(r) == Kind::Letters) {
        // The last capital belongs to the small letters after it.
        end = match name[..end].char_indices().next_back()? {
            (0, _) => run(end, &|rune| Kind::of(rune) == Kind::Letters),
            (last, _) => last,
        };
    }
    Some((kind, &name[..end]))
}

/// Snake or kebab case. A number joins the letters after it (`http_2xx`), or else the word before (`bld4`).
fn connected(mut name: &str, connector: char) -> String {
    let mut out = String::new();
    let mut previous = None;
    // Whether a number has begun a group, which takes in all small letters and numbers that follow.
    let mut in_group = false;
    while let Some((kind, word)) = first_word(name) {
        name = &name[word.len()..];
        let letters_follow = name.starts_with(|rune| Kind::of(rune) == Kind::Letters);
        let joins = match (previous, kind) {
            (None | Some(Kind::Connector | Kind::Punctuation), _)
            | (_, Kind::Connector | Kind::Punctuation) => true,
            (_, Kind::Letters | Kind::Number) if in_group => true,
            (_, Kind::Number) => !letters_follow,
            _ => false,
        };
        if !joins {
            out.push(connector);
        }
        in_group = kind == Kind::Number || in_group && kind == Kind::Letters;
        out.extend(word.chars().map(|rune| match kind {
            Kind::Connector => connector,
            Kind::Capitalised if text::is_upper(rune) => to_lower(rune),
            _ => rune,
        }));
        previous = Some(kind);
    }
    out
}
