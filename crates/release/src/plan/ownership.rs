//! Whether this state may write a release at all.

use manifest::Ownership;

use crate::{error::Error, history::History};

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
    /// It is finished and someone else's.
    Refused,
}

/// `is_identical` says whether the newest record holds what we would write.
pub fn claim(
    ownership: &Ownership,
    history: &History,
    is_identical: bool,
    take_ownership: bool,
) -> Result<Claim, Error> {
    let live = history.token();
    match ownership {
        Ownership::New if history.is_absent() => Ok(Claim::Own),
        Ownership::New if history.last_deployed().is_none() => Ok(Claim::Resume),
        Ownership::New if take_ownership => Ok(Claim::TakeOver),
        Ownership::New if live.is_some() && is_identical => Ok(Claim::Adopt),
        Ownership::New => Ok(Claim::Refused),
        Ownership::Imported if history.is_absent() => Err(Error::Missing),
        Ownership::Owned(_) if ownership.is_superseded_by(live.as_ref()) => Err(Error::Superseded),
        Ownership::Imported | Ownership::Owned(_) => Ok(Claim::Own),
    }
}
