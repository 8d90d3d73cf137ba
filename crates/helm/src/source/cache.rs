//! Archives on disk, named by their digests.
//!
//! An entry appears by rename and is checked on every read, so processes need no lock, and a
//! cache that is damaged, read-only or missing costs only a download.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::digest::Digest;
use crate::chart;

pub(super) fn read(folder: &Path, digest: Digest) -> Option<Vec<u8>> {
    chart::read_archive(&entry(folder, digest))
        .ok()
        .filter(|archive| Digest::of(archive) == digest)
}

pub(super) fn write(folder: &Path, digest: Digest, archive: &[u8]) {
    let store = || -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(archive)?;
        file.persist(entry(folder, digest))?;
        Ok(())
    };
    if let Err(error) = store() {
        tracing::debug!(folder = %folder.display(), %error, "the chart was not cached");
    }
}

fn entry(folder: &Path, digest: Digest) -> PathBuf {
    folder.join(format!("sha256-{}.tgz", digest.hex()))
}
