//! Go's regular expressions on the `regex` crate.
//!
//! The two match alike but read differently: in Go `\d`, `\w`, `\s` and `\b` are ASCII, a stray
//! brace or a dash in a class is literal, and classes have no set operations. So a pattern is
//! rewritten first, and what Go would refuse is refused.

use std::fmt::Write as _;

use regex::{Regex, RegexBuilder};

const LONGEST: usize = 64 << 10;
const MOST_REPEATS: u32 = 1_000;
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct",
    "space", "upper", "word", "xdigit",
];

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    /// Go refuses it too.
    Syntax(&'static str),
    /// Go may take it, but we cannot.
    Unsupported,
}

/// A compiled pattern. Go lets two groups share a name, so the names are kept apart.
#[derive(Debug)]
pub struct Pattern {
    pub regex: Regex,
    /// Each named group and its number.
    pub names: Vec<(String, usize)>,
}

pub fn compile(pattern: &[u8]) -> Result<Pattern, Error> {
    if pattern.len() > LONGEST {
        return Err(Error::Unsupported);
    }
    let pattern = str::from_utf8(pattern).map_err(|_| Error::Syntax("invalid UTF-8"))?;
    let mut rewriter = Rewriter {
        rest: pattern,
        out: String::new(),
        open: Vec::new(),
        groups: 0,
        names: Vec::new(),
        last: Last::Nothing,
        most: 1,
    };
    rewriter.run().map_err(Error::Syntax)?;
    let regex = RegexBuilder::new(&rewriter.out).build();
    Ok(Pattern {
        regex: regex.map_err(|_| Error::Unsupported)?,
        names: rewriter.names,
    })
}

/// What a repetition would apply to, with how often counted repetitions already multiply it.
#[derive(Clone, Copy)]
enum Last {
    Nothing,
    Atom(u32),
    Repetition,
}

/// The meaning of a backslash and what follows it.
enum Escape {
    Rune(char),
    Class(String),
}

struct Rewriter<'a> {
    rest: &'a str,
    out: String,
    /// For each open group, the `most` of the group around it.
    open: Vec<u32>,
    groups: usize,
    names: Vec<(String, usize)>,
    last: Last,
    /// The largest product of nested counts in the current group, which Go limits.
    most: u32,
}

type Reading<T> = Result<T, &'static str>;

