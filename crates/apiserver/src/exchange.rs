//! Sending one request until it gets a definite answer, the deadline passes or the user interrupts.

use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Method, header};
use serde_json::Value;
use tokio::{
    sync::SemaphorePermit,
    time::{Instant, sleep, timeout},
};

use super::{
    Error, Session, connect,
    reply::{self, Verdict},
    request::Request,
};

/// How long the first attempt may stay unanswered. Each silence doubles it, for slow webhooks and links.
const FIRST_PATIENCE: Duration = Duration::from_secs(8);
/// Where writes have been slow, the first attempt gets twice the slowest, up to this.
const MOST_FIRST_PATIENCE: Duration = Duration::from_secs(64);
/// For this long after an outage, 401 and 403 are taken as a server that is still starting.
const WARM_UP: Duration = Duration::from_secs(5);

/// Why one attempt failed.
pub(super) enum Failure {
    Permanent(Error),
    Transient {
        cause: String,
        retry_after: Option<Duration>,
    },
}

impl Failure {
    pub fn transient(cause: impl Into<String>) -> Self {
        Self::Transient {
            cause: cause.into(),
            retry_after: None,
        }
    }
}

/// Pauses that grow from 50 ms to a second, with jitter so that parallel requests spread out.
#[derive(Default)]
pub(super) struct Backoff(u32);

impl Backoff {
    pub async fn pause(&mut self, at_least: Option<Duration>) {
        let pause = Duration::from_millis(50 << self.0.min(5)).min(Duration::from_secs(1));
        self.0 += 1;
        sleep(
            pause
                .mul_f32(0.75 + fastrand::f32() / 2.0)
                .max(at_least.unwrap_or_default()),
        )
        .await;
    }
}

impl Session {
    /// Sends `request`, which must be safe to repeat, and returns the JSON of its success.
    pub(super) async fn send(&self, request: &Request) -> Result<Value, Error> {
        Ok(self.exchange(request).await?.1)
    }

