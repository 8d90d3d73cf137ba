//! Sprig's keys and certificates, with the extensions that Go gives them.
//!
//! The certificate is laid out here, and `rcgen` only signs: its own builder parses and rewrites
//! the issuer's name, which breaks the chain for a CA with two `DC` or `OU` parts.

use std::net::IpAddr;

use aws_lc_rs::digest;
use rcgen::{KeyPair, PublicKeyData as _, RsaKeySize, SigningKey as _};
use x509_parser::extensions::ParsedExtension;
use yasna::{
    DERWriter, DERWriterSeq, Tag,
    models::{ObjectIdentifier, TaggedDerValue},
    tags,
};

use super::{
    Args, Function, Outcome,
    Param::{AnyList, Certificate, Int, Text},
    hosted,
    keys::{self, Algorithm, Key},
    pure,
};
use crate::template::{
    chance::Chance,
    error::Fault,
    go::{
        base,
        time::{Time, Zone, duration::HOUR},
    },
    host::Host,
    value::{Access, Shape, Struct},
};

pub const FUNCTIONS: &[Function] = &[
    hosted("genPrivateKey", &[Text], private_key),
    pure("buildCustomCert", &[Text, Text], custom),
    hosted("genCA", &[Text, Int], authority),
    hosted("genCAWithKey", &[Text, Int, Text], authority),
    hosted(
        "genSelfSignedCert",
        &[Text, AnyList, AnyList, Int],
        self_signed,
    ),
    hosted(
        "genSelfSignedCertWithKey",
        &[Text, AnyList, AnyList, Int, Text],
        self_signed,
    ),
    hosted(
        "genSignedCert",
        &[Text, AnyList, AnyList, Int, Certificate],
        signed,
    ),
    hosted(
        "genSignedCertWithKey",
        &[Text, AnyList, AnyList, Int, Certificate, Text],
        signed,
    ),
];

fn private_key(host: &mut Host, args: Args) -> Outcome {
    let algorithm = match args.bytes(0) {
        b"" | b"rsa" => Algorithm::Rsa(RsaKeySize::_4096),
        b"ecdsa" => Algorithm::Ecdsa,
        b"ed25519" => Algorithm::Ed25519,
        b"dsa" => return Ok(keys::generate_dsa(&mut host.chance)?.into()),
        other => return Ok([b"Unknown type ", other].concat().into()),
    };
    Ok(Key::generate(algorithm, &mut host.chance)?.pem.into())
}

fn custom(args: Args) -> Outcome {
    let certificate = base::decode64(args.bytes(0)).map_err(|_| "the certificate is not base64")?;
    let key = base::decode64(args.bytes(1)).map_err(|_| "the private key is not base64")?;
    Issuer::read(&certificate)?;
    keys::read_block(&key)?;
    Ok(Shape::Certificate.with(Access::Copy, [certificate.into(), key.into()]))
}

fn authority(host: &mut Host, args: Args) -> Outcome {
    let request = Request {
        name: &args.text(0),
        days: args.int(1),
        is_authority: true,
        alternatives: Vec::new(),
        key: subject_key(host, args, 2)?,
    };
    request.issue(&mut host.chance, None)
}

fn self_signed(host: &mut Host, args: Args) -> Outcome {
    leaf(host, args, None)
}

fn signed(host: &mut Host, args: Args) -> Outcome {
    leaf(host, args, Some(args.fields(4)?))
}

fn leaf(host: &mut Host, args: Args, authority: Option<&Struct>) -> Outcome {
    let mut alternatives = Vec::new();
    for name in args.list(2)?.items().iter() {
        let name = name.as_bytes().filter(|name| name.is_ascii());
        alternatives.push((2, name.ok_or("DNS names must be ASCII strings")?.to_vec()));
    }
    for address in args.list(1)?.items().iter() {
        let address = address
            .as_bytes()
            .and_then(|a| str::from_utf8(a).ok()?.parse().ok());
        let address: IpAddr = address.ok_or("argument 2 holds something that is no IP address")?;
        alternatives.push(match address.to_canonical() {
            IpAddr::V4(address) => (7, address.octets().to_vec()),
            IpAddr::V6(address) => (7, address.octets().to_vec()),
        });
    }
    let request = Request {
        name: &args.text(0),
        days: args.int(3),
        is_authority: false,
        alternatives,
        key: subject_key(host, args, 4 + usize::from(authority.is_some()))?,
    };
    request.issue(&mut host.chance, authority)
}

