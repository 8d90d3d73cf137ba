//! The open connections to one server, under one client certificate.
//!
//! hyper's own pool dials once for every request that starts before the first handshake ends, and
//! queues requests behind watches when a connection runs out of streams. This one does neither.
//! It dials several at once only when the server has turned out to speak no HTTP/2.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bytes::Bytes;
use http::Request;
use net::Identity;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::sleep};

use super::{
    Failure,
    dial::Dialer,
    link::{InFlight, Link, Reply},
};

/// HTTP/1.1 connections to open ahead of need, which is as many as kubectl keeps.
const SPARES: usize = 25;
/// All but one are closed when they have been idle this long, since a fleet would hold thousands.
const SPARE_FOR: Duration = Duration::from_secs(2);

pub(super) struct Pool {
    dialer: Arc<Dialer>,
    pub identity: Option<Identity>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// An HTTP/1.1 link is here only while it is idle. The last to have been used comes last.
    links: Vec<Link>,
    queue: VecDeque<Waiter>,
    dialling: usize,
    /// What the last dial found.
    is_http1: bool,
}

struct Waiter {
    request: Request<Bytes>,
    started: oneshot::Sender<Result<InFlight, Failure>>,
}

impl State {
    fn forget_cancelled(&mut self) {
        self.queue.retain(|waiter| !waiter.started.is_closed());
    }
}

impl Pool {
    pub fn new(dialer: Arc<Dialer>, identity: Option<Identity>) -> Self {
        Self {
            dialer,
            identity,
            state: Mutex::default(),
        }
    }

    /// Sends a request whose URI is absolute.
    pub async fn send(self: &Arc<Self>, request: &Request<Bytes>) -> Result<Reply, Failure> {
        let (request, (started, in_flight)) = (request.clone(), oneshot::channel());
        {
            let state = &mut self.state.lock();
            state.queue.push_back(Waiter { request, started });
            self.dispatch(state);
        }
        let ended = |_| Failure::Outage("the connection to the server was closed".into());
        in_flight.await.map_err(ended)??.await
    }

    /// Starts what there is room for, and dials for the rest. Each takes whichever link is free first.
    fn dispatch(self: &Arc<Self>, state: &mut State) {
        state.links.retain(Link::is_open);
        state.forget_cancelled();
        while !state.queue.is_empty()
            && let Some(index) = state.links.iter().rposition(Link::has_room)
        {
            let link = state.links.remove(index);
            self.serve_next(state, link);
        }
        let most = if state.is_http1 { usize::MAX } else { 1 };
        let wanted = state.queue.len().min(most);
        self.dial_up_to(state, wanted);
    }

    fn serve_next(self: &Arc<Self>, state: &mut State, mut link: Link) {
        if let Some(Waiter { request, started }) = state.queue.pop_front() {
            drop(started.send(Ok(link.start(request))));
        }
        if link.is_http1() {
            tokio::spawn(self.clone().take_back(link));
        } else {
            state.links.push(link);
        }
    }

    async fn take_back(self: Arc<Self>, link: Link) {
        let Some(link) = link.freed().await else {
            return;
        };
        {
            let state = &mut self.state.lock();
            state.links.push(link);
            self.dispatch(state);
        }
        sleep(SPARE_FOR).await;
        let links = &mut self.state.lock().links;
        let last = links.pop();
        links.retain(|link| !link.is_http1() || link.idle_since.elapsed() < SPARE_FOR);
        links.extend(last);
    }

    fn dial_up_to(self: &Arc<Self>, state: &mut State, wanted: usize) {
        while state.dialling < wanted {
            state.dialling += 1;
            tokio::spawn(self.clone().dial());
        }
    }

    async fn dial(self: Arc<Self>) {
        let link =
            async { Link::over(self.dialer.dial(self.identity.as_ref()).await?).await }.await;
        let state = &mut self.state.lock();
        state.dialling -= 1;
        state.forget_cancelled();
        let was_http1 = state.is_http1;
        state.is_http1 = link.as_ref().is_ok_and(Link::is_http1);
        match link {
            Ok(link) => {
                // Requests that come together are followed by more, which would wait for handshakes again.
                if state.is_http1 && !was_http1 && state.queue.len() > 1 {
                    self.dial_up_to(state, SPARES);
                }
                // Even if the server has closed it already, since only a request can tell why.
                self.serve_next(state, link);
                self.dispatch(state);
            }
            Err(failure) => {
                for waiter in state.queue.drain(..) {
                    drop(waiter.started.send(Err(failure.clone())));
                }
            }
        }
    }
}
