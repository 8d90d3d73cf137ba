//! Planning: which chart is promised, and whether the cluster needs any write.

use std::time::Duration;

use futures::future::try_join;
use manifest::Id;
use tokio::time::Instant;

use super::{
    apply,
    decide::Claim,
    desired::Desired,
    forecast::{Forecast, do_without},
    job::{Call, Fault, Job},
    model::{self, Behaviour, Manifests, Pin, Status, Target, WriteOnly, note},
    prepare::{self, ChartHandle},
    refresh,
    target::{self, Link, Reach},
};
use crate::{
    resources::{
        arguments::{Adoption, Operation, Placement},
        charts::{self, ChartSource, Name, Preset, ValueArguments},
        clusters::Clusters,
    },
    terraform::{Attributes, Context, Diagnostic, Plan, State},
};

/// How long a plan tries a cluster that it has reason to think is not there.
const BRIEFLY: Duration = Duration::from_secs(3);
const PINS: [&str; 3] = ["chart_version", "app_version", "chart_digest"];

pub async fn plan(
    cx: &Context<Clusters>,
    config: &Attributes,
    prior: Option<&State<Status>>,
    plan: &mut Plan,
) -> Result<(), Diagnostic> {
    // The CLI plans a replacement once more, without `prior`.
    if plan.replaces() {
        return Ok(());
    }
    plan.set("drift", Vec::<String>::new());
    plan.set("unfinished", false);
    let target: Option<Target> = config.known()?;
    let id = match (config.known::<Placement>()?, config.known::<Name>()?) {
        (Some(placement), Some(name)) => Id::new(&placement.namespace, &name.name),
        (None, _) | (_, None) => return Ok(()),
    };
    let job = Job::new(
        cx,
        id,
        target.as_ref().and_then(|target| target.tenant.as_ref()),
    );
    let deadline = Instant::now() + model::allowed(config, Operation::Read)?;
    let planner = Planner {
        job: &job,
        config,
        prior,
        target,
        deadline,
    };
    planner
        .run(plan)
        .await
        .map_err(|fault| job.word("plan", fault))
}

struct Planner<'a> {
    job: &'a Job<'a>,
    config: &'a Attributes,
    prior: Option<&'a State<Status>>,
    target: Option<Target>,
    deadline: Instant,
}

