//! The public keys that `verify` trusts, and which of them made a signature.

use std::path::{Path, PathBuf};

use net::Environment;
use pgp::{
    composed::{CleartextSignedMessage, Deserializable, SignedPublicKey, SignedSecretKey},
    crypto::hash::HashAlgorithm,
    packet::{Packet, PacketParser, Signature, SignatureType},
    types::KeyDetails,
};

use super::{Error, Request, error::Unverified};
use crate::chart;

const ARMOR: &str = "-----BEGIN PGP";

pub(super) struct Keyring {
    path: PathBuf,
    keys: Vec<SignedPublicKey>,
}

impl Keyring {
    /// The file that the request names, or else Helm's default.
    pub fn path(request: &Request, environment: &Environment) -> PathBuf {
        let given = (request.keyring.clone()).filter(|path| !path.as_os_str().is_empty());
        let home = environment
            .path("GNUPGHOME")
            .unwrap_or(Path::new("~/.gnupg"));
        environment.expand_home(&given.unwrap_or_else(|| home.join("pubring.gpg")))
    }

    /// It blocks.
    pub fn read(path: PathBuf) -> Result<Self, Error> {
        let keys = match chart::read_archive(&path) {
            Ok(bytes) => Some(keys_in(&bytes)).filter(|keys| !keys.is_empty()).ok_or_else(|| {
                "it holds no OpenPGP key. GnuPG's own pubring.kbx has another format; `gpg --export` writes this one".to_owned()
            }),
            Err(chart::Error::Read { cause, .. }) => Err(cause.to_string()),
            Err(_) => Err("it is not a file of keys".to_owned()),
        };
        match keys {
            Ok(keys) => Ok(Self { path, keys }),
            Err(problem) => Err(Error::File {
                argument: "keyring",
                role: "keyring",
                path,
                problem,
            }),
        }
    }

    /// Passes if any signature is good. As in Helm 3, a key's expiry does not undo what it signed.
    pub fn check(&self, message: &CleartextSignedMessage) -> Result<(), Unverified> {
        let text = message.signed_text();
        let mut verdict = Err(Unverified::Malformed);
        for signature in message.signatures() {
            verdict = verdict.or_else(|_| self.judge(signature, text.as_bytes()));
        }
        verdict
    }

    fn judge(&self, signature: &Signature, text: &[u8]) -> Result<(), Unverified> {
        if let Some(HashAlgorithm::Md5 | HashAlgorithm::Sha1) = signature.hash_alg() {
            return Err(Unverified::WeakHash);
        }
        let mut is_signed = false;
        // A key may be in the file twice, and be revoked in only one of the copies.
        for key in &self.keys {
            if let Some(standing) = standing_of_signer(key, signature, text) {
                standing?;
                is_signed = true;
            }
        }
        if is_signed {
            return Ok(());
        }
        let ids = signature.issuer_key_id();
        let is_known = |key: &SignedPublicKey| {
            let subkeys = key.public_subkeys.iter().map(KeyDetails::legacy_key_id);
            subkeys
                .chain([key.legacy_key_id()])
                .any(|id| ids.contains(&&id))
        };
        if self.keys.iter().any(is_known) {
            return Err(Unverified::Altered);
        }
        Err(Unverified::UnknownKey {
            id: ids.first().map(hex::encode_upper).unwrap_or_default(),
            keyring: self.path.clone(),
        })
    }
}

/// Whether the key or subkey that made the signature may sign. `None` if none of them made it.
fn standing_of_signer(
    key: &SignedPublicKey,
    signature: &Signature,
    text: &[u8],
) -> Option<Result<(), Unverified>> {
    let mut is_revoked = !key.details.revocation_signatures.is_empty();
    if signature.verify(&key.primary_key, text).is_err() {
        let mut subkeys = key.public_subkeys.iter();
        let subkey = subkeys.find(|subkey| signature.verify(&subkey.key, text).is_ok())?;
        let any = |test: fn(&Signature) -> bool| subkey.signatures.iter().any(test);
        is_revoked |= any(|one| one.typ() == Some(SignatureType::SubkeyRevocation));
        // Anyone can append a subkey to a published key, so it counts only if that key has bound it.
        if !any(|one| one.key_flags().sign()) || subkey.verify_bindings(&key.primary_key).is_err() {
            return Some(Err(Unverified::NotASigningKey));
        }
    }
    Some(if is_revoked {
        Err(Unverified::Revoked)
    } else {
        Ok(())
    })
}

/// Like Helm, it passes over keys that it cannot read, and takes a file of secret keys too.
fn keys_in(bytes: &[u8]) -> Vec<SignedPublicKey> {
    if let Ok(text) = str::from_utf8(bytes) {
        let blocks = text.match_indices(ARMOR);
        let parsed =
            blocks.filter_map(|(at, _)| SignedPublicKey::from_string_many(&text[at..]).ok());
        return parsed
            .flat_map(|(keys, _)| keys.map_while(Result::ok))
            .collect();
    }
    // GnuPG's own rings have its trust notes between the packets of a key.
    let packets = || {
        let all = PacketParser::new(bytes);
        all.filter(|packet| !matches!(packet, Ok(Packet::Trust(_)) | Err(_)))
            .peekable()
    };
    let secret = SignedSecretKey::from_packets(packets()).flatten();
    let public = SignedPublicKey::from_packets(packets()).flatten();
    public.chain(secret.map(Into::into)).collect()
}
