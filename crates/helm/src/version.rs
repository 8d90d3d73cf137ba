//! Versions and ranges with the meaning that Helm's library, Masterminds/semver 3.4, gives them.
//!
//! That is looser than the specification (`v1.2` is a version) and differs from Cargo's ranges
//! (a bare version means equality), so the `semver` crate cannot stand in.

use std::{cmp::Ordering, fmt, str::FromStr, sync::LazyLock};

use regex::Regex;

/// The words are Helm's, because a template's failure shows them.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("invalid semantic version")]
    Version,
    #[error("version segment starts with 0")]
    LeadingZero,
    #[error("improper constraint: {0}")]
    Constraint(String),
}

/// Equality and order ignore `metadata` and `original`.
#[derive(Debug, Clone)]
pub struct Version {
    pub major: u64,
    pub minor: u64,
    pub patch: u64,
    /// What follows `-`, or nothing.
    pub pre: String,
    /// What follows `+`, or nothing.
    pub metadata: String,
    /// The text that was parsed.
    pub original: String,
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bare = text.strip_prefix('v').unwrap_or(text);
        let (rest, metadata) = suffix(bare, '+')?;
        let (core, pre) = suffix(rest, '-')?;
        let mut numbers = [0; 3];
        for (position, digits) in core.split('.').enumerate() {
            *numbers.get_mut(position).ok_or(Error::Version)? =
                digits.parse().map_err(|_| Error::Version)?;
        }
        let padded = |part: &str| {
            part.len() > 1 && part.starts_with('0') && part.bytes().all(|b| b.is_ascii_digit())
        };
        if pre.split('.').any(padded) {
            return Err(Error::LeadingZero);
        }
        let [major, minor, patch] = numbers;
        Ok(Self {
            major,
            minor,
            patch,
            pre: pre.into(),
            metadata: metadata.into(),
            original: text.into(),
        })
    }
}

fn suffix(text: &str, mark: char) -> Result<(&str, &str), Error> {
    let is_identifier = |part: &str| {
        !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    match text.split_once(mark) {
        None => Ok((text, "")),
        Some((rest, suffix)) if suffix.split('.').all(is_identifier) => Ok((rest, suffix)),
        Some(_) => Err(Error::Version),
    }
}

impl Version {
    fn core(&self) -> [u64; 3] {
        [self.major, self.minor, self.patch]
    }

    /// Numbers sort before words, as `Ok` does before `Err`.
    fn pre_parts(&self) -> impl Iterator<Item = Result<u64, &str>> {
        self.pre
            .split('.')
            .map(|part| part.parse().map_err(|_| part))
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.core(), self.pre.is_empty())
            .cmp(&(other.core(), other.pre.is_empty()))
            .then_with(|| self.pre_parts().cmp(other.pre_parts()))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)?;
        for (mark, suffix) in [('-', &self.pre), ('+', &self.metadata)] {
            if !suffix.is_empty() {
                write!(f, "{mark}{suffix}")?;
            }
        }
        Ok(())
    }
}

/// A range such as `>=1.21-0 <1.40 || ~2.1`.
#[derive(Debug, Clone)]
pub struct Constraint {
    alternatives: Vec<Vec<Term>>,
}

impl Constraint {
    /// A pre-release fits only an alternative that names some pre-release.
    pub fn allows(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|terms| {
            (version.pre.is_empty() || terms.iter().any(|term| !term.bound.pre.is_empty()))
                && terms.iter().all(|term| term.allows(version))
        })
    }
}

/// Whether both texts parse and the version is in the range.
pub fn fits(version: &str, range: &str) -> bool {
    matches!((version.parse(), range.parse::<Constraint>()), (Ok(version), Ok(range)) if range.allows(&version))
}

/// The bar is Masterminds' slip, which makes `1||2 - 3` an error without spaces around `||`.
const NUMBERS: &str = r"[0-9xX*|]+(?:\.[0-9xX*|]+){0,2}";
const WORDS: &str = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*";

