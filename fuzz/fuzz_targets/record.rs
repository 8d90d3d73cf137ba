//! Any release record is read or refused, and what is read survives being stored.

#![no_main]

use base64::prelude::{BASE64_STANDARD, Engine};
use helm::record::Record;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(Record::decode(bytes));
    let Ok(record) = Record::decode(BASE64_STANDARD.encode(bytes).as_bytes()) else {
        return;
    };
    let again = Record::decode(record.encode().unwrap().as_bytes()).unwrap();
    assert!(again == record);
});
