//! Go's `time.Duration`: nanoseconds in an `i64`, written as `1h2m3.5s`.

use super::super::number;

pub const SECOND: i64 = 1_000_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;

pub fn saturate(nanos: i128) -> i64 {
    i64::try_from(nanos).unwrap_or(if nanos < 0 { i64::MIN } else { i64::MAX })
}

/// To the nearest multiple of `unit`, with halves away from zero.
pub fn round(nanos: i64, unit: i64) -> i64 {
    if unit <= 0 {
        return nanos;
    }
    let (nanos, unit) = (i128::from(nanos), i128::from(unit));
    saturate((nanos.abs() + unit / 2) / unit * unit * nanos.signum())
}

pub fn format(nanos: i64) -> String {
    let sign = if nanos < 0 { "-" } else { "" };
    let size = nanos.unsigned_abs();
    let decimal = |value: u64, places: u32| {
        let (scale, width) = (10_u64.pow(places), places as usize);
        let text = format!("{}.{:0width$}", value / scale, value % scale);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    let (minutes, rest) = (size / 60_000_000_000, size % 60_000_000_000);
    match (size, minutes) {
        (1..1_000, _) => format!("{sign}{size}ns"),
        (1_000..1_000_000, _) => format!("{sign}{}µs", decimal(size, 3)),
        (1_000_000..1_000_000_000, _) => format!("{sign}{}ms", decimal(size, 6)),
        (_, 0) => format!("{sign}{}s", decimal(rest, 9)),
        (_, ..60) => format!("{sign}{minutes}m{}s", decimal(rest, 9)),
        _ => format!(
            "{sign}{}h{}m{}s",
            minutes / 60,
            minutes % 60,
            decimal(rest, 9)
        ),
    }
}

pub fn parse(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0_i128;
    loop {
        let is_numeric = |rune: char| rune.is_ascii_digit() || rune == '.';
        let (amount, after) = rest.split_at(rest.find(|rune| !is_numeric(rune))?);
        let unit;
        (unit, rest) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        total = total.checked_add(term(amount, unit)?)?;
        if rest.is_empty() {
            let signed = if text.starts_with('-') { -total } else { total };
            return signed.try_into().ok();
        }
    }
}

fn term(amount: &str, unit: &str) -> Option<i128> {
    let unit = match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        _ => return None,
    };
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let whole: u64 = format!("0{whole}").parse().ok()?;
    // Go scales the fraction in floating point, and its rounding shows.
    let kept = &fraction[..fraction.len().min(18)];
    let scale = kept.bytes().fold(1.0, |scale, _| scale * 10.0);
    let part = number::float(kept.parse().unwrap_or(0)) * (number::float(unit) / scale);
    Some(i128::from(whole) * i128::from(unit) + i128::from(number::truncate(part)))
}
