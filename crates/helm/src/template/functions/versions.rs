//! Sprig's `semver` and `semverCompare`, and the methods of a version.

use std::cmp::Ordering;

use super::{
    Args, Function, Outcome,
    Param::{Semver, Text},
    hosted, pure,
};
use crate::{
    template::{
        error::Fault,
        go::text,
        value::{Access, Shape, Struct, UintType, Value},
    },
    version::Version,
};

pub const FUNCTIONS: &[Function] = &[
    pure("semver", &[Text], |a| {
        Ok(value(parse(a, 0)?, Access::Pointer))
    }),
    hosted("semverCompare", &[Text, Text], |host, a| {
        let range = (host.ranges).get(a.shared(0), |range| range.lossy().parse().ok());
        let range = range
            .as_ref()
            .ok_or("argument 1 is not a version constraint")?;
        Ok(range.allows(&parse(a, 1)?).into())
    }),
];

pub const BY_VALUE: &[Function] = &[
    pure("Major", &[], |a| field(a, "major")),
    pure("Minor", &[], |a| field(a, "minor")),
    pure("Patch", &[], |a| field(a, "patch")),
    pure("Prerelease", &[], |a| field(a, "pre")),
    pure("Metadata", &[], |a| field(a, "metadata")),
    pure("IncMajor", &[], |a| {
        release(a, |v| [v.major.wrapping_add(1), 0, 0])
    }),
    pure("IncMinor", &[], |a| {
        release(a, |v| [v.major, v.minor.wrapping_add(1), 0])
    }),
    // The next patch after a pre-release is its own release.
    pure("IncPatch", &[], |a| {
        release(a, |v| {
            [
                v.major,
                v.minor,
                v.patch.wrapping_add(v.pre.is_empty().into()),
            ]
        })
    }),
    pure("SetPrerelease", &[Text], |a| {
        edit(a, |v| v.pre = a.text(1).into_owned())
    }),
    pure("SetMetadata", &[Text], |a| {
        edit(a, |v| v.metadata = a.text(1).into_owned())
    }),
];

pub const BY_POINTER: &[Function] = &[
    pure("Original", &[], |a| field(a, "original")),
    pure("Compare", &[Semver], |a| Ok(Value::int(order(a)? as i64))),
    pure("Equal", &[Semver], |a| Ok(order(a)?.is_eq().into())),
    pure("LessThan", &[Semver], |a| Ok(order(a)?.is_lt().into())),
    pure("LessThanEqual", &[Semver], |a| Ok(order(a)?.is_le().into())),
    pure("GreaterThan", &[Semver], |a| Ok(order(a)?.is_gt().into())),
    pure("GreaterThanEqual", &[Semver], |a| {
        Ok(order(a)?.is_ge().into())
    }),
];

fn parse(args: Args, position: usize) -> Result<Version, Fault> {
    let parsed = args.text(position).parse::<Version>();
    parsed.map_err(|error| format!("argument {}: {error}", position + 1).into())
}

fn value(version: Version, access: Access) -> Value {
    let [major, minor, patch] =
        [version.major, version.minor, version.patch].map(|n| Value::Uint(n, UintType::Uint64));
    let [pre, metadata, original] =
        [version.pre, version.metadata, version.original].map(Value::from);
    Shape::Semver.with(access, [major, minor, patch, pre, metadata, original])
}

fn version(fields: &Struct) -> Version {
    let text = |name| text::lossy(fields.text(name)).into_owned();
    Version {
        major: fields.number("major"),
        minor: fields.number("minor"),
        patch: fields.number("patch"),
        pre: text("pre"),
        metadata: text("metadata"),
        original: text("original"),
    }
}

fn field(args: Args, name: &str) -> Outcome {
    Ok(args.fields(0)?.get(name).clone())
}

fn order(args: Args) -> Result<Ordering, Fault> {
    Ok(version(args.fields(0)?).cmp(&version(args.fields(1)?)))
}

fn edit(args: Args, change: impl FnOnce(&mut Version)) -> Outcome {
    let mut version = version(args.fields(0)?);
    change(&mut version);
    let prefix = if version.original.starts_with('v') {
        "v"
    } else {
        ""
    };
    let checked = format!("{prefix}{version}").parse::<Version>().ok();
    let checked = checked.filter(|checked| checked.pre == version.pre);
    Ok(value(
        checked.ok_or("the result is not a version")?,
        Access::Copy,
    ))
}

fn release(args: Args, numbers: fn(&Version) -> [u64; 3]) -> Outcome {
    edit(args, |version| {
        [version.major, version.minor, version.patch] = numbers(version);
        version.pre.clear();
        version.metadata.clear();
    })
}
