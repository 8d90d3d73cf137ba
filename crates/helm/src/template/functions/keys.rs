//! Private keys, in the PEM forms that Sprig writes: PKCS #1 for RSA, SEC 1 for ECDSA, else PKCS #8.
#![expect(
    clippy::redundant_closure_for_method_calls,
    reason = "yasna's methods are not general enough in their lifetimes to be passed by name"
)]

use num_bigint::BigUint;
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{KeyPair, RsaKeySize};
use yasna::{ASN1Result, Tag, models::ObjectIdentifier};

use crate::template::{chance::Chance, error::Fault};

const RSA: &[u64] = &[1, 2, 840, 113_549, 1, 1, 1];
const ELLIPTIC_CURVE: &[u64] = &[1, 2, 840, 10045, 2, 1];
pub const ED25519: &[u64] = &[1, 3, 101, 112];

pub struct Key {
    pub pair: KeyPair,
    pub pem: String,
}

#[derive(Clone, Copy)]
pub enum Algorithm {
    Rsa(RsaKeySize),
    Ecdsa,
    Ed25519,
}

impl Key {
    /// A stand-in is always Ed25519, which takes no search for primes.
    pub fn generate(algorithm: Algorithm, chance: &mut Chance) -> Result<Self, Fault> {
        let pair = match (algorithm, chance.is_real()) {
            (Algorithm::Rsa(RsaKeySize::_2048), true) => chance.key_search.next(),
            (Algorithm::Rsa(size), true) => {
                KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size)
            }
            (Algorithm::Ecdsa, true) => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256),
            _ => {
                let seed = chance.bytes::<32>()?;
                KeyPair::try_from(ed25519(&yasna::construct_der(|w| w.write_bytes(&seed))))
            }
        };
        let pair = pair.map_err(|_| "cannot generate a key")?;
        let pem = from_pkcs8(pair.serialized_der(), &pair).map_err(|_| "cannot encode the key")?;
        Ok(Self { pair, pem })
    }

    pub fn parse(text: &[u8]) -> Result<Self, Fault> {
        const UNSUPPORTED: &str = "the private key is damaged, or of a kind that is not supported: \
            use RSA of at least 2048 bits, ECDSA on P-256, P-384 or P-521, or Ed25519";
        let block = read_block(text)?;
        let pair = KeyPair::try_from(block.contents()).map_err(|_| UNSUPPORTED)?;
        let pem = match block.tag() {
            "PRIVATE KEY" => from_pkcs8(block.contents(), &pair).map_err(|_| UNSUPPORTED)?,
            tag => write_pem(tag, block.contents()),
        };
        Ok(Self { pair, pem })
    }
}

/// The first PEM block, if it has the outline of a private key.
pub fn read_block(text: &[u8]) -> Result<Pem, Fault> {
    let block = pem::parse(text).map_err(|_| "the private key is not PEM")?;
    let least = match block.tag() {
        "PRIVATE KEY" | "EC PRIVATE KEY" => 3,
        "DSA PRIVATE KEY" | "RSA PRIVATE KEY" => 6,
        _ => return Err("the first PEM block is no unencrypted private key".into()),
    };
    match parts(block.contents()) {
        Ok(parts) if parts.len() >= least => Ok(block),
        _ => Err("the private key is damaged".into()),
    }
}

pub fn write_pem(tag: &str, der: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new(tag, der), config)
}

/// The encoded members of a DER sequence.
fn parts(der: &[u8]) -> ASN1Result<Vec<Vec<u8>>> {
    yasna::parse_der(der, |reader| {
        reader.collect_sequence_of(|member| member.read_der())
    })
}

fn ed25519(private: &[u8]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|info| {
            info.next().write_u8(0);
            let algorithm = ObjectIdentifier::from_slice(ED25519);
            info.next()
                .write_sequence(|id| id.next().write_oid(&algorithm));
            info.next().write_bytes(private);
        });
    })
}

