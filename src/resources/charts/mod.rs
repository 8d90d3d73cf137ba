//! The chart and values arguments, which a release and `kaas_chart_template` share.

mod model;
mod preset;
mod values;

use std::time::Duration;

use helm::{render, source};
use manifest::redact::Redactor;
pub use model::{ChartSource, Name, Preset, RepositoryAccess, SetEntry, ValueArguments};
pub use preset::lacks_api_endpoint;
use tokio::time::{Instant, timeout_at};
pub use values::UserValues;

use super::{clusters::Clusters, report::sentence};
use crate::terraform::{Attributes, Context, Diagnostic};

/// A download gets at least this long, however short the time for the cluster is.
const LEAST_TO_FETCH: Duration = Duration::from_mins(2);

/// What to fetch, or `None` without a `chart`.
pub fn request(
    source: ChartSource,
    access: RepositoryAccess,
    clusters: Option<&Clusters>,
) -> Option<source::Request> {
    let registries = clusters
        .and_then(Clusters::registries)
        .unwrap_or_default()
        .iter()
        .map(|registry| source::Registry {
            url: registry.url.clone(),
            username: registry.username.clone(),
            password: registry.password.0.clone(),
        });
    Some(source::Request {
        chart: source.chart?,
        repository: source.repository,
        version: source.version,
        username: access.repository_username,
        password: access.repository_password.map(|password| password.0),
        ca_file: access
            .repository_ca_file
            .filter(|path| !path.is_empty())
            .map(Into::into),
        registries: registries.collect(),
        installed: None,
    })
}

pub async fn fetch(
    cx: &Context<Clusters>,
    request: &source::Request,
    deadline: Instant,
) -> Result<source::Fetched, Diagnostic> {
    let unfinished = |why: &str| Diagnostic::error("Cannot get the chart", why).at("chart");
    let download = timeout_at(
        deadline.max(Instant::now() + LEAST_TO_FETCH),
        cx.provider.charts.fetch(request),
    );
    match cx.cancel.run_until_cancelled(download).await {
        Some(Ok(fetched)) => fetched.map_err(|error| source_failure(&error)),
        Some(Err(_)) => Err(unfinished("The download did not finish in time.")),
        None => Err(unfinished("The download was interrupted.")),
    }
}

fn source_failure(error: &source::Error) -> Diagnostic {
    Diagnostic::error("Cannot get the chart", sentence(&error.to_string())).at(error.argument())
}

pub fn render_failure(error: &render::Error, redactor: &Redactor) -> Diagnostic {
    Diagnostic::error(
        "Cannot render the chart",
        redactor.clean_quoting(&error.to_string()),
    )
    .at("chart")
}

/// The mistakes that show without the chart, as far as the arguments are known.
pub fn validate(config: &Attributes) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    if let Ok(Some(source)) = config.known()
        && let Some(request) = request(source, RepositoryAccess::default(), None)
    {
        found.extend(request.check().err().as_ref().map(source_failure));
    }
    if let Ok(Some(arguments)) = config.known() {
        found.extend(UserValues::new(&arguments, &[], None).err());
    }
    found
}
