//! go-yaml's order of map keys, in which runs of digits compare as numbers.

use serde_json::{Map, Value};
use unicode_general_category::{GeneralCategory as Category, get_general_category};

use super::style::Dialect;

pub(super) fn sorted(map: &Map<String, Value>, dialect: Dialect) -> Vec<(&str, &Value)> {
    // The order has cycles (`a1b`, `a2`, `a10`), on which the standard sort may panic.
    // The keys arrive nearly in order, so insertion is cheap.
    let mut entries: Vec<(&str, &Value)> = Vec::with_capacity(map.len());
    for (key, value) in map {
        let place = entries.partition_point(|(other, _)| !precedes(key, other, dialect));
        entries.insert(place, (key, value));
    }
    entries
}

fn precedes(left: &str, right: &str, dialect: Dialect) -> bool {
    let difference = left
        .char_indices()
        .zip(right.chars())
        .find(|((_, l), r)| l != r);
    let Some(((at, l), r)) = difference else {
        return left.len() < right.len();
    };
    let shared = &left[..at];
    match (is_letter(l), is_letter(r)) {
        (true, true) => l < r,
        (false, false) => {
            let mut digits_before = shared.chars().rev().take_while(|&c| is_digit(c));
            // A zero is not a leading zero if the number has begun in the shared part.
            let begun = (l == '0' || r == '0') && digits_before.any(|c| c != '0');
            (number(&left[at..], begun), l) < (number(&right[at..], begun), r)
        }
        (letter, _) => letter == (dialect == Dialect::Pretty && shared.ends_with(is_digit)),
    }
}

/// The value and the length of the leading digits.
fn number(text: &str, begun: bool) -> (i64, usize) {
    let digits = text.chars().take_while(|&c| is_digit(c));
    digits.fold((i64::from(begun), 0), |(value, length), digit| {
        let digit = i64::from(u32::from(digit) - u32::from('0'));
        (value.wrapping_mul(10).wrapping_add(digit), length + 1)
    })
}

fn is_digit(c: char) -> bool {
    get_general_category(c) == Category::DecimalNumber
}

fn is_letter(c: char) -> bool {
    matches!(
        get_general_category(c),
        Category::UppercaseLetter
            | Category::LowercaseLetter
            | Category::TitlecaseLetter
            | Category::ModifierLetter
            | Category::OtherLetter
    )
}
