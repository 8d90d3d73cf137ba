//! The functions that Helm adds, and the methods of `.Values` and `.Capabilities`.

use super::{
    Args, Body, Function, Outcome,
    Param::{Any, Text},
    documents, hosted, pure,
};
use crate::template::{
    budget,
    error::Fault,
    go::text,
    host::Host,
    value::{Map, MapType, Value},
};

pub const FUNCTIONS: &[Function] = &[
    Function::new("include", &[Text, Any], Body::Include),
    Function::new("tpl", &[Text, Any], Body::Tpl),
    pure("fail", &[Text], refuse),
    pure("required", &[Text, Any], |a| match a.get(1) {
        Value::Nil => refuse(a),
        Value::Str(text) if text.is_empty() => refuse(a),
        value => Ok(value.clone()),
    }),
    hosted("lookup", &[Text, Text, Text, Text], lookup),
    // Helm resolves no names unless it is given `--enable-dns`.
    pure("getHostByName", &[Text], |_| Ok("".into())),
];

pub const VALUES: &[Function] = &[
    pure("AsMap", &[], |a| Ok(a.map(0).seen_as(MapType::Any).into())),
    pure("YAML", &[], |a| {
        documents::or_fail(documents::to_yaml(a.get(0)).map(|text| text + "\n"))
    }),
    pure(
        "Table",
        &[Text],
        |a| Ok(table(a.map(0), a.bytes(1))?.into()),
    ),
    pure("PathValue", &[Text], |a| {
        let found = match text::cut_last(a.bytes(1), b'.') {
            Some((path, key)) => table(a.map(0), path)?.get(key),
            None => a.map(0).get(a.bytes(1)),
        };
        let found = found.filter(|v| !matches!(v, Value::Map(map) if map.of == MapType::Any));
        Ok(found.ok_or("the path leads to no value, or to a dict")?)
    }),
];

pub const CAPABILITIES: &[Function] = &[pure("Copy", &[], |a| Ok(a.get(0).clone()))];

pub const KUBE_VERSION: &[Function] = &[pure("GitVersion", &[], |a| {
    Ok(a.fields(0)?.get("Version").clone())
})];

pub const API_VERSIONS: &[Function] = &[hosted("Has", &[Text], |host, a| {
    host.asked_cluster = true;
    let versions = a.list(0)?;
    let found = (versions.items().iter()).any(|version| version.as_bytes() == Some(a.bytes(1)));
    Ok(found.into())
})];

fn refuse(args: Args) -> Outcome {
    Err(Fault::Refused(args.text(0).into_owned()))
}

fn lookup(host: &mut Host, args: Args) -> Outcome {
    host.asked_cluster = true;
    let [api_version, kind, namespace, name] = [0, 1, 2, 3].map(|position| args.text(position));
    let found = budget::unmetered(|| (host.lookup)(&api_version, &kind, &namespace, &name))?;
    Ok(match Value::from_json(&found) {
        Value::Nil => Map::empty(MapType::Any).into(),
        object => object,
    })
}

fn table(values: Map, path: &[u8]) -> Result<Map, Fault> {
    text::split(path, b".").try_fold(values, |map, key| match map.get(key) {
        Some(Value::Map(inner)) if matches!(inner.of, MapType::Any | MapType::Values) => {
            Ok(inner.seen_as(MapType::Values))
        }
        _ => Err("the path leads to no dict".into()),
    })
}
