//! A chart repository over HTTP on loopback.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    path::Path,
    sync::{Arc, Mutex},
};

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use http::{Response, StatusCode};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    api::text,
    chart,
    port::Port,
    runtime::{Task, block_on},
};

pub struct Repository {
    content: Arc<Mutex<Content>>,
    _server: Task,
    port: Port,
}

#[derive(Default)]
struct Content {
    /// Index entries and archives, by file name.
    charts: BTreeMap<String, (Value, Bytes)>,
    requests: Vec<String>,
}

impl Repository {
    pub fn start() -> Self {
        let port = Port::reserve();
        let content = Arc::<Mutex<Content>>::default();
        let listener = block_on(TcpListener::bind(port.address())).expect("listen on loopback");
        let server = Task::spawn(serve(listener, Arc::clone(&content)));
        Self {
            content,
            _server: server,
            port,
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    /// Adds a chart folder or archive, in place of any with the same name and version, and returns
    /// the archive's URL.
    pub fn publish(&self, chart: impl AsRef<Path>) -> String {
        let archive = chart::archive(chart);
        let mut entry = chart::metadata(&archive);
        let file = format!("{}-{}.tgz", text(&entry["name"]), text(&entry["version"]));
        entry["urls"] = json!([file]);
        entry["digest"] = hex::encode(digest(&SHA256, &archive)).into();
        let url = format!("{}/{file}", self.url());
        self.content
            .lock()
            .unwrap()
            .charts
            .insert(file, (entry, archive.into()));
        url
    }

    /// The paths that have been asked for, in order.
    pub fn requests(&self) -> Vec<String> {
        self.content.lock().unwrap().requests.clone()
    }
}

async fn serve(listener: TcpListener, content: Arc<Mutex<Content>>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let content = Arc::clone(&content);
        let service = service_fn(move |request| {
            let response = content.lock().unwrap().answer(request.uri().path());
            std::future::ready(Ok::<_, Infallible>(response))
        });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

impl Content {
    fn answer(&mut self, path: &str) -> Response<Full<Bytes>> {
        self.requests.push(path.to_owned());
        if path == "/index.yaml" {
            let mut entries = BTreeMap::<_, Vec<_>>::new();
            for (entry, _) in self.charts.values() {
                entries.entry(text(&entry["name"])).or_default().push(entry);
            }
            let index = json!({"apiVersion": "v1", "entries": entries});
            return Response::new(
                serde_saphyr::to_string(&index)
                    .expect("JSON is YAML")
                    .into(),
            );
        }
        if let Some((_, archive)) = self.charts.get(path.trim_start_matches('/')) {
            return Response::new(archive.clone().into());
        }
        let mut response = Response::default();
        *response.status_mut() = StatusCode::NOT_FOUND;
        response
    }
}
