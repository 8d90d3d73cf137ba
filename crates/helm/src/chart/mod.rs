//! A chart in memory, and reading one from a folder or an archive.

mod archive;
mod assemble;
mod error;
mod folder;
mod ignore;
mod limits;
mod metadata;

use std::path::Path;

use bytes::Bytes;
pub use error::Error;
use limits::Budget;
pub use limits::{MAX_CHART_BYTES, MAX_FILE_BYTES, MAX_SUBCHART_DEPTH};
pub use metadata::{Dependency, Lock, Maintainer, Metadata};

use super::values::Values;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Chart {
    pub metadata: Metadata,
    /// The defaults, from `values.yaml`.
    pub values: Values,
    /// `values.schema.json`, unparsed.
    pub schema: Option<Bytes>,
    pub lock: Option<Lock>,
    pub templates: Vec<File>,
    /// What `.Files` offers, `crds/` included.
    pub files: Vec<File>,
    /// The contents of `charts/`.
    pub dependencies: Vec<Chart>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct File {
    /// The path inside its chart, with forward slashes: `templates/agent.yaml`.
    pub name: String,
    pub data: Bytes,
}

impl Chart {
    /// Reads a gzipped tar archive, as `helm package` writes it.
    pub fn from_archive(archive: &[u8]) -> Result<Self, Error> {
        let mut budget = Budget::new();
        assemble::chart(archive::files(archive, &mut budget)?, &mut budget, 0)
    }

    /// Builds a chart from files that are named by their paths inside it.
    pub fn from_files(files: Vec<File>) -> Result<Self, Error> {
        assemble::chart(files, &mut Budget::new(), 0)
    }
}

/// Reads a folder or an archive, as `helm template <path>` would. It blocks.
pub fn load(path: &Path) -> Result<Chart, Error> {
    if path.is_dir() {
        Chart::from_files(read_folder(path)?)
    } else {
        Chart::from_archive(&read_archive(path)?)
    }
}

pub(super) use archive::read as read_archive;
pub(super) use folder::files as read_folder;
