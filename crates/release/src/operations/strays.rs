//! What an earlier install of a name has left after its records were lost, as with their namespace.
//!
//! No revision lists these, so nothing deletes them. Every command names them until a revision is deployed.

use apiserver::Session;
use manifest::{Object, Ownership};

use crate::{
    context::Context,
    event::Event,
    objects::{belongs, outlives_uninstall},
    observe::{Observed, observe},
    occupants::{PATIENCE, leftovers},
    plan::Plan,
};

/// The search lists every kind, so an install makes it only on some sign of an earlier one.
pub async fn report_at_install(
    cx: &Context<'_>,
    session: &Session,
    ownership: &Ownership,
    plan: &Plan,
    observed: &Observed,
) {
    let is_left = |live: &Object| belongs(live, cx.id) && !outlives_uninstall(live);
    let was_installed = *ownership != Ownership::New || observed.live.objects().any(is_left);
    if was_installed && observed.history.last_deployed().is_none() {
        report(cx, session, Some(plan), observed).await;
    }
}

/// A state that lets go of a release is the last to know that it installed one, which its successor may never have seen.
pub async fn report_at_parting(cx: &Context<'_>, session: &Session) {
    if let Ok(observed) = observe(cx, &session.within(PATIENCE)).await {
        report(cx, session, None, &observed).await;
    }
}

/// Names those that neither the plan nor the records know.
pub async fn report(cx: &Context<'_>, session: &Session, plan: Option<&Plan>, observed: &Observed) {
    let found = leftovers(session, cx.id).await.unwrap_or_default();
    let mut strays: Vec<_> = found.iter().map(Object::reference).collect();
    let is_wanted = |object: &_| plan.is_some_and(|plan| plan.wanted(object).is_some());
    strays.retain(|object| !is_wanted(object) && observed.live.get(object).is_none());
    if !strays.is_empty() {
        cx.report(Event::Strays(strays));
    }
}
