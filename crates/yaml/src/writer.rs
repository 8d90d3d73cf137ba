//! Writes YAML with go-yaml's layout, to the byte: charts hash this text into pod annotations.

use std::{borrow::Cow, fmt::Write as _};

use serde_json::{Map, Number, Value};

use super::{
    events::is_forbidden,
    key_order, scalar,
    style::{self, Dialect, Style, is_break, is_printable},
};

/// A line is folded at the first space past this column.
const WIDTH: usize = 80;
/// A longer key is written in the explicit form, `? key`.
const LONGEST_SIMPLE_KEY: usize = 128;

/// Writes a document as `sigs.k8s.io/yaml` does, final newline included, except that it also
/// keeps the few strings which that library alters or refuses.
pub fn write(value: &Value) -> String {
    Writer::document(value, Dialect::Faithful)
}

/// Helm's `toYaml`. It fails, as Helm's does, on a string with a raw control character above
/// U+007E; `toYaml` then prints nothing and `mustToYaml` stops the render.
pub fn to_yaml(value: &Value) -> Option<String> {
    survives_json(value).then(|| without_final_newline(Writer::document(value, Dialect::Compact)))
}

/// Helm's `toYamlPretty`: lists are indented, lines are not folded, and floats stay floats.
pub fn to_yaml_pretty(value: &Value) -> String {
    without_final_newline(Writer::document(value, Dialect::Pretty))
}

fn without_final_newline(mut text: String) -> String {
    if text.ends_with('\n') {
        text.pop();
    }
    text
}

/// `toYaml` writes JSON and reads it back as YAML before it writes anything.
fn survives_json(value: &Value) -> bool {
    let text_survives = |text: &str| !text.contains(|c| c > '~' && is_forbidden(c));
    match value {
        Value::String(text) => text_survives(text),
        Value::Array(items) => items.iter().all(survives_json),
        Value::Object(map) => map.iter().all(|(key, value)| {
            text_survives(key) && !key.contains('\u{85}') && survives_json(value)
        }),
        Value::Null | Value::Bool(_) | Value::Number(_) => true,
    }
}

/// That same round trip reads U+0085 as a line break inside quotes, and folds it.
fn fold_next_lines(text: &str) -> Cow<'_, str> {
    let mut folded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\u{85}') {
        rest = after.trim_start_matches([' ', '\u{85}']);
        folded.push_str(before.trim_end_matches(' '));
        match after[..after.len() - rest.len()].matches('\u{85}').count() {
            0 => folded.push(' '),
            more => folded.push_str(&"\n".repeat(more)),
        }
    }
    if folded.is_empty() {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(folded + rest)
    }
}

struct Writer {
    out: String,
    /// In characters.
    column: usize,
    dialect: Dialect,
}

impl Writer {
    fn document(value: &Value, dialect: Dialect) -> String {
        let mut writer = Self {
            out: String::new(),
            column: 0,
            dialect,
        };
        // The later lines of a scalar are indented even at the root.
        writer.node(value, if is_block(value) { 0 } else { 2 });
        writer.start_line(0);
        writer.out
    }

    /// Writes from the current column; further lines start at `indent`.
    fn node(&mut self, value: &Value, indent: usize) {
        match value {
            Value::Null => self.push("null"),
            Value::Bool(b) => self.push(if *b { "true" } else { "false" }),
            Value::Number(number) => self.number(number),
            Value::String(text) if self.dialect == Dialect::Compact => {
                self.string(&fold_next_lines(text), indent, true);
            }
            Value::String(text) => self.string(text, indent, true),
            Value::Array(items) if items.is_empty() => self.push("[]"),
            Value::Object(map) if map.is_empty() => self.push("{}"),
            Value::Array(items) => {
                for (position, item) in items.iter().enumerate() {
                    if position > 0 {
                        self.start_line(indent);
                    }
                    self.push("- ");
                    self.node(item, indent + 2);
                }
            }
            Value::Object(map) => self.map(map, indent),
        }
    }

    fn map(&mut self, map: &Map<String, Value>, indent: usize) {
        for (position, (key, value)) in key_order::sorted(map, self.dialect).into_iter().enumerate()
        {
            if position > 0 {
                self.start_line(indent);
            }
            let mut inner = indent + 2;
            if key.len() > LONGEST_SIMPLE_KEY || key.contains(is_break) {
                self.push("? ");
                self.string(key, inner, true);
                self.start_line(indent);
                self.push(": ");
            } else {
                self.string(key, inner, false);
                self.push(":");
                if is_block(value) {
                    if value.is_array() && self.dialect != Dialect::Pretty {
                        inner = indent;
                    }
                    self.start_line(inner);
                } else {
                    self.push(" ");
                }
            }
            self.node(value, inner);
        }
    }

