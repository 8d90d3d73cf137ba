//! Sprig's dictionary functions. `set`, `unset` and the merges change their first argument.

use super::{
    Args, Function, Outcome,
    Param::{Any, Dict, Text},
    pure,
    strings::text_of,
};
use crate::template::{
    budget,
    error::Fault,
    value::{List, Map, MapType, Struct, Value},
};

pub const FUNCTIONS: &[Function] = &[
    pure("dict", &[], dict).and_more(Any),
    pure("get", &[Dict, Text], |a| {
        Ok(a.map(0).get(a.bytes(1)).unwrap_or_else(|| "".into()))
    }),
    pure("set", &[Dict, Text, Any], |a| {
        if a.map(0).is_nil() {
            return Err("cannot add a key to null or a missing value".into());
        }
        a.map(0).insert(a.shared(1), a.get(2).clone());
        Ok(a.get(0).clone())
    }),
    pure("unset", &[Dict, Text], |a| {
        a.map(0).remove(a.bytes(1));
        Ok(a.get(0).clone())
    }),
    pure("hasKey", &[Dict, Text], |a| {
        Ok(a.map(0).entries().contains_key(a.bytes(1)).into())
    }),
    pure("pluck", &[Text], |a| {
        Ok(Value::list(
            (1..a.0.len()).filter_map(|at| a.map(at).get(a.bytes(0))),
        ))
    })
    .and_more(Dict),
    // Go gives these two in a random order. Ours is the order of the keys.
    pure("keys", &[], keys).and_more(Dict),
    pure("values", &[Dict], |a| {
        Ok(Value::list(a.map(0).entries().values().cloned()))
    }),
    pure("pick", &[Dict], |a| {
        let entry = |at| Some((a.shared(at), a.map(0).get(a.bytes(at))?));
        Ok(Value::dict((1..a.0.len()).filter_map(entry)))
    })
    .and_more(Text),
    pure("omit", &[Dict], |a| {
        let rest = Map::new(MapType::Any, a.map(0).snapshot());
        (1..a.0.len()).for_each(|at| rest.remove(a.bytes(at)));
        Ok(rest.into())
    })
    .and_more(Text),
    pure("dig", &[Any, Any, Any], dig).and_more(Any),
    pure("merge mustMerge", &[Dict], |a| merge_all(a, false)).and_more(Dict),
    pure("mergeOverwrite mustMergeOverwrite", &[Dict], |a| {
        merge_all(a, true)
    })
    .and_more(Dict),
    pure("deepCopy mustDeepCopy", &[Any], |a| match a.get(0) {
        Value::Nil => Err("cannot copy null or a missing value".into()),
        value => deep_copy(value, 0),
    }),
];

fn dict(args: Args) -> Outcome {
    let entries = args.0.chunks(2).map(|pair| {
        let value = pair.get(1).cloned().unwrap_or_else(|| "".into());
        budget::room_for(0)?;
        Ok((text_of(&pair[0])?, value))
    });
    Ok(Value::dict(entries.collect::<Result<Vec<_>, Fault>>()?))
}

fn keys(args: Args) -> Outcome {
    let mut keys = Vec::new();
    for position in 0..args.0.len() {
        keys.extend(args.map(position).entries().keys().cloned());
        budget::items(keys.len())?;
    }
    Ok(Value::strings(keys))
}

fn dig(args: Args) -> Outcome {
    let [path @ .., default, root] = args.0 else {
        return Ok(Value::Nil);
    };
    let path: Option<Vec<_>> = path.iter().map(Value::as_bytes).collect();
    let mut current = root.clone();
    for key in path.ok_or("the keys must be strings")? {
        current = match current {
            Value::Map(map) if map.of == MapType::Any => match map.get(key) {
                Some(inner) => inner,
                None => return Ok(default.clone()),
            },
            Value::Map(map) if map.of == MapType::Values => {
                return Err("needs a plain dict; `.Values.AsMap` gives one".into());
            }
            other => return Err(format!("met {} where it needs a dict", other.described()).into()),
        };
    }
    Ok(current)
}

fn merge_all(args: Args, overwrite: bool) -> Outcome {
    let mut target = args.map(0);
    for source in (1..args.0.len()).map(|position| args.map(position)) {
        if target.is_nil() && !source.is_nil() {
            target = Map::empty(MapType::Any);
        }
        merge(&target, &source, overwrite, 0)?;
    }
    Ok(target.into())
}

/// Nothing is copied: a map that the target lacks is shared, so a later merge can change the source.
fn merge(target: &Map, source: &Map, overwrite: bool, depth: usize) -> Result<(), Fault> {
    if target.is(source) || target.is_nil() {
        return Ok(());
    }
    let depth = budget::descend(depth)?;
    for (key, new) in source.snapshot() {
        let wins = match (target.get(&key), &new) {
            (_, Value::Nil) => overwrite,
            (Some(Value::Map(old)), Value::Map(new)) => {
                merge(&old, new, overwrite, depth)?;
                old.entries().is_empty()
            }
            (old, _) => overwrite || !old.is_some_and(|old| old.is_true()),
        };
        if !wins {
            continue;
        }
        if matches!(target.of, MapType::Strings | MapType::Files) && source.of != target.of {
            let name = Value::from(target.clone()).type_name();
            return Err(format!("cannot merge a dict into a {name}").into());
        }
        target.insert(key, new);
    }
    Ok(())
}

fn deep_copy(value: &Value, depth: usize) -> Outcome {
    Ok(match value {
        Value::List(list) if !list.is_nil() => {
            let (depth, items) = (budget::descend(depth)?, list.items());
            let copies = items.iter().map(|item| deep_copy(item, depth));
            List::new(list.of, copies.collect::<Result<Vec<_>, _>>()?).into()
        }
        Value::Map(map) if !map.is_nil() => {
            let (depth, entries) = (budget::descend(depth)?, map.entries());
            let copies = entries
                .iter()
                .map(|(k, v)| Ok((k.clone(), deep_copy(v, depth)?)));
            Map::new(map.of, copies.collect::<Result<Vec<_>, Fault>>()?).into()
        }
        // Sprig cannot read private fields, and leaves them at zero.
        Value::Struct(fields, access) => {
            let copies = fields.fields().map(|(name, value)| match value {
                _ if Struct::is_public(name) => deep_copy(value, depth),
                Value::Uint(_, of) => Ok(Value::Uint(0, *of)),
                _ => Ok("".into()),
            });
            fields
                .shape
                .with(*access, copies.collect::<Result<Vec<_>, _>>()?)
        }
        _ => value.clone(),
    })
}
