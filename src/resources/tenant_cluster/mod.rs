//! `kaas_tenant_cluster`: a Cluster, from a class or from manifests.

mod desired;
mod model;
mod rollout;
mod rules;

use std::time::Duration;

use async_trait::async_trait;
use capi::api::{ApiVersion, cluster};
use manifest::{Id, Object, diff};
use tokio::time::Instant;

use self::{
    model::{Documents, Metadata, Name, Protection, Status, Topology, Variables, Waiting},
    rollout::Rollout,
};
use super::{
    arguments::{Adoption, Operation, Placement, Timing},
    clusters::{self, Clusters, Tenant},
    fleet::{
        self, Failure, Job, Owner, Record, Refreshed, Role, Standing, Survey,
        converge::{self, Course, Intent, Written},
        removal::{self, Target},
    },
    ownership, report,
};
use crate::terraform::{
    Attributes, Context, Diagnostic, Outcome, Plan, Resource, Schema, State, Successor,
};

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
        .arguments::<Variables>()
        .arguments::<Documents>()
        .arguments::<Metadata>()
        .arguments::<Waiting>()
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
        let Some(job) = Job::start(cx, state.status.owner(), &state.arguments, Operation::Read)?
        else {
            return Ok(Some(state));
        };
        let exists = job.conclude("read", refresh(&job, &mut state).await)?;
        Ok(exists.then_some(state))
    }

    async fn plan(
        cx: &Context<Clusters>,
        config: &Attributes,
        prior: Option<&State<Status>>,
        plan: &mut Plan,
    ) -> Result<(), Diagnostic> {
        if let Some(prior) = prior {
            if plan.replaces() {
                return Self::plan_destroy(cx, prior).await;
            }
            if !plan_update(cx, config, prior, plan) {
                return Ok(());
            }
        }
        let Some(owner) = model::owner(config)? else {
            return Ok(());
        };
        let Some(mut job) = Job::for_plan(cx, owner, config, prior.is_none())? else {
            return Ok(());
        };
        let result = foresee(&mut job, config, prior, plan).await;
        job.conclude_plan(prior.is_none(), result)
    }

    async fn plan_destroy(cx: &Context<Clusters>, prior: &State<Status>) -> Result<(), Diagnostic> {
        let Some(job) = Job::start(cx, prior.status.owner(), &prior.arguments, Operation::Read)?
        else {
            return guard(prior, None);
        };
        let root = job.conclude("plan to delete", job.root().await.map_err(Failure::from))?;
        match root.filter(|root| prior.status.holding().standing(root) == Standing::Held) {
            Some(root) => guard(prior, Some(&root)),
            None => Ok(()),
        }
    }

    async fn create(cx: &Context<Clusters>, planned: &Attributes) -> Outcome<Status> {
        write(cx, planned, None).await.unwrap_or_else(Outcome::from)
    }

    async fn update(
        cx: &Context<Clusters>,
        planned: &Attributes,
        prior: &State<Status>,
    ) -> Outcome<Status> {
        write(cx, planned, Some(&prior.status))
            .await
            .unwrap_or_else(Outcome::from)
    }

    async fn delete(
        cx: &Context<Clusters>,
        prior: &State<Status>,
        successor: Successor,
    ) -> Result<(), Diagnostic> {
        let job = Job::new(
            cx,
            prior.status.owner(),
            &prior.arguments,
            Operation::Delete,
        )?;
        job.conclude("delete", remove(&job, prior, successor).await)
    }

    async fn import(cx: &Context<Clusters>, id: &str) -> Result<State<Status>, Diagnostic> {
        let job = Job::new(
            cx,
            Owner::imported(Role::Tenant, id)?,
            &Attributes::empty(),
            Operation::Read,
        )?;
        let written = job.conclude("import", converge::import(&job).await)?;
        let describe =
            |root| desired::imported(root).with("deletion_protection", Record::on(root).protected);
        let arguments = written.root.as_ref().map(describe).unwrap_or_default();
        let mut status = new_status(&job.owner.id, written, false);
        status.cluster_ca_certificate = authority(&job).await;
        Ok(State::new(arguments, status))
    }
}

fn new_status(id: &Id, written: Written, unfinished: bool) -> Status {
    Status {
        id: id.clone(),
        uid: written.root.as_ref().map(|root| root.uid().to_owned()),
        endpoint: written.root.as_ref().and_then(cluster::endpoint),
        cluster_ca_certificate: None,
        templates: written.templates,
        drift: Vec::new(),
        owner_token: written.token,
        unfinished,
    }
}

