//! Certificates and keys, from PEM text. Each problem reads after the name of what has it.

use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer},
    sign::CertifiedKey,
};
use x509_parser::parse_x509_certificate;

pub static CRYPTO: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

pub enum Unusable {
    Certificate(&'static str),
    Key(&'static str),
}

/// A client certificate with its key.
#[derive(Clone)]
pub struct Identity {
    pub(crate) certified: Arc<CertifiedKey>,
    pub expires: Timestamp,
}

impl Identity {
    /// Reads a certificate and its key, of which there must be both or neither.
    pub fn parse(certificate: Option<&str>, key: Option<&str>) -> Result<Option<Self>, Unusable> {
        let (certificate, key) = match (certificate, key) {
            (Some(certificate), Some(key)) => (certificate, key),
            (Some(_), None) => return Err(Unusable::Certificate("comes without its key")),
            (None, Some(_)) => return Err(Unusable::Key("comes without its certificate")),
            (None, None) => return Ok(None),
        };
        let chain = certificates(certificate).map_err(Unusable::Certificate)?;
        let key = CRYPTO
            .key_provider
            .load_private_key(private_key(key).map_err(Unusable::Key)?)
            .map_err(|_| Unusable::Key(UNSUPPORTED_KEY))?;
        // rustls would make this comparison itself, but its parser refuses X.509 version 1, which
        // is what `openssl x509 -req` long wrote.
        let (_, leaf) = chain
            .first()
            .and_then(|leaf| parse_x509_certificate(leaf).ok())
            .ok_or(Unusable::Certificate("is damaged"))?;
        if key
            .public_key()
            .is_some_and(|public| *public != *leaf.public_key().raw)
        {
            return Err(Unusable::Key("does not belong to the client certificate"));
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

pub fn certificates(text: &str) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    let found: Vec<_> = blocks(text)?
        .into_iter()
        .filter(|block| block.tag() == "CERTIFICATE")
        .map(|block| CertificateDer::from(block.into_contents()))
        .collect();
    if found.is_empty() {
        Err("has no CERTIFICATE block")
    } else if found.iter().all(|der| parse_x509_certificate(der).is_err()) {
        Err("is damaged")
    } else {
        Ok(found)
    }
}

/// Like Go, this checks a key's format by its content and not by its label.
fn private_key(text: &str) -> Result<PrivateKeyDer<'static>, &'static str> {
    let block = blocks(text)?
        .into_iter()
        .find(|block| block.tag().ends_with("PRIVATE KEY"))
        .ok_or("has no PRIVATE KEY block")?;
    if block.tag().starts_with("ENCRYPTED") || block.headers().get("DEK-Info").is_some() {
        return Err("is encrypted with a passphrase");
    }
    PrivateKeyDer::try_from(block.into_contents()).map_err(|_| UNSUPPORTED_KEY)
}

fn blocks(text: &str) -> Result<Vec<pem::Pem>, &'static str> {
    let encoded = || {
        let decoded = BASE64_STANDARD.decode(text.trim()).unwrap_or_default();
        decoded.starts_with(b"-----BEGIN")
    };
    match pem::parse_many(text) {
        Ok(blocks) if !blocks.is_empty() => Ok(blocks),
        _ if encoded() => Err("is base64 and not PEM: decode it with base64decode()"),
        _ => Err("is not valid PEM"),
    }
}
