//! Sprig's list functions. All but `slice` and `sortAlpha` return a new `[]interface{}`.

use super::{
    Args, Function, Outcome,
    Param::{Any, Int},
    numbers, pure,
    strings::{text_of, texts_of},
};
use crate::template::{
    budget::{self, Limit},
    go::number,
    value::{List, ListType, Value},
};

pub const FUNCTIONS: &[Function] = &[
    pure("list tuple", &[], |a| Ok(Value::list(a.0.iter().cloned()))).and_more(Any),
    pure("append push mustAppend mustPush", &[Any, Any], |a| {
        Ok(Value::list(
            a.list(0)?.items().iter().chain([a.get(1)]).cloned(),
        ))
    }),
    pure("prepend mustPrepend", &[Any, Any], |a| {
        Ok(Value::list(
            a.from(1).iter().chain(a.list(0)?.items().iter()).cloned(),
        ))
    }),
    pure("first mustFirst", &[Any], |a| {
        Ok(a.list(0)?.get(0).unwrap_or(Value::Nil))
    }),
    pure("last mustLast", &[Any], |a| {
        Ok(a.list(0)?.items().last().cloned().unwrap_or(Value::Nil))
    }),
    pure("rest mustRest", &[Any], |a| {
        Ok(remainder(a.list(0)?.items().split_first()))
    }),
    pure("initial mustInitial", &[Any], |a| {
        Ok(remainder(a.list(0)?.items().split_last()))
    }),
    pure("reverse mustReverse", &[Any], |a| {
        Ok(Value::list(a.list(0)?.items().iter().rev().cloned()))
    }),
    pure("compact mustCompact", &[Any], |a| {
        Ok(Value::list(
            a.list(0)?.items().iter().filter(|v| v.is_true()).cloned(),
        ))
    }),
    pure("uniq mustUniq", &[Any], |a| keep(a, holds)),
    pure("without mustWithout", &[Any], |a| {
        keep(a, |_, item| holds(a.from(1), item))
    })
    .and_more(Any),
    pure("has mustHas", &[Any, Any], |a| {
        Ok((!a.get(1).is_nil() && holds(&a.list(1)?.items(), a.get(0))?).into())
    }),
    pure("slice mustSlice", &[Any], slice).and_more(Any),
    pure("concat", &[], concatenate).and_more(Any),
    pure("chunk mustChunk", &[Int, Any], chunk),
    pure("sortAlpha", &[Any], sort),
];

fn remainder(split: Option<(&Value, &[Value])>) -> Value {
    match split {
        Some((_, rest)) => Value::list(rest.iter().cloned()),
        None => List::nil(ListType::Any).into(),
    }
}

fn holds(items: &[Value], wanted: &Value) -> Result<bool, Limit> {
    for (index, item) in items.iter().enumerate() {
        if index % 64 == 63 {
            budget::step()?;
        }
        if item.deep_equal(wanted)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn keep(args: Args, drops: impl Fn(&[Value], &Value) -> Result<bool, Limit>) -> Outcome {
    let mut kept = Vec::new();
    for item in args.list(0)?.items().iter() {
        if !drops(&kept, item)? {
            kept.push(item.clone());
        }
    }
    Ok(Value::list(kept))
}

fn slice(args: Args) -> Outcome {
    let list = args.list(0)?;
    let items = list.items();
    if items.is_empty() {
        return Ok(Value::Nil);
    }
    let bound = |position: usize, default| match args.0.get(position) {
        Some(value) => number::unsigned(numbers::int_of(value)).unwrap_or(usize::MAX),
        None => default,
    };
    let range = bound(1, 0)..bound(2, items.len());
    let part = items
        .get(range.clone())
        .ok_or("the bounds are out of range")?;
    Ok(match args.get(0) {
        Value::Bytes(bytes) => Value::Bytes(bytes[range].into()),
        _ => List::new(list.of, part.iter().cloned()).into(),
    })
}

fn concatenate(args: Args) -> Outcome {
    let mut all = Vec::new();
    for position in 0..args.0.len() {
        all.extend_from_slice(&args.list(position)?.items());
        budget::items(all.len())?;
    }
    Ok(if all.is_empty() {
        List::nil(ListType::Any).into()
    } else {
        Value::list(all)
    })
}

fn chunk(args: Args) -> Outcome {
    let size = args.count(0).ok().filter(|size| *size > 0);
    let (size, list) = (size.ok_or("the size must be positive")?, args.list(1)?);
    let items = list.items();
    let chunks = items.chunks(size).map(|c| Value::list(c.iter().cloned()));
    Ok(List::new(ListType::Lists, chunks).into())
}

/// A `[]string` is sorted in place, so its other holders see the new order.
fn sort(args: Args) -> Outcome {
    if args.get(0).kind() != "slice" {
        return Ok(Value::strings([text_of(args.get(0))?]));
    }
    let texts = texts_of(args.get(0))?;
    // A sort cannot be interrupted, and a short list can refer to one huge string many times.
    budget::room_for(
        texts
            .items()
            .iter()
            .filter_map(Value::as_bytes)
            .map(<[u8]>::len)
            .sum(),
    )?;
    texts.sort_strings();
    Ok(texts.into())
}
