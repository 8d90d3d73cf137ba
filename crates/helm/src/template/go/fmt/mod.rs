//! Go's `fmt`: `print`, `printf`, and the `%!d(string=x)` that charts print by mistake.

mod directive;
mod scalar;
mod spec;

use std::borrow::Cow;

pub use directive::printf;
use spec::{Flags, Spec};

use super::time;
use crate::template::{
    budget,
    error::Fault,
    value::{Access, IntType, Value},
};

/// `%v`.
pub fn display(value: &Value) -> Result<Cow<'_, [u8]>, Fault> {
    if let Value::Str(text) = value {
        return Ok(Cow::Borrowed(text));
    }
    let mut out = Vec::new();
    write(&mut out, value, Spec::PLAIN, 0)?;
    Ok(out.into())
}

/// What an action prints. Unlike `%v` it looks through a pointer, and has its own word for nothing.
pub fn print_action(out: &mut Vec<u8>, value: &Value, nothing: &[u8]) -> Result<(), Fault> {
    match value {
        Value::Str(text) => out.extend_from_slice(text),
        Value::Absent | Value::Nil => out.extend_from_slice(nothing),
        Value::Struct(fields, Access::Pointer) => {
            write(
                out,
                &Value::Struct(fields.clone(), Access::Field),
                Spec::PLAIN,
                0,
            )?;
        }
        _ => write(out, value, Spec::PLAIN, 0)?,
    }
    Ok(())
}

/// `fmt.Sprint`: a space goes between two values when neither is a string.
pub fn print(values: &[Value]) -> Result<Vec<u8>, Fault> {
    let mut out = Vec::new();
    let mut after_string = true;
    for value in values {
        let is_string = matches!(value, Value::Str(_));
        if !is_string && !after_string {
            out.push(b' ');
        }
        write(&mut out, value, Spec::PLAIN, 0)?;
        after_string = is_string;
    }
    Ok(out)
}

/// The result of the value's `String` method, if it has one.
pub fn stringer(value: &Value) -> Option<Vec<u8>> {
    match value {
        Value::Int(nanos, IntType::Duration) => Some(time::duration::format(*nanos).into()),
        Value::Int(month, IntType::Month) => Some(time::month_name(*month).into()),
        Value::Int(day, IntType::Weekday) => Some(time::weekday_name(*day).into()),
        Value::Time(time) => Some(time.format(b"2006-01-02 15:04:05.999999999 -0700 MST")),
        Value::Struct(fields, access) => fields.display(*access),
        _ => None,
    }
}

fn write(out: &mut Vec<u8>, value: &Value, spec: Spec, depth: usize) -> Result<(), Fault> {
    let textual = matches!(spec.verb, 'v' | 's' | 'q' | 'x' | 'X');
    let uses_method = textual && !spec.has(Flags::GO_SYNTAX | Flags::RAW);
    let method = uses_method.then(|| stringer(value)).flatten();
    let fitted = match value {
        _ if spec.verb == 'T' => scalar::string(out, value.type_name().as_bytes(), spec.verb('s')),
        _ if spec.verb == 'p' && ["map", "slice", "ptr"].contains(&value.kind()) => {
            return Err("%p prints a memory address, which is not supported".into());
        }
        _ if matches!(spec.verb, 'p' | 'w') => false,
        _ if method.is_some() => scalar::string(out, &method.unwrap_or_default(), spec),
        Value::Absent | Value::Nil => nil(out, spec, depth),
        Value::Bool(value) => scalar::boolean(out, *value, spec),
        Value::Int(value, _) => scalar::integer(out, (*value).into(), spec),
        Value::Uint(value, _) if spec.has(Flags::GO_SYNTAX) => {
            scalar::integer(out, (*value).into(), spec.verb('x').with(Flags::SHARP))
        }
        Value::Uint(value, _) => scalar::integer(out, (*value).into(), spec),
        Value::Float(value) => scalar::float(out, *value, spec),
        Value::Complex(real, imaginary) => scalar::complex(out, *real, *imaginary, spec),
        Value::Str(text) => scalar::string(out, text, spec),
        Value::Bytes(bytes) if textual && spec.verb != 'v' => scalar::string(out, bytes, spec),
        Value::Bytes(_) | Value::List(_) | Value::Map(_) | Value::Struct(..) => {
            collection(out, value, spec, depth).map(|()| true)?
        }
        Value::Time(_) => {
            return Err(format!("this use of %{} on a time is not supported", spec.verb).into());
        }
    };
    if !fitted {
        out.extend(format!("%!{}(", spec.verb).bytes());
        typed(out, value, spec.verb('v').with(Flags::RAW))?;
        out.push(b')');
    }
    Ok(budget::text(out.len())?)
}

