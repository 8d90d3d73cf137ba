//! The way from the provider's client to the cluster, on which faults strike. Its clock is Tokio's paused one.

use std::{convert::Infallible, future::pending, io, sync::Arc, time::Duration};

use apiserver::{Api, LEASE_DURATION};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Bytes, Frame};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::{
    cluster::{
        Cluster,
        api::{Request, refusal},
    },
    config::Site,
    event::{Fault, Mishap},
    people::Chore,
};

type Reply = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub const FOR_EVER: Duration = Duration::from_hours(24);
/// Writes that are sent at once arrive at the same instant, and all before any is answered.
const WRITE_TIME: Duration = Duration::from_millis(1);
const CONTROLLER_TIME: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Write {
    /// Its method and path.
    pub line: String,
    pub arrived: Instant,
}

pub struct Link {
    pub cluster: Cluster,
    pub writes: Vec<Write>,
    down_until: Option<Instant>,
    /// The instant at which the cluster's time was last brought up to date.
    ticked: Option<Instant>,
}

impl Link {
    /// Brings the cluster's time up to date.
    pub fn tick(&mut self) {
        let now = Instant::now();
        let passed = now - self.ticked.replace(now).unwrap_or(now);
        self.cluster.now += i64::try_from(passed.as_millis()).unwrap();
    }
}

/// One command's use of one cluster.
pub struct Network {
    pub link: Mutex<Link>,
    pub fault: Option<Fault>,
    pub ctrl_c: CancellationToken,
    pub kill: CancellationToken,
    written: Notify,
    site: Arc<Site>,
}

impl Network {
    pub fn new(cluster: Cluster, fault: Option<Fault>, site: Arc<Site>) -> Arc<Self> {
        Arc::new(Self {
            link: Mutex::new(Link {
                cluster,
                writes: Vec::new(),
                down_until: None,
                ticked: None,
            }),
            fault,
            ctrl_c: CancellationToken::new(),
            kill: CancellationToken::new(),
            written: Notify::new(),
            site,
        })
    }

    pub fn api(self: &Arc<Self>, server: &str) -> Api {
        let network = Arc::clone(self);
        let service = tower::service_fn(move |request| Arc::clone(&network).carry(request));
        Api::new(
            kube::Client::new(service, "default"),
            server,
            LEASE_DURATION,
        )
    }

    pub fn has(&self, mishap: Mishap) -> bool {
        self.fault.is_some_and(|fault| fault.0 == mishap)
    }

    pub fn go_down(&self, time: Duration) {
        self.link.lock().down_until = Some(Instant::now() + time);
    }

    fn is_down(&self) -> bool {
        let until = self.link.lock().down_until;
        until.is_some_and(|until| Instant::now() < until)
    }

    async fn carry(
        self: Arc<Self>,
        request: http::Request<kube::client::Body>,
    ) -> io::Result<Reply> {
        let refused = || Err(io::ErrorKind::ConnectionRefused.into());
        let request = parse(request).await;
        let mishap = self.strike(&request);
        match mishap {
            Some(Mishap::Outage) => self.go_down(FOR_EVER),
            Some(Mishap::Meanwhile(chore)) => {
                Chore::named(chore, &self.site).act(&mut self.link.lock().cluster);
            }
            _ => {}
        }
        if self.is_down() {
            return refused();
        }
        if !request.parameter("watch").is_empty() {
            return Ok(self.watch(&request));
        }
        let answer = match mishap {
            Some(Mishap::Refuse) => Err(refusal(400, "a webhook says no", &Value::Null)),
            Some(Mishap::Deny) => Err(refusal(403, "forbidden", &Value::Null)),
            _ => self.link.lock().cluster.answer(&request),
        };
        match mishap {
            Some(Mishap::Kill | Mishap::Crash | Mishap::CutOff) => self.go_down(FOR_EVER),
            Some(Mishap::LostReply) => self.go_down(Duration::from_secs(3)),
            _ => {}
        }
        if request.is_write() {
            self.written.notify_waiters();
            sleep(WRITE_TIME).await;
        }
        match mishap {
            Some(Mishap::LostReply | Mishap::CutOff) => return refused(),
            Some(Mishap::Kill | Mishap::Crash) => self.kill.cancel(),
            Some(Mishap::CtrlC) => self.ctrl_c.cancel(),
            _ => {
                let (code, body) = answer
                    .map_or_else(|refusal| (refusal.code, refusal.status), |body| (200, body));
                let reply = http::Response::builder().status(code);
                return Ok(reply.body(Full::from(body).boxed_unsync()).unwrap());
            }
        }
        pending().await
    }

    /// Counts a write, and says what befalls it.
    fn strike(&self, request: &Request) -> Option<Mishap> {
        request.is_write().then_some(())?;
        let writes = &mut self.link.lock().writes;
        writes.push(Write {
            line: format!("{} {}", request.method, request.path),
            arrived: Instant::now(),
        });
        let Fault(mishap, at) = self.fault?;
        (writes.len() == at || (writes.len() > at && mishap == Mishap::Deny)).then_some(mishap)
    }

    /// A watch tells of a change by expiring, which makes the provider list again.
    fn watch(self: Arc<Self>, request: &Request) -> Reply {
        let version = request.parameter("resourceVersion").parse().unwrap();
        let resource = request.path.rsplit('/').next().unwrap();
        let kind = self.link.lock().cluster.kind_of(resource);
        let event = futures::stream::once(async move {
            self.until_changed(&kind.unwrap_or_default(), version).await;
            let expired = r#"{"type":"ERROR","object":{"kind":"Status","code":410}}"#;
            Ok(Frame::data(Bytes::from(format!("{expired}\n"))))
        });
        http::Response::new(StreamBody::new(event).boxed_unsync())
    }

    /// The controllers act a moment after each write, while someone watches.
    async fn until_changed(&self, kind: &str, version: u64) {
        loop {
            sleep(CONTROLLER_TIME).await;
            let (now, is_down) = (Instant::now(), self.is_down());
            let next = {
                let mut link = self.link.lock();
                link.tick();
                link.cluster.settle();
                let cluster = &link.cluster;
                if !is_down && cluster.has_changed(kind, version) {
                    return;
                }
                let left = |due: i64| Duration::from_millis(due.abs_diff(cluster.now));
                let due = cluster.due.map(|due| now + left(due));
                link.down_until.filter(|_| is_down).or(due)
            };
            tokio::select! {
                biased;
                () = self.written.notified() => {}
                () = sleep_until(next.unwrap_or(now + FOR_EVER)) => {}
            }
        }
    }
}

async fn parse(request: http::Request<kube::client::Body>) -> Request {
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await.unwrap();
    let says = |header: &str, word: &str| {
        let value = head
            .headers
            .get(header)
            .and_then(|value| value.to_str().ok());
        value.is_some_and(|value| value.contains(word))
    };
    assert!(
        !says("content-type", "json-patch"),
        "JSON Patch is not modelled"
    );
    let query = head.uri.query().unwrap_or_default();
    Request {
        method: head.method.to_string(),
        path: head.uri.path().into(),
        query: url::form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect(),
        is_apply: says("content-type", "apply-patch"),
        is_metadata_only: says("accept", "PartialObjectMetadata"),
        body: if body.is_empty() {
            Value::Null
        } else {
            serde_json::from_slice(&body).unwrap()
        },
    }
}
