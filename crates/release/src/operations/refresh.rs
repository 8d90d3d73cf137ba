//! Refresh and import: whether the release is there, and still as it was written.

use std::collections::HashSet;

use apiserver::{Discovery, Session};
use futures::future::try_join;
use helm::{
    record::{Record, Status},
    values::Values,
};
use manifest::{Id, Object, Ownership, Token};

use crate::{
    compare::{self, Comparison},
    context::Context,
    drift::{self, Drift},
    error::Error,
    event::Event,
    history::History,
    objects,
    observe::KIND_PATIENCE,
    occupants::leftovers,
    plan::{self, ObjectChange},
    reviewed,
    spec::Spec,
    storage::Storage,
};

pub enum Refreshed {
    Gone,
    /// Its namespace has been deleted, but not what lay outside it.
    RecordsGone,
    /// Another state has taken the release over.
    Superseded,
    Present {
        revision: u32,
        status: Status,
        drift: Vec<Drift>,
        /// The newest.
        record: Box<Record>,
        /// What an uninstall of that would do.
        uninstall: Vec<ObjectChange>,
        /// For [`crate::Reviewed`].
        set_aside: Vec<String>,
    },
}

/// `applied` is the revision that this state last applied.
pub async fn refresh(
    cx: &Context<'_>,
    session: &Session,
    spec: &Spec,
    ownership: &Ownership,
    applied: u32,
) -> Result<Refreshed, Error> {
    let discovery = async { Ok(session.discover().await?) };
    let (history, discovery) = try_join(Storage::new(session, cx.id).history(), discovery).await?;
    let Some(record) = history.newest_record().filter(|_| !history.is_absent()) else {
        let is_gone = history.newest().is_some() || leftovers(session, cx.id).await?.is_empty();
        return Ok(if is_gone {
            Refreshed::Gone
        } else {
            Refreshed::RecordsGone
        });
    };
    if ownership.is_superseded_by(history.token().as_ref()) {
        return Ok(Refreshed::Superseded);
    }
    if *ownership != Ownership::Imported {
        cx.learn_values(record, &spec.values);
    }
    let mut written = objects::written(&record.manifest, cx.id, Some(&discovery))?;
    let dropped = dropped(cx.id, &history, &written, &discovery)?;
    let listed = || written.iter().chain(&dropped);
    let impatient = session.awaiting_kinds_for(KIND_PATIENCE);
    let (live, unreadable) = impatient.get_written(listed().collect()).await?;
    let read = listed().filter(|object| !unreadable.objects.contains(&object.key()));
    let set_aside = reviewed::set_aside(cx.id, read, &live);
    let uninstall = plan::outline(record, &written, &live, &spec.options);
    if !unreadable.causes.is_empty() {
        written.retain(|object| !unreadable.objects.contains(&object.key()));
        cx.report(Event::Unreadable(unreadable.causes));
    }
    let mut drift = Vec::from_iter(drift::of_history(&history, ownership, applied));
    if !spec.options.skip_crds && !drift::of_crds(record, &discovery).is_empty() {
        // The discovery may be older than the CRDs.
        drift.extend(drift::of_crds(record, &*session.discover_recent().await?));
    }
    let schemas = &compare::schemas(session, written.iter().collect(), &live).await;
    let comparison = Comparison {
        id: cx.id,
        options: &spec.options,
        schemas,
        do_crds_change: false,
    };
    drift.extend(drift::of_objects(&written, &live, comparison));
    Ok(Refreshed::Present {
        revision: record.revision,
        status: record.info.status,
        drift,
        record: Box::new(record.clone()),
        uninstall,
        set_aside,
    })
}

/// What the earlier revisions in effect have written, and the `newest` has not.
fn dropped(
    id: &Id,
    history: &History,
    newest: &[Object],
    discovery: &Discovery,
) -> Result<Vec<Object>, Error> {
    let mut known: HashSet<_> = newest.iter().map(Object::key).collect();
    let mut dropped = Vec::new();
    for record in history.records_in_effect() {
        if history
            .newest()
            .is_some_and(|newest| record.revision < newest.revision)
        {
            let written = objects::written(&record.manifest, id, Some(discovery))?;
            dropped.extend(written.into_iter().filter(|one| known.insert(one.key())));
        }
    }
    Ok(dropped)
}

/// The newest record of a release that is installed, and the token of the state that manages it.
pub async fn newest(session: &Session, id: &Id) -> Result<Option<(Record, Option<Token>)>, Error> {
    let history = Storage::new(session, id).history().await?;
    let record = history.newest_record().filter(|_| !history.is_absent());
    Ok(record.map(|record| (record.clone(), history.token())))
}

/// The values of the last revision that was in place. Any of them that is not among `known` may be a secret.
pub async fn deployed_values(
    cx: &Context<'_>,
    session: &Session,
    known: &Values,
) -> Result<Values, Error> {
    let history = Storage::new(session, cx.id).history_if_any().await?;
    let record = history
        .last_deployed_record()
        .inspect(|record| cx.learn_values(record, known));
    Ok(record
        .map(|record| record.config.clone())
        .unwrap_or_default())
}
