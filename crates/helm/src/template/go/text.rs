//! Strings as bytes. Each byte that is not UTF-8 reads as one U+FFFD, and case maps one to one.

use std::borrow::Cow;

use memchr::memmem;
use unicode_general_category::{GeneralCategory, get_general_category};

pub const INVALID: (char, usize) = (char::REPLACEMENT_CHARACTER, 1);

/// The first character and its length in bytes.
pub fn first_rune(text: &[u8]) -> Option<(char, usize)> {
    let length = match *text.first()? {
        ascii @ ..0x80 => return Some((ascii.into(), 1)),
        0x80..0xe0 => 2,
        0xe0..0xf0 => 3,
        0xf0.. => 4,
    };
    let valid = text.get(..length).and_then(|b| str::from_utf8(b).ok());
    let rune = valid.and_then(|valid| valid.chars().next());
    Some(rune.map_or(INVALID, |rune| (rune, length)))
}

fn last_rune(text: &[u8]) -> Option<(char, usize)> {
    let ending_here = |length| {
        let start = text.len().checked_sub(length)?;
        first_rune(&text[start..]).filter(|rune| rune.1 == length && *rune != INVALID)
    };
    text.last()?;
    Some((1..=4).find_map(ending_here).unwrap_or(INVALID))
}

/// Each character with the bytes that it was read from.
pub fn spans(mut text: &[u8]) -> impl Iterator<Item = (char, &[u8])> + Clone {
    std::iter::from_fn(move || {
        let (rune, length) = first_rune(text)?;
        Some((rune, text.split_off(..length)?))
    })
}

pub fn runes(text: &[u8]) -> impl Iterator<Item = char> + Clone {
    spans(text).map(|(rune, _)| rune)
}

pub fn lossy(text: &[u8]) -> Cow<'_, str> {
    str::from_utf8(text).map_or_else(|_| runes(text).collect(), Cow::Borrowed)
}

pub fn push(out: &mut Vec<u8>, rune: char) {
    out.extend_from_slice(rune.encode_utf8(&mut [0; 4]).as_bytes());
}

pub fn contains(text: &[u8], needle: &[u8]) -> bool {
    memmem::find(text, needle).is_some()
}

/// The text before and after the first `mark`.
pub fn cut(text: &[u8], mark: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(mark, text).map(|at| (&text[..at], &text[at + 1..]))
}

/// The text before and after the last `mark`.
pub fn cut_last(text: &[u8], mark: u8) -> Option<(&[u8], &[u8])> {
    memchr::memrchr(mark, text).map(|at| (&text[..at], &text[at + 1..]))
}

/// An empty separator splits into characters.
pub fn split<'a>(text: &'a [u8], separator: &[u8]) -> impl Iterator<Item = &'a [u8]> + Clone {
    split_n(text, separator, usize::MAX)
}

/// The last of the `most` pieces holds the rest.
pub fn split_n<'a>(
    text: &'a [u8],
    separator: &[u8],
    most: usize,
) -> impl Iterator<Item = &'a [u8]> + Clone {
    let mut rest = Some(text);
    (0..most).map_while(move |index| {
        let text = rest.take()?;
        let end = match separator {
            [] => Some(first_rune(text)?.1),
            [byte] => memchr::memchr(*byte, text),
            _ => memmem::find(text, separator),
        };
        let Some(end) = end.filter(|_| index + 1 < most) else {
            return Some(text);
        };
        rest = Some(&text[end + separator.len()..]);
        Some(&text[..end])
    })
}

pub fn trim_by(mut text: &[u8], unwanted: impl Fn(char) -> bool) -> &[u8] {
    while let Some((_, length)) = first_rune(text).filter(|rune| unwanted(rune.0)) {
        text = &text[length..];
    }
    while let Some((_, length)) = last_rune(text).filter(|rune| unwanted(rune.0)) {
        text = &text[..text.len() - length];
    }
    text
}

pub fn trim_space(text: &[u8]) -> &[u8] {
    trim_by(text, char::is_whitespace)
}

/// The first letter of the character's Unicode category.
fn class(rune: char) -> u8 {
    let name = get_general_category(rune).abbreviation();
    name.bytes().next().unwrap_or_default()
}

pub fn is_letter(rune: char) -> bool {
    rune.is_ascii_alphabetic() || !rune.is_ascii() && class(rune) == b'L'
}

pub fn is_digit(rune: char) -> bool {
    rune.is_ascii_digit()
        || !rune.is_ascii() && get_general_category(rune) == GeneralCategory::DecimalNumber
}

pub fn is_punctuation(rune: char) -> bool {
    class(rune) == b'P'
}

pub fn is_printable(rune: char) -> bool {
    matches!(rune, ' '..='~') || !matches!(class(rune), b'C' | b'Z')
}

pub fn is_upper(rune: char) -> bool {
    get_general_category(rune) == GeneralCategory::UppercaseLetter
}

pub fn is_lower(rune: char) -> bool {
    get_general_category(rune) == GeneralCategory::LowercaseLetter
}

pub fn is_title(rune: char) -> bool {
    get_general_category(rune) == GeneralCategory::TitlecaseLetter
}

pub fn to_lower(rune: char) -> char {
    rune.to_lowercase().next().unwrap_or(rune)
}

pub fn to_upper(rune: char) -> char {
    let shifted = |by| char::from_u32(u32::from(rune) + by).unwrap_or(rune);
    let mut upper = rune.to_uppercase();
    match rune {
        // Greek with a subscript iota, whose full upper case is two letters.
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => shifted(8),
        'ᾳ' | 'ῃ' | 'ῳ' => shifted(9),
        _ if upper.len() == 1 => upper.next().unwrap_or(rune),
        _ => rune,
    }
}

pub fn to_title(rune: char) -> char {
    match rune {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals, but no title case.
        '\u{10d0}'..='\u{10ff}' => rune,
        _ => to_upper(rune),
    }
}
