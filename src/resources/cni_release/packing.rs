//! Turning records into the data of their Secrets, ahead of the write where that is possible.

use std::sync::{Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use helm::record::{MAX_ENCODED, Record};
use serde_json::json;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::{resources::report::sentence, terraform::Diagnostic};

type Packing = JoinHandle<Result<String, Diagnostic>>;

/// Compresses records while the cluster is awaited. Cilium's takes about as long as a round trip.
#[derive(Default)]
pub struct Packer(Mutex<Vec<(Record, Packing)>>);

impl Packer {
    /// Starts on a record that is likely to be written just so.
    pub fn expect(&self, record: Record) {
        let copy = record.clone();
        let packing = spawn_blocking(move || pack(&copy));
        let mut expected = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        expected.push((record, packing));
    }

    pub async fn pack(&self, record: &Record) -> Result<String, Diagnostic> {
        let begun = {
            let mut expected = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let position = expected.iter().position(|(other, _)| other == record);
            position.map(|position| expected.swap_remove(position).1)
        };
        match begun {
            Some(packing) => packing.await.map_err(Diagnostic::bug)?,
            None => pack(record),
        }
    }
}

/// Refuses a record that no Secret can hold.
pub fn check_size(record: &Record) -> Result<(), Diagnostic> {
    // Packing takes time, and what is left once the chart's files are dropped is seldom near the limit.
    let texts = record
        .hooks
        .iter()
        .map(|hook| hook.manifest.len())
        .sum::<usize>()
        + record.manifest.len()
        + record.info.notes.len();
    let values = json!([record.config, record.chart["values"]])
        .to_string()
        .len();
    if texts + values < MAX_ENCODED / 2 {
        Ok(())
    } else {
        pack(record).map(drop)
    }
}

fn pack(record: &Record) -> Result<String, Diagnostic> {
    let encoded = record.encode().map_err(|error| {
        let detail = format!(
            "{} Nothing was changed. Split the release in two.",
            sentence(&error.to_string())
        );
        Diagnostic::error("The release is too large", detail)
    })?;
    Ok(BASE64_STANDARD.encode(encoded))
}

#[cfg(test)]
mod tests {
    use helm::record::Hook;

    use super::*;

    #[tokio::test]
    async fn a_record_that_turned_out_otherwise_is_packed_as_it_is() {
        let (packer, expected) = (Packer::default(), Record::default());
        packer.expect(expected.clone());
        let actual = Record {
            hooks: vec![Hook::default()],
            ..Record::default()
        };
        for record in [actual, expected] {
            let data = BASE64_STANDARD.decode(packer.pack(&record).await.unwrap());
            assert!(Record::decode(&data.unwrap()).unwrap() == record);
        }
    }
}
