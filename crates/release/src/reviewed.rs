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

/// Refuses to delete what the plan has not seen: an object that revision `reviewed` did not list, or that a later one made.
pub fn check_deletes(
    doomed: &[&Object],
    history: &History,
    reviewed: u32,
    was_listed: impl Fn(&Object) -> bool,
) -> Result<(), Error> {
    let later = history.entries.values().find(|it| it.revision > reviewed);
    let is_unseen =
        |live: &&&Object| !was_listed(live) || later.is_some_and(|it| it.precedes(live));
    let unseen = doomed.iter().filter(is_unseen);
    match unseen.map(|live| live.reference()).collect::<Vec<_>>() {
        unseen if unseen.is_empty() => Ok(()),
        unseen => Err(Error::Unreviewed(unseen)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_unseen_unless_it_was_listed_and_is_older_than_any_later_revision() {
        let at = |second: u32| json!(format!("2026-01-01T00:00:{second}Z"));
        let mut history = History::with(&["superseded", "deployed"], None);
        for (entry, second) in history.entries.values_mut().zip([10, 20]) {
            (entry.secret).set(&["metadata", "creationTimestamp"], at(second));
        }
        for (reviewed, was_listed, made, is_seen) in [
            (1, true, at(19), true),
            (1, true, at(20), false),
            (1, true, at(21), false),
            (1, false, at(19), false),
            (2, true, at(21), true),
            // An object that cannot be read has only what the record says of it.
            (1, true, json!(null), true),
        ] {
            let live = json!({"metadata": {"creationTimestamp": made}}).into();
            let checked = check_deletes(&[&live], &history, reviewed, |_| was_listed);
            assert_eq!(checked.is_ok(), is_seen, "{reviewed} {was_listed} {made}");
        }
    }
}
