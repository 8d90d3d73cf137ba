//! The one driver of waits: it keeps a store current by watch and asks a pure check about it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, future::try_join_all, stream::FuturesUnordered};
use manifest::{ObjectKey, Readiness, Reason, Snapshot, health::Store, redact::Redactor};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    Endpoint, Error, Query, Session,
    progress::Progress,
    watch::{Change, Feed, trim},
};

/// A check is asked this often even when nothing changes, so that it can tell how long a state has lasted.
const TICK: Duration = Duration::from_millis(500);

/// How many changes may queue up between two verdicts.
const BATCH: usize = 256;

/// With less time left than this, a wait relies on its watches alone.
const WORTH_A_LIST: Duration = Duration::from_secs(15);

/// A query, and whether the wait can do without it if it is denied.
struct Source {
    query: Query,
    endpoint: Endpoint,
    is_optional: bool,
}

/// What the queries match, as far as their watches have told, and what the check makes of it.
struct Seen<'a, S, Check> {
    store: &'a mut S,
    /// The objects of each query. Queries may overlap.
    members: Vec<BTreeSet<ObjectKey>>,
    outages: BTreeMap<usize, String>,
    check: Check,
    pending: Vec<Reason>,
    progress: Progress,
}

impl<S: Store, Check: FnMut(&S) -> Readiness> Seen<'_, S, Check> {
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
                self.store.put(object);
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
            self.store.forget(key);
        }
    }

    /// Whether the wait is over; if it is not, `pending` says why.
    fn settle(&mut self) -> Result<bool, Error> {
        match (self.check)(self.store) {
            Readiness::Ready => Ok(true),
            Readiness::Failed(reasons) => Err(Error::Failed { reasons }),
            Readiness::Pending(reasons) => {
                self.progress.tell(&reasons);
                self.pending = reasons;
                Ok(false)
            }
        }
    }

    /// Returns once the check says ready or failed.
    async fn follow(&mut self, inbox: &mut mpsc::Receiver<(usize, Change)>) -> Result<(), Error> {
        loop {
            let mut batch = Vec::new();
            timeout(TICK, inbox.recv_many(&mut batch, BATCH)).await.ok();
            for (index, change) in batch {
                // A Job may be removed the moment it ends, so its last state is checked first.
                if let Change::Removed(job) = &change
                    && job.is("batch", "Job")
                {
                    self.take(index, Change::Put(job.clone()));
                    if self.settle()? {
                        return Ok(());
                    }
                }
                self.take(index, change);
            }
            let began = Instant::now();
            if self.settle()? {
                return Ok(());
            }
            // A verdict for every event would take quadratic time, so verdicts get a share of the time.
            sleep((began.elapsed() * 40).min(Duration::from_millis(20))).await;
        }
    }
}

impl Session {
    /// The same session, whose waits give their reasons in the log and on the Lease. Others only name objects there.
    #[must_use]
    pub fn redacting(&self, redactor: Redactor) -> Self {
        Self {
            redactor: Some(Arc::new(redactor)),
            ..self.clone()
        }
    }

    /// Waits until `check` finds what `queries` match ready, and returns that.
    ///
    /// The objects come without `managedFields`. A timeout or an interruption carries the check's last reasons.
    pub async fn wait(
        &self,
        queries: &[Query],
        check: impl FnMut(&Snapshot) -> Readiness,
    ) -> Result<Snapshot, Error> {
        let mut seen = Snapshot::default();
        self.wait_in(&mut seen, queries, &[], check).await?;
        Ok(seen)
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
        let mut seen = Snapshot::default();
        self.afresh()
            .drive(&mut seen, queries, &[], true, check)
            .await?;
        Ok(seen)
    }

    /// As [`Self::wait`], with a store that is filled anew and keeps what was last seen, however the wait ends.
    ///
    /// An `optional` query that is denied matches nothing.
    pub async fn wait_in<S: Store>(
        &self,
        store: &mut S,
        queries: &[Query],
        optional: &[Query],
        check: impl FnMut(&S) -> Readiness,
    ) -> Result<(), Error> {
        self.afresh()
            .drive(store, queries, optional, false, check)
            .await
    }

    pub(super) fn gave_up(&self, pending: Vec<Reason>) -> Error {
        if self.is_cancelled() {
            Error::Cancelled { pending }
        } else {
            Error::TimedOut { pending }
        }
    }

