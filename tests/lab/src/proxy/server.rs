//! The proxy's listener, and what it does with each request.

use std::{
    future::pending,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use http::{Response, StatusCode, Uri, Version, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use kube::client::Body;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;

use super::{
    fault::{Fault, Injected, Request},
    wire,
};
use crate::{port::Port, runtime::Task};

pub struct Server {
    pub port: Port,
    pub tls: TlsAcceptor,
    pub upstream: kube::Client,
    pub delivered: AtomicUsize,
    state: Mutex<State>,
    /// Owns the listener and, through it, every connection.
    listening: tokio::sync::Mutex<Option<Task>>,
}

#[derive(Default)]
pub struct State {
    pub faults: Vec<Injected>,
    pub requests: Vec<Request>,
    pub cleared: usize,
    pub round_trip: Duration,
    pub is_http1_only: bool,
    connections: usize,
    outage: Option<Task>,
}

struct Connection {
    number: usize,
    silent: AtomicBool,
}

impl Server {
    pub fn new(port: Port, tls: TlsAcceptor, upstream: kube::Client) -> Arc<Self> {
        Arc::new(Self {
            port,
            tls,
            upstream,
            delivered: AtomicUsize::default(),
            state: Mutex::default(),
            listening: None.into(),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub async fn open(self: &Arc<Self>) {
        let mut listening = self.listening.lock().await;
        while listening.is_none() {
            // A child that is being forked can hold the last listener for a moment.
            match TcpListener::bind(self.port.address()).await {
                Ok(listener) => *listening = Some(Arc::clone(self).accept(listener)),
                Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }

    pub async fn close(&self) {
        self.state().outage = None;
        self.stop_listening().await;
    }

    async fn stop_listening(&self) {
        if let Some(task) = self.listening.lock().await.take() {
            task.stop().await;
        }
    }

    fn accept(self: Arc<Self>, listener: TcpListener) -> Task {
        Task::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(Arc::clone(&self).serve(stream));
                while connections.try_join_next().is_some() {}
            }
        })
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) {
        let (number, round_trip, is_http1_only) = {
            let mut state = self.state();
            state.connections += 1;
            (state.connections, state.round_trip, state.is_http1_only)
        };
        let mut tls = Arc::clone(self.tls.config());
        if is_http1_only {
            Arc::make_mut(&mut tls).alpn_protocols = vec![b"http/1.1".into()];
        }
        let connection = Arc::new(Connection {
            number,
            silent: false.into(),
        });
        let (near, far) = tokio::io::duplex(64 * 1024);
        let http = async {
            let Ok(tls) = TlsAcceptor::from(tls).accept(near).await else {
                return;
            };
            let service =
                service_fn(|request| Arc::clone(&self).answer(Arc::clone(&connection), request));
            let builder = auto::Builder::new(TokioExecutor::new());
            builder
                .serve_connection(TokioIo::new(tls), service)
                .await
                .ok();
        };
        tokio::join!(
            http,
            wire::carry(stream, far, round_trip, &connection.silent, &self.delivered)
        );
    }

    async fn answer(
        self: Arc<Self>,
        connection: Arc<Connection>,
        request: http::Request<Incoming>,
    ) -> Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let seen = Request {
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            body: body.clone(),
            arrived: Instant::now(),
            connection: connection.number,
            http2: head.version == Version::HTTP_2,
            status: None,
        };
        let (index, fault) = {
            let mut state = self.state();
            let fault = state.faults.iter().find_map(|fault| fault.strike(&seen));
            state.requests.push(seen);
            (state.requests.len() - 1, fault)
        };
        let forward = self.forward(index, http::Request::from_parts(head, body.into()));
        match fault {
            None => forward.await,
            Some(Fault::LoseReply(length)) => {
                forward.await?;
                self.start_outage(length);
                pending().await
            }
            Some(Fault::Outage(length)) => {
                self.start_outage(length);
                pending().await
            }
            Some(Fault::Call(callback)) => {
                let response = forward.await;
                tokio::task::spawn_blocking(move || callback()).await?;
                response
            }
            Some(Fault::Status(code)) => reply(code, "application/json", status(code)?.to_string()),
            Some(Fault::Html(code)) => {
                reply(code, "text/html", format!("<html><h1>{code}</h1></html>"))
            }
            Some(Fault::Hang) => {
                connection.silent.store(true, Ordering::Relaxed);
                pending().await
            }
            Some(Fault::Stall) => pending().await,
            Some(Fault::Delay(length)) => {
                tokio::time::sleep(length).await;
                forward.await
            }
            Some(Fault::ExpireWatch) => {
                let mut expired = status(410)?;
                expired["reason"] = "Expired".into();
                let event = json!({"type": "ERROR", "object": expired});
                reply(200, "application/json", format!("{event}\n"))
            }
        }
    }

    async fn forward(
        &self,
        index: usize,
        mut request: http::Request<Body>,
    ) -> Result<Response<Body>> {
        *request.uri_mut() = request
            .uri()
            .path_and_query()
            .cloned()
            .map(Uri::from)
            .unwrap_or_default();
        *request.version_mut() = Version::HTTP_11;
        for name in [header::HOST, header::CONNECTION, header::TRANSFER_ENCODING] {
            request.headers_mut().remove(name);
        }
        let mut response = self.upstream.send(request).await?;
        response.headers_mut().remove(header::TRANSFER_ENCODING);
        self.state().requests[index].status = Some(response.status().as_u16());
        Ok(response)
    }

    fn start_outage(self: &Arc<Self>, length: Duration) {
        let server = Arc::clone(self);
        self.state().outage = Some(Task::spawn(async move {
            server.stop_listening().await;
            tokio::time::sleep(length).await;
            server.open().await;
        }));
    }
}

fn status(code: u16) -> Result<Value> {
    let reason = match code {
        500 => "InternalError".to_owned(),
        _ => StatusCode::from_u16(code)?
            .canonical_reason()
            .unwrap_or_default()
            .replace(' ', ""),
    };
    Ok(json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "metadata": {},
        "code": code, "reason": reason, "message": format!("{reason} (injected by the lab)"),
    }))
}

fn reply(code: u16, media_type: &str, body: String) -> Result<Response<Body>> {
    let mut response = Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, media_type);
    if code == 429 {
        response = response.header(header::RETRY_AFTER, "1");
    }
    Ok(response.body(body.into_bytes().into())?)
}