    fn number(&mut self, number: &Number) {
        let text = match number.as_f64().filter(|_| number.is_f64()) {
            None => number.to_string(),
            Some(float) if self.dialect == Dialect::Pretty => scalar::general(float),
            // Adding zero turns a negative zero positive, as reading it as an integer does.
            Some(float) => match scalar::through_json(float + 0.0) {
                Some(whole) if !whole.is_f64() => whole.to_string(),
                _ => scalar::general(float),
            },
        };
        self.push(&text);
    }

    fn string(&mut self, text: &str, indent: usize, may_fold: bool) {
        let width = if may_fold && self.dialect != Dialect::Pretty {
            WIDTH
        } else {
            usize::MAX
        };
        match style::choose(text, self.dialect) {
            Style::Plain => self.unescaped(text, indent, width),
            Style::SingleQuoted => {
                self.push("'");
                self.unescaped(&text.replace('\'', "''"), indent, width);
                self.push("'");
            }
            Style::DoubleQuoted => self.double_quoted(text, indent, width),
            Style::Literal => self.literal(text, indent),
        }
    }

    fn unescaped(&mut self, text: &str, indent: usize, width: usize) {
        for (at, c) in text.char_indices() {
            if c == ' '
                && self.column > width
                && may_fold_at(text, at)
                && !text[at + 1..].starts_with(' ')
            {
                self.start_line(indent);
            } else if is_break(c) {
                self.out.push(c);
                self.column = 0;
            } else {
                if self.column == 0 && at > 0 {
                    self.start_line(indent);
                }
                self.out.push(c);
                self.column += 1;
            }
        }
    }

    fn double_quoted(&mut self, text: &str, indent: usize, width: usize) {
        // go-yaml means to escape a byte order mark, but looks for it only at the start.
        let escape_all = text.starts_with('\u{feff}');
        self.push("\"");
        for (at, c) in text.char_indices() {
            if escape_all || !is_printable(c) || is_break(c) || matches!(c, '"' | '\\') {
                self.escape(c);
            } else if c == ' ' && self.column > width && may_fold_at(text, at) {
                self.start_line(indent);
                if text[at + 1..].starts_with(' ') {
                    self.push("\\");
                }
            } else {
                self.out.push(c);
                self.column += 1;
            }
        }
        self.push("\"");
    }

    fn escape(&mut self, c: char) {
        let name = match c {
            '\0' => '0',
            '\x07' => 'a',
            '\x08' => 'b',
            '\t' => 't',
            '\n' => 'n',
            '\x0b' => 'v',
            '\x0c' => 'f',
            '\r' => 'r',
            '\x1b' => 'e',
            '"' | '\\' => c,
            '\u{85}' => 'N',
            '\u{a0}' => '_',
            '\u{2028}' => 'L',
            '\u{2029}' => 'P',
            ..='\u{ff}' => 'x',
            '\u{100}'..='\u{ffff}' => 'u',
            _ => 'U',
        };
        let mut escape = format!("\\{name}");
        if let Some(size) = "xuU".find(name) {
            let _ = write!(escape, "{:01$X}", u32::from(c), 2 << size);
        }
        self.push(&escape);
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.push("|");
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            self.push("2");
        }
        match text.strip_suffix(is_break) {
            None => self.push("-"),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.push("+"),
            Some(_) => {}
        }
        self.start_line(0);
        for line in text.split_inclusive(is_break) {
            if !line.starts_with(is_break) {
                self.start_line(indent);
            }
            self.push(line);
            if line.ends_with(is_break) {
                self.column = 0;
            }
        }
    }

    /// Ends the current line, unless a scalar just did, and indents the next.
    fn start_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.out.push('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', indent));
        self.column = indent;
    }

    fn push(&mut self, text: &str) {
        self.out.push_str(text);
        self.column += text.chars().count();
    }
}

/// Only the first space of a run can become a line break, and not at either end of the text.
fn may_fold_at(text: &str, space: usize) -> bool {
    space > 0 && space + 1 < text.len() && !text[..space].ends_with(' ')
}

fn is_block(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
        _ => false,
    }
}
