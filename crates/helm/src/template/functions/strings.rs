//! Sprig's functions that cut, join, search and quote strings. Lengths and offsets are in bytes.

use super::{
    Args, Function, Outcome,
    Param::{Any, Int, Text},
    pure,
};
use crate::template::{
    budget,
    error::Fault,
    go::{fmt, number, path, quote, text},
    value::{List, ListType, Map, MapType, Str, Value},
};

pub const FUNCTIONS: &[Function] = &[
    pure("hello", &[], |_| Ok("Hello!".into())),
    pure("toString", &[Any], |a| Ok(text_of(a.get(0))?.into())),
    pure("toStrings", &[Any], |a| Ok(texts_of(a.get(0))?.into())),
    pure("trim", &[Text], |a| Ok(text::trim_space(a.bytes(0)).into())),
    pure("trimAll trimall", &[Text, Text], |a| {
        let unwanted: rustc_hash::FxHashSet<_> = text::runes(a.bytes(0)).collect();
        Ok(text::trim_by(a.bytes(1), |rune| unwanted.contains(&rune)).into())
    }),
    pure("trimPrefix", &[Text, Text], |a| {
        Ok(or_whole(a.bytes(1).strip_prefix(a.bytes(0)), a))
    }),
    pure("trimSuffix", &[Text, Text], |a| {
        Ok(or_whole(a.bytes(1).strip_suffix(a.bytes(0)), a))
    }),
    pure("trunc", &[Int, Text], |a| {
        Ok(or_whole(truncated(a.bytes(1), a.int(0)), a))
    }),
    pure("substr", &[Int, Int, Text], substring),
    pure("contains", &[Text, Text], |a| {
        Ok(text::contains(a.bytes(1), a.bytes(0)).into())
    }),
    pure("hasPrefix", &[Text, Text], |a| {
        Ok(a.bytes(1).starts_with(a.bytes(0)).into())
    }),
    pure("hasSuffix", &[Text, Text], |a| {
        Ok(a.bytes(1).ends_with(a.bytes(0)).into())
    }),
    pure("repeat", &[Int, Text], |a| {
        budget::text(a.count(0)?.saturating_mul(a.bytes(1).len()))?;
        Ok(a.bytes(1).repeat(a.count(0)?).into())
    }),
    pure("indent", &[Int, Text], |a| indent(a, b"")),
    pure("nindent", &[Int, Text], |a| indent(a, b"\n")),
    pure("replace", &[Text, Text, Text], replace),
    pure("plural", &[Text, Text, Int], |a| {
        Ok(a.get((a.int(2) != 1).into()).clone())
    }),
    pure("quote", &[], |a| {
        spaced(a, |v| Ok(quote::quote(&text_of(v)?)))
    })
    .and_more(Any),
    pure("squote", &[], |a| {
        spaced(a, |v| Ok([b"'", &*fmt::display(v)?, b"'"].concat()))
    })
    .and_more(Any),
    pure("cat", &[], |a| {
        spaced(a, |v| Ok(fmt::display(v)?.into_owned()))
    })
    .and_more(Any),
    pure("join", &[Text, Any], |a| {
        let texts = texts_of(a.get(1))?;
        Ok(joined(texts.items().iter().map(fmt::display), a.bytes(0))?.into())
    }),
    pure("splitList", &[Text, Text], |a| {
        Ok(Value::strings(pieces(a.bytes(1), a.bytes(0), usize::MAX)?))
    }),
    pure("split", &[Text, Text], |a| {
        numbered(a.bytes(1), a.bytes(0), usize::MAX)
    }),
    pure("splitn", &[Text, Int, Text], |a| {
        numbered(a.bytes(2), a.bytes(0), a.count(1).unwrap_or(usize::MAX))
    }),
    // The `os` forms follow the platform in Helm. Here they give one result everywhere.
    pure(
        "base osBase",
        &[Text],
        |a| Ok(path::base(a.bytes(0)).into()),
    ),
    pure("dir osDir", &[Text], |a| Ok(path::dir(a.bytes(0)).into())),
    pure("clean osClean", &[Text], |a| {
        Ok(path::clean(a.bytes(0)).into())
    }),
    pure("ext osExt", &[Text], |a| {
        Ok(path::extension(a.bytes(0)).into())
    }),
    pure("isAbs osIsAbs", &[Text], |a| {
        Ok(a.bytes(0).starts_with(b"/").into())
    }),
];

