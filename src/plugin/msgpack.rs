//! Values in the msgpack form that the protocol carries.

use rmpv::Value as Packed;

use crate::terraform::value::{Number, Type, Value};

/// What is wrong is left unsaid: the bytes may hold secrets.
#[derive(Debug, thiserror::Error)]
#[error(
    "A value does not fit the schema, or nests more than 62 levels deep. A deeper document can be \
     passed as YAML or JSON text."
)]
pub struct Malformed;

/// Reads a value of type `kind`. No bytes at all are a null.
pub fn decode(mut bytes: &[u8], kind: &Type) -> Result<Value, Malformed> {
    if bytes.is_empty() {
        return Ok(Value::Null);
    }
    let packed = rmpv::decode::read_value(&mut bytes).map_err(|_| Malformed)?;
    unpack(packed, kind).ok_or(Malformed)
}

fn unpack(packed: Packed, kind: &Type) -> Option<Value> {
    Some(match (kind, packed) {
        (_, Packed::Nil) => Value::Null,
        // An extension's content only hints at what the value will be.
        (_, Packed::Ext(..)) => Value::Unknown,
        (Type::Bool, Packed::Boolean(value)) => Value::Bool(value),
        (Type::String, Packed::String(text)) => Value::String(text.into_str()?),
        (Type::Number, Packed::Integer(number)) => {
            Value::Number(Number::from_text(&number.to_string()))
        }
        (Type::Number, Packed::F32(number)) => Value::Number(Number::Float(number.into())),
        (Type::Number, Packed::F64(number)) => Value::Number(Number::Float(number)),
        (Type::Number, Packed::String(text)) => Value::Number(Number::from_text(text.as_str()?)),
        (Type::Dynamic, Packed::Array(pair)) => {
            let [kind, value] = pair.try_into().ok()?;
            // State holds the type two levels down, and `serde_json` reads only so deep. A value
            // that could be saved but not read back must be refused now.
            let as_stored = [b"[[", kind.as_slice()?, b"]]"].concat();
            let [[kind]]: [[Type; 1]; 1] = serde_json::from_slice(&as_stored).ok()?;
            let value = unpack(value, &kind)?;
            Value::Typed(kind, Box::new(value))
        }
        (Type::List(_) | Type::Set(_) | Type::Tuple(_), Packed::Array(items)) => Value::List(
            items
                .into_iter()
                .enumerate()
                .map(|(index, item)| unpack(item, kind.element(index)?))
                .collect::<Option<_>>()?,
        ),
        (Type::Map(_) | Type::Object(_), Packed::Map(fields)) => Value::Map(
            fields
                .into_iter()
                .map(|(name, field)| {
                    let name = name.as_str()?;
                    Some((name.to_owned(), unpack(field, kind.field(name)?)?))
                })
                .collect::<Option<_>>()?,
        ),
        _ => return None,
    })
}

pub fn encode(value: Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, &pack(value)).expect("a Vec takes any write");
    bytes
}

fn pack(value: Value) -> Packed {
    match value {
        Value::Null => Packed::Nil,
        Value::Unknown => Packed::Ext(0, vec![0]),
        Value::Bool(value) => value.into(),
        Value::Number(Number::Integer(number)) => number.into(),
        Value::Number(Number::Float(number)) => number.into(),
        Value::Number(Number::Decimal(text)) | Value::String(text) => text.into(),
        Value::List(items) => Packed::Array(items.into_iter().map(pack).collect()),
        Value::Map(fields) => {
            Packed::Map((fields.into_iter().map(|(k, v)| (k.into(), pack(v)))).collect())
        }
        Value::Typed(kind, value) => {
            let kind = serde_json::Value::from(kind).to_string();
            Packed::Array(vec![kind.into_bytes().into(), pack(*value)])
        }
    }
}
