//! `kaas_cluster_class`: a ClusterClass and its templates.

mod rules;
mod schema;
mod state;

use async_trait::async_trait;
use capi::{
    api::checks,
    lifecycle::{Role, class_documents},
};

use self::schema::{Documents, Name, Staging, Waiting};
use super::{
    arguments::{Adoption, Operation, Placement, Timing},
    clusters::Clusters,
    fleet::{
        self, Kind, messages,
        state::{Budget, Status},
    },
};
use crate::terraform::{
    Attributes, Context, Diagnostic, Outcome, Plan, Resource, Schema, State, Successor,
};

const CLASS: Kind = Kind {
    role: Role::Class,
    spec: state::spec,
};

pub struct ClusterClass;

#[async_trait]
impl Resource<Clusters> for ClusterClass {
    const NAME: &'static str = "kaas_cluster_class";
    type Status = Status;

    fn schema() -> Schema {
        Schema::new(
            "A Cluster API ClusterClass with its templates. Each template is named after its content, so an edit \
             creates a new one, points the class at it, waits for the rollout and removes the old one.",
        )
        .arguments::<Name>()
        .arguments::<Placement>()
        .arguments::<Documents>()
        .arguments::<Waiting>()
        .arguments::<Staging>()
        .arguments::<Budget>()
        .arguments::<Adoption>()
        .arguments::<Timing>()
    }

    fn validate(config: &Attributes) -> Vec<Diagnostic> {
        let problems = match CLASS.stored_spec(config) {
            Ok(spec) => spec.map(|spec| checks::documents(&spec.bundle)),
            Err(error) => return vec![error],
        };
        let errors = problems
            .iter()
            .flatten()
            .map(|problem| messages::in_manifests(&problem.text));
        let parsed = state::documents(config).ok().flatten();
        let warnings = parsed.iter().flat_map(messages::remarks);
        errors
            .chain(rules::rollout(config))
            .chain(warnings)
            .collect()
    }

    async fn read(
        cx: &Context<Clusters>,
        mut state: State<Status>,
    ) -> Result<Option<State<Status>>, Diagnostic> {
        let exists = match CLASS.start(cx, &state.arguments, Operation::Read)? {
            Some(call) => call.read(&mut state.status, None).await?.is_some(),
            None => true,
        };
        Ok(exists.then_some(state))
    }

    async fn plan(
        cx: &Context<Clusters>,
        config: &Attributes,
        state: Option<&State<Status>>,
        plan: &mut Plan,
    ) -> Result<(), Diagnostic> {
        let Some(state) = state else {
            return CLASS.preview(cx, config, None, plan).await;
        };
        let prior = state.status.prior(Role::Class, &state.arguments)?;
        let is_same = config.same::<Documents>(&state.arguments);
        if !plan.replaces() && fleet::state::plan_update(plan, &prior, is_same) {
            let prior = CLASS.with_documents(prior, &state.arguments)?;
            CLASS.preview(cx, config, Some(&prior), plan).await?;
        }
        Ok(())
    }

    async fn create(cx: &Context<Clusters>, planned: &Attributes) -> Outcome<Status> {
        let outcome = async {
            let call = CLASS.connect(cx, planned, Operation::Create)?;
            Ok::<_, Diagnostic>(call.write(None, Status::new).await)
        };
        outcome.await.unwrap_or_else(Outcome::from)
    }

    async fn update(
        cx: &Context<Clusters>,
        planned: &Attributes,
        state: &State<Status>,
    ) -> Outcome<Status> {
        let outcome = async {
            let prior = state.status.prior(Role::Class, &state.arguments)?;
            let prior = CLASS.with_documents(prior, &state.arguments)?;
            let call = CLASS.connect(cx, planned, Operation::Update)?;
            Ok::<_, Diagnostic>(call.write(Some(&prior), Status::new).await)
        };
        outcome.await.unwrap_or_else(Outcome::from)
    }

    async fn delete(
        cx: &Context<Clusters>,
        state: &State<Status>,
        successor: Successor,
    ) -> Result<(), Diagnostic> {
        let call = CLASS.connect(cx, &state.arguments, Operation::Delete)?;
        call.delete(&state.status, successor).await
    }

    async fn import(cx: &Context<Clusters>, id: &str) -> Result<State<Status>, Diagnostic> {
        let arguments = fleet::state::imported(id)?;
        let call = CLASS.connect(cx, &arguments, Operation::Read)?;
        let written = call.import().await?;
        let status = Status::new(&call.engine.owner, &written, false);
        let documents = match &written.root {
            Some(class) => call.conclude("import", class_documents(&call.engine, class).await)?,
            None => None,
        };
        Ok(State::new(
            arguments.clone().with("manifests", documents),
            status,
        ))
    }
}
