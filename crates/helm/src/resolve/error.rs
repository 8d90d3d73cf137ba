//! Why a chart and its values do not resolve, and the bound on what resolving may copy.

use crate::chart::MAX_VIOLATION_BYTES;

/// Aliases, globals and imports all copy, and multiply at each level of subcharts, so a tiny
/// chart could otherwise call for billions of copies.
const MAX_COPIED_BYTES: usize = 100 << 20;

/// No error shows a value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0} is a library chart, which only other charts can use")]
    Library(String),
    #[error("the chart's apiVersion is {0:?}; Helm 4.1 installs v1 and v2")]
    ApiVersion(String),
    #[error(
        "Chart.yaml lists dependencies that are missing from charts/: {}. Run `helm dependency build` in the chart's folder, or set `dependency_update = true`",
        .0.join(", ")
    )]
    MissingDependencies(Vec<String>),
    #[error(
        "the value {0} must be a map, because it holds the values of the subchart of that name"
    )]
    SubchartValues(String),
    #[error("subcharts' aliases, globals or imports expand to more than {} MiB", MAX_COPIED_BYTES >> 20)]
    TooLarge,
    #[error("import-values nest values more than {} deep", yaml::MAX_DEPTH)]
    ImportDepth,
    #[error("values.schema.json of {chart} cannot be used: {problem}")]
    Schema { chart: String, problem: String },
    /// Each as "path: rule".
    #[error("the values do not meet the chart's schema:{}", bullets(.0))]
    Violations(Vec<String>),
    #[error("the values do not meet the schema of {0}, and listing the reasons would take more than {limit} MiB", limit = MAX_VIOLATION_BYTES >> 20)]
    TooManyViolations(String),
}

fn bullets(lines: &[String]) -> String {
    const SHOWN: usize = 20;
    let more = (lines.len() > SHOWN).then(|| format!("and {} more", lines.len() - SHOWN));
    let shown = lines.iter().take(SHOWN).chain(&more);
    shown.flat_map(|line| ["\n- ", line]).collect()
}

/// What is left of [`MAX_COPIED_BYTES`].
pub(super) struct Budget(usize);

impl Budget {
    pub fn new() -> Self {
        Self(MAX_COPIED_BYTES)
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.0 = self.0.checked_sub(bytes).ok_or(Error::TooLarge)?;
        Ok(())
    }
}
