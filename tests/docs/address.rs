//! Writes the address in `source-address.txt` wherever users are shown one.

use std::fs;

use lab::tools::{checkout, source};
use regex::{Captures, Regex};

use crate::{files, is_current, relative};

/// It knows the address in `required_providers`, and in a shell's variable of that name.
pub fn with_source(text: &str, source: &str) -> String {
    let address = Regex::new(r#"(?m)(kaas += \{ source = "|^source_address=)[^"\s]+"#).unwrap();
    let written = address.replace_all(text, |found: &Captures| format!("{}{source}", &found[1]));
    written.into_owned()
}

#[test]
fn every_page_and_example_names_the_one_source_address() {
    let written = [
        files(&checkout("docs/guides")),
        files(&checkout("examples")),
    ]
    .concat();
    let mut stale = Vec::new();
    for path in written.into_iter().chain([checkout("README.md")]) {
        let Ok(text) = fs::read_to_string(&path) else {
            continue;
        };
        let name = relative(&path);
        assert!(
            !with_source(&text, "elsewhere").contains(source())
                || name == "docs/guides/releases.md",
            "{name} has the address in a form that `make docs` would not rewrite"
        );
        if !is_current(&path, &with_source(&text, source())) {
            stale.push(name);
        }
    }
    assert!(stale.is_empty(), "run `make docs` to refresh {stale:#?}");
}
