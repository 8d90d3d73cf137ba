//! A loopback HTTP server that answers as a test scripts it, badly if need be.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};

#[derive(Debug, Clone)]
pub struct Seen {
    /// With the query.
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Seen {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    pub fn authorization(&self) -> Option<&str> {
        self.headers.get("authorization").map(String::as_str)
    }
}

pub enum Reply {
    Whole {
        status: u16,
        header: Option<String>,
        body: Vec<u8>,
    },
    /// Promises more than it sends.
    CutShort,
    Endless,
    /// Holds the connection until the client leaves.
    Silent,
}

impl Reply {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::Whole {
            status: 200,
            header: None,
            body: body.into(),
        }
    }

    pub fn status(status: u16) -> Self {
        Self::Whole {
            status,
            header: None,
            body: "the server repeats hunter2".into(),
        }
    }

    pub fn redirect(to: &str) -> Self {
        Self::status(307).with(&format!("location: {to}"))
    }

    pub fn with(mut self, line: &str) -> Self {
        if let Self::Whole { header, .. } = &mut self {
            *header = Some(format!("{line}\r\n"));
        }
        self
    }
}

/// A server's certificate, and the PEM that makes a client trust it.
pub struct Identity {
    pub authority: String,
    pub certificate: rcgen::Certificate,
    pub key: KeyPair,
}

impl Identity {
    pub fn from_private_authority() -> Self {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "a private authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".into()])
            .unwrap()
            .signed_by(&key, &issuer)
            .unwrap();
        Self {
            authority: issuer.pem(),
            certificate,
            key,
        }
    }

    /// As `openssl req -x509` makes it: its own authority.
    pub fn self_signed(name: &str, last_year: i32) -> Self {
        let mut params = CertificateParams::new([name.into()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 12, 31);
        let key = KeyPair::generate().unwrap();
        let certificate = params.self_signed(&key).unwrap();
        Self {
            authority: certificate.pem(),
            certificate,
            key,
        }
    }
}

type Handler = dyn Fn(&Seen) -> Reply + Send + Sync;

pub struct Server {
    pub address: SocketAddr,
    scheme: &'static str,
    seen: Arc<Mutex<Vec<Seen>>>,
    stopped: Arc<AtomicBool>,
}

impl Server {
    pub fn start(handler: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        Self::listen(None, Arc::new(handler))
    }

    pub fn start_tls(
        identity: &Identity,
        handler: impl Fn(&Seen) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::start_mutual_tls(identity, None, handler)
    }

    /// With a `client`, only that one gets in.
    pub fn start_mutual_tls(
        identity: &Identity,
        client: Option<&Identity>,
        handler: impl Fn(&Seen) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let key = PrivateKeyDer::try_from(identity.key.serialize_der()).unwrap();
        let builder = ServerConfig::builder_with_provider(net::CRYPTO.clone());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        let builder = match client.map(|client| vec![client.certificate.der().clone()]) {
            Some(pinned) => builder.with_client_cert_verifier(Arc::new(net::Trust::Only(pinned))),
            None => builder.with_no_client_auth(),
        };
        let config = builder.with_single_cert(vec![identity.certificate.der().clone()], key);
        Self::listen(Some(Arc::new(config.unwrap())), Arc::new(handler))
    }

    fn listen(tls: Option<Arc<ServerConfig>>, handler: Arc<Handler>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let server = Self {
            address: listener.local_addr().unwrap(),
            scheme,
            seen: Arc::default(),
            stopped: Arc::default(),
        };
        let (seen, stopped) = (server.seen.clone(), server.stopped.clone());
        thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !stopped.load(Ordering::SeqCst))
            {
                let (tls, handler, seen) = (tls.clone(), handler.clone(), seen.clone());
                thread::spawn(move || match tls {
                    Some(tls) => answer(
                        StreamOwned::new(ServerConnection::new(tls).unwrap(), stream),
                        &*handler,
                        &seen,
                    ),
                    None => answer(stream, &*handler, &seen),
                });
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn targets(&self) -> Vec<String> {
        self.seen().into_iter().map(|seen| seen.target).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the accepting thread.
        drop(TcpStream::connect(self.address));
    }
}

fn answer(stream: impl Read + Write, handler: &Handler, seen: &Mutex<Vec<Seen>>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    if !stream
        .fill_buf()?
        .first()
        .is_some_and(u8::is_ascii_uppercase)
    {
        return stream.get_mut().write_all(b"HTTP/1.1 400 Not HTTP\r\n\r\n");
    }
    let head: Vec<String> = (&mut stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let fields = head.iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> = fields
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let length = headers
        .get("content-length")
        .map_or(0, |length| length.parse().unwrap());
    let body = io::read_to_string((&mut stream).take(length))?;
    let request = Seen {
        target: head[0].split(' ').nth(1).unwrap().into(),
        headers,
        body,
    };
    seen.lock().unwrap().push(request.clone());
    let mut stream = stream.into_inner();
    match handler(&request) {
        Reply::Whole {
            status,
            header,
            body,
        } => {
            let (header, length) = (header.unwrap_or_default(), body.len());
            let head = format!(
                "HTTP/1.1 {status} -\r\n{header}content-length: {length}\r\nconnection: close\r\n\r\n"
            );
            stream.write_all(&[head.into_bytes(), body].concat())
        }
        Reply::CutShort => stream.write_all(b"HTTP/1.1 200 -\r\ncontent-length: 100\r\n\r\nshort"),
        Reply::Endless => {
            stream.write_all(b"HTTP/1.1 200 -\r\n\r\n")?;
            let zeros = vec![0; 1 << 20];
            loop {
                stream.write_all(&zeros)?;
            }
        }
        Reply::Silent => io::copy(&mut stream, &mut io::sink()).map(drop),
    }
}