/// Sprig's `toString`: like `%v`, but bytes are text.
pub fn text_of(value: &Value) -> Result<Str, Fault> {
    match value {
        Value::Str(text) | Value::Bytes(text) => Ok(text.clone()),
        _ => Ok((*fmt::display(value)?).into()),
    }
}

/// Sprig's `toStrings`: nulls are dropped, and what is no list becomes a list of one.
pub fn texts_of(value: &Value) -> Result<List, Fault> {
    let list = value.as_list()?;
    let list = list.unwrap_or_else(|| List::new(ListType::Any, [value.clone()]));
    if list.of == ListType::Strings {
        return Ok(list);
    }
    let mut texts = Vec::new();
    for item in list.items().iter().filter(|item| !item.is_nil()) {
        texts.push(text_of(item)?.into());
        budget::room_for(0)?;
    }
    Ok(List::new(ListType::Strings, texts))
}

pub fn joined<T: AsRef<[u8]>>(
    parts: impl Iterator<Item = Result<T, Fault>>,
    separator: &[u8],
) -> Result<Vec<u8>, Fault> {
    let mut out = Vec::new();
    for (index, part) in parts.enumerate() {
        if index > 0 {
            out.extend_from_slice(separator);
        }
        out.extend_from_slice(part?.as_ref());
        budget::text(out.len())?;
    }
    Ok(out)
}

fn spaced(args: Args, write: fn(&Value) -> Result<Vec<u8>, Fault>) -> Outcome {
    let present = args.0.iter().filter(|value| !value.is_nil());
    Ok(joined(present.map(write), b" ")?.into())
}

/// The part, or else the second argument unchanged.
fn or_whole(part: Option<&[u8]>, args: Args) -> Value {
    part.map_or_else(|| args.get(1).clone(), Value::from)
}

fn truncated(content: &[u8], length: i64) -> Option<&[u8]> {
    let size = number::unsigned(length.checked_abs()?)?;
    if length < 0 {
        content.get(content.len().checked_sub(size)?..)
    } else {
        content.get(..size)
    }
}

fn substring(args: Args) -> Outcome {
    let content = args.bytes(2);
    let part = match [0, 1].map(|position| number::unsigned(args.int(position))) {
        [None, end] => end.and_then(|end| content.get(..end)),
        [Some(start), end] => content.get(start..end.unwrap_or(usize::MAX).min(content.len())),
    };
    Ok(part.ok_or("the bounds are out of range")?.into())
}

fn indent(args: Args, lead: &[u8]) -> Outcome {
    let (width, content) = (args.count(0)?, args.bytes(1));
    let lines = memchr::memchr_iter(b'\n', content).count() + 1;
    let size = width.saturating_mul(lines).saturating_add(content.len());
    budget::text(size)?;
    let mut out = Vec::with_capacity(size + lead.len() + 1);
    out.extend_from_slice(lead);
    for line in text::split(content, b"\n") {
        out.resize(out.len() + width, b' ');
        out.extend_from_slice(line);
        out.push(b'\n');
    }
    out.pop();
    Ok(out.into())
}

fn replace(args: Args) -> Outcome {
    let (old, new, content) = (args.bytes(0), args.bytes(1), args.bytes(2));
    // The empty string is also found at both ends.
    let end = old.is_empty().then_some(&b""[..]);
    let kept = end.into_iter().chain(text::split(content, old)).chain(end);
    Ok(joined(kept.map(Ok), new)?.into())
}

pub fn pieces<'a>(
    content: &'a [u8],
    separator: &[u8],
    most: usize,
) -> Result<impl Iterator<Item = &'a [u8]>, Fault> {
    let pieces = text::split_n(content, separator, most);
    budget::items(pieces.clone().count())?;
    Ok(pieces)
}

fn numbered(content: &[u8], separator: &[u8], most: usize) -> Outcome {
    let map = Map::empty(MapType::Strings);
    for (index, piece) in pieces(content, separator, most)?.enumerate() {
        map.insert(format!("_{index}").as_str().into(), piece.into());
        budget::room_for(0)?;
    }
    Ok(map.into())
}