/// The key at `position`, or a new one for the functions that take none.
fn subject_key(host: &mut Host, args: Args, position: usize) -> Result<Key, Fault> {
    match args.get(position).as_bytes() {
        Some(pem) => Key::parse(pem),
        None => Key::generate(Algorithm::Rsa(RsaKeySize::_2048), &mut host.chance),
    }
}

/// What a certificate repeats of the one that signs it.
struct Issuer {
    name: Vec<u8>,
    key_id: Option<Vec<u8>>,
    public_key: Vec<u8>,
}

impl Issuer {
    fn read(pem: &[u8]) -> Result<Self, Fault> {
        let block = pem::parse(pem).map_err(|_| "the certificate is not PEM")?;
        let (_, certificate) = x509_parser::parse_x509_certificate(block.contents())
            .map_err(|_| "the certificate is damaged")?;
        let key_id = certificate
            .iter_extensions()
            .find_map(|e| match e.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
                _ => None,
            });
        Ok(Self {
            name: certificate.subject().as_raw().to_vec(),
            key_id,
            public_key: certificate.public_key().subject_public_key.data.to_vec(),
        })
    }
}

struct Request<'a> {
    name: &'a str,
    days: i64,
    is_authority: bool,
    /// Each with its tag in `GeneralName`.
    alternatives: Vec<(u64, Vec<u8>)>,
    key: Key,
}

impl Request<'_> {
    fn issue(self, chance: &mut Chance, authority: Option<&Struct>) -> Outcome {
        let name = distinguished(self.name);
        let (mut issuer, mut issuer_key_id, mut signer) = (name.clone(), None, None);
        if let Some(authority) = authority {
            let read = Issuer::read(authority.text("Cert"))?;
            let key = Key::parse(authority.text("Key"))?;
            if key.pair.public_key_raw() != read.public_key {
                return Err("the CA's private key does not belong to its certificate".into());
            }
            issuer_key_id = read.key_id.filter(|_| read.name != name);
            (issuer, signer) = (read.name, Some(key));
        }
        // A stand-in's key can be guessed, so a real CA must never vouch for it.
        if !chance.is_real() {
            signer = Some(Key::generate(Algorithm::Ed25519, chance)?);
        }
        let signer = &signer.as_ref().unwrap_or(&self.key).pair;
        let (serial, start) = (chance.bytes::<16>()?, chance.now());
        let end = start.add(self.days.wrapping_mul(24 * HOUR));
        let content = sequence(|certificate| {
            certificate
                .next()
                .write_tagged(Tag::context(0), |w| w.write_u8(2));
            certificate.next().write_bigint_bytes(&serial, true);
            certificate.next().write_der(&signature_algorithm(signer));
            certificate.next().write_der(&issuer);
            certificate.next().write_sequence(|validity| {
                write_time(validity.next(), &start);
                write_time(validity.next(), &end);
            });
            certificate.next().write_der(&name);
            certificate
                .next()
                .write_der(&self.key.pair.subject_public_key_info());
            certificate.next().write_tagged(Tag::context(3), |writer| {
                writer.write_sequence(|all| self.extensions(all, issuer_key_id.as_deref()));
            });
        });
        let signature = signer
            .sign(&content)
            .map_err(|_| "cannot sign the certificate")?;
        let der = sequence(|signed| {
            signed.next().write_der(&content);
            signed.next().write_der(&signature_algorithm(signer));
            signed
                .next()
                .write_bitvec_bytes(&signature, signature.len() * 8);
        });
        let parts = [
            keys::write_pem("CERTIFICATE", &der).into(),
            self.key.pem.into(),
        ];
        Ok(Shape::Certificate.with(Access::Copy, parts))
    }

    fn extensions(&self, all: &mut DERWriterSeq, issuer_key_id: Option<&[u8]>) {
        let mut add = |number: u64, critical: bool, value: &[u8]| {
            all.next().write_sequence(|extension| {
                write_oid(extension.next(), &[2, 5, 29, number]);
                if critical {
                    extension.next().write_bool(true);
                }
                extension.next().write_bytes(value);
            });
        };
        // Signatures and key encipherment; for a CA, certificates too.
        let (usage, bits) = if self.is_authority {
            (0xa4, 6)
        } else {
            (0xa0, 3)
        };
        add(
            15,
            true,
            &yasna::construct_der(|w| w.write_bitvec_bytes(&[usage], bits)),
        );
        let purposes = sequence(|purposes| {
            for server_or_client in [1, 2] {
                write_oid(purposes.next(), &[1, 3, 6, 1, 5, 5, 7, 3, server_or_client]);
            }
        });
        add(37, false, &purposes);
        if self.is_authority {
            add(
                19,
                true,
                &sequence(|constraints| constraints.next().write_bool(true)),
            );
            let id = digest::digest(&digest::SHA256, self.key.pair.public_key_raw());
            add(
                14,
                false,
                &yasna::construct_der(|w| w.write_bytes(&id.as_ref()[..20])),
            );
        } else {
            add(19, true, &sequence(|_| {}));
        }
        if let Some(id) = issuer_key_id {
            add(
                35,
                false,
                &sequence(|fields| write_raw(fields.next(), Tag::context(0), id)),
            );
        }
        if !self.alternatives.is_empty() {
            let names = sequence(|names| {
                for (tag, name) in &self.alternatives {
                    write_raw(names.next(), Tag::context(*tag), name);
                }
            });
            add(17, self.name.is_empty(), &names);
        }
    }
}