    async fn source(&self, query: Query, is_optional: bool) -> Result<Source, Error> {
        let endpoint = self.locate_any(&query.api_version, &query.kind).await?;
        Ok(Source {
            query,
            endpoint,
            is_optional,
        })
    }

    async fn drive<S: Store>(
        &self,
        store: &mut S,
        queries: &[Query],
        optional: &[Query],
        confirm: bool,
        check: impl FnMut(&S) -> Readiness,
    ) -> Result<(), Error> {
        let mut sources: Vec<_> = queries
            .iter()
            .map(|query| self.source(query.clone(), false))
            .collect();
        sources.extend(
            optional
                .iter()
                .map(|query| self.source(query.clone().shortcut(), true)),
        );
        let sources = try_join_all(sources).await?;
        let board = self.tenure.as_ref().map(|tenure| tenure.board.clone());
        *store = S::default();
        let mut seen = Seen {
            store,
            members: vec![BTreeSet::new(); sources.len()],
            outages: BTreeMap::new(),
            check,
            pending: Vec::new(),
            progress: Progress::new(self.api.server(), board, self.redactor.clone()),
        };
        loop {
            let versions = match self.list_all(&sources, confirm, &mut seen).await {
                Err(Error::Cancelled { .. } | Error::Unreachable { .. })
                    if !seen.pending.is_empty() =>
                {
                    return Err(self.gave_up(std::mem::take(&mut seen.pending)));
                }
                other => other?,
            };
            if seen.settle()? {
                return Ok(());
            }
            let (changes, mut inbox) = mpsc::channel(BATCH);
            let mut watches = FuturesUnordered::new();
            for (index, version) in versions {
                let feed = Feed {
                    index,
                    changes: changes.clone(),
                };
                watches.push(self.watch_source::<S>(&sources[index], version, feed));
            }
            // A watch can go silent unseen, so the objects are listed again while there is still time to go on.
            let left = self.deadline.saturating_duration_since(Instant::now());
            let ended = tokio::select! {
                biased;
                () = self.cancel.cancelled() => None,
                () = sleep_until(self.deadline) => None,
                () = sleep_until(self.deadline - left / 3), if left > WORTH_A_LIST => continue,
                verdict = seen.follow(&mut inbox) => Some(verdict),
                Some(error) = watches.next() => Some(Err(error)),
            };
            match ended {
                Some(Ok(())) if confirm => {}
                Some(Ok(())) => return Ok(()),
                None | Some(Err(Error::Cancelled { .. } | Error::Unreachable { .. })) => {
                    let outage = seen.outages.values().next();
                    let outage = outage.map(|cause| {
                        format!(
                            "{}, which has stopped answering: {cause}",
                            self.api.server()
                        )
                    });
                    let mut pending = std::mem::take(&mut seen.pending);
                    pending.extend(outage.map(Reason::from));
                    return Err(self.gave_up(pending));
                }
                Some(Err(error)) => return Err(error),
            }
        }
    }

    /// Returns only with an error that ends the wait.
    async fn watch_source<S: Store>(&self, source: &Source, version: String, feed: Feed) -> Error {
        let error = self
            .follow::<S>(&source.endpoint, &source.query, version, &feed)
            .await;
        if source.is_optional && error.is(403) {
            // What was listed would go stale.
            feed.send(Change::Reset(Vec::new())).await;
            std::future::pending::<()>().await;
        }
        error
    }

    /// Returns the index of each source that may be read, and the version to watch it from.
    async fn list_all<S: Store>(
        &self,
        sources: &[Source],
        in_order: bool,
        seen: &mut Seen<'_, S, impl FnMut(&S) -> Readiness>,
    ) -> Result<Vec<(usize, String)>, Error> {
        let lists: Vec<_> = (sources.iter())
            .map(|source| self.list_at(&source.endpoint, &source.query, trim::<S>))
            .collect();
        let mut lists =
            futures::stream::iter(lists).buffered(if in_order { 1 } else { sources.len().max(1) });
        let mut versions = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            let objects = match lists.next().await.transpose() {
                Ok(Some((objects, version))) => {
                    versions.push((index, version));
                    objects
                }
                Err(error) if !(source.is_optional && error.is(403)) => return Err(error),
                Ok(None) | Err(_) => Vec::new(),
            };
            seen.take(index, Change::Reset(objects));
        }
        seen.outages.clear();
        Ok(versions)
    }
}
