//! Starts the built binary as a CLI would, and calls it over gRPC.

use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, ChildStdout, Command, ExitStatus, Stdio},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, Certificate, CertificateParams, IsCa, KeyPair};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::PrivatePkcs8KeyDer,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::net::UnixStream;
use tokio_rustls::TlsConnector;
use tonic::{
    Request, Status,
    transport::{Channel, Endpoint},
};

pub const PROVIDER: &str = env!("CARGO_BIN_EXE_terraform-provider-kaas");

/// A certificate of the kind that the CLIs make: a self-signed CA on P-521.
pub struct Caller {
    pub certificate: Certificate,
    pub key: KeyPair,
}

impl Caller {
    pub fn new() -> Self {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512).unwrap();
        let mut parameters = CertificateParams::new(["localhost".to_owned()]).unwrap();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = parameters.self_signed(&key).unwrap();
        Self { certificate, key }
    }

    /// The command with which this caller would start the plugin.
    pub fn command(&self) -> Command {
        let mut command = Command::new(PROVIDER);
        command.env_clear().envs([
            (
                "TF_PLUGIN_MAGIC_COOKIE",
                "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
            ),
            ("PLUGIN_PROTOCOL_VERSIONS", "6,5"),
            ("PLUGIN_CLIENT_CERT", &self.certificate.pem()),
        ]);
        command
    }
}

pub struct Plugin {
    pub child: Child,
    pub cli: Caller,
    /// The plugin ends once this is closed.
    pub stdout: Option<BufReader<ChildStdout>>,
    pub socket: PathBuf,
    certificate: Vec<u8>,
}

impl Plugin {
    pub fn start(environment: &[(&str, &str)]) -> Self {
        let cli = Caller::new();
        let mut command = cli.command();
        command.envs(environment.iter().copied());
        let piped = command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let mut line = String::new();
        stdout.read_line(&mut line).unwrap();
        let words: Vec<_> = line.trim_end().split('|').collect();
        let ["1", "6", "unix", socket, "grpc", certificate] = words[..] else {
            panic!("not a handshake: {line}");
        };
        Self {
            child,
            cli,
            stdout: Some(stdout),
            socket: socket.into(),
            certificate: BASE64_STANDARD_NO_PAD.decode(certificate).unwrap(),
        }
    }

    /// A connection from the CLI that started the plugin.
    pub fn connect(&self) -> Connection {
        self.connect_as(Some((&self.cli.certificate, &self.cli.key)))
    }

    pub fn connect_as(&self, identity: Option<(&Certificate, &KeyPair)>) -> Connection {
        let crypto = Arc::new(aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone().into()).unwrap();
        let builder = ClientConfig::builder_with_provider(crypto.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let mut config = match identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let key = PrivatePkcs8KeyDer::from(key.serialize_der());
                let key = crypto.key_provider.load_private_key(key.into()).unwrap();
                let pair = CertifiedKey::new(vec![certificate.der().clone()], key);
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair)))
            }
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        let (tls, socket) = (TlsConnector::from(Arc::new(config)), self.socket.clone());
        let connector = tower::service_fn(move |_| {
            let (tls, socket) = (tls.clone(), socket.clone());
            async move {
                let plain = UnixStream::connect(socket).await?;
                let secured = tls.connect("localhost".try_into().unwrap(), plain).await;
                secured.map(TokioIo::new)
            }
        });
        Connection(Endpoint::from_static("http://localhost").connect_with_connector_lazy(connector))
    }

    /// Waits for the process to end by itself, and returns its status and its stderr.
    pub fn finish(&mut self) -> (ExitStatus, String) {
        let status = lab::eventually("the plugin ends", || self.child.try_wait().unwrap());
        let log = std::io::read_to_string(self.child.stderr.take().unwrap());
        (status, log.unwrap())
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        self.stdout = None;
        self.child.wait().ok();
    }
}

pub struct Connection(Channel);

impl Connection {
    /// Calls a method of the provider, or any other by its full path.
    pub async fn call<Reply: prost::Message + Default + 'static>(
        &self,
        method: &str,
        request: impl prost::Message + 'static,
    ) -> Result<Reply, Status> {
        let path = if method.starts_with('/') {
            method.to_owned()
        } else {
            format!("/tfplugin6.Provider/{method}")
        };
        let mut grpc = tonic::client::Grpc::new(self.0.clone());
        let ready = grpc.ready().await;
        ready.map_err(|error| Status::unavailable(error.to_string()))?;
        let codec = tonic_prost::ProstCodec::default();
        let reply = grpc.unary(Request::new(request), path.parse().unwrap(), codec);
        Ok(reply.await?.into_inner())
    }
}
