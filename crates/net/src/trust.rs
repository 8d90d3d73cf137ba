//! Which certificates a peer may show. The rules are Go's, since kubectl, Helm and the CLI set them.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{
        ParsedCertificate,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::SingleCertAndKey,
};
use x509_parser::parse_x509_certificate;

use crate::{CRYPTO, Identity, chain};

/// Empty on a machine that has none, where plain HTTP and a private authority must still work.
static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

/// A given certificate passes as an authority, or as the peer's own.
#[derive(Clone, Debug)]
pub enum Trust {
    Anything,
    Only(Vec<CertificateDer<'static>>),
    SystemAnd(Vec<CertificateDer<'static>>),
}

impl Trust {
    #[must_use]
    pub fn and_system(&self) -> Self {
        match self {
            Self::Only(given) => Self::SystemAnd(given.clone()),
            Self::Anything | Self::SystemAnd(_) => self.clone(),
        }
    }

    /// For a client that presents `identity` and offers `protocols`.
    pub fn client(self, identity: Option<&Identity>, protocols: &[&str]) -> ClientConfig {
        let builder = ClientConfig::builder_with_provider(CRYPTO.clone())
            .with_safe_default_protocol_versions()
            .expect("the default provider has the default versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self));
        let mut config = match identity {
            Some(own) => builder
                .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own.certified.clone()))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        config
    }
}

/// The methods that rustls's two verifier traits have in common.
macro_rules! signature_checks {
    () => {
        signature_checks!(verify_tls12_signature);
        signature_checks!(verify_tls13_signature);

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            CRYPTO.signature_verification_algorithms.supported_schemes()
        }
    };
    ($verify:ident) => {
        fn $verify(
            &self,
            message: &[u8],
            leaf: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            // Whose key it is goes unchecked, and webpki would refuse to read some certificates for it.
            if matches!(self, Self::Anything) {
                return Ok(HandshakeSignatureValid::assertion());
            }
            let algorithms = &CRYPTO.signature_verification_algorithms;
            $verify(message, leaf, signed, algorithms)
        }
    };
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (given, mut roots) = match self {
            Self::Anything => return Ok(ServerCertVerified::assertion()),
            Self::Only(given) => (given, RootCertStore::empty()),
            Self::SystemAnd(given) => (given, SYSTEM_ROOTS.clone()),
        };
        if given.contains(leaf) {
            // Go takes a leaf that is itself among the roots; webpki would look for its issuer.
            verify_dates(leaf, now)?;
        } else {
            roots.add_parsable_certificates(given.iter().cloned());
            chain::verify(
                leaf,
                chain,
                &roots,
                now,
                CRYPTO.signature_verification_algorithms.all,
            )?;
        }
        verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!();
}

/// A caller passes only with one of the given certificates itself.
impl ClientCertVerifier for Trust {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        match self {
            Self::Only(given) if given.contains(leaf) => Ok(ClientCertVerified::assertion()),
            _ => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    signature_checks!();
}

fn verify_dates(certificate: &[u8], time: UnixTime) -> Result<(), CertificateError> {
    let (_, parsed) =
        parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let [not_before, not_after] = [parsed.validity().not_before, parsed.validity().not_after]
        .map(|date| Duration::from_secs(date.timestamp().try_into().unwrap_or(0)))
        .map(UnixTime::since_unix_epoch);
    if time < not_before {
        Err(CertificateError::NotValidYetContext { time, not_before })
    } else if time > not_after {
        Err(CertificateError::ExpiredContext { time, not_after })
    } else {
        Ok(())
    }
}
