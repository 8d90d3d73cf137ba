//! The course of every create and update: observe, plan, check, take the Lease, run the steps.

pub mod destroy;
mod steps;
mod waves;

use std::{collections::BTreeMap, mem::take};

use apiserver::Session;
use jiff::Timestamp;
use manifest::{Id, Object, Snapshot};

use self::steps::{Writer, save};
use super::{
    context::Context,
    error::{Error, Event},
    forecast::{Preview, check_replacement},
    observe::{Observed, Related, observe, outlines, related},
    plan::{self, Plan, State},
    preflight,
    record::{MANAGER, Record, Role},
    spec::{Phase, Prior, Request, Spec, Written},
    watch,
};
use crate::api::{bundle::Bundle, cluster, traps};

pub enum Outcome {
    Done(Written),
    /// With what a create has begun. State for what was only being taken over would let a destroy delete it.
    Failed(Error, Option<Written>),
}

/// Makes the plan and the checks that an apply would, and warns of what they say.
/// Returns the names that an update will give the templates, if those are certain.
pub async fn preview(
    cx: &Context<'_>,
    spec: Option<&Spec>,
    prior: Option<&Prior>,
) -> Result<Option<BTreeMap<String, String>>, Error> {
    if prior.is_none()
        && cx.owner.role == Role::Tenant
        && let Some(root) = cx.root().await?.filter(|root| !root.is_terminating())
        && Record::on(&root).protected
        && !Record::on(&root).is_abandoned(cx.lease_uid().await?.as_deref())
    {
        return Err(Error::ProtectedFromCreate);
    }
    let (Some(spec), phase) = (spec, Phase::Plan) else {
        return Ok(None);
    };
    let request = Request { spec, prior, phase };
    let observed = observe(cx, request).await?;
    let has_orc = cx.session.discover().await?.serves_group(traps::ORC_GROUP);
    let traps = traps::in_documents(&spec.bundle, has_orc);
    cx.warn((!traps.is_empty()).then_some(Event::Traps(traps)));
    let (mut plan, mut related, stored) = checked_plan(cx, request, &observed).await?;
    cx.warn(take(&mut plan.warnings));
    let is_takeover = plan.state == State::Undecided && prior.is_none() && spec.take_ownership;
    let edited = observed
        .root()
        .filter(|root| !root.is_terminating() && (plan.state.writes() || is_takeover));
    if edited.is_some() && is_takeover {
        related = read_related(cx, request, &observed, plan.state).await?;
    }
    let preview = Preview {
        spec,
        observed: &observed,
        related: &related,
        root: &plan.root,
        stored: &stored,
    };
    if let Some(live) = edited {
        preview.check(cx, live, &plan.waves).await?;
    } else if prior.is_none()
        && spec.owner.role == Role::Tenant
        && observed.record.token.is_some()
        && !observed.record.unfinished
        && !observed.record.is_abandoned(observed.lease.as_deref())
    {
        // This is how `-replace` and `taint` show.
        check_replacement(cx, spec.limit).await?;
    }
    let others = preview.parts();
    // Which templates of an import keep their names depends on what is live at apply.
    let is_certain = prior.is_some()
        && (observed.root().is_none() || observed.record.token.is_some() || spec.is_from_class);
    let names = is_certain.then(|| observed.wanted.template_names());
    if spec.owner.role == Role::Class && plan.state != State::InSync {
        let class = Bundle {
            root: plan.root,
            others,
            ..observed.wanted
        };
        cx.cache.announce(&cx.session, class);
    }
    Ok(names)
}

/// Creates, or with `prior` updates.
pub async fn apply(cx: &Context<'_>, spec: &Spec, prior: Option<&Prior>) -> Outcome {
    let phase = Phase::Apply;
    let (request, namespace) = (Request { spec, prior, phase }, &spec.owner.id.namespace);
    let outcome = async {
        // The checks come first so that a refusal writes nothing, not even a Lease.
        let (mut observed, mut plan) = prepare(cx, request).await?;
        if plan.state == State::Interrupted && observed.lease.is_some() {
            reopen(cx).await?;
            (observed, plan) = prepare(cx, request).await?;
        }
        if plan.steps.is_empty() {
            return Ok(execute(cx, &cx.session, spec, &observed, plan).await);
        }
        if spec.create_namespace && observed.root().is_none() {
            cx.session.ensure_namespace(namespace, MANAGER).await?;
        }
        let write = async |session: Session| {
            // The Lease's last holder may have written since.
            let root = session.get(&spec.bundle.root.reference()).await?;
            let identity = |root: &Object| (root.uid().to_owned(), Record::on(root));
            if root.as_ref().map(identity) != observed.root().map(identity) {
                (observed, plan) = prepare(cx, request).await?;
            }
            Ok(execute(cx, &session, spec, &observed, plan).await)
        };
        let lease = spec.owner.lease_name();
        cx.session
            .with_lease(namespace, &lease, None, write)
            .await?
    };
    match outcome.await {
        Err(error) | Ok(Outcome::Failed(error, None)) => {
            Outcome::Failed(error, destroy::take_back(cx, spec).await)
        }
        Ok(outcome) => outcome,
    }
}

