//! The patterns of `.Files.Glob`, with the two slips of Helm's library that change what matches.
//!
//! `*` and `?` stop at a slash and `**` does not; `{a,b}` is a choice, and `[!a-c]` a class.

use std::{collections::BTreeSet, iter::Peekable, ops::RangeInclusive, str::Chars};

use crate::template::budget::{self, Limit};

pub struct Glob(Vec<Part>);

enum Part {
    Literal(char),
    /// Members, and whether they are the ones that do not match.
    Class(Vec<RangeInclusive<char>>, bool),
    Star,
    DoubleStar,
    Choice(Vec<Vec<Part>>),
}

impl Glob {
    pub fn parse(pattern: &str) -> Option<Self> {
        sequence(&mut pattern.chars().peekable(), 0).map(Self)
    }

    pub fn matches(&self, name: &str) -> Result<bool, Limit> {
        let name: Vec<char> = name.chars().collect();
        // Text, `**` and text is checked as a prefix and a suffix, which may overlap: `a/**/b` takes `a/b`.
        let halves = self.0.split(|part| matches!(part, Part::DoubleStar));
        let halves: Option<Vec<_>> = halves.map(literal).collect();
        match halves.as_deref() {
            Some([prefix, suffix]) => Ok(name.starts_with(prefix) && name.ends_with(suffix)),
            _ => Ok(advance(&self.0, &name, [0].into())?.contains(&name.len())),
        }
    }
}

fn literal(parts: &[Part]) -> Option<Vec<char>> {
    let rune = |part: &Part| match part {
        Part::Literal(rune) => Some(*rune),
        _ => None,
    };
    parts.iter().map(rune).collect()
}

fn sequence(runes: &mut Peekable<Chars>, depth: usize) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    while let Some(rune) = runes.next_if(|rune| depth == 0 || !matches!(rune, ',' | '}')) {
        parts.push(match rune {
            '*' if runes.next_if_eq(&'*').is_some() => Part::DoubleStar,
            '*' => Part::Star,
            '?' => Part::Class(vec!['/'..='/'], true),
            '[' => class(runes)?,
            '{' => {
                let depth = budget::descend(depth).ok()?;
                let mut options = vec![sequence(runes, depth)?];
                while runes.next() == Some(',') {
                    options.push(sequence(runes, depth)?);
                }
                Part::Choice(options)
            }
            '\\' if runes.peek().is_none() => break,
            '\\' => Part::Literal(runes.next()?),
            _ => Part::Literal(rune),
        });
    }
    Some(parts)
}

/// A class is one range or a list of characters, never both.
fn class(runes: &mut Peekable<Chars>) -> Option<Part> {
    let negated = runes.next_if_eq(&'!').is_some();
    let mut members = Vec::new();
    loop {
        match runes.next()? {
            ']' => break,
            '\\' => members.push(runes.next()?),
            member => members.push(member),
        }
    }
    match members[..] {
        [low, '-', high] if low <= high => Some(Part::Class(vec![low..=high], negated)),
        [] | [_, '-', ..] => None,
        _ => Some(Part::Class(
            members.iter().map(|&m| m..=m).collect(),
            negated,
        )),
    }
}

/// The number of characters that Helm's library thinks these parts always take. In a choice it
/// overlooks leading options that have a star, so `x{*.a,bb}` takes only two characters after `x`.
fn assumed_width(parts: &[Part]) -> Option<usize> {
    let width = |part: &Part| match part {
        Part::Literal(_) | Part::Class(..) => Some(1),
        Part::Star | Part::DoubleStar => None,
        Part::Choice(options) => {
            let widths = options.iter().map(|option| assumed_width(option));
            let mut widths = widths.skip_while(Option::is_none);
            let first = widths.next()?;
            widths.all(|width| width == first).then_some(first)?
        }
    };
    parts.iter().map(width).sum()
}

/// Every offset in `name` at which the parts can end, having begun at one of `starts`.
fn advance(
    parts: &[Part],
    name: &[char],
    starts: BTreeSet<usize>,
) -> Result<BTreeSet<usize>, Limit> {
    (parts.iter().enumerate()).try_fold(starts, |starts, (index, part)| {
        // The library holds a choice to its assumed width only when it joins it to a neighbour.
        let joined = |first: usize| {
            parts
                .get(first..=first + 1)
                .and_then(assumed_width)
                .is_some()
        };
        let is_held = joined(index) || index.checked_sub(1).is_some_and(joined);
        let width = assumed_width(&parts[index..=index]).filter(|_| is_held);
        let mut ends = BTreeSet::new();
        for start in starts {
            budget::step()?;
            let rest = &name[start..];
            match part {
                Part::Literal(rune) => {
                    ends.extend((rest.first() == Some(rune)).then_some(start + 1));
                }
                Part::Class(members, negated) => {
                    let fits = |rune: &&char| members.iter().any(|m| m.contains(*rune)) != *negated;
                    ends.extend(rest.first().filter(fits).map(|_| start + 1));
                }
                Part::Star => {
                    ends.extend(start..=start + rest.iter().take_while(|r| **r != '/').count());
                }
                Part::DoubleStar => ends.extend(start..=name.len()),
                Part::Choice(options) => {
                    for option in options {
                        let reached = advance(option, name, [start].into())?.into_iter();
                        ends.extend(reached.filter(|end| width.is_none_or(|w| *end == start + w)));
                    }
                }
            }
        }
        Ok(ends)
    })
}
