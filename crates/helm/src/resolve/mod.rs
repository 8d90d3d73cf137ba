//! What Helm settles before it runs a template: which subcharts take part, under which names,
//! and the values that each of them sees.

mod coalesce;
mod enable;
mod error;
mod import;
mod schema;

use coalesce::Nulls;
use error::Budget;
pub use error::Error;

use super::{chart::Chart, values::Values};

#[derive(Debug, Clone)]
pub struct Resolved {
    /// With its enabled subcharts only, renamed to their aliases, and with imported values among
    /// its defaults. Helm stores the chart in this form.
    pub chart: Chart,
    /// The top chart's `.Values`. A subchart's are the map under its name.
    pub values: Values,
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
    let missing = chart.missing_dependencies();
    if missing.is_empty() {
        Ok(())
    } else {
        Err(Error::MissingDependencies(missing))
    }
}