impl Planner<'_> {
    async fn run(&self, plan: &mut Plan) -> Result<(), Fault> {
        let mut chart = self.chart()?;
        let is_new_content = !self
            .prior
            .is_some_and(|prior| model::is_bound(prior) && self.has_content_of(prior));
        let fetch = async {
            match &mut chart {
                Some(chart) if is_new_content || chart.is_local() => {
                    Ok(chart.fetch(self.job, self.deadline).await?)
                }
                Some(_) | None => Ok(()),
            }
        };
        let ((), mut reached) = try_join(fetch, self.reach(is_new_content)).await?;
        if let Some((link, _)) = &mut reached {
            let allowed = model::allowed(self.config, Operation::Read)?;
            link.session = link.session.until(Instant::now() + allowed);
        }
        let take_ownership = self
            .config
            .known::<Adoption>()?
            .is_some_and(|adoption| adoption.take_ownership);
        let claim = reached
            .as_ref()
            .map(|(_, uid)| apply::claim(self.job, self.prior, uid, take_ownership));
        let link = reached.as_ref().map(|(link, _)| link);
        let must_write = is_new_content
            || chart.as_ref().is_some_and(ChartHandle::has_changed)
            || matches!(claim, Some(Claim::New { .. }))
            || self.is_unsettled(link, plan).await?;
        if !must_write {
            // With the whole status known, the update has nothing to ask of the cluster.
            for attribute in
                PINS.into_iter()
                    .chain(["revision", "status", "cluster_uid", "owner_token"])
            {
                plan.keep(attribute);
            }
            return Ok(());
        }
        plan.update();
        let desired = Desired::of(
            self.config,
            link.map(|link| link.session.api().server()),
            &mut self.job.redactor(),
        )?;
        let Some(mut chart) = chart else {
            return Ok(());
        };
        if let Some(desired) = &desired {
            let forecast = Forecast {
                job: self.job,
                config: self.config,
                desired,
                tenant: self
                    .target
                    .as_ref()
                    .and_then(|target| target.tenant.as_ref()),
                is_create: self.prior.is_none(),
            };
            match link.zip(claim) {
                Some((link, claim)) => {
                    forecast.against(&link.session, &mut chart, &claim).await?;
                    link.session.hand_over(self.job.topic(Call::Apply));
                }
                None if is_new_content || chart.has_changed() => forecast.offline(&chart).await?,
                None => {}
            }
        }
        self.pin(&chart, plan);
        Ok(())
    }

    /// `None` while it is unknown.
    fn chart(&self) -> Result<Option<ChartHandle>, Diagnostic> {
        let clusters = &self.job.cx.provider;
        let (Some(source), Some(access), Some(_)) = (
            self.config.known::<ChartSource>()?,
            self.config.known()?,
            clusters.registries(),
        ) else {
            return Ok(None);
        };
        // The installed version counts while the chart's name does, whichever mirror it comes from.
        let name = |source: &ChartSource| {
            source
                .chart
                .as_ref()
                .and_then(|chart| Some(chart.rsplit('/').next()?.to_owned()))
        };
        let mut pin = Pin::default();
        if let Some(prior) = self.prior
            && name(&prior.arguments.get()?) == name(&source)
        {
            pin.chart_version.clone_from(&prior.status.chart_version);
            pin.chart_digest.clone_from(&prior.status.chart_digest);
        }
        Ok(Some(ChartHandle::new(
            charts::request(source, access, Some(clusters)),
            pin,
        )))
    }

    fn has_content_of(&self, prior: &State<Status>) -> bool {
        let (config, before) = (self.config, &prior.arguments);
        config.same::<ChartSource>(before)
            && config.same::<ValueArguments>(before)
            && config.same::<WriteOnly>(before)
            && config.same::<Manifests>(before)
    }

    /// The cluster and its UID, or `None` where a plan must do without.
    async fn reach(&self, is_new_content: bool) -> Result<Option<(Link, String)>, Fault> {
        let Some(target) = &self.target else {
            return Ok(None);
        };
        let has_just_failed = |prior: &State<Status>| {
            prior.private.contains_key(note::UNREAD) && self.config.same::<Target>(&prior.arguments)
        };
        let deadline = if self.prior.is_none_or(has_just_failed) {
            self.deadline.min(Instant::now() + BRIEFLY)
        } else {
            self.deadline
        };
        let attempt = async {
            let Reach::Open(mut link) = target::reach(self.job, target, deadline).await? else {
                return Ok(None);
            };
            link.session = link.session.cached(&self.job.topic(Call::Plan));
            let ahead = async {
                if is_new_content {
                    let brief = link.session.until(deadline.min(Instant::now() + BRIEFLY));
                    prepare::read_ahead(self.job, &brief, self.prior.is_none()).await;
                }
                Ok(())
            };
            let (uid, ()) = try_join(link.session.cluster_uid(), ahead).await?;
            Ok(Some((*link, uid)))
        };
        let may_do_without = self.prior.is_none()
            || target.tenant.is_some()
            || self
                .config
                .known::<Behaviour>()?
                .is_some_and(|b| b.keep_on_destroy);
        match attempt.await {
            Err(fault @ Fault::Cluster(_))
                if may_do_without && !self.job.cx.cancel.is_cancelled() =>
            {
                do_without(self.job, fault);
            }
            Err(fault @ Fault::NoWayYet(_)) => do_without(self.job, fault),
            other => return other,
        }
        Ok(None)
    }

    /// Whether the cluster needs a write although the content is as before.
    async fn is_unsettled(&self, link: Option<&Link>, plan: &Plan) -> Result<bool, Fault> {
        let Some(prior) = self.prior else {
            return Ok(true);
        };
        let follows_endpoint = self
            .config
            .known::<ValueArguments>()?
            .is_some_and(|values| values.preset == Some(Preset::Kubeadm));
        let is_moved =
            !self.config.same::<Target>(&prior.arguments) && (link.is_none() || follows_endpoint);
        if is_moved || prior.status.unfinished || !prior.status.drift.is_empty() {
            return Ok(true);
        }
        let Some(link) = link.filter(|_| prior.private.contains_key(note::UNREAD)) else {
            return Ok(false);
        };
        let observed = refresh::observe(self.job, &link.session, prior).await?;
        // A plan that changes only settings promises the whole status, which drift found later would break.
        Ok(!plan.is_change() && observed.is_none_or(|state| !state.status.drift.is_empty()))
    }

    fn pin(&self, chart: &ChartHandle, plan: &mut Plan) {
        match &chart.fetched {
            Some(fetched) => {
                let metadata = &fetched.chart.metadata;
                for (attribute, value) in PINS.into_iter().zip([
                    &metadata.version,
                    &metadata.app_version,
                    &fetched.digest,
                ]) {
                    plan.set(attribute, value);
                }
            }
            None if self.config.is_null("chart") => PINS
                .into_iter()
                .for_each(|attribute| plan.set(attribute, None::<String>)),
            None => PINS.into_iter().for_each(|attribute| plan.keep(attribute)),
        }
    }
}
