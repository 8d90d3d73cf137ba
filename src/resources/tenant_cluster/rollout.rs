//! Checking and writing a tenant, and waiting for what that sets off.

use apiserver::{Error, Patch};
use async_trait::async_trait;
use capi::api::{
    GROUP,
    checks::{self, Problem, Subject},
    class, cluster, owners,
    readiness::{self, Goal},
};
use manifest::{Json, Object, ObjectRef};
use serde_json::json;

use super::{desired, rules};
use crate::{
    resources::fleet::{
        Failure, Job, MANAGER, Survey, Writer,
        converge::Steps,
        diagnose, forecast,
        preflight::{self, Phase},
        watch,
    },
    terraform::Diagnostic,
};

pub struct Rollout {
    /// For a create. `None` also keeps an update from waiting.
    pub goal: Option<Goal>,
    /// Whether arguments describe the Cluster, and not manifests.
    pub is_from_class: bool,
    /// Whether all arguments are known.
    pub is_whole: bool,
}

/// The class that a tenant will meet.
struct Class {
    object: Object,
    control_plane: Option<Object>,
    /// This plan changes it, so the server would check the tenant by an older one.
    is_planned: bool,
}

impl Class {
    async fn of(job: &Job<'_>, cluster: &Object, phase: Phase) -> Result<Option<Self>, Error> {
        let Some(key) = cluster::class_of(cluster) else {
            return Ok(None);
        };
        let planned = forecast::planned(&job.session, &key).filter(|_| phase == Phase::Plan);
        let object = match &planned {
            Some(planned) => Some(planned.root.clone()),
            None => {
                job.session
                    .get(&ObjectRef::new(
                        cluster.api_version(),
                        &key.kind,
                        &key.namespace,
                        &key.name,
                    ))
                    .await?
            }
        };
        let Some(object) = object else {
            return Ok(None);
        };
        let mut control_plane = None;
        if let Some(template) = class::control_plane_template(&object)
            .filter(|_| checks::has_even_control_plane(cluster))
        {
            control_plane = planned
                .as_ref()
                .and_then(|planned| planned.get(&template.target))
                .cloned();
            if control_plane.is_none() {
                control_plane = watch::get_target(&job.session, &template).await?;
            }
        }
        Ok(Some(Self {
            object,
            control_plane,
            is_planned: planned.is_some(),
        }))
    }
}

/// Variables on the live Cluster that its class no longer defines. While they are there, every write is refused.
pub struct Wedged(Vec<String>);

#[async_trait]
impl Steps for Rollout {
    type Checked = Wedged;

    async fn check(&self, job: &Job<'_>, survey: &Survey, phase: Phase) -> Result<Wedged, Failure> {
        let (owner, root) = (&job.owner, &survey.wanted.root);
        preflight::references(job, &survey.wanted).await?;
        // One who may write a cluster need not be allowed to read its class. The server then checks alone.
        let (class, is_hidden) = match Class::of(job, root, phase).await {
            Err(error) if error.is(403) => (None, true),
            other => (other?, false),
        };
        let may_skip = is_hidden
            || class
                .as_ref()
                .is_some_and(|class| class::plans_upgrades(&class.object));
        let problems = checks::transition(&survey.wanted, &survey.live, may_skip);
        if !problems.is_empty() {
            return Err(rules::diagnostic(
                format!("{owner} cannot make this change"),
                &problems,
                self.is_from_class,
            )
            .into());
        }
        let mut problems = match (&class, cluster::class_of(root)) {
            (Some(class), _) => {
                checks::against_class(root, &class.object, class.control_plane.as_ref())
            }
            (None, Some(key)) if !is_hidden => vec![Problem {
                subject: Subject::Class,
                text: format!("there is no ClusterClass {}/{}", key.namespace, key.name),
            }],
            (None, _) => Vec::new(),
        };
        problems.retain(|problem| self.is_whole || problem.subject != Subject::Variables);
        if !problems.is_empty() {
            phase.object(
                job,
                rules::diagnostic(
                    format!("{owner} does not fit its class"),
                    &problems,
                    self.is_from_class,
                ),
            )?;
        }
        let held = survey
            .root()
            .map(cluster::variables)
            .unwrap_or_default()
            .iter()
            .map(|variable| variable.text("/name"));
        let is_undefined = |name: &&str| {
            class
                .as_ref()
                .is_some_and(|class| checks::is_undefined(&class.object, name))
        };
        let wedged: Vec<_> = held.filter(is_undefined).map(str::to_owned).collect();
        let can_be_judged = self.is_whole
            && wedged.is_empty()
            && class
                .as_ref()
                .is_none_or(|class| !class.is_planned && problems.is_empty());
        preflight::dry_run(
            job,
            &survey.wanted,
            Some(root).filter(|_| can_be_judged),
            phase,
        )
        .await?;
        Ok(Wedged(wedged))
    }

