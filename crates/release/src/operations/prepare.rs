//! Observe, render and plan: all that a preview and an apply have in common. Nothing here writes.

use apiserver::Session;
use futures::future::try_join;
use manifest::Ownership;

use crate::{
    chart::Chart,
    check,
    context::Context,
    error::Error,
    lookup::Lookups,
    observe::{KIND_PATIENCE, Observed, seems_absent},
    plan::{Plan, Planner, Stamp},
    render::{Purpose, Renderer},
    revision::Revision,
    spec::Spec,
    storage::Storage,
};

pub fn stamp() -> Stamp {
    Stamp {
        now: jiff::Timestamp::now(),
        random: fastrand::u64(..),
    }
}

/// The plan, and what it rests on.
pub async fn prepare(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    ownership: &Ownership,
    chart: &mut Chart<'_>,
    mut purpose: Purpose,
) -> Result<(Plan, Observed), Error> {
    let (storage, is_new) = (Storage::new(session, cx.id), *ownership == Ownership::New);
    let history = async {
        if is_new {
            storage.history_if_any().await
        } else {
            storage.history().await
        }
    };
    let (history, cluster) = try_join(history, async { Ok(Lookups::new(session).await?) }).await?;
    if purpose == Purpose::Preview && is_new && !spec.options.take_ownership && history.is_absent()
    {
        purpose = Purpose::Outline;
    }
    if let Some(stated) = &spec.stated {
        history
            .records
            .values()
            .for_each(|record| cx.learn_values(record, stated));
    }
    let mut observed = Observed::new(cx.id, history, &cluster.discovery)?;

    let renderer = Renderer {
        cx,
        spec,
        cluster: Some(cluster),
    };
    let rendering = renderer.wanted(session, &observed.history, chart, purpose);
    let impatient = &session.awaiting_kinds_for(KIND_PATIENCE);
    let (wanted, read) = try_join(rendering, observed.read_written(cx, impatient)).await?;
    if purpose == Purpose::Apply && chart.has_changed() {
        return Err(Error::ChartChanged);
    }
    (observed.live, observed.unreadable) = read;
    if !(purpose == Purpose::Outline && seems_absent(session, &wanted).await?) {
        observed.read_wanted(cx, session, &wanted).await?;
    }
    for key in &spec.going {
        observed.live.remove(key);
    }

    observed.read_schemas(session).await;

    let (stamp, digest) = (stamp(), chart.digest());
    let decide = |observed: &Observed, wanted| {
        Planner {
            id: cx.id,
            spec,
            observed,
            stamp,
        }
        .plan(ownership, wanted, digest)
    };
    let record = wanted.record.clone();
    let mut plan = decide(&observed, wanted)?;
    if read_obstacles(cx, session, spec, &plan, &mut observed).await? {
        plan = decide(
            &observed,
            Revision {
                record,
                ..plan.revision
            },
        )?;
    }
    Ok((plan, observed))
}

/// Reads which of the plan's updates and deletes cannot be made. Returns whether any cannot, which calls for a new plan.
pub async fn read_obstacles(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    plan: &Plan,
    observed: &mut Observed,
) -> Result<bool, Error> {
    observed.immutable = check::to_replace(session, &spec.options, plan).await?;
    let is_occupied = observed
        .read_occupants(session, cx.id, &spec.options, &plan.deletes())
        .await?;
    Ok(is_occupied || !observed.immutable.is_empty())
}
