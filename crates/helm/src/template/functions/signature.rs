//! How a function is declared, and how its arguments are checked and read.

use std::borrow::Cow;

use crate::template::{
    error::Fault,
    go::{number, text, time::Time},
    host::Host,
    syntax::Number,
    value::{Access, IntType, List, ListType, Map, MapType, Shape, Str, Struct, UintType, Value},
};

pub type Outcome = Result<Value, Fault>;

pub struct Function {
    /// Separated by spaces.
    pub(super) names: &'static str,
    params: &'static [Param],
    variadic: Option<Param>,
    pub body: Body,
}

#[derive(Clone, Copy)]
pub enum Body {
    Pure(fn(Args) -> Outcome),
    /// Needs the render: its caches, cluster or randomness.
    Hosted(fn(&mut Host, Args) -> Outcome),
    Include,
    Tpl,
    /// `or` and `and`: the first argument of this truth, or else the last.
    FirstThatIs(bool),
}

pub const fn pure(
    names: &'static str,
    params: &'static [Param],
    body: fn(Args) -> Outcome,
) -> Function {
    Function::new(names, params, Body::Pure(body))
}

pub const fn hosted(
    names: &'static str,
    params: &'static [Param],
    body: fn(&mut Host, Args) -> Outcome,
) -> Function {
    Function::new(names, params, Body::Hosted(body))
}

impl Function {
    pub(super) const fn new(names: &'static str, params: &'static [Param], body: Body) -> Self {
        Self {
            names,
            params,
            variadic: None,
            body,
        }
    }

    /// Takes any number of further arguments.
    pub(super) const fn and_more(self, param: Param) -> Self {
        Self {
            variadic: Some(param),
            ..self
        }
    }

    pub fn check_count(&self, given: usize) -> Result<(), Fault> {
        let wanted = self.params.len();
        let bound = match self.variadic {
            None if given != wanted => "",
            Some(_) if given < wanted => "at least ",
            _ => return Ok(()),
        };
        let plural = if wanted == 1 { "" } else { "s" };
        Err(format!("takes {bound}{wanted} argument{plural}, but got {given}").into())
    }

    pub fn param(&self, position: usize) -> Param {
        let fixed = self.params.get(position).copied();
        fixed.or(self.variadic).unwrap_or(Param::Any)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Param {
    Any,
    Text,
    Bool,
    Int,
    Uint32,
    Float,
    Dict,
    /// `[]interface{}` and no other kind of list.
    AnyList,
    Time,
    Duration,
    Certificate,
    Semver,
}

impl Param {
    /// A numeric literal as this type, if it is a numeric type that can hold it.
    pub fn literal(self, number: &Number) -> Option<Value> {
        match self {
            Self::Int => number.int.map(Value::int),
            Self::Duration => number.int.map(|n| Value::Int(n, IntType::Duration)),
            Self::Uint32 => Some(Value::Uint(number.int?.try_into().ok()?, UintType::Uint64)),
            Self::Float => number.float.map(Value::Float),
            _ => None,
        }
    }

    pub fn accept(self, value: Value, position: usize) -> Outcome {
        let fits = match (self, &value) {
            (Self::Any, Value::Absent) => return Ok(Value::Nil),
            (Self::Any, Value::Struct(fields, Access::Field)) => {
                return Ok(Value::Struct(fields.clone(), Access::Copy));
            }
            (Self::Dict, Value::Absent) => return Ok(Map::nil(MapType::Any).into()),
            (Self::Dict, Value::Map(map)) if map.of == MapType::Values => {
                return Ok(map.seen_as(MapType::Any).into());
            }
            (Self::AnyList, Value::Absent) => return Ok(List::nil(ListType::Any).into()),
            (Self::Dict, Value::Map(map)) => map.of == MapType::Any,
            (Self::AnyList, Value::List(list)) => list.of == ListType::Any,
            (Self::Certificate, Value::Struct(fields, _)) => fields.shape == Shape::Certificate,
            (Self::Semver, Value::Struct(fields, Access::Pointer)) => fields.shape == Shape::Semver,
            (Self::Any, _)
            | (Self::Text, Value::Str(_))
            | (Self::Bool, Value::Bool(_))
            | (Self::Int, Value::Int(_, IntType::Int))
            | (Self::Duration, Value::Int(_, IntType::Duration))
            | (Self::Uint32, Value::Uint(..))
            | (Self::Float, Value::Float(_))
            | (Self::Time, Value::Time(_)) => true,
            _ => false,
        };
        if fits {
            return Ok(value);
        }
        let (number, wanted, got) = (position + 1, self.described(), value.described());
        Err(format!("argument {number} must be {wanted}, but is {got}").into())
    }

    fn described(self) -> &'static str {
        match self {
            Self::Any => "a value",
            Self::Text => "a string",
            Self::Bool => "a bool",
            Self::Int => "an int",
            Self::Uint32 => "a number written in the template, not below 0",
            Self::Float => "a float64",
            Self::Dict => "a dict",
            Self::AnyList => "a list made by `list` or from values",
            Self::Time => "a time",
            Self::Duration => "a duration",
            Self::Certificate => "a certificate",
            Self::Semver => "a result of `semver`",
        }
    }
}

/// Arguments that have passed their checks, so reading one as its declared type cannot fail.
#[derive(Clone, Copy)]
pub struct Args<'a>(pub &'a [Value]);

impl<'a> Args<'a> {
    pub fn get(self, position: usize) -> &'a Value {
        self.0.get(position).unwrap_or(&Value::Nil)
    }

    pub fn from(self, position: usize) -> &'a [Value] {
        self.0.get(position..).unwrap_or_default()
    }

    pub fn bytes(self, position: usize) -> &'a [u8] {
        self.get(position).as_bytes().unwrap_or_default()
    }

    pub fn text(self, position: usize) -> Cow<'a, str> {
        text::lossy(self.bytes(position))
    }

    /// The string itself, not a copy.
    pub fn shared(self, position: usize) -> Str {
        match self.get(position) {
            Value::Str(text) => text.clone(),
            _ => "".into(),
        }
    }

    pub fn int(self, position: usize) -> i64 {
        match *self.get(position) {
            Value::Int(value, _) => value,
            Value::Uint(value, _) => value.cast_signed(),
            _ => 0,
        }
    }

    /// An `int` that must not be negative.
    pub fn count(self, position: usize) -> Result<usize, Fault> {
        let negative = || format!("argument {} must not be negative", position + 1).into();
        number::unsigned(self.int(position)).ok_or_else(negative)
    }

    pub fn map(self, position: usize) -> Map {
        match self.get(position) {
            Value::Map(map) => map.clone(),
            _ => Map::nil(MapType::Any),
        }
    }

    /// Sprig takes a list of any type as `interface{}`, and checks for itself.
    pub fn list(self, position: usize) -> Result<List, Fault> {
        let value = self.get(position);
        value.as_list()?.ok_or_else(|| {
            let (number, got) = (position + 1, value.described());
            format!("argument {number} must be a list, but is {got}").into()
        })
    }

    pub fn time(self, position: usize) -> Time {
        match self.get(position) {
            Value::Time(time) => Time::clone(time),
            _ => Time::ZERO,
        }
    }

    pub fn fields(self, position: usize) -> Result<&'a Struct, Fault> {
        match self.get(position) {
            Value::Struct(fields, _) => Ok(fields),
            other => Err(format!("{} has no fields", other.described()).into()),
        }
    }
}