    async fn write(&self, writer: &mut Writer<'_>, wedged: &Wedged) -> Result<(), Failure> {
        let (job, root) = (writer.job, &writer.survey.wanted.root);
        let id = &job.owner.id;
        let mut goal = match self.goal {
            Some(_) if !writer.record.unfinished => attainable(writer).await?,
            goal => goal,
        };
        unwedge(writer, wedged).await?;
        if self.is_from_class {
            take_over_arguments(writer).await?;
        } else {
            writer.take_over(root).await?;
        }
        writer.write(root).await?;
        if goal.is_some() && writer.root.as_ref().is_some_and(cluster::is_paused) {
            let detail = "It was written, but nothing acts on it until the pause ends, so nothing was awaited.";
            job.cx.warn(Diagnostic::warning(
                format!("{} is paused", job.owner),
                detail,
            ));
            goal = None;
        }
        let leaving = writer.prune(is_pool).await?;
        if let Some(goal) = goal {
            let verb = if writer.record.unfinished {
                "create"
            } else {
                "update"
            };
            let mut waited = watch::await_goal(writer.session, id, goal, None).await;
            if waited.is_ok() && goal >= Goal::Joined {
                waited = writer
                    .session
                    .wait_gone(&leaving.iter().collect::<Vec<_>>())
                    .await;
            }
            if let Err(error) = waited {
                return Err(diagnose::stall(job, verb, id, &error).await.into());
            }
        }
        if !writer.retired.is_empty() && (goal >= Some(Goal::Joined) || is_settled(job).await?) {
            writer.prune(|_| true).await?;
        }
        Ok(())
    }
}

/// What goes as soon as it leaves the manifests. All else may still be needed by machines that are on their way out.
fn is_pool(part: &Object) -> bool {
    part.group() == GROUP
}

/// Whether no Machine is left that was made from earlier manifests.
pub async fn is_settled(job: &Job<'_>) -> Result<bool, Error> {
    let seen = watch::observe(&job.session, &job.owner.id).await?;
    Ok(watch::family(&seen, &job.owner.id)
        .is_some_and(|family| readiness::check(&family, Goal::Joined, None).is_ready()))
}

/// What an update waits for, judged by the cluster as it is before the write.
async fn attainable(writer: &mut Writer<'_>) -> Result<Option<Goal>, Error> {
    let job = writer.job;
    let id = &job.owner.id;

    let seen = watch::observe(writer.session, id).await?;
    let Some(family) = watch::family(&seen, id) else {
        return Ok(None);
    };
    let goal = readiness::attainable(&family, !writer.record.awaited.is_empty());
    if goal == Goal::RolledOut {
        writer.record.awaited = [id.to_string()].into();
    } else if goal == Goal::ControlPlane {
        let detail = "Some of its Machines were not Ready beforehand. They may be waiting for a CNI that Terraform installs only after \
                      this update, so the rollout of its workers goes on unwatched.";
        job.cx.warn(Diagnostic::warning(
            format!("Only the control plane of {} is awaited", job.owner),
            detail,
        ));
    }
    Ok(Some(goal))
}

/// No apply can remove a variable that it does not own, so the whole list is patched.
async fn unwedge(writer: &mut Writer<'_>, Wedged(undefined): &Wedged) -> Result<(), Error> {
    let Some(live) = writer.root.as_ref().filter(|_| !undefined.is_empty()) else {
        return Ok(());
    };
    let mut variables = cluster::variables(&writer.survey.wanted.root).to_vec();
    for held in cluster::variables(live) {
        if !undefined.iter().any(|name| held["name"] == *name)
            && !variables
                .iter()
                .any(|wanted| wanted["name"] == held["name"])
        {
            variables.push(held.clone());
        }
    }
    let patch = json!({"metadata": {"uid": live.uid()}, "spec": {"topology": {"variables": Some(variables).filter(|list| !list.is_empty())}}});
    if let Some(patched) = writer
        .session
        .patch(&live.reference(), &Patch::Merge(patch), "kaas-variables")
        .await?
    {
        writer.root = Some(patched);
    }
    Ok(())
}

/// Becomes the sole owner of what arguments can describe, so that leaving one out removes it.
/// What they cannot describe, such as a health check, stays with the tool that wrote it.
async fn take_over_arguments(writer: &mut Writer<'_>) -> Result<(), Failure> {
    let Some(live) = writer.root.clone() else {
        return Ok(());
    };
    let is_new_to_us = !live
        .items("/metadata/managedFields")
        .iter()
        .any(|entry| entry["manager"] == MANAGER);
    if is_new_to_us && let Some(as_it_is) = desired::as_it_is(&live, &writer.job.owner.id)? {
        writer.write_root(&as_it_is).await?;
    }
    Ok(writer
        .reassign(&live, |live| owners::unshared(live, MANAGER))
        .await?)
}
