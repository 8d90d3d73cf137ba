//! One query as an endless stream of changes: list, watch, and resume after any fault that may pass.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use manifest::{
    Json, Object,
    health::{Fields, Store},
};
use serde::de::DeserializeSeed;
use serde_json::Value;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout},
};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{
    Endpoint, Error, Query, Session, Status, connect,
    exchange::{Backoff, Failure},
    read::typed,
};

/// The server sends a bookmark each minute, so a longer silence is a watch that has died unseen.
/// One without a watch cache sends none, so each silence earns four times the patience.
const SILENCE: Duration = Duration::from_secs(75);
const OPENING: Duration = Duration::from_secs(10);
/// A token may be revoked a moment before its successor is stored.
const ROTATION: Duration = Duration::from_secs(30);
const LONGEST_EVENT: usize = 16 << 20;

pub(super) enum Change {
    /// All that matches now.
    Reset(Vec<Object>),
    Put(Object),
    Removed(Object),
    /// Why the watch is down, or `None` once it is up again.
    Outage(Option<String>),
}

/// The changes of the query at `index`, on their way to a wait.
pub(super) struct Feed {
    pub index: usize,
    pub changes: mpsc::Sender<(usize, Change)>,
}

impl Feed {
    pub async fn send(&self, change: Change) {
        // The receiver goes only when the wait ends, and this watch with it.
        self.changes.send((self.index, change)).await.ok();
    }
}

impl Session {
    /// Feeds changes since `version` until a definite failure.
    pub(super) async fn follow<S: Store>(
        &self,
        endpoint: &Endpoint,
        query: &Query,
        mut version: String,
        feed: &Feed,
    ) -> Error {
        let (mut backoff, mut patience) = (Backoff::default(), SILENCE);
        let mut refused_since = None;
        loop {
            let before = version.clone();
            let mut pause = None;
            match self
                .watch_once::<S>(endpoint, query, &mut version, &mut patience, feed)
                .await
            {
                Ok(()) => refused_since = None,
                Err(Failure::Permanent(error))
                    if error.is(401)
                        && refused_since.get_or_insert_with(Instant::now).elapsed() < ROTATION =>
                {
                    feed.send(Change::Outage(Some(error.to_string()))).await;
                }
                // Expired: the server no longer has the changes since our version.
                Err(Failure::Permanent(error)) if error.is(410) => {
                    match self.list_at(endpoint, query, trim::<S>).await {
                        Ok((objects, current)) => {
                            version = current;
                            feed.send(Change::Reset(objects)).await;
                        }
                        Err(error) => return error,
                    }
                }
                Err(Failure::Permanent(error)) => return error,
                Err(Failure::Transient { cause, retry_after }) => {
                    pause = retry_after;
                    feed.send(Change::Outage(Some(cause))).await;
                }
            }
            if version != before {
                (backoff, refused_since) = (Backoff::default(), None);
            }
            backoff.pause(pause).await;
        }
    }

    async fn watch_once<S: Store>(
        &self,
        endpoint: &Endpoint,
        query: &Query,
        version: &mut String,
        patience: &mut Duration,
        feed: &Feed,
    ) -> Result<(), Failure> {
        let request = query.watch(endpoint, version).map_err(Failure::Permanent)?;
        let body = timeout(OPENING, self.open(&request))
            .await
            .map_err(|_| Failure::transient("no answer"))??;
        feed.send(Change::Outage(None)).await;
        let reader = StreamReader::new(
            body.into_data_stream()
                .map_err(|error| std::io::Error::other(connect::describe(&error))),
        );
        let mut lines = std::pin::pin!(FramedRead::new(
            reader,
            LinesCodec::new_with_max_length(LONGEST_EVENT)
        ));
        while let Ok(line) = timeout(*patience, lines.next()).await {
            let Some(line) = line else {
                return Ok(());
            };
            let line = line.map_err(|error| Failure::transient(error.to_string()))?;
            let Ok(mut event @ Value::Object(_)) =
                parse(&line, S::fields(&endpoint.api_version, &endpoint.kind))
            else {
                return Err(Failure::transient("a watch event is not JSON"));
            };
            if event["type"] == "ERROR" {
                // Whatever the server's complaint about our position, a new list settles it.
                let status = Status {
                    code: 410,
                    ..Status::parse(&event["object"]).unwrap_or_default()
                };
                return Err(Failure::Permanent(Error::Refused {
                    action: request.action,
                    status: Box::new(status),
                }));
            }
            let mut object = typed(event["object"].take(), endpoint);
            object.remove(&["metadata", "managedFields"]);
            object.resource_version().clone_into(version);
            match event.text("/type") {
                "ADDED" | "MODIFIED" => feed.send(Change::Put(object)).await,
                "DELETED" => feed.send(Change::Removed(object)).await,
                _ => *patience = SILENCE,
            }
        }
        *patience *= 4;
        Ok(())
    }
}

/// A watch event, with those fields of its object.
fn parse(line: &str, fields: Fields) -> serde_json::Result<Value> {
    Fields::Only(&["type"], &[("object", fields)])
        .deserialize(&mut serde_json::Deserializer::from_str(line))
}

/// A listed object as its watch events will have it. A wait has no use for its largest parts.
pub(super) fn trim<S: Store>(mut object: Object) -> Object {
    object.remove(&["metadata", "managedFields"]);
    let fields = S::fields(object.api_version(), object.kind());
    if matches!(fields, Fields::Only(..))
        && let Ok(kept) = fields.deserialize(object.json())
    {
        let mut kept = Object::from(kept);
        kept.set(&["apiVersion"], object.api_version());
        kept.set(&["kind"], object.kind());
        return kept;
    }
    object
}
