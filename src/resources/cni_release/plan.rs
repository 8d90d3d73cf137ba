//! Terraform's plan: which chart is promised, whether the cluster needs any write, and the preview.

use std::collections::BTreeSet;

use apiserver::Session;
use futures::future::try_join;
use manifest::{ObjectKey, Ownership};
use release::Chart;
use tokio::time::Instant;

use super::{
    apply,
    call::{Call, Phase},
    config,
    fault::Fault,
    inputs, outside,
    preview::{self, Preview},
    refresh,
    review::Entry,
    schema::{
        Behaviour, Manifests, Pin, Placement, Revising, Status, TargetArguments, WriteOnly, allowed,
    },
    state::{self, note},
};
use crate::{
    resources::{
        arguments::Operation,
        charts::{self, ChartSource, Name, PostRenderArguments, Preset, ValueArguments},
        clusters::Clusters,
    },
    terraform::{Attributes, Context, Diagnostic, Plan, State},
};

const PINS: [&str; 3] = ["chart_version", "app_version", "chart_digest"];
/// What says which cluster the release is in, and whose it is.
const BONDS: [&str; 4] = [
    "cluster_uid",
    "cluster_address",
    "management_uid",
    "owner_token",
];

pub async fn plan(
    cx: &Context<Clusters>,
    config: &Attributes,
    mut prior: Option<&State<Status>>,
    plan: &mut Plan,
) -> Result<(), Diagnostic> {
    let is_named = config.known::<Placement>()?.is_some() && config.known::<Name>()?.is_some();
    let id = is_named.then(|| config::id(config)).transpose()?;
    let mut going = BTreeSet::new();
    if let Some(before) = prior {
        if id == Some(config::id(&before.arguments)?) {
            plan.respelled("namespace");
        }
        // The CLI plans the new release once more, but drops the warnings of that call.
        if plan.replaces() {
            let deleted = preview::uninstall(cx, before).await?;
            if config.same::<TargetArguments>(&before.arguments) {
                going = deleted;
            }
            prior = None;
        }
    }
    plan.set("unfinished", false);
    if config.is_null("review") {
        plan.set("changes", ());
    }
    let Some(id) = id else {
        plan.set("drift", [""; 0]);
        plan.set("set_aside", ());
        let detail = "Its name or namespace is unknown until apply. So the plan cannot tell which objects it makes.";
        cx.warn(Diagnostic::warning("No preview of a new release", detail));
        return Ok(());
    };
    let target: Option<TargetArguments> = config.known()?;
    let call = &Call::new(
        cx,
        id,
        target.as_ref().and_then(|target| target.tenant.clone()),
    )
    .with_state(state::at_same_target(config, prior));
    let place = target.as_ref().and_then(|target| call.place(target));
    let (mut is_spared, mut is_replacement, mut is_retry) = (false, false, false);
    match place {
        Some(place) if prior.is_some() => drop(cx.provider.tracked.lock().insert(call.key(&place))),
        Some(place) => {
            is_spared = cx.provider.spared.lock().contains_key(&call.key(&place));
            is_replacement = cx.provider.tracked.lock().remove(&call.key(&place));
            is_retry = is_spared || cx.provider.unfinished.lock().contains(&call.key(&place));
            plan.notes.insert(note::NEXT_PLACE.to_owned(), place);
        }
        None => {}
    }
    let planning = Planning {
        call,
        config,
        prior,
        target,
        is_replacement,
        is_retry,
        going,
        deadline: Instant::now() + allowed(config, Operation::Read)?,
    };
    match planning.run(plan).await {
        Err(fault @ Fault::Forbidden(_)) => Err(call.to_diagnostic("plan", fault)),
        // The CLI has dropped the state of the failed create. The apply meets this fault too, and can save that again.
        Err(_) if is_spared => Ok(()),
        planned => planned.map_err(|fault| call.to_diagnostic("plan", fault)),
    }
}

