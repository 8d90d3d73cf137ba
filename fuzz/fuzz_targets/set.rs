//! Any `--set` text is applied or refused, and gives values that a record can hold.

#![no_main]

use helm::{
    set::{self, Typing},
    values::Values,
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for typing in [Typing::Inferred, Typing::String] {
        let mut values = Values::new();
        if set::apply(&mut values, text, typing).is_ok() {
            let stored = serde_json::to_vec(&values).unwrap();
            assert_eq!(serde_json::from_slice::<Values>(&stored).unwrap(), values);
        }
    }
});
