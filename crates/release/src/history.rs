//! What a release's records say about it. No I/O.

use std::collections::BTreeMap;

use helm::record::{Record, Status};
use manifest::{Json, Object, Token};

/// Helm's description of a revision that installed the release.
pub const INSTALLED: &str = "Install complete";

/// One revision, as the labels of its Secret describe it.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub secret: Object,
    pub revision: u32,
    pub status: Status,
}

impl Entry {
    pub fn of(mut secret: Object) -> Option<Self> {
        secret.remove(&["data"]);
        Some(Self {
            revision: secret.label("version")?.parse().ok()?,
            status: Status::from_label(secret.label("status")?),
            secret,
        })
    }
}

#[derive(Clone, Default)]
pub struct History {
    pub entries: BTreeMap<u32, Entry>,
    /// The records that have been read: at least all of [`Self::in_effect`].
    pub records: BTreeMap<u32, Record>,
}

impl History {
    pub fn newest(&self) -> Option<&Entry> {
        self.entries.values().next_back()
    }

    pub fn newest_record(&self) -> Option<&Record> {
        self.records.get(&self.newest()?.revision)
    }

    pub fn next_revision(&self) -> u32 {
        self.newest()
            .map_or(1, |newest| newest.revision.saturating_add(1))
    }

    /// Whether there is no release, although `helm uninstall --keep-history` may have left records.
    pub fn is_absent(&self) -> bool {
        self.newest()
            .is_none_or(|newest| newest.status == Status::Uninstalled)
    }

    /// The last revision that was wholly in place, unless an uninstall has begun since.
    pub fn last_deployed(&self) -> Option<u32> {
        let is_removal =
            |entry: &&Entry| matches!(entry.status, Status::Uninstalling | Status::Uninstalled);
        let since_removal = || {
            self.entries
                .values()
                .rev()
                .take_while(|entry| !is_removal(entry))
        };
        let newest_with = |status| since_removal().find(|entry| entry.status == status);
        newest_with(Status::Deployed)
            .or_else(|| newest_with(Status::Superseded))
            .map(|entry| entry.revision)
    }

    pub fn last_deployed_record(&self) -> Option<&Record> {
        self.records.get(&self.last_deployed()?)
    }

    /// The revisions whose objects may be in the cluster, oldest first: the last deployed and each attempt since.
    pub fn in_effect(&self) -> Vec<u32> {
        let mut revisions = Vec::new();
        for entry in self
            .entries
            .values()
            .rev()
            .take_while(|entry| entry.status != Status::Uninstalled)
        {
            revisions.insert(0, entry.revision);
            let is_last_whole = matches!(entry.status, Status::Deployed | Status::Superseded);
            if self
                .last_deployed()
                .map_or(is_last_whole, |base| base == entry.revision)
            {
                break;
            }
        }
        revisions
    }

    pub fn records_in_effect(&self) -> impl Iterator<Item = &Record> {
        self.in_effect()
            .into_iter()
            .filter_map(|revision| self.records.get(&revision))
    }

    /// The revisions that were once wholly in place and may be again: the last deployed one, and
    /// the one that this state `applied` if Helm has moved on from it.
    pub fn once_whole(&self, applied: Option<u32>) -> Vec<u32> {
        let is_superseded = |revision: &u32| {
            self.entries
                .get(revision)
                .is_some_and(|entry| entry.status == Status::Superseded)
        };
        self.last_deployed()
            .into_iter()
            .chain(applied.filter(is_superseded))
            .collect()
    }

    /// The record as the next revision.
    pub fn as_next(&self, mut record: Record) -> Record {
        record.revision = self.next_revision();
        let first = self.records_in_effect().next();
        record.info.first_deployed = first.and_then(|first| first.info.first_deployed.clone());
        record.info.rest.remove("deleted");
        record.forget_hook_runs();
        record
    }

