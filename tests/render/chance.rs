//! Keys and certificates, which no comparison of bytes can check, and the stand-ins of a preview.

use std::time::Duration;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use helm::render::{Cluster, Entropy};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier as _},
    pki_types::{CertificateDer, UnixTime},
};
use x509_parser::extensions::ParsedExtension;

use crate::probe;

const CHAIN: &str = r#"{{ $ca := genCA "Cluster CA" 9500 }}{{ $ca.Cert }}{{ $ca.Key }}
    {{- with genSignedCert "*.mesh" (list "192.0.2.1" "2001:db8::1") (list "a.example.com") 365 $ca }}{{ .Cert }}{{ .Key }}{{ end }}
    {{- range list "ecdsa" "ed25519" }}{{ with genSelfSignedCertWithKey "" nil (list "b") -1 (genPrivateKey .) }}{{ .Cert }}{{ .Key }}{{ end }}{{ end }}"#;

fn ours(source: &str, entropy: Entropy) -> Vec<pem::Pem> {
    pem::parse_many(probe::ours(source, entropy).unwrap()).unwrap()
}

/// All of a certificate that is not drawn by chance.
fn outline(block: &pem::Pem) -> String {
    let Ok((_, certificate)) = x509_parser::parse_x509_certificate(block.contents()) else {
        return block.tag().to_owned();
    };
    let extensions = certificate.iter_extensions().map(|extension| {
        let value = match extension.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(_)
            | ParsedExtension::AuthorityKeyIdentifier(_) => extension.value.len().to_string(),
            _ => hex::encode(extension.value),
        };
        (extension.oid.to_string(), extension.critical, value)
    });
    let validity = certificate.validity();
    let days =
        (validity.not_after.timestamp() - validity.not_before.timestamp() + 100).div_euclid(86_400);
    let names =
        [certificate.subject(), certificate.issuer()].map(|name| hex::encode(name.as_raw()));
    let algorithms = [
        &certificate.signature_algorithm,
        &certificate.public_key().algorithm,
    ];
    format!(
        "{names:?} {days} {algorithms:?} {:?}",
        extensions.collect::<Vec<_>>()
    )
}

/// Whether a TLS client that trusts `authority` accepts `leaf` for `name` in an hour from now.
fn is_trusted(leaf: &[u8], authority: &[u8], name: &str) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from(authority)).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider);
    let verifier = verifier.build().unwrap();
    let soon = UnixTime::since_unix_epoch(Duration::from_secs(UnixTime::now().as_secs() + 3600));
    let verdict =
        verifier.verify_server_cert(&leaf.into(), &[], &name.try_into().unwrap(), &[], soon);
    verdict.is_ok()
}

