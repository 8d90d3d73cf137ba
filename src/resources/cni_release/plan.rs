//! Terraform's plan: which chart is promised, whether the cluster needs any write, and the preview.

use std::time::Duration;

use apiserver::Session;
use futures::future::try_join;
use helm::source::Request;
use manifest::{Id, ObjectRef, Ownership};
use release::{Chart, Spec};
use tokio::time::Instant;

use super::{
    apply,
    call::{Call, Phase},
    fault::Fault,
    refresh,
    schema::{Behaviour, Manifests, Pin, Status, TargetArguments, WriteOnly},
    state::{self, note},
};
use crate::{
    resources::{
        arguments::{Operation, Placement},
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
    let (Some(placement), Some(name)) = (config.known::<Placement>()?, config.known::<Name>()?)
    else {
        return Ok(());
    };
    let target: Option<TargetArguments> = config.known()?;
    let tenant = target.as_ref().and_then(|target| target.tenant.clone());
    let call = &Call::new(cx, Id::new(&placement.namespace, &name.name), tenant);
    let place = target
        .as_ref()
        .filter(|_| prior.is_none())
        .and_then(|target| call.place(target));
    let is_retry = (place.as_ref())
        .is_some_and(|place| cx.provider.spared.lock().contains_key(&call.key(place)));
    plan.notes
        .extend(place.map(|place| (note::NEXT_PLACE.to_owned(), place)));
    let deadline = Instant::now() + state::allowed(config, Operation::Read)?;
    let planning = Planning {
        call,
        config,
        prior,
        target,
        deadline,
    };
    match planning.run(plan).await {
        // The CLI has dropped the state of the failed create. The apply meets this fault too, and can save that again.
        Err(_) if is_retry => Ok(()),
        planned => planned.map_err(|fault| call.to_diagnostic("plan", fault)),
    }
}

struct Planning<'a> {
    call: &'a Call<'a>,
    config: &'a Attributes,
    prior: Option<&'a State<Status>>,
    target: Option<TargetArguments>,
    deadline: Instant,
}

impl<'a> Planning<'a> {
    async fn run(&self, plan: &mut Plan) -> Result<(), Fault> {
        let (call, mut chart) = (self.call, self.chart()?);
        let is_new_content = !self.prior.is_some_and(|prior| {
            state::ownership(prior) != Ownership::Imported && self.has_content_of(prior)
        });
        let fetch = async {
            match &mut chart {
                Some(chart)
                    if is_new_content || chart.request.as_ref().is_some_and(Request::is_local) =>
                {
                    chart.load(self.deadline, &call.cx.cancel).await?;
                    if let Some(warning) = chart.warning() {
                        call.reporter.warn(charts::fetch_warning(warning));
                    }
                    Ok(())
                }
                Some(_) | None => Ok(()),
            }
        };
        let ((), reached) = try_join(fetch, self.reach(is_new_content)).await?;
        if self.prior.is_none() {
            plan.notes.extend(
                reached
                    .iter()
                    .map(|(_, uid)| (note::NEXT_CLUSTER.to_owned(), uid.clone())),
            );
            if let Some(chart) = &chart {
                self.pin(chart, plan);
            }
        }
        let deadline = Instant::now() + state::allowed(self.config, Operation::Read)?;
        let reached = reached.map(|(session, uid)| {
            (
                session.until(deadline),
                apply::ownership_in(call, self.prior, &uid),
            )
        });
        let session = reached.as_ref().map(|(session, _)| session);

        let has_other_content = is_new_content || chart.as_ref().is_some_and(Chart::has_changed);
        if !(has_other_content
            || matches!(reached, Some((_, Ownership::New)))
            || self.is_unsettled(session, plan).await?)
        {
            // With the whole status known, the update has nothing to ask of the cluster.
            for attribute in PINS.into_iter().chain([
                "revision",
                "status",
                "cluster_uid",
                "cluster_address",
                "owner_token",
            ]) {
                plan.keep(attribute);
            }
            return Ok(());
        }

        plan.update();
        let server = session.map(|session| session.api().server());
        let spec = state::spec(self.config, Operation::Read, server, &call.reporter)?;
        let Some(mut chart) = chart else {
            return Ok(());
        };
        match (spec, &reached) {
            (Some(mut spec), Some((session, ownership))) => {
                state::add_prior(&mut spec, self.config, self.prior, ownership)?;
                self.preview(session, &spec, ownership, &mut chart).await?;
                session.hand_over(call.topic(Phase::Apply));
            }
            (Some(spec), None) if has_other_content => self.preview_offline(&spec, &chart).await?,
            (Some(_) | None, _) => {}
        }
        self.pin(&chart, plan);
        Ok(())
    }

