//! The methods of `.Files`.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;

use super::Param::Text;
use super::{Args, Function, Outcome, documents, pure, strings};
use crate::helm::template::go::path;
use crate::helm::template::value::{Map, MapType, Str, Value};

pub const METHODS: &[Function] = &[
    pure("Get", &[Text], |a| {
        Ok(content(a.map(0).get_or_zero(a.bytes(1))).into())
    }),
    pure("GetBytes", &[Text], |a| {
        Ok(a.map(0).get_or_zero(a.bytes(1)))
    }),
    pure("Lines", &[Text], lines),
    pure("Glob", &[Text], |a| {
        // Helm takes a pattern that it cannot read for `**`.
        let pattern = glob(&a.text(1));
        let mut files = a.map(0).snapshot();
        files.retain(|(name, _)| pattern.as_ref().is_none_or(|p| p.is_match(&name.lossy())));
        Ok(Map::new(MapType::Files, files).into())
    }),
    pure("AsConfig", &[], |a| by_base_name(a, Value::from)),
    pure("AsSecrets", &[], |a| {
        by_base_name(a, |data| BASE64_STANDARD.encode(&*data).into())
    }),
];

fn content(file: Value) -> Str {
    match file {
        Value::Bytes(data) => data,
        _ => "".into(),
    }
}

fn lines(args: Args) -> Outcome {
    let Some(data) = args.map(0).get(args.bytes(1)).map(content) else {
        return Ok(Value::strings([""; 0]));
    };
    if data.is_empty() {
        return Err("the file is empty, which Helm refuses too".into());
    }
    let data = data.strip_suffix(b"\n").unwrap_or(&data);
    Ok(Value::strings(strings::pieces(data, b"\n", usize::MAX)?))
}

/// Of two files with one base name Helm keeps either. We keep the later path.
fn by_base_name(args: Args, encode: fn(Str) -> Value) -> Outcome {
    let files = args.map(0).snapshot().into_iter();
    let entries = files.map(|(name, file)| (Str::from(path::base(&name)), encode(content(file))));
    documents::or_empty(documents::to_yaml(&Value::dict(entries)))
}

/// `*` and `?` stop at a slash and `**` does not; `{a,b}` is a choice, and `[!a-c]` a class.
fn glob(pattern: &str) -> Option<Regex> {
    let literal = |rune: char| format!("\\x{{{:x}}}", u32::from(rune));
    let (mut regex, mut open) = ("^(?s:".to_owned(), 0_usize);
    let mut runes = pattern.chars().peekable();
    while let Some(rune) = runes.next() {
        match rune {
            '*' if runes.next_if_eq(&'*').is_some() => regex += ".*",
            '*' => regex += "[^/]*",
            '?' => regex += "[^/]",
            '{' => {
                open += 1;
                regex += "(?:";
            }
            ',' if open > 0 => regex += "|",
            '}' if open > 0 => {
                open -= 1;
                regex += ")";
            }
            '[' => {
                regex += if runes.next_if_eq(&'!').is_some() {
                    "[^"
                } else {
                    "["
                };
                let mut members = Vec::new();
                loop {
                    match runes.next()? {
                        ']' => break,
                        '\\' => members.push(runes.next()?),
                        member => members.push(member),
                    }
                }
                // A class is one range or a list of characters, never both.
                match members[..] {
                    [low, '-', high] => regex.extend([literal(low), "-".into(), literal(high)]),
                    [] | [_, '-', ..] => return None,
                    _ => regex.extend(members.into_iter().map(literal)),
                }
                regex += "]";
            }
            '\\' => regex.extend(runes.next().map(literal)),
            _ => regex += &literal(rune),
        }
    }
    Regex::new(&format!("{regex}{})$", ")".repeat(open))).ok()
}
