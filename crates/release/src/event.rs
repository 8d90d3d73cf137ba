//! What users should know although the operation goes on. The provider words these as warnings.

use helm::record::Status;
use manifest::ObjectRef;

use crate::{
    error::{Conflict, Error},
    occupants::Occupants,
};

#[derive(Debug)]
pub enum Event {
    /// The apply will refuse unless this is gone by then.
    Conflict(Conflict),
    /// Kinds that the cluster does not serve, and that no CRD in the release will.
    Unserved(Vec<apiserver::Error>),
    /// These kinds are down, so their objects were not compared with what is live.
    Unreadable(Vec<apiserver::Error>),
    /// These are no longer wanted, but their kind is still down.
    Unpruned(Vec<ObjectRef>),
    /// Objects are to be made in these, which neither exist nor are the release's.
    AbsentNamespaces(Vec<String>),
    /// The kinds and names in `ignore_fields` that no object of the release has.
    IdleIgnores(Vec<(String, Option<String>)>),
    /// The chart's archive is not the one that its repository lists.
    OddChart(String),
    /// A finished release with just this content now belongs to this state.
    Adopted,
    /// An install was killed after its last record, and before its state was saved.
    Recovered,
    Resuming {
        revision: u32,
        status: Status,
    },
    /// What is not right, but will not come right by waiting either.
    NotAllRunning(Vec<String>),
    RolledBack {
        to: u32,
        revision: u32,
    },
    RollbackFailed(Error),
    /// An earlier attempt has made these. They are wanted, but a rollback would delete them.
    AtStake(Vec<ObjectRef>),
    /// A rollback leaves these in place, although the revision that it goes back to lacks them.
    Spared(Vec<ObjectRef>),
    /// These bear the marks of an earlier install whose records are gone, and no later revision has them.
    Strays(Vec<ObjectRef>),
    Gate(crate::gates::Notice),
    /// Another state has taken the release over, so an uninstall deleted nothing.
    LeftToSuccessor,
    /// An uninstall leaves these in place.
    Kept(Vec<ObjectRef>),
    /// These CRDs and Namespaces stay, because others' objects would go with them.
    Occupied(Vec<(ObjectRef, Occupants)>),
    /// These CRDs differ from those in `crds/`, and stay as they are.
    StaleCrds(Vec<ObjectRef>),
    /// The server refuses these dry runs, although something in the same run may cure that.
    Doubted(Vec<apiserver::Error>),
    /// The release that is being taken over, or that has reused its values, has these, and the arguments do not.
    DropsValues(Vec<manifest::FieldPath>),
    /// A failed upgrade had made these, and has deleted them again.
    CleanedUp(Vec<ObjectRef>),
    CleanupFailed(Error),
    /// The apply will refuse to change these fields, unless their objects are deleted first.
    Immutable(Vec<(ObjectRef, String)>),
}