/// The cluster's CA, if its kubeconfig can be read now. A later refresh tries again.
async fn authority(job: &Job<'_>) -> Option<String> {
    let brief = job.session.until(
        job.session
            .deadline()
            .min(Instant::now() + Duration::from_secs(15)),
    );
    match clusters::tenant_kubeconfig(&brief, &job.owner.id).await {
        Ok(Tenant::Reachable(kubeconfig)) => kubeconfig.settings.cluster.authority,
        Ok(Tenant::Gone | Tenant::NoKubeconfig) | Err(_) => None,
    }
}

/// Returns whether anything is left of the tenant.
async fn refresh(job: &Job<'_>, state: &mut State<Status>) -> Result<bool, Failure> {
    let wanted = desired::wanted(&state.arguments, &job.owner.id, job.api_version().await?)?;
    let status = &mut state.status;
    match Survey::refresh(job, wanted.as_ref(), status.holding(), status.unfinished).await? {
        Refreshed::Gone => return Ok(false),
        Refreshed::Lost { drift } => status.drift = drift,
        Refreshed::Unjudged => status.drift.clear(),
        Refreshed::Found(survey) => {
            let mut drift = survey.drift();
            if drift.is_empty()
                && wanted.is_some_and(|wanted| wanted.protected != survey.record.protected)
            {
                drift.push(format!("{}: deletion protection", job.owner));
            }
            let retired: Vec<_> = survey.retired(&job.owner).cloned().collect();
            if !retired.is_empty() && rollout::is_settled(job).await? {
                drift.extend(
                    removal::unreferenced(job, retired)
                        .await?
                        .iter()
                        .map(|part| format!("{part}: no longer used")),
                );
            }
            status.drift = report::drift_attribute(drift);
            let Some(root) = survey.root() else {
                return Ok(true);
            };
            let is_same = status.uid.as_deref() == Some(root.uid());
            if cluster::is_initialized(root)
                && (status.cluster_ca_certificate.is_none() || !is_same)
            {
                status.cluster_ca_certificate = authority(job).await;
            }
            status.uid = Some(root.uid().to_owned());
            status.endpoint = cluster::endpoint(root);
        }
    }
    Ok(true)
}

/// Refines the plan for a tenant that stays, and returns whether anything of the cluster itself may be written.
fn plan_update(
    cx: &Context<Clusters>,
    config: &Attributes,
    prior: &State<Status>,
    plan: &mut Plan,
) -> bool {
    let (status, before) = (&prior.status, &prior.arguments);
    let needs_repair = !status.drift.is_empty() || status.unfinished;
    if !plan.is_change() && !needs_repair {
        return false;
    }
    plan.update();
    plan.set("drift", [""; 0]);
    plan.set("unfinished", false);
    if fleet::is_lost(&status.owner(), &status.drift) {
        for name in ["id", "uid", "endpoint", "cluster_ca_certificate"] {
            plan.after_apply(name);
        }
        let detail = "It is gone or being deleted, while parts of it are left. The plan shows an update, which waits until it is gone and \
                      then makes a new, empty cluster. To finish the deletion instead, destroy it.";
        cx.warn(Diagnostic::warning(
            format!("{} will be created again", status.owner()),
            detail,
        ));
    }
    let is_same = config.same::<Topology>(before)
        && config.same::<Variables>(before)
        && config.same::<Metadata>(before);
    if config.same::<Documents>(before) && !needs_repair {
        plan.keep("templates");
        return !is_same;
    }
    true
}

async fn foresee(
    job: &mut Job<'_>,
    config: &Attributes,
    prior: Option<&State<Status>>,
    plan: &mut Plan,
) -> Result<(), Failure> {
    // A `-replace` shows only here, as a create of something that exists.
    if prior.is_none()
        && job
            .root()
            .await?
            .is_some_and(|root| Record::on(&root).protected && !root.is_terminating())
    {
        let mut error = protected(&job.owner);
        error
            .detail
            .push_str(" To manage it from another state, import it.");
        return Err(error.into());
    }
    let wanted = desired::wanted(config, &job.owner.id, job.api_version().await?)?;
    let Some((wanted, adoption)) = wanted.zip(config.known::<Adoption>()?) else {
        return Ok(());
    };
    job.conceal(&wanted);
    let steps = Rollout {
        goal: None,
        is_from_class: config.is_null("manifests"),
        is_whole: desired::is_whole(config)?,
    };
    let intent = prior.map_or(Intent::Create, |prior| {
        Intent::Update(prior.status.holding(), &prior.status.drift)
    });
    let survey = Survey::take(job, &wanted).await?;
    Course {
        job,
        wanted: &wanted,
        adoption: &adoption,
        intent,
        steps: &steps,
    }
    .foresee(&survey)
    .await?;
    // Which templates of an import keep their names depends on what is live at apply.
    if prior.is_some() && (survey.record.token.is_some() || steps.is_from_class) {
        plan.set("templates", survey.wanted.template_names());
    }
    // Terraform shows a create, so only this says what becomes of the cluster that is there.
    if let Some(live) = survey
        .root()
        .filter(|_| prior.is_none() && adoption.take_ownership && steps.is_from_class)
        && let Some(as_it_is) = desired::as_it_is(live, &job.owner.id)?
    {
        let changes = diff::changed_fields(as_it_is.json(), wanted.bundle.root.json());
        if !changes.is_empty() {
            let detail = format!(
                "These fields differ, and what the configuration leaves out is removed:\n{}",
                report::bullets(changes)
            );
            job.cx.warn(Diagnostic::warning(
                format!("Taking over {} changes it", job.owner),
                detail,
            ));
        }
    }
    let repointed = survey.repointed();
    if (prior.is_some() || adoption.take_ownership) && !repointed.is_empty() {
        let detail = format!("These get a new template:\n{}", report::bullets(repointed));
        job.cx.warn(Diagnostic::warning(
            format!("This edit of {} will replace machines", job.owner),
            detail,
        ));
    }
    Ok(())
}

