//! What a scalar means to go-yaml, and how Go prints numbers.

use std::sync::LazyLock;

use base64::Engine as _;
use regex::Regex;
use serde_json::{Number, Value};

use super::Problem;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Scalar {
    Null,
    Bool(bool),
    Integer(Number),
    Float(f64),
    Text(String),
}

impl Scalar {
    pub fn read(text: String, tag: Option<&str>, plain: bool) -> Result<Self, Problem> {
        let Some(tag) = tag else {
            let typed = if plain { typed(&text) } else { None };
            return Ok(typed.unwrap_or(Self::Text(text)));
        };
        match (tag.strip_prefix("tag:yaml.org,2002:"), typed(&text)) {
            (Some("null"), Some(fits @ Self::Null))
            | (Some("bool"), Some(fits @ Self::Bool(_)))
            | (Some("int"), Some(fits @ Self::Integer(_)))
            | (Some("float"), Some(fits @ Self::Float(_))) => Ok(fits),
            (Some("float"), Some(Self::Integer(n))) => {
                n.as_f64().map(Self::Float).ok_or(Problem::Tag)
            }
            (Some("timestamp"), _) if is_timestamp(&text) => Ok(Self::Text(text)),
            (Some("null" | "bool" | "int" | "float" | "timestamp"), _) => Err(Problem::Tag),
            (Some("binary"), _) => {
                let bytes = base64::engine::general_purpose::STANDARD
                    .decode(text.replace(['\r', '\n'], ""))
                    .map_err(|_| Problem::Tag)?;
                Ok(Self::Text(String::from_utf8_lossy(&bytes).into_owned()))
            }
            _ => Ok(Self::Text(text)),
        }
    }

    pub fn into_value(self) -> Result<Value, Problem> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(b) => Value::Bool(b),
            Self::Integer(n) => Value::Number(n),
            Self::Float(f) => Value::Number(through_json(f).ok_or(Problem::NotFinite)?),
            Self::Text(text) => Value::String(text),
        })
    }

    pub fn into_key(self) -> Result<String, Problem> {
        match self {
            Self::Integer(n) if !n.is_i64() => Err(Problem::Key),
            Self::Float(f) if f.is_nan() => Ok(".nan".into()),
            Self::Float(f) => Ok(single_precision(f)),
            other => text_of(&other.into_value()?).ok_or(Problem::Key),
        }
    }
}

/// A scalar as Kubernetes tools read it into a field that is a string: `version: 1.10` is "1.1".
pub fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(b) => Some(b.to_string()),
        Value::Number(n) if n.is_f64() => n.as_f64().map(single_precision),
        Value::Number(n) => Some(n.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// The meaning of an unquoted scalar, unless that is its text.
pub(super) fn typed(text: &str) -> Option<Scalar> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Scalar::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Scalar::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Scalar::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => Scalar::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Scalar::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Scalar::Float(f64::NEG_INFINITY),
        _ => return number(text),
    })
}

fn number(text: &str) -> Option<Scalar> {
    let digit = |c: char| c.is_ascii_digit();
    let readable = match text.chars().next()? {
        '0'..='9' | '+' | '-' => true,
        // After a leading dot, an underscore counts only between digits.
        '.' => (text.split('_').zip(text.split('_').skip(1)))
            .all(|(before, after)| before.ends_with(digit) && after.starts_with(digit)),
        _ => false,
    };
    if !readable {
        return None;
    }
    let bare = text.replace('_', "");
    integer(&bare, 2).map(Scalar::Integer).or_else(|| {
        let float: f64 = bare.parse().ok()?;
        float.is_finite().then_some(Scalar::Float(float))
    })
}

/// go-yaml tolerates a sign after the prefix of one base, `signed_radix`: `0b-1`.
pub(super) fn integer(text: &str, signed_radix: u32) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        let tolerated = radix == signed_radix && (text.starts_with("0b") || text.starts_with("0o"));
        return i64::from_str_radix(digits, radix)
            .ok()
            .filter(|_| tolerated)
            .map(Number::from);
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    match text.chars().next() {
        Some('-') => 0_i64.checked_sub_unsigned(magnitude).map(Number::from),
        Some('+') => i64::try_from(magnitude).ok().map(Number::from),
        _ => Some(magnitude.into()),
    }
}

pub(super) fn is_timestamp(text: &str) -> bool {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"(?:[01]?\d|2[0-3]):[0-5]?\d:[0-5]?\d(?:[.,]\d+)?";
        let zone = r"(?:Z|[+-](?:[01]\d|2[0-4]):(?:[0-5]\d|60))";
        let date = r"(\d{4})-(\d\d?)-(\d\d?)";
        Regex::new(&format!("(?-u)^{date}(?:[Tt]{time}{zone}| +{time})?$"))
            .expect("a fixed pattern")
    });
    let date = || {
        let (_, [year, month, day]) = SHAPE.captures(text)?.extract();
        jiff::civil::Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()
    };
    text.as_bytes().get(4) == Some(&b'-') && date().is_some()
}

/// Go writes a whole float to JSON without a fraction, so its next reader sees an integer.
pub(super) fn through_json(float: f64) -> Option<Number> {
    if float.fract() == 0.0 && float.abs() < 2e19 {
        let whole = integer(&float.to_string(), 0);
        // Only a float can hold the sign of zero.
        if whole.is_some() && float.to_bits() != (-0.0_f64).to_bits() {
            return whole;
        }
    }
    Number::from_f64(float)
}

/// Go's shortest `%g`.
pub(super) fn general(float: impl std::fmt::Display + std::fmt::LowerExp) -> String {
    let scientific = format!("{float:e}");
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        _ => float.to_string(),
    }
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "Kubernetes tools round here too"
)]
fn single_precision(float: f64) -> String {
    general(float as f32).replace("inf", ".inf")
}
