//! Which machines an edit replaces or removes, and why. Where there is doubt, they are counted.

mod documents;
#[cfg(test)]
mod tests;
mod topology;

pub use documents::of_documents;
use manifest::{FieldPath, Json, Object, ObjectRef, Segment, diff::changed_fields};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
pub use topology::{Edit, Side, copies, is_behind, templates, updated};

use super::{
    Family,
    cluster::{self, PoolKind, is_on_delete},
    family::has_machines,
};

/// Machines that one group of one cluster loses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    pub cluster: ObjectRef,
    /// `None` for the control plane.
    pub pool: Option<String>,
    /// `None` if the group's size cannot be read.
    pub machines: Option<u32>,
    pub causes: Vec<Cause>,
    pub timing: Timing,
    /// Whether no wait can see it happen.
    pub is_unreported: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// With how often each machine is replaced on the way.
    Version(u32),
    FailureDomain,
    ReplaceAfter,
    /// The control plane replaces machines longer before their certificates expire.
    CertificateExpiry,
    /// These fields change in an object of this kind.
    Fields(String, Vec<FieldPath>),
    /// It gets a template of another kind or name.
    Template(String),
    /// An earlier edit was held up, by a pause or by `OnDelete`, and goes ahead now.
    Earlier,
    Removed,
    /// The whole cluster is deleted and made anew.
    NewCluster,
    ScaledDown,
    Unknown(Unknown),
}

/// Why it cannot be told whether a group's machines are replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unknown {
    ExternalPatch(String),
    /// This patch fails, or depends on chance.
    Patch(String),
    /// An object of this kind is missing, or may not be read.
    Unread(String),
    /// An extension chooses the versions on the way.
    UpgradePlan,
    /// Arguments that are known only during the apply.
    Arguments,
}

/// When the machines go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Now,
    OnceUnpaused,
    OnceUndeferred,
    OnDelete,
    /// Once the pools before it in an upgrade are done.
    Queued,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct Limit {
    /// The most control plane machines. Left out, there is no limit on them.
    pub control_plane: Option<u32>,
    /// The most worker machines. Left out, there is no limit on them.
    pub workers: Option<u32>,
}

impl Loss {
    /// Whether this apply makes new machines in the place of these, or may do so.
    pub fn is_replacement_now(&self) -> bool {
        self.timing == Timing::Now
            && !matches!(self.causes[..], [Cause::Removed | Cause::ScaledDown])
    }

    pub fn is_certain(&self) -> bool {
        self.machines.is_some()
            && !self
                .causes
                .iter()
                .any(|cause| matches!(cause, Cause::Unknown(_)))
    }
}

/// How many machines of control planes and of pools go in this apply, each if that is certain.
pub fn totals(losses: &[Loss]) -> [Option<u32>; 2] {
    [true, false].map(|of_control_planes| {
        let counts =
            |loss: &&Loss| loss.timing == Timing::Now && loss.pool.is_none() == of_control_planes;
        losses.iter().filter(counts).try_fold(0_u32, |sum, loss| {
            Some(sum.saturating_add(loss.machines.filter(|_| loss.is_certain())?))
        })
    })
}

impl Limit {
    pub fn allows(self, losses: &[Loss]) -> bool {
        let mut pairs = [self.control_plane, self.workers]
            .into_iter()
            .zip(totals(losses));
        pairs.all(|(limit, total)| {
            limit.is_none_or(|limit| total.is_some_and(|total| total <= limit))
        })
    }
}

/// All the machines of a cluster that is replaced.
pub fn of_replacement(family: &Family) -> Vec<Loss> {
    let (cluster, plane) = (family.cluster, family.control_plane());
    let mut groups = Vec::new();
    if plane.map_or(cluster::control_plane(cluster).is_some(), has_machines) {
        groups.push((None, plane));
    }
    for (kind, live) in family.pools() {
        let name = live.label(kind.label()).unwrap_or(live.name());
        groups.push((Some(name), Some(live)));
    }
    // A control plane that was not seen shows that the pools may not have been readable either.
    if groups == [(None, None)] {
        groups.push((Some("*"), None));
    }
    let losses = |(pool, live): (Option<&str>, _)| {
        let change = Change {
            pool: pool.map(str::to_owned),
            live,
            assumed: None,
            most: None,
            causes: vec![Cause::NewCluster],
            timing: Timing::Now,
            was_paused: false,
        };
        change.losses(cluster)
    };
    groups.into_iter().flat_map(losses).collect()
}

/// A group of machines, and what an edit does to it.
struct Change<'a> {
    pool: Option<String>,
    live: Option<&'a Object>,
    /// Its size by its cluster's topology, for when it cannot be read.
    assumed: Option<i64>,
    /// The most machines that it may have afterwards.
    most: Option<i64>,
    /// Why all its machines go.
    causes: Vec<Cause>,
    timing: Timing,
    was_paused: bool,
}

