//! What Terraform's plan has seen of a release. An apply deletes nothing that came later. No I/O.

use manifest::{Object, health::is_fleeting};

use crate::{error::Error, history::History};

#[derive(Clone, Copy)]
pub struct Reviewed {
    /// The newest at the time.
    pub revision: u32,
    /// When that release was first deployed, in seconds.
    pub since: Option<i64>,
    /// Whether it was deployed and had no drift, so that all it lists was there and was the release's.
    pub was_whole: bool,
}

impl Reviewed {
    /// What the plan has seen of `history`, if a revision has come since. Of a release that has been installed anew, that is nothing.
    pub(crate) fn overtaken_in(self, history: &History) -> Option<Self> {
        let first = (history.newest_record()).and_then(|it| it.info.first_deployed.as_ref());
        let since = first.and_then(|time| time.parse().ok());
        let revision = match self.since.zip(since.map(jiff::Timestamp::as_second)) {
            Some((seen, now)) if seen != now => 0,
            Some(_) | None => self.revision,
        };
        (history.newest()?.revision > revision).then_some(Self { revision, ..self })
    }

    /// Refuses to delete what a later revision may have added. That includes what the plan's own revision
    /// listed, if the plan may have found it missing or someone else's.
    pub(crate) fn check_deletes(
        self,
        doomed: &[&Object],
        was_listed: impl Fn(&Object) -> bool,
    ) -> Result<(), Error> {
        // A finished Job that is gone is no drift.
        let was_seen = |live: &Object| self.was_whole && was_listed(live) && !is_fleeting(live);
        let unseen = doomed.iter().filter(|live| !was_seen(live));
        match unseen.map(|live| live.reference()).collect::<Vec<_>>() {
            unseen if unseen.is_empty() => Ok(()),
            unseen => Err(Error::Unreviewed(unseen)),
        }
    }
}