    /// Whether `lease` is still that of the install which made the release, so that no state can have been saved.
    pub fn was_installed_under(&self, lease: &Object) -> bool {
        // Both times are from the installer's own clock.
        let acquired = lease
            .text("/spec/acquireTime")
            .parse::<jiff::Timestamp>()
            .ok();
        let finished = self
            .newest()
            .and_then(|newest| newest.secret.label("modifiedAt")?.parse::<i64>().ok());
        let is_install =
            |record: &Record| record.revision == 1 || record.info.description == INSTALLED;
        self.token().is_some()
            && self.newest_record().is_some_and(is_install)
            && acquired
                .zip(finished)
                .is_some_and(|(acquired, finished)| acquired.as_second() <= finished)
    }

    /// The token of the state that manages the release.
    pub fn token(&self) -> Option<Token> {
        self.entries
            .values()
            .filter_map(|entry| Token::on(&entry.secret))
            .max()
    }

    /// Whether no record has been written since `other` was read.
    pub fn is_same(&self, other: &Self) -> bool {
        fn versions(history: &History) -> impl Iterator<Item = &str> {
            history
                .entries
                .values()
                .map(|entry| entry.secret.resource_version())
        }
        versions(self).eq(versions(other))
    }

    /// What is left to do to the older records once `deployed` is in place, keeping `max_history` in all.
    pub fn trims(&self, deployed: u32, max_history: usize) -> Vec<(Entry, Trim)> {
        let older = self
            .entries
            .range(..deployed)
            .rev()
            .map(|(_, entry)| entry)
            .enumerate();
        let trim = |age: usize, status: Status| match status {
            _ if max_history > 0 && age + 1 >= max_history => Some(Trim::Delete),
            Status::Deployed | Status::Uninstalling => Some(Trim::Mark(Status::Superseded)),
            Status::PendingInstall | Status::PendingUpgrade | Status::PendingRollback => {
                Some(Trim::Mark(Status::Failed))
            }
            Status::Superseded | Status::Failed | Status::Uninstalled | Status::Unknown => None,
        };
        older
            .filter_map(|(age, entry)| Some((entry.clone(), trim(age, entry.status)?)))
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trim {
    Mark(Status),
    Delete,
}

#[cfg(test)]
impl History {
    /// Revisions from 1 with these statuses, each stamped with `token`.
    pub fn with(statuses: &[&str], token: Option<&str>) -> Self {
        let entry = |(revision, status): (u32, &&str)| {
            let labels = serde_json::json!({"version": revision.to_string(), "status": status, manifest::OWNER_LABEL: token});
            (
                revision,
                Entry::of(serde_json::json!({"metadata": {"labels": labels}}).into()).unwrap(),
            )
        };
        Self {
            entries: (1..).zip(statuses).map(entry).collect(),
            records: BTreeMap::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_attempt_since_the_last_whole_revision_may_have_left_objects() {
        for (statuses, base, in_effect) in [
            (&["failed", "pending-install"][..], None, &[1, 2][..]),
            (
                &["superseded", "deployed", "failed", "pending-upgrade"],
                Some(2),
                &[2, 3, 4],
            ),
            (&["deployed", "superseded", "failed"], Some(1), &[1, 2, 3]),
            (&["superseded", "superseded", "failed"], Some(2), &[2, 3]),
            (&["superseded", "deployed", "uninstalling"], None, &[2, 3]),
            (&["superseded", "uninstalled", "failed"], None, &[3]),
            (&["uninstalled"], None, &[]),
        ] {
            let history = History::with(statuses, None);
            assert_eq!(
                (history.last_deployed(), &history.in_effect()[..]),
                (base, in_effect),
                "{statuses:?}"
            );
        }
    }

    #[test]
    fn trimming_leaves_one_deployed_revision_and_none_pending() {
        let history = History::with(
            &["superseded", "deployed", "pending-upgrade", "deployed"],
            None,
        );
        let steps = |max| {
            history
                .trims(4, max)
                .iter()
                .map(|(entry, trim)| (entry.revision, *trim))
                .collect::<Vec<_>>()
        };
        let marks = [
            (3, Trim::Mark(Status::Failed)),
            (2, Trim::Mark(Status::Superseded)),
        ];
        assert_eq!(steps(0), marks);
        assert_eq!(steps(3), [marks[0], marks[1], (1, Trim::Delete)]);
    }
}
