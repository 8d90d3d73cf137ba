//! Why a chart does not render.

use crate::{resolve, template};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Resolve(#[from] resolve::Error),
    #[error("{0:?} is not a Kubernetes version such as v1.33.1")]
    InvalidKubeVersion(String),
    #[error("the chart requires kubeVersion {required}, which Kubernetes {found} does not meet")]
    KubeVersion { required: String, found: String },
    #[error("{error}")]
    Template {
        error: template::Error,
        /// Whether the file had called `lookup` or `APIVersions.Has` before it failed.
        asked_cluster: bool,
    },
    #[error("{path} does not render to UTF-8 text")]
    Encoding { path: String },
    /// The line counts in the rendered document.
    #[error("{path} renders to invalid YAML: document {document}, line {line}: {problem}")]
    Yaml {
        path: String,
        document: usize,
        line: usize,
        problem: yaml::Problem,
    },
    #[error("{path} renders to something that is no manifest: in document {document}, {problem}")]
    Manifest {
        path: String,
        document: usize,
        problem: String,
    },
    #[error("cannot render: {0}")]
    Thread(#[from] std::io::Error),
}

impl Error {
    /// Whether the same chart and values might render against another cluster.
    pub fn may_depend_on_cluster(&self) -> bool {
        matches!(
            self,
            Self::KubeVersion { .. }
                | Self::Template {
                    asked_cluster: true,
                    ..
                }
        )
    }
}
