//! How a release differs from what a state last applied. No I/O.

use helm::record::Status;
use manifest::{
    Object, Ownership, Snapshot,
    drift::{ObjectDrift, object_drift},
    health::is_fleeting,
};

use crate::{history::History, objects::is_helm};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Drift {
    NotDeployed {
        revision: u32,
        status: Status,
    },
    /// Helm has upgraded or rolled back since.
    OtherRevision {
        revision: u32,
        applied: u32,
    },
    /// Another tool has installed it again.
    Reinstalled,
    /// It stays until an apply succeeds, since the cluster alone may show no trace of the failure.
    UnfinishedUpdate,
    OtherCluster,
    Object(ObjectDrift),
}

pub fn of_history(history: &History, ownership: &Ownership, applied: u32) -> Option<Drift> {
    let newest = history.newest()?;
    let (revision, status) = (newest.revision, newest.status);
    if status != Status::Deployed {
        Some(Drift::NotDeployed { revision, status })
    } else if revision != applied {
        Some(Drift::OtherRevision { revision, applied })
    } else {
        let is_owned = matches!(ownership, Ownership::Owned(_));
        (is_owned && history.token().is_none()).then_some(Drift::Reinstalled)
    }
}

pub fn of_objects(written: &[Object], live: &Snapshot) -> Vec<Drift> {
    let drift = |written: &Object| match live.get(&written.reference()) {
        None if is_fleeting(written) => Vec::new(),
        live => object_drift(
            written,
            live.filter(|live| !live.is_terminating()),
            &is_helm,
        ),
    };
    written.iter().flat_map(drift).map(Drift::Object).collect()
}
