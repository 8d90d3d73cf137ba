//! How much a chart may make us read and hold.

use std::io::{self, Read};

use super::{Error, File, MAX_CHART_BYTES, MAX_FILE_BYTES};

/// What is left of [`MAX_CHART_BYTES`].
pub(super) struct Budget(usize);

impl Budget {
    pub fn new() -> Self {
        Self(MAX_CHART_BYTES)
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.0 = self.0.checked_sub(bytes).ok_or(Error::TooLarge)?;
        Ok(())
    }

    /// An entry costs a tar header even if it is empty, which bounds their number.
    pub fn spend_on_entry(&mut self, name_length: usize) -> Result<(), Error> {
        self.spend(512 + name_length)
    }

    /// Reads one file, whatever size it claims, and drops its byte order mark as Helm does.
    pub fn read(
        &mut self,
        name: String,
        from: impl Read,
        failed: impl Fn(io::Error) -> Error,
    ) -> Result<File, Error> {
        let mut data = Vec::new();
        from.take(MAX_FILE_BYTES as u64 + 1)
            .read_to_end(&mut data)
            .map_err(failed)?;
        if data.len() > MAX_FILE_BYTES {
            return Err(Error::FileTooLarge(name));
        }
        self.spend(data.len())?;
        if data.starts_with(b"\xef\xbb\xbf") {
            data.drain(..3);
        }
        data.shrink_to_fit();
        Ok(File {
            name,
            data: data.into(),
        })
    }
}
