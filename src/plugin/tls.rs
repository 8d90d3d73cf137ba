//! Mutual TLS with the one CLI that started this process.
//!
//! A configured provider holds cluster credentials, so no other caller may reach it. The CLI's
//! certificate is a self-signed CA on P-521, which rustls's own verifier refuses as a client's;
//! it is pinned instead.

use std::sync::Arc;

use net::{CRYPTO, Trust};
use rustls::{
    ServerConfig,
    pki_types::{
        CertificateDer, PrivatePkcs8KeyDer,
        pem::{self, PemObject},
    },
};
use tokio_rustls::TlsAcceptor;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("PLUGIN_CLIENT_CERT is not a PEM certificate: {0}")]
    ClientCertificate(#[from] pem::Error),
    #[error("cannot make a certificate: {0}")]
    Generate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Configure(#[from] rustls::Error),
}

/// A fresh certificate of our own, and the means to accept the CLI with it.
pub struct Identity {
    pub certificate: CertificateDer<'static>,
    pub acceptor: TlsAcceptor,
}

impl Identity {
    pub fn trusting(client_pem: &str) -> Result<Self, Error> {
        let verifier = Trust::Only(vec![CertificateDer::from_pem_slice(client_pem.as_bytes())?]);
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let certificate = own.cert.der().clone();
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(CRYPTO.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::new(verifier))
            .with_single_cert(vec![certificate.clone()], key.into())?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self {
            certificate,
            acceptor: Arc::new(config).into(),
        })
    }
}
