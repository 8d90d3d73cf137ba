//! What may stand between the provider and an API server. Each of these listens on loopback, and
//! leads to the shared cluster whatever it is asked for.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::Body;
use rcgen::KeyPair;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Notify,
};
use tokio_rustls::TlsAcceptor;

use crate::support::CLUSTER;

pub struct Server {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    connections: Mutex<usize>,
    targets: Mutex<Vec<String>>,
    silence: Notify,
}

impl Server {
    fn start<F>(
        listener: TcpListener,
        serve: impl Fn(TcpStream, Arc<Shared>) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let server = Self {
            address: listener.local_addr().unwrap(),
            shared: Arc::default(),
        };
        let shared = server.shared.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                *shared.connections.lock().unwrap() += 1;
                tokio::spawn(serve(stream, shared.clone()));
            }
        });
        server
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.address)
    }

    pub fn connections(&self) -> usize {
        *self.shared.connections.lock().unwrap()
    }

    /// What a proxy was asked to connect to.
    pub fn targets(&self) -> Vec<String> {
        self.shared.targets.lock().unwrap().clone()
    }

    /// Leaves the present connections open, but passes nothing more along them.
    pub fn go_silent(&self) {
        self.shared.silence.notify_waiters();
    }

    /// Passes bytes along.
    pub fn relay(listener: TcpListener) -> Self {
        Self::start(listener, relay)
    }

    /// A CONNECT proxy that wants `login`, if given, as `user:password`.
    pub async fn http_proxy(login: Option<&'static str>, tls: Option<TlsAcceptor>) -> Self {
        Self::start(loopback().await, move |stream, shared| {
            let tls = tls.clone();
            async move {
                match tls {
                    Some(tls) => connect(tls.accept(stream).await?, login, shared).await,
                    None => connect(stream, login, shared).await,
                }
            }
        })
    }

    pub async fn socks_proxy(login: Option<&'static str>) -> Self {
        Self::start(loopback().await, move |stream, shared| {
            socks(stream, login, shared)
        })
    }

    /// A gateway that ends TLS, if given, and serves the API below `prefix`, as Rancher does.
    pub async fn gateway(prefix: &'static str, tls: Option<TlsAcceptor>) -> Self {
        let mut config = kube::Config::new(CLUSTER.url().parse().unwrap());
        config.root_cert = Some(vec![pem::parse(CLUSTER.ca()).unwrap().into_contents()]);
        let upstream = kube::Client::try_from(config).unwrap();
        let service =
            hyper::service::service_fn(move |request| forward(upstream.clone(), prefix, request));
        Self::start(loopback().await, move |stream, _| {
            let (tls, service) = (tls.clone(), service.clone());
            async move {
                let http = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
                let served = match tls {
                    Some(tls) => {
                        http.serve_connection(TokioIo::new(tls.accept(stream).await?), service)
                            .await
                    }
                    None => http.serve_connection(TokioIo::new(stream), service).await,
                };
                served.map_err(io::Error::other)
            }
        })
    }
}

pub async fn loopback() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").await.unwrap()
}

/// With `client_ca` it demands a client certificate from that CA.
pub fn tls(
    certificate: &str,
    key: &KeyPair,
    protocol: &str,
    client_ca: Option<&str>,
) -> TlsAcceptor {
    let der = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
    let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(crypto.clone());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let builder = match client_ca {
        Some(ca) => {
            let mut roots = RootCertStore::empty();
            roots.add(der(ca)).unwrap();
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto)
                .build()
                .unwrap();
            builder.with_client_cert_verifier(verifier)
        }
        None => builder.with_no_client_auth(),
    };
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    // `with_single_cert` would refuse the odd certificates that some tests serve.
    let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&key).unwrap();
    let own = rustls::sign::CertifiedKey::new(vec![der(certificate)], key);
    let mut config =
        builder.with_cert_resolver(Arc::new(rustls::sign::SingleCertAndKey::from(own)));
    config.alpn_protocols = vec![protocol.into()];
    Arc::new(config).into()
}

async fn forward(
    upstream: kube::Client,
    prefix: &str,
    request: Request<Incoming>,
) -> kube::Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let Some(path) = head
        .uri
        .path_and_query()
        .unwrap()
        .as_str()
        .strip_prefix(prefix)
    else {
        return Ok(Response::builder().status(404).body(Body::empty()).unwrap());
    };
    (head.uri, head.version) = (path.parse().unwrap(), http::Version::HTTP_11);
    let body = body.collect().await.unwrap().to_bytes();
    upstream.send(Request::from_parts(head, body.into())).await
}

async fn relay(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    shared: Arc<Shared>,
) -> io::Result<()> {
    let mut upstream = TcpStream::connect(CLUSTER.url().trim_start_matches("https://")).await?;
    tokio::select! {
        copied = io::copy_bidirectional(&mut stream, &mut upstream) => return copied.map(drop),
        () = shared.silence.notified() => {}
    }
    std::future::pending().await
}

async fn connect(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    login: Option<&str>,
    shared: Arc<Shared>,
) -> io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await?.into());
    }
    if login.is_some_and(|login| {
        !head.contains(&format!("Basic {}\r\n", BASE64_STANDARD.encode(login)))
    }) {
        return stream
            .write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            .await;
    }
    shared
        .targets
        .lock()
        .unwrap()
        .push(head.split(' ').nth(1).unwrap().to_owned());
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    relay(stream, shared).await
}

async fn socks(mut stream: TcpStream, login: Option<&str>, shared: Arc<Shared>) -> io::Result<()> {
    async fn counted(stream: &mut TcpStream) -> io::Result<String> {
        let mut bytes = vec![0; stream.read_u8().await?.into()];
        stream.read_exact(&mut bytes).await?;
        Ok(String::from_utf8(bytes).unwrap())
    }
    let (_version, _methods) = (stream.read_u8().await?, counted(&mut stream).await?);
    stream
        .write_all(&[5, if login.is_some() { 2 } else { 0 }])
        .await?;
    if let Some(login) = login {
        let _version = stream.read_u8().await?;
        let given = format!(
            "{}:{}",
            counted(&mut stream).await?,
            counted(&mut stream).await?
        );
        stream.write_all(&[1, u8::from(given != login)]).await?;
    }
    let host = match stream.read_u32().await?.to_be_bytes() {
        [5, 1, 0, 1] => std::net::Ipv4Addr::from(stream.read_u32().await?).to_string(),
        [5, 1, 0, 3] => counted(&mut stream).await?,
        other => panic!("unexpected SOCKS request {other:?}"),
    };
    let target = format!("{host}:{}", stream.read_u16().await?);
    shared.targets.lock().unwrap().push(target);
    stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    relay(stream, shared).await
}
