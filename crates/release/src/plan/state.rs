//! Naming the state that a release is in, which decides the action.

use helm::record::{Record, Status};

use crate::history::History;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// No revision is in place, and there is none to resume.
    Absent,
    /// The newest revision is pending or failed, and holds what is wanted.
    Interrupted,
    /// A revision is in place, and the newest can be neither kept nor resumed.
    OutOfSync,
    /// The newest revision is deployed and wanted, but an object differs.
    Drifted,
    InSync,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Install,
    Resume,
    Upgrade,
    Repair,
    Keep,
    Rollback,
    Uninstall,
}

/// Whether the newest revision is deployed, and holds what is wanted.
pub fn is_deployed(history: &History, wanted: &Record) -> bool {
    status_of(history, wanted) == Some(Status::Deployed)
}

/// The status of the newest revision, if that holds what is wanted.
fn status_of(history: &History, wanted: &Record) -> Option<Status> {
    let newest = history.newest_record()?;
    let is_same = newest.manifest == wanted.manifest
        && newest.chart == wanted.chart
        && newest.config == wanted.config;
    is_same.then_some(newest.info.status)
}

impl State {
    pub fn of(history: &History, wanted: &Record, do_objects_differ: bool) -> Self {
        match status_of(history, wanted) {
            Some(Status::Deployed) if do_objects_differ => Self::Drifted,
            Some(Status::Deployed) => Self::InSync,
            Some(
                Status::PendingInstall
                | Status::PendingUpgrade
                | Status::PendingRollback
                | Status::Failed,
            ) => Self::Interrupted,
            Some(
                Status::Superseded | Status::Uninstalling | Status::Uninstalled | Status::Unknown,
            )
            | None => history
                .last_deployed()
                .map_or(Self::Absent, |_| Self::OutOfSync),
        }
    }

    pub fn action(self) -> Action {
        match self {
            Self::Absent => Action::Install,
            Self::Interrupted => Action::Resume,
            Self::OutOfSync => Action::Upgrade,
            Self::Drifted => Action::Repair,
            Self::InSync => Action::Keep,
        }
    }
}

impl Action {
    /// Whether it stores a revision of its own, rather than going on with the newest.
    pub fn adds_revision(self) -> bool {
        match self {
            Self::Install | Self::Upgrade | Self::Rollback => true,
            Self::Resume | Self::Repair | Self::Keep | Self::Uninstall => false,
        }
    }
}
