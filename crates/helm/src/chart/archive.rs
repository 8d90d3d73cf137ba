//! The files of a chart archive. Nothing is ever unpacked to disk.

use std::{fs, io::Read, path::Path};

use flate2::bufread::MultiGzDecoder;

use super::{Error, File, MAX_CHART_BYTES, budget::Budget};

/// The bytes of an archive on disk.
pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let facts = fs::metadata(path).map_err(Error::reading(path))?;
    if !facts.is_file() {
        return Err(Error::Irregular(path.to_owned()));
    }
    if facts.len() > MAX_CHART_BYTES as u64 {
        return Err(Error::TooLarge);
    }
    fs::read(path).map_err(Error::reading(path))
}

pub(super) fn files(archive: &[u8], budget: &mut Budget) -> Result<Vec<File>, Error> {
    if !archive.starts_with(&[0x1f, 0x8b]) {
        return Err(Error::NotAnArchive);
    }
    // The tar reader consumes long names and skipped entries itself, out of the budget's sight.
    let limit = MAX_CHART_BYTES as u64;
    let mut tar = tar::Archive::new(MultiGzDecoder::new(archive).take(limit));
    let files = entries(&mut tar, budget);
    let expanded = limit - tar.into_inner().limit();
    let (files, counted) = if expanded == limit {
        Err(Error::TooLarge)
    } else {
        files
    }?;
    budget.spend(
        usize::try_from(expanded)
            .unwrap_or(usize::MAX)
            .saturating_sub(counted),
    )?;
    Ok(files)
}

/// The files, and how many bytes of the budget they took.
fn entries(
    tar: &mut tar::Archive<impl Read>,
    budget: &mut Budget,
) -> Result<(Vec<File>, usize), Error> {
    let (mut files, mut counted) = (Vec::new(), 0);
    for entry in tar.entries().map_err(|_| Error::Damaged)? {
        let entry = entry.map_err(|_| Error::Damaged)?;
        let kind = entry.header().entry_type();
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if kind.is_dir() || kind.is_pax_global_extensions() || path.ends_with('/') {
            continue;
        }
        let name =
            inside_chart(&path).ok_or_else(|| Error::Outside(path.chars().take(200).collect()))?;
        // A link has no content, so like Helm we see an empty file and never follow it.
        let file = budget.read(name, entry, |_| Error::Damaged)?;
        counted += file.data.len();
        files.push(file);
    }
    Ok((files, counted))
}

/// An entry's path below the archive's one top folder, if it stays there.
fn inside_chart(path: &str) -> Option<String> {
    let path = path.replace('\\', "/");
    let (top, below) = path.split_once('/')?;
    let has_drive =
        matches!(below.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
    if matches!(top, "" | "..") || below.starts_with('/') || has_drive {
        return None;
    }
    let mut parts = Vec::new();
    for part in below.split('/') {
        match part {
            "" | "." => {}
            ".." => {
                parts.pop()?;
            }
            name => parts.push(name),
        }
    }
    (!parts.is_empty()).then(|| parts.join("/"))
}
