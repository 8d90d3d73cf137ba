//! A cluster's connection, and one operation's use of it.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures::FutureExt;
use manifest::redact::Redactor;
use net::{SingleFlight, Turn};
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{Discovery, Error, request::Request, tenure::Tenure, warnings::Warnings};

/// Requests under way at once to one cluster, watches and urgent ones aside.
const IN_FLIGHT: usize = 64;

/// One cluster. Clones share the connection and what has been discovered.
#[derive(Clone)]
pub struct Api(pub(super) Arc<Cluster>);

pub(super) struct Cluster {
    pub client: kube::Client,
    server: String,
    pub lease_duration: Duration,
    pub in_flight: Semaphore,
    pub last_outage: Mutex<Option<Instant>>,
    pub slowest_write: Mutex<Duration>,
    pub discovery: SingleFlight<(), Arc<Discovery>>,
    pub version: SingleFlight<(), String>,
    /// By topic. Each is kept alive by a timer, since most plans are followed by no apply.
    pub handovers: Mutex<HashMap<String, Weak<Cache>>>,
}

/// What a [`Session::cached`] has been answered.
pub(super) struct Cache {
    pub began: Instant,
    /// Unparsed, they take a fraction of the memory.
    pub answers: SingleFlight<Request, Result<Bytes, Error>>,
}

impl Api {
    /// `server` only names the cluster in messages.
    pub fn new(client: kube::Client, server: impl Into<String>, lease_duration: Duration) -> Self {
        Self(Arc::new(Cluster {
            client,
            server: server.into(),
            lease_duration,
            in_flight: Semaphore::new(IN_FLIGHT),
            last_outage: Mutex::default(),
            slowest_write: Mutex::default(),
            discovery: SingleFlight::default(),
            version: SingleFlight::default(),
            handovers: Mutex::default(),
        }))
    }

    pub fn server(&self) -> &str {
        &self.0.server
    }

    /// Says that the server may have only just started, so that its first denials are not final.
    pub fn may_be_starting(&self) {
        *self.0.last_outage.lock() = Some(Instant::now());
    }

    pub fn session(&self, deadline: Instant, cancel: CancellationToken) -> Session {
        Session {
            api: self.clone(),
            started: Instant::now(),
            deadline,
            cancel,
            warnings: Arc::default(),
            tenure: None,
            redactor: None,
            cache: None,
            is_metadata_only: false,
            is_urgent: false,
            awaits_kinds_until: None,
        }
    }
}

/// One operation's use of a cluster.
#[derive(Clone)]
pub struct Session {
    pub(super) api: Api,
    pub(super) started: Instant,
    pub(super) deadline: Instant,
    pub(super) cancel: CancellationToken,
    pub(super) tenure: Option<Tenure>,
    pub(super) redactor: Option<Arc<Redactor>>,
    pub(super) cache: Option<Arc<Cache>>,
    pub(super) is_metadata_only: bool,
    pub(super) is_urgent: bool,
    /// From then on, a kind that is down is an error and no longer a reason to try again.
    pub(super) awaits_kinds_until: Option<Instant>,
    pub(super) warnings: Arc<Mutex<Warnings>>,
}

impl Session {
    pub fn api(&self) -> &Api {
        &self.api
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// The same session with another deadline.
    #[must_use]
    pub fn until(&self, deadline: Instant) -> Self {
        Self {
            deadline,
            ..self.clone()
        }
    }

    /// The same session, which ends after `time` at the latest.
    #[must_use]
    pub fn within(&self, time: Duration) -> Self {
        self.until(self.deadline.min(Instant::now() + time))
    }

    /// A session for last words after a timeout or Ctrl-C: it lasts `time`, and cannot be cancelled.
    #[must_use]
    pub fn grace(&self, time: Duration) -> Self {
        Self {
            deadline: Instant::now() + time,
            cancel: CancellationToken::new(),
            ..self.clone()
        }
    }

    /// The same session, whose creates and patches return only the object's metadata.
    #[must_use]
    pub fn metadata_only(&self) -> Self {
        Self {
            is_metadata_only: true,
            ..self.clone()
        }
    }

    /// The same session, whose `Warning` headers are kept apart.
    #[must_use]
    pub fn muted(&self) -> Self {
        self.api.session(self.deadline, self.cancel.clone())
    }

    /// The same session, whose requests skip the queue. It is for what queued requests wait on: the Lease and discovery.
    pub(super) fn urgent(&self) -> Self {
        Self {
            is_urgent: true,
            ..self.clone()
        }
    }

    /// Takes the `Warning` headers received so far.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut *self.warnings.lock()).into_lines()
    }

    /// Runs `work` until the deadline, when it gives `None`.
    pub(super) async fn bounded<T>(
        &self,
        action: &str,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<Option<T>, Error> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => {
                Err(Error::Cancelled { pending: vec![format!("{} to {action}", self.api.server()).into()] })
            }
            done = work => done.map(Some),
            () = sleep_until(self.deadline) => Ok(None),
        }
    }

    /// `None` at the deadline: whoever is asking already may have a later one than ours.
    pub(super) async fn turn_at<K: Hash + Eq, V: Clone>(
        &self,
        cache: &SingleFlight<K, V>,
        key: K,
        action: &str,
    ) -> Result<Option<Turn<V>>, Error> {
        self.bounded(action, cache.turn(key).map(Ok)).await
    }

    pub(super) fn unreachable(&self, action: &str, cause: impl Into<String>) -> Error {
        Error::Unreachable {
            action: action.to_owned(),
            server: self.api.server().to_owned(),
            cause: cause.into(),
        }
    }
}
