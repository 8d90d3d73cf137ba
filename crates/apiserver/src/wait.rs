//! The one driver of waits: it keeps a snapshot current by watch and asks a pure check about it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{StreamExt, future::try_join_all, stream::FuturesUnordered};
use manifest::{Object, ObjectKey, Readiness, Reason, Snapshot};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};

use super::{
    Endpoint, Error, Query, Session,
    read::trim,
    watch::{Change, Feed},
};

/// A check is asked this often even when nothing changes, so that it can tell how long a state has lasted.
const TICK: Duration = Duration::from_secs(1);

/// With less time left than this, a wait relies on its watches alone.
const WORTH_A_LIST: Duration = Duration::from_secs(15);

/// What the queries match, as far as their watches have told.
struct Seen {
    snapshot: Snapshot,
    /// The objects of each query. Queries may overlap.
    members: Vec<BTreeSet<ObjectKey>>,
    outages: BTreeMap<usize, String>,
}

impl Seen {
    fn take(&mut self, index: usize, change: Change) {
        match change {
            Change::Reset(objects) => {
                for key in std::mem::take(&mut self.members[index]) {
                    self.forget(&key);
                }
                for object in objects {
                    self.take(index, Change::Put(object));
                }
            }
            Change::Put(object) => {
                self.members[index].insert(object.key());
                self.snapshot.insert(object);
            }
            Change::Removed(object) => {
                self.members[index].remove(&object.key());
                self.forget(&object.key());
            }
            Change::Outage(Some(cause)) => drop(self.outages.insert(index, cause)),
            Change::Outage(None) => drop(self.outages.remove(&index)),
        }
    }

    fn forget(&mut self, key: &ObjectKey) {
        if !self.members.iter().any(|members| members.contains(key)) {
            self.snapshot.remove(key);
        }
    }
}

impl Session {
    /// Waits until `check` finds what `queries` match ready, and returns that.
    ///
    /// The objects come without `managedFields`. A timeout or an interruption carries the check's last reasons.
    pub async fn wait(
        &self,
        queries: &[Query],
        check: impl FnMut(&Snapshot) -> Readiness,
    ) -> Result<Snapshot, Error> {
        self.afresh().drive(queries, false, check).await
    }

    /// As [`Self::wait`], for a check that compares objects of different queries.
    ///
    /// One watch can lag behind another, so a verdict of ready is checked against new lists, made
    /// one after the other in the order given.
    pub async fn wait_confirmed(
        &self,
        queries: &[Query],
        check: impl FnMut(&Snapshot) -> Readiness,
    ) -> Result<Snapshot, Error> {
        self.afresh().drive(queries, true, check).await
    }

    /// Waits until each of these very objects is gone.
    pub async fn wait_gone(&self, objects: &[&Object]) -> Result<(), Error> {
        let queries: BTreeSet<Query> = objects
            .iter()
            .map(|object| Query::one(&object.reference()).metadata_only())
            .collect();
        let gone = try_join_all(queries.into_iter().map(|query| async move {
            let check = |seen: &Snapshot| {
                let left = seen
                    .objects()
                    .filter(|live| objects.iter().any(|object| object.uid() == live.uid()));
                Readiness::unless(left.map(deletion_pending).collect())
            };
            match self.wait(&[query], check).await {
                Err(error) if error.is_unknown_kind() => Ok(Vec::new()),
                Err(Error::TimedOut { pending } | Error::Cancelled { pending }) => Ok(pending),
                other => other.map(|_| Vec::new()),
            }
        }));
        match gone.await?.concat() {
            pending if pending.is_empty() => Ok(()),
            pending => Err(self.gave_up(pending)),
        }
    }

    fn gave_up(&self, pending: Vec<Reason>) -> Error {
        if self.is_cancelled() {
            Error::Cancelled { pending }
        } else {
            Error::TimedOut { pending }
        }
    }

