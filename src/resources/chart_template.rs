//! `kaas_chart_template`: what `helm template` prints, with no cluster.

use std::sync::Arc;

use async_trait::async_trait;
use helm::{
    render::{self, Cluster, Entropy, Release},
    version::Version,
};
use manifest::{DnsLabel, DnsSubdomain};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    charts::{
        self, ChartSource, PostRenderArguments, RepositoryAccess, UserValues, ValueArguments,
    },
    clusters::Clusters,
    report::Reporter,
};
use crate::terraform::{Attributes, Context, Diagnostic, Lookup, Schema, Secret};

pub struct ChartTemplate;

#[derive(Deserialize, JsonSchema)]
struct Options {
    /// Name of the release: at most 53 characters.
    name: DnsSubdomain<53>,
    /// Namespace of the release.
    #[serde(default = "DnsLabel::default_namespace")]
    namespace: DnsLabel,
    /// The Kubernetes version that the chart sees, such as `v1.33.1`. Without it, Helm's default.
    kube_version: Option<String>,
    /// API versions that the chart sees besides the built-in ones, as `group/version` or `group/version/Kind`.
    #[serde(default)]
    api_versions: Vec<String>,
    /// Put the files of `crds/` first in the manifest.
    #[serde(default)]
    include_crds: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Output {
    /// The rendered documents, hooks included. What a chart generates, such as certificates, is new at every read.
    manifest: Secret,
    /// The version of the chart that was rendered.
    chart_version: String,
    /// The version of the application in that chart.
    app_version: String,
    /// SHA-256 of the chart's archive, or of its folder's files.
    chart_digest: String,
}

#[async_trait]
impl Lookup<Clusters> for ChartTemplate {
    const NAME: &'static str = "kaas_chart_template";
    type Output = Output;

    fn schema() -> Schema {
        Schema::new("Renders a chart as `helm template` does, for example for Talos inline manifests. It needs no cluster.")
            .arguments::<Options>()
            .arguments::<ChartSource>()
            .arguments::<RepositoryAccess>()
            .arguments::<ValueArguments>()
            .arguments::<PostRenderArguments>()
    }

    fn validate(config: &Attributes) -> Vec<Diagnostic> {
        let mut found = charts::validate(config);
        found.extend(config.is_null("chart").then(no_chart));
        if let Ok(Some(Options {
            kube_version: Some(version),
            ..
        })) = config.known()
            && version.parse::<Version>().is_err()
        {
            found.push(
                Diagnostic::error(
                    "Invalid kube_version",
                    "Expected a version such as \"v1.33.1\".",
                )
                .at("kube_version"),
            );
        }
        found
    }

    async fn read(cx: &Context<Clusters>, config: &Attributes) -> Result<Output, Diagnostic> {
        let options: Options = config.get()?;
        let arguments: ValueArguments = config.get()?;
        let UserValues { values, redactor } = UserValues::new(&arguments, &[], None)?;
        let request = charts::request(config.get()?, config.get()?, Some(&cx.provider))
            .ok_or_else(no_chart)?;
        let post_render = config.get::<PostRenderArguments>()?.read()?;
        let reporter = Reporter::new(cx);
        *reporter.redactor.lock() = redactor;
        let fetched = release::fetch(&cx.provider.charts, &request, Instant::now(), &cx.cancel);
        let fetched = fetched
            .await
            .map_err(|error| reporter.redact(charts::fetch_failure(&error)))?;
        if let Some(warning) = &fetched.warning {
            reporter.warn(charts::fetch_warning(warning));
        }
        let (chart, namespace) = (Arc::clone(&fetched.chart), options.namespace.to_string());
        let shared = cx.provider.charts.shared.clone();
        let rendering = tokio::task::spawn_blocking(move || {
            let release = Release {
                name: options.name.to_string(),
                namespace: options.namespace.to_string(),
                revision: 1,
                is_upgrade: false,
            };
            let cluster = Cluster::offline(options.kube_version.as_deref(), &options.api_versions);
            let unread = charts::unread_values(&chart, &values, arguments.preset, &shared.trees);
            let rendered =
                render::render_sharing(&chart, &values, &release, &cluster, Entropy::Real, shared);
            (rendered, unread)
        });
        let (rendered, unread) = rendering.await.map_err(Diagnostic::bug)?;
        // Before any error, which a mistyped key may have caused.
        if let Some(warning) = unread {
            reporter.warn(warning);
        }
        let mut rendered =
            rendered.map_err(|error| reporter.redact(charts::render_failure(&error)))?;
        if options.include_crds {
            rendered.include_crds();
        }
        let rewriting = cx
            .cancel
            .run_until_cancelled(post_render.apply(rendered, &namespace));
        let rendered = (rewriting.await)
            .ok_or_else(|| Diagnostic::error("Interrupted", "The post-renderer had not finished."))?
            .map_err(|error| reporter.redact(charts::post_render_failure(&error)))?;
        Ok(Output {
            manifest: rendered.printed(false).into(),
            chart_version: fetched.chart.metadata.version.clone(),
            app_version: fetched.chart.metadata.app_version.clone(),
            chart_digest: fetched.digest,
        })
    }
}

fn no_chart() -> Diagnostic {
    Diagnostic::error("Missing chart", "Set `chart` to the chart to render.").at("chart")
}
