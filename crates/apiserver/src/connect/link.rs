//! One open connection, and the requests under way on it.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use net::root_cause;
use tokio::{sync::Semaphore, time::Instant};

use super::{Failure, alert::Observed, dial::Dialed};

/// A silent connection is pinged after this long, and given up after as long again.
const PING: Duration = Duration::from_secs(5);

/// What kube-apiserver allows on one connection by default.
const STREAMS: usize = 100;

pub(super) type Reply = Response<BoxBody<Bytes, Failure>>;
pub(super) type InFlight = BoxFuture<'static, Result<Reply, Failure>>;

pub(super) struct Link {
    sender: Sender,
    /// Each request in flight holds a permit until its response has been read or dropped.
    room: Arc<Semaphore>,
    /// The TLS alert that ended the connection, if one did.
    alert: Arc<OnceLock<Failure>>,
    pub idle_since: Instant,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Link {
    pub async fn over(dialed: Dialed) -> Result<Self, Failure> {
        let alert = Arc::<OnceLock<Failure>>::default();
        let lost = |error| lost(&alert, &error);
        let stream = TokioIo::new(Observed {
            stream: dialed.stream,
            alert: alert.clone(),
        });
        let (sender, room) = if dialed.http2 {
            let (sender, connection) = http2::Builder::new(TokioExecutor::new())
                .timer(TokioTimer::new())
                .keep_alive_interval(PING)
                .keep_alive_timeout(PING)
                .keep_alive_while_idle(true)
                .handshake(stream)
                .await
                .map_err(lost)?;
            tokio::spawn(connection);
            (Sender::Http2(sender), STREAMS)
        } else {
            let (mut sender, connection) = http1::handshake(stream).await.map_err(lost)?;
            tokio::spawn(connection);
            sender.ready().await.map_err(lost)?;
            (Sender::Http1(sender), 1)
        };
        Ok(Self {
            sender,
            room: Arc::new(Semaphore::new(room)),
            alert,
            idle_since: Instant::now(),
        })
    }

    pub fn is_http1(&self) -> bool {
        matches!(self.sender, Sender::Http1(_))
    }

    pub fn is_open(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => !sender.is_closed(),
            Sender::Http2(sender) => !sender.is_closed(),
        }
    }

    pub fn has_room(&self) -> bool {
        self.room.available_permits() > 0
    }

    /// Sends a request whose URI is absolute. The link must have room.
    pub fn start(&mut self, request: Request<Bytes>) -> InFlight {
        let (permit, alert) = (self.room.clone().try_acquire_owned(), self.alert.clone());
        let mut request = request.map(Full::new);
        let response = match &mut self.sender {
            Sender::Http2(sender) => sender.send_request(request).boxed(),
            Sender::Http1(sender) => {
                let uri = std::mem::take(request.uri_mut()).into_parts();
                if let Some(host) = uri.authority.and_then(|host| host.as_str().parse().ok()) {
                    request.headers_mut().insert(header::HOST, host);
                }
                *request.uri_mut() = uri.path_and_query.map(Into::into).unwrap_or_default();
                sender.send_request(request).boxed()
            }
        };
        let explain = move |error| {
            // The body owns this closure, and through it the permit.
            let _ = &permit;
            lost(&alert, &error)
        };
        Box::pin(async move {
            match response.await {
                Ok(response) => Ok(response.map(|body| body.map_err(explain).boxed())),
                Err(error) => Err(explain(error)),
            }
        })
    }

    /// The link once it has room again, unless it closes first.
    pub async fn freed(mut self) -> Option<Self> {
        drop(self.room.acquire().await);
        if let Sender::Http1(sender) = &mut self.sender {
            sender.ready().await.ok()?;
        }
        self.idle_since = Instant::now();
        Some(self)
    }
}

fn lost(alert: &OnceLock<Failure>, error: &hyper::Error) -> Failure {
    alert.get().cloned().unwrap_or_else(|| {
        Failure::Outage(if error.is_timeout() {
            "the connection to the server went silent".into()
        } else {
            format!(
                "the connection to the server was lost: {}",
                root_cause(error)
            )
        })
    })
}
