//! Writing a class, and seeing an edit through its clusters.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use apiserver::{Error, Patch, Query, Session};
use async_trait::async_trait;
use capi::api::{
    checks, class, cluster,
    readiness::{self, Goal},
    retention::{self, Kept},
};
use futures::future::try_join_all;
use manifest::{Id, Json, Object, Readiness, Snapshot};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    resources::{
        fleet::{
            Failure, Job, Survey, Writer,
            converge::Steps,
            diagnose,
            preflight::{self, Phase},
            removal, watch,
        },
        report,
    },
    terraform::Diagnostic,
};

/// How many clusters a message names.
const NAMED: usize = 20;
/// Cluster API takes in a class within seconds or never, while the timeout is sized for a rollout.
const PATIENCE: Duration = Duration::from_mins(5);

pub struct Edit {
    pub wait_for_rollout: bool,
}

/// The class as it is to be written now.
pub struct Draft {
    pub class: Object,
    revision: String,
    kept: Kept,
    clusters: Vec<Object>,
}

impl Draft {
    pub async fn new(job: &Job<'_>, survey: &Survey, live: Option<&Object>) -> Result<Self, Error> {
        let mut class = survey.wanted.root.clone();
        let revision = class::revision(&class);
        let (mut kept, mut users) = (Kept::default(), Vec::new());
        if let Some(live) = live {
            users = clusters(job).await?;
            kept = retention::keep(&mut class, live, &users);
        }
        class::stamp(&mut class, &revision);
        Ok(Self {
            class,
            revision,
            kept,
            clusters: users,
        })
    }

    fn kept_names(&self) -> BTreeSet<String> {
        let defaults = self
            .kept
            .stale_defaults
            .iter()
            .map(|name| format!("variable {name}"));
        self.kept.in_use.keys().cloned().chain(defaults).collect()
    }

    /// What the class still has and its next update would remove.
    pub fn overdue<'a>(&self, kept: &'a BTreeSet<String>) -> Vec<&'a String> {
        kept.iter()
            .filter(|name| !self.kept.in_use.contains_key(*name))
            .collect()
    }

    pub fn warn_of_kept(&self, job: &Job<'_>) {
        let line = |(what, users): (&String, &BTreeSet<String>)| {
            format!(
                "{what}: {}",
                report::capped(Vec::from_iter(users.clone()), NAMED).join(", ")
            )
        };
        if !self.kept.in_use.is_empty() {
            let lines = report::bullets(self.kept.in_use.iter().map(line));
            let detail = format!(
                "These are no longer in `manifests`:\n{lines}\n\nA later apply removes each once no cluster uses it."
            );
            job.cx.warn(Diagnostic::warning(
                format!("{} keeps what is still in use", job.owner),
                detail,
            ));
        }
    }

    pub fn warn_of_rollout(&self, job: &Job<'_>, live: &Object) {
        let rolled = self
            .clusters
            .iter()
            .map(|cluster| (cluster, class::rolled_parts(live, &self.class, cluster)));
        let lines: Vec<_> = rolled
            .filter(|(_, parts)| !parts.is_empty())
            .map(|(cluster, parts)| format!("{cluster}: {}", parts.join(", ")))
            .collect();
        if !lines.is_empty() {
            let detail = format!(
                "Their templates or patches change, and all clusters roll at once:\n{}",
                report::bullets(report::capped(lines, 10 * NAMED))
            );
            job.cx.warn(Diagnostic::warning(
                format!("This edit of {} will replace machines", job.owner),
                detail,
            ));
        }
    }
}

/// The clusters of the class. They may be in any namespace, if we may look there.
pub async fn clusters(job: &Job<'_>) -> Result<Vec<Object>, Error> {
    let everywhere = Query::all(job.api_version().await?.as_str(), "Cluster");
    let mut clusters = match job.session.list(&everywhere).await {
        Err(error) if error.is(403) => {
            job.session
                .list(&everywhere.within(&job.owner.id.namespace))
                .await?
        }
        other => other?,
    };
    let class = job.owner.root().key();
    clusters.retain(|cluster| class::is_used_by(&class, cluster));
    Ok(clusters)
}

