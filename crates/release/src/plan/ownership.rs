//! Whether this state may write a release at all.

use helm::record::Status;
use manifest::Ownership;

use crate::{
    error::Error,
    observe::Observed,
    revision::Revision,
    spec::{NO_CHART, Options},
};

/// How the state comes by the release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// It is ours already, or there is none.
    Own,
    /// It never reached `deployed`, or its removal had begun.
    Resume,
    /// It is finished, and the same as what we would write.
    Adopt,
    TakeOver,
    /// It is someone else's.
    Refused,
}

impl Claim {
    /// Whether it takes what another state, or none, has had running.
    pub fn takes(self) -> bool {
        matches!(self, Self::Adopt | Self::TakeOver)
    }
}

/// `is_identical` says whether the newest record holds what we would write.
pub fn claim(
    ownership: &Ownership,
    observed: &Observed,
    wanted: &Revision,
    is_identical: bool,
    options: &Options,
) -> Result<Claim, Error> {
    let (history, live) = (&observed.history, observed.history.token());
    let has_failed = history
        .newest()
        .is_some_and(|newest| newest.status == Status::Failed);
    let may_take =
        options.take_ownership || options.upgrade_install || (options.replace && has_failed);
    match ownership {
        Ownership::New if history.is_absent() => Ok(Claim::Own),
        Ownership::New if history.last_deployed().is_none() && is_alike(observed, wanted) => {
            Ok(Claim::Resume)
        }
        Ownership::New if may_take => Ok(Claim::TakeOver),
        Ownership::New if live.is_some() && is_identical => Ok(Claim::Adopt),
        Ownership::New => Ok(Claim::Refused),
        Ownership::Imported if history.is_absent() => Err(Error::Missing),
        Ownership::Owned(_) if ownership.is_superseded_by(live.as_ref()) => Err(Error::Superseded),
        Ownership::Imported => Ok(Claim::TakeOver),
        Ownership::Owned(_) => Ok(Claim::Own),
    }
}

/// Whether what was begun is recognisably what is wanted: the same chart or, without one, some of the same objects.
fn is_alike(observed: &Observed, wanted: &Revision) -> bool {
    let chart = wanted.record.chart_name();
    let is_known = |object| observed.versions(object).next().is_some();
    (observed.history.records_in_effect()).all(|record| record.chart_name() == chart)
        && (chart != NO_CHART || wanted.objects.iter().any(is_known))
}
