//! The values that templates compute with. Each knows its Go type, because charts can tell.

mod heap;
mod structs;

use std::rc::Rc;

pub use heap::{
    Access, IntType, List, ListType, Map, MapType, Shape, Str, Struct, UintType, Value,
    break_cycles,
};

use super::{
    budget::{self, Limit},
    go::{number, time::Time},
};

impl Value {
    pub fn int(value: i64) -> Self {
        Self::Int(value, IntType::Int)
    }

    pub fn int64(value: i64) -> Self {
        Self::Int(value, IntType::Int64)
    }

    pub fn count(value: usize) -> Self {
        Self::int(number::signed(value))
    }

    pub fn byte(value: u8) -> Self {
        Self::Uint(value.into(), UintType::Uint8)
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(List::new(ListType::Any, items))
    }

    pub fn strings<S: Into<Str>>(items: impl IntoIterator<Item = S>) -> Self {
        let items = items.into_iter().map(|item| Self::Str(item.into()));
        Self::List(List::new(ListType::Strings, items))
    }

    pub fn dict<K: Into<Str>>(entries: impl IntoIterator<Item = (K, Self)>) -> Self {
        Self::Map(Map::new(MapType::Any, entries))
    }

    /// Converts chart values or a looked-up object. An integer becomes an `int64`.
    pub fn from_json(json: &serde_json::Value) -> Self {
        Self::convert(json, &|number| match number.as_i64() {
            Some(integer) => Self::int64(integer),
            None => Self::Float(number.as_f64().unwrap_or_default()),
        })
    }

    /// Converts a document that a template decoded, where every number is a `float64`.
    pub fn from_decoded(json: &serde_json::Value) -> Self {
        Self::convert(json, &|number| {
            Self::Float(number.as_f64().unwrap_or_default())
        })
    }

