//! The rules, judged from outside: by the cluster's journal, the states, and what the user was told.

use std::{collections::BTreeMap, fmt};

use manifest::{Json, Object, Token};

use crate::{
    cluster::{Cluster, key},
    config::{Config, Resource, Site},
    state::Stored,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    NeverForget,
    NeverHarmOthers,
    AlwaysAWayOut,
    DeleteOnlyWhatWasShown,
    /// An apply that succeeds has made what was asked, as it was planned.
    SuccessIsReal,
    /// Nothing takes a new edition before the canaries or the first wave have proved it.
    TryFirst,
    /// No DaemonSet or tenant stays held back once its rollout has ended.
    NeverLeftHeld,
    NeverPanic,
}

/// The documented exceptions to the rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    /// The process died before a create could save its state, or a warning could name what stays.
    Killed,
    /// A create needed `take_ownership` for what its own state had made.
    Unrecognised,
    /// Another resource failed between the two halves of a retry.
    BetweenHalves,
    /// Another state resumed a tenant, after an outage had cut its retry off between the two halves.
    LetGo,
    /// A release's target became another cluster, and the plan said so.
    Moved,
    /// A create failed while it was taking over what ran before it.
    FailedTakeover,
    /// A part's whole kind left the manifests while there was no root to list it.
    UnlistedPart,
    /// The saved plan of a first install met a release that came after it.
    UnpinnedInstall,
    /// A failed canary's rollback undid what an earlier attempt had brought to the other nodes.
    RolledBackFurther,
    /// An object was made in a CRD or a Namespace between the last look and its delete.
    LastMoment,
    /// The CLI refused a saved plan, because its cluster has been rebuilt since.
    Rebuilt,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

impl Rule {
    pub fn broken(self, detail: impl Into<String>) -> Result<(), Violation> {
        Err(Violation {
            rule: self,
            detail: detail.into(),
        })
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.rule, self.detail)
    }
}

/// The release, class or tenant that an object is marked as part of.
pub fn owner_of(object: &Object) -> Option<String> {
    let release = match object.annotation("meta.helm.sh/release-name") {
        Some(name) => object
            .annotation("meta.helm.sh/release-namespace")
            .zip(Some(name)),
        None => Some(object.namespace()).zip(object.label("name").filter(|_| is_record(object))),
    };
    let release = release.map(|(namespace, name)| key("release", namespace, name));
    release.or_else(|| {
        object
            .annotation("terraform-provider-kaas/part-of")
            .map(str::to_owned)
    })
}

pub fn is_record(object: &Object) -> bool {
    object.label("owner") == Some("helm")
}

pub fn is_protected(object: &Object) -> bool {
    object.annotation("terraform-provider-kaas/deletion-protection") == Some("true")
}

/// The owner whose objects an instance tracks in this cluster. One that a later token has shut out tracks none.
pub fn tracked_by(stored: &Stored, site: &Site, cluster: &Cluster) -> Option<String> {
    (stored.text("cluster_uid") == cluster.uid).then_some(())?;
    let owner = stored.resource.owner(site, stored.text("name"));
    let stamped = cluster
        .objects()
        .filter_map(|object| Token::on(object).zip(owner_of(object)));
    let live = stamped
        .filter(|(_, of)| *of == owner)
        .map(|(token, _)| token)
        .max();
    let held = Token::parse(stored.text("owner_token"));
    (!live.is_some_and(|live| live.supersedes(held.as_ref()))).then_some(owner)
}

/// What the rules remember of one cluster.
#[derive(Clone, Default)]
pub struct Ledger {
    /// The objects that some state must track: by UID, their keys and owners.
    pub owed: BTreeMap<String, (String, String)>,
    /// By owner, the state whose create was the last to succeed, while no one else has had a hand in it.
    pub in_charge: BTreeMap<String, usize>,
}

impl Ledger {
    /// What a warning says is kept is the user's from then on. Returns whether any was owed.
    pub fn release_kept(&mut self, warnings: &[String]) -> bool {
        let is_kept = |_: &String, (key, _): &mut (String, String)| {
            warnings.iter().any(|said| {
                (said.starts_with("Keeping") || said.starts_with("Left some"))
                    && said.contains(key.as_str())
            })
        };
        self.owed.extract_if(.., is_kept).count() > 0
    }
}

/// What an apply that has succeeded was to leave in the cluster, and has not.
pub fn check_success(
    config: &Config,
    site: &Site,
    cluster: &Cluster,
    ledger: &Ledger,
) -> Result<(), Violation> {
    for resource in Resource::ALL
        .into_iter()
        .filter(|resource| config.has(*resource))
    {
        let wanted = config.wanted(resource, site);
        for (key, pointer, value) in &wanted {
            let live = cluster.get(key).filter(|live| !live.is_terminating());
            if live.is_none_or(|live| live.text(pointer) != *value) {
                return Rule::SuccessIsReal.broken(format!("{key} is missing or differs"));
            }
        }
        let owner = resource.owner(site, config.name(resource));
        let is_extra = |(key, of): &&(String, String)| {
            *of == owner
                && key.starts_with("ConfigMap")
                && !wanted.iter().any(|(wanted, ..)| wanted == key)
        };
        if let Some((key, _)) = ledger.owed.values().find(is_extra) {
            return Rule::SuccessIsReal
                .broken(format!("{key} is no longer wanted, but still there"));
        }
    }
    Ok(())
}
