//! `kaas_cni_release`: a Helm release that no interruption can strand.
//!
//! The engine is `crates/release`. Here its input is read from Terraform, and its outcome told.

mod apply;
pub(super) mod call;
mod config;
pub(super) mod drift;
pub(super) mod fault;
mod gates;
mod import;
mod inputs;
mod marks;
pub(super) mod messages;
mod outside;
mod plan;
mod preview;
mod refresh;
mod review;
pub(super) mod schema;
mod state;

use async_trait::async_trait;

use self::{
    review::ReviewArguments,
    schema::{
        Behaviour, DriftArguments, Manifests, Placement, Revising, Status, Switches,
        TargetArguments, WriteOnly,
    },
};
use super::{
    arguments::{Adoption, Timing},
    charts::{
        self, ChartSource, Name, PostRenderArguments, RepositoryAccess, UserValues, ValueArguments,
    },
    clusters::Clusters,
};
use crate::terraform::{
    Attributes, Context, Diagnostic, Moved, Outcome, Plan, Resource, Schema, State, Successor,
};

pub struct CniRelease;

#[async_trait]
impl Resource<Clusters> for CniRelease {
    const NAME: &'static str = "kaas_cni_release";
    type Status = Status;

    fn schema() -> Schema {
        let schema = Schema::new(
            "Installs a chart, plain manifests or both as a Helm release: a CNI first, then whatever else a cluster needs. \
             It waits until the release is ready, and any interrupted apply can simply be run again.",
        )
        .arguments::<Name>()
        .arguments::<Placement>()
        .arguments::<TargetArguments>()
        .arguments::<ChartSource>()
        .arguments::<RepositoryAccess>()
        .arguments::<ValueArguments>()
        .arguments::<PostRenderArguments>()
        .arguments::<WriteOnly>()
        .arguments::<Manifests>()
        .arguments::<Behaviour>()
        .arguments::<Revising>()
        .arguments::<Switches>()
        .arguments::<DriftArguments>()
        .arguments::<ReviewArguments>()
        .arguments::<Adoption>()
        .arguments::<Timing>();
        gates::schema(schema)
    }

    fn validate(config: &Attributes) -> Vec<Diagnostic> {
        let mut found = charts::validate(config);
        found.extend(gates::validate(config));
        if config.is_set("tenant") && config.is_set("kubernetes") {
            let detail = "`tenant` and `kubernetes` both say where to install. Keep one of them.";
            found.push(Diagnostic::error("Conflicting targets", detail).at("kubernetes"));
        }
        if config.is_set("tenant_host") && config.is_null("tenant") {
            found.push(
                Diagnostic::error(
                    "Missing tenant",
                    "`tenant_host` has no effect without `tenant`.",
                )
                .at("tenant_host"),
            );
        }
        if let Ok(Some(TargetArguments {
            tenant_host: Some(host),
            ..
        })) = config.known()
        {
            let mut cluster = apiserver::connect::Cluster {
                server: "tenant".into(),
                ..Default::default()
            };
            let invalid = |error: apiserver::connect::Invalid| {
                Diagnostic::error(
                    "Invalid tenant_host",
                    super::report::sentence(&error.to_string()),
                )
                .at("tenant_host")
            };
            found.extend(cluster.redirect(&host).err().map(invalid));
        }
        if config.is_set("drifted") {
            let detail =
                "Only a refresh sets it. To leave drift alone, use `on_drift = \"report\"`.";
            found.push(Diagnostic::error("`drifted` cannot be set", detail).at("drifted"));
        }
        if let Ok(Some(TargetArguments {
            kubernetes: Some(connection),
            ..
        })) = config.known()
        {
            found.extend(
                connection
                    .check()
                    .into_iter()
                    .map(|fault| fault.within("kubernetes")),
            );
        }
        if let Ok(Some(WriteOnly { set_wo, .. })) = config.known() {
            found.extend(UserValues::new(&ValueArguments::default(), &set_wo, None).err());
        }
        if let Ok(Some(manifests)) = config.known() {
            found.extend(config::objects_of(&manifests).err());
        }
        if config.is_null("chart") {
            found.extend(without_chart(config));
        }
        found
    }

    async fn read(
        cx: &Context<Clusters>,
        state: State<Status>,
    ) -> Result<Option<State<Status>>, Diagnostic> {
        refresh::read(cx, state).await
    }

    async fn plan(
        cx: &Context<Clusters>,
        config: &Attributes,
        prior: Option<&State<Status>>,
        plan: &mut Plan,
    ) -> Result<(), Diagnostic> {
        Box::pin(plan::plan(cx, config, prior, plan)).await
    }

    async fn plan_destroy(cx: &Context<Clusters>, prior: &State<Status>) -> Result<(), Diagnostic> {
        apply::check_bound(prior)?;
        preview::uninstall(cx, prior).await.map(drop)
    }

    async fn create(cx: &Context<Clusters>, planned: &Attributes) -> Outcome<Status> {
        Box::pin(apply::apply(cx, planned, None))
            .await
            .unwrap_or_else(Into::into)
    }

    async fn update(
        cx: &Context<Clusters>,
        planned: &Attributes,
        prior: &State<Status>,
    ) -> Outcome<Status> {
        match planned.known::<Status>() {
            // The plan found that only settings change.
            Ok(Some(_)) => Outcome::Untouched,
            Ok(None) => Box::pin(apply::apply(cx, planned, Some(prior)))
                .await
                .unwrap_or_else(Into::into),
            Err(error) => error.into(),
        }
    }

    async fn delete(
        cx: &Context<Clusters>,
        prior: &State<Status>,
        successor: Successor,
    ) -> Result<(), Diagnostic> {
        apply::delete(cx, prior, successor).await
    }

    async fn import(cx: &Context<Clusters>, id: &str) -> Result<State<Status>, Diagnostic> {
        import::import(cx, id).await
    }

    fn moved(from: Moved) -> Result<State<Status>, Diagnostic> {
        import::moved(&from)
    }
}

fn without_chart(config: &Attributes) -> Option<Diagnostic> {
    if config.is_null("manifests") {
        return Some(
            Diagnostic::error("Nothing to install", "Set `chart`, `manifests` or both.")
                .at("chart"),
        );
    }
    let idle = [
        "repository",
        "version",
        "preset",
        "keyring",
        "postrender",
        "patches",
    ]
    .into_iter()
    .find(|attribute| config.is_set(attribute))?;
    Some(
        Diagnostic::error(
            "Missing chart",
            format!("`{idle}` has no effect without `chart`."),
        )
        .at(idle),
    )
}