struct Planning<'a> {
    call: &'a Call<'a>,
    config: &'a Attributes,
    prior: Option<&'a State<Status>>,
    target: Option<TargetArguments>,
    /// Whether `-replace` or a taint uninstalls the release before this create.
    is_replacement: bool,
    /// Whether this create is the retry of a failed one.
    is_retry: bool,
    /// What goes with the release of another name that this one replaces.
    going: BTreeSet<ObjectKey>,
    deadline: Instant,
}

impl<'a> Planning<'a> {
    async fn run(&self, plan: &mut Plan) -> Result<(), Fault> {
        // A moved state cannot tell what others have changed since, and all of that is to stand.
        if self
            .prior
            .is_some_and(|prior| prior.status.cluster_uid.is_none())
            && self.config.is_set("drifted")
        {
            self.keep_status(plan);
            return Ok(());
        }
        let (call, mut chart) = (self.call, self.chart()?);
        if self.lacks_chart_of_import(plan, chart.as_mut()).await {
            self.keep_status(plan);
            return Ok(());
        }
        let is_new_content = !self.prior.is_some_and(|prior| {
            state::ownership(prior) != Ownership::Imported && self.has_content_of(prior)
        });
        let may_stand = match self.prior {
            Some(prior) if !is_new_content => outside::may_stand(self.config, prior)?,
            Some(_) | None => false,
        };
        // Where the CLI has handed the state back, the chart's files are among what is ignored.
        let is_ignored = may_stand
            && self.prior.is_some_and(|prior| {
                self.config.is_set("drifted") || prior.private.contains_key(note::EXPLAINED)
            });
        let is_local = chart.as_ref().is_some_and(Chart::is_local);
        let fetch = self.load(
            chart
                .as_mut()
                .filter(|_| is_new_content || (is_local && !is_ignored)),
        );
        let ((), reached) = try_join(fetch, self.reach(is_new_content)).await?;
        if let Some((session, uid)) = &reached {
            apply::check_import(call, self.config, self.prior, uid, session.api().server())?;
        }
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
        let deadline = Instant::now() + allowed(self.config, Operation::Read)?;
        let reached = reached.map(|(session, uid)| {
            (
                session.until(deadline),
                apply::ownership_in(call, self.prior, &uid),
            )
        });
        let session = reached.as_ref().map(|(session, _)| session);

        let has_other_content = is_new_content || chart.as_ref().is_some_and(Chart::has_changed);
        let is_elsewhere = matches!(reached, Some((_, Ownership::New)));
        let stays_home = self.prior.is_some_and(|prior| {
            // This may be the CLI's second plan, after the same apply has rebuilt the cluster.
            let is_rebuilt = is_elsewhere
                && session.is_some_and(|session| call.is_rebuilt(prior, session.api().server()));
            let is_written_anyway = has_other_content || !prior.status.drift.is_empty();
            self.stays_home(prior)
                && !(is_rebuilt && (self.config.is_set("tenant") || !is_written_anyway))
        });
        if !(has_other_content
            || (is_elsewhere && !stays_home)
            || self.is_unsettled(session, plan, may_stand).await?)
        {
            self.keep_status(plan);
            return Ok(());
        }

        plan.update();
        plan.set("drift", [""; 0]);
        plan.set("set_aside", self.prior.and_then(state::still_aside));
        if stays_home {
            for attribute in BONDS {
                plan.keep(attribute);
            }
        }
        let has_other_chart =
            (self.prior).is_some_and(|prior| prior.private.contains_key(note::OTHER_CHART));
        if has_other_chart || config::shows_values(self.config)? {
            self.load(chart.as_mut()).await?;
        }
        if let Some(changes) = self
            .preview(chart.as_mut(), reached.as_ref(), has_other_content)
            .await?
        {
            plan.set("changes", changes);
        }
        if let Some(chart) = &chart {
            self.pin(chart, plan);
        }
        Ok(())
    }