fn id_of(cluster: &Object) -> Option<Id> {
    format!("{}/{}", cluster.namespace(), cluster.name())
        .parse()
        .ok()
}

#[async_trait]
impl Steps for Edit {
    type Checked = Draft;

    async fn check(&self, job: &Job<'_>, survey: &Survey, phase: Phase) -> Result<Draft, Failure> {
        preflight::references(job, &survey.wanted).await?;
        let draft = Draft::new(job, survey, survey.root()).await?;
        preflight::dry_run(job, &survey.wanted, Some(&draft.class), phase).await?;
        Ok(draft)
    }

    async fn write(&self, writer: &mut Writer<'_>, draft: &Draft) -> Result<(), Failure> {
        let job = writer.job;
        let live_revision = writer
            .root
            .as_ref()
            .map(|live| &live.at("/spec/controlPlane/metadata/annotations")[class::REVISION]);
        let is_edit = live_revision.is_some_and(|live| *live != draft.revision)
            || !writer.record.awaited.is_empty();
        let awaited = if self.wait_for_rollout && is_edit {
            awaitable(job, draft, &writer.record.awaited).await?
        } else {
            Vec::new()
        };
        writer.record.awaited = awaited.iter().map(Id::to_string).collect();
        writer.record.kept = draft.kept_names();
        writer.take_over(&writer.survey.wanted.root).await?;
        writer.write(&draft.class).await?;
        await_class(writer.session, &draft.class).await?;
        if !draft.kept.stale_defaults.is_empty() {
            try_join_all(
                draft.clusters.iter().map(|cluster| {
                    drop_defaults(writer.session, cluster, &draft.kept.stale_defaults)
                }),
            )
            .await?;
            let live = writer.session.get(&draft.class.reference()).await?;
            let rest = Draft::new(job, writer.survey, live.as_ref()).await?;
            writer.record.kept = rest.kept_names();
            writer.write_root(&rest.class).await?;
            await_class(writer.session, &rest.class).await?;
        }
        draft.warn_of_kept(job);
        for (done, id) in awaited.iter().enumerate() {
            await_cluster(job, id, &draft.revision, &awaited[done + 1..]).await?;
        }
        let due = due(job, writer.retired.clone(), draft).await?;
        writer.prune(|part| due.contains(part)).await?;
        Ok(())
    }
}

async fn await_class(session: &Session, class: &Object) -> Result<(), Error> {
    let reference = class.reference();
    let gone = || Readiness::failed(format!("{reference} has been deleted"));
    let began = Instant::now();
    let check = |seen: &Snapshot| match seen.get(&reference).map_or_else(gone, class::reconciled) {
        Readiness::Pending(reasons) if began.elapsed() > PATIENCE => Readiness::Failed(reasons),
        verdict => verdict,
    };
    session
        .wait(&[Query::one(&reference)], check)
        .await
        .map(drop)
}

