//! Opens a byte stream to the server: TCP, then a proxy's tunnel, then TLS.

use std::{error::Error, sync::Arc, time::Duration};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::Uri;
use hyper_util::{
    client::legacy::connect::{
        HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use net::{Identity, Trust, bare_host, root_cause};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tower::ServiceExt;
use url::Url;

use super::{
    Cluster, Environment, Failure, Invalid, Setting,
    authorization::basic,
    proxy::{Protocol, Proxy},
    tls,
};

/// Covers name resolution, TCP, the proxy and TLS together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

type Tunnelling = BoxFuture<'static, Result<Box<dyn Stream>, Failure>>;

pub(super) struct Dialed {
    pub stream: Box<dyn Stream>,
    pub http2: bool,
}

pub(super) struct Dialer {
    /// `host:port`.
    address: String,
    /// The name that the certificate must bear. None for plain HTTP.
    name: Option<ServerName<'static>>,
    trust: Trust,
    proxy: Option<Proxy>,
}

impl Dialer {
    pub fn new(url: &Url, cluster: &Cluster, environment: &Environment) -> Result<Self, Invalid> {
        let (name, setting) = match &cluster.server_name {
            Some(name) => (name.as_str(), Setting::ServerName),
            None => (bare_host(url), Setting::Server),
        };
        let name = ServerName::try_from(name.to_owned())
            .map_err(|_| setting.invalid("is neither a DNS name nor an IP address"))?;
        let host = url.host_str().unwrap_or_default();
        let port = url.port_or_known_default().unwrap_or_default();
        Ok(Self {
            address: format!("{host}:{port}"),
            name: (url.scheme() == "https").then_some(name),
            trust: tls::trust(cluster)?,
            proxy: Proxy::choose(url, cluster.proxy_url.as_deref(), environment)?,
        })
    }

    pub async fn dial(&self, identity: Option<&Identity>) -> Result<Dialed, Failure> {
        let dialed = tokio::time::timeout(CONNECT_TIMEOUT, self.open(identity)).await;
        dialed.unwrap_or_else(|_| {
            let route = self
                .proxy
                .as_ref()
                .map(|proxy| format!(" through the proxy {}", proxy.address));
            Err(Failure::Outage(format!(
                "cannot connect to the server{}: no answer in {} s",
                route.unwrap_or_default(),
                CONNECT_TIMEOUT.as_secs()
            )))
        })
    }

    async fn open(&self, identity: Option<&Identity>) -> Result<Dialed, Failure> {
        let stream = match &self.proxy {
            Some(proxy) => self.tunnel(proxy).await?,
            None => tcp(&self.address, "the server").await?,
        };
        let Some(name) = self.name.clone() else {
            return Ok(Dialed {
                stream,
                http2: false,
            });
        };
        let config = self.trust.clone().client(identity, &["h2", "http/1.1"]);
        let stream = secure(stream, config, name, "the server").await?;
        Ok(Dialed {
            http2: stream.get_ref().1.alpn_protocol() == Some(b"h2"),
            stream: Box::new(stream),
        })
    }

    async fn tunnel(&self, proxy: &Proxy) -> Result<Box<dyn Stream>, Failure> {
        let peer = format!("the proxy {}", proxy.address);
        let mut stream = tcp(&proxy.address, &peer).await?;
        if proxy.protocol == Protocol::Https {
            let name = ServerName::try_from(proxy.host.clone())
                .map_err(|_| Failure::Refused(format!("{peer} has no valid DNS name")))?;
            // An HTTPS proxy may be signed by the cluster's CA, as kubectl expects, or by a public one.
            let config = self.trust.and_system().client(None, &[]);
            stream = Box::new(secure(stream, config, name, &peer).await?);
        }
        handshake(proxy, stream, uri(&self.address)?, peer)?.await
    }
}

/// Asks a proxy for a tunnel. The stream comes ready-made, because hyper's handshakes would hide
/// why it could not be opened.
fn handshake(
    proxy: &Proxy,
    stream: Box<dyn Stream>,
    target: Uri,
    peer: String,
) -> Result<Tunnelling, Failure> {
    let mut stream = Some(TokioIo::new(stream));
    let opened = tower::service_fn(move |_: Uri| {
        std::future::ready(stream.take().ok_or("the stream is in use"))
    });
    let via = uri(&proxy.address)?;
    let tunnel = if proxy.protocol == Protocol::Socks5 {
        let mut socks = SocksV5::new(via, opened);
        if let Some((user, password)) = proxy.login.clone() {
            socks = socks.with_auth(user, password);
        }
        socks
            .oneshot(target)
            .map_err(move |error| no_tunnel(&peer, &error))
            .boxed()
    } else {
        let mut tunnel = Tunnel::new(via, opened);
        if let Some((user, password)) = &proxy.login {
            tunnel = tunnel.with_auth(basic(user, password)?);
        }
        tunnel
            .oneshot(target)
            .map_err(move |error| no_tunnel(&peer, &error))
            .boxed()
    };
    Ok(tunnel.map_ok(TokioIo::into_inner).boxed())
}

/// hyper does not export these error types, so only their text tells a refused login.
fn no_tunnel(peer: &str, error: &(dyn Error + 'static)) -> Failure {
    let cause = root_cause(error);
    if cause.contains("auth") || cause.contains("credentials") {
        Failure::Refused(format!(
            "{peer} wants a valid user name and password in its URL"
        ))
    } else {
        Failure::Outage(format!("{peer} did not connect us to the server: {cause}"))
    }
}

fn uri(address: &str) -> Result<Uri, Failure> {
    format!("http://{address}")
        .parse()
        .map_err(|error| Failure::Refused(format!("{address} is not an address: {error}")))
}

async fn tcp(address: &str, peer: &str) -> Result<Box<dyn Stream>, Failure> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    // HTTP/1.1 has no ping, so only these probes notice that a watch has died.
    connector.set_keepalive(Some(Duration::from_secs(5)));
    connector.set_keepalive_interval(Some(Duration::from_secs(2)));
    connector.set_keepalive_retries(Some(3));
    match connector.oneshot(uri(address)?).await {
        Ok(stream) => Ok(Box::new(stream.into_inner())),
        Err(error) => Err(unreachable(peer, &error)),
    }
}

async fn secure(
    stream: Box<dyn Stream>,
    config: rustls::ClientConfig,
    name: ServerName<'static>,
    peer: &str,
) -> Result<TlsStream<Box<dyn Stream>>, Failure> {
    let connecting = TlsConnector::from(Arc::new(config)).connect(name, stream);
    connecting.await.map_err(|error| unreachable(peer, &error))
}

fn unreachable(peer: &str, error: &(dyn Error + 'static)) -> Failure {
    tls::explain(error, peer).unwrap_or_else(|| {
        Failure::Outage(format!("cannot connect to {peer}: {}", root_cause(error)))
    })
}
