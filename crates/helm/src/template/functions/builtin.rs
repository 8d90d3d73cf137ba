//! Go's own functions, and Sprig's for defaults and types. Sprig's `slice` replaces Go's.

use std::{cmp::Ordering, rc::Rc};

use super::{
    Args, Body, Function, Outcome,
    Param::{Any, Bool, Text},
    pure,
};
use crate::template::{
    error::Fault,
    go::{fmt, number, text, url},
    value::{Access, Value},
};

pub const FUNCTIONS: &[Function] = &[
    Function::new("and", &[Any], Body::FirstThatIs(false)).and_more(Any),
    Function::new("or", &[Any], Body::FirstThatIs(true)).and_more(Any),
    pure("not empty", &[Any], |a| Ok((!a.get(0).is_true()).into())),
    pure("eq", &[Any, Any], equals_any).and_more(Any),
    pure("ne", &[Any, Any], |a| {
        Ok((!equal(a.get(0), a.get(1))?).into())
    }),
    pure("lt", &[Any, Any], |a| ordered(a, Ordering::is_lt, false)),
    pure("le", &[Any, Any], |a| ordered(a, Ordering::is_le, false)),
    pure("gt", &[Any, Any], |a| ordered(a, Ordering::is_gt, true)),
    pure("ge", &[Any, Any], |a| ordered(a, Ordering::is_ge, true)),
    pure("len", &[Any], length),
    pure("index", &[Any], index).and_more(Any),
    // No value that Helm offers is a function.
    pure("call", &[Any], |a| {
        Err(format!("{} is not a function", a.get(0).described()).into())
    })
    .and_more(Any),
    pure("print", &[], |a| Ok(fmt::print(a.0)?.into())).and_more(Any),
    pure("println", &[], print_line).and_more(Any),
    pure("printf", &[Text], |a| {
        Ok(fmt::printf(a.bytes(0), a.from(1))?.into())
    })
    .and_more(Any),
    pure("html", &[], |a| Ok(escape_html(&printed(a)?).into())).and_more(Any),
    pure("js", &[], |a| Ok(escape_script(&printed(a)?).into())).and_more(Any),
    pure("urlquery", &[], |a| {
        Ok(url::escape_query(&printed(a)?).into())
    })
    .and_more(Any),
    pure("default", &[Any], |a| {
        Ok(a.get(a.get(1).is_true().into()).clone())
    })
    .and_more(Any),
    pure("coalesce", &[], |a| {
        Ok(a.0
            .iter()
            .find(|v| v.is_true())
            .cloned()
            .unwrap_or(Value::Nil))
    })
    .and_more(Any),
    pure("all", &[], |a| Ok(a.0.iter().all(Value::is_true).into())).and_more(Any),
    pure("any", &[], |a| Ok(a.0.iter().any(Value::is_true).into())).and_more(Any),
    pure("ternary", &[Any, Any, Bool], |a| {
        Ok(a.get((!a.get(2).is_true()).into()).clone())
    }),
    pure("typeOf", &[Any], |a| Ok(a.get(0).type_name().into())),
    pure("typeIs", &[Text, Any], |a| {
        Ok((a.text(0) == a.get(1).type_name()).into())
    }),
    pure("typeIsLike", &[Text, Any], |a| {
        let name = a.get(1).type_name();
        Ok([name, name.trim_start_matches('*')]
            .contains(&&*a.text(0))
            .into())
    }),
    pure("kindOf", &[Any], |a| Ok(a.get(0).kind().into())),
    pure("kindIs", &[Text, Any], |a| {
        Ok((a.text(0) == a.get(1).kind()).into())
    }),
    pure("deepEqual", &[Any, Any], |a| {
        Ok(a.get(0).deep_equal(a.get(1))?.into())
    }),
];

fn whole(value: &Value) -> Option<i128> {
    match *value {
        Value::Int(value, _) => Some(value.into()),
        Value::Uint(value, _) => Some(value.into()),
        _ => None,
    }
}

fn incomparable(left: &Value, right: &Value) -> Fault {
    let hint = match (left, right) {
        (Value::Float(_), Value::Int(..)) | (Value::Int(..), Value::Float(_)) => {
            "; numbers in values files are floats, so convert with `int` or `float64`"
        }
        _ => "",
    };
    let (left, right) = (left.described(), right.described());
    format!("cannot compare {left} with {right}{hint}").into()
}

