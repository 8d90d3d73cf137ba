//! What Helm settles before it runs a template: which subcharts take part, under which names,
//! and the values that each of them sees.

mod coalesce;
mod enable;
mod import;
mod schema;

use std::fmt;

use coalesce::Nulls;

use super::{chart::Chart, values::Values};

/// Aliases, globals and imports all copy, and multiply at each level of subcharts, so a tiny
/// chart could otherwise call for billions of copies.
const MAX_COPIED_BYTES: usize = 100 << 20;

#[derive(Debug, Clone)]
pub struct Resolved {
    /// With its enabled subcharts only, renamed to their aliases, and with imported values among
    /// its defaults. Helm stores the chart in this form.
    pub chart: Chart,
    /// The top chart's `.Values`. A subchart's are the map under its name.
    pub values: Values,
}

/// No error shows a value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0} is a library chart, which only other charts can use")]
    Library(String),
    #[error("the chart's apiVersion is {0:?}; Helm 4.1 installs v1 and v2")]
    ApiVersion(String),
    #[error(
        "Chart.yaml lists dependencies that are missing from charts/: {}. Run `helm dependency build` in the chart's folder",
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
    #[error("the values do not meet the chart's schema:{0}")]
    Violations(Violations),
}

/// The ways in which values break a schema, each as "path: rule".
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violations(pub Vec<String>);

impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        self.0
            .iter()
            .take(SHOWN)
            .try_for_each(|violation| write!(f, "\n- {violation}"))?;
        match self.0.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => write!(f, "\n- and {more} more"),
        }
    }
}

/// Resolves a chart as `helm install` does. It does not look at `kubeVersion`.
pub fn resolve(chart: &Chart, user_values: &Values) -> Result<Resolved, Error> {
    check_installable(chart)?;
    let mut chart = chart.clone();
    enable::select(&mut chart, user_values, "", &mut Budget::new())?;
    import::apply(&mut chart, &mut Budget::new())?;
    let values = coalesce::with_defaults(&chart, user_values, Nulls::Remove)?;
    schema::check(&chart, &values)?;
    Ok(Resolved { chart, values })
}

fn check_installable(chart: &Chart) -> Result<(), Error> {
    let metadata = &chart.metadata;
    if metadata.is_library() {
        return Err(Error::Library(metadata.name.clone()));
    }
    if !matches!(&*metadata.api_version, "" | "v1" | "v2") {
        return Err(Error::ApiVersion(metadata.api_version.clone()));
    }
    // Helm looks only at the top chart, only at names, and also at what is switched off.
    let mut missing: Vec<String> = (metadata.dependencies.iter())
        .map(|dependency| dependency.name.clone())
        .filter(|name| {
            !chart
                .dependencies
                .iter()
                .any(|present| present.metadata.name == *name)
        })
        .collect();
    missing.dedup();
    if missing.is_empty() {
        Ok(())
    } else {
        Err(Error::MissingDependencies(missing))
    }
}

/// What is left of [`MAX_COPIED_BYTES`].
struct Budget(usize);

impl Budget {
    fn new() -> Self {
        Self(MAX_COPIED_BYTES)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.0 = self.0.checked_sub(bytes).ok_or(Error::TooLarge)?;
        Ok(())
    }
}
