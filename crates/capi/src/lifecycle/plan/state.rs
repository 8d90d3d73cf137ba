//! What a create or an update has found.

use crate::lifecycle::{
    observe::Observed,
    record::Role,
    spec::{LastRefresh, Phase, Prior, Request},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Absent,
    /// A create did not finish or left no state, and this request may resume it.
    Interrupted,
    /// It is ours or the user asked to take it, and something may differ.
    OutOfSync,
    InSync,
    /// A finished class of ours with this very content, whose state was lost.
    Untracked,
    /// A create has met something finished.
    Foreign,
    /// A create has met a tenant that another state has begun to create from other documents.
    Begun,
    Superseded,
    /// The management cluster is not the state's.
    Elsewhere,
    /// An update has met nothing, though its plan did.
    Deleted,
    /// It is to be created once it has gone. Server-side apply onto it would succeed, and be lost with it.
    Terminating,
    /// Only the apply can tell. The second plan of a replacement, for one, sees what its first half will delete.
    Undecided,
}

impl State {
    pub fn of(Request { spec, prior, phase }: Request, observed: &Observed) -> Self {
        let may_create = prior.is_none_or(Prior::is_lost);
        let is_going = observed.root().is_none_or(manifest::Object::is_terminating);
        let record = &observed.record;
        // No machine hangs on a class that has never been ready.
        let may_resume = prior.is_some()
            || spec.take_ownership
            || spec.owner.role == Role::Class
            || record
                .create
                .as_ref()
                .is_some_and(|create| create.digest == spec.digest);
        match (prior, observed.root()) {
            (Some(prior), root) if prior.is_elsewhere(observed.cluster_uid.as_deref(), root) => {
                Self::Elsewhere
            }
            (Some(prior), Some(root)) if !prior.holds(root) => Self::Superseded,
            (_, None) if may_create => Self::Absent,
            _ if phase == Phase::Plan && (is_going || prior.is_none()) => Self::Undecided,
            _ if is_going && may_create => Self::Terminating,
            _ if is_going => Self::Deleted,
            (None, _) if record.is_abandoned(observed.lease.as_deref()) => Self::Interrupted,
            _ if record.unfinished && may_resume => Self::Interrupted,
            _ if record.unfinished => Self::Begun,
            (Some(prior), _)
                if prior.last_refresh == LastRefresh::InSync
                    && record.token.is_some()
                    && observed.is_current() =>
            {
                Self::InSync
            }
            _ if prior.is_some() || spec.take_ownership => Self::OutOfSync,
            // Two configurations that describe the same tenant are likelier a mistake than a retry.
            _ if spec.owner.role == Role::Class && observed.is_current() => Self::Untracked,
            _ => Self::Foreign,
        }
    }

    /// Whether the root is, or will be, that of a create which has not finished.
    pub fn creates(self) -> bool {
        matches!(self, Self::Absent | Self::Interrupted)
    }

    /// Whether the documents are written.
    pub fn writes(self) -> bool {
        self.creates() || matches!(self, Self::OutOfSync | Self::Untracked)
    }
}
