//! The open connections to one server, under one client certificate.
//!
//! hyper's own pool dials once for every request that starts before the first handshake ends, and
//! queues requests behind watches when a connection runs out of streams. This one does neither.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use net::{Identity, root_cause};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Failure, alert::Observed, dial::Dialer};

/// A silent connection is pinged after this long, and given up after as long again.
const PING: Duration = Duration::from_secs(5);

/// What kube-apiserver allows on one connection by default.
const STREAMS: usize = 100;

pub(super) type Reply = Response<BoxBody<Bytes, Failure>>;

pub(super) struct Pool {
    dialer: Arc<Dialer>,
    pub identity: Option<Identity>,
    links: Mutex<Vec<Link>>,
    /// Held while dialling. Keeps the last failure, for those who were waiting on that attempt.
    dialling: tokio::sync::Mutex<Option<(Instant, Failure)>>,
}

struct Link {
    sender: Sender,
    /// Each request in flight holds a clone until its response has been read or dropped.
    ticket: Ticket,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

#[derive(Clone, Default)]
struct Ticket {
    holders: Arc<()>,
    /// The TLS alert that ended the connection, if one did.
    alert: Arc<OnceLock<Failure>>,
}

type InFlight = (
    BoxFuture<'static, hyper::Result<Response<Incoming>>>,
    Ticket,
);

impl Pool {
    pub fn new(dialer: Arc<Dialer>, identity: Option<Identity>) -> Self {
        Self {
            dialer,
            identity,
            links: Mutex::default(),
            dialling: tokio::sync::Mutex::default(),
        }
    }

    /// Sends a request whose URI is absolute.
    pub async fn send(&self, request: &Request<Bytes>) -> Result<Reply, Failure> {
        let (response, ticket) = self.start(request).await?;
        let response = response.await.map_err(|error| ticket.lost(&error))?;
        Ok(response.map(|body| body.map_err(move |error| ticket.lost(&error)).boxed()))
    }

    async fn start(&self, request: &Request<Bytes>) -> Result<InFlight, Failure> {
        if let Some(started) = self.start_on_open_link(request) {
            return Ok(started);
        }
        let asked = Instant::now();
        let mut last_failure = self.dialling.lock().await;
        if let Some(started) = self.start_on_open_link(request) {
            return Ok(started);
        }
        if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at > asked) {
            return Err(failure.clone());
        }
        let mut link = self.connect().await.inspect_err(|failure| {
            *last_failure = Some((Instant::now(), failure.clone()));
        })?;
        let started = link.start(request);
        self.links.lock().push(link);
        Ok(started)
    }

    fn start_on_open_link(&self, request: &Request<Bytes>) -> Option<InFlight> {
        let mut links = self.links.lock();
        links.retain(Link::is_open);
        let link = links.iter_mut().find(|link| link.has_room())?;
        Some(link.start(request))
    }

    async fn connect(&self) -> Result<Link, Failure> {
        let dialed = self.dialer.dial(self.identity.as_ref()).await?;
        let ticket = Ticket::default();
        let lost = |error| ticket.lost(&error);
        let stream = TokioIo::new(Observed {
            stream: dialed.stream,
            alert: ticket.alert.clone(),
        });
        let sender = if dialed.http2 {
            let (sender, connection) = http2::Builder::new(TokioExecutor::new())
                .timer(TokioTimer::new())
                .keep_alive_interval(PING)
                .keep_alive_timeout(PING)
                .keep_alive_while_idle(true)
                .handshake(stream)
                .await
                .map_err(lost)?;
            tokio::spawn(connection);
            Sender::Http2(sender)
        } else {
            let (mut sender, connection) = http1::handshake(stream).await.map_err(lost)?;
            tokio::spawn(connection);
            sender.ready().await.map_err(lost)?;
            Sender::Http1(sender)
        };
        Ok(Link { sender, ticket })
    }
}

impl Link {
    fn is_open(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => !sender.is_closed(),
            Sender::Http2(sender) => !sender.is_closed(),
        }
    }

    fn has_room(&self) -> bool {
        let in_flight = Arc::strong_count(&self.ticket.holders) - 1;
        match &self.sender {
            Sender::Http1(sender) => in_flight == 0 && sender.is_ready(),
            Sender::Http2(_) => in_flight < STREAMS,
        }
    }

    fn start(&mut self, request: &Request<Bytes>) -> InFlight {
        let mut request = request.clone().map(Full::new);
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
        (response, self.ticket.clone())
    }
}

impl Ticket {
    fn lost(&self, error: &hyper::Error) -> Failure {
        self.alert.get().cloned().unwrap_or_else(|| {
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
}
