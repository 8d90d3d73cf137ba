//! What can go wrong, and when.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use bytes::Bytes;

/// A request that reached the proxy.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    pub body: Bytes,
    pub arrived: Instant,
    /// The connection that carried it, counted from 1.
    pub connection: usize,
    pub http2: bool,
    /// The API server's answer, if it was asked and has given one.
    pub status: Option<u16>,
}

impl Request {
    /// Whether it changes the cluster. Dry runs and access reviews do not.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.query.contains("dryRun=") && !self.path.ends_with("reviews")
    }

    /// Whether it renews a Lease. How many of these there are depends on the clock.
    pub fn is_renewal(&self) -> bool {
        self.method == "PATCH" && self.path.contains("/leases/")
    }

    pub fn is_watch(&self) -> bool {
        self.query
            .split('&')
            .any(|pair| pair == "watch=true" || pair == "watch=1")
    }
}

impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

#[derive(Clone)]
pub enum Fault {
    /// The request lands. Then every connection is cut, and new ones are refused for this long.
    LoseReply(Duration),
    /// The same, but the request does not land.
    Outage(Duration),
    /// The request lands, and this runs before the reply is sent. See [`Fault::call`].
    Call(Arc<dyn Fn() + Send + Sync>),
    /// The API server's own kind of refusal, such as 401, 403, 429 or 503.
    Status(u16),
    /// A web page with this code, as a load balancer in front of the server would give.
    Html(u16),
    /// The request's connection stays open, but no byte crosses it again.
    Hang,
    /// The request is never answered, while its connection goes on working.
    Stall,
    /// The request lands this much later unless it is given up first, as behind a webhook that hangs.
    Delay(Duration),
    /// The reply is a watch's `410 Expired` event.
    ExpireWatch,
}

impl Fault {
    /// For killing or interrupting the CLI at an exact point. The callback may block.
    pub fn call(callback: impl Fn() + Send + Sync + 'static) -> Self {
        Self::Call(Arc::new(callback))
    }
}

/// Which requests a fault strikes, counted from when it is injected.
pub struct When {
    filter: Box<dyn Fn(&Request) -> bool + Send>,
    skip: usize,
    times: usize,
}

impl When {
    /// Every request that passes the test.
    pub fn matching(filter: impl Fn(&Request) -> bool + Send + 'static) -> Self {
        Self {
            filter: Box::new(filter),
            skip: 0,
            times: usize::MAX,
        }
    }

    pub fn always() -> Self {
        Self::matching(|_| true)
    }

    /// The nth write alone, counted from 1.
    pub fn write(nth: usize) -> Self {
        Self::matching(Request::is_write).nth(nth)
    }

    /// Only the nth of these, counted from 1.
    #[must_use]
    pub fn nth(self, nth: usize) -> Self {
        Self {
            skip: nth - 1,
            times: 1,
            ..self
        }
    }

    /// This many in a row.
    #[must_use]
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    fn strikes(&mut self, request: &Request) -> bool {
        if self.times == 0 || !(self.filter)(request) {
            return false;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        self.times -= 1;
        true
    }
}

/// A fault that lies in wait.
#[derive(Clone)]
pub struct Injected(Arc<Mutex<Armed>>);

struct Armed {
    when: When,
    fault: Fault,
    struck: Vec<Request>,
}

impl Injected {
    pub(super) fn new(when: When, fault: Fault) -> Self {
        Self(Arc::new(Mutex::new(Armed {
            when,
            fault,
            struck: Vec::new(),
        })))
    }

    pub(super) fn strike(&self, request: &Request) -> Option<Fault> {
        let mut armed = self.0.lock().unwrap();
        armed.when.strikes(request).then(|| {
            armed.struck.push(request.clone());
            armed.fault.clone()
        })
    }

    /// The requests that it has struck.
    pub fn struck(&self) -> Vec<Request> {
        self.0.lock().unwrap().struck.clone()
    }

    pub fn fired(&self) -> bool {
        !self.struck().is_empty()
    }

    #[track_caller]
    pub fn assert_fired(&self) {
        assert!(self.fired(), "the fault never fired");
    }

    /// Stops it from striking again.
    pub fn lift(&self) {
        self.0.lock().unwrap().when.times = 0;
    }
}
