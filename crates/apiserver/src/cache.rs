//! Answers that one call hands to the next, so that the next does not ask again.
//!
//! The CLI plans a resource right after it has refreshed it, and plans it once more right before it
//! applies it. The second call of each pair would repeat the reads of the first.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use bytes::Bytes;
use manifest::ObjectRef;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Error, Session, request::Request};

/// How long a handover waits to be taken. The next call comes at once, or not at all.
const KEPT_FOR: Duration = Duration::from_secs(2);
/// An older answer is asked for again.
const FRESH_FOR: Duration = Duration::from_secs(10);

pub(super) struct Cache {
    began: Instant,
    answers: Mutex<HashMap<Request, Slot>>,
    expected: Mutex<Vec<ObjectRef>>,
}

/// Locked while the answer is on its way, so that those who ask meanwhile share it.
type Slot = Arc<tokio::sync::Mutex<Option<Answer>>>;

struct Answer {
    asked: Instant,
    /// Unparsed, it takes a fraction of the memory.
    body: Result<Bytes, Error>,
}

/// By topic. Each is kept alive by a timer, since most plans are followed by no apply.
#[derive(Default)]
pub(super) struct Handovers(Mutex<HashMap<String, Weak<Cache>>>);

impl Session {
    /// A session that repeats no read or dry run, whether its own or one handed over under `topic`.
    ///
    /// It is for looking before a decision: only its waits would see a write, even its own.
    #[must_use]
    pub fn cached(&self, topic: &str) -> Self {
        let handed = locked(&self.api.0.handovers.0).remove(topic);
        let cache = handed
            .and_then(|handed| handed.upgrade())
            .unwrap_or_else(|| {
                Arc::new(Cache {
                    began: self.started,
                    answers: Mutex::default(),
                    expected: Mutex::default(),
                })
            });
        let is_fresh = cache.began.elapsed() < FRESH_FOR;
        Self {
            started: if is_fresh { cache.began } else { self.started },
            cache: Some(cache),
            ..self.clone()
        }
    }

    /// Leaves what this session has cached to the first that asks for `topic` with the same credentials.
    pub fn hand_over(&self, topic: String) {
        let Some(cache) = self.cache.clone() else {
            return;
        };
        locked(&self.api.0.handovers.0).insert(topic, Arc::downgrade(&cache));
        tokio::spawn(async move {
            sleep(KEPT_FOR).await;
            drop(cache);
        });
    }

    /// Notes objects that the next call is likely to read, so that it can start on them early.
    pub fn expect(&self, references: Vec<ObjectRef>) {
        if let Some(cache) = &self.cache {
            *locked(&cache.expected) = references;
        }
    }

    /// Takes what the call before has noted.
    pub fn expected(&self) -> Vec<ObjectRef> {
        let take = |cache: &Cache| std::mem::take(&mut *locked(&cache.expected));
        self.cache.as_deref().map(take).unwrap_or_default()
    }

    /// The same session, with no cache.
    pub(super) fn afresh(&self) -> Self {
        Self {
            cache: None,
            ..self.clone()
        }
    }

    /// As [`Self::send`], for a request that changes nothing.
    pub(super) async fn ask(&self, request: &Request) -> Result<Value, Error> {
        let Some(cache) = &self.cache else {
            return self.send(request).await;
        };
        let slot = Arc::clone(locked(&cache.answers).entry(request.clone()).or_default());
        // Whoever is asking already may have a later deadline than ours.
        let turn = self.bounded(&request.action, async { Ok(slot.lock().await) });
        let Some(mut known) = turn.await? else {
            return Err(self.unreachable(&request.action, "no answer"));
        };
        if let Some(answer) = known
            .as_ref()
            .filter(|answer| answer.asked.elapsed() < FRESH_FOR)
            && let Ok(json) = serde_json::from_slice(&answer.body.clone()?)
        {
            return Ok(json);
        }
        let asked = Instant::now();
        let (body, outcome) = match self.exchange(request).await {
            Ok((body, json)) => (Ok(body), Ok(json)),
            Err(error) if error.is(404) => (Err(error.clone()), Err(error)),
            // The next call may have more patience with a failure, or a server that has warmed up.
            Err(error) => return Err(error),
        };
        *known = Some(Answer { asked, body });
        outcome
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
