//! Checks what a reader would trip over in the hand-written pages.

use lab::tools::checkout;
use regex::Regex;

use crate::pages;

#[test]
fn every_relative_link_leads_to_a_file() {
    let code = Regex::new(r"(?s)```.*?```|`[^`\n]*`").unwrap();
    let link = Regex::new(r"\]\(([^)#:\s]+)(#[^)]*)?\)").unwrap();
    let mut broken = Vec::new();
    for (page, text) in pages() {
        for found in link.captures_iter(&code.replace_all(&text, "")) {
            if !checkout(&page).with_file_name(&found[1]).exists() {
                broken.push(format!("{page}: {}", &found[1]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_guide_has_the_title_that_registries_list_it_under() {
    for (page, text) in pages() {
        if page.starts_with("docs/guides/") {
            let front_matter = text
                .strip_prefix("---\n")
                .and_then(|t| t.split_once("---\n"));
            let titled = front_matter.is_some_and(|(fields, _)| fields.contains("page_title: "));
            assert!(titled, "{page} has no page_title in its front matter");
        }
    }
}
