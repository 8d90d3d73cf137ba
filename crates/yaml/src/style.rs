//! Which of YAML's ways to write a string go-yaml picks.

use std::sync::LazyLock;

use regex::Regex;

use super::scalar;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// go-yaml 2, behind `toYaml`.
    Compact,
    /// As `Compact`, but it quotes `<<`, which would be read back as a merge.
    Faithful,
    /// go-yaml 3, behind `toYamlPretty`.
    Pretty,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
}

pub(super) fn choose(text: &str, dialect: Dialect) -> Style {
    let space_ends_line = pairs(text).any(|(a, b)| a == ' ' && is_break(b));
    if text.contains('\n') {
        let keeps = |c| is_printable(c) || c == '\t' && dialect == Dialect::Pretty;
        let fits = text.chars().all(keeps) && !space_ends_line && !text.ends_with(' ');
        return if fits {
            Style::Literal
        } else {
            Style::DoubleQuoted
        };
    }
    let space_starts_line = pairs(text).any(|(a, b)| is_break(a) && b == ' ');
    if space_ends_line
        || space_starts_line
        || !text.chars().all(is_printable)
        || reads_as_another_type(text, dialect)
    {
        Style::DoubleQuoted
    } else if looks_like_syntax(text) {
        Style::SingleQuoted
    } else {
        Style::Plain
    }
}

fn pairs(text: &str) -> impl Iterator<Item = (char, char)> {
    text.chars().zip(text.chars().skip(1))
}

fn reads_as_another_type(text: &str, dialect: Dialect) -> bool {
    static BASE_60: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?$").expect("a fixed pattern")
    });
    scalar::typed(text).is_some()
        || scalar::is_timestamp(text)
        || text.contains(':') && BASE_60.is_match(text)
        || dialect == Dialect::Faithful && text == "<<"
        || dialect == Dialect::Pretty
            && text.starts_with('0')
            && scalar::integer(&text.replace('_', ""), 8).is_some()
}

fn looks_like_syntax(text: &str) -> bool {
    text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "...", "- ", "? "]
            .iter()
            .any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
        || text.contains(is_break)
}

pub(super) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// go-yaml leaves out everything beyond the basic plane, so it escapes emoji.
pub(super) fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}'
}
