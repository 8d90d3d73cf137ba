//! Reading numbers as Go's `strconv` does, and Go's conversions between number types.

/// Saturates, which no length on a real machine does.
pub fn signed(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

/// None if negative.
pub fn unsigned(value: i64) -> Option<usize> {
    usize::try_from(value).ok()
}

#[expect(clippy::cast_precision_loss, reason = "Go rounds here too")]
pub fn float(value: i64) -> f64 {
    value as f64
}

#[expect(clippy::cast_precision_loss, reason = "Go rounds here too")]
pub fn float_of_unsigned(value: u64) -> f64 {
    value as f64
}

/// Go's `int64(f)` on amd64, where all that does not fit becomes the lowest integer.
#[expect(clippy::cast_possible_truncation, reason = "the range is checked")]
pub fn truncate(value: f64) -> i64 {
    if value.abs() < float(i64::MAX) {
        value as i64
    } else {
        i64::MIN
    }
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'+' | b'-'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

/// Removes underscores, each of which must stand between two digits or after a base prefix.
fn without_underscores(text: &[u8], radix: u32, prefixed: bool) -> Option<Vec<u8>> {
    let digit = |at: usize| text.get(at).is_some_and(|b| char::from(*b).is_digit(radix));
    let separates = |at: usize| at.checked_sub(1).map_or(prefixed, digit) && digit(at + 1);
    let kept = text.iter().copied().filter(|byte| *byte != b'_');
    (memchr::memchr_iter(b'_', text).all(separates)).then(|| kept.collect())
}

/// An integer of any size, saturating. Without a radix it is read as a Go literal: `0x1F`, `017`, `1_000`.
pub fn parse_wide(text: &[u8], radix: Option<u32>) -> Option<i128> {
    let (negative, text) = split_sign(text);
    let literal =
        |radix, digits, prefixed| Some((radix, without_underscores(digits, radix, prefixed)?));
    let (radix, digits) = match (radix, text) {
        (Some(radix), _) => (radix, text.to_vec()),
        (_, [b'0', b'x' | b'X', digits @ ..]) => literal(16, digits, true)?,
        (_, [b'0', b'o' | b'O', digits @ ..]) => literal(8, digits, true)?,
        (_, [b'0', b'b' | b'B', digits @ ..]) => literal(2, digits, true)?,
        (_, [b'0', ..]) => literal(8, text, false)?,
        _ => literal(10, text, false)?,
    };
    digits.first()?;
    let magnitude = digits.iter().try_fold(0_i128, |sum, byte| {
        let digit = char::from(*byte).to_digit(radix)?;
        Some(
            sum.saturating_mul(radix.into())
                .saturating_add(digit.into()),
        )
    })?;
    Some(if negative { -magnitude } else { magnitude })
}

pub fn parse_int(text: &[u8], radix: Option<u32>) -> Option<i64> {
    parse_wide(text, radix)?.try_into().ok()
}

/// What Go leaves when the error is ignored: 0 for nonsense, the nearest limit for too large.
pub fn parse_decimal_or_zero(text: &[u8]) -> i64 {
    let wide = parse_wide(text, Some(10)).unwrap_or_default();
    i64::try_from(wide).unwrap_or(if wide < 0 { i64::MIN } else { i64::MAX })
}

/// None for nonsense, and for a finite number that is too large.
pub fn parse_float(text: &[u8]) -> Option<f64> {
    let lower = text.to_ascii_lowercase();
    let (negative, unsigned) = split_sign(&lower);
    let magnitude = match unsigned {
        b"inf" | b"infinity" => Some(f64::INFINITY),
        b"nan" if lower.len() == 3 => Some(f64::NAN),
        [b'0', b'x', rest @ ..] => parse_hex(&without_underscores(rest, 16, true)?),
        [b'0'..=b'9' | b'.', ..] => {
            let digits = String::from_utf8(without_underscores(unsigned, 10, false)?).ok()?;
            digits.parse().ok().filter(|value: &f64| value.is_finite())
        }
        _ => None,
    }?;
    Some(if negative { -magnitude } else { magnitude })
}

fn parse_hex(text: &[u8]) -> Option<f64> {
    let (digits, exponent) = super::text::cut(text, b'p')?;
    let (whole, fraction) = super::text::cut(digits, b'.').unwrap_or((digits, &[]));
    whole.first().or(fraction.first())?;
    let mut exponent = parse_wide(exponent, Some(10))?.clamp(-1 << 40, 1 << 40);
    let mut mantissa = 0_u64;
    for (index, byte) in whole.iter().chain(fraction).enumerate() {
        let digit = u64::from(char::from(*byte).to_digit(16)?);
        if mantissa >> 60 == 0 {
            mantissa = mantissa << 4 | digit;
        } else {
            // Digits beyond the precision only break ties in rounding.
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
        exponent -= if index < whole.len() { 0 } else { 4 };
    }
    let exponent = i32::try_from(exponent.clamp(-2000, 2000)).ok()?;
    let halves = [exponent / 2, exponent - exponent / 2];
    let value = (halves.iter()).fold(float_of_unsigned(mantissa), |v, e| v * 2_f64.powi(*e));
    value.is_finite().then_some(value)
}