    fn convert(json: &serde_json::Value, number: &dyn Fn(&serde_json::Number) -> Self) -> Self {
        use serde_json::Value as Json;
        let inner = |json| Self::convert(json, number);
        match json {
            Json::Null => Self::Nil,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(value) => number(value),
            Json::String(value) => value.as_str().into(),
            Json::Array(items) => Self::list(items.iter().map(inner)),
            Json::Object(map) => Self::dict(map.iter().map(|(k, v)| (k.as_str(), inner(v)))),
        }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Absent | Self::Nil)
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Str(text) => Some(text),
            _ => None,
        }
    }

    /// The value as a list, if Go would call it a slice.
    pub fn as_list(&self) -> Result<Option<List>, Limit> {
        Ok(match self {
            Self::List(list) => Some(list.clone()),
            Self::Bytes(bytes) => {
                budget::items(bytes.len())?;
                let items = bytes.iter().copied().map(Self::byte);
                Some(List::new(ListType::Any, items))
            }
            _ => None,
        })
    }

    /// Whether `if` takes this value. Sprig's `empty` is the exact opposite.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Absent | Self::Nil => false,
            Self::Bool(value) => *value,
            Self::Int(value, _) => *value != 0,
            Self::Uint(value, _) => *value != 0,
            Self::Float(value) => *value != 0.0,
            Self::Complex(real, imaginary) => *real != 0.0 || *imaginary != 0.0,
            Self::Str(text) | Self::Bytes(text) => !text.is_empty(),
            Self::List(list) => !list.items().is_empty(),
            Self::Map(map) => !map.entries().is_empty(),
            Self::Time(_) | Self::Struct(..) => true,
        }
    }

    /// What `typeOf` and `%T` say.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Absent | Self::Nil => "<nil>",
            Self::Int(_, IntType::Duration) => "time.Duration",
            Self::Int(_, IntType::Month) => "time.Month",
            Self::Int(_, IntType::Weekday) => "time.Weekday",
            Self::Bytes(_) => "[]uint8",
            Self::List(list) => match list.of {
                ListType::Any => "[]interface {}",
                ListType::Strings => "[]string",
                ListType::Ints => "[]int",
                ListType::Lists => "[][]interface {}",
                ListType::Maps => "[]map[string]interface {}",
                ListType::Versions => "common.VersionSet",
            },
            Self::Map(map) => match map.of {
                MapType::Any => "map[string]interface {}",
                MapType::Values => "common.Values",
                MapType::Strings => "map[string]string",
                MapType::Files => "engine.files",
            },
            Self::Time(_) => "time.Time",
            Self::Struct(value, access) => value.shape.type_name(*access),
            _ => self.kind(),
        }
    }

    /// What `kindOf` says.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Absent | Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(_, IntType::Int | IntType::Month | IntType::Weekday) => "int",
            Self::Int(_, IntType::Int64 | IntType::Duration) => "int64",
            Self::Uint(_, UintType::Uint8) => "uint8",
            Self::Uint(_, UintType::Uint64) => "uint64",
            Self::Float(_) => "float64",
            Self::Complex(..) => "complex128",
            Self::Str(_) => "string",
            Self::Bytes(_) | Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Struct(_, Access::Pointer) => "ptr",
            Self::Time(_) | Self::Struct(..) => "struct",
        }
    }

    /// The type, for an error message.
    pub fn described(&self) -> &'static str {
        if self.is_nil() {
            "null or a missing value"
        } else {
            self.type_name()
        }
    }

    /// Go's `reflect.DeepEqual`: values of different types are never equal.
    pub fn deep_equal(&self, other: &Self) -> Result<bool, Limit> {
        self.equal_at(other, 0)
    }

    fn equal_at(&self, other: &Self, depth: usize) -> Result<bool, Limit> {
        let same = |a: f64, b: f64| a.partial_cmp(&b).is_some_and(std::cmp::Ordering::is_eq);
        Ok(match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a, s), Self::Int(b, t)) => a == b && s == t,
            (Self::Uint(a, s), Self::Uint(b, t)) => a == b && s == t,
            (Self::Float(a), Self::Float(b)) => same(*a, *b),
            (Self::Complex(a, i), Self::Complex(b, j)) => same(*a, *b) && same(*i, *j),
            (Self::Str(a), Self::Str(b)) | (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::Time(a), Self::Time(b)) => a == b,
            (Self::List(a), Self::List(b)) => {
                a.of == b.of
                    && a.is_nil() == b.is_nil()
                    && all_equal(a.items().iter(), b.items().iter(), depth)?
            }
            (Self::Map(a), Self::Map(b)) if a.is(b) => a.of == b.of,
            (Self::Map(a), Self::Map(b)) => {
                a.of == b.of
                    && a.is_nil() == b.is_nil()
                    && a.entries().keys().eq(b.entries().keys())
                    && all_equal(a.entries().values(), b.entries().values(), depth)?
            }
            (Self::Struct(a, _), Self::Struct(b, _)) => {
                self.type_name() == other.type_name()
                    && all_equal(a.values.iter(), b.values.iter(), depth)?
            }
            _ => self.is_nil() && other.is_nil(),
        })
    }
}

fn all_equal<'a>(
    left: impl ExactSizeIterator<Item = &'a Value>,
    right: impl ExactSizeIterator<Item = &'a Value>,
    depth: usize,
) -> Result<bool, Limit> {
    if left.len() != right.len() {
        return Ok(false);
    }
    let depth = budget::descend(depth)?;
    for (a, b) in left.zip(right) {
        if !a.equal_at(b, depth)? {
            return Ok(false);
        }
    }
    Ok(true)
}

macro_rules! value_from {
    ($($source:ty => |$name:ident| $value:expr;)*) => {$(
        impl From<$source> for Value {
            fn from($name: $source) -> Self {
                $value
            }
        }
    )*};
}

value_from! {
    bool => |value| Self::Bool(value);
    f64 => |value| Self::Float(value);
    Str => |text| Self::Str(text);
    &[u8] => |text| Self::Str(text.into());
    &str => |text| Self::Str(text.into());
    Vec<u8> => |text| text.as_slice().into();
    String => |text| text.as_str().into();
    List => |list| Self::List(list);
    Map => |map| Self::Map(map);
    Time => |time| Self::Time(Rc::new(time));
}
