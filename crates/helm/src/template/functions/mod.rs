//! Every function that a chart can call, each declared with its Go signature.
//!
//! Go checks arguments before the call and converts nothing: `indent .Values.n` fails because the
//! value is a float. Here too a body runs only on arguments that fit its [`Param`]s.
//!
//! Where Sprig has a `must` twin, the plain form panics, which fails a template just the same. So
//! most twins are one function under two names.

mod builtin;
mod cases;
mod certificates;
mod dates;
mod dicts;
mod documents;
mod encoding;
mod files;
mod glob;
mod helm;
mod keys;
mod lists;
mod numbers;
mod patterns;
mod secrets;
mod signature;
mod strings;
mod toml;
mod versions;
mod words;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
pub use signature::{Args, Body, Function, Param};
use signature::{Outcome, hosted, pure};

use super::value::{Access, IntType, ListType, MapType, Shape, Value};

static TABLES: [&[Function]; 16] = [
    builtin::FUNCTIONS,
    cases::FUNCTIONS,
    certificates::FUNCTIONS,
    dates::FUNCTIONS,
    dicts::FUNCTIONS,
    documents::FUNCTIONS,
    encoding::FUNCTIONS,
    helm::FUNCTIONS,
    lists::FUNCTIONS,
    numbers::FUNCTIONS,
    patterns::FUNCTIONS,
    secrets::FUNCTIONS,
    strings::FUNCTIONS,
    toml::FUNCTIONS,
    versions::FUNCTIONS,
    words::FUNCTIONS,
];

fn all() -> impl Iterator<Item = (&'static str, &'static Function)> {
    let functions = TABLES.iter().copied().flatten();
    functions.flat_map(|function| function.names.split(' ').map(move |name| (name, function)))
}

/// The name of every function.
pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| name)
}

pub fn find(name: &[u8]) -> Option<&'static Function> {
    static BY_NAME: LazyLock<FxHashMap<&[u8], &Function>> =
        LazyLock::new(|| all().map(|(name, f)| (name.as_bytes(), f)).collect());
    BY_NAME.get(name).copied()
}

/// A method takes its receiver as argument 0, and hides a map key of the same name.
pub fn method(receiver: &Value, name: &[u8]) -> Option<&'static Function> {
    let tables: &[&[Function]] = match receiver {
        _ if !name.first().is_some_and(u8::is_ascii_uppercase) => return None,
        Value::Map(map) if map.of == MapType::Values => &[helm::VALUES],
        Value::Map(map) if map.of == MapType::Files => &[files::METHODS],
        Value::List(list) if list.of == ListType::Versions => &[helm::API_VERSIONS],
        Value::Time(_) => &[dates::TIME, STRINGER],
        Value::Int(_, IntType::Duration) => &[dates::DURATION, STRINGER],
        Value::Int(_, IntType::Month | IntType::Weekday) => &[STRINGER],
        Value::Struct(fields, access) => match (fields.shape, access) {
            (Shape::Capabilities, Access::Pointer) => &[helm::CAPABILITIES],
            (Shape::KubeVersion, Access::Field) => &[helm::KUBE_VERSION, STRINGER],
            (Shape::Semver, Access::Pointer) => {
                &[versions::BY_VALUE, versions::BY_POINTER, STRINGER]
            }
            (Shape::Semver, _) => &[versions::BY_VALUE, STRINGER],
            _ => return None,
        },
        _ => return None,
    };
    let mut methods = tables.iter().copied().flatten();
    methods.find(|method| method.names.as_bytes() == name)
}

const STRINGER: &[Function] = &[pure("String", &[], |a| {
    Ok(strings::text_of(a.get(0))?.into())
})];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_declared_twice() {
        let mut seen = std::collections::BTreeSet::new();
        let twice: Vec<_> = names().filter(|name| !seen.insert(*name)).collect();
        assert_eq!(twice, [""; 0]);
    }
}
