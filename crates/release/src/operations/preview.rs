//! The plan that an apply would run now, and what may stop it.

use std::collections::BTreeMap;

use apiserver::{Query, Session, Write};
use helm::{
    record::Record,
    values::{Values, from_json},
};
use manifest::{
    FieldPath, Json, Object, ObjectKey, Ownership,
    diff::{changed_fields, changes},
    health::runs_on,
};
use serde_json::Value;

use super::prepare::{prepare, stamp, unreleased_install};
use crate::{
    chart::Chart,
    check,
    context::Context,
    disclosure::{Decoy, Disclosure, decoys},
    error::Error,
    event::Event,
    lookup::Lookups,
    observe::Observed,
    plan::{Change, Claim, ObjectChange, Plan, Planner},
    render::{Purpose, Renderer},
    revision::Revision,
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
    let (mut plan, observed) =
        prepare(cx, session, spec, ownership, chart, Purpose::Preview).await?;
    if unreleased_install(cx, session, &plan, &observed.history)
        .await
        .is_some()
    {
        plan.conflicts.clear();
    }
    check_size(&plan.revision.record)?;
    // A create cannot tell whether the same run removes what it sees first.
    let is_tried: fn(&Write) -> bool = match ownership {
        Ownership::New => |write| !check::is_update(write),
        Ownership::Imported | Ownership::Owned(_) => |_| true,
    };
    let revision = plan.revision.record.revision;
    let is_upgrade = observed.history.last_deployed().is_some() && revision > 1;
    let (findings, shrinking, decoy) = tokio::join!(
        check::writes(session, &plan, is_tried),
        shrinking(session, &plan, &observed),
        decoy(cx, session, spec, chart, revision, is_upgrade),
    );
    let findings = findings?;
    plan.changes.extend(shrinking);
    if let Some(decoy) = decoy {
        let earlier = earlier_decoy(cx, session, spec, chart, &plan, &observed).await;
        let objects = decoy.objects.into_iter().chain(decoy.crds).collect();
        plan.decoy = Some(Decoy {
            objects,
            earlier: earlier.unwrap_or_default(),
        });
    }
    // Not an error, since the CLI makes this plan before a destroy and a replacement too.
    if !findings.immutable.is_empty() {
        cx.report(Event::Immutable(findings.immutable));
    }
    if !findings.doubts.is_empty() {
        cx.report(Event::Doubted(findings.doubts));
    }
    if !plan.stale_crds.is_empty() {
        cx.report(Event::StaleCrds(plan.stale_crds.clone()));
    }
    let taken = (observed.history.newest_record()).filter(|_| plan.claim == Claim::TakeOver);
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
    let discovery = session.discover().await?;
    let unserved = check::unserved(&plan.revision, &discovery).into_iter();
    let causes: Vec<_> = unserved
        .map(|object| discovery.not_served(object.api_version(), object.kind()))
        .collect();
    // An object gets its namespace only once its kind is served, which another resource may see to first.
    plan.is_certain &= causes.is_empty();
    if !causes.is_empty() {
        cx.report(Event::Unserved(causes));
    }
    Ok(plan)
}

fn dropped_values(old: &Values, new: &Values) -> Vec<FieldPath> {
    let all = changes(&Value::Object(old.clone()), &Value::Object(new.clone()));
    all.into_iter()
        .filter(|value| value.after.is_null())
        .map(|value| value.path)
        .collect()
}

/// The DaemonSets that will run on fewer nodes, if the nodes may be listed.
async fn shrinking(session: &Session, plan: &Plan, observed: &Observed) -> Vec<ObjectChange> {
    let is_moved = |(new, live): &(&Object, &Object)| {
        let placement = ["nodeSelector", "affinity", "tolerations", "nodeName"];
        let differs =
            |key: &&str| new.at("/spec/template/spec")[key] != live.at("/spec/template/spec")[key];
        new.is("apps", "DaemonSet") && placement.iter().any(differs)
    };
    let written = plan
        .writes()
        .filter_map(|write| Some((&write.object, observed.live(&write.object)?)));
    let moved: Vec<_> = written.filter(is_moved).collect();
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
        (to < from).then(|| Change::Shrink { from, to }.of(new))
    };
    moved.into_iter().filter_map(shrink).collect()
}

/// The revision as it would be with other secrets and other chance. What is the same in both tells of neither.
async fn decoy(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    chart: &Chart<'_>,
    revision: u32,
    is_upgrade: bool,
) -> Option<Revision> {
    let spec = &Spec {
        values: spec.decoys.clone()?,
        ..spec.clone()
    };
    let renderer = Renderer {
        cx,
        spec,
        cluster: Some(Lookups::new(session).await.ok()?),
    };
    renderer
        .render(chart, revision, is_upgrade, Purpose::Decoy)
        .await
        .ok()
}

/// The same for the deployed revision, if the chart is still that one's.
async fn earlier_decoy(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    chart: &Chart<'_>,
    plan: &Plan,
    observed: &Observed,
) -> Option<BTreeMap<ObjectKey, (Object, Vec<FieldPath>)>> {
    let old = observed.history.last_deployed_record()?;
    let is_same = |part: &&str| old.chart[part] == plan.revision.record.chart[part];
    let as_stored = |all: &Values| from_json(Value::Object(all.clone())).as_object().cloned();
    let is_same_version = old.chart_version() == plan.revision.record.chart_version();
    (is_same_version && ["templates", "files", "values"].iter().all(is_same)).then_some(())?;
    let decoys = decoys(
        &as_stored(&old.config)?,
        &as_stored(spec.earlier_public.as_ref()?)?,
    );
    let spec = Spec {
        decoys: Some(decoys),
        manifests: Vec::new(),
        ..spec.clone()
    };
    let twin = decoy(cx, session, &spec, chart, old.revision, old.revision > 1).await?;
    let compare = |twin: Object| {
        let tainted = changed_fields(observed.deployed(&twin)?.json(), twin.json());
        Some((twin.key(), (twin, tainted)))
    };
    Some(twin.objects.into_iter().filter_map(compare).collect())
}

/// The notes of `record`, less each line that a secret may have shaped.
pub async fn open_notes(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    chart: &mut Chart<'_>,
    record: &Record,
) -> String {
    // Without the chart there is no decoy, and so nothing is shown.
    chart.load(session.deadline(), cx.cancel).await.ok();
    let decoy = decoy(
        cx,
        session,
        spec,
        chart,
        record.revision,
        record.revision > 1,
    )
    .await;
    let decoy = decoy
        .map(|decoy| decoy.record.info.notes)
        .unwrap_or_default();
    Disclosure::new(None, &cx.redactor.lock()).beside(&record.info.notes, &decoy)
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
