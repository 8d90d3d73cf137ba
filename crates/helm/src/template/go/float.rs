//! Writing floats as Go's `strconv` does. Every function but `shortest` takes a finite magnitude.

use super::number;

/// No float has more significant digits, and Rust refuses very long precisions.
const EXACT: usize = 1_100;

/// The digits and the power of ten of the first. No precision means as few as identify the value.
pub fn digits(value: f64, decimals: Option<usize>) -> (String, i64) {
    let text = match decimals {
        Some(decimals) => format!("{value:.*e}", decimals.min(EXACT)),
        None => format!("{value:e}"),
    };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let exponent = exponent.parse().unwrap_or_default();
    (mantissa.replace('.', ""), exponent)
}

fn with_exponent(digits: &str, exponent: i64) -> String {
    let (first, rest) = digits.split_at_checked(1).unwrap_or(("0", ""));
    let point = if rest.is_empty() { "" } else { "." };
    format!("{first}{point}{rest}e{exponent:+03}")
}

fn without_exponent(digits: &str, exponent: i64) -> String {
    let zeros = |count| "0".repeat(number::unsigned(count).unwrap_or_default());
    let Some(last_whole) = number::unsigned(exponent) else {
        return format!("0.{}{digits}", zeros(-exponent - 1));
    };
    match digits.split_at_checked(last_whole + 1) {
        Some((whole, fraction)) if !fraction.is_empty() => format!("{whole}.{fraction}"),
        _ => digits.to_owned() + &zeros(exponent + 1 - number::signed(digits.len())),
    }
}

/// `%e`.
pub fn scientific(value: f64, decimals: usize) -> String {
    let (digits, exponent) = digits(value, Some(decimals));
    let padding = "0".repeat(decimals.saturating_sub(EXACT));
    with_exponent(&(digits + &padding), exponent)
}

/// `%f`.
pub fn fixed(value: f64, decimals: usize) -> String {
    format!("{value:.*}", decimals.min(EXACT)) + &"0".repeat(decimals.saturating_sub(EXACT))
}

/// `%g`.
pub fn general(value: f64, significant: Option<usize>) -> String {
    let significant = significant.map(|count| count.max(1));
    let (digits, exponent) = digits(value, significant.map(|count| count - 1));
    let digits = &digits[..digits.trim_end_matches('0').len().max(1)];
    if exponent < -4 || exponent >= significant.map_or(6, number::signed) {
        with_exponent(digits, exponent)
    } else {
        without_exponent(digits, exponent)
    }
}

/// `%v`, of any float: a million is `1e+06`.
pub fn shortest(value: f64) -> String {
    let sign = if value.is_sign_negative() { "-" } else { "" };
    match value {
        f64::INFINITY => "+Inf".to_owned(),
        f64::NEG_INFINITY => "-Inf".to_owned(),
        _ if value.is_nan() => "NaN".to_owned(),
        _ => sign.to_owned() + &general(value.abs(), None),
    }
}

/// As `encoding/json` writes it: a million is `1000000`.
pub fn json(value: f64) -> String {
    let (digits, exponent) = digits(value, None);
    if (-6..21).contains(&exponent) {
        without_exponent(&digits, exponent)
    } else {
        with_exponent(&digits, exponent).replace("e-0", "e-")
    }
}

/// The value as an integer times a power of two.
fn parts(value: f64) -> (u64, i64) {
    let fraction = value.to_bits() & ((1 << 52) - 1);
    match (value.to_bits() >> 52).cast_signed() {
        0 => (fraction, -1074),
        biased => (fraction | 1 << 52, biased - 1075),
    }
}

/// `%b`.
pub fn binary(value: f64) -> String {
    let (mantissa, exponent) = parts(value);
    format!("{mantissa}p{exponent:+}")
}

/// `%x`.
pub fn hexadecimal(value: f64, decimals: Option<usize>) -> String {
    let (mut mantissa, mut exponent) = parts(value);
    if mantissa == 0 {
        exponent = 0;
    } else {
        let shift = mantissa.leading_zeros() - 11;
        mantissa <<= shift;
        exponent += 52 - i64::from(shift);
    }
    if let Some(kept @ ..13) = decimals {
        let dropped = 52 - 4 * kept;
        let to_even = (1 << (dropped - 1)) - 1 + (mantissa >> dropped & 1);
        mantissa = (mantissa + to_even) >> dropped << dropped;
        if mantissa >> 53 != 0 {
            mantissa >>= 1;
            exponent += 1;
        }
    }
    let all = format!("{mantissa:014x}");
    let (first, fraction) = (&all[..1], all[1..].trim_end_matches('0'));
    let padding = "0".repeat(decimals.unwrap_or(0).saturating_sub(fraction.len()));
    let point = if fraction.len() + padding.len() == 0 {
        ""
    } else {
        "."
    };
    format!("0x{first}{point}{fraction}{padding}p{exponent:+03}")
}
