//! `kaas_capi_providers`: what `clusterctl init`, `upgrade` and `delete` do.
//!
//! Each provider is a release of plain manifests, so the engine is `crates/release`. `rules/` turns
//! the published files into those manifests and decides what may follow what.

mod apply;
mod call;
mod engine;
mod messages;
mod observe;
mod plan;
mod refresh;
mod rules;
mod schema;
mod source;
mod state;
mod steps;

use async_trait::async_trait;

use self::{
    call::Call,
    schema::{Behaviour, Providers, Settings, Status},
};
use super::{arguments::Timing, clusters::Clusters};
use crate::terraform::{
    Attributes, Context, Diagnostic, Outcome, Plan, Resource, Schema, State, Successor,
};

pub struct CapiProviders;

#[async_trait]
impl Resource<Clusters> for CapiProviders {
    const NAME: &'static str = "kaas_capi_providers";
    type Status = Status;

    fn schema() -> Schema {
        Schema::new(
            "Installs, upgrades and removes Cluster API and its providers in the provider's cluster, as clusterctl does. \
             It is ready when their webhooks answer, so a class in the same apply works.",
        )
        .arguments::<Providers>()
        .arguments::<Settings>()
        .arguments::<Behaviour>()
        .arguments::<Timing>()
    }

    fn validate(config: &Attributes) -> Vec<Diagnostic> {
        Vec::from_iter(call::sources(config).err())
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
        plan::plan(&Call::new(cx, config)?, prior, plan).await
    }

    async fn plan_destroy(cx: &Context<Clusters>, prior: &State<Status>) -> Result<(), Diagnostic> {
        plan::destroy(&Call::new(cx, &prior.arguments)?, &prior.status).await
    }

    async fn create(cx: &Context<Clusters>, planned: &Attributes) -> Outcome<Status> {
        match Call::new(cx, planned) {
            Ok(call) => apply::apply(&call, None).await,
            Err(error) => error.into(),
        }
    }

    async fn update(
        cx: &Context<Clusters>,
        planned: &Attributes,
        prior: &State<Status>,
    ) -> Outcome<Status> {
        match (planned.known(), Call::new(cx, planned)) {
            // The plan found that only `take_ownership`, `keep_on_destroy` or `timeouts` change.
            (Ok(Some(status)), _) => Outcome::Done(status),
            (Ok(None), Ok(call)) => apply::apply(&call, Some(prior)).await,
            (Err(error), _) | (_, Err(error)) => error.into(),
        }
    }

    async fn delete(
        cx: &Context<Clusters>,
        prior: &State<Status>,
        successor: Successor,
    ) -> Result<(), Diagnostic> {
        apply::delete(&Call::new(cx, &prior.arguments)?, &prior.status, successor).await
    }

    async fn import(cx: &Context<Clusters>, id: &str) -> Result<State<Status>, Diagnostic> {
        refresh::import(cx, id).await
    }
}
