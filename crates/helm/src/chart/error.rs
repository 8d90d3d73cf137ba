//! Why some files are not a chart.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::{MAX_CHART_BYTES, MAX_FILE_BYTES, MAX_SUBCHART_DEPTH};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{} is neither a regular file nor a folder", .0.display())]
    Irregular(PathBuf),
    #[error("the symbolic link {} leads to a folder that contains it", .0.display())]
    LinkLoop(PathBuf),
    #[error(".helmignore, line {line}: {problem}")]
    Ignore { line: usize, problem: &'static str },
    #[error("this is not a gzipped tar archive, as `helm package` writes")]
    NotAnArchive,
    #[error("the archive is damaged or cut short")]
    Damaged,
    #[error("the archive has an entry outside the chart's folder: {0:?}")]
    Outside(String),
    #[error("the file {0:?} is larger than {limit} MiB", limit = MAX_FILE_BYTES >> 20)]
    FileTooLarge(String),
    #[error("the chart expands to more than {} MiB", MAX_CHART_BYTES >> 20)]
    TooLarge,
    #[error("subcharts are nested more than {MAX_SUBCHART_DEPTH} deep")]
    TooDeep,
    #[error("Chart.yaml is missing")]
    NoMetadata,
    #[error("{file}: {problem}")]
    Invalid { file: String, problem: String },
    #[error("charts/{name}: {cause}")]
    Subchart { name: String, cause: Box<Error> },
}

impl Error {
    pub(super) fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Read {
            path: path.to_owned(),
            cause,
        }
    }

    pub(super) fn invalid(file: &str, problem: &impl ToString) -> Self {
        Self::Invalid {
            file: file.into(),
            problem: problem.to_string(),
        }
    }
}
