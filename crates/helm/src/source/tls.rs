//! Whom a chart's server may be signed by: the system's authorities and `repository_ca_file`.

use std::{
    path::Path,
    sync::{Arc, LazyLock},
};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{
        WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
    },
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use super::Error;

/// Empty on a machine that has none, where plain HTTP and a private authority must still work.
static SYSTEM: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

pub(super) fn config(ca_file: Option<&Path>) -> Result<ClientConfig, Error> {
    let unusable = |problem| Error::CaFile {
        path: ca_file.map(Path::to_owned).unwrap_or_default(),
        problem,
    };
    let own = ca_file
        .map(certificates)
        .transpose()
        .map_err(unusable)?
        .unwrap_or_default();
    let mut roots = SYSTEM.clone();
    if roots.add_parsable_certificates(own.clone()).0 == 0 && ca_file.is_some() {
        return Err(unusable("it holds no PEM certificate".into()));
    }
    let provider = aws_lc_rs::default_provider();
    let verifier = Verifier {
        roots,
        own,
        algorithms: provider.signature_verification_algorithms,
    };
    let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable(error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    let text = yaml::decode(&bytes).map_err(|_| "it is not PEM text")?;
    Ok(CertificateDer::pem_slice_iter(text.as_bytes())
        .map_while(Result::ok)
        .collect())
}

/// The usual checks, and one more way to pass: the server shows a certificate that is itself in
/// the file. `openssl req -x509` marks those as authorities, which Helm allows a server to be
/// and rustls does not.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    own: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let in_date = || {
            x509_parser::parse_x509_certificate(certificate)
                .is_ok_and(|(_, x509)| x509.validity().is_valid())
        };
        if !(self.own.contains(certificate) && in_date()) {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
