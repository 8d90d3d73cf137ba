//! Taking up a release whose install was killed after its last record, and before its state was saved.
//!
//! Only the Lease that it has left tells it from another state's. So the new token is written before that
//! Lease goes: a failure before then loses nothing, and one after it saves a state.

use apiserver::Session;
use helm::record::Record;
use manifest::Object;

use crate::{
    context::Context,
    error::{Conflict, Error},
    event::Event,
    history::History,
    plan::Plan,
    storage::Storage,
};

/// If a create is refused only by the same chart, whose install never gave up its Lease: that Lease.
pub async fn unreleased_install(
    cx: &Context<'_>,
    session: &Session,
    plan: &Plan,
    history: &History,
) -> Option<Object> {
    let is_same_chart = history.newest_record()?.chart_name() == plan.revision.record.chart_name();
    (plan.conflicts == [Conflict::Exists] && is_same_chart).then_some(())?;
    let lease = Storage::new(session, cx.id).lease().await;
    lease.filter(|lease| history.was_installed_under(lease))
}

/// Stamps the plan's token on the newest record once `lease` has expired, and returns that record.
pub async fn claim(
    cx: &Context<'_>,
    session: &Session,
    lease: &Object,
    plan: &Plan,
    history: &History,
) -> Result<Record, Error> {
    // An installer that is alive goes on to save its state.
    let is_dead = session.expires(lease).await?;
    let record = history.newest_record().filter(|_| is_dead);
    let record = record.ok_or(Error::Conflict(Conflict::Exists))?;
    let storage = Storage::new(session, cx.id);
    storage.update(record, plan.token.as_ref()).await?;
    cx.report(Event::Recovered);
    Ok(record.clone())
}
