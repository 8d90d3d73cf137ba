//! Any archive is a chart or is refused, and any chart resolves or is refused.
//!
//! The input is the tar file. Its checksums are corrected and it is gzipped here, or no mutation
//! would get past them.

#![no_main]

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use helm::{chart::Chart, resolve, values::Values};

const BLOCK: usize = 512;
const CHECKSUM: std::ops::Range<usize> = 148..156;
const MAGIC: usize = 257;

fn packed(tar: &[u8]) -> Vec<u8> {
    let mut tar = tar.to_vec();
    for block in tar.chunks_exact_mut(BLOCK) {
        if block[MAGIC..].starts_with(b"ustar") {
            block[CHECKSUM].fill(b' ');
            let sum: u32 = block.iter().copied().map(u32::from).sum();
            block[CHECKSUM].copy_from_slice(format!("{sum:07o}\0").as_bytes());
        }
    }
    let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
    gzip.write_all(&tar).unwrap();
    gzip.finish().unwrap()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for archive in [bytes, &packed(bytes)] {
        if let Ok(chart) = Chart::from_archive(archive) {
            drop(resolve::resolve(&chart, &Values::new()));
        }
    }
});
