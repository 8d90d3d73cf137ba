//! webpki's check of a server's chain, less one rule: Go lets the server's own certificate say `CA:TRUE`.
//!
//! webpki has no switch for that. So it is shown the certificate with that flag cleared, while the
//! signature is checked against the certificate as it came. All its other rules stay in force.

use rustls::{
    RootCertStore,
    client::verify_server_cert_signed_by_trust_anchor,
    pki_types::{
        AlgorithmIdentifier, CertificateDer, InvalidSignature,
        SignatureVerificationAlgorithm as Algorithm, UnixTime,
    },
    server::ParsedCertificate,
};
use x509_parser::{oid_registry::OID_X509_EXT_BASIC_CONSTRAINTS, parse_x509_certificate};

pub fn verify(
    leaf: &CertificateDer<'_>,
    chain: &[CertificateDer<'_>],
    roots: &RootCertStore,
    now: UnixTime,
    algorithms: &[&dyn Algorithm],
) -> Result<(), rustls::Error> {
    let check = |leaf: &CertificateDer<'_>, algorithms: &[&dyn Algorithm]| {
        let parsed = ParsedCertificate::try_from(leaf)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms)
    };
    let Some((flag, content)) = authority_flag(leaf) else {
        return check(leaf, algorithms);
    };
    let mut cleared = leaf.to_vec();
    cleared[flag] = 0;
    let (shown, signed) = (&cleared[content.clone()], &leaf[content]);
    let restoring = algorithms.iter().map(|&inner| Restoring {
        inner,
        shown,
        signed,
    });
    let restoring: Vec<_> = restoring.collect();
    let algorithms: Vec<_> = restoring.iter().map(|one| one as &dyn Algorithm).collect();
    check(&cleared[..].into(), &algorithms)
}

/// Where a certificate says `CA:TRUE`, and where its signed content lies.
fn authority_flag(der: &[u8]) -> Option<(usize, std::ops::Range<usize>)> {
    let (_, parsed) = parse_x509_certificate(der).ok()?;
    let constraints = parsed
        .get_extension_unique(&OID_X509_EXT_BASIC_CONSTRAINTS)
        .ok()??;
    // A sequence that starts with a boolean.
    let [0x30, _, 1, 1, flag @ 0xff, ..] = constraints.value else {
        return None;
    };
    let content = parsed.tbs_certificate.as_ref();
    let start = der.element_offset(content.first()?)?;
    Some((der.element_offset(flag)?, start..start + content.len()))
}

#[derive(Debug)]
struct Restoring<'a> {
    inner: &'a dyn Algorithm,
    shown: &'a [u8],
    signed: &'a [u8],
}

impl Algorithm for Restoring<'_> {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let message = if message == self.shown {
            self.signed
        } else {
            message
        };
        self.inner.verify_signature(key, message, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.inner.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.inner.signature_alg_id()
    }
}
