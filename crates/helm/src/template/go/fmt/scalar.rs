//! Formats single values. Each function writes nothing and returns false if the verb does not fit.

use super::{
    super::{float as floats, quote, text},
    Flags, Spec,
};

pub fn pad(out: &mut Vec<u8>, content: &[u8], spec: Spec) {
    let gap = spec.width - text::runes(content).take(spec.width).count();
    let (before, after) = if spec.has(Flags::LEFT) {
        (0, gap)
    } else {
        (gap, 0)
    };
    let filler = if spec.has(Flags::ZERO) { b'0' } else { b' ' };
    out.resize(out.len() + before, filler);
    out.extend_from_slice(content);
    out.resize(out.len() + after, b' ');
}

fn sign(negative: bool, spec: Spec) -> &'static str {
    if negative {
        "-"
    } else if spec.has(Flags::PLUS) {
        "+"
    } else if spec.has(Flags::SPACE) {
        " "
    } else {
        ""
    }
}

fn zero_padded(digits: &str, length: usize) -> String {
    "0".repeat(length.saturating_sub(digits.len())) + digits
}

/// How many digits fill the field when it is padded with zeros after the sign.
fn zero_width(sign: &str, spec: Spec) -> usize {
    let fills = spec.has(Flags::ZERO) && !spec.has(Flags::LEFT);
    usize::from(fills) * spec.width.saturating_sub(sign.len())
}

pub fn boolean(out: &mut Vec<u8>, value: bool, spec: Spec) -> bool {
    let fits = matches!(spec.verb, 't' | 'v');
    if fits {
        pad(out, value.to_string().as_bytes(), spec);
    }
    fits
}

pub fn string(out: &mut Vec<u8>, content: &[u8], spec: Spec) -> bool {
    let kept = spec.precision.map_or(content.len(), |most| {
        let spans = text::spans(content).take(most);
        spans.map(|(_, bytes)| bytes.len()).sum()
    });
    let shown = &content[..kept];
    match spec.verb {
        'v' | 's' if !spec.has(Flags::GO_SYNTAX) => pad(out, shown, spec),
        'q' if spec.has(Flags::SHARP) && quote::can_backquote(shown) => {
            pad(out, &[b"`", shown, b"`"].concat(), spec);
        }
        'q' | 'v' => pad(
            out,
            &quote::quote_with(shown, b'"', spec.has(Flags::PLUS)),
            spec,
        ),
        'x' | 'X' => {
            let shown = &content[..spec.precision.unwrap_or(usize::MAX).min(content.len())];
            pad(out, hexadecimal(shown, spec).as_bytes(), spec);
        }
        _ => return false,
    }
    true
}

fn hexadecimal(bytes: &[u8], spec: Spec) -> String {
    let group = if spec.has(Flags::SPACE) {
        1
    } else {
        usize::MAX
    };
    let mut out = String::new();
    for bytes in bytes.chunks(group) {
        out += if out.is_empty() { "" } else { " " };
        out += if spec.has(Flags::SHARP) { "0x" } else { "" };
        out += &hex::encode(bytes);
    }
    cased(out, spec)
}

fn cased(mut text: String, spec: Spec) -> String {
    if spec.verb.is_ascii_uppercase() {
        text.make_ascii_uppercase();
    }
    text
}

pub fn integer(out: &mut Vec<u8>, value: i128, spec: Spec) -> bool {
    let magnitude = value.unsigned_abs();
    let (digits, prefix) = match spec.verb {
        'v' | 'd' => (magnitude.to_string(), ""),
        'b' => (format!("{magnitude:b}"), "0b"),
        'o' | 'O' => (format!("{magnitude:o}"), "0"),
        'x' => (format!("{magnitude:x}"), "0x"),
        'X' => (format!("{magnitude:X}"), "0X"),
        'c' | 'q' | 'U' => return character(out, value, spec),
        _ => return false,
    };
    let sign = sign(value < 0, spec);
    let digits = zero_padded(&digits, spec.precision.unwrap_or(zero_width(sign, spec)));
    let marked = spec.has(Flags::SHARP) && !(prefix == "0" && digits.starts_with('0'));
    let prefix = if marked { prefix } else { "" };
    let number = match spec.verb {
        _ if value == 0 && spec.precision == Some(0) => String::new(),
        'O' => format!("{sign}0o{prefix}{digits}"),
        _ => format!("{sign}{prefix}{digits}"),
    };
    pad(out, number.as_bytes(), spec.without(Flags::ZERO));
    true
}