fn equals_any(args: Args) -> Outcome {
    for other in args.from(1) {
        if equal(args.get(0), other)? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn equal(left: &Value, right: &Value) -> Result<bool, Fault> {
    let is_nil = |value: &Value| match value {
        Value::List(list) => list.is_nil(),
        Value::Map(map) => map.is_nil(),
        _ => value.is_nil(),
    };
    if let Some((left, right)) = whole(left).zip(whole(right)) {
        return Ok(left == right);
    }
    match (left, right) {
        (Value::Str(left), Value::Str(right)) => Ok(left == right),
        _ if left.kind() != right.kind() && !left.is_nil() && !right.is_nil() => {
            Err(incomparable(left, right))
        }
        _ if is_nil(left) || is_nil(right) => Ok(is_nil(left) == is_nil(right)),
        (Value::List(_) | Value::Bytes(_) | Value::Map(_), _) => {
            Err("cannot compare lists or dicts; `deepEqual` can".into())
        }
        (Value::Struct(left, Access::Pointer), Value::Struct(right, _)) => {
            Ok(Rc::ptr_eq(left, right))
        }
        _ => Ok(left.deep_equal(right)?),
    }
}

/// Go derives `gt` and `ge` by negation, so they hold when a number is NaN.
fn ordered(args: Args, holds: fn(Ordering) -> bool, if_unordered: bool) -> Outcome {
    let (left, right) = (args.get(0), args.get(1));
    let order = match (left, right, whole(left).zip(whole(right))) {
        (_, _, Some((left, right))) => left.partial_cmp(&right),
        (Value::Float(left), Value::Float(right), _) => left.partial_cmp(right),
        (Value::Str(left), Value::Str(right), _) => left.partial_cmp(right),
        _ => return Err(incomparable(left, right)),
    };
    Ok(order.map_or(if_unordered, holds).into())
}

fn length(args: Args) -> Outcome {
    Ok(Value::count(match args.get(0) {
        Value::Str(text) | Value::Bytes(text) => text.len(),
        Value::List(list) => list.items().len(),
        Value::Map(map) => map.entries().len(),
        other => return Err(format!("{} has no length", other.described()).into()),
    }))
}

fn index(args: Args) -> Outcome {
    if args.get(0).is_nil() {
        return Err("cannot index null or a missing value".into());
    }
    args.from(1)
        .iter()
        .try_fold(args.get(0).clone(), |owner, key| {
            let position = whole(key).map(|n| n.try_into().ok().and_then(number::unsigned));
            let found = match (&owner, key, position) {
                (Value::Map(map), Value::Str(key), _) => Some(map.get_or_zero(key)),
                (Value::List(list), _, Some(position)) => position.and_then(|at| list.get(at)),
                (Value::Str(text) | Value::Bytes(text), _, Some(position)) => {
                    position.and_then(|at| text.get(at).copied().map(Value::byte))
                }
                _ => {
                    let (owner, key) = (owner.described(), key.described());
                    return Err(format!("cannot index {owner} with {key}").into());
                }
            };
            found.ok_or_else(|| "the index is out of range".into())
        })
}

fn print_line(args: Args) -> Outcome {
    let mut line = super::strings::joined(args.0.iter().map(fmt::display), b" ")?;
    line.push(b'\n');
    Ok(line.into())
}

/// The arguments of an escaping function, each as an action would print it.
fn printed(args: Args) -> Result<Vec<u8>, Fault> {
    let shown = args.0.iter().map(|value| match value {
        Value::Nil => "<no value>".into(),
        Value::Struct(fields, Access::Pointer) => Value::Struct(fields.clone(), Access::Copy),
        _ => value.clone(),
    });
    fmt::print(&shown.collect::<Vec<_>>())
}

fn escape_html(content: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    for byte in content {
        out.extend(match byte {
            0 => "\u{fffd}".as_bytes(),
            b'"' => b"&#34;",
            b'\'' => b"&#39;",
            b'&' => b"&amp;",
            b'<' => b"&lt;",
            b'>' => b"&gt;",
            _ => std::slice::from_ref(byte),
        });
    }
    out
}

fn escape_script(content: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    for (rune, bytes) in text::spans(content) {
        if "\\'\"".contains(rune) {
            out.extend(b"\\".iter().chain(bytes));
        } else if "<>&=".contains(rune) || rune != '\x7f' && !text::is_printable(rune) {
            out.extend(format!("\\u{:04X}", u32::from(rune)).bytes());
        } else {
            out.extend(bytes);
        }
    }
    out
}