impl Rewriter<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn next(&mut self) -> Option<char> {
        let mut runes = self.rest.chars();
        let rune = runes.next();
        self.rest = runes.as_str();
        rune
    }

    fn atom(&mut self, text: &str) {
        self.out += text;
        self.last = Last::Atom(1);
    }

    fn literal(&mut self, rune: char) {
        let _ = write!(self.out, "\\x{{{:x}}}", u32::from(rune));
        self.last = Last::Atom(1);
    }

    fn run(&mut self) -> Reading<()> {
        while let Some(rune) = self.next() {
            match rune {
                '(' => self.group()?,
                ')' => {
                    let outer = self.open.pop().ok_or("unexpected )")?;
                    self.out.push(')');
                    self.last = Last::Atom(self.most);
                    self.most = self.most.max(outer);
                }
                '|' => {
                    self.out.push('|');
                    self.last = Last::Nothing;
                }
                '.' | '^' | '$' => self.atom(&rune.to_string()),
                '*' | '+' | '?' => self.repeat(&rune.to_string(), 1)?,
                '{' => self.counted()?,
                '[' => self.class()?,
                '\\' => self.backslash()?,
                _ => self.literal(rune),
            }
        }
        if self.open.is_empty() {
            Ok(())
        } else {
            Err("missing closing )")
        }
    }

    fn repeat(&mut self, operator: &str, count: u32) -> Reading<()> {
        let product = match self.last {
            Last::Nothing => return Err("missing argument to repetition operator"),
            Last::Repetition => return Err("invalid nested repetition operator"),
            Last::Atom(inner) => inner.saturating_mul(count),
        };
        if product > MOST_REPEATS {
            return Err("invalid repeat count");
        }
        self.most = self.most.max(product);
        self.out += operator;
        if self.eat("?") {
            self.out.push('?');
        }
        self.last = Last::Repetition;
        Ok(())
    }

    /// A brace that starts no well-formed count is a literal.
    fn counted(&mut self) -> Reading<()> {
        let count = |digits: &str| {
            let plain = digits.bytes().all(|byte| byte.is_ascii_digit())
                && (digits == "0" || digits.starts_with(|first| first != '0'));
            plain.then(|| digits.parse().unwrap_or(u32::MAX))
        };
        let bounds = self.rest.split_once('}').and_then(|(inside, rest)| {
            let (low, high) = match inside.split_once(',') {
                Some((low, "")) => (low, low),
                bounds => bounds.unwrap_or((inside, inside)),
            };
            Some((count(low)?, count(high)?, inside, rest))
        });
        let Some((low, high, inside, rest)) = bounds else {
            self.literal('{');
            return Ok(());
        };
        if low > high {
            return Err("invalid repeat count");
        }
        self.rest = rest;
        self.repeat(&format!("{{{inside}}}"), high)
    }

    fn group(&mut self) -> Reading<()> {
        if self.eat("?P<") || self.eat("?<") {
            let (name, rest) = self.rest.split_once('>').unwrap_or_default();
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err("invalid named capture");
            }
            self.rest = rest;
            self.names.push((name.to_owned(), self.groups + 1));
        } else if self.eat("?") {
            return self.flags();
        }
        self.groups += 1;
        self.enter("(");
        Ok(())
    }

    fn enter(&mut self, opening: &str) {
        self.out += opening;
        self.open.push(std::mem::replace(&mut self.most, 1));
        self.last = Last::Nothing;
    }

    fn flags(&mut self) -> Reading<()> {
        const UNSUPPORTED: &str = "invalid or unsupported Perl syntax";
        let end = self.rest.find([':', ')']).ok_or(UNSUPPORTED)?;
        let (written, rest) = self.rest.split_at(end);
        let (on, off) = written.split_once('-').unwrap_or((written, ""));
        let known = |flags: &str| flags.chars().all(|flag| "imsU".contains(flag));
        if !known(on) || !known(off) || written.ends_with('-') {
            return Err(UNSUPPORTED);
        }
        let mut flags: String = "imsU"
            .matches(|f| on.contains(f) && !off.contains(f))
            .collect();
        if !off.is_empty() {
            flags.push('-');
            flags.extend("imsU".matches(|flag| off.contains(flag)));
        }
        self.rest = rest;
        if self.next() == Some(':') {
            self.enter(&format!("(?{flags}:"));
        } else if !flags.is_empty() {
            let _ = write!(self.out, "(?{flags})");
        }
        Ok(())
    }

    fn backslash(&mut self) -> Reading<()> {
        let anchors = [
            ("A", r"\A"),
            ("z", r"\z"),
            ("b", r"(?-u:\b)"),
            ("B", r"(?-u:\B)"),
        ];
        if let Some((_, anchor)) = anchors.into_iter().find(|(name, _)| self.eat(name)) {
            self.atom(anchor);
        } else if self.eat("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            quoted.chars().for_each(|rune| self.literal(rune));
        } else {
            match self.escape()? {
                Escape::Rune(rune) => self.literal(rune),
                Escape::Class(class) => self.atom(&class),
            }
        }
        Ok(())
    }

    fn escape(&mut self) -> Reading<Escape> {
        const INVALID: &str = "invalid escape sequence";
        let start = self.rest;
        let letter = self
            .next()
            .ok_or("trailing backslash at end of expression")?;
        let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
        let class = |members: &str| Ok(Escape::Class(format!("[{negation}{members}]")));
        let (digits, radix) = match letter {
            'd' | 'D' => return class("0-9"),
            'w' | 'W' => return class("0-9A-Za-z_"),
            's' | 'S' => return class(r"\t\n\f\r\x20"),
            'p' | 'P' => return class(&self.property()?),
            'a' => ("7", 16),
            'f' => ("c", 16),
            'n' => ("a", 16),
            'r' => ("d", 16),
            't' => ("9", 16),
            'v' => ("b", 16),
            '0'..='7' => {
                let length = start.chars().take(3).take_while(|c| c.is_digit(8)).count();
                if length == 1 && letter != '0' {
                    return Err("backreferences are not allowed");
                }
                self.rest = &start[length..];
                (&start[..length], 8)
            }
            'x' => (self.braced_or(2).ok_or(INVALID)?, 16),
            _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() => {
                return Ok(Escape::Rune(letter));
            }
            _ => return Err(INVALID),
        };
        let code = u32::from_str_radix(digits, radix)
            .ok()
            .filter(|_| !digits.starts_with('+'));
        code.and_then(char::from_u32)
            .map(Escape::Rune)
            .ok_or(INVALID)
    }

    fn property(&mut self) -> Reading<String> {
        const UNKNOWN: &str = "invalid character class range";
        let name = self.braced_or(1).ok_or(UNKNOWN)?;
        let class = match name.strip_prefix('^') {
            Some(name) => format!("\\P{{{name}}}"),
            None => format!("\\p{{{name}}}"),
        };
        let known = !name.contains([':', '=']) && Regex::new(&class).is_ok();
        known.then_some(class).ok_or(UNKNOWN)
    }

    fn class(&mut self) -> Reading<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out += opening;
        // A `]` that comes first is a member.
        self.member()?;
        while !self.eat("]") {
            self.member()?;
        }
        self.atom("]");
        Ok(())
    }

    fn member(&mut self) -> Reading<()> {
        const INVALID: &str = "invalid character class range";
        let posix = self
            .rest
            .strip_prefix("[:")
            .and_then(|r| r.split_once(":]"));
        if let Some((name, rest)) = posix {
            if !POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
                return Err(INVALID);
            }
            let _ = write!(self.out, "[:{name}:]");
            self.rest = rest;
            return Ok(());
        }
        match self.class_item()? {
            Escape::Class(class) => self.out += &class,
            Escape::Rune(low) => {
                self.literal(low);
                if !self.rest.starts_with("-]") && self.eat("-") {
                    self.out.push('-');
                    match self.class_item()? {
                        Escape::Rune(high) if high >= low => self.literal(high),
                        _ => return Err(INVALID),
                    }
                }
            }
        }
        Ok(())
    }

    fn class_item(&mut self) -> Reading<Escape> {
        match self.next().ok_or("missing closing ]")? {
            '\\' => self.escape(),
            rune => Ok(Escape::Rune(rune)),
        }
    }
}

impl<'a> Rewriter<'a> {
    /// The text in braces, or else the next `length` bytes.
    fn braced_or(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = match self.rest.strip_prefix('{') {
            Some(inside) => inside.split_once('}')?,
            None => self.rest.split_at_checked(length)?,
        };
        self.rest = rest;
        Some(taken)
    }
}
