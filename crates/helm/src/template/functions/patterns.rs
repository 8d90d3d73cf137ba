//! Sprig's regular expressions.

use std::borrow::Cow;

use super::{
    Args, Function, Outcome,
    Param::{Int, Text},
    hosted, pure,
};
use crate::template::{
    budget,
    error::Fault,
    go::{
        regexp::{self, Pattern},
        text,
    },
    host::Host,
    value::{List, ListType, Value},
};

pub const FUNCTIONS: &[Function] = &[
    hosted("regexMatch", &[Text, Text], |host, a| {
        match compiled(host, a) {
            Err(regexp::Error::Syntax(_)) => Ok(false.into()),
            _ => is_match(host, a),
        }
    }),
    hosted("mustRegexMatch", &[Text, Text], is_match),
    hosted("regexFind mustRegexFind", &[Text, Text], |host, a| {
        let subject = Subject::new(a.bytes(1));
        let found = pattern(host, a)?.regex.find(&subject.text);
        Ok(subject
            .slice(found.map_or(0..0, |found| found.range()))
            .into())
    }),
    hosted(
        "regexFindAll mustRegexFindAll",
        &[Text, Text, Int],
        find_all,
    ),
    hosted(
        "regexReplaceAll mustRegexReplaceAll",
        &[Text, Text, Text],
        |h, a| replace(h, a, true),
    ),
    hosted(
        "regexReplaceAllLiteral mustRegexReplaceAllLiteral",
        &[Text, Text, Text],
        |h, a| replace(h, a, false),
    ),
    hosted("regexSplit mustRegexSplit", &[Text, Text, Int], split),
    pure("regexQuoteMeta", &[Text], |a| {
        let quoted = a.bytes(0).iter().flat_map(|&byte| {
            let escape = br"\.+*?()|[]{}^$".contains(&byte).then_some(b'\\');
            escape.into_iter().chain([byte])
        });
        Ok(quoted.collect::<Vec<_>>().into())
    }),
];

fn compiled<'e>(host: &'e mut Host, args: Args) -> &'e Result<Pattern, regexp::Error> {
    (host.patterns).get(args.shared(0), |source| regexp::compile(source))
}

fn pattern<'e>(host: &'e mut Host, args: Args) -> Result<&'e Pattern, Fault> {
    compiled(host, args).as_ref().map_err(|error| match error {
        regexp::Error::Syntax(problem) => format!("not a regular expression: {problem}").into(),
        regexp::Error::Unsupported => "a regular expression this large is not supported".into(),
    })
}

/// The text to search. Go matches a byte that is not UTF-8 as U+FFFD, yet keeps it in the results.
struct Subject<'a> {
    original: &'a [u8],
    text: Cow<'a, str>,
    /// Where in `text` each stand-in for such a byte begins.
    stand_ins: Vec<usize>,
}

impl<'a> Subject<'a> {
    fn new(original: &'a [u8]) -> Self {
        let text = text::lossy(original);
        let mut stand_ins = Vec::new();
        if text.len() > original.len() {
            let pairs = text.char_indices().zip(text::spans(original));
            let grown = pairs.filter(|(_, (rune, bytes))| rune.len_utf8() > bytes.len());
            stand_ins.extend(grown.map(|((at, _), _)| at));
        }
        Self {
            original,
            text,
            stand_ins,
        }
    }

    fn slice(&self, range: std::ops::Range<usize>) -> &'a [u8] {
        let back = |at: usize| at - 2 * self.stand_ins.partition_point(|start| *start < at);
        (self.original.get(back(range.start)..back(range.end))).unwrap_or_default()
    }
}

fn is_match(host: &mut Host, args: Args) -> Outcome {
    Ok(pattern(host, args)?.regex.is_match(&args.text(1)).into())
}

fn collect<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Outcome {
    let mut items = Vec::new();
    for piece in pieces {
        budget::step()?;
        budget::items(items.len())?;
        items.push(Value::from(piece));
    }
    Ok(List::new(ListType::Strings, items).into())
}

fn find_all(host: &mut Host, args: Args) -> Outcome {
    let subject = Subject::new(args.bytes(1));
    let matches = pattern(host, args)?.regex.find_iter(&subject.text);
    let mut matches = matches.take(args.count(2).unwrap_or(usize::MAX)).peekable();
    if matches.peek().is_none() {
        return Ok(List::nil(ListType::Strings).into());
    }
    collect(matches.map(|found| subject.slice(found.range())))
}

fn split(host: &mut Host, args: Args) -> Outcome {
    let (regex, subject) = (&pattern(host, args)?.regex, Subject::new(args.bytes(1)));
    let Some(cuts) = args.count(2).unwrap_or(usize::MAX).checked_sub(1) else {
        return Ok(List::nil(ListType::Strings).into());
    };
    if subject.text.is_empty() {
        return Ok(Value::strings((!args.bytes(0).is_empty()).then_some("")));
    }
    // An empty match at either end cuts nothing off.
    let length = subject.text.len();
    let matches = regex.find_iter(&subject.text).map(|found| found.range());
    let matches = matches.filter(|found| found.end > 0 && found.start < length);
    let mut start = 0;
    let cuts = matches.take(cuts).chain(std::iter::once(length..length));
    collect(cuts.map(|cut| subject.slice(std::mem::replace(&mut start, cut.end)..cut.start)))
}

fn replace(host: &mut Host, args: Args, expands: bool) -> Outcome {
    let (pattern, subject) = (pattern(host, args)?, Subject::new(args.bytes(1)));
    let (mut out, mut copied) = (Vec::new(), 0);
    for groups in pattern.regex.captures_iter(&subject.text) {
        budget::step()?;
        let whole = groups.get_match();
        out.extend_from_slice(subject.slice(copied..whole.start()));
        copied = whole.end();
        let mut rest = args.bytes(2);
        while let Some((plain, after)) = text::cut(rest, b'$').filter(|_| expands) {
            out.extend_from_slice(plain);
            if let Some((name, after)) = reference(after) {
                let group = group_numbers(pattern, name).find_map(|number| groups.get(number));
                out.extend_from_slice(subject.slice(group.map_or(0..0, |group| group.range())));
                rest = after;
            } else {
                out.push(b'$');
                rest = after.strip_prefix(b"$").unwrap_or(after);
            }
            budget::text(out.len())?;
        }
        out.extend_from_slice(rest);
        budget::text(out.len())?;
    }
    out.extend_from_slice(subject.slice(copied..subject.text.len()));
    Ok(out.into())
}

/// The name in `name` or `{name}`, and what follows. It is as long as can be: `$1x` is not `${1}x`.
fn reference(after_dollar: &[u8]) -> Option<(&[u8], &[u8])> {
    let braced = after_dollar.strip_prefix(b"{");
    let start = braced.unwrap_or(after_dollar);
    let word =
        text::runes(start).take_while(|r| *r == '_' || text::is_letter(*r) || text::is_digit(*r));
    let (name, rest) = start.split_at(word.map(char::len_utf8).sum());
    let rest = if braced.is_some() {
        rest.strip_prefix(b"}")?
    } else {
        rest
    };
    (!name.is_empty()).then_some((name, rest))
}

fn group_numbers(pattern: &Pattern, name: &[u8]) -> impl Iterator<Item = usize> {
    let number = text::lossy(name)
        .parse()
        .ok()
        .filter(|_| name == b"0" || !name.starts_with(b"0"));
    let named =
        (pattern.names.iter()).filter(move |(n, _)| number.is_none() && n.as_bytes() == name);
    number.into_iter().chain(named.map(|(_, number)| *number))
}
