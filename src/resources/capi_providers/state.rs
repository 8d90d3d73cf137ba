//! What a state holds of the providers, and what that allows. No I/O.

use std::{collections::BTreeMap, time::Duration};

use manifest::Token;

use super::{
    rules::{name::Name, package::Package},
    schema::{Installed, Status},
};
use crate::{
    resources::arguments::{Operation, Timing},
    terraform::{Attributes, Diagnostic},
};

pub const ID: &str = "cluster-api";
/// The key of a failed create's status among the provider's `spared`.
pub const SPARED: &str = "kaas_capi_providers";
/// A private note: the last refresh had no connection to try, so the cluster may be a new one.
pub const UNSEEN: &str = "unseen";

/// The entries of `drift` that are about no object.
pub enum Drift<'a> {
    UnfinishedUpdate,
    OtherCluster,
    /// The release of the provider with this label.
    Missing(&'a str),
}

impl Drift<'_> {
    /// State holds these, so they never change.
    pub fn entry(&self) -> String {
        match self {
            Self::UnfinishedUpdate => "providers: the last update did not finish".into(),
            Self::OtherCluster => "providers: the connection now leads to another cluster".into(),
            Self::Missing(label) => format!("{label} release: missing"),
        }
    }
}

/// The core starts before the others, and each pulls its image.
const TIMEOUT: Duration = Duration::from_mins(15);

pub fn allowed(arguments: &Attributes, operation: Operation) -> Result<Duration, Diagnostic> {
    let timing: Timing = arguments.known()?.unwrap_or_default();
    Ok(timing.allowed(operation, TIMEOUT))
}

impl Installed {
    pub fn token(&self) -> Option<Token> {
        Token::parse(self.owner_token.as_deref()?)
    }
}

impl Status {
    pub fn has_drift(&self, drift: &Drift) -> bool {
        self.drift.contains(&drift.entry())
    }

    /// Whether a cluster that is not this state's own is its successor, and not a mistake in the connection.
    pub fn is_rebuilt(&self, address: &str) -> bool {
        self.cluster_address == address
    }
}

/// What a state holds in the cluster at hand.
#[derive(Default)]
pub struct Held {
    pub providers: BTreeMap<Name, Installed>,
    is_unfinished: bool,
}

impl Held {
    pub fn of(status: Option<&Status>, cluster_uid: &str) -> Self {
        let Some(status) = status.filter(|status| status.cluster_uid == cluster_uid) else {
            return Self::default();
        };
        let providers = status.installed.iter();
        Self {
            providers: providers
                .map(|(label, one)| (Name::from_label(label), one.clone()))
                .collect(),
            is_unfinished: status.unfinished || status.has_drift(&Drift::UnfinishedUpdate),
        }
    }

    pub fn by_label(&self) -> BTreeMap<String, Installed> {
        let providers = self.providers.iter();
        providers
            .map(|(name, one)| (name.to_string(), one.clone()))
            .collect()
    }

    /// Whether the package goes back to the version that ran before an apply that failed.
    pub fn reverts(&self, package: &Package) -> bool {
        let own = self.providers.get(&package.name);
        self.is_unfinished && own.is_some_and(|own| own.version == package.version.to_string())
    }
}
