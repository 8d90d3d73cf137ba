//! Charts for tests.

use std::{io::Read, path::Path};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::Value;

use crate::{client::documents, process::Folder, tools};

/// The folder of our own CNI chart. Its `values.yaml` says what can be set.
pub fn cni() -> String {
    tools::checkout("tests/fixtures/charts/cni")
        .to_string_lossy()
        .into_owned()
}

/// The real Cilium archive that `CHART` names, if it is set. A relative path starts at the top of
/// the checkout.
pub fn cilium() -> Option<String> {
    let path = std::env::var("CHART")
        .ok()
        .filter(|path| !path.is_empty())?;
    Some(tools::checkout(&path).to_string_lossy().into_owned())
}

/// A chart folder with a `Chart.yaml` and the given files, such as `templates/config.yaml`.
pub fn write(name: &str, version: &str, files: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    folder.write(
        "Chart.yaml",
        format!("apiVersion: v2\nname: {name}\nversion: {version}\n"),
    );
    for (path, content) in files {
        folder.write(path, content);
    }
    folder
}

/// The archive of a chart that is a folder or already an archive.
pub fn archive(chart: impl AsRef<Path>) -> Vec<u8> {
    let chart = chart.as_ref();
    if !chart.is_dir() {
        return std::fs::read(chart).expect("read a chart archive");
    }
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    archive
        .append_dir_all("chart", chart)
        .expect("pack a chart");
    archive
        .into_inner()
        .and_then(GzEncoder::finish)
        .expect("pack a chart")
}

/// The `Chart.yaml` in an archive.
pub fn metadata(archive: &[u8]) -> Value {
    let mut archive = tar::Archive::new(GzDecoder::new(archive));
    let mut entries = archive.entries().expect("a tar archive").flatten();
    let is_metadata = |path: &Path| path.ends_with("Chart.yaml") && path.iter().count() == 2;
    let entry = entries.find(|entry| entry.path().is_ok_and(|path| is_metadata(&path)));
    let mut text = String::new();
    entry
        .expect("a Chart.yaml")
        .read_to_string(&mut text)
        .expect("read Chart.yaml");
    documents(&text).remove(0)
}
