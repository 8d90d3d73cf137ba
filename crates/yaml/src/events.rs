//! The libyaml port's events, corrected where it panics or is stricter than go-yaml.
//!
//! The port cannot be told about either, so the few characters that trip it are swapped for
//! stand-ins before it sees them, and swapped back in the scalars that it returns.

use std::{
    io::{BufRead, BufReader, Cursor},
    panic::{AssertUnwindSafe, catch_unwind},
};

use libyaml_safer::{Encoding, ErrorKind, EventData, Mark, Parser, ScalarStyle};

use super::{Problem, error::Located};

/// Follows a last line that has no break, on which the port panics inside a block scalar.
/// Unlike `\n` it survives scanning as itself, so it can be taken off again.
const FINAL_BREAK: char = '\u{2029}';

pub(super) struct Events<'a> {
    text: &'a str,
    parser: Parser<Box<dyn BufRead>>,
    stand_ins: Option<StandIns>,
    /// The length of the parser's input without [`FINAL_BREAK`].
    end: u64,
    line: usize,
}

impl<'a> Events<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut input = without_byte_order_marks(text);
        let mut stand_ins = None;
        let hazards = hazards(&input);
        if !hazards.is_empty()
            && let Some(chosen) = StandIns::absent_from(&input)
        {
            input = chosen.hide(&input, &hazards);
            stand_ins = Some(chosen);
        }
        let end = input.len() as u64;
        if !input.ends_with('\n') {
            input.push(FINAL_BREAK);
        }
        let mut parser = Parser::<Box<dyn BufRead>>::new();
        parser.set_encoding(Encoding::Utf8);
        // The port widens all that one read gives it to four bytes a character.
        parser.set_input(Box::new(BufReader::new(Cursor::new(input))));
        Self {
            text,
            parser,
            stand_ins,
            end,
            line: 1,
        }
    }

    /// The line on which the latest event starts.
    pub fn line(&self) -> usize {
        self.line
    }

    pub fn next(&mut self) -> Result<EventData, Located> {
        let mut event = catch_unwind(AssertUnwindSafe(|| self.parser.parse()))
            .map_err(|_| {
                (
                    self.line,
                    Problem::Syntax("the text after this is not valid YAML"),
                )
            })?
            .map_err(|error| self.explain(&error))?;
        self.line = line_of(event.start_mark);
        if let EventData::Scalar { value, style, .. } = &mut event.data {
            if event.end_mark.index > self.end && value.ends_with(FINAL_BREAK) {
                value.pop();
            }
            if let Some(stand_ins) = &self.stand_ins {
                *value = stand_ins
                    .reveal(value, *style)
                    .map_err(|p| (self.line, p))?;
            }
        }
        Ok(event.data)
    }

    fn explain(&self, error: &libyaml_safer::Error) -> Located {
        if error.kind() == ErrorKind::Reader {
            let line = self
                .text
                .lines()
                .position(|line| line.contains(is_forbidden));
            return (line.map_or(self.line, |n| n + 1), Problem::ControlCharacter);
        }
        let line = error.problem_mark().map_or(self.line, line_of);
        let indented_by_tab = (self.text.lines().nth(line - 1))
            .is_some_and(|text| text.trim_start_matches([' ', '-']).starts_with('\t'));
        let problem = error.problem();
        let about_spacing = problem.contains("tab character") || problem.contains("any token");
        match (error.context(), error.context_mark().map(line_of)) {
            _ if indented_by_tab && about_spacing => (line, Problem::Tab),
            (Some(context), Some(start)) if start != line => (
                line,
                Problem::Unfinished {
                    problem,
                    context,
                    start,
                },
            ),
            _ => (line, Problem::Syntax(problem)),
        }
    }
}

fn line_of(mark: Mark) -> usize {
    usize::try_from(mark.line).map_or(usize::MAX, |line| line.saturating_add(1))
}