    /// Shows what the apply does, or says why it cannot. Returns the value of `changes`, if it can be promised.
    async fn preview(
        &self,
        chart: Option<&mut Chart<'_>>,
        reached: Option<&(Session, Ownership)>,
        has_other_content: bool,
    ) -> Result<Option<Vec<Entry>>, Fault> {
        let call = self.call;
        let preview = Preview::new(call, self.config, self.prior.is_none())?;
        let spec = inputs::spec(
            call,
            self.config,
            Operation::Read,
            reached.map(|(session, _)| session),
        )
        .await?;
        let (Some(mut spec), Some(chart)) = (spec, chart) else {
            preview.none();
            return Ok(None);
        };
        if let Some(fetched) = chart.fetched.as_ref().filter(|_| has_other_content) {
            // Before the render, whose error a mistyped key may cause.
            let (chart, values, preset) = (
                fetched.chart.clone(),
                spec.values.clone(),
                self.config.get::<ValueArguments>()?.preset,
            );
            let trees = call.cx.provider.charts.shared.trees.clone();
            let unread = tokio::task::spawn_blocking(move || {
                charts::unread_values(&chart, &values, preset, &trees)
            });
            if let Some(warning) = unread.await.map_err(Diagnostic::bug)? {
                call.warn(warning);
            }
        }
        let Some((session, ownership)) = reached else {
            if has_other_content {
                preview.offline(&spec, chart).await?;
            } else {
                preview.none();
            }
            return Ok(None);
        };
        state::add_prior(
            &mut spec,
            self.config,
            self.prior,
            ownership,
            &call.reporter,
        )?;
        if self.is_replacement && !self.is_kept()? {
            preview.replacement(session, &spec).await?;
            // The cluster still has all that the install will make anew.
            preview.offline(&spec, chart).await?;
        }
        spec.going.clone_from(&self.going);
        spec.is_retry = self.is_retry;
        let changes = preview.online(session, &spec, ownership, chart).await?;
        session.hand_over(call.topic(Phase::Apply));
        Ok(changes)
    }

    /// Whether the configuration is all that an import wrote, and so cannot say where the chart is. It warns of that.
    async fn lacks_chart_of_import(&self, plan: &Plan, chart: Option<&mut Chart<'_>>) -> bool {
        let is_as_imported = !plan.is_change()
            && self.config.is_null("repository")
            && (self.prior).is_some_and(|prior| state::ownership(prior) == Ownership::Imported);
        let Some(chart) = chart.filter(|_| is_as_imported) else {
            return false;
        };
        let (call, cancel) = (self.call, &self.call.cx.cancel);
        let is_lacking = chart.load(self.deadline, cancel).await.is_err() && !cancel.is_cancelled();
        if is_lacking {
            call.warn(call.subject.not_taken_over());
        }
        is_lacking
    }

    async fn load(&self, chart: Option<&mut Chart<'_>>) -> Result<(), Fault> {
        if let Some(chart) = chart {
            chart.load(self.deadline, &self.call.cx.cancel).await?;
            if let Some(warning) = chart.warning() {
                self.call.warn(charts::fetch_warning(warning));
            }
        }
        Ok(())
    }

    /// With the whole status known, an update has nothing to ask of the cluster.
    fn keep_status(&self, plan: &mut Plan) {
        for attribute in PINS.into_iter().chain(BONDS).chain([
            "unfinished",
            "revision",
            "status",
            "drift",
            "set_aside",
            "metadata",
            "on_destroy",
        ]) {
            plan.keep(attribute);
        }
        if plan.is_change() && self.config.is_set("review") {
            plan.set("changes", Vec::<Entry>::new());
        }
    }

    /// Whether the release is this state's, in a cluster that was the target at the last refresh.
    fn stays_home(&self, prior: &State<Status>) -> bool {
        state::ownership(prior) != Ownership::Imported
            && state::was_planned_at_home(prior)
            && prior.status.cluster_address.is_some()
            && self.config.same::<TargetArguments>(&prior.arguments)
    }

    fn is_kept(&self) -> Result<bool, Diagnostic> {
        Ok((self.config.known::<Behaviour>()?).is_some_and(|behaviour| behaviour.keep_on_destroy))
    }

