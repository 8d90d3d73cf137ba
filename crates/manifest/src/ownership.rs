//! Which state an object belongs to.
//!
//! Each create stamps a new token on what it makes and keeps it in state. A state whose token is
//! no longer the live one has been superseded, by its own replacement under
//! `create_before_destroy` or by another state, and never writes or deletes.

use std::fmt;

use crate::Object;

/// A label, because Helm keeps a record's labels and drops its annotations.
pub const OWNER_LABEL: &str = "terraform-provider-kaas/owner";
/// On every object of a class or tenant: as a label the owner's name, to list by, and as an annotation the whole of its identity.
pub const PART_OF: &str = "terraform-provider-kaas/part-of";

/// `<generation>-<random>`. Tokens are ordered, since `helm rollback` brings old labels back.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token {
    generation: u64,
    random: String,
}

impl Token {
    /// A token that supersedes `previous`.
    pub fn after(previous: Option<&Self>, random: u64) -> Self {
        Self {
            generation: previous.map_or(1, |previous| previous.generation.saturating_add(1)),
            random: format!("{random:016x}"),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (generation, random) = text.split_once('-')?;
        Some(Self {
            generation: generation.parse().ok()?,
            random: random.to_owned(),
        })
    }

    pub fn on(object: &Object) -> Option<Self> {
        Self::parse(object.label(OWNER_LABEL)?)
    }

    /// Whether this live token shuts out a state that holds `held`.
    ///
    /// An older one does not: the cluster was restored from a backup, or its history was cut.
    pub fn supersedes(&self, held: Option<&Self>) -> bool {
        held.is_none_or(|held| self != held && self.generation >= held.generation)
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.generation, self.random)
    }
}

/// Whether two versions of an object say the same about whose it is, and whether it is to be kept.
pub fn has_same_owner(one: &Object, other: &Object) -> bool {
    const ANNOTATIONS: [&str; 4] = [
        PART_OF,
        "meta.helm.sh/release-name",
        "meta.helm.sh/release-namespace",
        "helm.sh/resource-policy",
    ];
    const LABELS: [&str; 2] = [OWNER_LABEL, PART_OF];
    ANNOTATIONS
        .iter()
        .all(|key| one.annotation(key) == other.annotation(key))
        && LABELS.iter().all(|key| one.label(key) == other.label(key))
}

/// On what grounds a state comes to a release, a class or a tenant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// A create, or an update whose target has become another cluster.
    New,
    /// An import or a `moved` block, which the user has asked for by name.
    Imported,
    Owned(Token),
}

impl Ownership {
    pub fn is_superseded_by(&self, live: Option<&Token>) -> bool {
        match self {
            Self::Owned(held) => live.is_some_and(|live| live.supersedes(Some(held))),
            Self::New | Self::Imported => false,
        }
    }

    /// The token to write: the state's own, or else one that supersedes `live`.
    ///
    /// A new one is numbered by the time, in microseconds, so that it also supersedes those that went with a deleted object.
    pub fn token(&self, live: Option<&Token>, now: i64, random: u64) -> Token {
        if let Self::Owned(held) = self {
            return held.clone();
        }
        let mut token = Token::after(live, random);
        token.generation = token.generation.max(now.try_into().unwrap_or_default());
        token
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_newer_or_rival_token_shuts_a_state_out() {
        let first = Token::after(None, 1);
        let (second, rival) = (Token::after(Some(&first), 2), Token::after(None, 3));
        assert!(!first.supersedes(Some(&first)));
        assert!(second.supersedes(Some(&first)));
        assert!(rival.supersedes(Some(&first)));
        assert!(!first.supersedes(Some(&second)));
    }
}