    /// `None` while it is unknown.
    fn chart(&self) -> Result<Option<Chart<'a>>, Diagnostic> {
        let clusters = &*self.call.cx.provider;
        let (Some(source), Some(_)) = (self.config.known::<ChartSource>()?, clusters.registries())
        else {
            return Ok(None);
        };
        // The installed version counts while the chart's name does, whichever mirror it comes from.
        let name = |source: ChartSource| Some(source.chart?.rsplit('/').next()?.to_owned());
        let mut pin = Pin::default();
        if let Some(prior) = self.prior
            && name(prior.arguments.get()?) == name(source)
        {
            pin.chart_version.clone_from(&prior.status.chart_version);
            pin.chart_digest.clone_from(&prior.status.chart_digest);
        }
        state::chart(clusters, self.config, pin)
    }

    fn has_content_of(&self, prior: &State<Status>) -> bool {
        let (config, before) = (self.config, &prior.arguments);
        config.same::<ChartSource>(before)
            && config.same::<ValueArguments>(before)
            && config.same::<WriteOnly>(before)
            && config.same::<Manifests>(before)
    }

    /// The cluster and its UID, or `None` where a plan must do without.
    async fn reach(&self, is_new_content: bool) -> Result<Option<(Session, String)>, Fault> {
        let (call, Some(target)) = (self.call, &self.target) else {
            return Ok(None);
        };
        let has_just_failed = |prior: &State<Status>| {
            prior.private.contains_key(note::UNREAD)
                && self.config.same::<TargetArguments>(&prior.arguments)
        };
        let deadline = if self.prior.is_none_or(has_just_failed) {
            self.deadline.min(Instant::now() + BRIEFLY)
        } else {
            self.deadline
        };
        let attempt = async {
            let session =
                (call.resolve(target, deadline).await?.session).cached(&call.topic(Phase::Plan));
            let prefetch = async {
                if is_new_content {
                    release::prefetch(
                        &session.within(BRIEFLY),
                        &call.subject.id,
                        self.prior.is_some(),
                    )
                    .await;
                }
                Ok(())
            };
            let (uid, ()) = try_join(session.cluster_uid(), prefetch).await?;
            Ok((session, uid))
        };
        let is_kept =
            (self.config.known::<Behaviour>()?).is_some_and(|behaviour| behaviour.keep_on_destroy);
        let may_do_without = self.prior.is_none() || target.tenant.is_some() || is_kept;
        match attempt.await {
            Ok(reached) => return Ok(Some(reached)),
            Err(Fault::UnknownConnection | Fault::NoSuchTenant(_)) => {}
            Err(fault)
                if fault.is_early()
                    || (fault.of_cluster().is_some()
                        && may_do_without
                        && !call.cx.cancel.is_cancelled()) =>
            {
                self.do_without(fault);
            }
            Err(fault) => return Err(fault),
        }
        Ok(None)
    }

    /// Whether the cluster needs a write although the content is as before.
    async fn is_unsettled(&self, session: Option<&Session>, plan: &Plan) -> Result<bool, Fault> {
        let Some(prior) = self.prior else {
            return Ok(true);
        };
        let follows_endpoint = (self.config.known::<ValueArguments>()?)
            .is_some_and(|values| values.preset == Some(Preset::Kubeadm));
        let is_moved = !self.config.same::<TargetArguments>(&prior.arguments)
            && (session.is_none() || follows_endpoint);
        if is_moved || prior.status.unfinished || !prior.status.drift.is_empty() {
            return Ok(true);
        }
        let Some(session) = session.filter(|_| prior.private.contains_key(note::UNREAD)) else {
            return Ok(false);
        };
        let refreshed = refresh::refreshed(self.call, session, prior).await?;
        // A plan that changes only settings promises the whole status, which drift found later would break.
        Ok(!plan.is_change() && refreshed.is_none_or(|state| !state.status.drift.is_empty()))
    }

    async fn preview(
        &self,
        session: &Session,
        spec: &Spec,
        ownership: &Ownership,
        chart: &mut Chart<'_>,
    ) -> Result<(), Fault> {
        let Call {
            reporter, subject, ..
        } = self.call;
        let plan = match release::preview(&self.call.engine(None), session, spec, ownership, chart)
            .await
        {
            // A plan may have fewer rights than the apply, and a new cluster may come and go.
            Err(release::Error::Cluster(error))
                if (error.is(403) || self.prior.is_none()) && !session.is_cancelled() =>
            {
                self.do_without(error.into());
                return self.preview_offline(spec, chart).await;
            }
            other => other?,
        };
        let kube_proxy = ObjectRef::new("apps/v1", "DaemonSet", "kube-system", "kube-proxy");
        if charts::lacks_api_endpoint(&spec.values)
            && matches!(session.get(&kube_proxy).await, Ok(None))
        {
            reporter.warn(subject.no_way_to_api());
        }
        self.show(&plan);
        reporter.server_warnings(session, &subject.to_string());
        Ok(())
    }

    /// What can be said without the cluster.
    async fn preview_offline(&self, spec: &Spec, chart: &Chart<'_>) -> Result<(), Fault> {
        match release::preview_offline(&self.call.engine(None), spec, chart).await {
            Ok(plan) if self.prior.is_none() => self.show(&plan),
            Ok(_) => {}
            Err(release::Error::Render(error)) if error.may_depend_on_cluster() => {
                self.do_without(release::Error::Render(error).into());
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn show(&self, plan: &release::plan::Plan) {
        if let Some(preview) = self.call.subject.preview(plan) {
            self.call.reporter.warn(preview);
        }
    }

    fn do_without(&self, fault: Fault) {
        self.call
            .reporter
            .warn(self.call.subject.planned_without_cluster(fault));
    }

    fn pin(&self, chart: &Chart, plan: &mut Plan) {
        let pinned = chart.fetched.as_ref().map(|fetched| {
            let metadata = &fetched.chart.metadata;
            [&metadata.version, &metadata.app_version, &fetched.digest]
        });
        for (index, attribute) in PINS.into_iter().enumerate() {
            if pinned.is_some() || self.config.is_null("chart") {
                plan.set(attribute, pinned.map(|values| values[index]));
            } else {
                plan.keep(attribute);
            }
        }
    }
}
