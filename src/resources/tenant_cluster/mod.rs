//! `kaas_tenant_cluster`: a Cluster, from a class or from manifests.

mod rules;
mod schema;
mod state;

use std::time::Duration;

use async_trait::async_trait;
use capi::{
    api::{
        cluster, is_same_version,
        topology::{Metadata, Topology},
    },
    lifecycle::{Drift, Record, Role, check_replacement, plan::destroy::guard, running_version},
};
use manifest::{Json, Object, drift::ObjectDrift};

use self::schema::{Documents, FreeForm, Name, Status, Waiting};
use super::{
    arguments::{Adoption, Operation, Placement, Timing},
    clusters::{self, Clusters, Tenant},
    fleet::{
        self, Call, Kind, messages,
        state::{Budget, Protection},
    },
};
use crate::terraform::{
    Attributes, Context, Diagnostic, Outcome, Plan, Resource, Schema, State, Successor,
};

const TENANT: Kind = Kind {
    role: Role::Tenant,
    spec: state::spec,
};

/// A private note: the digest of the last apply, from before the arguments followed an outside change.
const APPLIED: &str = "applied";

pub struct TenantCluster;

#[async_trait]
impl Resource<Clusters> for TenantCluster {
    const NAME: &'static str = "kaas_tenant_cluster";
    type Status = Status;

    fn schema() -> Schema {
        Schema::new(
            "A Cluster API cluster, made from a ClusterClass or from manifests. An update returns once its rollout has \
             finished, a failed create is resumed, and admin credentials are never stored.",
        )
        .arguments::<Name>()
        .arguments::<Placement>()
        .arguments::<Topology>()
        .arguments::<FreeForm>()
        .arguments::<Documents>()
        .arguments::<Metadata>()
        .arguments::<Waiting>()
        .arguments::<Budget>()
        .arguments::<Protection>()
        .arguments::<Adoption>()
        .arguments::<Timing>()
    }

    fn validate(config: &Attributes) -> Vec<Diagnostic> {
        rules::validate(config)
    }

    async fn read(
        cx: &Context<Clusters>,
        mut state: State<Status>,
    ) -> Result<Option<State<Status>>, Diagnostic> {
        // Once more after following the cluster, to see what drift is left.
        for _ in 0..2 {
            let Some(call) = TENANT.start(cx, &state.arguments, Operation::Read)? else {
                return Ok(Some(state));
            };
            let (status, applied) = (&mut state.status, state.private.get(APPLIED));
            let uid = status.root.uid.clone();
            let Some(refreshed) = call.read(&mut status.root, applied).await? else {
                return Ok(None);
            };
            let Some(root) = &refreshed.root else {
                return Ok(Some(state));
            };
            update_status(&call, root, uid == status.root.uid, status).await;
            let is_edited = |drift: &Drift| matches!(drift, Drift::Object(ObjectDrift::Field(..)));
            let followed = state::followed(&state.arguments, root)?;
            let Some(followed) = followed.filter(|_| refreshed.drift.iter().any(is_edited)) else {
                return Ok(Some(state));
            };
            // The plan now shows the outside change as one of arguments, where `ignore_changes` can reach it.
            if let Some(applied) = Record::on(root).applied
                && !refreshed.drift.contains(&Drift::Unapplied)
            {
                state.private.insert(APPLIED.to_owned(), applied);
            }
            drop(call);
            state.arguments = followed;
        }
        Ok(Some(state))
    }

    async fn plan(
        cx: &Context<Clusters>,
        config: &Attributes,
        state: Option<&State<Status>>,
        plan: &mut Plan,
    ) -> Result<(), Diagnostic> {
        let Some(state) = state else {
            return TENANT.preview(cx, config, None, plan).await;
        };
        if plan.replaces() {
            Self::plan_destroy(cx, state).await?;
            if let Some(call) = TENANT.start(cx, &state.arguments, Operation::Read)? {
                let verdict = check_replacement(&call.engine, fleet::state::limit(config)?).await;
                call.conclude("plan to replace", verdict)?;
            }
            return Ok(());
        }
        let (status, before) = (&state.status.root, &state.arguments);
        let prior = status.prior(Role::Tenant, before)?;
        let is_lost = prior.is_lost();
        if is_lost {
            plan.after_apply("endpoint");
            plan.after_apply("cluster_ca_certificate");
            cx.warn(messages::will_be_created_again(&status.owner(Role::Tenant)));
        }
        let is_same = config.same::<Topology>(before)
            && config.same::<FreeForm>(before)
            && config.same::<Metadata>(before);
        let is_rewritten =
            fleet::state::plan_update(plan, &prior, config.same::<Documents>(before));
        if is_rewritten || !is_same {
            let prior = TENANT.with_documents(prior, before)?;
            TENANT.preview(cx, config, Some(&prior), plan).await?;
        }
        let wanted = config
            .known::<Topology>()?
            .and_then(|t| t.kubernetes_version);
        let running = state.status.running_version.as_deref().filter(|_| !is_lost);
        let stays = running.is_some_and(|running| match wanted {
            Some(wanted) => is_same_version(running, &wanted.to_string()),
            None => !is_rewritten && config.is_set("manifests"),
        });
        if stays {
            plan.keep("running_version");
        }
        Ok(())
    }