/// A killed create is known only by the Lease that it has left. So the root must say that no state tracks it
/// before that Lease goes, or a failure in between would shut the next create out.
async fn reopen(cx: &Context<'_>) -> Result<(), Error> {
    if let Some(lease) = cx.lease().await?
        && cx.session.expires(&lease).await?
        && let Some(root) = cx.root().await?
        && let record = Record::on(&root)
        && record.is_abandoned(Some(lease.uid()))
    {
        let was_finished = !record.unfinished;
        save(&cx.session, &root, &record.reopened()).await?;
        cx.warn(was_finished.then_some(Event::Recovered));
        cx.session.evict(&lease).await?;
    }
    Ok(())
}

async fn prepare(cx: &Context<'_>, request: Request<'_>) -> Result<(Observed, Plan), Error> {
    loop {
        let observed = observe(cx, request).await?;
        let (plan, ..) = checked_plan(cx, request, &observed).await?;
        match observed.root() {
            Some(root) if plan.state == State::Terminating => destroy::await_root(cx, root).await?,
            _ => return Ok((observed, plan)),
        }
    }
}

/// With what was read for it, and what its dry runs would have stored.
async fn checked_plan(
    cx: &Context<'_>,
    request: Request<'_>,
    observed: &Observed,
) -> Result<(Plan, Related, Snapshot), Error> {
    let (state, mut related) = (State::of(request, observed), Related::default());
    if state.writes() || state == State::Undecided {
        preflight::references(cx, &observed.wanted).await?;
    }
    if state.writes() {
        related = read_related(cx, request, observed, state).await?;
    }
    let stamp = (Timestamp::now().as_microsecond(), fastrand::u64(..));
    let mut plan = plan::plan(request, observed, &related, stamp)?;
    for objection in take(&mut plan.objections) {
        cx.object(request.phase, objection)?;
    }
    let mut stored = Snapshot::default();
    if state.writes() {
        let root = Some(&plan.root).filter(|_| plan.can_dry_run_root);
        let objects = root.into_iter().chain(&observed.wanted.others).collect();
        stored = preflight::dry_run(cx, objects, request.phase).await?;
    }
    Ok((plan, related, stored))
}

async fn read_related(
    cx: &Context<'_>,
    Request { spec, phase, .. }: Request<'_>,
    observed: &Observed,
    state: State,
) -> Result<Related, Error> {
    let (mut related, mut awaited) = (Related::default(), Vec::new());
    if spec.owner.role == Role::Tenant {
        related.class = related::class_of(cx, &observed.wanted.root, phase).await?;
        awaited.extend((!state.creates()).then(|| spec.owner.id.clone()));
    } else if observed.root().is_some() {
        (related.clusters, related.strays) = related::clusters_and_strays(cx).await?;
        if phase == Phase::Plan {
            related.outlines = outlines::read(&cx.session, &related.clusters).await?;
        }
        if plan::class::is_edit(observed) {
            let staying = related.clusters.iter().filter(|one| !one.is_terminating());
            awaited.extend(staying.filter_map(cluster::id));
        }
    }
    // These shape only the waits and the pruning, and an identity that only plans may not list them.
    if phase == Phase::Apply {
        related.parts = related::owned_parts(cx, &observed.parts()).await?;
        if spec.goal.is_some() {
            let digest = |id: &Id, seen| (id.clone(), watch::condensed(seen));
            related.families = watch::observe_all(&cx.session, &awaited, digest).await?;
        }
    }
    Ok(related)
}

/// Runs the steps, up to the first that fails.
async fn execute(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    observed: &Observed,
    mut plan: Plan,
) -> Outcome {
    cx.warn(take(&mut plan.warnings));
    let mut writer = Writer {
        cx,
        session,
        spec,
        observed,
        record: plan.record.clone(),
        root: observed.root().cloned(),
        leaving: Vec::new(),
        sizes: Vec::new(),
        is_still_holding: false,
    };
    for (done, step) in plan.steps.iter().enumerate() {
        if let Err(mut error) = writer.run(step, &plan).await {
            if let Some(positions) = plan.positions(done) {
                error = Error::Halted(Box::new(error), positions);
            }
            return Outcome::Failed(error, plan.state.creates().then(|| written(writer)));
        }
    }
    cx.warn((plan.state == State::Untracked).then_some(Event::Adopted));
    Outcome::Done(written(writer))
}

fn written(writer: Writer) -> Written {
    Written {
        token: writer.record.token,
        cluster_uid: writer.observed.cluster_uid.clone(),
        templates: writer.observed.wanted.template_names(),
        root: writer.root,
    }
}
