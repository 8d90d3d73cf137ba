//! What a state holds of the providers, and what that allows. No I/O.

use std::{collections::BTreeMap, time::Duration};

use manifest::{Ownership, Token};

use super::{
    rules::{
        checks::Observed,
        name::{Name, Role},
        package::Package,
    },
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

/// Entries of `drift` that later calls read. State holds them, so they never change.
pub const UNFINISHED_UPDATE: &str = "providers: the last update did not finish";
pub const OTHER_CLUSTER: &str = "providers: the connection now leads to another cluster";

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
    pub fn has_drift(&self, entry: &str) -> bool {
        self.drift.iter().any(|found| found == entry)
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

/// On what grounds a state writes one provider.
pub struct Claim {
    pub ownership: Ownership,
    pub take_ownership: bool,
    pub applied: Option<u32>,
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
            is_unfinished: status.unfinished || status.has_drift(UNFINISHED_UPDATE),
        }
    }

    pub fn by_label(&self) -> BTreeMap<String, Installed> {
        let providers = self.providers.iter();
        providers
            .map(|(name, one)| (name.to_string(), one.clone()))
            .collect()
    }

    /// Those that are not among `packages`, the core last: first the ones that it has written, then the ones that it only imported.
    pub fn leaving(&self, packages: &[Package]) -> (Vec<Name>, Vec<Name>) {
        let names = self.providers.keys().rev().cloned();
        names
            .filter(|name| packages.iter().all(|package| package.name != *name))
            .partition(|name| self.providers[name].token().is_some())
    }

    /// Whether the package goes back to the version that ran before an apply that failed.
    pub fn reverts(&self, package: &Package) -> bool {
        let own = self.providers.get(&package.name);
        self.is_unfinished && own.is_some_and(|own| own.version == package.version.to_string())
    }

    pub fn claim(&self, package: &Package, observed: &Observed, take_ownership: bool) -> Claim {
        let own = self.providers.get(&package.name);
        let token = own.and_then(Installed::token);
        let is_imported = own.is_some() && token.is_none();
        // `clusterctl upgrade apply` makes the provider's objects anew, and may add some.
        let follows_clusterctl = own.is_some_and(|own| own.version != package.version.to_string())
            && (observed.entry(&package.name))
                .is_some_and(|entry| entry.version == package.version);
        // What the providers of one namespace share passes to whichever comes first.
        let has_sibling = package.name.role != Role::Core
            && (self.providers.iter())
                .any(|(name, other)| *name != package.name && other.namespace == package.namespace);
        Claim {
            take_ownership: take_ownership || is_imported || follows_clusterctl || has_sibling,
            applied: own.filter(|_| token.is_some()).map(|own| own.revision),
            ownership: token.map_or(Ownership::New, Ownership::Owned),
        }
    }
}
