//! SHA-256 digests of charts. Users' state holds them, so how they are computed never changes.

use std::fmt;

use aws_lc_rs::digest::{Context, SHA256};
use url::Url;

use super::{Error, address::shown};
use crate::chart::File;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        let mut context = Context::new(&SHA256);
        context.update(bytes);
        Self::finish(context)
    }

    /// Each part follows its length, as eight bytes with the highest first.
    pub fn of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut context = Context::new(&SHA256);
        for part in parts {
            context.update(&(part.as_ref().len() as u64).to_be_bytes());
            context.update(part.as_ref());
        }
        Self::finish(context)
    }

    /// Covers names and contents, so a fresh checkout elsewhere has the same digest.
    pub fn of_files(files: &[File]) -> Self {
        let mut files: Vec<&File> = files.iter().collect();
        files.sort_by_key(|file| &file.name);
        Self::of_parts(
            files
                .into_iter()
                .flat_map(|file| [file.name.as_bytes(), &file.data]),
        )
    }

    fn finish(context: Context) -> Self {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(context.finish().as_ref());
        Self(bytes)
    }

    /// Reads 64 hexadecimal digits, with or without `sha256:`.
    pub fn parse(text: &str) -> Option<Self> {
        let bytes = hex::decode(text.strip_prefix("sha256:").unwrap_or(text)).ok()?;
        bytes.try_into().ok().map(Self)
    }

    pub fn hex(self) -> String {
        hex::encode(self.0)
    }

    pub fn verify(self, bytes: Vec<u8>, from: &Url) -> Result<Vec<u8>, Error> {
        match Self::of(&bytes) {
            found if found == self => Ok(bytes),
            found => Err(Error::Digest {
                url: shown(from),
                expected: self.to_string(),
                found: found.to_string(),
            }),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}