fn signed_by(certificate: &str, key: &str) -> String {
    let [certificate, key] = [certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
    format!(
        r#"{{{{ $ca := buildCustomCert "{certificate}" "{key}" }}}}
        {{{{- (genSignedCertWithKey "a" nil (list "a.example.com") 9999 $ca (genPrivateKey "ecdsa")).Cert }}}}"#
    )
}

#[test]
fn certificates_are_laid_out_as_helms_are_and_each_side_can_sign_with_the_others_ca() {
    let (ours_made, helm_made) = (
        ours(CHAIN, Entropy::Real),
        pem::parse_many(probe::helms(CHAIN)).unwrap(),
    );
    let outlines = |blocks: &[pem::Pem]| blocks.iter().map(outline).collect::<Vec<_>>();
    assert_eq!(outlines(&ours_made), outlines(&helm_made));
    assert_eq!(ours_made.len(), 8);
    let (authority, leaf) = (ours_made[0].contents(), ours_made[2].contents());
    assert!(
        is_trusted(leaf, authority, "a.example.com") && is_trusted(leaf, authority, "2001:db8::1")
    );
    assert!(!is_trusted(leaf, helm_made[0].contents(), "a.example.com"));

    let request = |made: &[pem::Pem]| signed_by(&pem::encode(&made[0]), &pem::encode(&made[1]));
    let by_us = ours(&request(&helm_made), Entropy::Real);
    assert!(is_trusted(
        by_us[0].contents(),
        helm_made[0].contents(),
        "a.example.com"
    ));
    let by_helm = pem::parse(probe::helms(&request(&ours_made))).unwrap();
    assert!(is_trusted(by_helm.contents(), authority, "a.example.com"));
}

#[test]
fn helm_reads_our_keys_and_writes_them_back_unchanged() {
    let ca = r#"{{ (genCAWithKey "a" 1 (genPrivateKey "ed25519")).Cert | b64enc }}"#;
    let certificate = String::from_utf8(probe::ours(ca, Entropy::Real).unwrap()).unwrap();
    let (mut source, mut expected) = (Vec::new(), Vec::new());
    for kind in ["rsa", "ecdsa", "ed25519", "dsa"] {
        let key = probe::ours(
            &format!(r#"{{{{ genPrivateKey "{kind}" }}}}"#),
            Entropy::Real,
        )
        .unwrap();
        let encoded = BASE64_STANDARD.encode(&key);
        // Go signs nothing with DSA, so it can only check such a key.
        source.push(match kind {
            "dsa" => format!(r#"{{{{ (buildCustomCert "{certificate}" "{encoded}").Key }}}}"#),
            _ => format!(r#"{{{{ (genCAWithKey "a" 1 (b64dec "{encoded}")).Key }}}}"#),
        });
        expected.extend(key);
    }
    assert_eq!(probe::helms(&source.concat()), expected);
}

#[test]
fn a_foreign_ca_signs_real_certificates_but_never_a_stand_in() {
    let curves = [
        &rcgen::PKCS_ECDSA_P256_SHA256,
        &rcgen::PKCS_ECDSA_P384_SHA384,
        &rcgen::PKCS_ECDSA_P521_SHA512,
    ];
    for algorithm in curves.into_iter().chain([&rcgen::PKCS_ED25519]) {
        let key = KeyPair::generate_for(algorithm).unwrap();
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params
            .distinguished_name
            .push(DnType::OrganizationalUnitName, "platform");
        params
            .distinguished_name
            .push(DnType::CustomDnType(vec![2, 5, 4, 11]), "network");
        let authority = params.self_signed(&key).unwrap();
        let request = signed_by(&authority.pem(), &key.serialize_pem());
        let real = ours(&request, Entropy::Real);
        assert!(
            is_trusted(real[0].contents(), authority.der(), "a.example.com"),
            "{algorithm:?}"
        );
        let stand_in = ours(&request, Entropy::StandIn(0));
        let (_, stand_in) = x509_parser::parse_x509_certificate(stand_in[0].contents()).unwrap();
        let (_, authority) = x509_parser::parse_x509_certificate(authority.der()).unwrap();
        assert_eq!(stand_in.issuer(), authority.subject());
        assert!(
            stand_in
                .verify_signature(Some(authority.public_key()))
                .is_err()
        );
    }
}

#[test]
fn a_bcrypt_hash_verifies() {
    let hash = probe::ours(r#"{{ bcrypt "secret" }}"#, Entropy::Real).unwrap();
    assert!(bcrypt::verify("secret", str::from_utf8(&hash).unwrap()).unwrap());
}

#[test]
fn stand_ins_depend_on_the_seed_alone_and_mark_the_render_volatile() {
    let generated = [
        "randAlphaNum 1",
        "randAlpha 1",
        "randNumeric 1",
        "randAscii 1 | b64enc",
        "randBytes 8",
        "randInt 0 2",
        r#"shuffle "abc""#,
        "uuidv4",
        r#"htpasswd "a" "b""#,
        r#"encryptAES "a" "b""#,
        r#"genPrivateKey "rsa" | b64enc"#,
        r#"(genCA "a" 1).Cert | b64enc"#,
        r#"(genSignedCert "b" nil nil 1 (genCA "a" 1)).Key | b64enc"#,
        "now.Year",
        "now.Month",
        "now.Day",
        "now.Weekday",
        "now.Hour",
        r#"dateInZone "PM" now "UTC""#,
        r#"dateInZone "3" now "UTC""#,
        "now.Minute",
        "now.Second",
        r#"date "2006" .Values.three"#,
        "ago 0",
    ];
    let offline = Cluster::offline(None, &[]);
    let render = |expression: &str, seed| {
        let files = [("templates/a.yaml", format!("# {{{{ {expression} }}}}"))];
        probe::render_with(files, &offline, Entropy::StandIn(seed)).unwrap()
    };
    for expression in generated {
        let [first, again, other] = [0, 0, 1].map(|seed| render(expression, seed));
        assert!(first.volatile, "{expression}");
        assert_eq!(first.manifest, again.manifest, "{expression}");
        assert_ne!(first.manifest, other.manifest, "{expression}");
    }
    assert!(!render(r#"date "2006" 0 | sha256sum"#, 0).volatile);
}
