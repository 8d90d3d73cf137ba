//! Kubernetes versions, as Cluster API reads and compares them.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a Kubernetes version with major, minor and patch numbers, such as v1.33.1")]
pub struct NotAVersion;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, description = "")]
pub struct KubernetesVersion {
    numbers: [u32; 3],
    /// A pre-release or a distribution's build, with its sign: `-rc.1`, `+rke2r1`.
    suffix: String,
}

impl KubernetesVersion {
    /// Suffixes do not count, as in Cluster API's own check.
    pub fn is_below(&self, other: &Self) -> bool {
        self.numbers < other.numbers
    }

    /// How many minor versions lie between `earlier` and this one.
    pub(super) fn minors_since(&self, earlier: &Self) -> u32 {
        self.numbers[1].saturating_sub(earlier.numbers[1])
    }

    /// The minor version that a move from `earlier` would jump over first.
    pub fn skipped_since(&self, earlier: &Self) -> Option<String> {
        let [major, minor, _] = earlier.numbers;
        (self.numbers >= [major, minor.saturating_add(2), 0])
            .then(|| format!("v{major}.{}", minor.saturating_add(1)))
    }
}

/// Whether two spellings name one version: the server adds a missing `v`.
pub fn same(one: &str, other: &str) -> bool {
    one.trim_start_matches('v') == other.trim_start_matches('v')
}

/// Whether a control plane that reports `running` has arrived at `wanted`.
///
/// A managed service may run a later patch than it was asked for, and may leave the patch out of
/// either: EKS reports `1.33` for `v1.33.0`, and GKE `1.33.5` for `1.33`.
pub fn has_reached(running: &str, wanted: &str) -> bool {
    let numbers = |text: &str| {
        let core = text.trim_start_matches('v').split(['-', '+']).next()?;
        let numbers: Option<Vec<u32>> = core.split('.').map(|part| part.parse().ok()).collect();
        numbers.filter(|numbers| numbers.len() >= 2)
    };
    match numbers(running).zip(numbers(wanted)) {
        Some((running, wanted)) => running[..] >= wanted[..wanted.len().min(running.len())],
        None => wanted.is_empty() || same(running, wanted),
    }
}

impl FromStr for KubernetesVersion {
    type Err = NotAVersion;

    fn from_str(text: &str) -> Result<Self, NotAVersion> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (core, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
        let number = |part: &str| {
            part.parse()
                .ok()
                .filter(|number: &u32| number.to_string() == part)
        };
        let numbers: Vec<u32> = core
            .split('.')
            .map(number)
            .collect::<Option<_>>()
            .ok_or(NotAVersion)?;
        let is_word = |word: &str| {
            !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        if !suffix
            .get(1..)
            .is_none_or(|words| words.split(['.', '+']).all(is_word))
        {
            return Err(NotAVersion);
        }
        Ok(Self {
            numbers: numbers.try_into().map_err(|_| NotAVersion)?,
            suffix: suffix.to_owned(),
        })
    }
}

impl TryFrom<String> for KubernetesVersion {
    type Error = NotAVersion;

    fn try_from(text: String) -> Result<Self, NotAVersion> {
        text.parse()
    }
}

impl From<KubernetesVersion> for String {
    fn from(version: KubernetesVersion) -> Self {
        version.to_string()
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "v{major}.{minor}.{patch}{}", self.suffix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> KubernetesVersion {
        text.parse().unwrap()
    }

    #[test]
    fn only_full_versions_parse() {
        assert_eq!(version("1.33.1").to_string(), "v1.33.1");
        assert_eq!(
            version("v1.33.1-rc.1+k3s1").to_string(),
            "v1.33.1-rc.1+k3s1"
        );
        for bad in [
            "",
            "v",
            "v1.33",
            "1.33.1.2",
            "v1.033.1",
            "v1.33.x",
            "v1.33.1-",
            "v1.33.1+é",
            "vv1.2.3",
        ] {
            assert_eq!(bad.parse::<KubernetesVersion>(), Err(NotAVersion), "{bad}");
        }
    }

    #[test]
    fn versions_compare_by_number() {
        assert!(version("v1.9.0").is_below(&version("v1.10.0")));
        assert!(!version("v1.33.1-rc.1").is_below(&version("v1.33.1")));
        assert_eq!(version("v1.34.99").skipped_since(&version("v1.33.1")), None);
        assert_eq!(
            version("v1.35.0")
                .skipped_since(&version("v1.33.9"))
                .unwrap(),
            "v1.34"
        );
    }
}
