//! Any text is read or refused, and what is read survives being written.

#![no_main]

use helm::values::from_json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = yaml::decode(bytes) else {
        return;
    };
    for document in yaml::documents(&text).unwrap_or_default() {
        let value = document.value;
        drop((yaml::to_yaml(&value), yaml::to_yaml_pretty(&value)));
        let written = yaml::write(&value);
        let again = yaml::first(&written).expect(&written);
        // As floats, because -0.0 is written as 0.
        assert_eq!(from_json(again), from_json(value), "{written}");
    }
});
