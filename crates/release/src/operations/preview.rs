//! The plan that an apply would run now, and what may stop it.

use apiserver::Session;
use manifest::Ownership;

use super::prepare::{prepare, stamp, unreleased_install};
use crate::{
    chart::Chart,
    check,
    context::Context,
    error::Error,
    event::Event,
    observe::Observed,
    plan::{Plan, Planner},
    render::{Purpose, Renderer},
    spec::Spec,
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
    // A create cannot tell whether the same run removes what it sees first.
    if *ownership != Ownership::New {
        let fixed = check::updates(session, &plan).await?;
        // Not an error, since the CLI makes this plan before a destroy and a replacement too.
        if !fixed.is_empty() {
            cx.report(Event::Immutable(fixed));
        }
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
    if !causes.is_empty() {
        cx.report(Event::Unserved(causes));
    }
    Ok(plan)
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
    planner.plan(&Ownership::New, wanted, chart.digest())
}