impl Change<'_> {
    fn losses(mut self, cluster: &Object) -> Vec<Loss> {
        let size = |live: &Object| {
            live.count("/spec/replicas")
                .max(live.count("/status/replicas"))
        };
        let size = self.live.map(size).or(self.assumed);
        let rounds = self.causes.iter().find_map(|cause| match cause {
            Cause::Version(rounds) => Some(i64::from(*rounds)),
            _ => None,
        });
        let mut replaced = size.map(|size| size.saturating_mul(rounds.unwrap_or(1)));
        if self.causes.is_empty() {
            replaced = Some(self.live.map_or(0, |live| self.held_up(live)));
            self.causes.push(Cause::Earlier);
        }
        // A machine above the size that was asked for is the surge of a rollout, and goes in any case.
        let asked = self.live.and_then(|live| live.integer("/spec/replicas"));
        let surplus = (asked.or(size).zip(self.most)).map_or(0, |(size, most)| size - most);
        // A MachinePool counts as up to date whatever its machines were made from. Only a topology tracks their version.
        let is_pool = (self.live).is_some_and(|live| live.kind() == PoolKind::Pool.kind());
        let is_seen = |cause: &Cause| match cause {
            Cause::Version(_) => cluster::class_of(cluster).is_some(),
            other => matches!(
                other,
                Cause::NewCluster | Cause::Removed | Cause::ScaledDown
            ),
        };
        let loss = |machines: Option<i64>, causes: Vec<Cause>, timing| Loss {
            cluster: cluster.reference(),
            pool: self.pool.clone(),
            machines: machines.map(|count| count.try_into().unwrap_or(u32::MAX)),
            is_unreported: is_pool && timing == Timing::Now && !causes.iter().any(is_seen),
            causes,
            timing,
        };
        let mut losses = Vec::new();
        // Shrinking waits for no one to delete a Machine.
        let shrinks = match self.timing {
            Timing::OnDelete => Timing::Now,
            other => other,
        };
        if surplus > 0 && (replaced < size || shrinks != self.timing) {
            losses.push(loss(Some(surplus), vec![Cause::ScaledDown], shrinks));
        }
        if replaced != Some(0) {
            losses.push(loss(replaced, self.causes.clone(), self.timing));
        }
        losses
    }

    /// The machines that an earlier edit would have replaced, and that this one lets go.
    fn held_up(&self, live: &Object) -> i64 {
        let size = live.count("/status/replicas");
        match self.timing {
            // A paused controller does not count them.
            Timing::Now if self.was_paused && !live.is_observed() => size,
            Timing::Now if is_on_delete(live.at("/spec")) => outdated(live),
            _ => 0,
        }
    }
}

/// How many of a group's machines are not up to date.
fn outdated(group: &Object) -> i64 {
    let current = group.integer("/status/upToDateReplicas");
    (group.count("/status/replicas") - current.unwrap_or(group.count("/status/updatedReplicas")))
        .max(0)
}

/// The size that a group is asked for, or else the most that the autoscaler allows it.
fn most(replicas: &Value, metadata: &Value) -> Option<i64> {
    let bound = metadata["annotations"][cluster::AUTOSCALER_MAX].text("");
    replicas.as_i64().or(bound.parse().ok())
}

/// The fields of a control plane's spec that reach running machines, or that are compared apart.
const IN_PLACE: [&str; 15] = [
    "controlPlaneEndpoint",
    "infrastructureRef",
    "infrastructureTemplate",
    "machineNaming",
    "machineNamingStrategy",
    "machineTemplate",
    "providerIDList",
    "remediation",
    "remediationStrategy",
    "replicas",
    "rollout",
    "rolloutAfter",
    "rolloutBefore",
    "rolloutStrategy",
    "version",
];

/// How two specs of a `kind` differ. With `is_running` they are those of a control plane or of a
/// cloud's own pool, which unlike a template take some changes in place.
fn changed(kind: &str, old: &Value, new: &Value, is_running: bool) -> Vec<Cause> {
    // A cloud's pool may have a version of its own, which nothing else compares.
    let is_in_place =
        |key: &str| IN_PLACE.contains(&key) && !(key == "version" && kind.ends_with("Pool"));
    let mut fields = changed_fields(&json!({"spec": old}), &json!({"spec": new}));
    fields.retain(|path| {
        !(is_running && matches!(path.segments(), [_, Segment::Field(key), ..] if is_in_place(key)))
    });
    let days = |spec: &Value| {
        (spec.count("/rollout/before/certificatesExpiryDays"))
            .max(spec.count("/rolloutBefore/certificatesExpiryDays"))
    };
    let [was, after] = [old, new].map(cluster::replace_after_in);
    let causes = [
        (!["", was].contains(&after)).then_some(Cause::ReplaceAfter),
        (days(new) > days(old)).then_some(Cause::CertificateExpiry),
        (!fields.is_empty()).then(|| Cause::Fields(kind.to_owned(), fields)),
    ];
    causes.into_iter().flatten().collect()
}
