//! Whom we trust and which certificate we present.

use std::{error::Error, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use net::{CRYPTO, Trust, causes};
use rustls::{
    AlertDescription as Alert, CertificateError,
    pki_types::{CertificateDer, PrivateKeyDer},
    sign::CertifiedKey,
};
use x509_parser::parse_x509_certificate;

use super::{Cluster, Failure, Invalid, Setting};

pub(super) fn trust(cluster: &Cluster) -> Result<Trust, Invalid> {
    match (&cluster.authority, cluster.insecure) {
        (None, true) => Ok(Trust::Anything),
        (None, false) => Ok(Trust::SystemAnd(Vec::new())),
        (Some(pem), false) => certificates(pem, Setting::Authority).map(Trust::Only),
        (Some(_), true) => {
            Err(Setting::Insecure.invalid("contradicts the CA certificate: keep one of the two"))
        }
    }
}

/// A client certificate with its key.
#[derive(Clone)]
pub(super) struct Identity {
    pub certified: Arc<CertifiedKey>,
    pub expires: Timestamp,
}

impl Identity {
    /// Reads a certificate and its key, of which there must be both or neither.
    pub fn parse(certificate: Option<&str>, key: Option<&str>) -> Result<Option<Self>, Invalid> {
        let (certificate, key) = match (certificate, key) {
            (Some(certificate), Some(key)) => (certificate, key),
            (Some(_), None) => return Err(Setting::Certificate.invalid("comes without its key")),
            (None, Some(_)) => return Err(Setting::Key.invalid("comes without its certificate")),
            (None, None) => return Ok(None),
        };
        let chain = certificates(certificate, Setting::Certificate)?;
        let key = CRYPTO
            .key_provider
            .load_private_key(private_key(key)?)
            .map_err(|_| Setting::Key.invalid(UNSUPPORTED_KEY))?;
        // rustls would make this comparison itself, but its parser refuses X.509 version 1, which
        // is what `openssl x509 -req` long wrote.
        let (_, leaf) = chain
            .first()
            .and_then(|leaf| parse_x509_certificate(leaf).ok())
            .ok_or_else(|| Setting::Certificate.invalid("is damaged"))?;
        if key
            .public_key()
            .is_some_and(|public| *public != *leaf.public_key().raw)
        {
            return Err(Setting::Key.invalid("does not belong to the client certificate"));
        }
        let expires = leaf.validity().not_after.timestamp();
        Ok(Some(Self {
            expires: Timestamp::from_second(expires).unwrap_or(Timestamp::MAX),
            certified: Arc::new(CertifiedKey::new(chain, key)),
        }))
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.certified.cert == other.certified.cert
    }
}

const UNSUPPORTED_KEY: &str =
    "is damaged, or is none of RSA (2048 bits or more), ECDSA (P-256, P-384, P-521) and Ed25519";

fn certificates(text: &str, setting: Setting) -> Result<Vec<CertificateDer<'static>>, Invalid> {
    let found: Vec<_> = blocks(text, setting)?
        .into_iter()
        .filter(|block| block.tag() == "CERTIFICATE")
        .map(|block| CertificateDer::from(block.into_contents()))
        .collect();
    if found.is_empty() {
        Err(setting.invalid("has no CERTIFICATE block"))
    } else if found.iter().all(|der| parse_x509_certificate(der).is_err()) {
        Err(setting.invalid("is damaged"))
    } else {
        Ok(found)
    }
}

/// Like Go, this checks a key's format by its content and not by its label.
fn private_key(text: &str) -> Result<PrivateKeyDer<'static>, Invalid> {
    let block = blocks(text, Setting::Key)?
        .into_iter()
        .find(|block| block.tag().ends_with("PRIVATE KEY"))
        .ok_or_else(|| Setting::Key.invalid("has no PRIVATE KEY block"))?;
    if block.tag().starts_with("ENCRYPTED") || block.headers().get("DEK-Info").is_some() {
        return Err(Setting::Key.invalid("is encrypted with a passphrase"));
    }
    PrivateKeyDer::try_from(block.into_contents())
        .map_err(|_| Setting::Key.invalid(UNSUPPORTED_KEY))
}

fn blocks(text: &str, setting: Setting) -> Result<Vec<pem::Pem>, Invalid> {
    let encoded = || {
        let decoded = BASE64_STANDARD.decode(text.trim()).unwrap_or_default();
        decoded.starts_with(b"-----BEGIN")
    };
    match pem::parse_many(text) {
        Ok(blocks) if !blocks.is_empty() => Ok(blocks),
        _ if encoded() => {
            Err(setting.invalid("is base64 and not PEM: decode it with base64decode()"))
        }
        _ => Err(setting.invalid("is not valid PEM")),
    }
}

/// Words an error that TLS caused. `peer` is "the server" or a proxy.
pub(super) fn explain(error: &(dyn Error + 'static), peer: &str) -> Option<Failure> {
    Some(
        match causes(error).find_map(|cause| cause.downcast_ref())? {
            rustls::Error::InvalidCertificate(problem) => untrusted(problem, peer),
            rustls::Error::AlertReceived(Alert::CertificateRequired) => {
                Failure::Credentials(format!("{peer} requires a client certificate"))
            }
            rustls::Error::AlertReceived(
                alert @ (Alert::BadCertificate
                | Alert::UnsupportedCertificate
                | Alert::CertificateRevoked
                | Alert::CertificateExpired
                | Alert::CertificateUnknown
                | Alert::UnknownCA
                | Alert::DecryptError
                | Alert::AccessDenied),
            ) => Failure::Credentials(format!(
                "{peer} refused the client certificate (TLS alert {alert:?})"
            )),
            // A load balancer with no backend may answer in plain text for a while.
            rustls::Error::InvalidMessage(_) => {
                Failure::Outage(format!("{peer} does not speak TLS"))
            }
            other => Failure::Outage(format!("TLS with {peer} failed: {other}")),
        },
    )
}

fn untrusted(problem: &CertificateError, peer: &str) -> Failure {
    let reason = match problem {
        // A machine that has just booted may have signed it with a clock ahead of ours.
        CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => {
            return Failure::Outage(format!(
                "the certificate of {peer} is not valid yet: check both clocks"
            ));
        }
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "it is signed by an unknown authority. Check that the CA certificate is this cluster's"
                .into()
        }
        CertificateError::Expired | CertificateError::ExpiredContext { .. } => {
            "it has expired".into()
        }
        CertificateError::NotValidForNameContext {
            expected,
            presented,
        } => {
            // webpki gives each name as `DnsName("a")` or `IpAddress(b)`.
            let names: Vec<_> = presented
                .iter()
                .map(|name| name.split_once('(').map_or(name.as_str(), |(_, rest)| rest))
                .map(|name| name.trim_matches(['"', ')']))
                .collect();
            format!(
                "it is for [{}] and not for {}. Use one of those names, in the address or as the TLS server name",
                names.join(", "),
                expected.to_str()
            )
        }
        other => other.to_string(),
    };
    Failure::Refused(format!(
        "the certificate of {peer} is not trusted: {reason}"
    ))
}