    async fn drive(
        &self,
        queries: &[Query],
        confirm: bool,
        mut check: impl FnMut(&Snapshot) -> Readiness,
    ) -> Result<Snapshot, Error> {
        let endpoints = try_join_all(
            queries
                .iter()
                .map(|query| self.locate_any(&query.api_version, &query.kind)),
        )
        .await?;
        let mut pending = Vec::new();
        loop {
            let (mut seen, versions) = match self.list_all(queries, &endpoints, confirm).await {
                Err(Error::Cancelled { .. } | Error::Unreachable { .. }) if !pending.is_empty() => {
                    return Err(self.gave_up(pending));
                }
                other => other?,
            };
            if settle(check(&seen.snapshot), &mut pending)? {
                return Ok(seen.snapshot);
            }
            let (changes, mut inbox) = mpsc::channel(1024);
            let mut watches: FuturesUnordered<_> =
                (queries.iter().zip(&endpoints).zip(versions).enumerate())
                    .map(|(index, ((query, endpoint), version))| {
                        self.follow(
                            endpoint,
                            query,
                            version,
                            Feed {
                                index,
                                changes: changes.clone(),
                            },
                        )
                    })
                    .collect();
            // A watch can go silent unseen, so the objects are listed again while there is still time to go on.
            let left = self.deadline.saturating_duration_since(Instant::now());
            let ended = tokio::select! {
                biased;
                () = self.cancel.cancelled() => None,
                () = sleep_until(self.deadline) => None,
                () = sleep_until(self.deadline - left / 3), if left > WORTH_A_LIST => continue,
                verdict = check_changes(&mut seen, &mut inbox, &mut check, &mut pending) => Some(verdict),
                Some(error) = watches.next() => Some(Err(error)),
            };
            match ended {
                Some(Ok(())) if confirm => {}
                Some(Ok(())) => return Ok(seen.snapshot),
                None | Some(Err(Error::Cancelled { .. } | Error::Unreachable { .. })) => {
                    if let Some(cause) = seen.outages.values().next() {
                        pending.push(
                            format!(
                                "{}, which has stopped answering: {cause}",
                                self.api.server()
                            )
                            .into(),
                        );
                    }
                    return Err(self.gave_up(pending));
                }
                Some(Err(error)) => return Err(error),
            }
        }
    }

    async fn list_all(
        &self,
        queries: &[Query],
        endpoints: &[Endpoint],
        in_order: bool,
    ) -> Result<(Seen, Vec<String>), Error> {
        let lists: Vec<_> = queries
            .iter()
            .zip(endpoints)
            .map(|(query, endpoint)| self.list_at(endpoint, query, trim))
            .collect();
        let mut lists =
            futures::stream::iter(lists).buffered(if in_order { 1 } else { queries.len().max(1) });
        let mut seen = Seen {
            snapshot: Snapshot::default(),
            members: vec![BTreeSet::new(); queries.len()],
            outages: BTreeMap::new(),
        };
        let mut versions = Vec::new();
        while let Some(list) = lists.next().await {
            let (objects, version) = list?;
            seen.take(versions.len(), Change::Reset(objects));
            versions.push(version);
        }
        Ok((seen, versions))
    }
}

/// Returns once the check says ready or failed.
async fn check_changes(
    seen: &mut Seen,
    inbox: &mut mpsc::Receiver<(usize, Change)>,
    check: &mut impl FnMut(&Snapshot) -> Readiness,
    pending: &mut Vec<Reason>,
) -> Result<(), Error> {
    loop {
        let mut batch = Vec::new();
        timeout(TICK, inbox.recv_many(&mut batch, 1024)).await.ok();
        for (index, change) in batch {
            // A Job may be removed the moment it ends, so its last state is checked first.
            if let Change::Removed(job) = &change
                && job.is("batch", "Job")
            {
                seen.take(index, Change::Put(job.clone()));
                if settle(check(&seen.snapshot), pending)? {
                    return Ok(());
                }
            }
            seen.take(index, change);
        }
        let began = Instant::now();
        if settle(check(&seen.snapshot), pending)? {
            return Ok(());
        }
        // On a large cluster, judging after every event would take quadratic time.
        sleep_until(Instant::now() + began.elapsed() * 2).await;
    }
}

/// Whether the wait is over; if it is not, `pending` says why.
fn settle(verdict: Readiness, pending: &mut Vec<Reason>) -> Result<bool, Error> {
    match verdict {
        Readiness::Ready => Ok(true),
        Readiness::Failed(reasons) => Err(Error::Failed { reasons }),
        Readiness::Pending(reasons) => {
            if *pending != reasons {
                tracing::info!("waiting on {} things", reasons.len());
            }
            *pending = reasons;
            Ok(false)
        }
    }
}

fn deletion_pending(object: &Object) -> Reason {
    let text = match object.finalizers().join(", ") {
        finalizers if finalizers.is_empty() => format!("{object} is still being deleted"),
        finalizers => format!("{object} is held by the finalizers {finalizers}"),
    };
    Reason::about(object, text)
}
