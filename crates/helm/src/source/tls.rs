//! TLS with a chart's server, from the files that the arguments name.

use std::path::Path;

use net::{Identity, Trust, Unusable};
use rustls::{
    ClientConfig,
    pki_types::{CertificateDer, pem::PemObject},
};
use x509_parser::parse_x509_certificate;

use super::{Error, location::Server};

/// The system's authorities are trusted beside those of `repository_ca_file`.
pub(super) fn config(server: &Server) -> Result<ClientConfig, Error> {
    let authority = File::read(
        server.ca_file.as_deref(),
        "repository_ca_file",
        "certificate authority",
    )?;
    let certificate = File::read(
        server.cert_file.as_deref(),
        "repository_cert_file",
        "client certificate",
    )?;
    let key = File::read(
        server.key_file.as_deref(),
        "repository_key_file",
        "client key",
    )?;
    let own = authority.text.as_deref().map_or(Vec::new(), |text| {
        let blocks = CertificateDer::pem_slice_iter(text.as_bytes());
        blocks.map_while(Result::ok).collect()
    });
    if authority.text.is_some() && own.iter().all(|der| parse_x509_certificate(der).is_err()) {
        return Err(authority.unusable("it holds no PEM certificate".into()));
    }
    let identity = Identity::parse(certificate.text.as_deref(), key.text.as_deref());
    let identity = identity.map_err(|unusable| match unusable {
        Unusable::Certificate(problem) => certificate.unusable(format!("it {problem}")),
        Unusable::Key(problem) => key.unusable(format!("it {problem}")),
    })?;
    Ok(Trust::SystemAnd(own).client(identity.as_ref(), &["h2", "http/1.1"]))
}

struct File<'a> {
    path: Option<&'a Path>,
    argument: &'static str,
    role: &'static str,
    text: Option<String>,
}

impl<'a> File<'a> {
    fn read(
        path: Option<&'a Path>,
        argument: &'static str,
        role: &'static str,
    ) -> Result<Self, Error> {
        let mut file = Self {
            path,
            argument,
            role,
            text: None,
        };
        if let Some(path) = path {
            // Errors show the path, so a key that was given in its place must not pass for one.
            if path.to_string_lossy().contains("-----BEGIN") {
                let problem = "must be the path of a file, and this is PEM text";
                return Err(Error::Argument { argument, problem });
            }
            let bytes = std::fs::read(path).map_err(|error| file.unusable(error.to_string()))?;
            let text =
                yaml::decode(&bytes).map_err(|_| file.unusable("it is not PEM text".into()))?;
            file.text = Some(text.into_owned());
        }
        Ok(file)
    }

    fn unusable(&self, problem: String) -> Error {
        Error::File {
            argument: self.argument,
            role: self.role,
            path: self.path.map(Path::to_owned).unwrap_or_default(),
            problem,
        }
    }
}
