//! The plan that an apply would run now, and what may stop it.

use apiserver::{Query, Session, Write};
use helm::values::Values;
use manifest::{FieldPath, Object, Ownership, diff::changes, health::runs_on};
use serde_json::Value;

use super::{
    prepare::{prepare, stamp},
    recover::unreleased_install,
    side_deletes, strays,
};
use crate::{
    chart::Chart,
    check,
    context::Context,
    decoy::Decoys,
    error::{Conflict, Error},
    event::Event,
    execute::preflight,
    gates::Notice,
    observe::Observed,
    plan::{Change, Claim, ObjectChange, Plan, Planner, is_moved, rollback},
    render::{Purpose, Renderer},
    spec::Spec,
    storage::check_size,
};

pub async fn preview(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    ownership: &Ownership,
    chart: &mut Chart<'_>,
) -> Result<Plan, Error> {
    let (mut plan, observed) = Box::pin(prepare(
        cx,
        session,
        spec,
        ownership,
        chart,
        Purpose::Preview,
    ))
    .await?;
    let unreleased = unreleased_install(cx, session, &plan, &observed.history).await;
    if spec.is_retry || unreleased.is_some() {
        plan.conflicts.retain(|one| *one != Conflict::Exists);
    }
    check_size(&plan.revision.record)?;
    // A create cannot tell whether the same run removes what it sees first.
    let is_tried = |write: &Write| match ownership {
        Ownership::New => !check::is_update(write) && !spec.going.contains(&write.object.key()),
        Ownership::Imported | Ownership::Owned(_) => true,
    };
    let decoys = Decoys {
        cx,
        session,
        spec,
        chart,
    };
    let (findings, placement, decoy, absent) = tokio::join!(
        check::writes(session, &plan, is_tried),
        placement(session, &plan, &observed),
        Box::pin(decoys.of(&plan, &observed)),
        check::absent_namespaces(session, &plan),
    );
    let findings = findings?;
    plan.changes.extend(placement);
    side_deletes::note(session, cx.id, &mut plan).await;
    plan.decoy = decoy;
    plan.is_untried = findings.is_denied;
    plan.is_blocked = !(plan.conflicts.is_empty() && findings.immutable.is_empty());
    // Only a dry run tells which objects `force_update` replaces.
    plan.is_certain &= !(findings.is_denied && spec.options.force_update);
    if !absent.is_empty() {
        cx.report(Event::AbsentNamespaces(absent));
    }
    if let Err(Error::Gate(failure)) =
        Box::pin(preflight::check_gates(cx, session, &spec.options, &plan)).await
    {
        cx.report(Event::Gate(Notice::Foretold(Box::new(failure))));
    }
    // Not an error, since the CLI makes this plan before a destroy and a replacement too.
    if !findings.immutable.is_empty() {
        cx.report(Event::Immutable(findings.immutable));
    }
    if !findings.doubts.is_empty() {
        cx.report(Event::Doubted(findings.doubts));
    }
    report_remarks(cx, spec, &plan, &observed);
    strays::report_at_install(cx, session, ownership, &plan, &observed).await;
    let discovery = session.discover().await?;
    let unserved = check::unserved(&plan.revision, &discovery);
    // What is deployed already must not stand in the way of a destroy, which makes this plan too.
    let is_new = |object: &Object| {
        (observed.deployed(object)).is_none_or(|old| old.api_version() != object.api_version())
    };
    if let Some(object) =
        (unserved.iter()).find(|object| check::is_retired(object) && is_new(object))
    {
        return Err(discovery
            .not_served(object.api_version(), object.kind())
            .into());
    }
    let causes: Vec<_> = unserved
        .into_iter()
        .map(|object| discovery.not_served(object.api_version(), object.kind()))
        .collect();
    // An object gets its namespace only once its kind is served, which another resource may see to first.
    plan.is_certain &= causes.is_empty();
    if !causes.is_empty() {
        cx.report(Event::Unserved(causes));
    }
    Ok(plan)
}

/// What the plan itself gives cause to say.
fn report_remarks(cx: &Context<'_>, spec: &Spec, plan: &Plan, observed: &Observed) {
    let idle = spec
        .options
        .ignore_fields
        .iter()
        .filter(|ignored| !(plan.revision.objects.iter()).any(|object| ignored.covers(object)));
    let idle: Vec<_> = idle
        .map(|ignored| (ignored.kind.clone(), ignored.name.clone()))
        .collect();
    if !idle.is_empty() {
        cx.report(Event::IdleIgnores(idle));
    }
    if !plan.stale_crds.is_empty() {
        cx.report(Event::StaleCrds(plan.stale_crds.clone()));
    }
    let at_stake = rollback::at_stake(cx.id, &spec.options, observed, plan);
    if !at_stake.is_empty() {
        cx.report(Event::AtStake(at_stake));
    }
    let taken = (observed.history.newest_record())
        .filter(|_| plan.claim == Claim::TakeOver || spec.was_reusing);
    if let Some(dropped) = taken
        .map(|record| dropped_values(&record.config, &spec.values))
        .filter(|paths| !paths.is_empty())
    {
        cx.report(Event::DropsValues(dropped));
    }
    plan.occupied()
        .into_iter()
        .for_each(|event| cx.report(event));
    for conflict in &plan.conflicts {
        cx.report(Event::Conflict(conflict.clone()));
    }
}

fn dropped_values(old: &Values, new: &Values) -> Vec<FieldPath> {
    let all = changes(&Value::Object(old.clone()), &Value::Object(new.clone()));
    all.into_iter()
        .filter(|value| value.after.is_null())
        .map(|value| value.path)
        .collect()
}

/// The DaemonSets that will run on fewer nodes, and other workloads that none will take, if the nodes may be listed.
async fn placement(session: &Session, plan: &Plan, observed: &Observed) -> Vec<ObjectChange> {
    let written = plan
        .writes()
        .filter_map(|write| Some((&write.object, observed.live(&write.object)?)));
    let moved: Vec<_> = written.filter(|(new, live)| is_moved(new, live)).collect();
    if moved.is_empty() {
        return Vec::new();
    }
    let nodes = session
        .list(&Query::all("v1", "Node"))
        .await
        .unwrap_or_default();
    let count = |set: &Object| nodes.iter().filter(|node| runs_on(set, node)).count();
    let shrink = |(new, live): (&Object, &Object)| {
        let (from, to) = (count(live), count(new));
        if new.is("apps", "DaemonSet") {
            (to < from).then(|| Change::Shrink { from, to }.of(new))
        } else {
            (to == 0 && from > 0).then(|| Change::Unplaced.of(new))
        }
    };
    moved.into_iter().filter_map(shrink).collect()
}

/// The plan of a first install in an empty cluster. The chart must have been loaded.
pub async fn preview_offline(
    cx: &Context<'_>,
    spec: &Spec,
    chart: &Chart<'_>,
) -> Result<Plan, Error> {
    let renderer = Renderer {
        cx,
        spec,
        cluster: None,
    };
    let wanted = renderer.render(chart, 1, false, Purpose::Outline).await?;
    let planner = Planner {
        id: cx.id,
        spec,
        observed: &Observed::default(),
        stamp: stamp(),
    };
    check_size(&wanted.record)?;
    let plan = planner.plan(&Ownership::New, wanted, chart.digest())?;
    Ok(Plan {
        is_certain: false,
        ..plan
    })
}