fn from_pkcs8(der: &[u8], pair: &KeyPair) -> ASN1Result<String> {
    let nth = |parts: &[Vec<u8>], index: usize| parts.get(index).cloned().unwrap_or_default();
    let info = parts(der)?;
    let algorithm = parts(&nth(&info, 1))?;
    let private = yasna::parse_der(&nth(&info, 2), |octets| octets.read_bytes())?;
    let id = yasna::parse_der(&nth(&algorithm, 0), |id| id.read_oid())?;
    Ok(match id.components().as_slice() {
        RSA => write_pem("RSA PRIVATE KEY", &private),
        ELLIPTIC_CURVE => {
            // On its own, the key has to name its curve.
            let (scalar, curve) = (nth(&parts(&private)?, 1), nth(&algorithm, 1));
            let public = pair.public_key_raw();
            let der = yasna::construct_der(|writer| {
                writer.write_sequence(|key| {
                    key.next().write_u8(1);
                    key.next().write_der(&scalar);
                    key.next()
                        .write_tagged(Tag::context(0), |w| w.write_der(&curve));
                    key.next().write_tagged(Tag::context(1), |w| {
                        w.write_bitvec_bytes(public, public.len() * 8);
                    });
                });
            });
            write_pem("EC PRIVATE KEY", &der)
        }
        _ => write_pem("PRIVATE KEY", &ed25519(&private)),
    })
}

/// A 2048-bit DSA group with a 256-bit subgroup, from `openssl genpkey -genparam`: p, q and g.
/// Such parameters are public and made to be shared, and finding new ones takes seconds.
const DSA_GROUP: [&str; 3] = [
    "fa09e3d654dc695364a903da97720ab6e9c8eb11509ed1bddc11c41d1acfe134204925f8e60ca9d74cf1cec2\
     603b56d24c5e5f92e3eb133d9d83ce3b634e2141a6e79c3bd9efd0a69988e8948792bd762466a1bc00a89396\
     cd47ab28b93ec6a741535b0f2f1309d99a7ec8433fcee851e47ee0412970b8091036fc46d8619185061f5783\
     1ce81aed33a6706629d8910da043d19755487678b0c77ea8b7a4ddcb2c1f18bb0f2a58e9f3ac22c24e3a2219\
     44f18902c8a3a75e262d36cab5bd5d2470d34f2eec6170074cf0b774c1d929c94dd47d621598dc0cf3c19b5c\
     60bbbadde81e53e2f684cffde95542a9e5428e747e19748ab23545d777e4135710bf9281",
    "f50c180703ebf65e0e3c79f785e620c4e76adbf1dc692d4c2e4beb9db94da95f",
    "302dc4d12c9f0530d73804c7303458af661cb74d479f9f5d88476a2dd7d608ec05016b1f546c979e4abce582\
     2dead63edee3e454afc1ffdbf35ae06fe3434b83fc9f6933c90afad6547881f48dde1a72bd488368b97929de\
     a4cb2539534cfaba6d337ff25ef12003d523eaa0fd287cad7d1fdea5868891028436307de6afd52e09333227\
     7bde7128dcd48120e4beb164613582536ec6957cd3b746743d5d2883163c7f27ef3306d4fb05ae946fba2ac6\
     f1310c46a3a126e40e11dc0bfb619038e5f60710f49d587158310f84886aafdab8f6e291e9de859fa9f4a83b\
     842a1ec76e952231d8186bc298cb33c5a9908df06565172b470cf992b85f8d9749978c70",
];

pub fn generate_dsa(chance: &mut Chance) -> Result<String, Fault> {
    let [p, q, g] =
        DSA_GROUP.map(|hex| BigUint::parse_bytes(hex.as_bytes(), 16).unwrap_or_default());
    let private = BigUint::from_bytes_be(&chance.bytes::<48>()?) % (&q - 1_u8) + 1_u8;
    let public = g.modpow(&private, &p);
    let der = yasna::construct_der(|writer| {
        writer.write_sequence(|key| {
            key.next().write_u8(0);
            for number in [p, q, g, public, private] {
                key.next().write_bigint_bytes(&number.to_bytes_be(), true);
            }
        });
    });
    Ok(write_pem("DSA PRIVATE KEY", &der))
}
