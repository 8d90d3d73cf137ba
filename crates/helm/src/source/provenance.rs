//! A provenance file, as `helm package --sign` writes it: signed text that lists archives by name
//! and digest.

use percent_encoding::percent_decode_str;
use pgp::composed::CleartextSignedMessage;
use url::Url;

use super::{error::Unverified, keyring::Keyring};

pub(super) const MAX_BYTES: usize = 1 << 20;

/// Where the provenance of an archive is, and the name under which it must list that archive.
pub(super) fn beside(archive: &Url) -> (Url, String) {
    let mut url = archive.clone();
    url.set_path(&format!("{}.prov", archive.path()));
    let name = archive.path().rsplit('/').next().unwrap_or_default();
    (url, percent_decode_str(name).decode_utf8_lossy().into())
}

/// The name counts too, or a server could pass off any other archive that the same key has signed.
pub(super) fn check(
    provenance: &[u8],
    name: &str,
    digest: &str,
    keyring: &Keyring,
) -> Result<(), Unverified> {
    let text = yaml::decode(provenance).map_err(|_| Unverified::Malformed)?;
    let (message, _) = CleartextSignedMessage::from_string(text.trim_start())
        .map_err(|_| Unverified::Malformed)?;
    keyring.check(&message)?;
    let signed = message.signed_text().replace("\r\n", "\n");
    let sums = signed
        .split("\n...\n")
        .nth(1)
        .and_then(|part| yaml::first(part).ok());
    let files = sums
        .as_ref()
        .and_then(|sums| sums.get("files")?.as_object());
    let files = files.ok_or(Unverified::Malformed)?;
    match files.get(name) {
        Some(listed) if listed == digest => Ok(()),
        Some(_) => Err(Unverified::OtherDigest),
        None => Err(Unverified::OtherName(
            files.keys().take(3).cloned().collect(),
        )),
    }
}
