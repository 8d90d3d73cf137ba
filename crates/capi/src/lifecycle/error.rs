//! What the engine has to tell: failures, warnings and drift. Each is about the call's own root.

use std::collections::{BTreeMap, BTreeSet};

use manifest::{FieldPath, Id, Object, ObjectRef, Reason, Snapshot, drift::ObjectDrift};

use super::{plan::waves::proof::Untested, spec::Wave};
use crate::api::{
    bundle,
    checks::Problem,
    forecast::{Limit, Loss},
    refs::Ref,
    sizes::Size,
};

#[derive(Debug)]
pub enum Error {
    Api(apiserver::Error),
    Documents(bundle::Error),
    /// There is nothing to import.
    NotFound,
    /// A create found a finished root in its place.
    Exists,
    /// A create found other documents, which a state that still tracks them has begun to create.
    Begun,
    Superseded,
    /// The management cluster is not the one that the state was made in.
    Elsewhere,
    /// The root has been deleted since the plan.
    Deleted,
    /// Parts that exist already, each with whose part it is.
    ForeignObjects(Vec<(ObjectRef, Option<String>)>),
    /// A document's kind is not served. If its API version is, these are the kinds that it has.
    NotServed(apiserver::Error, Vec<String>),
    /// References to nothing, each with its holder.
    Dangling(Vec<(ObjectRef, Ref)>),
    DryRun(apiserver::Error),
    /// A dry run found the feature gate for classes off.
    TopologyOff(apiserver::Error),
    /// Changes that a running cluster cannot make.
    Transition(Vec<Problem>),
    /// A tenant does not fit its class.
    Misfit(Vec<Problem>),
    Protected,
    /// A create has met a protected Cluster. That is also how a `-replace` shows.
    ProtectedFromCreate,
    Paused,
    /// These clusters are made from the class that was to be deleted.
    InUse(Vec<ObjectRef>),
    /// The edit takes more machines than the limit allows, or their number cannot be known.
    OverLimit(Limit, Vec<Loss>),
    /// No cluster of the wave with this index can show whether the edit works. With why, for each.
    Unproven(usize, BTreeMap<Id, Skip>),
    /// A rollout in waves has stopped on this error.
    Halted(Box<Error>, Positions),
    Stalled(Box<Stall>),
    /// A Cluster did not go. With what could still be read of it.
    Undeleted(apiserver::Error, Snapshot),
}

impl From<apiserver::Error> for Error {
    fn from(error: apiserver::Error) -> Self {
        Self::Api(error)
    }
}

impl Error {
    pub fn stall_mut(&mut self) -> Option<&mut Stall> {
        match self {
            Self::Stalled(stall) => Some(stall),
            Self::Halted(cause, _) => cause.stall_mut(),
            _ => None,
        }
    }
}

/// Where the clusters of a class are in a rollout.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Positions {
    /// They have the edit, and their wave has passed.
    pub passed: Vec<Id>,
    /// They have the edit, and their wave has not passed.
    pub released: Vec<Id>,
    pub held: Vec<Id>,
}

/// A wait on a cluster that ended without it.
#[derive(Debug)]
pub struct Stall {
    pub cluster: Id,
    pub cause: apiserver::Error,
    /// Whether the cluster was being created.
    pub is_new: bool,
    /// The clusters that were to be awaited after it.
    pub later: Vec<Id>,
    /// What could still be read of it.
    pub seen: Snapshot,
    /// Left empty for the caller, who can reach the tenant.
    pub nodes: Vec<Object>,
}

#[derive(Debug)]
pub enum Event {
    /// The apply will end with this, unless something earlier in it removes the cause.
    Foreseen(Error),
    Superseded,
    LeftToSuccessor,
    WillResume,
    Adopted,
    /// A create takes up a finished root whose own create never gave up its Lease.
    Recovered,
    /// A destroy has left these CRDs, whose objects would have gone with them.
    LeftInUse(Vec<ObjectRef>),
    Traps(Vec<String>),
    /// What a class keeps, each with the clusters that use it.
    Kept(BTreeMap<String, BTreeSet<String>>),
    /// The machines that an edit replaces or removes.
    Losses(Vec<Loss>),
    /// The waves of a class's edit, each with the clusters that it awaits, and the held clusters that are simply released.
    Waves(Vec<(Wave, Vec<Id>)>, Vec<Id>),
    /// The waves with these indices select no cluster, and a later one does.
    EmptyWaves(Vec<usize>),
    Untested(Untested),
    /// These sizes could not be left to their groups, and stay in the topology.
    SizesStay(Vec<Size>),
    /// A refresh has found nothing of a tenant.
    Vanished,
    /// The server refused to lift the hold on these clusters.
    StillHeld(Vec<Id>),
    /// A tenant was written while this class holds it.
    Held(Id),
    /// The fields that change in a Cluster that a create takes over.
    TakesOver(Vec<FieldPath>),
    /// The arguments that an imported Cluster has, and that its configuration leaves to their writer.
    LeftAlone(Vec<String>),
    /// An imported class has Secrets among its parts, so its documents were not read.
    NotExported,
    /// With whether they take the edit only after all waves.
    NotAwaited(BTreeMap<Id, Skip>, bool),
    OnlyControlPlaneAwaited,
    /// What was not awaited in a cluster, because only a person can bring it about.
    Postponed(Id, Vec<Reason>),
    Paused,
}

/// Why a class's edit is not awaited in a cluster.
#[derive(Clone, Debug)]
pub enum Skip {
    Paused,
    Misfit(Problem),
    Unavailable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Drift {
    Object(ObjectDrift),
    Terminating,
    /// No apply of these documents has finished.
    Unapplied,
    Protection,
    /// A cluster that the class holds back from an edit.
    Held(ObjectRef),
    /// Something that a class kept for its clusters, and that none uses any more.
    Overdue(String),
    /// A part that is no longer wanted or needed.
    Unused(ObjectRef),
}
