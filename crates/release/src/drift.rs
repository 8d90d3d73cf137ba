//! How a release differs from what a state last applied. No I/O.

use apiserver::Discovery;
use helm::record::{Record, Status};
use manifest::{Json, Object, Ownership, Snapshot, drift::ObjectDrift, health::is_fleeting};

use crate::{
    compare::Comparison,
    history::History,
    objects::{served_by, stored_crds},
};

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
    /// That revision has another version of the chart.
    OtherVersion {
        found: String,
        applied: String,
    },
    /// That revision has other values.
    OtherValues,
    /// Another tool has installed it again.
    Reinstalled,
    /// It stays until an apply succeeds, since the cluster alone may show no trace of the failure.
    UnfinishedUpdate,
    OtherCluster,
    /// Its namespace has been deleted with its records, but not what lay outside it.
    RecordsGone,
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

/// The CRDs from `crds/` whose kind is no longer served. Discovery tells that without a request for each.
pub fn of_crds(record: &Record, discovery: &Discovery) -> Vec<Drift> {
    let mut crds = stored_crds(record);
    crds.retain(|crd| {
        let mut served = discovery.versions(crd.text("/spec/group"), crd.text("/spec/names/kind"));
        served.next().is_none() && !served_by(crd).is_empty()
    });
    crds.iter()
        .map(|crd| Drift::Object(ObjectDrift::Missing(crd.reference())))
        .collect()
}

pub fn of_objects(written: &[Object], live: &Snapshot, comparison: Comparison<'_>) -> Vec<Drift> {
    let drift = |written: &Object| match live.get(&written.reference()) {
        None if is_fleeting(written) => Vec::new(),
        Some(live) if !live.is_terminating() => (comparison.drift(written, live).into_iter())
            .map(|repair| ObjectDrift::Field(written.reference(), repair.path))
            .collect(),
        Some(_) | None => vec![ObjectDrift::Missing(written.reference())],
    };
    written.iter().flat_map(drift).map(Drift::Object).collect()
}
