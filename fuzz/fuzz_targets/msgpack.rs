//! Any bytes are a Terraform value or are refused, and a value is sent back as it was read.

#![no_main]
#![allow(dead_code)]

// The two files are taken by path, which spares building the whole provider.
#[path = "../../src/plugin/msgpack.rs"]
mod msgpack;
#[path = "../../src/terraform/value.rs"]
pub mod value;
mod terraform {
    pub use crate::value;
}

use value::Type;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let of_numbers = Type::Map(Type::List(Type::Number.into()).into());
    for kind in [Type::Dynamic, of_numbers] {
        if let Ok(value) = msgpack::decode(bytes, &kind) {
            // Bytes are compared, because NaN does not equal itself.
            let sent = msgpack::encode(value);
            let again = msgpack::decode(&sent, &kind).unwrap();
            assert_eq!(msgpack::encode(again), sent);
        }
    }
});
