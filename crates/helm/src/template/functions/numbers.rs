//! Sprig's arithmetic and conversions. What cannot be read as a number is 0, and integers wrap.

use num_bigint::{BigInt, Sign};

use super::{
    Args, Function, Outcome,
    Param::{Any, Float, Int, Text},
    pure,
};
use crate::template::{
    budget,
    error::Fault,
    go::{float, fmt, number},
    value::{IntType, List, ListType, Value},
};

const DIVISION_BY_ZERO: &str = "division by zero";

pub const FUNCTIONS: &[Function] = &[
    pure("int", &[Any], |a| Ok(Value::int(int_of(a.get(0))))),
    pure("int64", &[Any], |a| Ok(Value::int64(int_of(a.get(0))))),
    pure("float64", &[Any], |a| Ok(float_of(a.get(0)).into())),
    pure("atoi", &[Text], |a| {
        Ok(Value::int(number::parse_decimal_or_zero(a.bytes(0))))
    }),
    pure("toDecimal", &[Any], |a| {
        let octal = number::parse_int(&fmt::display(a.get(0))?, Some(8));
        Ok(Value::int64(octal.unwrap_or_default()))
    }),
    pure("add1", &[Any], |a| {
        Ok(Value::int64(int_of(a.get(0)).wrapping_add(1)))
    }),
    pure("add", &[], |a| Ok(ints(a, i64::wrapping_add))).and_more(Any),
    pure("sub", &[Any, Any], |a| Ok(ints(a, i64::wrapping_sub))),
    pure("mul", &[Any], |a| Ok(ints(a, i64::wrapping_mul))).and_more(Any),
    pure("div", &[Any, Any], |a| divide(a, i64::wrapping_div)),
    pure("mod", &[Any, Any], |a| divide(a, i64::wrapping_rem)),
    pure("max biggest", &[Any], |a| Ok(ints(a, i64::max))).and_more(Any),
    pure("min", &[Any], |a| Ok(ints(a, i64::min))).and_more(Any),
    pure("maxf", &[Any], |a| Ok(extreme(a, 1.0))).and_more(Any),
    pure("minf", &[Any], |a| Ok(extreme(a, -1.0))).and_more(Any),
    pure("add1f", &[Any], |a| {
        decimals(&[a.get(0).clone(), 1.0.into()], Decimal::add)
    }),
    pure("addf", &[], |a| decimals(a.0, Decimal::add)).and_more(Any),
    pure("subf", &[Any], |a| decimals(a.0, Decimal::subtract)).and_more(Any),
    pure("mulf", &[Any], |a| decimals(a.0, Decimal::multiply)).and_more(Any),
    pure("divf", &[Any], |a| decimals(a.0, Decimal::divide)).and_more(Any),
    pure("ceil", &[Any], |a| Ok(float_of(a.get(0)).ceil().into())),
    pure("floor", &[Any], |a| Ok(float_of(a.get(0)).floor().into())),
    pure("round", &[Any, Int], |a| Ok(round(a).into())).and_more(Float),
    pure("until", &[Int], |a| list(0, a.int(0), a.int(0).signum())),
    pure("untilStep", &[Int, Int, Int], |a| {
        list(a.int(0), a.int(1), a.int(2))
    }),
    pure("seq", &[], sequence).and_more(Int),
];

pub fn int_of(value: &Value) -> i64 {
    match value {
        Value::Int(value, of) if *of != IntType::Duration => *value,
        Value::Uint(value, _) => value.cast_signed(),
        Value::Float(value) => number::truncate(*value),
        Value::Bool(value) => (*value).into(),
        Value::Str(text) => {
            number::parse_int(without_zero_fraction(text), None).unwrap_or_default()
        }
        _ => 0,
    }
}

/// `"3.00"` is 3, though `"3.5"` is no integer and so is 0.
fn without_zero_fraction(text: &[u8]) -> &[u8] {
    let point = memchr::memrchr(b'.', text).filter(|point| {
        let fraction = &text[point + 1..];
        !fraction.is_empty() && fraction.iter().all(|digit| *digit == b'0')
    });
    &text[..point.unwrap_or(text.len())]
}

fn float_of(value: &Value) -> f64 {
    match value {
        Value::Float(value) => *value,
        Value::Uint(value, _) => number::float_of_unsigned(*value),
        Value::Str(text) => number::parse_float(text).unwrap_or_default(),
        _ => number::float(int_of(value)),
    }
}

fn ints(args: Args, combine: fn(i64, i64) -> i64) -> Value {
    Value::int64(
        args.0
            .iter()
            .map(int_of)
            .reduce(combine)
            .unwrap_or_default(),
    )
}

fn divide(args: Args, combine: fn(i64, i64) -> i64) -> Outcome {
    match int_of(args.get(1)) {
        0 => Err(DIVISION_BY_ZERO.into()),
        _ => Ok(ints(args, combine)),
    }
}

