//! Whom we trust and which certificate we present.

use std::error::Error;

use net::{Identity, Trust, Unusable, causes, certificates};
use rustls::{AlertDescription as Alert, CertificateError};

use super::{Cluster, Failure, Invalid, Setting};

pub(super) fn trust(cluster: &Cluster) -> Result<Trust, Invalid> {
    match (&cluster.authority, cluster.insecure) {
        (None, true) => Ok(Trust::Anything),
        (None, false) => Ok(Trust::SystemAnd(Vec::new())),
        (Some(pem), false) => certificates(pem)
            .map(Trust::Only)
            .map_err(|problem| Setting::Authority.invalid(problem)),
        (Some(_), true) => {
            Err(Setting::Insecure.invalid("contradicts the CA certificate: keep one of the two"))
        }
    }
}

pub(super) fn identity(
    certificate: Option<&str>,
    key: Option<&str>,
) -> Result<Option<Identity>, Invalid> {
    Identity::parse(certificate, key).map_err(|unusable| match unusable {
        Unusable::Certificate(problem) => Setting::Certificate.invalid(problem),
        Unusable::Key(problem) => Setting::Key.invalid(problem),
    })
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