fn character(out: &mut Vec<u8>, code: i128, spec: Spec) -> bool {
    let known = u32::try_from(code).ok().and_then(char::from_u32);
    let rune = known.unwrap_or(char::REPLACEMENT_CHARACTER).to_string();
    match spec.verb {
        'c' => pad(out, rune.as_bytes(), spec),
        'q' => pad(
            out,
            &quote::quote_with(rune.as_bytes(), b'\'', spec.has(Flags::PLUS)),
            spec,
        ),
        _ => {
            let digits = format!("{:04X}", code.rem_euclid(1 << 64));
            let mut name = format!("U+{}", zero_padded(&digits, spec.precision.unwrap_or(0)));
            if spec.has(Flags::SHARP) && known.is_some_and(text::is_printable) {
                name = format!("{name} '{rune}'");
            }
            pad(out, name.as_bytes(), spec.without(Flags::ZERO));
        }
    }
    true
}

const FLOAT_VERBS: &str = "vbgGxXfFeE";

pub fn float(out: &mut Vec<u8>, value: f64, spec: Spec) -> bool {
    if !FLOAT_VERBS.contains(spec.verb) {
        return false;
    }
    let sign = sign(value.is_sign_negative() && !value.is_nan(), spec);
    let (magnitude, decimals) = (value.abs(), spec.precision.unwrap_or(6));
    let number = if value.is_nan() {
        format!("{sign}NaN")
    } else if value.is_infinite() {
        format!("{}Inf", if sign.is_empty() { "+" } else { sign })
    } else {
        let mut digits = match spec.verb {
            'b' => floats::binary(magnitude),
            'x' | 'X' => floats::hexadecimal(magnitude, spec.precision),
            'f' | 'F' => floats::fixed(magnitude, decimals),
            'e' | 'E' => floats::scientific(magnitude, decimals),
            _ => floats::general(magnitude, spec.precision),
        };
        if spec.has(Flags::SHARP) && spec.verb != 'b' {
            digits = with_point(&digits, spec);
        }
        sign.to_owned() + &zero_padded(&cased(digits, spec), zero_width(sign, spec))
    };
    pad(out, number.as_bytes(), spec.without(Flags::ZERO));
    true
}

/// The `#` flag: always a decimal point, and for `%g` the trailing zeros too.
fn with_point(number: &str, spec: Spec) -> String {
    let mark = if matches!(spec.verb, 'x' | 'X') {
        'p'
    } else {
        'e'
    };
    let (mantissa, exponent) = number.split_at(number.find(mark).unwrap_or(number.len()));
    let wanted = usize::from("gGx".contains(spec.verb)) * spec.precision.unwrap_or(6);
    let significant = mantissa.trim_start_matches(['0', '.']).replace('.', "");
    let present = significant.len() + usize::from(mantissa == "0");
    let point = if mantissa.contains('.') { "" } else { "." };
    let zeros = "0".repeat(wanted.saturating_sub(present));
    format!("{mantissa}{point}{zeros}{exponent}")
}

pub fn complex(out: &mut Vec<u8>, real: f64, imaginary: f64, spec: Spec) -> bool {
    let fits = FLOAT_VERBS.contains(spec.verb);
    if fits {
        out.push(b'(');
        float(out, real, spec);
        float(out, imaginary, spec.with(Flags::PLUS));
        out.extend(b"i)");
    }
    fits
}
