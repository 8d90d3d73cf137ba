//! Answers that one call hands to the next, so that the next does not ask again.
//!
//! The CLI plans a resource right after it has refreshed it, and plans it once more right before it
//! applies it. The second call of each pair would repeat the reads of the first.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use manifest::ObjectRef;
use net::{Kept, SingleFlight};
use serde_json::Value;
use tokio::time::sleep;

use super::{Error, Session, Status, request::Request, session::Cache};

/// How long a handover waits to be taken. The next call comes at once, or not at all.
const KEPT_FOR: Duration = Duration::from_secs(2);
/// An older answer is asked for again.
const FRESH_FOR: Duration = Duration::from_secs(10);

impl Session {
    /// A session that repeats no read or dry run, whether its own or one handed over under `topic`.
    ///
    /// It is for looking before a decision: only its waits would see a write, even its own.
    #[must_use]
    pub fn cached(&self, topic: &str) -> Self {
        let handed = self.api.0.handovers.lock().remove(topic);
        let cache = handed
            .and_then(|handed| handed.upgrade())
            .unwrap_or_else(|| {
                Arc::new(Cache {
                    began: self.started,
                    answers: SingleFlight::default(),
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
        self.api
            .0
            .handovers
            .lock()
            .insert(topic, Arc::downgrade(&cache));
        tokio::spawn(async move {
            sleep(KEPT_FOR).await;
            drop(cache);
        });
    }

    /// The same session, with no cache.
    pub(super) fn afresh(&self) -> Self {
        Self {
            cache: None,
            ..self.clone()
        }
    }

    /// Spares a cached session the read of an object that has just turned out not to exist.
    pub(super) async fn note_absent(&self, reference: &ObjectRef) -> Result<(), Error> {
        let Some(cache) = &self.cache else {
            return Ok(());
        };
        let endpoint = self.locate(&reference.api_version, &reference.kind).await?;
        let read = Request::about("read", &endpoint, reference)?;
        let absent = Error::Refused {
            action: read.action.clone(),
            status: Box::new(Status {
                code: 404,
                ..Status::default()
            }),
        };
        // An answer that is there already stays, however old, so that this never renews itself.
        let noted = cache.answers.get(read, |_| true, async { Ok(Err(absent)) });
        self.bounded("note an absence", noted).await.map(drop)
    }

    /// As [`Self::send`], for a request that changes nothing.
    pub(super) async fn ask(&self, request: &Request) -> Result<Value, Error> {
        let Some(cache) = &self.cache else {
            return self.send(request).await;
        };
        let Some(turn) = self
            .turn_at(&cache.answers, request.clone(), &request.action)
            .await?
        else {
            return Err(self.unreachable(&request.action, "no answer"));
        };
        let mut parsed = None;
        let exchange = async {
            match self.exchange(request).await {
                Ok((body, json)) => {
                    parsed = Some(json);
                    Ok(Ok(body))
                }
                Err(error) if error.is(404) => Ok(Err(error)),
                // The next call may have more patience with a failure, or a server that has warmed up.
                Err(error) => Err(error),
            }
        };
        let is_fresh = |kept: &Kept<Result<Bytes, Error>>| kept.began.elapsed() < FRESH_FOR;
        let body = turn.get(is_fresh, exchange).await??;
        Ok(parsed.unwrap_or_else(|| serde_json::from_slice(&body).unwrap_or_default()))
    }
}