/// The clusters whose rollout can be awaited without waiting for something that Terraform does afterwards.
async fn awaitable(
    job: &Job<'_>,
    draft: &Draft,
    resumed: &BTreeSet<String>,
) -> Result<Vec<Id>, Error> {
    let ids: Vec<_> = draft
        .clusters
        .iter()
        .filter(|cluster| !cluster.is_terminating())
        .filter_map(id_of)
        .collect();
    let seen = try_join_all(ids.iter().map(|id| watch::observe(&job.session, id))).await?;
    let (mut awaited, mut skipped) = (Vec::new(), BTreeMap::new());
    for (id, seen) in ids.into_iter().zip(&seen) {
        let Some(family) = watch::family(seen, &id) else {
            continue;
        };
        let resumed = resumed.contains(&id.to_string());
        if cluster::is_paused(family.cluster) {
            skipped.insert(id, "it is paused".to_owned());
        } else if let Some(problem) = checks::variables(family.cluster, &draft.class)
            .into_iter()
            .next()
        {
            skipped.insert(id, problem.text);
        } else if readiness::attainable(&family, resumed) == Goal::ControlPlane
            || !(resumed || readiness::is_available(family.cluster))
        {
            skipped.insert(
                id,
                "it was not available, or had Machines that were not Ready".to_owned(),
            );
        } else {
            awaited.push(id);
        }
    }
    if !skipped.is_empty() {
        let lines = report::capped(
            skipped
                .iter()
                .map(|(id, why)| format!("{id}: {why}"))
                .collect(),
            NAMED,
        );
        let detail = format!(
            "The edit reaches them too, as soon as they can take it:\n{}",
            report::bullets(lines)
        );
        job.cx.warn(Diagnostic::warning(
            format!(
                "The rollout of {} is not awaited in some clusters",
                job.owner
            ),
            detail,
        ));
    }
    Ok(awaited)
}

/// All clusters roll at once, so waiting for one after the other takes no longer, and needs few watches.
async fn await_cluster(
    job: &Job<'_>,
    id: &Id,
    revision: &str,
    later: &[Id],
) -> Result<(), Failure> {
    let Err(error) = watch::await_goal(&job.session, id, Goal::RolledOut, Some(revision)).await
    else {
        return Ok(());
    };
    let is_leaving =
        |seen| watch::family(&seen, id).is_none_or(|family| family.cluster.is_terminating());
    if matches!(error, Error::Failed { .. }) && is_leaving(watch::observe(&job.session, id).await?)
    {
        return Ok(());
    }
    let mut diagnostic = diagnose::stall(job, "roll out", id, &error).await;
    if !later.is_empty() {
        let names = report::capped(later.iter().map(Id::to_string).collect(), NAMED).join(", ");
        diagnostic.detail = format!(
            "{}\n\nThese were still to be awaited after {id}: {names}.",
            diagnostic.detail
        );
    }
    Err(diagnostic.into())
}

/// No apply can remove a variable that it does not own, so the whole list is patched.
async fn drop_defaults(
    session: &Session,
    cluster: &Object,
    stale: &BTreeSet<String>,
) -> Result<(), Error> {
    while let Some(live) = session.get(&cluster.reference()).await? {
        let Some(variables) = retention::without_defaults(&live, |name| stale.contains(name))
        else {
            break;
        };
        let patch = json!({"metadata": {"resourceVersion": live.resource_version()}, "spec": {"topology": {"variables": variables}}});
        match session
            .patch(&live.reference(), &Patch::Merge(patch), "kaas-variables")
            .await
        {
            Err(error) if error.is(409) => {}
            // It needs a new variable first, or is not ours to change. The class keeps the old one until a later apply.
            Err(error) if error.is(422) || error.is(403) => break,
            other => return other.map(drop),
        }
    }
    Ok(())
}

/// The retired parts that can go. Clusters have their own copies of templates, but a Secret is
/// needed until the last machine that was made with it has been replaced.
pub async fn due(
    job: &Job<'_>,
    mut retired: Vec<Object>,
    draft: &Draft,
) -> Result<Vec<Object>, Error> {
    let is_template = |part: &Object| part.kind().ends_with("Template");
    if !retired.iter().all(is_template) {
        let ids: Vec<_> = draft.clusters.iter().filter_map(id_of).collect();
        let seen = try_join_all(ids.iter().map(|id| watch::observe(&job.session, id))).await?;
        let mut families = ids
            .iter()
            .zip(&seen)
            .filter_map(|(id, seen)| watch::family(seen, id));
        if !draft.kept.in_use.is_empty()
            || !families.all(|family| {
                readiness::check(&family, Goal::Joined, Some(&draft.revision)).is_ready()
            })
        {
            retired.retain(is_template);
        }
    }
    removal::unreferenced(job, retired).await
}