/// `type=value`, as in Go's complaints.
fn typed(out: &mut Vec<u8>, value: &Value, spec: Spec) -> Result<(), Fault> {
    out.extend(value.type_name().bytes());
    if value.is_nil() {
        return Ok(());
    }
    out.push(b'=');
    write(out, value, spec, 0)
}

fn nil(out: &mut Vec<u8>, spec: Spec, depth: usize) -> bool {
    match depth {
        0 if spec.verb == 'v' => scalar::pad(out, b"<nil>", spec),
        0 => return false,
        _ if spec.has(Flags::GO_SYNTAX) => out.extend(b"interface {}(nil)"),
        _ => out.extend(b"<nil>"),
    }
    true
}

fn collection(out: &mut Vec<u8>, value: &Value, spec: Spec, depth: usize) -> Result<(), Fault> {
    let inner = budget::descend(depth)?;
    let go_syntax = spec.has(Flags::GO_SYNTAX);
    let (open, close, is_nil) = match value {
        // Go prints an address here, which differs from run to run.
        Value::Struct(_, Access::Pointer) if depth > 0 => {
            out.extend(b"0xc000000000");
            return Ok(());
        }
        Value::Struct(_, Access::Pointer) => ("&{", b'}', false),
        Value::Struct(..) => ("{", b'}', false),
        Value::Map(map) => ("map[", b']', map.is_nil()),
        Value::List(list) => ("[", b']', list.is_nil()),
        _ => ("[", b']', false),
    };
    if go_syntax {
        let name = match value {
            Value::Bytes(_) if depth == 0 => "[]byte".to_owned(),
            _ => value.type_name().replace('*', "&"),
        };
        out.extend(name.bytes());
        if is_nil {
            out.extend(b"(nil)");
            return Ok(());
        }
    }
    out.extend(if go_syntax { "{" } else { open }.bytes());
    members(out, value, spec, inner)?;
    out.push(if go_syntax { b'}' } else { close });
    Ok(())
}

fn members(out: &mut Vec<u8>, value: &Value, spec: Spec, depth: usize) -> Result<(), Fault> {
    let separator = if spec.has(Flags::GO_SYNTAX) {
        ", "
    } else {
        " "
    };
    let separate = |out: &mut Vec<u8>, index| {
        if index > 0 {
            out.extend(separator.bytes());
        }
    };
    match (value, value.as_list()?) {
        (_, Some(list)) => {
            for (index, item) in list.items().iter().enumerate() {
                separate(out, index);
                write(out, item, spec, depth)?;
            }
        }
        (Value::Map(map), _) => {
            for (index, (key, item)) in map.entries().iter().enumerate() {
                separate(out, index);
                write(out, &key.clone().into(), spec, depth)?;
                out.push(b':');
                write(out, item, spec, depth)?;
            }
        }
        (Value::Struct(fields, _), _) => {
            for (index, (name, item)) in fields.fields().enumerate() {
                separate(out, index);
                if spec.has(Flags::GO_SYNTAX | Flags::FIELD_NAMES) {
                    out.extend(name.bytes().chain([b':']));
                }
                write(out, item, spec, depth)?;
            }
        }
        _ => {}
    }
    Ok(())
}
