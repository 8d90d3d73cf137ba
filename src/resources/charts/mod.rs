//! The chart and values arguments, which a release and `kaas_chart_template` share.

mod model;
mod post_render;
mod preset;
mod unread;
mod values;

use helm::{render, source};
pub use model::{
    ChartSource, Name, PostRenderArguments, Preset, RepositoryAccess, SetEntry, ValueArguments,
};
pub use post_render::post_render_failure;
pub use preset::lacks_api_endpoint;
use release::FetchError;
pub use unread::unread_values;
pub use values::UserValues;

use super::{
    clusters::Clusters,
    report::{Message, sentence},
};
use crate::terraform::{Attributes, Diagnostic};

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
        ca_file: access.repository_ca_file.map(Into::into),
        cert_file: access.repository_cert_file.map(Into::into),
        key_file: access.repository_key_file.map(Into::into),
        pass_credentials: access.pass_credentials,
        devel: source.devel,
        verify: source.verify,
        keyring: source.keyring.map(Into::into),
        dependency_update: source.dependency_update,
        registries: registries.collect(),
        installed: None,
    })
}

pub fn fetch_failure(error: &FetchError) -> Diagnostic {
    let unfinished = |why: &str| Diagnostic::error("Cannot get the chart", why).at("chart");
    match error {
        FetchError::Source(error) => source_failure(error),
        FetchError::TimedOut => unfinished("The download did not finish in time."),
        FetchError::Interrupted => unfinished("The download was interrupted."),
    }
}

pub fn fetch_warning(warning: &str) -> Message {
    Message::warning("A chart does not match its index", sentence(warning)).at("chart")
}

fn source_failure(error: &source::Error) -> Diagnostic {
    Diagnostic::error("Cannot get the chart", sentence(&error.to_string())).at(error.argument())
}

pub fn render_failure(error: &render::Error) -> Message {
    Message {
        is_quoting: true,
        ..Message::error("Cannot render the chart", error.to_string()).at("chart")
    }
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
    if let Ok(Some(arguments)) = config.known::<PostRenderArguments>() {
        found.extend(arguments.read().err());
    }
    if config.is_set("keyring") && config.is_null("verify") {
        let detail = "`keyring` has no effect without `verify = true`.";
        found.push(Diagnostic::warning("The chart is not verified", detail).at("keyring"));
    }
    found
}
