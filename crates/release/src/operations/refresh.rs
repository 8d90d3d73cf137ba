//! Refresh and import: whether the release is there, and still as it was written.

use apiserver::Session;
use futures::future::try_join;
use helm::record::{Record, Status};
use manifest::{Id, Object, Ownership, Token};

use crate::{
    context::Context,
    drift::{self, Drift},
    error::Error,
    objects,
    storage::Storage,
};

pub enum Refreshed {
    Gone,
    /// Another state has taken the release over.
    Superseded,
    Present {
        revision: u32,
        status: Status,
        drift: Vec<Drift>,
    },
}

/// `applied` is the revision that this state last applied.
pub async fn refresh(
    cx: &Context<'_>,
    session: &Session,
    ownership: &Ownership,
    applied: u32,
) -> Result<Refreshed, Error> {
    let discovery = async { Ok(session.discover().await?) };
    let (history, discovery) = try_join(Storage::new(session, cx.id).history(), discovery).await?;
    let Some(record) = history.newest_record().filter(|_| !history.is_absent()) else {
        return Ok(Refreshed::Gone);
    };
    if ownership.is_superseded_by(history.token().as_ref()) {
        return Ok(Refreshed::Superseded);
    }
    let written = objects::written(&record.manifest, cx.id, Some(&discovery))?;
    let references: Vec<_> = written.iter().map(Object::reference).collect();
    let live = session.get_all(references).await?;
    let mut drift = Vec::from_iter(drift::of_history(&history, ownership, applied));
    drift.extend(drift::of_objects(&written, &live));
    Ok(Refreshed::Present {
        revision: record.revision,
        status: record.info.status,
        drift,
    })
}

/// The newest record of a release that is installed, and the token of the state that manages it.
pub async fn newest(session: &Session, id: &Id) -> Result<Option<(Record, Option<Token>)>, Error> {
    let history = Storage::new(session, id).history().await?;
    let record = history.newest_record().filter(|_| !history.is_absent());
    Ok(record.map(|record| (record.clone(), history.token())))
}