fn sequence(members: impl FnOnce(&mut DERWriterSeq)) -> Vec<u8> {
    yasna::construct_der(|writer| writer.write_sequence(members))
}

fn write_oid(writer: DERWriter, components: &[u64]) {
    writer.write_oid(&ObjectIdentifier::from_slice(components));
}

fn write_raw(writer: DERWriter, tag: Tag, content: &[u8]) {
    writer.write_tagged_der(&TaggedDerValue::from_tag_and_bytes(tag, content.to_vec()));
}

fn write_time(writer: DERWriter, time: &Time) {
    let time = time.in_zone(Zone::Utc);
    let (tag, layout) = match time.civil().year {
        1950..2050 => (tags::TAG_UTCTIME, "060102150405Z"),
        _ => (tags::TAG_GENERALIZEDTIME, "20060102150405Z"),
    };
    write_raw(writer, tag, &time.format(layout.as_bytes()));
}

fn distinguished(common_name: &str) -> Vec<u8> {
    let printable = |rune: char| rune.is_ascii_alphanumeric() || " '()+,-./:=?".contains(rune);
    let printable = common_name.chars().all(printable);
    let tag = if printable {
        tags::TAG_PRINTABLESTRING
    } else {
        tags::TAG_UTF8STRING
    };
    let attribute = sequence(|attribute| {
        write_oid(attribute.next(), &[2, 5, 4, 3]);
        write_raw(attribute.next(), tag, common_name.as_bytes());
    });
    sequence(|name| {
        if !common_name.is_empty() {
            name.next()
                .write_set(|set| set.next().write_der(&attribute));
        }
    })
}

fn signature_algorithm(signer: &KeyPair) -> Vec<u8> {
    let curves = [
        (&rcgen::PKCS_ECDSA_P256_SHA256, 2),
        (&rcgen::PKCS_ECDSA_P384_SHA384, 3),
        (&rcgen::PKCS_ECDSA_P521_SHA256, 2),
        (&rcgen::PKCS_ECDSA_P521_SHA512, 4),
    ];
    sequence(
        |id| match curves.iter().find(|(curve, _)| signer.is_compatible(curve)) {
            Some((_, hash)) => write_oid(id.next(), &[1, 2, 840, 10045, 4, 3, *hash]),
            None if signer.is_compatible(&rcgen::PKCS_ED25519) => {
                write_oid(id.next(), keys::ED25519);
            }
            None => {
                write_oid(id.next(), &[1, 2, 840, 113_549, 1, 1, 11]);
                id.next().write_null();
            }
        },
    )
}