async fn write(
    cx: &Context<Clusters>,
    planned: &Attributes,
    prior: Option<&Status>,
) -> Result<Outcome<Status>, Diagnostic> {
    let unknown = || Diagnostic::bug("An argument is unknown during apply.");
    let intent = prior.map_or(Intent::Create, |prior| {
        Intent::Update(prior.holding(), &prior.drift)
    });
    let mut job = Job::new(
        cx,
        model::owner(planned)?.ok_or_else(unknown)?,
        planned,
        intent.operation(),
    )?;
    let version = job
        .api_version()
        .await
        .map_err(|error| job.worded("write", &error))?;
    let wanted = desired::wanted(planned, &job.owner.id, version)?.ok_or_else(unknown)?;
    job.conceal(&wanted);
    let steps = Rollout {
        goal: planned.get::<Waiting>()?.wait_for.goal(),
        is_from_class: planned.is_null("manifests"),
        is_whole: true,
    };
    let course = Course {
        job: &job,
        wanted: &wanted,
        adoption: &planned.get()?,
        intent,
        steps: &steps,
    };
    let mut outcome = course
        .outcome(|written, unfinished| new_status(&job.owner.id, written, unfinished))
        .await;
    if let Outcome::Done(status) = &mut outcome {
        // The plan promised these. If they have changed, the next refresh shows it.
        if let Some(prior) = prior.filter(|prior| !fleet::is_lost(&job.owner, &prior.drift)) {
            status.endpoint = prior.endpoint.clone().or(status.endpoint.take());
            status
                .cluster_ca_certificate
                .clone_from(&prior.cluster_ca_certificate);
        }
        if status.cluster_ca_certificate.is_none() && status.endpoint.is_some() {
            status.cluster_ca_certificate = authority(&job).await;
        }
    }
    Ok(outcome)
}

fn protected(owner: &Owner) -> Diagnostic {
    let detail = "It cannot be destroyed, renamed or replaced. To do that, first apply `deletion_protection = false` by itself.";
    Diagnostic::error(format!("{owner} has deletion protection"), detail).at("deletion_protection")
}

/// Refuses to delete a cluster that is protected or paused. `root` is `None` if it cannot be read.
fn guard(prior: &State<Status>, root: Option<&Object>) -> Result<(), Diagnostic> {
    let owner = prior.status.owner();
    if root.is_some_and(Object::is_terminating) {
        return Ok(());
    }
    // An unfinished create is planned as a replacement, which could never turn the protection off.
    let is_asked =
        prior.arguments.get::<Protection>()?.deletion_protection && !prior.status.unfinished;
    if is_asked || root.is_some_and(|root| Record::on(root).protected) {
        return Err(protected(&owner));
    }
    if root.is_some_and(cluster::is_paused) {
        let detail = "Cluster API would accept the delete and then do nothing, and `clusterctl move` may be moving it. \
                      Unset its spec.paused and its cluster.x-k8s.io/paused annotation first.";
        return Err(Diagnostic::error(format!("{owner} is paused"), detail));
    }
    Ok(())
}

async fn remove(job: &Job<'_>, prior: &State<Status>, successor: Successor) -> Result<(), Failure> {
    let holding = prior.status.holding();
    let is_resumed = ownership::is_resumed(prior.status.unfinished, successor);
    let Target::Ours(root) = removal::target(job, holding, is_resumed).await? else {
        return Ok(());
    };
    if root.is_some() {
        guard(prior, root.as_ref())?;
    }
    let wanted = desired::wanted(&prior.arguments, &job.owner.id, ApiVersion::V1Beta2)?;
    removal::remove(job, root.as_ref(), wanted.as_ref(), holding).await
}