impl FromStr for Constraint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        static GRAMMAR: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            let version = format!(r"v?{NUMBERS}(?:-{WORDS})?(?:\+{WORDS})?");
            let term =
                format!(r"(!=|>=|=>|<=|=<|~>|[=<>~^]|)\s*v?({NUMBERS})(-{WORDS})?(?:\+{WORDS})?");
            let span = format!(r"\s*({version})\s+-\s+({version})\s*");
            let list = format!(r"^\s*{term}(?:\s*[\s,]\s*{term})*\s*$");
            [span, list, term]
                .map(|pattern| Regex::new(&format!("(?-u){pattern}")).expect("a fixed pattern"))
        });
        let [span, list, term] = &*GRAMMAR;
        let alternative = |text: &str| {
            let terms = term.captures_iter(text).map(|found| {
                Term::new(
                    &found[1],
                    &found[2],
                    found.get(3).map_or("", |pre| pre.as_str()),
                )
            });
            (terms.collect::<Option<_>>())
                .filter(|_| list.is_match(text))
                .ok_or_else(|| Error::Constraint(text.into()))
        };
        let text = span
            .captures_iter(text)
            .fold(text.to_owned(), |text, found| {
                text.replacen(
                    &found[0],
                    &format!(">= {}, <= {} ", &found[1], &found[2]),
                    1,
                )
            });
        Ok(Self {
            alternatives: text
                .split("||")
                .map(alternative)
                .collect::<Result<_, _>>()?,
        })
    }
}

#[derive(Debug, Clone, Copy)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    AtLeast,
    Below,
    AtMost,
    Tilde,
    Caret,
}

#[derive(Debug, Clone)]
struct Term {
    operator: Operator,
    /// With zeros for the numbers that were left open.
    bound: Version,
    /// How many numbers came before the first wildcard or the end: 0 to 3.
    given: usize,
}

impl Term {
    fn new(operator: &str, numbers: &str, pre: &str) -> Option<Self> {
        let given: Vec<&str> = numbers
            .split('.')
            .take_while(|n| !matches!(*n, "x" | "X" | "*"))
            .collect();
        let core = if given.is_empty() {
            "0".into()
        } else {
            given.join(".")
        };
        let operator = match operator {
            "!=" => Operator::NotEqual,
            ">" => Operator::Above,
            ">=" | "=>" => Operator::AtLeast,
            "<" => Operator::Below,
            "<=" | "=<" => Operator::AtMost,
            "~" | "~>" => Operator::Tilde,
            "^" => Operator::Caret,
            _ => Operator::Equal,
        };
        Some(Self {
            operator,
            bound: (core + pre).parse().ok()?,
            given: given.len(),
        })
    }

    /// A lone `*` mostly acts as `0.0.0` here, so `<=*` and `^*` allow little. Helm agrees.
    fn allows(&self, version: &Version) -> bool {
        let bound = &self.bound;
        let first = |count: usize| version.core()[..count].cmp(&bound.core()[..count]);
        match (self.operator, self.given) {
            (Operator::Equal, 3) => version == bound,
            (Operator::Equal | Operator::Tilde, 0 | 3) if bound.core() == [0; 3] => {
                version >= bound
            }
            (Operator::Equal | Operator::Tilde, given) => {
                version >= bound && first(given.min(2)).is_eq()
            }
            (Operator::NotEqual, 1) => first(1).is_ne(),
            (Operator::NotEqual, 2) => first(2).is_ne() || version.pre != bound.pre,
            (Operator::NotEqual, _) => version != bound,
            (Operator::Above, given @ (1 | 2)) => first(given).is_gt(),
            (Operator::Above, _) => version > bound,
            (Operator::AtLeast, _) => version >= bound,
            (Operator::Below, _) => version < bound,
            (Operator::AtMost, 1) => first(1).is_le(),
            (Operator::AtMost, 3) => version <= bound,
            (Operator::AtMost, _) => first(2).is_le(),
            (Operator::Caret, given) => {
                // The first number that is not zero may not change, nor the last one given.
                let fixed = match (bound.major, bound.minor, given) {
                    (1.., _, _) | (_, _, 1) => 1,
                    (_, 1.., _) | (_, _, 2) => 2,
                    _ => 3,
                };
                version >= bound && first(fixed).is_eq()
            }
        }
    }
}