    /// Whether `keep_on_destroy` is being set on a release that cannot be read. That is the way past a
    /// dead cluster, so what an earlier apply has left undone must not call for a write.
    fn gives_up(&self, prior: &State<Status>) -> Result<bool, Diagnostic> {
        Ok(prior.private.contains_key(note::UNREAD)
            && self.config.same::<TargetArguments>(&prior.arguments)
            && self.is_kept()?
            && !prior.arguments.get::<Behaviour>()?.keep_on_destroy)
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
        config::chart(clusters, self.config, pin)
    }

    fn has_content_of(&self, prior: &State<Status>) -> bool {
        let (config, before) = (self.config, &prior.arguments);
        config.same::<ChartSource>(before)
            && config.same::<ValueArguments>(before)
            && config.same::<WriteOnly>(before)
            && config.same::<Manifests>(before)
            && config.same::<PostRenderArguments>(before)
            && config.same::<Revising>(before)
    }

    /// The cluster and its UID, or `None` where a plan must do without.
    async fn reach(&self, is_new_content: bool) -> Result<Option<(Session, String)>, Fault> {
        let (call, Some(target)) = (self.call, &self.target) else {
            return Ok(None);
        };
        let briefly = call.cx.provider.briefly();
        let has_just_failed = |prior: &State<Status>| {
            prior.private.contains_key(note::UNREAD)
                && self.config.same::<TargetArguments>(&prior.arguments)
        };
        let deadline = if self.prior.is_none_or(has_just_failed) {
            self.deadline.min(Instant::now() + briefly)
        } else {
            self.deadline
        };
        let attempt = async {
            let session =
                (call.resolve(target, deadline).await?.session).cached(&call.topic(Phase::Plan));
            let prefetch = async {
                if is_new_content {
                    release::prefetch(
                        &session.within(briefly),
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
        let may_do_without = self.prior.is_none() || target.tenant.is_some() || self.is_kept()?;
        match attempt.await {
            Ok(reached) => return Ok(Some(reached)),
            Err(Fault::UnknownConnection | Fault::NoSuchTenant(_)) => {}
            Err(fault)
                if fault.is_early()
                    || (matches!(fault, Fault::WrongManagement(_)) && self.is_kept()?)
                    || (fault.of_cluster().is_some()
                        && may_do_without
                        && !call.cx.cancel.is_cancelled()) =>
            {
                call.do_without(fault);
            }
            Err(fault) => return Err(fault),
        }
        Ok(None)
    }

    /// Whether the cluster needs a write although the content is as before.
    async fn is_unsettled(
        &self,
        session: Option<&Session>,
        plan: &Plan,
        may_stand: bool,
    ) -> Result<bool, Fault> {
        let Some(prior) = self.prior else {
            return Ok(true);
        };
        if self.gives_up(prior)? {
            return Ok(false);
        }
        let follows_endpoint = (self.config.known::<ValueArguments>()?)
            .is_some_and(|values| values.preset == Some(Preset::Kubeadm));
        let is_moved = !self.config.same::<TargetArguments>(&prior.arguments)
            && (session.is_none() || follows_endpoint);
        // Only an apply can fill in the values and notes of `metadata`.
        let shows_more =
            config::shows_values(self.config)? != config::shows_values(&prior.arguments)?;
        if is_moved
            || shows_more
            || super::gates::are_new(self.config, &prior.arguments)
            || prior.status.unfinished
            || !(may_stand || prior.status.drift.is_empty())
        {
            return Ok(true);
        }
        let Some(session) = session.filter(|_| prior.private.contains_key(note::UNREAD)) else {
            return Ok(false);
        };
        let refreshed = match refresh::refreshed(self.call, session, prior).await {
            // That is the way out of a release which cannot be read, and refresh has warned already.
            Err(_) if self.is_kept()? && !session.is_cancelled() => return Ok(false),
            other => other?,
        };
        // A plan that changes only settings promises the whole status, which drift found later would break.
        Ok(!plan.is_change()
            && refreshed.is_none_or(|state| !may_stand && !state.status.drift.is_empty()))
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
