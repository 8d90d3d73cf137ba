//! One chart's entries in a repository's `index.yaml`.

use serde_json::Value;

use crate::version::Version;

pub(super) const MAX_BYTES: usize = 128 << 20;

pub(super) struct Entry {
    pub version: Version,
    /// Absolute, or relative to the repository.
    pub url: String,
    pub digest: Option<String>,
}

/// Like Helm, it passes over entries that make no sense.
pub(super) fn entries(index: &[u8], name: &str) -> Result<Vec<Entry>, String> {
    let unreadable = |error: yaml::Error| format!("line {}: {}", error.line, error.problem);
    let text = yaml::decode(index).map_err(unreadable)?;
    let charts = if let Some(Ok(charts)) = section(&text, name).map(yaml::first) {
        charts
    } else {
        // Another layout, or a section that needs an anchor from elsewhere.
        let mut documents = yaml::documents(&text).map_err(unreadable)?;
        let charts = documents
            .first_mut()
            .and_then(|first| first.value.get_mut("entries"));
        charts.ok_or("it has no entries")?.take()
    };
    let listed = charts
        .get(name)
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    Ok(listed.filter_map(entry).collect())
}

fn entry(entry: &Value) -> Option<Entry> {
    let text = |field: &str| yaml::text_of(entry.get(field)?).filter(|text| !text.is_empty());
    Some(Entry {
        version: text("version")?.parse().ok()?,
        url: entry.get("urls")?.get(0)?.as_str()?.into(),
        digest: text("digest"),
    })
}

/// The lines about one chart, if the index has the layout that `helm repo index` writes.
/// Large repositories list tens of thousands of versions, and parsing them all takes seconds.
fn section<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut lines = text.split_inclusive('\n').scan(0, |offset, line| {
        let start = std::mem::replace(offset, *offset + line.len());
        Some((start, line.trim_end()))
    });
    lines.find(|(_, line)| *line == "entries:")?;
    let heading = format!("  {name}:");
    let (start, _) = lines.find(|(_, line)| *line == heading)?;
    let belongs = |line: &str| {
        let content = line.trim_start();
        line.starts_with("   ")
            || line.starts_with("  -")
            || content.is_empty()
            || content.starts_with('#')
    };
    let end = lines
        .find(|(_, line)| !belongs(line))
        .map_or(text.len(), |(end, _)| end);
    text.get(start..end)
}
