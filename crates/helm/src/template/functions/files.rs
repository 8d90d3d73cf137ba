//! The methods of `.Files`.

use base64::{Engine as _, prelude::BASE64_STANDARD};

use super::{Args, Function, Outcome, Param::Text, documents, glob::Glob, pure, strings};
use crate::template::{
    go::path,
    value::{Map, MapType, Str, Value},
};

pub const METHODS: &[Function] = &[
    pure("Get", &[Text], |a| {
        Ok(content(a.map(0).get_or_zero(a.bytes(1))).into())
    }),
    pure("GetBytes", &[Text], |a| {
        Ok(a.map(0).get_or_zero(a.bytes(1)))
    }),
    pure("Lines", &[Text], lines),
    pure("Glob", &[Text], glob),
    pure("AsConfig", &[], |a| by_base_name(a, Value::from)),
    pure("AsSecrets", &[], |a| {
        by_base_name(a, |data| BASE64_STANDARD.encode(&*data).into())
    }),
];

fn content(file: Value) -> Str {
    match file {
        Value::Bytes(data) => data,
        _ => "".into(),
    }
}

fn lines(args: Args) -> Outcome {
    let Some(data) = args.map(0).get(args.bytes(1)).map(content) else {
        return Ok(Value::strings([""; 0]));
    };
    if data.is_empty() {
        return Err("the file is empty, which Helm refuses too".into());
    }
    let data = data.strip_suffix(b"\n").unwrap_or(&data);
    Ok(Value::strings(strings::pieces(data, b"\n", usize::MAX)?))
}

/// Of two files with one base name Helm keeps either. We keep the later path.
fn by_base_name(args: Args, encode: fn(Str) -> Value) -> Outcome {
    let files = args.map(0).snapshot().into_iter();
    let entries = files.map(|(name, file)| (Str::from(path::base(&name)), encode(content(file))));
    documents::or_empty(documents::to_yaml(&Value::dict(entries)))
}

/// Helm takes a pattern that it cannot read for `**`.
fn glob(args: Args) -> Outcome {
    let pattern = Glob::parse(&args.text(1));
    let mut files = Vec::new();
    for (name, data) in args.map(0).snapshot() {
        if pattern
            .as_ref()
            .map_or(Ok(true), |p| p.matches(&name.lossy()))?
        {
            files.push((name, data));
        }
    }
    Ok(Map::new(MapType::Files, files).into())
}
