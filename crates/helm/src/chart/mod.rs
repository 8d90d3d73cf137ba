//! A chart in memory, and reading one from a folder or an archive.

mod archive;
mod assemble;
mod budget;
mod error;
mod folder;
mod ignore;
mod metadata;
mod meter;
mod schema;

pub(super) use archive::read as read_archive;
pub use assemble::load;
use bytes::Bytes;
pub use error::Error;
pub(super) use folder::files as read_folder;
pub use metadata::{Dependency, Lock, Maintainer, Metadata};
pub(super) use meter::{MAX_VIOLATION_BYTES, Meter};
pub(super) use schema::Compiled;
pub use schema::Schema;

use super::values::Values;

/// Helm's limit on one file.
pub const MAX_FILE_BYTES: usize = 5 << 20;
/// Helm's limit on one archive. Here a chart shares it with its subcharts and parsed values.
pub const MAX_CHART_BYTES: usize = 100 << 20;
pub const MAX_SUBCHART_DEPTH: usize = 20;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Chart {
    pub metadata: Metadata,
    /// The defaults, from `values.yaml`.
    pub values: Values,
    pub schema: Option<Schema>,
    pub lock: Option<Lock>,
    pub templates: Vec<File>,
    /// What `.Files` offers, `crds/` included.
    pub files: Vec<File>,
    /// The contents of `charts/`.
    pub dependencies: Vec<Chart>,
}

impl Chart {
    /// The dependencies that are not in `charts/`. Helm looks only at the top chart, only at names,
    /// and also at what is switched off.
    pub fn missing_dependencies(&self) -> Vec<String> {
        let is_present = |name: &str| {
            self.dependencies
                .iter()
                .any(|one| one.metadata.name == name)
        };
        let listed = self
            .metadata
            .dependencies
            .iter()
            .map(|one| one.name.clone());
        let mut missing: Vec<_> = listed.filter(|name| !is_present(name)).collect();
        missing.dedup();
        missing
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct File {
    /// The path inside its chart, with forward slashes: `templates/agent.yaml`.
    pub name: String,
    pub data: Bytes,
}
