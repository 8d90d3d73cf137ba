//! Undoing a failed upgrade, as far as [`crate::plan::rollback::Undo`] asks.

use std::collections::BTreeSet;

use apiserver::Session;
use helm::record::Record;
use manifest::{Object, ObjectKey, ObjectRef, Token};

use super::{
    prepare::{read_obstacles, stamp},
    replan::execute,
};
use crate::{
    context::Context,
    error::Error,
    event::Event,
    execute::Executed,
    objects::may_prune,
    observe::{KIND_PATIENCE, Observed, observe},
    occupants,
    plan::{Planner, Step},
    render,
    spec::Spec,
};

/// Goes back to the last deployed revision, if any has been begun since, and returns its number and the new record.
pub async fn roll_back(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    token: Option<Token>,
    spared: &BTreeSet<ObjectKey>,
) -> Result<Option<(u32, Record)>, Error> {
    // Before the reads, which may find a kind down. Both sides must place its objects alike.
    let discovery = session.discover().await?;
    let mut observed = observe(cx, &session.awaiting_kinds_for(KIND_PATIENCE)).await?;
    let is_behind = |deployed: &&Record| deployed.revision + 1 < observed.history.next_revision();
    let deployed = observed.history.last_deployed_record().filter(is_behind);
    let Some(deployed) = deployed.cloned() else {
        return Ok(None);
    };
    let (to, token) = (deployed.revision, token.or(observed.history.token()));
    let wanted = render::stored(cx, deployed, Some(&discovery))?;
    let decide = |observed: &Observed| {
        Planner {
            id: cx.id,
            spec,
            observed,
            stamp: stamp(),
        }
        .rollback(token.clone(), wanted.clone(), spared)
    };
    let mut plan = decide(&observed);
    if read_obstacles(cx, session, spec, &plan, &mut observed).await? {
        plan = decide(&observed);
    }
    let kept = plan.kept().map(Event::Spared);
    (kept.into_iter().chain(plan.occupied())).for_each(|event| cx.report(event));
    let Executed { record, result } = execute(cx, session, spec, plan, &mut observed).await;
    result?;
    cx.report(Event::RolledBack {
        to,
        revision: record.revision,
    });
    Ok(Some((to, record)))
}

/// Deletes what a failed upgrade has made, unless others have begun to use it.
pub async fn clean_up(
    cx: &Context<'_>,
    session: &Session,
    created: BTreeSet<ObjectRef>,
) -> Result<(), Error> {
    let live = session.get_all(created).await?;
    let mut doomed: Vec<&Object> = (live.objects())
        .filter(|live| may_prune(live, cx.id))
        .collect();
    let occupied = occupants::of_containers(session, cx.id, &doomed).await?;
    doomed.retain(|live| !occupied.contains_key(&live.key()));
    let deleted = doomed.iter().map(|live| live.reference()).collect();
    if let Some(Step::Delete { stages, wait }) = Step::delete(doomed, false) {
        session.delete_stages(&stages, wait).await?;
        cx.report(Event::CleanedUp(deleted));
    }
    Ok(())
}
