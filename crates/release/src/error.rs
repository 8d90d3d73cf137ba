//! Why an operation failed. The provider words these for users.

use helm::{record, render, source};
use manifest::ObjectRef;

#[derive(Debug)]
pub enum Error {
    Cluster(apiserver::Error),
    Fetch(FetchError),
    /// The chart's digest is not the one that was planned.
    ChartChanged,
    Render(render::Error),
    PostRender(helm::postrender::Error),
    InvalidDocument {
        template: Option<String>,
        cause: String,
    },
    /// An object that is no hook has only a `generateName`.
    Nameless {
        kind: String,
    },
    Conflict(Conflict),
    /// Another state has taken the release over.
    Superseded,
    /// There is nothing to import or move, so the target is likely wrong.
    Missing,
    /// An update would change these fields, and the server does not allow that.
    Immutable {
        fields: Vec<(ObjectRef, String)>,
        is_after_hooks: bool,
    },
    /// The apply would delete these, which another tool added after the plan.
    Unreviewed(Vec<ObjectRef>),
    /// The apply would do this, which `changes` did not have.
    Unpromised(Vec<(crate::verb::Verb, ObjectRef)>),
    /// The chart's CRD lacks these versions, in which objects may be stored.
    DropsStoredVersions {
        crd: ObjectRef,
        versions: Vec<String>,
    },
    TooLarge(record::Error),
    DamagedRecord {
        secret: ObjectRef,
        cause: record::Error,
    },
    /// Another tool, which takes no Lease, wrote this record while we were writing it.
    Overtaken(ObjectRef),
    Gate(crate::gates::Failure),
    Panicked(tokio::task::JoinError),
}

#[derive(Debug)]
pub enum FetchError {
    Source(source::Error),
    TimedOut,
    Interrupted,
}

/// What stands in an apply's way. A preview only warns of it, since the same run may remove it first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conflict {
    /// A finished release of this name.
    Exists,
    /// Live objects that we would write, each with the release that it belongs to, if any.
    ForeignObjects(Vec<(ObjectRef, Option<String>)>),
}

impl Error {
    /// After Ctrl-C or the loss of the Lease, nothing is undone.
    pub(crate) fn forbids_undo(&self) -> bool {
        use apiserver::Error::{Cancelled, LeaseLost};
        matches!(self, Self::Cluster(Cancelled { .. } | LeaseLost { .. }))
    }
}

impl From<apiserver::Error> for Error {
    fn from(error: apiserver::Error) -> Self {
        Self::Cluster(error)
    }
}
