//! Numeric literals, which are untyped constants as in Go.

use super::literal::Literal;
use crate::template::go::{number, quote};

/// A numeric literal, which takes whichever of these types its parameter asks for.
#[derive(Default)]
pub struct Number {
    pub int: Option<i64>,
    pub float: Option<f64>,
    /// Its value where any type will do. None if it overflows an `int`.
    pub natural: Option<Literal>,
}

impl Number {
    pub(super) fn from_character(literal: &[u8]) -> Option<Self> {
        quote::unquote_character(literal).map(|code| Self::integer(code.into()))
    }

    pub(super) fn parse(literal: &str) -> Option<Self> {
        if let Some(parts) = literal.strip_suffix('i') {
            return Self::complex(parts);
        }
        let digits = literal.trim_start_matches(['+', '-']);
        // Go reads `-0x1e` as a float, having seen an `e` and no `0x` at the very start.
        let fractional = literal.contains(['p', 'P'])
            || literal.contains(['.', 'e', 'E']) && !matches!(literal.get(..2), Some("0x" | "0X"));
        if !digits.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return None;
        }
        match number::parse_wide(literal.as_bytes(), None) {
            Some(wide) => match i64::try_from(wide) {
                Ok(int) if fractional => Some(Self::real(number::float(int))),
                Ok(int) => Some(Self::integer(int)),
                Err(_) => Some(Self {
                    float: Some(number::float_of_unsigned(wide.try_into().ok()?)),
                    ..Self::default()
                }),
            },
            None if fractional => number::parse_float(literal.as_bytes()).map(Self::real),
            None => None,
        }
    }

    fn integer(int: i64) -> Self {
        Self {
            int: Some(int),
            float: Some(number::float(int)),
            natural: Some(Literal::Int(int)),
        }
    }

    fn real(float: f64) -> Self {
        let whole = float.fract() == 0.0 && float.abs() < number::float(i64::MAX);
        Self {
            int: whole.then(|| number::truncate(float)),
            float: Some(float),
            natural: Some(Literal::Float(float)),
        }
    }

    fn complex(parts: &str) -> Option<Self> {
        let float = |text: &str| number::parse_float(text.as_bytes()).filter(|f| f.is_finite());
        let (real, imaginary) = float(parts).map(|only| (0.0, only)).or_else(|| {
            parts.match_indices(['+', '-']).take(3).find_map(|(at, _)| {
                let (real, imaginary) = parts.split_at(at);
                float(real).zip(float(imaginary))
            })
        })?;
        let mut number = Self::default();
        if imaginary == 0.0 {
            number = Self::real(real);
        }
        number.natural = Some(Literal::Complex(real, imaginary));
        Some(number)
    }
}
