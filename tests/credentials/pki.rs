//! Certificates and keys in the forms that the lab does not issue.

use aws_lc_rs::{
    encoding::AsDer,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair},
};
use rcgen::{CertificateParams, DnType, Issuer, KeyPair, SigningKey};
use x509_parser::asn1_rs::{Any, FromDer};

use crate::support::CLUSTER;

pub fn pem(label: &str, der: &[u8]) -> String {
    pem::encode(&pem::Pem::new(label, der))
}

pub fn key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

/// Parameters whose common name is the first of `names`.
pub fn named(names: &[&str]) -> CertificateParams {
    let owned: Vec<_> = names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(owned).unwrap();
    params.distinguished_name.push(DnType::CommonName, names[0]);
    params
}

fn authority() -> Issuer<'static, KeyPair> {
    let key = KeyPair::from_pem(&CLUSTER.ca_key()).unwrap();
    Issuer::from_ca_cert_pem(&CLUSTER.ca(), key).unwrap()
}

/// A certificate from the shared cluster's CA.
pub fn sign(params: &CertificateParams, key: &KeyPair) -> String {
    params.signed_by(key, &authority()).unwrap().pem()
}

pub fn sec1(key: &KeyPair) -> String {
    let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, key.serialized_der());
    pem(
        "EC PRIVATE KEY",
        pair.unwrap().private_key().as_der().unwrap().as_ref(),
    )
}

/// PKCS#8 wraps PKCS#1 as its third field.
pub fn pkcs1(key: &KeyPair) -> String {
    let third = &fields(key.serialized_der())[2];
    pem("RSA PRIVATE KEY", Any::from_der(third).unwrap().1.data)
}

/// An X.509 version 1 certificate: no version field and no extensions.
pub fn sign_version_1(user: &str, key: &KeyPair) -> String {
    let modern = pem::parse(sign(&named(&[user]), key)).unwrap();
    let outer = fields(modern.contents());
    let signed = sequence(&fields(&outer[0])[1..7]);
    let signature = authority().key().sign(&signed).unwrap();
    let signature =
        yasna::construct_der(|bits| bits.write_bitvec_bytes(&signature, signature.len() * 8));
    let der = sequence(&[signed, outer[1].clone(), signature]);
    assert_eq!(
        x509_parser::parse_x509_certificate(&der)
            .unwrap()
            .1
            .version()
            .0,
        0
    );
    pem("CERTIFICATE", &der)
}

fn fields(sequence: &[u8]) -> Vec<Vec<u8>> {
    let (mut rest, mut fields) = (Any::from_der(sequence).unwrap().1.data, Vec::new());
    while let Ok((after, _)) = Any::from_der(rest) {
        fields.push(rest[..rest.len() - after.len()].to_vec());
        rest = after;
    }
    fields
}

fn sequence(fields: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|writer| {
            for field in fields {
                writer.next().write_der(field);
            }
        });
    })
}
