//! Exact versions, and the steps that may be taken between them.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::name::Name;

/// How many minor versions the core and kubeadm's providers may rise at once.
pub const LONGEST_STEP: u64 = 3;

/// One release's tag. Its text is safe in a path and in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
pub struct Version {
    tag: String,
    /// Major and minor.
    pub series: (u64, u64),
}

impl TryFrom<String> for Version {
    type Error = &'static str;

    fn try_from(tag: String) -> Result<Self, Self::Error> {
        let parsed = tag.parse::<helm::version::Version>().ok().filter(|parsed| {
            let numbers = format!("{}.{}.{}", parsed.major, parsed.minor, parsed.patch);
            tag.trim_start_matches('v').starts_with(&numbers)
        });
        let parsed = parsed.ok_or("expected the exact tag of a release, such as \"v1.13.4\"")?;
        let series = (parsed.major, parsed.minor);
        Ok(Self { tag, series })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tag)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Allowed,
    /// To a lower minor version, whose controllers may not read what the newer ones wrote.
    Down,
    TooFar,
}

pub fn step(name: &Name, from: &Version, to: &Version) -> Step {
    let (from, to) = (from.series, to.series);
    if to < from {
        Step::Down
    } else if name.is_in_tree() && to > (from.0, from.1.saturating_add(LONGEST_STEP)) {
        Step::TooFar
    } else {
        Step::Allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(tag: &str) -> Result<Version, &'static str> {
        tag.to_owned().try_into()
    }

    #[test]
    fn only_an_exact_tag_is_a_version() {
        for tag in ["v1.13.4", "0.2.0", "v0.15.0-beta.1"] {
            assert_eq!(version(tag).unwrap().to_string(), tag);
        }
        for tag in [
            "",
            "latest",
            "v1.13",
            "~1.13.0",
            "v1.13.4/../x",
            "v1.13.4-a/b",
            " v1.13.4",
        ] {
            assert!(version(tag).is_err(), "{tag}");
        }
    }

    #[test]
    fn the_core_rises_three_minors_at_most_and_nothing_falls_one() {
        for (label, from, to, expected) in [
            ("cluster-api", "v1.10.9", "v1.13.0", Step::Allowed),
            ("cluster-api", "v1.10.9", "v1.14.0", Step::TooFar),
            ("control-plane-kubeadm", "v1.10.9", "v1.14.0", Step::TooFar),
            ("infrastructure-aws", "v2.1.0", "v2.9.0", Step::Allowed),
            ("cluster-api", "v1.13.4", "v1.13.1", Step::Allowed),
            ("infrastructure-aws", "v2.0.0", "v1.9.0", Step::Down),
        ] {
            let (from, to) = (version(from).unwrap(), version(to).unwrap());
            assert_eq!(
                step(&Name::from_label(label), &from, &to),
                expected,
                "{from} {to}"
            );
        }
    }
}