/// Whether YAML bars this character from its input, even between quotes.
pub(super) fn is_forbidden(c: char) -> bool {
    c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}')
        || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// Files that were joined keep their marks, at the start of a line. The port counts one there as
/// indentation, and go-yaml as part of the key.
fn without_byte_order_marks(text: &str) -> String {
    text.trim_start_matches('\u{feff}')
        .replace("\n\u{feff}", "\n")
}

/// The offsets, in order, of the characters that need a stand-in:
///
/// - the backslash of `\'`, an escape that only go-yaml has;
/// - the colon that ends a plain scalar in a flow collection, as in `[fd00::]`;
/// - the `!` of what may be a tag directly before a comma, on which the port panics.
fn hazards(text: &str) -> Vec<usize> {
    let bytes = text.as_bytes();
    let mut found = Vec::new();
    // A verbatim tag, `!<...>`, may hold commas until it is closed.
    let (mut bangs, mut unclosed) = (Vec::new(), Vec::new());
    let (mut previous, mut escaped) = (b' ', false);
    for (at, &byte) in bytes.iter().enumerate() {
        match byte {
            b'\'' if escaped => found.push(at - 1),
            b':' if matches!(bytes.get(at + 1), Some(b',' | b']' | b'}'))
                && ends_plain_text(&bytes[..at]) =>
            {
                found.push(at);
            }
            b'!' => bangs.push(at),
            b'<' if previous == b'!' => unclosed.extend(bangs.pop()),
            b'>' => bangs.append(&mut unclosed),
            b',' => found.append(&mut bangs),
            b' ' | b'\t' | b'\r' | b'\n' => {
                bangs.clear();
                unclosed.clear();
            }
            _ => {}
        }
        escaped = byte == b'\\' && !escaped;
        previous = byte;
    }
    found.sort_unstable();
    found
}

/// Whether a colon after this would continue a plain scalar, rather than start a token.
fn ends_plain_text(before: &[u8]) -> bool {
    let text = before.trim_ascii_end();
    let is_syntax = |byte: &u8| b"\"'[]{},?".contains(byte);
    if text.len() == before.len() {
        return text.last().is_some_and(|byte| !is_syntax(byte));
    }
    let word = text
        .rsplit(|byte| byte.is_ascii_whitespace() || is_syntax(byte))
        .next();
    !matches!(
        word,
        None | Some([] | [b'&' | b'*' | b'!', ..] | [.., b':'])
    )
}

struct StandIns {
    backslash: char,
    colon: char,
    bang: char,
}

impl StandIns {
    /// Picks among the code points that Unicode reserves for a program's internal use.
    fn absent_from(text: &str) -> Option<Self> {
        let upper = text.to_ascii_uppercase();
        let mut free = ('\u{fdd0}'..='\u{fdef}')
            .filter(|&c| !text.contains(c) && !upper.contains(&format!("{:X}", u32::from(c))));
        Some(Self {
            backslash: free.next()?,
            colon: free.next()?,
            bang: free.next()?,
        })
    }

    fn hide(&self, text: &str, offsets: &[usize]) -> String {
        let mut offsets = offsets.iter().peekable();
        let swap = |(at, c)| match (offsets.next_if_eq(&&at), c) {
            (None, _) => c,
            (Some(_), '\\') => self.backslash,
            (Some(_), ':') => self.colon,
            (Some(_), _) => self.bang,
        };
        text.char_indices().map(swap).collect()
    }

    fn reveal(&self, value: &str, style: ScalarStyle) -> Result<String, Problem> {
        if style == ScalarStyle::Plain && value.starts_with(self.bang) {
            return Err(Problem::Syntax("a tag (!) must be followed by a space"));
        }
        let swap = |c| match c {
            _ if c == self.backslash => (style != ScalarStyle::DoubleQuoted).then_some('\\'),
            _ if c == self.colon => Some(':'),
            _ if c == self.bang => Some('!'),
            _ => Some(c),
        };
        Ok(value.chars().filter_map(swap).collect())
    }
}
