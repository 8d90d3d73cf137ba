//! A certificate authority for each cluster.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};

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

    pub fn server(&self) -> Certificate {
        let names = ["127.0.0.1", "localhost", "kubernetes"].map(String::from);
        let params = CertificateParams::new(names).expect("valid names");
        self.sign(
            params,
            "kube-apiserver",
            ExtendedKeyUsagePurpose::ServerAuth,
        )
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