/// The furthest in `direction`. In Go a NaN beats all but an infinity on that side.
fn extreme(args: Args, direction: f64) -> Value {
    let rank = |value: &f64| match value * direction {
        f64::INFINITY => (2, 0.0),
        oriented if oriented.is_nan() => (1, 0.0),
        oriented => (0, oriented),
    };
    let best = args.0.iter().map(float_of).max_by(|a, b| {
        let (a, b) = (rank(a), rank(b));
        a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))
    });
    best.unwrap_or_default().into()
}

/// A negative number always rounds down, because its fraction is below the threshold.
fn round(args: Args) -> f64 {
    let threshold = args.0.get(2).map_or(0.5, float_of);
    let scale = 10_f64.powi(args.int(1).clamp(-400, 400).try_into().unwrap_or_default());
    let scaled = float_of(args.get(0)) * scale;
    let rounded = if scaled.fract() >= threshold {
        scaled.ceil()
    } else {
        scaled.floor()
    };
    rounded / scale
}

fn steps(start: i64, end: i64, step: i64) -> Result<impl Iterator<Item = i64>, Fault> {
    let distance = (i128::from(end) - i128::from(start)) * i128::from(step.signum());
    let count =
        u128::try_from(distance).map_or(0, |d| d.div_ceil(step.unsigned_abs().max(1).into()));
    let count = usize::try_from(count).unwrap_or(usize::MAX);
    budget::items(count)?;
    Ok(std::iter::successors(Some(start), move |at| at.checked_add(step)).take(count))
}

fn list(start: i64, end: i64, step: i64) -> Outcome {
    Ok(List::new(ListType::Ints, steps(start, end, step)?.map(Value::int)).into())
}

fn sequence(args: Args) -> Outcome {
    let (start, step, end) = match args.0.len() {
        1 => (1, None, args.int(0)),
        2 => (args.int(0), None, args.int(1)),
        3 => (args.int(0), Some(args.int(1)), args.int(2)),
        _ => return Ok("".into()),
    };
    let direction = if end < start { -1 } else { 1 };
    let numbers = steps(
        start,
        end.wrapping_add(direction),
        step.unwrap_or(direction),
    )?;
    Ok(super::strings::joined(numbers.map(|n| Ok(n.to_string())), b" ")?.into())
}

/// Sprig's float arithmetic is exact in decimal, so that 0.1 + 0.2 is 0.3.
struct Decimal {
    units: BigInt,
    exponent: i64,
}

fn decimals(values: &[Value], combine: fn(Decimal, &Decimal) -> Option<Decimal>) -> Outcome {
    let mut result = Decimal::new(values.first().map_or(0.0, float_of))?;
    for value in values.iter().skip(1) {
        budget::step()?;
        result = combine(result, &Decimal::new(float_of(value))?).ok_or(DIVISION_BY_ZERO)?;
    }
    let written = format!("{}e{}", result.units, result.exponent);
    Ok(written.parse::<f64>().unwrap_or_default().into())
}

impl Decimal {
    /// Quotients are rounded to this many places, with halves away from zero.
    const PLACES: i64 = 16;

    fn new(value: f64) -> Result<Self, Fault> {
        let (digits, exponent) = float::digits(value.abs(), None);
        let units: BigInt = digits
            .parse()
            .map_err(|_| "a number is infinite or undefined")?;
        Ok(Self {
            units: if value < 0.0 { -units } else { units },
            exponent: exponent + 1 - number::signed(digits.len()),
        })
    }

    /// The units at a smaller exponent.
    fn at(&self, exponent: i64) -> Option<BigInt> {
        Some(&self.units * BigInt::from(10).pow((self.exponent - exponent).try_into().ok()?))
    }

    fn add(self, other: &Self) -> Option<Self> {
        let exponent = self.exponent.min(other.exponent);
        let units = self.at(exponent)? + other.at(exponent)?;
        Some(Self { units, exponent })
    }

    fn subtract(self, other: &Self) -> Option<Self> {
        let (units, exponent) = (-&other.units, other.exponent);
        self.add(&Self { units, exponent })
    }

    fn multiply(self, other: &Self) -> Option<Self> {
        let exponent = self.exponent.checked_add(other.exponent)?;
        let units = self.units * &other.units;
        Some(Self { units, exponent })
    }

    fn divide(mut self, other: &Self) -> Option<Self> {
        self.exponent += Self::PLACES;
        let common = self.exponent.min(other.exponent);
        let halves = (self.at(common)? * 2_u8).checked_div(&other.at(common)?)?;
        let away = if halves.sign() == Sign::Minus { -1 } else { 1 };
        Some(Self {
            units: (halves + away) / 2,
            exponent: -Self::PLACES,
        })
    }
}
