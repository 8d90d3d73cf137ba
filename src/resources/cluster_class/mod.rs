//! `kaas_cluster_class`: a ClusterClass and its templates.

mod edit;
mod model;

use async_trait::async_trait;
use capi::api::{bundle::Bundle, checks};
use manifest::Object;

use self::{
    edit::{Draft, Edit},
    model::{Documents, Name, Status, Waiting},
};
use super::{
    arguments::{Adoption, Operation, Placement, Timing},
    clusters::Clusters,
    fleet::{
        self, Failure, Job, Owner, Refreshed, Role, Survey,
        converge::{self, Course, Intent},
        forecast,
        removal::{self, Target},
    },
    ownership, report,
};
use crate::terraform::{
    Attributes, Context, Diagnostic, Outcome, Plan, Resource, Schema, State, Successor,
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
        .arguments::<Adoption>()
        .arguments::<Timing>()
    }

    fn validate(config: &Attributes) -> Vec<Diagnostic> {
        let problems = || -> Result<Vec<_>, Diagnostic> {
            let Some(owner) = model::owner(config)? else {
                return Ok(Vec::new());
            };
            Ok(model::wanted(config, &owner.id)?
                .map(|wanted| checks::documents(&wanted.bundle))
                .unwrap_or_default())
        };
        problems().map_or_else(
            |error| vec![error],
            |found| {
                found
                    .iter()
                    .map(|problem| fleet::in_manifests(&problem.text))
                    .collect()
            },
        )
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
            let needs_repair = !prior.status.drift.is_empty() || prior.status.unfinished;
            if plan.replaces() || !(plan.is_change() || needs_repair) {
                return Ok(());
            }
            plan.update();
            plan.set("drift", [""; 0]);
            plan.set("unfinished", false);
            if fleet::is_lost(&prior.status.owner(), &prior.status.drift) {
                plan.after_apply("id");
                plan.after_apply("uid");
            }
            if !needs_repair && config.same::<Documents>(&prior.arguments) {
                plan.keep("templates");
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

    async fn create(cx: &Context<Clusters>, planned: &Attributes) -> Outcome<Status> {
        write(cx, planned, Intent::Create)
            .await
            .unwrap_or_else(Outcome::from)
    }

    async fn update(
        cx: &Context<Clusters>,
        planned: &Attributes,
        prior: &State<Status>,
    ) -> Outcome<Status> {
        let intent = Intent::Update(prior.status.holding(), &prior.status.drift);
        write(cx, planned, intent)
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
        let owner = Owner::imported(Role::Class, id)?;
        let arguments = Attributes::empty()
            .with("name", &owner.id.name)
            .with("namespace", &owner.id.namespace);
        let job = Job::new(cx, owner, &arguments, Operation::Read)?;
        let written = job.conclude("import", converge::import(&job).await)?;
        Ok(State::new(
            arguments,
            Status::new(&job.owner.id, written, false),
        ))
    }
}

/// Returns whether anything is left of the class.
async fn refresh(job: &Job<'_>, state: &mut State<Status>) -> Result<bool, Failure> {
    let wanted = model::wanted(&state.arguments, &job.owner.id)?;
    let status = &mut state.status;
    match Survey::refresh(job, wanted.as_ref(), status.holding(), status.unfinished).await? {
        Refreshed::Gone => return Ok(false),
        Refreshed::Lost { drift } => status.drift = drift,
        Refreshed::Unjudged => status.drift.clear(),
        Refreshed::Found(survey) => {
            let mut drift = survey.drift();
            let retired: Vec<_> = survey.retired(&job.owner).cloned().collect();
            if drift.is_empty() && !(retired.is_empty() && survey.record.kept.is_empty()) {
                let next = Draft::new(job, &survey, survey.root()).await?;
                next.warn_of_kept(job);
                drift.extend(
                    next.overdue(&survey.record.kept)
                        .iter()
                        .map(|name| format!("{}: {name} is no longer used", job.owner)),
                );
                drift.extend(
                    edit::due(job, retired, &next)
                        .await?
                        .iter()
                        .map(|part| format!("{part}: no longer used")),
                );
            }
            status.drift = report::drift_attribute(drift);
            status.uid = survey.root().map(|root| root.uid().to_owned());
        }
    }
    Ok(true)
}

async fn foresee(
    job: &mut Job<'_>,
    config: &Attributes,
    prior: Option<&State<Status>>,
    plan: &mut Plan,
) -> Result<(), Failure> {
    let Some((wanted, adoption)) =
        model::wanted(config, &job.owner.id)?.zip(config.known::<Adoption>()?)
    else {
        return Ok(());
    };
    job.conceal(&wanted);
    let intent = prior.map_or(Intent::Create, |prior| {
        Intent::Update(prior.status.holding(), &prior.status.drift)
    });
    let course = Course {
        job,
        wanted: &wanted,
        adoption: &adoption,
        intent,
        steps: &Edit {
            wait_for_rollout: false,
        },
    };
    let survey = Survey::take(job, &wanted).await?;
    let mut class = survey.wanted.root.clone();
    if let Some(draft) = course.foresee(&survey).await? {
        draft.warn_of_kept(job);
        survey
            .root()
            .inspect(|live| draft.warn_of_rollout(job, live));
        class = draft.class;
    }
    // Which templates of an import keep their names depends on what is live at apply.
    if prior.is_some() && survey.record.token.is_some() {
        plan.set("templates", survey.wanted.template_names());
    }
    forecast::announce(
        &job.session,
        Bundle {
            root: class,
            ..survey.wanted
        },
    );
    Ok(())
}

async fn write(
    cx: &Context<Clusters>,
    planned: &Attributes,
    intent: Intent<'_>,
) -> Result<Outcome<Status>, Diagnostic> {
    let unknown = || Diagnostic::bug("An argument is unknown during apply.");
    let owner = model::owner(planned)?.ok_or_else(unknown)?;
    let wanted = model::wanted(planned, &owner.id)?.ok_or_else(unknown)?;
    let mut job = Job::new(cx, owner, planned, intent.operation())?;
    job.conceal(&wanted);
    let steps = Edit {
        wait_for_rollout: planned.get::<Waiting>()?.wait_for_rollout,
    };
    let course = Course {
        job: &job,
        wanted: &wanted,
        adoption: &planned.get()?,
        intent,
        steps: &steps,
    };
    Ok(course
        .outcome(|written, unfinished| Status::new(&job.owner.id, written, unfinished))
        .await)
}

async fn remove(job: &Job<'_>, prior: &State<Status>, successor: Successor) -> Result<(), Failure> {
    let holding = prior.status.holding();
    let is_resumed = ownership::is_resumed(prior.status.unfinished, successor);
    let Target::Ours(root) = removal::target(job, holding, is_resumed).await? else {
        return Ok(());
    };
    if root.is_some() {
        let clusters = edit::clusters(job).await?;
        let (leaving, staying): (Vec<&Object>, Vec<_>) = clusters
            .iter()
            .partition(|cluster| cluster.is_terminating());
        if !staying.is_empty() {
            let detail = format!(
                "Nothing was deleted. These clusters are made from it:\n{}\n\nDelete them or move them to another class first. \
                 To rename a class under its tenants, give it `lifecycle {{ create_before_destroy = true }}`.",
                report::bullets(report::capped(
                    staying.iter().map(ToString::to_string).collect(),
                    20
                )),
            );
            return Err(Diagnostic::error(format!("{} is still in use", job.owner), detail).into());
        }
        job.session.wait_gone(&leaving).await?;
    }
    removal::remove(
        job,
        root.as_ref(),
        model::wanted(&prior.arguments, &job.owner.id)?.as_ref(),
        holding,
    )
    .await
}