    async fn plan_destroy(cx: &Context<Clusters>, state: &State<Status>) -> Result<(), Diagnostic> {
        let status = &state.status.root;
        let prior = status.prior(Role::Tenant, &state.arguments)?;
        let Some(call) = TENANT.start(cx, &state.arguments, Operation::Read)? else {
            return guard(&prior, None)
                .map_err(|_| messages::protected(&status.owner(Role::Tenant)));
        };
        let root = call.engine.root().await;
        let verdict = root.and_then(|root| root.map_or(Ok(()), |root| guard(&prior, Some(&root))));
        call.conclude("plan to delete", verdict)
    }

    async fn create(cx: &Context<Clusters>, planned: &Attributes) -> Outcome<Status> {
        write(cx, planned, None).await.unwrap_or_else(Outcome::from)
    }

    async fn update(
        cx: &Context<Clusters>,
        planned: &Attributes,
        state: &State<Status>,
    ) -> Outcome<Status> {
        write(cx, planned, Some(state))
            .await
            .unwrap_or_else(Outcome::from)
    }

    async fn delete(
        cx: &Context<Clusters>,
        state: &State<Status>,
        successor: Successor,
    ) -> Result<(), Diagnostic> {
        let call = TENANT.connect(cx, &state.arguments, Operation::Delete)?;
        call.delete(&state.status.root, successor).await
    }

    async fn import(cx: &Context<Clusters>, id: &str) -> Result<State<Status>, Diagnostic> {
        let arguments = fleet::state::imported(id)?;
        let call = TENANT.connect(cx, &arguments, Operation::Read)?;
        let written = call.import().await?;
        let mut status = state::status(&call.engine.owner, &written, false);
        status.cluster_ca_certificate = authority(&call).await;
        Ok(State::new(
            written.root.iter().fold(arguments, state::imported),
            status,
        ))
    }
}

async fn write(
    cx: &Context<Clusters>,
    planned: &Attributes,
    state: Option<&State<Status>>,
) -> Result<Outcome<Status>, Diagnostic> {
    let prior = state.map(
        |State {
             arguments, status, ..
         }| {
            TENANT.with_documents(status.root.prior(Role::Tenant, arguments)?, arguments)
        },
    );
    let prior = prior.transpose()?;
    let operation = state.map_or(Operation::Create, |_| Operation::Update);
    let call = TENANT.connect(cx, planned, operation)?;
    let mut outcome = call.write(prior.as_ref(), state::status).await;
    if let Outcome::Done(status) = &mut outcome {
        // The plan promised these. If they have changed, the next refresh shows it.
        if let Some((state, _)) = state.zip(prior).filter(|(_, prior)| !prior.is_lost()) {
            let before = state.status.clone();
            status.endpoint = before.endpoint.or(status.endpoint.take());
            status.cluster_ca_certificate = before.cluster_ca_certificate;
        }
        if status.cluster_ca_certificate.is_none() && status.endpoint.is_some() {
            status.cluster_ca_certificate = authority(&call).await;
        }
        status.running_version = match state.filter(|_| planned.is_set("running_version")) {
            Some(state) => state.status.running_version.clone(),
            None => match call.engine.root().await {
                Ok(Some(root)) => running_version(&call.engine, &root, true).await,
                Ok(None) | Err(_) => None,
            },
        };
    }
    Ok(outcome)
}

/// Takes what a refresh can learn from the root, and reads only what may have changed.
async fn update_status(call: &Call<'_>, root: &Object, is_same_root: bool, status: &mut Status) {
    let is_known = status.cluster_ca_certificate.is_some() && is_same_root;
    if cluster::is_initialized(root) && !is_known {
        status.cluster_ca_certificate = authority(call).await;
    }
    status.endpoint = cluster::endpoint(root);
    let has_arrived = |running: &str| is_same_version(running, root.text("/spec/topology/version"));
    if !(is_same_root && status.running_version.as_deref().is_some_and(has_arrived)) {
        let running = running_version(&call.engine, root, false).await;
        status.running_version = running.or(status.running_version.take());
    }
}

/// The cluster's CA, if its kubeconfig can be read now. A later refresh tries again.
async fn authority(Call { engine, .. }: &Call<'_>) -> Option<String> {
    let brief = engine.session.within(Duration::from_secs(15));
    match clusters::tenant_kubeconfig(&brief, &engine.owner.id).await {
        Ok(Tenant::Reachable(kubeconfig)) => kubeconfig.settings.cluster.authority,
        Ok(Tenant::Gone | Tenant::NoKubeconfig) | Err(_) => None,
    }
}
