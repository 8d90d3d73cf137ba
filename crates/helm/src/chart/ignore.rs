//! `.helmignore`. It looks like `.gitignore`, but has no `**`, and `!` means something else.

use std::str::Chars;

use regex::Regex;

use super::Error;

pub(super) struct Rules(Vec<Rule>);

struct Rule {
    pattern: Regex,
    /// `!pattern` ignores all that does not match; it brings nothing back.
    inverted: bool,
    folders_only: bool,
}

impl Rules {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let lines = text.lines().map(str::trim).zip(1..);
        lines
            .filter(|(rule, _)| !rule.is_empty() && !rule.starts_with('#'))
            .map(|(rule, line)| {
                Rule::parse(rule).map_err(|problem| Error::Ignore { line, problem })
            })
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn ignores(&self, path: &str, is_folder: bool) -> bool {
        // Helm's own rule, `templates/.?*`.
        let hidden = path.strip_prefix("templates/.");
        hidden.is_some_and(|name| !name.is_empty() && !name.contains('/'))
            || self.0.iter().any(|rule| {
                rule.inverted != ((is_folder || !rule.folders_only) && rule.pattern.is_match(path))
            })
    }
}

impl Rule {
    fn parse(rule: &str) -> Result<Self, &'static str> {
        if rule.contains("**") {
            return Err("Helm does not support **");
        }
        let glob = rule.strip_prefix('!').unwrap_or(rule);
        let glob = glob.strip_suffix('/').unwrap_or(glob);
        let start = if glob.contains('/') { "^" } else { "(?:^|/)" };
        let pattern = translate(glob.strip_prefix('/').unwrap_or(glob))
            .and_then(|pattern| Regex::new(&format!("{start}{pattern}$")).ok())
            .ok_or("the pattern is malformed")?;
        Ok(Self {
            pattern,
            inverted: rule.starts_with('!'),
            folders_only: rule.ends_with('/'),
        })
    }
}

/// A shell glob as a regular expression.
fn translate(glob: &str) -> Option<String> {
    let mut pattern = String::new();
    let mut rest = glob.chars();
    while let Some(c) = rest.next() {
        pattern += &match c {
            '*' => "[^/]*".into(),
            '?' => "[^/]".into(),
            '[' => class(&mut rest)?,
            '\\' => literal(rest.next()?),
            _ => literal(c),
        };
    }
    Some(pattern)
}

fn class(rest: &mut Chars) -> Option<String> {
    let member = |rest: &mut Chars| match rest.next()? {
        '\\' => rest.next().map(literal),
        '-' | ']' => None,
        c => Some(literal(c)),
    };
    let skip =
        |rest: &mut Chars, mark: char| rest.as_str().starts_with(mark) && rest.next().is_some();
    let mut class = String::from(if skip(rest, '^') { "[^/" } else { "[" });
    loop {
        class += &member(rest)?;
        if skip(rest, '-') {
            class = class + "-" + &member(rest)?;
        }
        if skip(rest, ']') {
            return Some(class + "]");
        }
    }
}

fn literal(c: char) -> String {
    regex::escape(c.encode_utf8(&mut [0; 4]))
}
