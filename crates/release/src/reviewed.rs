//! What Terraform's plan has seen of a release. An apply deletes nothing that came later. No I/O.

use manifest::Object;

use crate::{error::Error, history::History};

#[derive(Clone, Copy)]
pub struct Reviewed {
    /// The newest at the time.
    pub revision: u32,
    /// When that release was first deployed, in seconds.
    pub since: Option<i64>,
}

impl Reviewed {
    /// The newest revision of `history` that the plan has seen, or 0 if the release has been installed anew since.
    pub(crate) fn revision_in(self, history: &History) -> u32 {
        let first = (history.newest_record()).and_then(|it| it.info.first_deployed.as_ref());
        let since = first.and_then(|time| time.parse().ok());
        match self.since.zip(since.map(jiff::Timestamp::as_second)) {
            Some((seen, now)) if seen != now => 0,
            Some(_) | None => self.revision,
        }
    }
}

/// Refuses to delete an object that the plan has not seen.
pub fn check_deletes(doomed: &[&Object], was_seen: impl Fn(&Object) -> bool) -> Result<(), Error> {
    let unseen = doomed.iter().filter(|live| !was_seen(live));
    match unseen.map(|live| live.reference()).collect::<Vec<_>>() {
        unseen if unseen.is_empty() => Ok(()),
        unseen => Err(Error::Unreviewed(unseen)),
    }
}