    /// The same, with the bytes that the JSON came as.
    /// Boxed, or every caller's future would hold a whole exchange, and discovery would contain itself.
    pub(super) fn exchange<'a>(
        &'a self,
        request: &'a Request,
    ) -> BoxFuture<'a, Result<(Bytes, Value), Error>> {
        Box::pin(self.persist(request))
    }

    async fn persist(&self, request: &Request) -> Result<(Bytes, Value), Error> {
        let mut last_cause = String::from("no answer");
        let attempts = async {
            let is_write = request.method != Method::GET;
            let (mut backoff, mut patience) = (Backoff::default(), self.first_patience(is_write));
            loop {
                let permit = self.turn(is_write).await?;
                let sent = Instant::now();
                let outcome = timeout(patience, self.attempt(request))
                    .await
                    .unwrap_or_else(|_| {
                        let silence = format!("no answer in {} s", patience.as_secs());
                        patience *= 2;
                        Err(Failure::transient(silence))
                    });
                drop(permit);
                match outcome {
                    Ok(value) => {
                        if is_write {
                            let mut slowest = self.api.0.slowest_write.lock();
                            *slowest = sent.elapsed().max(*slowest);
                        }
                        return Ok(value);
                    }
                    Err(Failure::Permanent(error)) => return Err(error),
                    Err(Failure::Transient { cause, retry_after }) => {
                        tracing::info!("will try again to {}", request.action);
                        last_cause = cause;
                        backoff.pause(retry_after).await;
                    }
                }
            }
        };
        let answer = self.bounded(&request.action, attempts).await?;
        answer.ok_or_else(|| self.unreachable(&request.action, last_cause))
    }

    /// Waits for a place among the requests under way, and before a write also for the Lease.
    /// It never holds the one while it waits for the other.
    async fn turn(&self, is_write: bool) -> Result<Option<SemaphorePermit<'_>>, Error> {
        if self.is_urgent {
            return Ok(None);
        }
        loop {
            let permit = self.api.0.in_flight.acquire().await.ok();
            match &self.tenure {
                Some(tenure) if is_write && !tenure.is_current() => {
                    drop(permit);
                    tenure.current().await?;
                }
                Some(_) | None => return Ok(permit),
            }
        }
    }

    /// A webhook that hangs delays every write, and one that is given up early never lands.
    fn first_patience(&self, is_write: bool) -> Duration {
        if is_write {
            (*self.api.0.slowest_write.lock() * 2).clamp(FIRST_PATIENCE, MOST_FIRST_PATIENCE)
        } else {
            FIRST_PATIENCE
        }
    }

    async fn attempt(&self, request: &Request) -> Result<(Bytes, Value), Failure> {
        let body = self.open(request).await?;
        let bytes = collect(body).await?;
        match serde_json::from_slice(&bytes) {
            Ok(value @ Value::Object(_)) => Ok((bytes, value)),
            _ => Err(Failure::transient(
                "the reply is not JSON, so it is not the API server's own",
            )),
        }
    }

    /// Makes one attempt, and returns the unread body of a success.
    pub(super) async fn open(&self, request: &Request) -> Result<kube::client::Body, Failure> {
        let response = self.transmit(request).await?;
        let (head, body) = response.into_parts();
        tracing::debug!(
            "{} {} -> {}",
            request.method,
            request.path,
            head.status.as_u16()
        );
        let warnings = head
            .headers
            .get_all(header::WARNING)
            .iter()
            .filter_map(|h| reply::warning_text(h.as_bytes()));
        for text in warnings {
            self.warnings.lock().add(text, request.object.as_ref());
        }
        if head.status.is_success() {
            return Ok(body);
        }
        let bytes = collect(body).await?;
        let last_outage = *self.api.0.last_outage.lock();
        let is_starting =
            !request.is_shortcut && last_outage.is_some_and(|outage| outage.elapsed() < WARM_UP);
        Err(
            match reply::check(head.status.as_u16(), &bytes, is_starting)
                .beside_quota(&request.path)
            {
                Verdict::Permanent(status) => Failure::Permanent(Error::Refused {
                    action: request.action.clone(),
                    status: Box::new(status),
                }),
                Verdict::Transient(cause) => {
                    if let Some(error) = self.kind_down(request, head.status, &bytes).await {
                        return Err(Failure::Permanent(error));
                    }
                    let seconds = head
                        .headers
                        .get(header::RETRY_AFTER)
                        .and_then(|h| h.to_str().ok()?.parse::<u64>().ok());
                    Failure::Transient {
                        cause,
                        retry_after: seconds.map(|s| Duration::from_secs(s.min(10))),
                    }
                }
                Verdict::NoSuchPath => match self.withdrawn(request.kind.as_ref()).await {
                    Some(error) => Failure::Permanent(error),
                    None => Failure::transient("HTTP 404, in a reply that is not about the object"),
                },
            },
        )
    }

    async fn transmit(
        &self,
        request: &Request,
    ) -> Result<http::Response<kube::client::Body>, Failure> {
        let broken = |cause: String| {
            let (action, server) = (request.action.clone(), self.api.server().to_owned());
            Failure::Permanent(Error::Connection {
                action,
                server,
                cause,
            })
        };
        let mut builder = http::Request::builder()
            .method(&request.method)
            .uri(&request.path);
        builder = builder.header(header::ACCEPT, request.accept);
        if let Some((content_type, _)) = &request.body {
            builder = builder.header(header::CONTENT_TYPE, *content_type);
        }
        let content = request
            .body
            .as_ref()
            .map(|(_, content)| content.clone())
            .unwrap_or_default();
        let built = builder
            .body(content.into())
            .map_err(|error| broken(error.to_string()))?;
        self.api.0.client.send(built).await.map_err(|error| {
            if connect::is_definite(&error) {
                return broken(connect::describe(&error));
            }
            self.api.may_be_starting();
            Failure::transient(connect::describe(&error))
        })
    }
}

async fn collect(body: kube::client::Body) -> Result<Bytes, Failure> {
    let bytes = body.collect_bytes().await;
    bytes.map_err(|error| Failure::transient(connect::describe(&error)))
}
