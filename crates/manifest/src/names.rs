//! Names that Kubernetes accepts, checked once where they enter.

use std::{fmt, ops::Deref, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("a name cannot be empty")]
    Empty,
    #[error("this name has {length} characters, and at most {limit} are allowed")]
    TooLong { length: usize, limit: usize },
    #[error("a name may hold only {allowed}, and this one has {found:?}")]
    Character { found: char, allowed: &'static str },
    #[error("a name, and each part of it between dots, must start and end with a letter or digit")]
    Edge,
    #[error("expected an id of the form namespace/name")]
    NotAnId,
}

fn check(name: &str, limit: usize, dots: bool) -> Result<(), NameError> {
    let fits =
        |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || (dots && c == '.');
    if name.is_empty() {
        return Err(NameError::Empty);
    }
    if let Some(found) = name.chars().find(|c| !fits(*c)) {
        let allowed = if dots {
            "lower-case letters, digits, '-' and '.'"
        } else {
            "lower-case letters, digits and '-'"
        };
        return Err(NameError::Character { found, allowed });
    }
    if name.len() > limit {
        return Err(NameError::TooLong {
            length: name.len(),
            limit,
        });
    }
    if name
        .split('.')
        .any(|part| part.is_empty() || part.starts_with('-') || part.ends_with('-'))
    {
        return Err(NameError::Edge);
    }
    Ok(())
}

/// An RFC 1123 name of at most `LIMIT` characters, with or without dots.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
pub struct DnsName<const LIMIT: usize, const DOTS: bool>(String);

/// A name such as a namespace's.
pub type DnsLabel = DnsName<63, false>;
/// A name such as most objects have.
pub type DnsSubdomain<const LIMIT: usize = 253> = DnsName<LIMIT, true>;

impl DnsLabel {
    pub fn default_namespace() -> Self {
        Self("default".to_owned())
    }
}

impl<const LIMIT: usize, const DOTS: bool> DnsName<LIMIT, DOTS> {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<const LIMIT: usize, const DOTS: bool> TryFrom<String> for DnsName<LIMIT, DOTS> {
    type Error = NameError;

    fn try_from(name: String) -> Result<Self, NameError> {
        check(&name, LIMIT, DOTS).map(|()| Self(name))
    }
}

impl<const LIMIT: usize, const DOTS: bool> FromStr for DnsName<LIMIT, DOTS> {
    type Err = NameError;

    fn from_str(name: &str) -> Result<Self, NameError> {
        name.to_owned().try_into()
    }
}

impl<const LIMIT: usize, const DOTS: bool> Deref for DnsName<LIMIT, DOTS> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const LIMIT: usize, const DOTS: bool> fmt::Display for DnsName<LIMIT, DOTS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A resource's `id`: `namespace/name`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, description = "")]
pub struct Id {
    pub namespace: DnsLabel,
    pub name: DnsSubdomain,
}

impl Id {
    /// Any checked name is also a valid subdomain of the greatest length.
    pub fn new<const LIMIT: usize, const DOTS: bool>(
        namespace: &DnsLabel,
        name: &DnsName<LIMIT, DOTS>,
    ) -> Self {
        Self {
            namespace: namespace.clone(),
            name: DnsName(name.0.clone()),
        }
    }
}

impl FromStr for Id {
    type Err = NameError;

    fn from_str(id: &str) -> Result<Self, NameError> {
        match id.split('/').collect::<Vec<_>>()[..] {
            [namespace, name] => Ok(Self {
                namespace: namespace.parse()?,
                name: name.parse()?,
            }),
            _ => Err(NameError::NotAnId),
        }
    }
}

impl TryFrom<String> for Id {
    type Error = NameError;

    fn try_from(id: String) -> Result<Self, NameError> {
        id.parse()
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_broken_rule_is_named() {
        let error = |name: &str| name.parse::<DnsLabel>().unwrap_err();
        assert_eq!(error(""), NameError::Empty);
        assert_eq!(error("-a"), NameError::Edge);
        assert_eq!(
            error(&"a".repeat(64)),
            NameError::TooLong {
                length: 64,
                limit: 63
            }
        );
        assert!(matches!(
            error("Prod"),
            NameError::Character { found: 'P', .. }
        ));
        assert!(matches!(
            error("a.b"),
            NameError::Character { found: '.', .. }
        ));
        assert_eq!("a..b".parse::<DnsSubdomain>(), Err(NameError::Edge));
    }

    #[test]
    fn an_id_has_exactly_two_parts() {
        assert_eq!(
            "kaas/v1.33".parse::<Id>().unwrap().to_string(),
            "kaas/v1.33"
        );
        assert_eq!("one".parse::<Id>(), Err(NameError::NotAnId));
        assert_eq!("a/b/c".parse::<Id>(), Err(NameError::NotAnId));
    }
}
