//! A certificate authority for each cluster.

use std::{net::Ipv4Addr, sync::Arc};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::TlsAcceptor;

/// A certificate and its key, as PEM.
#[derive(Clone)]
pub struct Certificate {
    pub certificate: String,
    pub key: String,
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "lab-ca");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Self(CertifiedIssuer::self_signed(params, key()).expect("sign a CA"))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn key_pem(&self) -> String {
        self.0.key().serialize_pem()
    }

    /// Also good for the first Service address, at which pods reach the API server.
    pub fn server(&self, address: Ipv4Addr) -> Certificate {
        let names =
            [&address.to_string(), "localhost", "kubernetes", "10.96.0.1"].map(String::from);
        let params = CertificateParams::new(names).expect("valid names");
        self.sign(
            params,
            "kube-apiserver",
            ExtendedKeyUsagePurpose::ServerAuth,
        )
    }

    /// The TLS side of a server of our own, which offers HTTP/2 and HTTP/1.1.
    pub fn acceptor(&self) -> TlsAcceptor {
        let Certificate { certificate, key } = self.server(Ipv4Addr::LOCALHOST);
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).expect("PEM")];
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).expect("PEM");
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions();
        let builder = builder.expect("supported versions").with_no_client_auth();
        let mut config = builder
            .with_single_cert(chain, key)
            .expect("a matching key");
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Arc::new(config).into()
    }

    pub fn client(&self, user: &str, group: &str) -> Certificate {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::OrganizationName, group);
        self.sign(params, user, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn sign(
        &self,
        mut params: CertificateParams,
        name: &str,
        usage: ExtendedKeyUsagePurpose,
    ) -> Certificate {
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = vec![usage];
        let key = key();
        let signed = params.signed_by(&key, &self.0).expect("sign a certificate");
        Certificate {
            certificate: signed.pem(),
            key: key.serialize_pem(),
        }
    }
}

pub fn key() -> KeyPair {
    KeyPair::generate().expect("generate a key")
}
